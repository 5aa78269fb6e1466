"""Loads the chosen libraries in a child process, and has them compile, link and launch a kernel."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

from cuda_pathfinder import _model
from cuda_pathfinder._catalog import DRIVER, LINKER, NVRTC, NVVM, RUNTIME_HEADERS, Artifact, row
from cuda_pathfinder._catalog.features import FEATURES
from cuda_pathfinder._model import Candidate, cached
from cuda_pathfinder._resolve.rules import find_conflicts
from cuda_pathfinder._tool.observe.child.facts import ask_driver
from cuda_pathfinder._tool.observe.runner import Runner
from cuda_pathfinder._tool.observe.sandbox import Answer
from cuda_pathfinder._tool.observe.toolchain import (
    try_driver,
    try_launch,
    try_linker,
    try_nvrtc,
    try_nvvm,
)
from cuda_pathfinder._tool.resolved_set import ESSENTIALS
from cuda_pathfinder._versions import is_older

from ..context import DoctorContext
from ..finding import Finding, Quote, report
from ..supply import upgrade_links
from .driver import judge_age, judge_start, list_gpus
from .kernels import judge_nvrtc

USED_BY_THE_TRIALS = {*ESSENTIALS, *(row(feature.library) for feature in FEATURES.values())}


def check_trials(context: DoctorContext) -> list[Finding]:
    """Return whether each library loads, and whether those that compile and run kernels work."""
    trials = run_trials(context)
    return trials.findings if trials else []


@cached
def run_trials(context: DoctorContext) -> LibraryTrials | None:
    """Run the trials once, unless the environment is a prediction or is for another machine."""
    if context.runner and not context.request.elsewhere:
        return LibraryTrials(context, context.runner)
    return None


class LibraryTrials:
    """Runs the trials in order. A trial is skipped if a component that it needs does not work."""

    def __init__(self, context: DoctorContext, runner: Runner) -> None:
        self._context = context
        self._resolved = context.resolved
        self._runner = runner
        self._loaded: dict[Artifact, Candidate | None] = {}  # None for one that failed to load
        self.suspects: set[str] = set()  # the packages of the files that took part in a failure
        self.findings = list(self._try_all())

    def _try_all(self) -> Iterator[Finding]:
        self._runner.scout.end_child()
        if self._context.request.no_import:  # The driver is no package's code, so it may still run.
            yield from (*self._load_all({DRIVER}), *self._try_gpu())
            return
        yield from self._load_all(USED_BY_THE_TRIALS)
        yield from (*self._try_features(), *self._try_nvrtc(), *self._try_nvvm(), *self._try_gpu())
        # cuBLASLt and CUPTI take over 100 MB each just to load.
        self._runner.trials.sandbox.end_child()
        yield from self._load_all(self._resolved.chosen)

    def _run(self, progress: str, step: str, *arguments: object) -> Answer:
        """Run a method of `Steps` in the child, and return its answer."""
        self._runner.show_progress(progress)
        return self._runner.trials.run(step, *arguments)

    def _find_error(self, progress: str, *call: object) -> str:
        """Call a function of `toolchain` as `Steps.call` does, and return its error or ""."""
        return str(self._run(progress, "call", *call).get("error", ""))

    def _blame(self, finding: Finding, copy: Candidate) -> Finding:
        """Return a finding that counts against a copy's package, with the fix that replaces it."""
        self.suspects.add(copy.package)
        return replace(finding, package=copy.package).with_fixes([self._context.replace(copy)])

    def _skip(self, topic: str, subject: str, lacking: Artifact) -> Finding:
        """Return the finding for a trial that cannot be run for lack of a component."""
        if lacking in self._resolved.chosen or lacking in self._resolved.find_broken():
            return report(f"{topic}.not-working", "skipped", subject, name=lacking.name)
        # A package that needs nvvm has a finding of its own. This fix only completes the set.
        nvrtc = self._loaded.get(NVRTC) if lacking is NVVM else None
        fixes = self._context.install([lacking], (nvrtc and nvrtc.cuda) or self._resolved.release)
        finding = report(f"{topic}.not-installed", "skipped", subject, name=lacking.name)
        return finding.with_fixes(fixes)

    def _load_all(self, artifacts: Collection[Artifact]) -> Iterator[Finding]:
        """Load some libraries, their dependencies first, so that a crash names the right file."""
        needed = {DRIVER}.union(*(package.needs for package in self._context.asked))
        for asked, explanation in self._resolved.explanations.items():
            if asked in artifacts and (asked in needed or not self._context.named):
                for pick in explanation.resolution.picks:
                    artifact = pick.artifact
                    is_new = artifact not in self._loaded
                    if is_new and artifact.kind == "library" and artifact.is_public:
                        yield self._load(self._resolved.chosen.get(artifact, pick))

    def _load(self, copy: Candidate) -> Finding:
        name = copy.artifact.name
        needed = [need.artifact for need in copy.needs if not need.preload_only_if_missing]
        failed = [artifact.name for artifact in needed if not self._loaded.get(artifact, True)]
        self._loaded[copy.artifact] = None
        if failed:
            return report("load.needs-failed", "skipped", name, libraries=failed)
        answer = self._run(f"loading {name}", "load", name)
        if answer.get("type") == "IncompatibleError":
            return report("load.forbidden", "skipped", name)
        if "error" in answer:
            finding = report("load.fails", "problem", name, copy=copy, error=Quote(answer["error"]))
            finding = self._blame(finding, copy)
            return finding.with_fixes(upgrade_links(self._context, copy) or finding.fixes)
        self._loaded[copy.artifact] = copy
        if reason := answer["refused"].get(copy.real_path):
            other, error = answer["path"], Quote(reason)
            finding = report("load.refused", "warning", name, copy=copy, other=other, error=error)
            return self._blame(finding, copy)
        return report("load.works", "ok", name, package=copy.package, copy=copy)

    def _try_features(self) -> Iterator[Finding]:
        working = {artifact.name: copy for artifact, copy in self._loaded.items() if copy}
        answer = self._run("checking features", "find_broken", "library", list(working))
        for name, reason in answer.get("broken", {}).items():
            copy = working[FEATURES[name].library]
            finding = report("feature.broken", "problem", name, copy=copy, error=Quote(reason))
            yield self._blame(finding, copy)

    def _try_nvrtc(self) -> Iterator[Finding]:
        if not (nvrtc := self._loaded.get(NVRTC)):
            yield self._skip("compile", "nvrtc", NVRTC)
            return
        form = "PTX" if nvrtc.major == 11 else "LTOIR"
        if error := self._find_error("compiling with nvrtc", try_nvrtc, ["nvrtc"], form, []):
            finding = report("compile.fails", "problem", "nvrtc", copy=nvrtc, error=Quote(error))
            yield self._blame(finding, nvrtc)
        else:
            works = report("compile.nvrtc-works", "ok", "nvrtc")
            yield from (works, self._try_link(nvrtc), self._try_headers(nvrtc, form))

    def _try_headers(self, nvrtc: Candidate, form: str) -> Finding:
        if not (headers := self._resolved.chosen.get(RUNTIME_HEADERS)):
            return self._skip("compile", "headers", RUNTIME_HEADERS)
        paths = [copy.path for copy in (headers, self._resolved.get("cccl", "headers")) if copy]
        text = self._find_error("compiling with the headers", try_nvrtc, ["nvrtc"], form, paths)
        if not text:
            return report("compile.headers-work", "ok", "headers", copy=headers)
        kind, error = "compile.headers-rejected", Quote(text)
        finding = report(kind, "problem", "headers", copy=headers, compiler=nvrtc, error=error)
        if headers.is_of_another_major(nvrtc):
            return finding.with_fixes(self._context.install([RUNTIME_HEADERS], nvrtc.cuda))
        return self._blame(finding, headers)

    def _try_nvvm(self) -> list[Finding]:
        if not (nvvm := self._loaded.get(NVVM)):
            return [self._skip("compile", "nvvm", NVVM)]
        if not (libdevice := self._resolved.get("device", "bitcode")):
            return [self._blame(report("compile.no-libdevice", "problem", "nvvm", copy=nvvm), nvvm)]
        if error := self._find_error("compiling with nvvm", try_nvvm, ["nvvm"], libdevice.path):
            kind, path = "compile.nvvm-fails", libdevice.path
            finding = report(kind, "problem", "nvvm", copy=nvvm, libdevice=path, error=Quote(error))
            return [self._blame(finding, nvvm)]
        return [report("compile.nvvm-works", "ok", "nvvm"), self._try_link(nvvm)]

    def _try_link(self, compiler: Candidate) -> Finding:
        context, name = self._context, compiler.artifact.name
        if not (linker := self._loaded.get(LINKER)):
            return self._skip("link", name, LINKER)
        if linker.is_of_another_major(compiler):
            return report("link.other-majors", "skipped", name)
        error = Quote(self._find_error(f"linking {name}'s output", try_linker, ["nvJitLink"], name))
        if not error.text:
            return report("link.works", "ok", name)
        finding = report("link.fails", "problem", name, copy=linker, compiler=compiler, error=error)
        conflict = next(iter(find_conflicts(linker, [compiler])), None)
        if not conflict or linker.origin.strategy == "pin":
            return self._blame(finding, linker)
        if not context.feeds_the_linker(compiler):
            return replace(finding, status="skipped").with_note("link-is-unused")
        return finding.with_fixes([context.resolve(conflict)], context.downgrade(compiler, linker))

    def _try_gpu(self) -> Iterator[Finding]:
        if not (driver := self._loaded.get(DRIVER)):
            yield report("launch.no-driver", "skipped")
            return
        answer = self._runner.trials.sandbox.attempt(ask_driver, "driver_release", [driver.path])
        if release := tuple(answer.get("answer") or ()):
            yield judge_age(self._context, driver, release)
        start = self._run("starting the driver", "call", try_driver, ["cuda"])
        yield judge_start(self._context, driver, start)
        can_launch = "error" not in start and not is_older(release[:1], self._resolved.release)
        nvrtc = self._loaded.get(NVRTC) if can_launch else None
        yield self._try_launch(nvrtc, start) if nvrtc else report("launch.untried", "skipped")

    def _try_launch(self, nvrtc: Candidate, start: Answer) -> Finding:
        linker = self._loaded.get(LINKER)
        can_link = linker is not None and not linker.is_of_another_major(nvrtc)
        names = ["cuda", "nvrtc", "nvJitLink"] if can_link else ["cuda", "nvrtc"]
        if not (error := self._find_error("launching a kernel", try_launch, names)):
            return report("launch.works", "ok")
        gpus = tuple(list_gpus(self._context, start))
        hardware = _model.replace(self._context.resolver.hardware, gpus=gpus)
        too_old = judge_nvrtc(self._context, nvrtc, hardware)
        return too_old or report("launch.fails", "problem", copy=nvrtc, error=Quote(error))
