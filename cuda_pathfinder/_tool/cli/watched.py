"""The part of `doctor` that is about a watched command or a running process."""

from __future__ import annotations

import os
import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from cuda_pathfinder._errors import UnknownNameError
from cuda_pathfinder._tool.doctor.context import Request
from cuda_pathfinder._tool.doctor.diagnosis import Diagnosis
from cuda_pathfinder._tool.doctor.render.sentences import Wording
from cuda_pathfinder._tool.observe.child.watched import select_variables
from cuda_pathfinder._tool.observe.observation import Gap, Observation
from cuda_pathfinder._tool.observe.running import observe_process
from cuda_pathfinder._tool.observe.watch import watch_command

from . import default_python
from .other_environment import OtherEnvironment
from .terminal import Paragraph

GAPS = {
    Gap.NO_LOADER_LOG: (
        "Not seen: one of the processes, such as a native program, had no loader log. Libraries "
        "that it loaded only briefly, or did not find, may be missing from this report."
    ),
    Gap.LOG_CUT_SHORT: "Not seen: a part of the loader's log, which grew too fast to be read.",
    Gap.STARTED_EARLIER: (
        "Not seen: what the process has printed, and the libraries that it did not find."
    ),
}
WHY = {"path": "by its path", "unknown": ""}
ELSEWHERE = (
    "The process has its own file system, as in a container, so only the libraries that it has "
    "loaded were checked. Run `doctor --pid` in there for the rest."
)


def observe(
    request: Request, python: str | None, environ: Mapping[str, str], keeps_stdout: bool = False
) -> tuple[OtherEnvironment, Request]:
    """Watch a request's command or process, and return its environment and the whole request.

    The environment is that of the Python which did the most with CUDA, with the variables that it
    had, unless `python` names another. `keeps_stdout` sends the command's stdout to stderr.
    """
    if request.packages or request.modules or request.deep or not request.may_import:
        raise UnknownNameError(
            "a command or --pid is judged by what it does, so it takes no package, --import, "
            "--no-import, --deep, --gpu, --driver or --lock"
        )
    if request.command is not None and request.pid is not None:
        raise UnknownNameError("give a command or --pid, and not both")
    if request.pid is None:
        seen = watch_command(request.command or (), environ, stdout_to_stderr=keeps_stdout)
    else:
        seen = observe_process(request.pid)
    request = request._replace(observation=seen)
    if seen.pythons and _is_environment_shared(seen):
        ours, theirs = select_variables(dict(environ)), seen.pythons[0].variables
        if request.pid is None:
            changed = [name for name, value in theirs.items() if ours.get(name) != value]
            request = request._replace(own_variables=changed)
        others = {name: value for name, value in environ.items() if name not in ours}
        environ = {**others, **theirs}
        with suppress(UnknownNameError):  # it may have been temporary, or be too old
            return OtherEnvironment(
                python or seen.pythons[0].executable, request.timeout, environ
            ), request
    this = None if default_python.is_tool_environment() else sys.executable
    return OtherEnvironment(python or this, request.timeout, environ), request


def _is_environment_shared(seen: Observation) -> bool:
    """Return whether we see the same environment as the process, which may have its own mounts."""
    directory = os.path.dirname(seen.pythons[0].executable)
    with suppress(OSError):
        return os.path.samefile(seen.root + directory, directory)
    return not seen.root


def fields_of_observation(diagnosis: Diagnosis, seen: Observation) -> dict[str, object]:
    """Return an observation for the JSON. A `package` is that of the file in `needed_by`."""

    def name_asker(path: str | None) -> dict[str, object]:
        asker = diagnosis.askers.get(path)
        is_a_package = isinstance(asker, str) and asker != os.path.basename(path or "")
        return {"needed_by": path, "package": asker if is_a_package else None}

    loaded = [
        {
            "name": copy.name,
            "path": copy.path,
            **name_asker(copy.needed_by),
            "why": copy.why,
            "replaced": copy.is_replaced,
        }
        for copy in seen.loaded
    ]
    not_found = [{"name": miss.name, **name_asker(miss.needed_by)} for miss in seen.not_found]
    gaps = sorted(gap.value for gap in seen.gaps)
    return {"status": seen.status, "loaded": loaded, "not_found": not_found, "not_seen": gaps}


def format_observation(diagnosis: Diagnosis, wording: Wording) -> Iterator[Paragraph]:
    """Yield the paragraphs on what a command or a process has loaded and lacked."""
    if not (seen := diagnosis.request.observation):
        return
    show: Callable[[str], str] = wording.format_field

    def name_asker(path: str | None) -> str:
        asker = diagnosis.askers.get(path)
        return f"for {show(asker)}" if isinstance(asker, str) else ""

    loaded = [
        (
            show(copy.name),
            WHY.get(copy.why, copy.why),
            name_asker(copy.needed_by),
            show(os.path.dirname(copy.path)),
        )
        for copy in seen.loaded
    ]
    missing = [
        (show(os.path.join(miss.directory, miss.name)), name_asker(miss.needed_by))
        for miss in seen.not_found
    ]
    for heading, rows in (
        ("CUDA libraries that it loaded:", loaded),
        ("Libraries that it looked for and did not find:", missing),
    ):
        if rows:
            yield [heading, *dict.fromkeys(rows)]
    notes = [text for gap, text in GAPS.items() if gap in seen.gaps] + [ELSEWHERE] * bool(seen.root)
    yield from (textwrap.wrap(note, 100) for note in notes)
