"""Makes a Target of another Python, by asking it in a child process."""

from __future__ import annotations

import os
import platform
import re
import shutil
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from cuda_pathfinder._catalog.consumers import CONSUMERS
from cuda_pathfinder._errors import PathfinderError, UnknownNameError
from cuda_pathfinder._model import Fault, LoaderPaths, Probe
from cuda_pathfinder._target import Interpreter, Target, strip_quotes
from cuda_pathfinder._target.filesystem import absolute
from cuda_pathfinder._tool.sentences import describe_too_old

from .child import OUR_DIRECTORY, facts
from .sandbox import ChildError, Sandbox, SandboxLoader
from .scratch import undo_changes

START_SECONDS = 15.0
# Where an environment keeps its interpreter. conda for Windows has it at the top.
INTERPRETERS = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")


class OtherPython:
    """A child process of another interpreter, which gives Targets of its environment.

    `path` names the interpreter or the environment's directory. If it cannot be examined, this
    raises UnknownNameError with one line that names the cause.
    """

    def __init__(
        self, path: str, environ: Mapping[str, str] = os.environ, timeout: float | None = None
    ) -> None:
        self._own = Target.current()
        self._environ = environ
        self.launcher = find_interpreter(path, environ)  # which may be a script that starts it
        self.sandbox = Sandbox(lambda: self.launcher, environ, timeout or START_SECONDS)
        try:
            self._facts = self._start()
        except BaseException:
            self.sandbox.close()
            raise
        self.sandbox.timeout = timeout or 600  # for an import, which may take minutes
        self.loader = SandboxLoader(self.sandbox, LoaderPaths(**self._facts["loader_paths"]))

    def target(self, probe: Probe | None = None) -> Target:
        """Return a new Target of the environment, which remembers nothing yet."""
        reported, own = self._facts, self._own.interpreter
        interpreter = Interpreter(
            reported["executable"] or self.launcher,
            tuple(reported["version"]),
            tuple(reported["prefixes"]),
            reported["path"],
            own.system,
            own.arch,
            reported["has_hooks"],
            {name: SimpleNamespace(**values) for name, values in reported["modules"].items()},
            reported["markers"],
            call_in_child=self.sandbox.call,
            examined_from=own,
        )
        environ = dict(reported["environ"])
        undo_changes(environ, self.sandbox.changes, self._environ)
        return Target(interpreter, environ, self.loader.paths, self.loader.mapped, probe=probe)

    def activate(self) -> None:
        """Add our hooks to the child, as `activate()` does."""
        if obstacle := describe_too_old(self.target().interpreter):
            raise PathfinderError(obstacle)
        self._change(facts.activate, os.path.dirname(OUR_DIRECTORY))

    def import_first(self, module: str) -> None:
        """Import a module in the child, so that later Targets show what that has loaded."""
        self._change(facts.run_import, module)

    def _change(self, function: Any, argument: str) -> None:
        self.sandbox.call(function, argument)
        self.sandbox.preamble.append((function, argument))
        self._facts = self._describe()

    def _describe(self) -> Any:
        attributes = [consumer.attribute for consumer in CONSUMERS if consumer.attribute]
        return self.sandbox.call(facts.describe_python, attributes)

    def _start(self) -> Any:
        """Start the child and return its facts, or raise for whatever keeps it from answering."""
        fault = self._own.loader.read_file(self.launcher, "binary")
        if isinstance(fault, Fault) and fault.code == "foreign":
            raise self._refuse(f"it is {fault.detail}")
        try:
            reported = self._describe()
        except OSError as error:
            is_gone = isinstance(error, FileNotFoundError)
            reason = "the program that runs it is gone" if is_gone else error.strerror
            raise self._refuse(f"it is no Python that can be run ({reason})") from None
        except ChildError as error:
            is_no_python = error.kind == "Died" and self.sandbox.noise is None
            reason = f"it is no working Python: {error}" if is_no_python else str(error)
            raise self._refuse(_describe_lost_base(self.launcher) or reason) from None
        if noise := self.sandbox.noise:
            culprit = "look for a .pth or sitecustomize file that does"
            raise self._refuse(f"it prints {noise!r} as it starts; {culprit}")
        theirs = reported["markers"]["sys_platform"], reported["markers"]["platform_machine"]
        if (
            theirs != (self._own.interpreter.system, platform.machine())
            or not reported["is_64_bit"]
        ):
            bits = "" if reported["is_64_bit"] else "32-bit "
            raise self._refuse(f"it is for another architecture: {bits}{' on '.join(theirs)}")
        return reported

    def _refuse(self, reason: str) -> UnknownNameError:
        return _refuse(self.launcher, reason)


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
