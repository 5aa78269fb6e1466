"""The commands and their arguments, with all the text that `--help` prints."""

from __future__ import annotations

from argparse import ArgumentTypeError
from contextlib import suppress
from typing import Any, NamedTuple

import cuda_pathfinder
from cuda_pathfinder._catalog import KINDS


def parse_seconds(text: str) -> float:
    """Return the value of --timeout."""
    with suppress(ValueError):
        if 0 < float(text) < 1e6:
            return float(text)
    raise ArgumentTypeError(f"{text!r} is not a number of seconds such as 30")


def switch(help_text: str) -> dict[str, Any]:
    """Return argparse's options for a flag that takes no value."""
    return {"action": "store_true", "help": help_text}


def repeatable(metavar: str, help_text: str) -> dict[str, Any]:
    """Return argparse's options for a flag that takes a value, and may be given several times."""
    return {"action": "append", "default": [], "metavar": metavar, "help": help_text}


class Command(NamedTuple):
    """One command, as its `--help` describes it."""

    summary: str
    arguments: dict[str, dict[str, Any]]  # A key holds the names of one argument, between spaces.
    examples: dict[str, str]
    success: str  # what exit status 0 means
    failure: str  # what exit status 1 means


PYTHON = {"--python": {"metavar": "PATH", "help": "use the environment of another Python"}}
JSON = {"--json": switch("print one JSON object")}
REPORT = {
    **PYTHON,
    "--import": {**repeatable("MODULE", "import this module first"), "dest": "imports"},
    "--stand-in": switch("answer as if the program had called activate()"),
    **JSON,
}
KIND = {"--kind": {"choices": KINDS, "help": "say which kind you mean, if several share the name"}}
NODES = {
    "--gpu": repeatable("LIST", "check for other GPUs: 'A100, 535', T4,H100 or a saved report"),
    "--driver": repeatable("LIST", "check for other drivers, such as 570,580"),
}
# A command takes at most one of these flags.
EXCLUSIVE = ("--json", "--markdown", "--fix")

