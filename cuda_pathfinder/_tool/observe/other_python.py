"""Finds another Python by the path that a user gives, and makes sure that it can be examined."""

from __future__ import annotations

import os
import platform
import re
import shutil
from collections.abc import Mapping
from typing import Any

from cuda_pathfinder._catalog.consumers import CONSUMERS
from cuda_pathfinder._errors import UnknownNameError
from cuda_pathfinder._model import Fault
from cuda_pathfinder._target import Target, strip_quotes
from cuda_pathfinder._target.filesystem import absolute

from .child import facts
from .sandbox import ChildError, Sandbox

# Where an environment keeps its interpreter. conda for Windows has it at the top.
INTERPRETERS = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")


def start_python(launcher: str, sandbox: Sandbox) -> dict[str, Any]:
    """Start a sandbox and return its Python's facts, or raise UnknownNameError with the cause."""
    own = Target.current()
    fault = own.loader.read_file(launcher, "binary")
    if isinstance(fault, Fault) and fault.code == "foreign":
        raise _refuse(launcher, f"it is {fault.detail}")
    try:
        reported = ask_for_facts(sandbox)
    except OSError as error:
        is_gone = isinstance(error, FileNotFoundError)
        reason = "the program that runs it is gone" if is_gone else error.strerror
        raise _refuse(launcher, f"it is no Python that can be run ({reason})") from None
    except ChildError as error:
        is_no_python = error.kind == "Died" and sandbox.noise is None
        reason = f"it is no working Python: {error}" if is_no_python else str(error)
        raise _refuse(launcher, _describe_lost_base(launcher) or reason) from None
    if sandbox.noise:
        culprit = "look for a .pth or sitecustomize file that does"
        raise _refuse(launcher, f"it prints {sandbox.noise!r} as it starts; {culprit}")
    theirs = reported["markers"]["sys_platform"], reported["markers"]["platform_machine"]
    if theirs != (own.interpreter.system, platform.machine()) or not reported["is_64_bit"]:
        bits = "" if reported["is_64_bit"] else "32-bit "
        raise _refuse(launcher, f"it is for another architecture: {bits}{' on '.join(theirs)}")
    return reported


def ask_for_facts(sandbox: Sandbox) -> dict[str, Any]:
    """Return the facts about a sandbox's Python that a Target is made from."""
    attributes = [consumer.attribute for consumer in CONSUMERS if consumer.attribute]
    return dict(sandbox.call(facts.describe_python, attributes))


def find_interpreter(path: str, environ: Mapping[str, str]) -> str:
    """Return the interpreter that a path or a command names, with its links left as they are.

    Through its link, a virtual environment's Python is its base, which has other packages.
    """
    if not os.path.lexists(path):
        path = os.path.expanduser(strip_quotes(path))
    if not path:
        raise _refuse('""', "give the path of a Python, or of an environment's directory")
    if os.path.isdir(path):
        if not (present := list_interpreters(path)):
            raise _refuse(path, "this directory is no environment, since it has no bin/python")
        path = present[0]
    elif not os.path.lexists(path):
        if not (command := shutil.which(path, path=environ.get("PATH"))):
            raise _refuse(path, "there is no such file, directory or command")
        path = command
    directory, name = os.path.split(path)
    path = os.path.join(absolute(directory), name)
    if not os.path.exists(path):
        gone = f"it is a link to {os.path.realpath(path)}, which is gone"
        raise _refuse(path, _describe_lost_base(path) or gone)
    return path


def list_interpreters(prefix: str) -> list[str]:
    """Return the interpreters in an environment's directory, dangling links included."""
    paths = [os.path.join(prefix, *place.split("/")) for place in INTERPRETERS]
    return list(filter(os.path.lexists, paths))


def _describe_lost_base(interpreter: str) -> str:
    """Return that a virtual environment's base Python is gone, or "" if that is not so."""
    prefix = os.path.dirname(os.path.dirname(interpreter))
    configuration = Target.current().fs.text(os.path.join(prefix, "pyvenv.cfg"))
    if not (home := re.search(r"(?m)^home *= *(.*\S)", configuration)):
        return ""
    if os.path.exists(interpreter) and os.path.isdir(home[1]):
        return ""
    return f"its base Python in {home[1]} is gone, so the environment must be made anew"


def _refuse(path: str, reason: str) -> UnknownNameError:
    shown = path if path.isprintable() else ascii(path)
    return UnknownNameError(f"cannot examine {shown}: {reason}")
