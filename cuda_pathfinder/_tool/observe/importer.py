"""Runs a package's code in a sandbox, and makes a Trial of what came of it."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import dataclass, field

from cuda_pathfinder._catalog.consumers import BINDINGS, ONNXRUNTIME
from cuda_pathfinder._catalog.features import BINDING_MODULES
from cuda_pathfinder.integrations.programs import Program

from . import computations, loading
from .entry_points import EntryPoints
from .errors import ErrorReader
from .observation import LoadedLibrary, Observation
from .sandbox import Answer, Sandbox
from .steps import Steps

COLOUR = re.compile(r"\x1b\[[0-9;]*m")


@dataclass(frozen=True)
class Trial:
    """What came of importing one package, and then loading the CUDA binaries that it left out."""

    error: str = ""
    type: str = ""  # as in an Answer
    module: str = ""  # the one that an ImportError names
    no_gpu: str = ""  # what a framework has answered, if it sees no GPU
    stdout: str = ""
    stderr: str = ""
    mapped: Collection[str] = ()  # the real paths of the binaries in its process
    unloadable: Mapping[str, str] = field(default_factory=dict)  # the error of each left-out binary
    broken: Mapping[str, str] = field(default_factory=dict)  # the reason for each broken feature
    observation: Observation = field(default_factory=Observation)


def try_import(
    steps: Steps, entry: EntryPoints, name: str, program: Program | None = None
) -> Trial:
    """Import a package in a new sandbox, and ask it what only a known framework can be asked."""
    with closing(steps.sandbox) as sandbox:
        sandbox.record()
        after = program.after.name if program and program.after else ""
        answer = sandbox.attempt(loading.try_package, *entry, after, str(sandbox.scratch.path))
        if "error" in answer:
            return make_trial(answer, sandbox)
        if name in computations.QUESTIONS:
            answer["no_gpu"] = sandbox.attempt(computations.ask_for_gpu, name).get("error", "")
        if program and program.consumer is BINDINGS:
            features = steps.run("find_broken", "bindings", [*BINDING_MODULES])
            answer["broken"] = features.get("broken", {})
        if program and program.consumer is ONNXRUNTIME and program.groups:
            provider = program.binaries[0].path
            opened = sandbox.attempt(computations.open_onnx_provider, provider)
            # The package has imported, whatever becomes of its provider.
            answer |= {"unloadable": {provider: opened["error"]}} if "error" in opened else opened
        return make_trial(answer, sandbox)


def make_trial(answer: Answer, sandbox: Sandbox) -> Trial:
    """Return the trial for the answer of a recorded child, with what the child was seen to do."""
    stdout, stderr = (
        COLOUR.sub("", sandbox.scratch.read_end(name)) for name in ("stdout", "stderr")
    )
    error, unloadable = COLOUR.sub("", answer.get("error", "")), answer.get("unloadable", {})
    recorder, mapped = sandbox.record(), answer.get("mapped", ())
    recorder.read_logs()
    # Where there is no loader log, this is all that is known.
    recorder.seen.add_files(LoadedLibrary(os.path.basename(path), path) for path in mapped)
    no_gpu, output = answer.get("no_gpu", ""), ErrorReader()
    output.feed(
        "\n".join([stdout, stderr, *unloadable.values(), no_gpu, error]).encode(errors="replace")
    )
    return Trial(
        error,
        answer.get("type", ""),
        answer.get("module", ""),
        no_gpu,
        stdout,
        stderr,
        frozenset(mapped),
        unloadable,
        answer.get("broken", {}),
        recorder.observe(sandbox.status or int(bool(error)), output),
    )
