"""Text for a terminal. Words carry the meaning, and colour only repeats it."""

from __future__ import annotations

import sys

from .._machine import this_machine
from .._search.trace import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

GREEN, YELLOW, RED = 32, 33, 31
COLOURS = {
    "chosen": GREEN, "ok": GREEN, "available": GREEN,
    "warning": YELLOW, "rejected": RED, "problem": RED, "broken": RED,
}  # fmt: skip


def _coloured() -> bool:
    machine = this_machine()
    understood = (
        "WT_SESSION" in machine.environ
        if machine.windows
        else machine.environ.get("TERM") != "dumb"
    )
    return understood and sys.stdout.isatty() and not machine.environ.get("NO_COLOR")


def say(text: str = "") -> None:
    print(printable(text))


def complain(text: str) -> None:
    print("\n".join(map(printable, f"cuda-pathfinder: {text}".split("\n"))), file=sys.stderr)


def print_table(rows: Iterable[Sequence[str]]) -> None:
    """Aligned columns. The last cell of a row may be of any length."""
    cells = [[printable(cell) for cell in row] for row in rows]
    columns = range(max(map(len, cells), default=0))
    widths = [
        max((len(row[column]) for row in cells if column < len(row) - 1), default=0)
        for column in columns
    ]
    coloured = _coloured()
    for row in cells:
        padded = []
        for cell, width in zip(row, widths, strict=False):
            painted = (
                f"\x1b[{COLOURS[cell]}m{cell}\x1b[0m" if coloured and cell in COLOURS else cell
            )
            padded.append(painted + " " * (width - len(cell)))
        print(("  " + "  ".join(padded)).rstrip())


def print_json(**fields: object) -> None:
    import json

    print(json.dumps({"schema": 1, **fields}, indent=2))
