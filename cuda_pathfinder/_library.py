"""Turns the finder's answers into public results, and looks up a loaded library's symbols."""

from __future__ import annotations

from ._catalog import LIBRARIES
from ._explain.copies import to_found
from ._load import call_status, make_buffer, to_number
from ._model import Requirement
from ._records import Found
from ._versions import format_version

TYPE_CHECKING = False
if TYPE_CHECKING:
    import ctypes
    from collections.abc import Callable, Sequence

    from ._finder import Finder
    from ._model import Candidate
    from ._records import Trace
    from ._types import ReleaseArgument


class Library(Found):
    """A library that is loaded in this process. Its handle stays valid until the process ends."""

    __match_args__ = (*Found.__match_args__, "handle")
    handle: int
    _copy: Candidate
    _results: Results

    def __init__(self, copy: Candidate, results: Results) -> None:
        handle = results.finder.state.handles[copy.real_path]
        vars(self).update(vars(to_found(copy)), handle=handle, _copy=copy, _results=results)

    def __reduce__(self) -> tuple[object, ...]:
        arguments: tuple[object, ...] = (self.name, self.path, self._copy.soname)
        if self._copy.artifact.registration:  # it may depend on other registered libraries
            arguments += ([row.registration for row in LIBRARIES if row.registration],)
        return self._results.unpickle, arguments

    @property
    def cdll(self) -> ctypes.CDLL:
        """Return a new `ctypes.CDLL` for the library, so that no `argtypes` are shared."""
        with self._results.finder.import_lock:
            import ctypes
        return ctypes.CDLL(self.path, handle=self.handle)

    def optional_symbol(self, name: str, *, cuda: ReleaseArgument = None) -> int | None:
        """Return the address of a symbol, or None if the library lacks it.

        For the driver, `cuda` selects the form that a function has in that release's headers:
        "cuCtxGetDevice" with `cuda=13` is cuCtxGetDevice_v2.
        """
        if cuda is None:
            return self._results.finder.state.loader.symbol(self.handle, name)
        major, minor = self._parse_release(cuda)
        # This is the form with four arguments, which every driver has had since CUDA 11.3.
        get_address = self.optional_symbol("cuGetProcAddress")
        address, code = make_buffer(8), 1000 * major + 10 * minor
        if not get_address or call_status(get_address, name.encode(), address, code, 0):
            return None
        return to_number(address.raw) or None

    def _parse_release(self, cuda: ReleaseArgument) -> tuple[int, int]:
        with self._results.finder.import_lock:
            from ._errors import ConfigError
            from ._settings import parse_release
        if self.name != "cuda":
            raise ConfigError(
                f"only the driver has entry points by CUDA release; drop cuda= for {self.name}"
            )
        major, minor, *_ = (*parse_release(cuda, "cuda="), 0)
        return major, minor

    def symbol(self, name: str, *, cuda: ReleaseArgument = None) -> int:
        """Return the address of a symbol as `optional_symbol` does, or raise MissingSymbolError."""
        if address := self.optional_symbol(name, cuda=cuda):
            return address
        with self._results.finder.import_lock:
            from ._catalog.features import release_of
            from ._errors import MissingSymbolError
        message = f"{self.name} {self.version or 'of unknown version'} ({self.path}) has no {name}"
        if cuda:
            message += f" as of CUDA {format_version(self._parse_release(cuda)).removesuffix('.0')}"
        if release := release_of(self.name, name):
            message += f"; it came with CUDA {format_version(release)}"
        raise MissingSymbolError(message)


class Results:
    """Serves the public functions, by giving a finder's answers as public records."""

    def __init__(self, finder: Finder, unpickle: Callable[..., Library] | None = None) -> None:
        self.finder = finder
        self.unpickle = unpickle
        self._libraries: dict[str, Library] = {}

    def find(
        self, name: str, kind: str = "library", version: object = None, cuda: object = None
    ) -> Found:
        """Find a component."""
        return to_found(self.finder.locate(name, kind, version, cuda))

    def load(self, name: str, version: object = None, cuda: object = None) -> Library:
        """Load a library."""
        return self.library(self.finder.open(name, version, cuda)[0])

    def load_optional(
        self, name: str, version: object = None, cuda: object = None
    ) -> Library | None:
        """Load a library, or return None if it is absent or of another version."""
        try:
            return self.load(name, version, cuda)
        except RuntimeError as error:
            with self.finder.import_lock:
                from ._errors import IncompatibleError, NotFoundError
            # An IncompatibleError that names a setting is a ban by the strict policy.
            is_other_version = isinstance(error, IncompatibleError) and not error._setting
            if is_other_version or isinstance(error, NotFoundError):
                return None
            raise

    def load_all(self, names: Sequence[str], cuda: object = None) -> tuple[Library, ...]:
        """Load several libraries of one CUDA major."""
        needs = [self.finder.require(name, cuda=cuda) for name in names]
        return tuple(map(self.library, self.finder.answer(needs, to_load=True, together=True)))

    def load_again(self, name: str, path: str, soname: str) -> Library:
        """Load the file that a pickle names, or if that is gone, another copy of its soname."""
        need = Requirement(self.finder.require(name).artifact, soname=soname, pickled_path=path)
        (copy,) = self.finder.answer([need], to_load=True)
        with self.finder.lock:
            self.finder.state.orphans.discard(copy.real_path)  # it sets the major, as any load does
        return self.library(copy)

    def explain(
        self, name: str, kind: str = "library", version: object = None, cuda: object = None
    ) -> Trace:
        """Return the steps of a search, without affecting later searches."""
        need = self.finder.require(name, kind, version, cuda)
        with self.finder.lock:
            from ._explain.explanation import Explanation

            return Explanation(self.finder.resolver(), need).trace_or_raise()

    def library(self, copy: Candidate) -> Library:
        """Return the Library for a loaded copy. Every call gives the same object."""
        if copy.real_path not in self._libraries:
            self._libraries.setdefault(copy.real_path, Library(copy, self))
        return self._libraries[copy.real_path]
