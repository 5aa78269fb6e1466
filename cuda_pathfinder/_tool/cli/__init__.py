"""The command line: it runs a command, and turns whatever ends that into a message and a status.

The exit status is 1 for a problem or a missing component, 2 for a wrong call, and otherwise 0.
"""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from importlib import import_module

from cuda_pathfinder._errors import PathfinderError, UnknownNameError

from . import terminal
from .parser import COMMANDS, build_parser

HELP = ("-h", "--help")


def main(argv: list[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    terminal.prepare_streams()
    options = Namespace()
    try:
        try:
            options = _parse(sys.argv[1:] if argv is None else argv)
            status = _run(options)
        finally:  # `--help` leaves by SystemExit, and its text may not be writable either.
            terminal.flush()
    except KeyboardInterrupt:
        status = 130
    except (OSError, terminal.OutputError) as error:
        if str(error):  # There is no message if `| head` has merely seen enough.
            terminal.complain(str(error))
        status = 1
    if getattr(options, "imports", None):
        os._exit(status)  # a thread that the module has started must not keep the command alive
    return status


def _run(options: Namespace) -> int:
    """Call the function that has a command's name, in the module that has it too.

    Only that module is imported, because `run` stands in front of a program.
    """
    if getattr(options, "imports", None):
        import_module(".import_here", __name__).anchor_loader_path()
    command = "fix" if getattr(options, "fix", False) else options.command
    module = import_module(".enable" if command == "disable" else f".{command}", __name__)
    try:
        return int(getattr(module, command)(options))
    except PathfinderError as error:
        terminal.complain(str(error))
        if getattr(options, "json", False):
            terminal.print_json(error=str(error))
        return 2 if isinstance(error, UnknownNameError) else 1


def _parse(arguments: list[str]) -> Namespace:
    """Return the options of a command line. With no command, it is a short `show`."""
    python, rest = _split_off_python(arguments)
    if python is not None and rest and rest[0] in COMMANDS:  # pip takes it in front, too
        arguments = [rest[0], f"--python={python}", *rest[1:]]
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in (*HELP, "--version")):
        options = build_parser().parse_args(["show", *arguments])
        options.is_short = not (options.names or options.all or options.features)
        return options
    if arguments[0] == "run":
        python, program = _split_off_python(arguments[1:])
        if program and program[0] not in (*HELP, "--python"):  # the rest is not ours to parse
            return Namespace(command="run", python=python, program=program)
    if arguments[0] == "doctor" and "--" in arguments:
        end = arguments.index("--")
        options = build_parser().parse_args(arguments[:end])
        options.watched = arguments[end + 1 :]
        return options
    return build_parser().parse_args(arguments)


def _split_off_python(arguments: list[str]) -> tuple[str | None, list[str]]:
    """Return the value of a leading `--python`, or None, and the arguments that follow."""
    if len(arguments) > 1 and arguments[0] == "--python":
        return arguments[1], arguments[2:]
    if arguments and arguments[0].startswith("--python="):
        return arguments[0].removeprefix("--python="), arguments[1:]
    return None, arguments
