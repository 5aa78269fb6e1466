"""The environment that is searched. Every fact about the machine comes through a `Target`."""

from __future__ import annotations

import os
import sys

from .._model import Frozen, LoaderPaths, Probe, cached, cached_property
from .._system import calls
from .filesystem import FileSystem, absolute

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any

    from .._types import T
    from .._versions import Version
    from .distributions import Distributions
    from .hardware import HardwareFacts
    from .loader import LoaderSearch

PREFIX = "CUDA_PATHFINDER_"


class Interpreter(Frozen):
    """The facts about one Python, as it is after start-up."""

    executable: str  # "" if it is embedded or frozen
    version: Version
    prefixes: Sequence[str]  # its own, and then that of its base installation
    path: Sequence[object]  # sys.path, which may hold anything
    system: str  # as sys.platform
    arch: str  # as Linux names it: x86_64, aarch64
    has_hooks: bool = False  # it runs under `run`, `enable` or `activate()`
    modules: Mapping[str, object] = {}  # what it has imported
    markers: Mapping[str, str] = {}  # for requirements, where they differ from this process's
    call_in_child: Callable[..., Any] | None = None  # None for the Python of this process
    examined_from: Interpreter | None = None  # this process's, if that is another

    @classmethod
    def current(cls) -> Interpreter:
        """Describe the Python of this process."""
        if sys.maxsize < 2**32:
            arch = "32-bit"
        elif sys.platform == "win32":
            arch = "aarch64" if "(ARM64)" in sys.version else "x86_64"
        else:
            arch = calls.uname().machine
        marks = [getattr(hook, "cuda_pathfinder_stand_in", False) is True for hook in sys.meta_path]
        return cls(
            "" if getattr(sys, "frozen", False) else sys.executable or "",
            sys.version_info[:3],
            (sys.prefix, sys.base_prefix),
            list(sys.path),
            sys.platform,
            arch,
            any(marks),
            sys.modules,
        )

    def call(self, function: Callable[..., object], *arguments: object) -> Any:
        """Call a function in this Python, which may be another process than ours."""
        if self.call_in_child:
            return self.call_in_child(function, *arguments)
        return function(*arguments)

    def command(self) -> str:
        """Return the program that starts this Python again."""
        if not self.executable:
            from .._errors import PathfinderError

            raise PathfinderError(
                "this command starts Python, which an embedded or frozen interpreter cannot do"
            )
        return self.executable


class Target:
    """A view of one environment. Each fact is read when it is first asked for, and then kept."""

    def __init__(
        self,
        interpreter: Interpreter,
        environ: Mapping[str, str],
        loader_paths: LoaderPaths,
        list_mapped: Callable[[], Sequence[str]] = list,
        *,
        fs: FileSystem | None = None,
        probe: Probe | None = None,
    ) -> None:
        self.interpreter = interpreter
        self.environ = environ
        self.windows: bool = interpreter.system == "win32"
        self.fs: FileSystem = fs or FileSystem("/", self.windows)
        self.probe: Probe = probe or Probe()
        self.loader_paths: LoaderPaths = loader_paths
        self.list_mapped: Callable[[], Sequence[str]] = list_mapped
        # Our hooks act in programs that never called us. Those must not hang on a dead mount.
        self.fs.is_impatient |= interpreter.has_hooks

    @classmethod
    def current(cls, probe: Probe | None = None) -> Target:
        """Return the environment of this process."""
        from .._load import this_loader

        loader = this_loader()
        return cls(Interpreter.current(), os.environ, loader.paths, loader.mapped, probe=probe)

    @cached_property
    def loader(self) -> LoaderSearch:
        """Return the model of the system's loader: what it would find, and what it has loaded."""
        if self.windows:
            from .dll_search import DllSearch

            return DllSearch(self)
        from .loader import LoaderSearch

        return LoaderSearch(self)

    @cached_property
    def distributions(self) -> Distributions:
        """Return the packages that pip and conda have installed."""
        from .distributions import Distributions

        return Distributions(self.fs, self.interpreter)

    @cached_property
    def hardware(self) -> HardwareFacts:
        """Return the facts about the driver and the GPUs, whether real or given."""
        from .hardware import HardwareFacts

        return HardwareFacts(self.fs, self.probe)

    @cached
    def once(self, derive: Callable[[Target], T]) -> T:
        """Return `derive(self)`, which is computed only the first time."""
        return derive(self)

    def path_entries(self) -> list[str]:
        """Return the entries of PATH, without the empty ones that mean the current directory."""
        entries = self.environ.get("PATH", "").split(os.pathsep)
        return [absolute(entry.strip('"')) for entry in entries if entry]

    def read_our_variables(self) -> dict[str, str]:
        """Return the CUDA_PATHFINDER_* variables that are set and not empty."""
        names = [name for name in self.environ if name.startswith(PREFIX)]
        return {name: self.environ[name] for name in names if strip_quotes(self.environ[name])}

    def inputs(self) -> object:
        """Return a value that changes when the variables, sys.path or the hooks change."""
        variables = getattr(self.environ, "_data", self.environ)  # this skips decoding os.environ
        python = self.interpreter
        return dict(variables), python.path, python.prefixes, python.system, python.has_hooks

    def replace(self, **changes: Any) -> Target:
        """Return a new Target with some of the constructor's arguments changed."""
        parts: dict[str, Any] = {
            "interpreter": self.interpreter,
            "environ": self.environ,
            "loader_paths": self.loader_paths,
            "list_mapped": self.list_mapped,
            "fs": self.fs,
            "probe": self.probe,
        }
        return Target(**parts | changes)


def debug(message: str) -> None:
    """Print a line on stderr if CUDA_PATHFINDER_DEBUG is on."""
    if is_on(os.environ.get(f"{PREFIX}DEBUG", "")) and sys.stderr:
        print(f"cuda_pathfinder: {message}", file=sys.stderr)


def strip_quotes(value: str) -> str:
    """Remove the quotes and white space that shells and .env files leave around a value."""
    return value.strip(" \t\r\n\"'")


def is_on(value: str) -> bool:
    """Return whether the value of a variable means yes."""
    return strip_quotes(value).lower() not in ("", "0", "false", "no", "off")
