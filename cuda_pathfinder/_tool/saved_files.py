"""Reads the files that users hand to a command: saved reports, lock files, nvidia-smi's output."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cuda_pathfinder._errors import UnknownNameError

from .redaction import redact

LARGEST_MEGABYTES = 128


def read_text(path: str) -> str:
    """Return the text of a file, or for "-" of stdin. PowerShell's `>` writes UTF-16."""
    with refusing_bad_input(path), sys.stdin.buffer if path == "-" else open(path, "rb") as file:
        data = file.read(LARGEST_MEGABYTES << 20)
        if file.read(1):
            raise ValueError(f"it is larger than {LARGEST_MEGABYTES} MB")
    return "\n".join(data.decode(json.detect_encoding(data), "replace").splitlines())


def parse_report(text: str) -> dict[str, Any]:
    """Return the object that `doctor --json` has printed, or raise ValueError."""
    report: dict[str, Any] = json.loads(text) if text.lstrip().startswith("{") else {}
    if not {"checks", "packages", "environment"} <= set(report):
        raise ValueError("it is not a report of `doctor --json`")
    if report["schema"] != 1:
        raise ValueError(f"its schema is {report['schema']!r}, and this release reads only 1")
    return report


@contextmanager
def refusing_bad_input(source: str) -> Iterator[None]:
    """Turn the errors of reading and parsing a file into a refusal that names the file."""
    try:
        yield
    except UnknownNameError:
        raise
    except (OSError, ValueError, RecursionError) as error:
        # `packaging` quotes the input on the lines after its first, and that may hold a secret.
        reason = str(getattr(error, "strerror", None) or error).partition("\n")[0]
        raise UnknownNameError(redact(f"cannot read {source}: {reason}")) from None
    except (LookupError, TypeError, AttributeError) as error:
        reason = f"a field is missing or of the wrong type ({error})"
        raise UnknownNameError(redact(f"cannot read {source}: {reason}")) from None
