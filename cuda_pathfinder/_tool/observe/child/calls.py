"""Answers the calls of a `Sandbox`. Each is a line of JSON with a function and its arguments."""

from __future__ import annotations

import json
import os
import re
import sys
import warnings
from importlib import import_module
from typing import Any

from ...redaction import shorten
from . import ALIAS

GREETING = "cuda_pathfinder is listening"  # whatever stdout has before this line is not ours
LONGEST_LINE = 400
CANNOT_OPEN = "cannot open shared object"
FROM_THE_LOADER = re.compile(
    rf"{CANNOT_OPEN}|undefined symbol|version `.*' not found|DLL load failed"
)


def answer_calls() -> None:
    """Call the function that each line of stdin names, and write what came of it to stdout."""
    # What a library or a module prints or reads must stay out of the conversation.
    sys.stdout.flush()
    questions, answers = open(os.dup(0), encoding="ascii"), open(os.dup(1), "w", encoding="ascii")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    warnings.simplefilter("ignore")
    print(f"\n{GREETING}", file=answers, flush=True)
    for line in questions:
        name, *arguments = json.loads(line)
        try:
            answer = {"result": find_function(name)(*arguments)}
        except (Exception, SystemExit) as error:
            answer = {"error": _describe_failure(error)}
        print(json.dumps(answer), file=answers, flush=True)
    os._exit(0)


def find_function(name: str) -> Any:
    """Return a function by a name such as "_tool.observe.child.facts:run_import"."""
    module, _, function = name.partition(":")
    return getattr(import_module(f"{ALIAS}.{module}"), function)


def _describe_failure(error: BaseException) -> dict[str, Any]:
    """Return the arguments of the ChildError for an exception."""
    is_ours = type(error).__module__.startswith(f"{ALIAS}.")
    return {
        "kind": type(error).__name__,
        "line": str(error).strip().partition("\n")[0] if is_ours else describe_error(error),
        "text": str(error),
        "code": getattr(error, "code", None) if is_ours else None,
        "module": (error.name or "") if isinstance(error, ImportError) else "",
    }


def describe_error(error: BaseException) -> str:
    """Return an exception's first and last lines, and the loader's own words if they led to it."""
    lines = [" ".join(line.split()) for line in str(error).splitlines() if re.search(r"\w", line)]
    ends = dict.fromkeys(shorten(line, LONGEST_LINE) for line in (*lines[:1], *lines[-1:]))
    text = f"{type(error).__name__}: {' ... '.join(ends)}".rstrip(": ")
    earlier = str(error.__cause__ or error.__context__ or "").splitlines()
    from_the_loader = next(filter(FROM_THE_LOADER.search, [*lines, *earlier]), "")
    if from_the_loader and not FROM_THE_LOADER.search(text):
        text += f" ... {shorten(from_the_loader.strip(), LONGEST_LINE)}"
    return text
