"""The package's exceptions and its warning."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ._records import Trace


class PathfinderError(RuntimeError):
    """The base class of all our errors. If a search failed, `trace` holds its steps."""

    def __init__(self, message: str = "", trace: Trace | None = None, setting: str = "") -> None:
        super().__init__(message)
        self.trace: Trace | None = trace
        self._setting: str = setting  # the setting that caused the error, if one did


class NotFoundError(PathfinderError):
    """No copy of the component is installed."""

    # Programs probe for libraries that they can do without, and throw this error away. Wording it
    # costs more than the search did, so that is put off until the message or the trace is read.

    @classmethod
    def _deferred(cls, build: Callable[[], PathfinderError]) -> NotFoundError:
        """Return an error that takes its message and trace from `build()` when they are needed."""
        error = cls.__new__(cls)
        vars(error)["_build"] = build
        return error

    def _complete(self) -> None:
        """Fill in the message and the trace of a deferred error."""
        if build := vars(self).get("_build"):
            worded = build()
            PathfinderError.__init__(self, str(worded), worded.trace)
            vars(self).pop("_build", None)

    if not TYPE_CHECKING:  # a type checker would otherwise accept any attribute name

        def __getattribute__(self, name: str) -> object:
            if name in ("args", "trace", "_setting", "__reduce__"):
                self._complete()
            return super().__getattribute__(name)

    def __setattr__(self, name: str, value: object) -> None:
        if name == "args":  # a caller's own message must not be overwritten later
            self._complete()
        super().__setattr__(name, value)

    def __str__(self) -> str:
        self._complete()
        return super().__str__()

    def __repr__(self) -> str:
        self._complete()
        return super().__repr__()


class LoadError(PathfinderError):
    """A copy of the component is installed, but it is broken."""


class IncompatibleError(PathfinderError):
    """No copy meets the request, or the `strict` policy forbids the best one."""


class MissingSymbolError(PathfinderError):
    """A library or a binding lacks a function that was asked for."""


class ConfigError(PathfinderError):
    """A setting, a pin or a requested version is not valid."""


class UnknownNameError(PathfinderError, ValueError):
    """The name is not in the catalogue.

    This is not a `NotFoundError`, so that a typo is never taken for a missing library.
    """


class CompatibilityWarning(RuntimeWarning):
    """Two components that are in use are known not to work together."""
