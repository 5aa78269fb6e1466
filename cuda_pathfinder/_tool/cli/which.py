"""`which`: the path of one component."""

from __future__ import annotations

import sys
from argparse import Namespace

from cuda_pathfinder._catalog import find_library_row
from cuda_pathfinder._catalog.spelling import look_up_in_any_kind
from cuda_pathfinder._errors import ConfigError, PathfinderError
from cuda_pathfinder._explain.copies import to_found
from cuda_pathfinder._explain.explanation import Explanation
from cuda_pathfinder._finder import Finder
from cuda_pathfinder._model import Requirement

from .examined import open_environment
from .terminal import complain, print_json, say, say_exactly


def which(options: Namespace) -> int:
    """Print the path of one component."""
    environment = open_environment(options)
    environment.name_on_stderr()
    finder = environment.finder()
    kind = infer_kind(options, finder)
    need = finder.require(options.name, kind)  # An unknown name is a wrong call.
    try:
        found = to_found(finder.locate(options.name, kind))
    except PathfinderError as error:
        complain(message := _describe_with_command(error, finder, need))
        if options.json:
            print_json(found=None, error=message)
        return 1
    if options.json:
        print_json(found=found)
    elif sys.stdout.isatty():
        say(found.path)
    else:  # $(cuda-pathfinder which ...) needs the path's own bytes, with nothing escaped.
        say_exactly([found.path])
    return 0


def _describe_with_command(error: PathfinderError, finder: Finder, need: Requirement) -> str:
    """Return the message of an error, with the installer's command in place of a package's name."""
    from .remedy import suggest_remedy  # scripts call `which` often, and only a miss needs this

    if isinstance(error, ConfigError):
        return str(error)
    explanation = Explanation(finder.resolver(), need)
    lines = [str(error)] if explanation.winner else explanation.describe_failure()
    return "\n".join(filter(None, [*lines, suggest_remedy(explanation)]))


def infer_kind(options: Namespace, finder: Finder) -> str:
    """Return the kind that `--kind` names, or else the likeliest for the name."""
    if options.kind or find_library_row(options.name, finder.target().windows):
        return str(options.kind or "library")
    return look_up_in_any_kind(options.name)[0].kind
