"""Runs one command, and turns whatever ends it into a message and an exit status.

The status is 0; 1 for a problem, or a miss of something asked for by name; 2 for a wrong call.
"""

from __future__ import annotations

import os
import sys
from argparse import Namespace

from .._errors import PathfinderError, UnknownNameError
from . import terminal
from .parser import parse


def main(argv: list[str] | None = None) -> int:
    terminal.prepare_streams()
    options = Namespace()
    try:
        try:
            options = parse(sys.argv[1:] if argv is None else argv)
            status = _run(options)
        finally:  # `--help` leaves by SystemExit, and its text may not be writable either
            terminal.flush()
    except KeyboardInterrupt:
        status = 130
    except terminal.OutputError as error:
        if not error.reader_left:  # `| head` has seen enough, which is no news
            terminal.complain(f"cannot write to stdout: {error}")
        status = 1
    except OSError as error:
        terminal.complain(str(error))
        status = 1
    if getattr(options, "imports", None):
        os._exit(status)  # a thread that the module has started must not keep the command alive
    return status


def _run(options: Namespace) -> int:
    try:
        return _dispatch(options)
    except PathfinderError as error:
        terminal.complain(str(error))
        if getattr(options, "json", False):
            terminal.print_json(error=str(error))
        return 2 if isinstance(error, UnknownNameError) else 1


def _dispatch(options: Namespace) -> int:
    """Each command imports only its own module, since `run` stands in front of a program."""
    if options.command == "run":
        from .run import run

        return run(options.program)

    if options.command in ("enable", "disable"):
        from .enable import disable, enable

        return enable() if options.command == "enable" else disable()

    if options.command == "doctor":
        from .doctor import doctor

        return doctor(options)
    if options.command == "env":
        from .env import env

        return env(options)

    from .preparation import prepare

    prepare(options)
    if options.command == "show":
        from .show import show

        return show(options)

    from .explain import explain, which

    return explain(options) if options.command == "explain" else which(options)
