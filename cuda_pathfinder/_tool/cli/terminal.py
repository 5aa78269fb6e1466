"""The streams of this process. Words carry the meaning, and colour only repeats it."""

from __future__ import annotations

import errno
import io
import os
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager

from cuda_pathfinder._explain.copies import make_printable
from cuda_pathfinder._records import Record
from cuda_pathfinder._tool.redaction import redact

GREEN, YELLOW, RED = 32, 33, 31
COLOURS = {
    **dict.fromkeys(("ok", "chosen", "available", "served"), GREEN),
    "warning": YELLOW,
    **dict.fromkeys(("problem", "fails", "broken", "rejected", "missing", "unseen", "wrong"), RED),
}


class OutputError(Exception):
    """An OutputError means that stdout cannot be written to."""

    def __init__(self, cause: OSError) -> None:
        super().__init__(cause.strerror or str(cause))
        # Windows reports a pipe that has lost its reader as an invalid argument.
        on_windows = sys.platform == "win32" and cause.errno == errno.EINVAL
        self.reader_left = isinstance(cause, BrokenPipeError) or on_windows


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
        for line in "", *lines:
            say(line)


def say_exactly(lines: Iterable[str]) -> None:
    """Print lines for a program to read, in the file system's bytes and with a bare LF."""
    text = "".join(f"{line}\n" for line in lines)
    with _writing_stdout():
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.flush()
            sys.stdout.buffer.write(os.fsencode(text))
        else:
            sys.stdout.write(text)


def complain(text: str) -> None:
    """Print a message on stderr, after our name."""
    lines = f"cuda-pathfinder: {redact(text)}".split("\n")
    with _writing_stderr():
        print("\n".join(map(make_printable, lines)), file=sys.stderr, flush=True)


def print_table(rows: Iterable[Sequence[str]]) -> None:
    """Print rows in aligned columns."""
    if lines := format_table(rows, is_coloured=has_colour()):
        print_raw("\n".join(lines))


def format_table(rows: Iterable[Sequence[str]], *, is_coloured: bool) -> list[str]:
    """Return rows as lines with aligned columns. The last cell of a row may be of any length."""
    table = [[make_printable(cell) for cell in row] for row in rows]
    widths: dict[int, int] = {}
    for row in table:
        for column, cell in enumerate(row[:-1]):
            widths[column] = max(widths.get(column, 0), len(cell))
    lines = []
    for row in table:
        line = ""
        for column, cell in enumerate(row):
            padding = " " * (widths.get(column, 0) - len(cell))
            if is_coloured and cell in COLOURS:
                cell = f"\x1b[{COLOURS[cell]}m{cell}\x1b[0m"
            line += f"  {cell}{padding}"
        lines.append(line.rstrip())
    return lines


def fields_of(record: Record | None) -> dict[str, object] | None:
    """Return a result's fields for JSON."""
    if record is None:
        return None
    return {name: getattr(record, name) for name in record.__match_args__}


def print_json(**fields: object) -> None:
    """Print one JSON object, with the number of its schema."""
    import json

    print_raw(json.dumps({"schema": 1, **fields}, indent=2))


def flush() -> None:
    """Write out both streams, or raise OutputError."""
    with _writing_stderr():
        sys.stderr.flush()
    with _writing_stdout():
        sys.stdout.flush()


def print_raw(text: str) -> None:
    """Print a text that is escaped already, and may have several lines and colours."""
    with _writing_stdout():
        print(redact(text))


def has_colour() -> bool:
    """Return whether stdout is a terminal that is to get colours."""
    if os.environ.get("NO_COLOR") or not sys.stdout.isatty():
        return False
    if sys.platform == "win32":
        return "WT_SESSION" in os.environ
    return os.environ.get("TERM") != "dumb"


@contextmanager
def _writing_stdout() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # Python flushes again as it exits, and would report the failure in its own way.
        _open_null_device(sys.stdout.fileno(), os.O_WRONLY)
        raise OutputError(error) from None


@contextmanager
def _writing_stderr() -> Iterator[None]:
    """Drop a note that cannot be written, so that the command goes on."""
    try:
        yield
    except OSError:
        _open_null_device(sys.stderr.fileno(), os.O_WRONLY)


def _open_null_device(descriptor: int, mode: int) -> None:
    """Point a descriptor at the null device. The program that `run` starts finds it closed."""
    opened = os.open(os.devnull, mode)
    if opened != descriptor:
        os.dup2(opened, descriptor, inheritable=False)
        os.close(opened)
