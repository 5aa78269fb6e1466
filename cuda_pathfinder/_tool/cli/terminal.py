"""Writes the commands' output and messages. Colour only repeats what the words already say."""

from __future__ import annotations

import errno
import io
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from typing import IO, Any, AnyStr

from cuda_pathfinder._explain.copies import make_printable
from cuda_pathfinder._records import Record
from cuda_pathfinder._tool.redaction import redact

Report = dict[str, Any]  # The fields that a command prints with --json.
Line = str | tuple[str, ...]  # Some text, or the cells of one row of a table.
Paragraph = Iterable[Line]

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
    """Print a line on stdout."""
    print_paragraphs([text])


def say_paragraph(lines: Paragraph) -> None:
    """Print some lines after an empty one."""
    print_paragraphs(["", *lines])


def say_exactly(lines: Iterable[str]) -> None:
    """Print lines for a program to read, in the file system's bytes and with a bare LF."""
    _write(sys.stdout.buffer, os.fsencode("".join(f"{line}\n" for line in lines)))


def complain(text: str) -> None:
    """Print a message on stderr, after the name of this program."""
    lines = f"cuda-pathfinder: {redact(text)}".split("\n")
    _write(sys.stderr, lay_out([lines]) + "\n")


def print_paragraphs(*paragraphs: Paragraph) -> None:
    """Print a report for people, with no secret of a URL in it."""
    _write(sys.stdout, redact(lay_out(paragraphs, is_coloured=_has_colour())) + "\n")


def lay_out(paragraphs: Iterable[Paragraph], *, is_coloured: bool = False) -> str:
    """Return the text of the paragraphs that are not empty, with control characters escaped."""
    texts = ("\n".join(_format_lines(list(lines), is_coloured)) for lines in paragraphs)
    return "\n\n".join(filter(None, texts))


def _format_lines(lines: Sequence[Line], is_coloured: bool) -> Iterator[str]:
    """Yield a paragraph's lines, with the cells of its rows aligned. A last cell may be long."""

    def format_cell(cell: str, width: int) -> str:
        text = f"\x1b[{COLOURS[cell]}m{cell}\x1b[0m" if is_coloured and cell in COLOURS else cell
        return "  " + text + " " * (width - len(cell))

    rows = [map(make_printable, line[:-1]) for line in lines if isinstance(line, tuple)]
    widths = [max(map(len, column)) for column in zip_longest(*rows, fillvalue="")]
    for line in lines:
        if isinstance(line, str):
            yield make_printable(line)
        else:
            yield "".join(map(format_cell, map(make_printable, line), [*widths, 0])).rstrip()


def print_json(**fields: object) -> None:
    """Print one JSON object, with the number of its schema. A public result becomes its fields."""
    import json  # `run` imports this module, and every program would wait for this import.

    text = json.dumps({"schema": 1, **fields}, indent=2, default=fields_of)
    _write(sys.stdout, redact(text) + "\n")


def fields_of(record: Record) -> dict[str, object]:
    """Return the fields of a public result by name."""
    return {name: getattr(record, name) for name in record.__match_args__}


def flush() -> None:
    """Write out what other code has left in the two streams, or raise OutputError."""
    for stream in sys.stderr, sys.stdout:
        _write(stream, "")


def _has_colour() -> bool:
    """Return whether stdout is a terminal that is to get colours."""
    is_able = "WT_SESSION" in os.environ if os.name == "nt" else os.environ.get("TERM") != "dumb"
    return is_able and sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def _write(stream: IO[AnyStr], data: AnyStr) -> None:
    """Write at once. Drop what stderr does not take, and raise OutputError if stdout refuses."""
    try:
        if data:  # in some encodings, even an empty text is written with a byte-order mark
            stream.write(data)
        stream.flush()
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
