"""The commands and their flags."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, RawDescriptionHelpFormatter

import cuda_pathfinder
from cuda_pathfinder._catalog import KINDS

from .epilogs import format_epilog

COMMANDS = {
    "show": "what is found, and where",
    "explain": "the reasons behind an answer, or the cause of an error",
    "which": "the path of one component",
    "doctor": "a verdict for each package that uses CUDA, and a plan to fix it",
    "diff": "what differs between two saved reports of doctor --json",
    "env": "print the variables that let build tools use the chosen set",
    "run": "give one command a working CUDA: a script, -m module, pytest, ./a.out",
    "enable": "give every Python program of this environment a working CUDA",
    "disable": "undo enable",
}


def build_parser() -> ArgumentParser:
    """Return the parser of all the commands and their flags."""
    parser = ArgumentParser(
        prog="cuda-pathfinder",
        description="Find CUDA components that work together, and say why they were chosen.",
        epilog=format_epilog(""),
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=cuda_pathfinder.__version__)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=format_epilog(name),
            formatter_class=RawDescriptionHelpFormatter,
        )
        if name != "diff":
            command.add_argument(
                "--python", metavar="PATH", help="another environment: its Python, or its directory"
            )
    _add_show_flags(commands.choices["show"])
    _add_explain_flags(commands.choices["explain"])
    _add_name_flags(commands.choices["which"], "a component")
    _add_doctor_flags(commands.choices["doctor"])
    _add_diff_flags(commands.choices["diff"])
    _add_env_flags(commands.choices["env"])
    commands.choices["run"].add_argument(
        "program", nargs="+", metavar="PROGRAM", help="a command, or what you would give to python"
    )
    return parser


def _add_report_flags(command: ArgumentParser, **other_forms: str) -> None:
    """Add the flags that all reports have. Each of `other_forms` is a flag that excludes --json."""
    command.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="import this first",
    )
    command.add_argument(
        "--stand-in", action="store_true", help="answer as a program that has called activate()"
    )
    forms = command.add_mutually_exclusive_group()
    for name, summary in {"json": "print one JSON object", **other_forms}.items():
        forms.add_argument(f"--{name}", action="store_true", help=summary)


def _add_show_flags(command: ArgumentParser) -> None:
    _add_report_flags(command)
    command.set_defaults(is_short=False)
    add = command.add_argument
    add("names", nargs="*", metavar="NAME", help="only these components")
    add("--all", action="store_true", help="list everything that is missing, too")
    add("--features", action="store_true", help="list what the libraries and bindings can do")


def _add_name_flags(command: ArgumentParser, subjects: str) -> None:
    _add_report_flags(command)
    add = command.add_argument
    add("name", metavar="NAME", help=subjects)
    add("--kind", choices=KINDS, help="for a name that has several; headers come last")


def _add_explain_flags(command: ArgumentParser) -> None:
    subjects = "a component, package, binary or wheel; an error or a finding's id; - for stdin"
    _add_name_flags(command, subjects)
    add = command.add_argument
    add("-v", "--verbose", action="store_true", help="list each directory that has no copy")
    _add_node_flags(command)


def _add_node_flags(command: ArgumentParser) -> None:
    for flag, example in ("--gpu", "'A100, 535', T4,H100 or a file"), ("--driver", "570,580"):
        summary = f"judge for other machines: {example}"
        command.add_argument(flag, action="append", default=[], metavar="LIST", help=summary)


def _add_diff_flags(command: ArgumentParser) -> None:
    add = command.add_argument
    add("a", metavar="A.json", help="a report, such as that of the machine that works")
    add("b", metavar="B.json", help="the report to compare it with")
    add("--json", action="store_true", help="print one JSON object")


def _add_doctor_flags(command: ArgumentParser) -> None:
    _add_report_flags(
        command,
        markdown="print a report to paste into an issue",
        fix="ask, carry the plan out, and examine again",
    )
    add = command.add_argument
    add("packages", nargs="*", metavar="PACKAGE", help="only these packages")
    command.set_defaults(watched=None)  # the words after `--`, which are not ours to parse
    add("--pid", type=int, help="report on a process that is running")
    add("-v", "--verbose", action="store_true", help="list the checks that passed")
    add("--no-import", action="store_true", help="only read, and run none of the packages' code")
    add("--deep", action="store_true", help="also compute on the GPU with each framework")
    add("--verify", action="store_true", help="hash every file of NVIDIA's wheels")
    add(
        "--timeout",
        type=_parse_seconds,
        metavar="SECONDS",
        help="for each step (default: 60)",
    )
    _add_node_flags(command)
    add("--lock", metavar="FILE", help="judge a lock file, with nothing installed")
    add("--yes", action="store_true", help="with --fix, do not ask")
    add("--strict", action="store_true", help="exit with 1 for a warning too")
    add(
        "--ignore",
        action="append",
        default=[],
        metavar="PATTERN",
        help="leave out the findings whose id matches: 'kernels:*'",
    )


def _add_env_flags(command: ArgumentParser) -> None:
    add = command.add_argument
    add("--shell", choices=("bash", "zsh", "fish", "powershell"), help="the default follows $SHELL")
    add("--dir", help="where to build the toolkit tree, if one is needed")


def _parse_seconds(text: str) -> float:
    try:
        if 0 < float(text) < 1e6:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a number of seconds such as 30")
