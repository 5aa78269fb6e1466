"""`run`, `enable` and `disable`: the stand-in for one program, or for a whole environment."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import suppress

from .. import integrations
from .._errors import PathfinderError
from .._machine import python_command, this_machine
from .terminal import complain, say

# It sorts last, so the hook goes in front of those that other packages add.
FILE_NAME = "zz-cuda-pathfinder-kit.pth"
HEADING = "# Written by `cuda-pathfinder enable`."
# Python asks a hook while it holds its global import lock, when an import can deadlock with another
# thread's. So this runs the hook's file without importing it. With the package gone, it finds none.
FIND = """\
import os, sys
from _frozen_importlib import module_from_spec
def search(name, path):
    hooks = [hook for hook in sys.meta_path if hasattr(hook, "find_spec")]
    return next(filter(None, (hook.find_spec(name, path, None) for hook in hooks)), None)
root = getattr(sys.modules.get("cuda_pathfinder"), "__spec__", None)
root = root or search("cuda_pathfinder", None)
roots = root and root.submodule_search_locations or []
path = [os.path.join(each, "integrations") for each in roots]
spec = search("cuda_pathfinder.integrations.hook", path) if path else None
if spec:
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    spec = module.find_spec(*args)"""
# Every Python compiles this line as it starts. The above is only text until a name may be ours.
HOOK = (
    'import sys; sys.meta_path.insert(0, type("Hook", (), {"cuda_pathfinder_stand_in": True, '
    '"find_spec": lambda _, name, path=None, target=None: '
    f'exec({FIND!r}, g := {{"args": (name, path, target)}}) or g["spec"] '
    'if "cuda" in name and not name.startswith("cuda_pathfinder") else None})())'
)
CONTENT = f"{HEADING} `cuda-pathfinder disable` removes it.\n{HOOK}\n"


def run(program: list[str]) -> int:
    if program[0] == "--":
        program = program[1:]
    if option := _option_against_hooks(program):
        complain(
            f"run cannot work with {option}, which turns off Python's start-up hooks; "
            "use activate()"
        )
        return 2
    machine = this_machine()
    startup = os.path.join(os.path.dirname(integrations.__file__), "_startup")
    if os.pathsep in startup or not os.path.isdir(startup):
        raise PathfinderError(f"run cannot put {startup} on PYTHONPATH; use enable or activate()")
    python_path = os.pathsep.join(filter(None, (startup, machine.environ.get("PYTHONPATH"))))
    environ = {**machine.environ, "PYTHONPATH": python_path}
    command = [python_command(), *program]
    if not machine.windows:
        os.execve(command[0], command, environ)
    child = subprocess.Popen(command, env=environ)  # Windows has no exec
    while True:
        with suppress(KeyboardInterrupt):  # the child gets it too, and decides
            return child.wait()


def _option_against_hooks(arguments: list[str]) -> str | None:
    """The option, if any, that makes Python ignore PYTHONPATH or sitecustomize."""
    options = iter(arguments)
    for option in options:
        if not option.startswith("-") or option.startswith(("-m", "-c")):
            break
        if re.match(r"-[bBdiOPqsuvx]*[EIS]", option):
            return option
        if re.fullmatch(r"-[bBdiOPqsuvx]*[WX]", option):
            next(options, None)  # its value
    return None


def enable() -> int:
    path = _file_path()
    try:
        stored = _read_ours(path)
        if stored is None:
            _write(path)
    except OSError as error:
        raise PathfinderError(
            f"cannot enable the stand-in: {path}: {error.strerror}. "
            "`cuda-pathfinder run` and activate() need no write access."
        ) from None
    state = "is now" if stored is None else "was already"
    say(f"The stand-in {state} enabled in {sys.prefix}, by {path}")
    if stored not in (None, CONTENT):
        _renew(path)
    return 0


def disable() -> int:
    path = _file_path()
    try:
        if _read_ours(path) is None:
            state = "was not enabled"
        else:
            os.remove(path)
            state = "is now disabled"
    except OSError as error:
        raise PathfinderError(f"cannot disable the stand-in: {path}: {error.strerror}.") from None
    say(f"The stand-in {state} in {sys.prefix}")
    return 0


def _file_path() -> str:
    return os.path.join(sysconfig.get_path("purelib"), FILE_NAME)


def _renew(path: str) -> None:
    """Every form of the file works, so one that cannot be replaced is no failure."""
    try:
        _write(path)
    except OSError as error:
        complain(f"note: that file is from another release and cannot be renewed: {error.strerror}")
    else:
        say("That file was from another release, and is now renewed")


def _read_ours(path: str) -> str | None:
    """What `enable` wrote there, or None if there is no file."""
    if not os.path.lexists(path):
        return None
    with open(path, encoding="utf-8", errors="replace") as file:
        if file.read(len(HEADING)) != HEADING:
            raise PathfinderError(
                f"{path} was not written by `cuda-pathfinder enable`, so it is left as it is"
            )
        return HEADING + file.read()


def _write(path: str) -> None:
    """All at once, since a Python that starts meanwhile would run half a line."""
    descriptor, draft = tempfile.mkstemp(dir=os.path.dirname(path), suffix=".tmp")
    try:
        with open(descriptor, "w", encoding="ascii", newline="\n") as file:
            file.write(CONTENT)
        os.chmod(draft, 0o644)
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(draft)
