"""`run`: start one command, and its Python children, with our hooks."""

from __future__ import annotations

import errno
import os
import re
import shutil
import signal
import sys
from argparse import Namespace
from itertools import takewhile

from cuda_pathfinder._errors import PathfinderError, UnknownNameError
from cuda_pathfinder._target import Target
from cuda_pathfinder._tool.sentences import describe_too_old
from cuda_pathfinder.integrations.hook import STARTUP
from cuda_pathfinder.integrations.variants import with_environ

from .default_python import read_environ_as_given
from .examined import open_environment
from .run_links import NATIVE_MAGIC, find_loader_path, read_head
from .terminal import complain

CANNOT_EXECUTE, NOT_FOUND = 126, 127  # These are the exit statuses that a shell uses.
PYTHON_SCRIPT = re.compile(rb"#!.*python")
PYTHON_FILES = (".py", ".pyc", ".pyw", ".pyz", ".zip")


def run(options: Namespace) -> int:
    """Start the program in place of this process, or return the status of a failure."""
    arguments = options.program[1:] if options.program[0] == "--" else options.program
    if not arguments:
        raise UnknownNameError("run needs a command, such as: run python train.py")
    environment = open_environment(options)
    target = environment.target()
    if os.pathsep in STARTUP or not os.path.isdir(STARTUP):
        raise PathfinderError(f"run cannot put {STARTUP} on PYTHONPATH; use enable or activate()")
    environ = read_environ_as_given()
    environ["PYTHONPATH"] = os.pathsep.join(filter(None, (STARTUP, environ.get("PYTHONPATH"))))
    if target.interpreter.examined_from:
        changes = _list_activating_variables(target)
        target, environ = with_environ(target, changes), environ | changes
        if arguments[0] in ("python", "python3"):
            arguments[0] = environment.launcher()

    if _is_for_python(arguments[0], target):
        arguments = [environment.launcher(), *arguments]
    if not (program := _locate(arguments[0], target)):
        if os.path.isdir(arguments[0]):
            complain(f"{arguments[0]} is a directory with no __main__.py")
            return CANNOT_EXECUTE
        complain(f"{arguments[0]}: no such file or command")
        return NOT_FOUND
    if is_python := _is_python(program, target):
        _refuse_options_that_disable_hooks(arguments[1:])
    starts_python = is_python or PYTHON_SCRIPT.match(read_head(program))
    too_old = starts_python and describe_too_old(target.interpreter)
    if too_old:
        complain(f"note: {too_old}, so the program gets only a loader path")
    environ |= find_loader_path([program, *arguments[1:]], environ, environment, bool(too_old))
    environment.close()
    try:
        return _execute(program, arguments, environ, target)
    except OSError as error:
        is_there = error.errno == errno.ENOENT and os.path.exists(program)
        reason = "its interpreter does not exist" if is_there else error.strerror
        complain(f"cannot run {arguments[0]}: {reason}")
        return CANNOT_EXECUTE


def _list_activating_variables(target: Target) -> dict[str, str]:
    """Return the variables that activating a virtual or conda environment would set."""
    prefix, path = target.interpreter.prefixes[0], target.environ.get("PATH", os.defpath)
    is_virtual = os.path.isfile(os.path.join(prefix, "pyvenv.cfg"))
    if not (is_virtual or target.distributions.conda_prefix):
        return {"PATH": path}
    scripts = [os.path.dirname(target.interpreter.executable)]
    scripts += [os.path.join(prefix, "Scripts")] if target.windows else []
    path = os.pathsep.join(dict.fromkeys([*scripts, *path.split(os.pathsep)]))
    return {"PATH": path, "VIRTUAL_ENV" if is_virtual else "CONDA_PREFIX": prefix}


def _is_python(program: str, target: Target) -> bool:
    has_python_name = re.fullmatch(r"python[\d.]*t?(\.exe)?", os.path.basename(program))
    return bool(has_python_name) or program == target.interpreter.executable


def _is_for_python(word: str, target: Target) -> bool:
    """Return whether a command's first word is an argument for Python, such as train.py or -m."""
    if word.startswith("-"):
        return True
    is_a_path, is_python_file = bool(os.path.dirname(word)), word.lower().endswith(PYTHON_FILES)
    # A command beats any file of its name here, except a Python file.
    if not (is_a_path or (is_python_file and os.path.exists(word))) and _find_command(word, target):
        return False
    if os.path.isdir(word):
        return any(os.path.exists(os.path.join(word, f"__main__.{end}")) for end in ("py", "pyc"))
    if not os.path.isfile(word):
        # Python itself reports a missing file. Anything else may be a pipe, which we must not read.
        return is_python_file or os.path.exists(word)
    head = read_head(word)
    if head.startswith(NATIVE_MAGIC) or word.lower().endswith((".bat", ".cmd", ".exe")):
        return False
    is_executable = os.access(word, os.X_OK) and not target.windows
    if not head.startswith(b"#!"):
        return is_python_file or not (is_executable and is_a_path)
    if is_executable:
        return is_python_file and not is_a_path
    return is_python_file or bool(PYTHON_SCRIPT.match(head))


def _locate(word: str, target: Target) -> str:
    """Return the path of a command, or else of the file of that name, or ""."""
    return _find_command(word, target) or (os.path.abspath(word) if os.path.isfile(word) else "")


def _find_command(word: str, target: Target) -> str | None:
    """Return the program that a shell would start, or else this environment's script."""
    python = target.interpreter
    scripts = [os.path.dirname(python.executable), os.path.join(python.prefixes[0], "Scripts")]
    path = os.pathsep.join([target.environ.get("PATH", os.defpath), *scripts])
    return shutil.which(word, path=path)


def _refuse_options_that_disable_hooks(arguments: list[str]) -> None:
    """Raise if one of Python's options makes it ignore PYTHONPATH or sitecustomize."""
    options = iter(arguments)
    for option in takewhile(re.compile(r"-(?![mc])").match, options):
        if re.match(r"-[bBdiOPqsuvx]*[EIS]", option):
            effect = "which turns off Python's start-up hooks"
            raise UnknownNameError(f"run cannot work with {option}, {effect}; use activate()")
        if re.fullmatch(r"-[bBdiOPqsuvx]*[WX]", option):
            next(options, None)  # Skip the option's value.


def _execute(program: str, arguments: list[str], environ: dict[str, str], target: Target) -> int:
    """Replace this process with the program, so that it gets the signals and sets the status."""
    if sys.platform != "win32":
        # Python ignores these two, and the program would inherit that.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        # A Python finds its environment by its first argument, which PATH may not lead to.
        is_on_path = os.path.dirname(program) in target.path_entries()
        try:
            os.execve(program, arguments if is_on_path else [program, *arguments[1:]], environ)
        except OSError as error:
            if error.errno != errno.ENOEXEC or b"\0" in read_head(program):
                raise
        os.execve("/bin/sh", ["sh", program, *arguments[1:]], environ)  # a script with no `#!`

    import subprocess  # Only Windows needs it, and every command would wait for the import.

    child = subprocess.Popen([program, *arguments[1:]], env=environ)  # Windows has no exec
    while True:
        try:
            return child.wait()
        except KeyboardInterrupt:  # The child gets it too, and decides whether to exit.
            continue
