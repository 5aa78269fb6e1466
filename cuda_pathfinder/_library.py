"""A loaded library and its symbols."""

from __future__ import annotations

from . import _versions
from ._load import buffer, call_status, number
from ._records import Found

TYPE_CHECKING = False
if TYPE_CHECKING:
    import ctypes

    from ._load import Loader


class Library(Found):
    """A library in this process. Its handle stays valid until the process ends."""

    __match_args__ = (
        "name",
        "kind",
        "path",
        "found_via",
        "detail",
        "version",
        "cuda_version",
        "handle",
    )
    handle: int
    _loader: Loader

    def __init__(self, found: Found, handle: int, loader: Loader) -> None:
        super().__init__(*found._values(), handle)
        vars(self)["_loader"] = loader

    @property
    def cdll(self) -> ctypes.CDLL:
        """The library for ctypes. Each use gives a new object, so one package's `argtypes` do not reach another."""
        import ctypes

        return ctypes.CDLL(self.path, handle=self.handle)

    def optional_symbol(
        self, name: str, *, cuda: int | str | tuple[int, ...] | None = None
    ) -> int | None:
        """The address of a symbol, or None.

        With `cuda`, the driver's entry point as of that release: "cuCtxGetDevice" as of 13 is cuCtxGetDevice_v2.
        """
        if cuda is None:
            return self._loader.symbol(self.handle, name)
        from ._errors import ConfigError
        from ._settings import parse_release

        if self.name != "cuda":
            raise ConfigError(
                f"only the driver has entry points by CUDA release; drop cuda= for {self.name}"
            )
        major, minor = (*parse_release(cuda, "cuda="), 0)[:2]
        get = self.optional_symbol(
            "cuGetProcAddress"
        )  # the form with four arguments, which every driver since 11.3 has
        address = buffer(8)
        if not get or call_status(get, name.encode(), address, 1000 * major + 10 * minor, 0):
            return None
        return number(address.raw) or None

    def symbol(self, name: str, *, cuda: int | str | tuple[int, ...] | None = None) -> int:
        """Like `optional_symbol`, but a missing symbol is a MissingSymbolError."""
        address = self.optional_symbol(name, cuda=cuda)
        if address is None:
            from ._catalog.features import release_of
            from ._errors import MissingSymbolError
            from ._settings import parse_release

            as_of = f" as of CUDA {_versions.dotted(parse_release(cuda, 'cuda='))}" if cuda else ""
            message = f"{self.name} {self.version or 'of unknown version'} ({self.path}) has no {name}{as_of}"
            if release := release_of(self.name, name):
                message += f"; it came with CUDA {_versions.dotted(release)}"
            raise MissingSymbolError(message)
        return address
