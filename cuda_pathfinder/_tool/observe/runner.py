"""The child processes of one examination, and what came of them."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Callable, Mapping, Sequence

from cuda_pathfinder._finder import Finder
from cuda_pathfinder._model import Candidate

from .child import facts
from .importer import Importer, Trial, make_trial
from .scratch import Scratch, anchor_search_paths
from .steps import Steps


class Runner:
    """Owns the child processes, and keeps the results that several checks share."""

    def __init__(self, finder: Finder, timeout: float, progress: Callable[[str], None]) -> None:
        self.show_progress = progress
        self.driver_answers: dict[str, Sequence[object]] = {}
        self.first_imports: dict[str, Trial] = {}  # by each module of --import
        self.scout = Steps(finder, timeout, self.driver_answers)
        self.trials = Steps(finder, timeout, self.driver_answers)
        self.importer = Importer(lambda: Steps(finder, timeout, self.driver_answers), progress)

    def close(self) -> None:
        """Kill the children, and remove their scratch directories."""
        for steps in self.scout, self.trials:
            steps.sandbox.close()
        self.importer.close()

    def import_first(self, module: str) -> bool:
        """Import a module in a child, and return whether that worked. Then the trials do so too."""
        self.show_progress(f"importing {module}")
        self.scout.sandbox.record()
        answer = self.scout.attempt(self.scout.sandbox.call, facts.run_import, module)
        if "error" not in answer:
            answer["mapped"] = self.scout.sandbox.call(facts.list_mapped)
            self.trials.sandbox.preamble.append((facts.run_import, module))
        self.first_imports[module] = make_trial(answer, self.scout)
        return "error" not in answer

    def ask_driver(self, question: str, libraries: Sequence[Candidate]) -> Sequence[object]:
        """Load some libraries in a child, and return the last one's answer to a question."""
        paths = [copy.file for copy in libraries]
        return list(self.scout.run("ask_driver", question, paths).get("answer", ()))


def run_nvcc(
    nvcc: str, source: str, options: Sequence[str], environ: Mapping[str, str], timeout: float
) -> str | None:
    """Return the error that an nvcc gives for a source, or None if that compiles."""
    # nvcc runs its steps through a shell, so the names that it is given are plain ones.
    command = [nvcc, *options, "trial.cu", "-o", "trial.out"]
    variables = {**environ, **anchor_search_paths(environ), "TMPDIR": "."}
    # A pipe would stay open for as long as a step that hangs.
    with Scratch() as scratch, (scratch.path / "log").open("w+", errors="replace") as log:
        (scratch.work / "trial.cu").write_text(source)
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        status = scratch.start(command, variables, cwd=scratch.work, **streams).wait(timeout)
        log.seek(0)
        return (_pick_error(log.read()) or f"it ended with status {status}") if status else None


def _pick_error(log: str) -> str:
    """Return the line of a log for a person to read. Nothing is decided by it."""
    lines = [" ".join(line.split()) for line in log.splitlines() if line.strip()]
    errors = [line for line in lines if re.search(r"\b(error|fatal)\b", line)]
    line = next(iter(errors or lines), "")
    return re.sub(r"^.*?\b(error|fatal) ?: (#error (-- )?)?", "", line)[:240]
