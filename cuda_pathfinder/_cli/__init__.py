"""The command line. Exit 0; 1 for a problem, or a miss of something asked for by name; 2 for a wrong call."""

from __future__ import annotations

import argparse
import io
import os
import sys

import cuda_pathfinder

from .._catalog import KINDS
from .._errors import PathfinderError, UnknownNameError
from .terminal import complain


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cuda-pathfinder",
        description="Find CUDA components that work together, and say why they were chosen.",
    )
    parser.add_argument("--version", action="version", version=cuda_pathfinder.__version__)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    def report(name: str, summary: str) -> argparse.ArgumentParser:
        sub = command(name, summary)
        sub.add_argument(
            "--import",
            dest="imports",
            action="append",
            default=[],
            metavar="MODULE",
            help="import this first",
        )
        sub.add_argument(
            "--stand-in", action="store_true", help="answer as a program that has called activate()"
        )
        forms = sub.add_mutually_exclusive_group()
        forms.add_argument("--json", action="store_true", help="print one JSON object")
        if name == "doctor":
            forms.add_argument(
                "--markdown", action="store_true", help="print a report to paste into an issue"
            )
        return sub

    show = report("show", "what is found, and where (the default)")
    show.add_argument("names", nargs="*", metavar="NAME", help="only these components")
    show.add_argument("--all", action="store_true", help="list everything that is missing, too")
    show.add_argument(
        "--features", action="store_true", help="list what the libraries and bindings can do"
    )
    for name, summary in (
        ("explain", "every decision behind one answer"),
        ("which", "the path of one component"),
    ):
        sub = report(name, summary)
        sub.add_argument("name", metavar="NAME")
        sub.add_argument(
            "--kind",
            choices=KINDS,
            help="for a name that has several; headers are the default only where there is no other",
        )
        if name == "explain":
            sub.add_argument(
                "-v", "--verbose", action="store_true", help="list each directory that has no copy"
            )
    doctor = report("doctor", "load, compile, link and launch, and explain what fails")
    doctor.add_argument(
        "--timeout",
        type=_seconds,
        default=60.0,
        metavar="SECONDS",
        help="for each step (default: 60)",
    )
    env = command("env", "print the variables that let build tools use the chosen set")
    env.add_argument(
        "--shell", choices=("bash", "zsh", "fish", "powershell"), help="the default follows $SHELL"
    )
    env.add_argument("--dir", help="where to build the toolkit tree, if one is needed")
    run = command(
        "run", "run a Python program with the stand-in: run script.py [ARGS], run -m module [ARGS]"
    )
    run.add_argument("program", nargs="+", metavar="PROGRAM", help="as you would give it to python")
    command("enable", "use the stand-in in every program of this environment")
    command("disable", "undo enable")
    return parser


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) < 1e6:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds such as 30")


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    if not argv or (argv[0].startswith("-") and argv[0] not in ("-h", "--help", "--version")):
        argv = ["show", *argv]
    if argv[0] == "run" and argv[1:2] not in ([], ["-h"], ["--help"]):
        options = argparse.Namespace(
            command="run", program=argv[1:]
        )  # the rest is not ours to parse
    else:
        options = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = _run(options)
    if getattr(
        options, "imports", None
    ):  # a thread that the module has started must not keep the command alive
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)
    return status


def _run(options: argparse.Namespace) -> int:
    try:
        status = _dispatch(options)
        sys.stdout.flush()
    except PathfinderError as error:
        complain(str(error))
        if getattr(options, "json", False):
            from .terminal import print_json

            print_json(error=str(error))
        return 2 if isinstance(error, UnknownNameError) else 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # `| head` has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return status


def _dispatch(options: argparse.Namespace) -> int:
    if options.command == "doctor":
        from .doctor import doctor

        return doctor(options)
    if options.command == "env":
        from .env import env

        return env(options)
    if options.command in ("run", "enable", "disable"):
        from . import stand_in

        return (
            stand_in.run(options.program)
            if options.command == "run"
            else stand_in.switch(options.command)
        )

    from . import reports

    reports.prepare(options)
    return {"show": reports.show, "explain": reports.explain, "which": reports.which}[
        options.command
    ](options)