PROGRAM = Command(
    "Find the CUDA that a Python uses, learn why a program fails with it, and fix that.",
    {"--version": {"action": "version", "version": cuda_pathfinder.__version__}},
    {
        "doctor": "check whether your packages will use the GPU",
        "doctor -- python train.py": "watch a program, and learn why it fails",
        "explain - < log.txt": "explain the errors in a log",
        "run train.py": "run a program with the right CUDA libraries",
    },
    success="there is no problem",
    failure="there is a problem, or something that you asked for is missing",
)
COMMANDS = {
    "show": Command(
        "list the CUDA components that are found, and where they are",
        {
            "names": {"nargs": "*", "metavar": "NAME", "help": "list only these components"},
            **REPORT,
            "--all": switch("also list every component that is missing"),
            "--features": switch("also list the features that the libraries and bindings have"),
        },
        {"show": "list everything", "show nvrtc cublas --json": "list two components as JSON"},
        success="the report was printed",
        failure="a component that you named is missing, or a setting is wrong",
    ),
    "explain": Command(
        "explain why a copy was chosen, what a package needs, or what an error means",
        {
            "name": {
                "metavar": "NAME",
                "help": "a component, package, binary, wheel, log, error or finding; - reads stdin",
            },
            **REPORT,
            **KIND,
            "-v --verbose": switch("also list each directory that has no copy"),
            **NODES,
        },
        {
            "explain nvrtc": "see why this copy of a library is used",
            "explain torch": "see which libraries a package needs, and which copies it gets",
            "explain - < log.txt": "look for the cause of the errors in a log",
            "explain 803": "look up one of CUDA's error codes",
            "explain dist/NAME.whl": "check that a wheel declares what it links to",
        },
        success="nothing is missing; or, for an error, this machine does not show its cause",
        failure="something is missing; or, for an error, this machine shows its cause",
    ),
    "which": Command(
        "print the path of one component",
        {"name": {"metavar": "NAME", "help": "the name of a component"}, **REPORT, **KIND},
        {
            "which nvcc": "print the path of a program",
            "which cudart --kind headers": "print the directory to include headers from",
        },
        success="the path was printed",
        failure="the component is missing",
    ),
    "doctor": Command(
        "check each package that uses CUDA, or watch a command, and say how to fix what fails",
        {
            "packages": {"nargs": "*", "metavar": "PACKAGE", "help": "check only these packages"},
            **REPORT,
            "--markdown": switch("print a report that is safe to paste into a public issue"),
            "--fix": switch("ask, run the commands that fix the problems, and check again"),
            "--pid": {"type": int, "help": "report on a process that is running"},
            "-v --verbose": switch("also list the checks that passed"),
            "--no-import": switch("only read files, and run none of the packages' code"),
            "--deep": switch("also run a small computation on the GPU with each framework"),
            "--verify": switch("hash every file of NVIDIA's wheels to find damage"),
            "--timeout": {
                "type": parse_seconds,
                "metavar": "SECONDS",
                "help": "give up on an import or another step after this long (default: 60)",
            },
            **NODES,
            "--lock": {"metavar": "FILE", "help": "check a lock file without installing anything"},
            "--yes": switch("with --fix, do not ask first"),
            "--strict": switch("exit with status 1 for a warning too"),
            "--ignore": repeatable("PATTERN", "leave out the findings whose id matches a glob"),
        },
        {
            "doctor": "check every package",
            "doctor torch": "check one package",
            "doctor -- python train.py": "watch a program run",
            "doctor --fix": "fix the problems",
            "doctor --strict --gpu T4,H100 --driver 570": "check for other machines",
            "doctor --lock uv.lock --gpu 'B200, 580'": "check before installing",
            "doctor --ignore 'kernels:*'": "leave out some findings",
            "doctor --markdown": "write a bug report",
        },
        success="there is no problem",
        failure="there is a problem, or there is a warning and --strict was given",
    ),
    "diff": Command(
        "compare two reports that were saved from doctor --json",
        {
            "a": {"metavar": "A.json", "help": "a report, such as that of the machine that works"},
            "b": {"metavar": "B.json", "help": "the report to compare it with"},
            **JSON,
        },
        {"diff good.json bad.json": "learn why a program works on only one of two machines"},
        success="nothing differs",
        failure="something differs",
    ),
    "env": Command(
        "print the variables that point build tools at this Python's CUDA",
        {
            **PYTHON,
            "--shell": {
                "choices": ("bash", "zsh", "fish", "powershell"),
                "help": "write the commands for this shell (default: the one in $SHELL)",
            },
            "--dir": {"help": "if a tree of links is needed, build it in this directory"},
        },
        {
            "env": 'print commands to run with eval "$(...)"',
            "env --shell fish": "print them for fish",
        },
        success="the variables were printed",
        failure="no toolkit was found, or its tree of links cannot be built",
    ),
    "run": Command(
        "run one command with the right CUDA libraries",
        {
            **PYTHON,
            "program": {
                "nargs": "+",
                "metavar": "PROGRAM",
                "help": "a command, or the arguments that you would give to python",
            },
        },
        {
            "run train.py --epochs 3": "run a script",
            "run -m pytest": "run a module",
            "run ./a.out": "run any other program",
        },
        success="the program succeeded",
        failure="the program failed; any other exit status of the program is passed on too",
    ),
    "enable": Command(
        "give every Python program in this environment the right CUDA libraries",
        PYTHON,
        {"enable": "add start-up files to site-packages"},
        success="the environment is enabled",
        failure="the environment cannot be enabled",
    ),
    "disable": Command(
        "undo enable",
        PYTHON,
        {"disable": "remove the files that enable has added"},
        success="the environment is no longer enabled",
        failure="the start-up files cannot be removed",
    ),
}
