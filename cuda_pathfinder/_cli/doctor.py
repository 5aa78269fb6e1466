"""`doctor`: the findings as text, JSON or Markdown."""

from __future__ import annotations

import os
import platform
import re
import sys
import time
from argparse import Namespace
from collections import Counter

import cuda_pathfinder

from .._catalog import ARTIFACTS
from .._doctor import Check, examine
from .._machine import PREFIX, this_machine
from .._search.strategies import HOME_VARIABLES, MODULE_VARIABLES
from .._search.trace import printable
from .reports import import_first
from .terminal import print_json, print_table, say

# Those that a search reads. CUDA_VISIBLE_DEVICES is left out, since it may hold a GPU's UUID.
VARIABLES = {
    *HOME_VARIABLES,
    *MODULE_VARIABLES,
    *(row.package.variable for row in ARTIFACTS),
    "CONDA_PREFIX",
    "LD_LIBRARY_PATH",
}
QUIET_SECONDS = 1
CLEAR_LINE = "\r" + " " * 60 + "\r"


def doctor(options: Namespace) -> int:
    if options.stand_in:
        cuda_pathfinder.activate()
    shown_from = time.monotonic() + QUIET_SECONDS

    def progress(doing: str) -> None:
        if sys.stderr.isatty() and time.monotonic() > shown_from:
            print(CLEAR_LINE + printable(doing)[:60], end="", file=sys.stderr, flush=True)

    checks = examine(
        cuda_pathfinder._process.finder(), options.imports, import_first, options.timeout, progress
    )
    progress("")
    if options.json:
        print_json(checks=[check._asdict() for check in checks])
    else:
        (_markdown if options.markdown else _text)(checks)
    return int(any(check.status == "problem" for check in checks))


def _verdict(checks: list[Check]) -> str:
    counts = Counter(check.status for check in checks)
    parts = [
        f"{counts[word] or 'no'} {word}{'s' * (counts[word] != 1)}"
        for word in ("problem", "warning")
    ]
    return ", ".join(parts).capitalize()


def _rows(checks: list[Check]) -> list[tuple[str, str, str]]:
    """What is wrong comes first."""
    rows = []
    for check in sorted(
        checks, key=lambda check: {"problem": 0, "warning": 1}.get(check.status, 2)
    ):
        rows.append((check.status, check.id, check.message))
        if check.fix:
            rows.append(("", "", f"fix: {check.fix}"))
    return rows


def _text(checks: list[Check]) -> None:
    say(_verdict(checks))
    say()
    print_table(_rows(checks))


def _markdown(checks: list[Check]) -> None:
    machine = this_machine()
    variables = {
        name: value
        for name, value in machine.environ.items()
        if name in VARIABLES or name.startswith(PREFIX)
    }
    lines = [
        f"cuda-pathfinder-kit {cuda_pathfinder.__version__}{' (stand-in)' * machine.stand_in}",
        f"Python {platform.python_version()} in {sys.prefix}",
        f"{platform.system()} {platform.release()} {machine.arch}",
        *(f"{name}={value}" for name, value in sorted(variables.items())),
        "",
        *(
            f"{status:8} {f'{name}: ' if name else ''}{text}"
            for status, name, text in _rows(checks)
        ),
    ]
    lines = _without_home(lines)
    # A code block keeps any path as text, provided that its fence is longer than any run of backticks inside.
    fence = "`" * max([3, *(len(run) + 1 for line in lines for run in re.findall("`+", line))])
    for line in (
        f"### cuda-pathfinder doctor: {_verdict(checks).lower()}",
        "",
        f"{fence}text",
        *lines,
        fence,
    ):
        say(line)


def _without_home(lines: list[str]) -> list[str]:
    def short(match: re.Match[str]) -> str:
        command = match.string[: match.start()].partition(" fix: ")[2]
        if not command or this_machine().windows:
            return "~"
        return (
            "'\"$HOME\"'" if command.count("'") % 2 else '"$HOME"'
        )  # a shell expands no ~ in quotes

    home = os.path.expanduser("~").rstrip("/\\")
    for spelling in filter(None, (repr(home)[1:-1], home, home and os.path.realpath(home))):
        lines = [
            re.sub(rf"(?<![\w.-]){re.escape(spelling)}(?![\w.-])", short, line) for line in lines
        ]
    return lines
