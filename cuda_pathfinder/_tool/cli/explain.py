"""`explain` and `which`: one component, with the reasons for the answer or bare.

`explain` also takes a package, a binary, a wheel or an error. The module for each of those is
imported only then.
"""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from itertools import groupby

from cuda_pathfinder._catalog import library_of
from cuda_pathfinder._catalog.spelling import of_any_kind
from cuda_pathfinder._errors import ConfigError, LoadError, PathfinderError, UnknownNameError
from cuda_pathfinder._explain.explanation import Explanation
from cuda_pathfinder._finder import Finder
from cuda_pathfinder._model import Requirement
from cuda_pathfinder._records import Step

from .examined import Environment, open_environment
from .terminal import complain, fields_of, print_json, print_table, say, say_exactly, say_paragraph

LOG_FILES = (".log", ".txt", ".out", ".err")


def _infer_kind(options: Namespace, finder: Finder) -> str:
    if options.kind or library_of(options.name, finder.target().windows):
        return str(options.kind or "library")
    return of_any_kind(options.name)[0].kind


def explain(options: Namespace) -> int:
    """Print every step behind one answer, what a program would get, or an error's cause."""
    is_a_name = " " not in options.name or os.path.exists(options.name)  # and not a sentence
    if options.name.lower().endswith(".whl") and is_a_name and not options.kind:
        from .explain_wheel import explain_wheel

        return explain_wheel(options)
    environment = open_environment(options)
    finder = environment.finder()
    try:
        requirement = finder.require(options.name, _infer_kind(options, finder))
    except UnknownNameError as no_component:
        if options.kind:
            raise
        return _explain_other(options, environment, no_component)
    return _explain_component(options, environment, requirement)


def _explain_other(options: Namespace, environment: Environment, no_component: Exception) -> int:
    """Explain an argument that is no component: a package or a binary, or else an error."""
    from .explain_program import explain_program

    try:
        return explain_program(options, environment)
    except LoadError as error:
        if not options.name.endswith(LOG_FILES):
            raise
        raise LoadError(f"{error}. If it is a log, give it on stdin: explain - < LOG") from None
    except UnknownNameError as no_program:
        is_path = os.path.basename(options.name) != options.name
        refusal = str(no_program) if is_path else f"{no_program}; {no_component}"
    from .explain_error import explain_error

    return explain_error(options, environment, refusal)


def _explain_component(
    options: Namespace, environment: Environment, requirement: Requirement
) -> int:
    explanation = Explanation(environment.finder().resolver(), requirement)
    trace = explanation.checked_trace()
    found = trace.found
    if options.json:
        print_json(
            name=requirement.artifact.name,
            kind=requirement.artifact.kind,
            found=fields_of(found),
            steps=list(map(fields_of, trace.steps)),
            environment=environment.fields(),
        )
        return int(found is None)
    if found:
        say(f"{found.name} {found.version or '(version unknown)'}  {found.path}")
    else:
        say(explanation.describe_ban() or str(explanation.summarise_error()))
    say(environment.describe())
    say()
    print_table(_list_step_rows(trace.steps, options.verbose))
    if not found and (remedy := _suggest_remedy(explanation)):
        say_paragraph([remedy])
    return int(found is None)


def _list_step_rows(steps: Sequence[Step], verbose: bool) -> Iterator[tuple[str, str, str]]:
    for (strategy, verdict), group in groupby(steps, lambda step: (step.strategy, step.verdict)):
        run = list(group)
        if verdict == "absent" and len(run) > 1 and not verbose:
            yield strategy, verdict, f"{len(run)} places (-v lists them)"
            continue
        for step in run:
            yield strategy, verdict, step.path or step.reason
            if step.path:
                yield "", "", step.reason


def which(options: Namespace) -> int:
    """Print the path of one component."""
    environment = open_environment(options)
    environment.name_on_stderr()
    results = environment.results()
    kind = _infer_kind(options, results.finder)
    need = results.finder.require(options.name, kind)  # an unknown name is a wrong call
    try:
        found = results.find(options.name, kind)
    except PathfinderError as error:
        message = _describe_with_command(error, results.finder, need)
        complain(message)
        if options.json:
            print_json(found=None, error=message)
        return 1
    if options.json:
        print_json(found=fields_of(found))
    elif sys.stdout.isatty():
        say(found.path)
    else:  # $(cuda-pathfinder which ...) needs the very bytes
        say_exactly([found.path])
    return 0


def _describe_with_command(error: PathfinderError, finder: Finder, need: Requirement) -> str:
    """Return the message of an error, with the installer's command in place of a package's name."""
    if isinstance(error, ConfigError):
        return str(error)
    explanation = Explanation(finder.resolver(), need)
    lines = [str(error)] if explanation.winner else explanation.describe_failure()
    return "\n".join(filter(None, [*lines, _suggest_remedy(explanation)]))


def _suggest_remedy(explanation: Explanation) -> str | None:
    from .remedy import suggest_remedy  # only a failure needs installers

    return suggest_remedy(explanation)
