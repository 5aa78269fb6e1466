"""A loaded library and its symbols."""

from __future__ import annotations

from ._catalog.artifacts import ARTIFACTS
from ._load.ffi import buffer, call_status, number
from ._records import Found
from ._versions import dotted

TYPE_CHECKING = False
if TYPE_CHECKING:
    import ctypes
    from _thread import RLock
    from collections.abc import Callable

    from ._load.loader import Loader
    from ._model import Candidate

    ReleaseArgument = int | str | tuple[int, ...] | None


class Library(Found):
    """A library in this process. Its handle stays valid until the process ends."""

    __match_args__ = (
        "name", "kind", "path", "found_via", "detail", "version", "cuda_version", "handle"
    )  # fmt: skip
    handle: int
    _copy: Candidate
    _loader: Loader
    _import_lock: RLock
    _unpickle: Callable[[str, str, str], Library]

    def __init__(
        self,
        found: Found,
        handle: int,
        copy: Candidate,
        loader: Loader,
        import_lock: RLock,
        unpickle: Callable[[str, str, str], Library],
    ) -> None:
        super().__init__(*found._values(), handle)
        vars(self).update(_copy=copy, _loader=loader, _import_lock=import_lock, _unpickle=unpickle)

    def __reduce__(self) -> tuple[object, ...]:
        arguments: tuple[object, ...] = (self.name, self.path, self._copy.soname)
        if self._copy.artifact.registration:  # it may need any of the others
            arguments += ([row.registration for row in ARTIFACTS if row.registration],)
        return self._unpickle, arguments

    @property
    def cdll(self) -> ctypes.CDLL:
        """The library for ctypes: a new object each time, so that no `argtypes` are shared."""
        with self._import_lock:
            import ctypes
        return ctypes.CDLL(self.path, handle=self.handle)

    def optional_symbol(self, name: str, *, cuda: ReleaseArgument = None) -> int | None:
        """The address of a symbol, or None.

        With `cuda`, the driver's entry point as of that release: "cuCtxGetDevice" as of 13 is
        cuCtxGetDevice_v2.
        """
        if cuda is None:
            return self._loader.symbol(self.handle, name)
        major, minor = self._release(cuda)
        # The form with four arguments, which every driver since 11.3 has.
        get_address = self.optional_symbol("cuGetProcAddress")
        address, code = buffer(8), 1000 * major + 10 * minor
        if not get_address or call_status(get_address, name.encode(), address, code, 0):
            return None
        return number(address.raw) or None

    def _release(self, cuda: ReleaseArgument) -> tuple[int, int]:
        with self._import_lock:
            from ._errors import ConfigError
            from ._settings import parse_release
        if self.name != "cuda":
            raise ConfigError(
                f"only the driver has entry points by CUDA release; drop cuda= for {self.name}"
            )
        major, minor, *_ = (*parse_release(cuda, "cuda="), 0)
        return major, minor

    def symbol(self, name: str, *, cuda: ReleaseArgument = None) -> int:
        """Like `optional_symbol`, but a missing symbol is a MissingSymbolError."""
        if address := self.optional_symbol(name, cuda=cuda):
            return address
        with self._import_lock:
            from ._catalog.features import release_of
            from ._errors import MissingSymbolError
        message = f"{self.name} {self.version or 'of unknown version'} ({self.path}) has no {name}"
        if cuda:
            message += f" as of CUDA {dotted(self._release(cuda)).removesuffix('.0')}"
        if release := release_of(self.name, name):
            message += f"; it came with CUDA {dotted(release)}"
        raise MissingSymbolError(message)
