"""What a search may know of the process. Only this module reads environment variables."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

PREFIX = "CUDA_PATHFINDER_"
# The entries of sys.path that hold hundreds of files, and never a wheel.
STDLIB = [
    f"{sys.base_prefix}/lib/python3.{sys.version_info[1]}{part}" for part in ("", "/lib-dynload")
]


class Machine:
    """What a search may know about the process. Tests build their own."""

    def __init__(
        self,
        *,
        system: str,
        arch: str,
        root: str,
        environ: Mapping[str, str],
        python_path: Sequence[object],
        prefixes: Sequence[str],
        modules: Mapping[str, object],
        stand_in: bool,
        python: str = "",
    ) -> None:
        self.system = system  # as sys.platform
        self.arch = arch  # as Linux names it: x86_64, aarch64
        self.root = root
        self.environ = environ
        self.python_path = python_path
        self.prefixes = prefixes
        self.modules = modules
        self.stand_in = stand_in
        self.python = python  # the interpreter's program, unless it is embedded or frozen
        self.windows = system == "win32"

    def at(self, path: str) -> str:
        """A fixed location such as /usr/local/cuda, under this machine's root."""
        return self.root.rstrip("/") + path

    def path_entries(self) -> list[str]:
        """PATH, without the empty entries that would mean the current directory."""
        entries = self.environ.get("PATH", "").split(os.pathsep)
        return [absolute(entry.strip('"')) for entry in entries if entry]

    def sites(self) -> list[str]:
        """The entries of sys.path that may hold wheels."""
        return [
            entry for entry in self.python_path if isinstance(entry, str) and entry not in STDLIB
        ]

    def our_variables(self) -> dict[str, str]:
        return {
            name: self.environ[name]
            for name in self.environ
            if name.startswith(PREFIX) and tidy(self.environ[name])
        }

    def is_debugging(self) -> bool:
        return is_on(self.environ.get(f"{PREFIX}DEBUG", ""))

    def state(self) -> object:
        """Equal for as long as the process gives a search the same inputs."""
        variables = getattr(self.environ, "_data", self.environ)  # os.environ's, not decoded
        return dict(variables), self.sites(), self.prefixes, self.stand_in, self.system


def this_machine(root: str = "/") -> Machine:
    if sys.maxsize < 2**32:
        arch = "32-bit"
    elif sys.platform == "win32":
        arch = "aarch64" if "(ARM64)" in sys.version else "x86_64"
    else:
        arch = os.uname().machine
    return Machine(
        system=sys.platform,
        arch=arch,
        root=root,
        environ=os.environ,
        python_path=sys.path,
        prefixes=(sys.prefix, sys.base_prefix),
        modules=sys.modules,
        stand_in=any(
            getattr(hook, "cuda_pathfinder_stand_in", False) is True for hook in sys.meta_path
        ),
        python="" if getattr(sys, "frozen", False) else sys.executable or "",
    )


def python_command() -> str:
    """The program that starts this Python again. A search never needs it."""
    if not sys.executable or getattr(sys, "frozen", False):
        from ._errors import PathfinderError

        raise PathfinderError(
            "this command starts Python, which an embedded or frozen interpreter cannot do"
        )
    return sys.executable


def environ_as_given() -> dict[str, str]:
    """For a program that takes this one's place. In the C locale, Python has set LC_CTYPE."""
    environ = dict(os.environ)
    if environ.get("LC_CTYPE") in ("C.UTF-8", "C.utf8", "UTF-8"):
        try:
            with open("/proc/self/environ", "rb") as file:
                entries = os.fsdecode(file.read()).split("\0")
        except OSError:
            return environ
        del environ["LC_CTYPE"]
        for entry in entries:
            if entry.startswith("LC_CTYPE="):
                environ["LC_CTYPE"] = entry.removeprefix("LC_CTYPE=")
    return environ


def loader_path_entries(value: str) -> list[str]:
    """glibc splits LD_LIBRARY_PATH at a semicolon too."""
    return value.replace(";", ":").split(":")


def tidy(value: str) -> str:
    """Drop what shells, .env files and Windows editors leave around a value."""
    return value.strip(" \t\r\n\"'")


def is_on(value: str) -> bool:
    return tidy(value).lower() not in ("", "0", "false", "no", "off")


def absolute(path: str) -> str:
    try:
        # Folding "link/.." as text would name another directory than the system opens.
        return os.path.realpath(path) if ".." in path else os.path.abspath(path)
    except (OSError, ValueError):  # the current directory is gone, or the path holds a NUL
        return os.devnull
