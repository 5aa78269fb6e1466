"""Checks that try things in a child process: they load each library, compile, link and launch."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from cuda_pathfinder._catalog import DRIVER, NVVM, Artifact, row
from cuda_pathfinder._catalog.features import FEATURES
from cuda_pathfinder._explain.copies import describe_copy
from cuda_pathfinder._model import Candidate, replace
from cuda_pathfinder._records import Gpu
from cuda_pathfinder._resolve.rules import find_conflicts
from cuda_pathfinder._tool.observe.runner import Runner
from cuda_pathfinder._tool.observe.steps import Answer
from cuda_pathfinder._tool.resolved_set import ESSENTIALS

from ..context import DoctorContext, Finding, Status
from .driver import judge_age, judge_start
from .kernels import judge_nvrtc
from .needs import upgrade_links


def try_essentials(context: DoctorContext) -> Iterator[Finding]:
    """Yield whether the libraries that compile and launch a kernel load, and do their work."""
    if not context.runner or context.request.elsewhere:
        return
    context.runner.scout.rest()
    trials = Trials(context, context.runner)
    if context.request.no_import:  # the driver is no package's code
        yield from trials.load_each({DRIVER})
        yield from trials.try_gpu()
        return
    yield from trials.load_each({*ESSENTIALS, *(row(each.library) for each in FEATURES.values())})
    yield from trials.try_features()
    yield from trials.try_nvrtc()
    yield from trials.try_nvvm()
    yield from trials.try_gpu()


def try_other_libraries(context: DoctorContext) -> Iterator[Finding]:
    """Yield whether each of the other libraries loads."""
    if context.runner and context.request.may_import:
        context.runner.trials.rest()  # cuBLASLt and CUPTI take over 100 MB each just to load
        yield from Trials(context, context.runner).load_each(context.resolved.resolutions)


class Trials:
    """Trials runs steps in the runner's child, and turns its answers into findings."""

    def __init__(self, context: DoctorContext, runner: Runner) -> None:
        self._context = context
        self._resolved = context.resolved
        self._runner = runner
        self._working = runner.working

    def _run(self, doing: str, step: str, *arguments: object) -> Answer:
        self._runner.show_progress(doing)
        return self._runner.trials.run(step, *arguments)

    def _blame(self, copy: Candidate, name: str, text: str, status: Status = "problem") -> Finding:
        return Finding(name, status, text, [self._context.replace(copy)], copy.package)

    def _skip(self, finding_id: str, name: str, kind: str = "library") -> Finding:
        """Return the finding for a trial that lacks a component."""
        artifact, resolved = row(name, kind), self._resolved
        if artifact in resolved.chosen or artifact in resolved.find_broken():
            return Finding(finding_id, "skipped", f"there is no working {name}")
        # A package that needs nvvm has a finding of its own. This one only completes the set.
        nvrtc = self._working.get("nvrtc") if artifact is NVVM else None
        fixes = self._context.install([artifact], (nvrtc and nvrtc.cuda) or resolved.release)
        return Finding(finding_id, "skipped", f"{name} is not installed", fixes)

    def load_each(self, artifacts: Collection[Artifact]) -> Iterator[Finding]:
        """Load some libraries, their dependencies first, so that a crash names the right file."""
        context, tried = self._context, self._runner.tried
        needed = {DRIVER, *(artifact for package in context.asked for artifact in package.needs)}
        for asked, resolution in self._resolved.resolutions.items():
            if asked not in artifacts or (context.named and asked not in needed):
                continue
            for pick in resolution.picks:
                artifact = pick.artifact
                if artifact.kind == "library" and artifact.is_public and artifact not in tried:
                    yield self._load(self._resolved.chosen.get(artifact, pick))
                    tried.add(artifact)

    def _load(self, copy: Candidate) -> Finding:
        name, finding_id = copy.artifact.name, f"load:{copy.artifact.name}"
        needed = [need.artifact for need in copy.needs if not need.preload_only_if_missing]
        tried = [each.name for each in needed if each in self._runner.tried]
        if failed := [each for each in tried if each not in self._working]:
            return Finding(finding_id, "skipped", f"it needs {' and '.join(failed)}")
        answer = self._run(f"loading {name}", "load", name)
        if answer.get("type") == "IncompatibleError":
            return Finding(finding_id, "skipped", "the strict policy forbids it")
        if "error" in answer:
            message = f"{describe_copy(copy)} does not load: {answer['error']}"
            fixes = upgrade_links(self._context, copy) or [self._context.replace(copy)]
            return Finding(finding_id, "problem", message, fixes, copy.package)
        self._working[name] = copy
        if reason := answer["refused"].get(copy.real):
            message = f"{copy.path} cannot be used: {reason}; {answer['path']} is used instead"
            return self._blame(copy, finding_id, message, "warning")
        return Finding(finding_id, "ok", describe_copy(copy), package=copy.package)

    def try_features(self) -> Iterator[Finding]:
        """Yield a finding for each feature that a library should have and has not."""
        answer = self._run("checking features", "find_broken", "library", list(self._working))
        for name, reason in answer.get("broken", {}).items():
            copy = self._working[FEATURES[name].library]
            yield self._blame(copy, f"feature:{name}", f"{reason} ({copy.path})")

    def try_nvrtc(self) -> Iterator[Finding]:
        """Yield whether nvrtc compiles, with and without headers, and whether its output links."""
        if not (nvrtc := self._working.get("nvrtc")):
            yield self._skip("compile:nvrtc", "nvrtc")
            return
        form = "PTX" if nvrtc.major == 11 else "LTOIR"
        if error := self._run("compiling with nvrtc", "run_nvrtc", form, []).get("error"):
            message = f"{describe_copy(nvrtc)} does not compile: {error}"
            yield self._blame(nvrtc, "compile:nvrtc", message)
            return
        yield Finding("compile:nvrtc", "ok", "nvrtc compiles CUDA C++")
        yield self._try_link(nvrtc)
        yield self._try_headers(nvrtc, form)

    def _try_headers(self, nvrtc: Candidate, form: str) -> Finding:
        name, headers = "compile:headers", self._resolved.get("cudart", "headers")
        if not headers:
            return self._skip(name, "cudart", "headers")
        includes = [each.path for each in (headers, self._resolved.get("cccl", "headers")) if each]
        answer = self._run("compiling with the headers", "run_nvrtc", form, includes)
        if "error" not in answer:
            return Finding(name, "ok", f"nvrtc compiles with the headers in {headers.path}")
        message = f"{describe_copy(nvrtc)} rejects {describe_copy(headers)}: {answer['error']}"
        if headers.is_of_another_major(nvrtc):
            fixes = self._context.install([headers.artifact], nvrtc.cuda)
            return Finding(name, "problem", message, fixes)
        return self._blame(headers, name, message)

    def try_nvvm(self) -> Iterator[Finding]:
        """Yield whether nvvm compiles with libdevice, and whether its output links."""
        name = "compile:nvvm"
        nvvm, libdevice = self._working.get("nvvm"), self._resolved.get("device", "bitcode")
        if not nvvm:
            yield self._skip(name, "nvvm")
        elif not libdevice:
            yield self._blame(nvvm, name, f"{describe_copy(nvvm)} has no usable libdevice")
        elif error := self._run("compiling with nvvm", "run_nvvm", libdevice.path).get("error"):
            message = f"{describe_copy(nvvm)} does not compile with {libdevice.path}: {error}"
            yield self._blame(nvvm, name, message)
        else:
            yield Finding(name, "ok", "nvvm compiles IR with libdevice")
            yield self._try_link(nvvm)

    def _try_link(self, compiler: Candidate) -> Finding:
        context, name = self._context, compiler.artifact.name
        finding_id = f"link:{name}"
        if not (linker := self._working.get("nvJitLink")):
            return self._skip(finding_id, "nvJitLink")
        if linker.is_of_another_major(compiler):
            return Finding(finding_id, "skipped", f"{name} and nvJitLink are of different majors")
        if not (error := self._run(f"linking {name}'s output", "link", name).get("error")):
            return Finding(finding_id, "ok", f"nvJitLink links {name}'s output to a cubin")
        output = f"the output of {describe_copy(compiler)}"
        message = f"{describe_copy(linker)} does not link {output}: {error}"
        conflict = next(iter(find_conflicts(linker, [compiler])), None)
        if not conflict or linker.origin.strategy == "pin":
            return self._blame(linker, finding_id, message)
        if not context.feeds_the_linker(compiler):
            return Finding(finding_id, "skipped", f"{message}. No installed package asks for that")
        _, fix = context.advice.explain_conflict(conflict)
        fallback = context.downgrade(compiler, linker)
        return Finding(finding_id, "problem", message, [fix], fallback=fallback)

    def try_gpu(self) -> Iterator[Finding]:
        """Yield whether the driver is new enough and starts, and whether a kernel runs."""
        context, driver = self._context, self._working.get("cuda")
        if not driver:
            yield Finding("launch", "skipped", "there is no working driver")
            return
        release = self._run("asking the driver", "ask_driver", "driver_release", [driver.path])
        supports = tuple(release.get("answer") or ())
        name = f"the driver {driver.version or 'of unknown version'} ({driver.path})"
        findings = [judge_age(context, name, supports)] if supports else []
        gpu = self._run("starting the driver", "start_driver")
        findings.append(judge_start(context, driver, gpu))
        yield from findings
        nvrtc = self._working.get("nvrtc")
        if nvrtc and "error" not in gpu and all(each.status != "problem" for each in findings):
            yield self._try_launch(nvrtc, gpu)
        else:
            yield Finding("launch", "skipped", "it needs nvrtc, a GPU and a driver that suits them")

    def _try_launch(self, nvrtc: Candidate, gpu: Answer) -> Finding:
        linker = self._working.get("nvJitLink")
        with_linker = bool(linker and not linker.is_of_another_major(nvrtc))
        if not (error := self._run("launching a kernel", "launch", with_linker).get("error")):
            return Finding("launch", "ok", "a kernel ran on the GPU and gave the right result")
        hardware = self._context.resolver.hardware
        gpus = hardware.gpus or (Gpu(gpu["name"], divmod(gpu["arch"], 10)),)
        message = f"a kernel from {describe_copy(nvrtc)} does not run: {error}"
        too_old = judge_nvrtc(self._context, nvrtc, replace(hardware, gpus=gpus))
        return too_old or Finding("launch", "problem", message)
