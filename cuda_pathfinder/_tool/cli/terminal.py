"""Writes the commands' output and messages. Colour only repeats what the words already say."""

from __future__ import annotations

import errno
import io
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from typing import Any, TextIO

from cuda_pathfinder._explain.copies import make_printable
from cuda_pathfinder._records import Record
from cuda_pathfinder._tool.redaction import redact

Report = dict[str, Any]  # The fields that a command prints with --json.

GREEN, YELLOW, RED = 32, 33, 31
COLOURS = {
    **dict.fromkeys(("ok", "chosen", "available", "served"), GREEN),
    "warning": YELLOW,
    **dict.fromkeys(("problem", "fails", "broken", "rejected", "missing", "unseen", "wrong"), RED),
}


class OutputError(Exception):
    """Stdout cannot be written to. There is no message if the reader of a pipe has merely left."""


def prepare_streams() -> None:
    """Give stdout and stderr a stream each, even where the caller has closed them.

    With no stderr, `print` and argparse fall back on stdout, which a shell may be about to run.
    """
    if sys.stdout is None:
        _open_null_device(1, os.O_RDONLY)  # so that a write fails, as it would have
        sys.stdout = open(1, "w", closefd=False)  # noqa: SIM115
    if sys.stderr is None:
        _open_null_device(2, os.O_WRONLY)
        sys.stderr = open(2, "w", errors="backslashreplace", closefd=False)  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


@contextmanager
def divert_output() -> Iterator[None]:
    """Send what other code prints, from Python or from C, to stderr and not into the report."""
    if sys.stdout is sys.__stdout__:
        # C flushes when it likes, so the report moves to a descriptor of its own.
        encoding = getattr(sys.stdout, "encoding", None)
        sys.stdout = open(os.dup(1), "w", encoding=encoding, errors="backslashreplace")  # noqa: SIM115
        os.dup2(2, 1)
    report, sys.stdout = sys.stdout, sys.stderr
    try:
        yield
    finally:
        sys.stdout = report


def say(text: str = "") -> None:
    """Print a line on stdout, with its control characters escaped."""
    print_raw(make_printable(text))


def say_paragraph(lines: Collection[str]) -> None:
    """Print some lines after an empty one, or nothing if there are none."""
    if lines:
        print_raw("\n".join(["", *map(make_printable, lines)]))


def say_exactly(lines: Iterable[str]) -> None:
    """Print lines for a program to read, in the file system's bytes and with a bare LF."""
    data = os.fsencode("".join(f"{line}\n" for line in lines))
    with _writing(sys.stdout):
        sys.stdout.buffer.write(data)


def complain(text: str) -> None:
    """Print a message on stderr, after the name of this program."""
    lines = f"cuda-pathfinder: {redact(text)}".split("\n")
    with _writing(sys.stderr):
        print("\n".join(map(make_printable, lines)), file=sys.stderr, flush=True)


def print_table(rows: Iterable[Sequence[str]], heading: str = "") -> None:
    """Print an empty line, a heading and some rows in columns, or nothing if there are no rows."""
    if lines := format_table(rows, is_coloured=has_colour()):
        print_raw("\n".join(["", *heading.splitlines(), *lines]))


def format_table(rows: Iterable[Sequence[str]], *, is_coloured: bool) -> list[str]:
    """Return rows as lines with aligned columns. The last cell of a row may be of any length."""

    def format_cell(cell: str, width: int) -> str:
        text = f"\x1b[{COLOURS[cell]}m{cell}\x1b[0m" if is_coloured and cell in COLOURS else cell
        return "  " + text + " " * (width - len(cell))

    table = [[make_printable(cell) for cell in row] for row in rows]
    columns = zip_longest(*(row[:-1] for row in table), fillvalue="")
    widths = [max(map(len, column)) for column in columns]
    return ["".join(map(format_cell, row, [*widths, 0])).rstrip() for row in table]


def print_report(options: Namespace, report: Report, print_text: Callable[[Report], None]) -> None:
    """Print a command's result as JSON if --json asks for that, and otherwise as text."""
    if options.json:
        print_json(**report)
    else:
        print_text(report)


def print_json(**fields: object) -> None:
    """Print one JSON object, with the number of its schema. A public result becomes its fields."""
    import json  # `run` imports this module, and every program would wait for this import.

    print_raw(json.dumps({"schema": 1, **fields}, indent=2, default=fields_of))


def fields_of(record: Record) -> dict[str, object]:
    """Return the fields of a public result by name."""
    return {name: getattr(record, name) for name in record.__match_args__}


def flush() -> None:
    """Write out both streams, or raise OutputError."""
    for stream in sys.stderr, sys.stdout:
        with _writing(stream):
            stream.flush()


def print_raw(text: str) -> None:
    """Print a text that is escaped already, and may have several lines and colours."""
    with _writing(sys.stdout):
        print(redact(text))


def has_colour() -> bool:
    """Return whether stdout is a terminal that is to get colours."""
    is_able = "WT_SESSION" in os.environ if os.name == "nt" else os.environ.get("TERM") != "dumb"
    return is_able and sys.stdout.isatty() and not os.environ.get("NO_COLOR")


@contextmanager
def _writing(stream: TextIO) -> Iterator[None]:
    """Drop what stderr does not take, and raise OutputError if stdout refuses something."""
    try:
        yield
    except OSError as error:
        # Python flushes again as it exits, and would report the failure in its own way.
        _open_null_device(stream.fileno(), os.O_WRONLY)
        if stream is not sys.stderr:
            # Windows reports a pipe that has lost its reader as an invalid argument.
            has_left = error.errno == errno.EPIPE or (
                os.name == "nt" and error.errno == errno.EINVAL
            )
            message = f"cannot write to stdout: {error.strerror}"
            raise OutputError("" if has_left else message) from None


def _open_null_device(descriptor: int, mode: int) -> None:
    """Point a descriptor at the null device. The program that `run` starts finds it closed."""
    opened = os.open(os.devnull, mode)
    if opened != descriptor:
        os.dup2(opened, descriptor, inheritable=False)
        os.close(opened)
