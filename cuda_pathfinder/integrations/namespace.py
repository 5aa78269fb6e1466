"""Provides the stand-in's parent package, `cuda`, where none of NVIDIA's packages is installed.

Many programs take a failed import of `cuda` to mean that there is no CUDA. So the package exists
only when `cuda.pathfinder` is being imported. Python does not tell a hook why it is importing a
parent package, so we read that from the call stack.

The hook runs this module under Python's import lock, so it must not import anything new.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterator
    from importlib.machinery import ModuleSpec
    from types import FrameType
else:
    from _frozen_importlib import ModuleSpec

FROM_LIST = ("pathfinder",)


class NamespacePath:
    """This is the `__path__` of our `cuda`. It follows sys.path, so a later install is found."""

    is_ours = True

    def __iter__(self) -> "Iterator[str]":
        paths = [os.path.join(entry, "cuda") for entry in sys.path if isinstance(entry, str)]
        return filter(os.path.isdir, paths)


def make_spec() -> ModuleSpec:
    """Return the spec of our `cuda`."""
    spec = ModuleSpec("cuda", None)
    spec.submodule_search_locations = NamespacePath()  # type: ignore[assignment]
    return spec


def is_importing(modules: "Collection[str]") -> bool:
    """Return whether this thread is importing `cuda` only as the parent of one of some modules."""
    frame: FrameType | None = sys._getframe()
    while frame and not _get_imported_name(frame):
        frame = frame.f_back
    if frame is None or _get_imported_name(frame) != "cuda":
        return False  # This is `find_spec("cuda")`, which imports nothing.

    asked = "cuda"
    while frame and _is_importlib_frame(frame):  # `import a.b` recurses to import `a`.
        asked = _get_imported_name(frame) or asked
        frame = frame.f_back
    if asked != "cuda":
        return asked in modules

    while frame and not _is_importlib_frame(frame):  # A debugger may wrap `__import__`.
        if _is_importing_pathfinder(frame):
            return True
        frame = frame.f_back
    return False


def _is_importlib_frame(frame: "FrameType") -> bool:
    return frame.f_code.co_filename.startswith("<frozen importlib")


def _get_imported_name(frame: "FrameType") -> str:
    """Return the name of the module that a frame of Python's import system imports, or ""."""
    is_an_import = _is_importlib_frame(frame) and frame.f_code.co_name == "_find_and_load"
    return str(frame.f_locals.get("name", "")) if is_an_import else ""


def _is_importing_pathfinder(frame: "FrameType") -> bool:
    """Return whether a frame is executing `from cuda import pathfinder` or its equivalent."""
    code = frame.f_code
    if "__import__" in code.co_names and FROM_LIST[0] in code.co_consts:
        return True
    if FROM_LIST not in code.co_consts:
        return False
    # The statement loads its list of names just before the import instruction. Each instruction
    # has two bytes, and an EXTENDED_ARG may lie between those two.
    arguments = code.co_code[max(frame.f_lasti - 3, 1) : frame.f_lasti : 2]
    return code.co_consts.index(FROM_LIST) % 256 in arguments or "__import__" in code.co_names
