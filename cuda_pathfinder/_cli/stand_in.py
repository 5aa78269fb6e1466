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
# Every Python compiles this line as it starts, so it is short and imports nothing. The rest is compiled only for a
# name that may be ours, and does nothing once this package is uninstalled.
FIND = """\
try: from cuda_pathfinder.integrations import find_spec
except ImportError: spec = None
else: spec = find_spec(*args)"""
HOOK = (
    'import sys; sys.meta_path.insert(0, type("Hook", (), {"cuda_pathfinder_stand_in": True, "find_spec": '
    f'lambda _, *a: exec({FIND!r}, g := {{"args": a}}) or g["spec"] if "cuda" in a[0].split(".")[:2] else None}})())'
)
CONTENT = f"{HEADING} `cuda-pathfinder disable` removes it.\n{HOOK}\n"


def run(program: list[str]) -> int:
    program = program[1:] if program[0] == "--" else program
    options = iter(program)
    for option in options:
        if not option.startswith("-") or option.startswith(("-m", "-c")):
            break
        if re.match(r"-[bBdiOPqsuvx]*[EIS]", option):
            complain(
                f"run cannot work with {option}, which turns off Python's start-up hooks; use activate()"
            )
            return 2
        if re.fullmatch(r"-[bBdiOPqsuvx]*[WX]", option):
            next(options, None)  # its value
    machine = this_machine()
    startup = os.path.join(os.path.dirname(integrations.__file__), "_startup")
    if os.pathsep in startup or not os.path.isdir(startup):
        raise PathfinderError(f"run cannot put {startup} on PYTHONPATH; use enable or activate()")
    python_path = os.pathsep.join(filter(None, (startup, machine.environ.get("PYTHONPATH"))))
    command, environ = [python_command(), *program], {**machine.environ, "PYTHONPATH": python_path}
    if not machine.windows:
        os.execve(command[0], command, environ)
    child = subprocess.Popen(command, env=environ)  # Windows has no exec
    while True:
        with suppress(KeyboardInterrupt):  # the child gets it too, and decides
            return child.wait()


def switch(command: str) -> int:
    path = os.path.join(sysconfig.get_path("purelib"), FILE_NAME)
    try:
        was_enabled = _is_ours(path)
        if command == "enable":
            if not was_enabled:
                _write(path)
            say(
                f"The stand-in {'was already' if was_enabled else 'is now'} enabled in {sys.prefix}, by {path}"
            )
        else:
            if was_enabled:
                os.remove(path)
            say(
                f"The stand-in {'is now disabled' if was_enabled else 'was not enabled'} in {sys.prefix}"
            )
    except OSError as error:
        hint = " `cuda-pathfinder run` and activate() need no write access." * (command == "enable")
        raise PathfinderError(
            f"cannot {command} the stand-in: {path}: {error.strerror}.{hint}"
        ) from None
    return 0


def _is_ours(path: str) -> bool:
    if not os.path.lexists(path):
        return False
    with open(path, encoding="utf-8", errors="replace") as file:
        if file.read(len(HEADING)) != HEADING:
            raise PathfinderError(
                f"{path} was not written by `cuda-pathfinder enable`, so it is left as it is"
            )
    return True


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
