"""The questions about a Python that only it can answer. Arguments and results suit JSON."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from ...._gpu.queries import QUESTIONS
from ...._load import this_loader
from ...._system import locate_module
from .calls import find_function


def describe_python(attributes: Sequence[str]) -> dict[str, Any]:
    """Return the facts that a Target is made from, with some attributes of imported modules."""
    values = {}
    for name in attributes:
        module, _, attribute = name.rpartition(".")
        value = getattr(sys.modules.get(module), "__dict__", {}).get(attribute)
        if isinstance(value, str):
            values[module] = {attribute: value}
    marks = [getattr(hook, "cuda_pathfinder_stand_in", False) is True for hook in sys.meta_path]
    return {
        "executable": sys.executable,
        "version": sys.version_info[:3],
        "prefixes": (sys.prefix, sys.base_prefix),
        "path": [entry for entry in sys.path if isinstance(entry, str)],
        "is_64_bit": sys.maxsize > 2**32,
        # The file that `enable` wrote outlives the package, and then does nothing.
        "has_hooks": any(marks) and locate_module("cuda_pathfinder") is not None,
        "modules": {name: values.get(name, {}) for name in list(sys.modules)},
        "markers": read_markers(),
        "environ": dict(os.environ),
        "loader_paths": vars(this_loader().paths),
    }


def read_markers() -> dict[str, str]:
    """Return the values that the markers of requirements are compared with (PEP 508)."""
    import platform

    return {
        "implementation_name": sys.implementation.name,
        "implementation_version": ".".join(map(str, sys.implementation.version[:3])),
        "os_name": os.name,
        "platform_machine": platform.machine(),
        "platform_python_implementation": platform.python_implementation(),
        "platform_system": platform.system(),
        "python_full_version": platform.python_version().rstrip("+"),
        "python_version": f"{sys.version_info[0]}.{sys.version_info[1]}",
        "sys_platform": sys.platform,
    }


def read_wheel_tag() -> str:
    """Return the tag of a wheel that is built by this Python, such as cp39-cp39-linux_x86_64."""
    import sysconfig

    name = {"cpython": "cp", "pypy": "pp"}.get(sys.implementation.name, sys.implementation.name)
    python = f"{name}{sys.version_info[0]}{sys.version_info[1]}"
    system = sysconfig.get_platform().replace("-", "_").replace(".", "_")
    return f"{python}-{python}{getattr(sys, 'abiflags', '')}-{system}"


def find_site_packages() -> str:
    """Return the directory into which pure Python packages are installed."""
    import sysconfig

    return sysconfig.get_path("purelib")


def find_user_base() -> str:
    """Return the directory that holds the user site, such as ~/.local."""
    import site

    return site.getuserbase()


def find_include_directory() -> str:
    """Return the directory where a build looks for Python.h."""
    import sysconfig

    # Debian's own scheme names a directory under /usr/local, where the headers never are.
    return sysconfig.get_path("include", "posix_prefix")


def set_path(entries: Sequence[str]) -> None:
    """Replace sys.path."""
    sys.path[:] = entries


def activate(directory: str) -> None:
    """Add our hooks, from the environment's copy of this package or else the one in a directory."""
    sys.path.append(directory)
    try:
        import_module("cuda_pathfinder").activate()
    finally:
        sys.path.pop()


def run_import(module: str) -> None:
    """Import a module."""
    import_module(module)


def call_loader(method: str, options: dict[str, Any], *arguments: object) -> Any:
    """Call a method of this process's Loader, with some keyword options and some arguments."""
    return getattr(this_loader(), method)(*arguments, **options)


def ask_library(question: str, handle: int) -> Any:
    """Call the function of this name with the symbols of a loaded library."""
    return this_loader().ask(find_function(question), handle)


def ask_driver(question: str, paths: Sequence[str]) -> dict[str, Any]:
    """Load some files, and return the last one's `answer` to one of the QUESTIONS."""
    handles = [this_loader().open(path) for path in paths]
    return {"answer": this_loader().ask(QUESTIONS[question], handles[-1])}
