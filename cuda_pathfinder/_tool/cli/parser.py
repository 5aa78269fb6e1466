"""Turns a command line into options."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter

from .usage import COMMANDS, EXCLUSIVE, PROGRAM, Command

HELP = ("-h", "--help")


def parse_arguments(arguments: list[str]) -> Namespace:
    """Return the options of a command line. With no command, it is a short `show`."""
    python, rest = _split_off_python(arguments)
    if python is not None and rest and rest[0] in COMMANDS:  # pip takes --python in front, too.
        arguments = [rest[0], f"--python={python}", *rest[1:]]
    first = next(iter(arguments), "-")
    if first.startswith("-") and first not in (*HELP, "--version"):
        options = build_parser().parse_args(["show", *arguments])
        options.is_short = not (options.names or options.all or options.features)
        return options

    # What follows `run`, or `doctor --`, is the user's own command and is not ours to parse.
    python, program = _split_off_python(arguments[1:])
    if first == "run" and program and program[0] not in (*HELP, "--python"):
        return Namespace(command="run", python=python, program=program, imports=[], fix=False)
    end = arguments.index("--") if first == "doctor" and "--" in arguments else None
    options = build_parser().parse_args(arguments[:end])
    options.watched = arguments[end + 1 :] if end else None
    return options


def _split_off_python(arguments: list[str]) -> tuple[str | None, list[str]]:
    """Return the value of a leading `--python`, or None, and the arguments that follow."""
    match arguments:
        case ["--python", path, *rest]:
            return path, rest
        case [first, *rest] if first.startswith("--python="):
            return first.removeprefix("--python="), rest
    return None, arguments


def build_parser() -> ArgumentParser:
    """Return the parser of all the commands and their arguments."""
    parser = _configure(ArgumentParser(prog="cuda-pathfinder"), PROGRAM)
    parser.set_defaults(imports=[], fix=False, is_short=False, watched=None)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, command in COMMANDS.items():
        _configure(commands.add_parser(name, help=command.summary), command)
    return parser


def _configure(parser: ArgumentParser, command: Command) -> ArgumentParser:
    """Give a parser the arguments and the help of a command, and return it."""
    # argparse cannot print the usage of a parser that has an empty group.
    group = parser.add_mutually_exclusive_group() if "--json" in command.arguments else parser
    for names, options in command.arguments.items():
        (group if names in EXCLUSIVE else parser).add_argument(*names.split(), **options)
    width = max(map(len, command.examples))
    lines = [
        "examples:",
        *(f"  cuda-pathfinder {call:{width}}  # {aim}" for call, aim in command.examples.items()),
        "\nexit codes:",
        f"  0  {command.success}",
        f"  1  {command.failure}",
        "  2  the command line is wrong",
    ]
    parser.description, parser.epilog = command.summary, "\n".join(lines)
    parser.formatter_class = RawDescriptionHelpFormatter
    return parser
