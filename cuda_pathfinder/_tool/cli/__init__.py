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
from .parser import parse_arguments


def main(argv: list[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    terminal.prepare_streams()
    options = Namespace(imports=[])
    try:
        try:
            options = parse_arguments(sys.argv[1:] if argv is None else argv)
            status = _run(options)
        finally:  # `--help` leaves by SystemExit, and its text may not be writable either.
            terminal.flush()
    except KeyboardInterrupt:
        status = 130
    except (OSError, terminal.OutputError) as error:
        if str(error):  # There is no message if `| head` has merely seen enough.
            terminal.complain(str(error))
        status = 1
    if options.imports:
        os._exit(status)  # A thread that an imported module has started must not keep us alive.
    return status


def _run(options: Namespace) -> int:
    """Call the function that has a command's name, in the module that has it too.

    Only that module is imported, because `run` stands in front of a program.
    """
    if options.imports:
        import_module(".import_here", __name__).anchor_loader_path()
    command = "fix" if options.fix else options.command
    module = import_module(".enable" if command == "disable" else f".{command}", __name__)
    try:
        return int(getattr(module, command)(options))
    except PathfinderError as error:
        terminal.complain(str(error))
        if getattr(options, "json", False):
            terminal.print_json(error=str(error))
        return 2 if isinstance(error, UnknownNameError) else 1
