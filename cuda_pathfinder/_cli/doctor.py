"""`doctor`: the findings as text, JSON or Markdown."""

from __future__ import annotations

import os
import platform
import re
import sys
import time
from argparse import Namespace
from collections import Counter
from functools import cache

import cuda_pathfinder

from .. import _process
from .._catalog.artifacts import ARTIFACTS
from .._doctor.case import Check
from .._doctor.examine import examine
from .._machine import PREFIX, this_machine
from .._model import LoaderPaths, Settings
from .._report.advice import installer_for
from .._report.installers import Installer
from .._report.results import printable
from .._search.inventory import Inventory
from .._search.strategies import HOME_VARIABLES, MODULE_VARIABLES
from .preparation import import_first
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

    checks = examine(_process.finder(), options.imports, import_first, options.timeout, progress)
    progress("")
    if options.json:
        print_json(checks=list(map(_fields, checks)), plan=_plan(checks))
    elif options.markdown:
        _markdown(checks)
    else:
        _text(checks)
    return int(any(check.status == "problem" for check in checks))


@cache
def _installer() -> Installer:
    """Without our settings, since a wrong one may be what is to be mended."""
    finder = _process.finder()
    return installer_for(Inventory(finder.machine(), Settings(()), LoaderPaths(), ()).look)


def _command(check: Check) -> str | None:
    return _installer().line(check.fixes)


def _plan(checks: list[Check]) -> list[str]:
    findings = [check for check in checks if check.status in ("problem", "warning")]
    steps = [fix for check in findings for fix in check.fixes if fix]
    return _installer().script(steps)


def _fields(check: Check) -> dict[str, object]:
    return {
        "id": check.id,
        "status": check.status,
        "message": check.message,
        "fix": _command(check),
    }


def _verdict(checks: list[Check]) -> str:
    counts = Counter(check.status for check in checks)
    parts = []
    for status in "problem", "warning":
        plural = "" if counts[status] == 1 else "s"
        parts.append(f"{counts[status] or 'no'} {status}{plural}")
    return ", ".join(parts).capitalize()


def _worst_first(checks: list[Check]) -> list[Check]:
    return sorted(checks, key=lambda check: {"problem": 0, "warning": 1}.get(check.status, 2))


def _text(checks: list[Check]) -> None:
    say(_verdict(checks))
    say()
    rows: list[tuple[str, str, str]] = []
    for check in _worst_first(checks):
        rows.append((check.status, check.id, check.message))
        if command := _command(check):
            rows.append(("", "", f"fix: {command}"))
    print_table(rows)


def _markdown(checks: list[Check]) -> None:
    machine = this_machine()
    stand_in = " (stand-in)" if machine.stand_in else ""
    lines = [
        f"cuda-pathfinder-kit {cuda_pathfinder.__version__}{stand_in}",
        _without_home(f"Python {platform.python_version()} in {sys.prefix}"),
        f"{platform.system()} {platform.release()} {machine.arch}",
    ]
    for name, value in sorted(machine.environ.items()):
        if name in VARIABLES or name.startswith(PREFIX):
            lines.append(_without_home(f"{name}={value}"))
    lines.append("")
    for check in _worst_first(checks):
        lines.append(_without_home(f"{check.status:8} {check.id}: {check.message}"))
        if command := _command(check):
            lines.append(f"{'':8} fix: {_without_home(command, is_command=not machine.windows)}")

    # A code block keeps any path as text, if its fence is longer than any run of backticks inside.
    longest = max(map(len, re.findall("`+", "\n".join(lines))), default=0)
    fence = "`" * max(3, longest + 1)
    say(f"### cuda-pathfinder doctor: {_verdict(checks).lower()}")
    for line in ("", f"{fence}text", *lines, fence):
        say(line)


def _without_home(text: str, is_command: bool = False) -> str:
    def short(match: re.Match[str]) -> str:
        if not is_command:
            return "~"
        in_quotes = match.string[: match.start()].count("'") % 2  # where a shell expands nothing
        return "'\"$HOME\"'" if in_quotes else '"$HOME"'

    home = os.path.expanduser("~").rstrip("/\\")
    for spelling in (repr(home)[1:-1], home, os.path.realpath(home)) if home else ():
        text = re.sub(rf"(?<![\w.-]){re.escape(spelling)}(?![\w.-])", short, text)
    return text
