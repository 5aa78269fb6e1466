"""Proof: load each library, compile, link and launch, all in a sandbox."""

from __future__ import annotations

from collections.abc import Iterator

from .. import _catalog
from .._catalog.features import FEATURES
from .._search import ANY, Query, advice
from .._search.advice import named
from .._search.candidate import Candidate, majors_differ
from . import driver as driver_checks
from .case import Case, Check
from .sandbox import Answer, Sandbox
from .toolchain import OLDEST_ARCH_OF_CUDA_13


class Trials:
    def __init__(self, case: Case, sandbox: Sandbox) -> None:
        self._case = case
        self._sandbox = sandbox
        self._working: dict[str, Candidate] = {}

    def run(self) -> Iterator[Check]:
        yield from self._load_each()
        yield from self._features()
        yield from self._nvrtc()
        yield from self._nvvm()
        yield from self._gpu()

    def _try(self, doing: str, step: str, *arguments: object) -> Answer:
        self._case.progress(doing)
        return self._sandbox.run(step, *arguments)

    def _load_each(self) -> Iterator[Check]:
        """Dependencies first, so that a crash names the file that caused it."""
        case, tried = self._case, set()
        for row, library in case.survey.chosen.items():
            plan = (
                case.search.load_order(library, Query(case.search, row, ANY))
                if row.kind == "library"
                else []
            )
            for needed, _ in plan:
                copy = case.survey.chosen.get(needed.artifact, needed)
                if copy.artifact not in tried:
                    failed = [
                        each.name
                        for each, _ in copy.needs
                        if each in tried and each.name not in self._working
                    ]
                    tried.add(copy.artifact)
                    skipped = Check(
                        f"load:{copy.artifact.name}", "skipped", f"it needs {' and '.join(failed)}"
                    )
                    yield skipped if failed else self._load(copy)

    def _load(self, copy: Candidate) -> Check:
        name = copy.artifact.name
        answer = self._try(f"loading {name}", "load", name)
        if answer.get("type") == "IncompatibleError":
            return Check(f"load:{name}", "skipped", "the strict policy forbids it")
        if "error" in answer:
            return Check(
                f"load:{name}",
                "problem",
                f"{named(copy)} does not load: {answer['error']}",
                self._case.replace(copy),
            )
        self._working[name] = copy
        if reason := answer["refused"].get(copy.path):
            message = f"{copy.path} cannot be used: {reason}; {answer['path']} is used instead"
            return Check(f"load:{name}", "warning", message, self._case.replace(copy))
        return Check(f"load:{name}", "ok", named(copy))

    def _features(self) -> Iterator[Check]:
        answer = self._try("checking features", "broken_features", "library", list(self._working))
        for name, reason in answer.get("broken", {}).items():
            copy = self._working[FEATURES[name].library]
            yield Check(
                f"feature:{name}", "problem", f"{reason} ({copy.path})", self._case.replace(copy)
            )

    def _absent(self, check: str, name: str, kind: str = "library") -> Check:
        row, survey = _catalog.lookup(name, kind), self._case.survey
        if row in survey.chosen or row in survey.broken():
            return Check(check, "skipped", f"there is no working {name}")
        return Check(
            check, "skipped", f"{name} is not installed", self._case.install([row], survey.release)
        )

    def _nvrtc(self) -> Iterator[Check]:
        if not (nvrtc := self._working.get("nvrtc")):
            yield self._absent("compile:nvrtc", "nvrtc")
            return
        form = "PTX" if nvrtc.major == 11 else "LTOIR"
        answer = self._try("compiling with nvrtc", "nvrtc", form, [])
        if "error" in answer:
            message = f"{named(nvrtc)} does not compile: {answer['error']}"
            yield Check("compile:nvrtc", "problem", message, self._case.replace(nvrtc))
            return
        yield Check("compile:nvrtc", "ok", "nvrtc compiles CUDA C++")
        yield self._link(nvrtc)
        headers, cccl = (
            self._case.survey.get("cudart", "headers"),
            self._case.survey.get("cccl", "headers"),
        )
        if not headers:
            yield self._absent("compile:headers", "cudart", "headers")
            return
        includes = [each.path for each in (headers, cccl) if each]
        answer = self._try("compiling with the headers", "nvrtc", form, includes)
        if "error" not in answer:
            yield Check(
                "compile:headers", "ok", f"nvrtc compiles with the headers in {headers.path}"
            )
            return
        mixed = majors_differ(headers, nvrtc)
        fix = (
            self._case.install([headers.artifact], nvrtc.cuda)
            if mixed
            else self._case.replace(headers)
        )
        yield Check(
            "compile:headers",
            "problem",
            f"{named(nvrtc)} rejects {named(headers)}: {answer['error']}",
            fix,
        )

    def _nvvm(self) -> Iterator[Check]:
        nvvm, libdevice = self._working.get("nvvm"), self._case.survey.get("device", "bitcode")
        if not nvvm:
            yield self._absent("compile:nvvm", "nvvm")
        elif not libdevice:
            yield Check(
                "compile:nvvm",
                "problem",
                f"{named(nvvm)} has no usable libdevice",
                self._case.replace(nvvm),
            )
        elif "error" in (answer := self._try("compiling with nvvm", "nvvm", libdevice.path)):
            message = f"{named(nvvm)} does not compile with {libdevice.path}: {answer['error']}"
            yield Check("compile:nvvm", "problem", message, self._case.replace(nvvm))
        else:
            yield Check("compile:nvvm", "ok", "nvvm compiles IR with libdevice")
            yield self._link(nvvm)

    def _link(self, compiler: Candidate) -> Check:
        name = compiler.artifact.name
        if not (linker := self._working.get("nvJitLink")):
            return self._absent(f"link:{name}", "nvJitLink")
        if majors_differ(linker, compiler):
            return Check(f"link:{name}", "skipped", f"{name} and nvJitLink are of different majors")
        answer = self._try(f"linking {name}'s output", "link", name)
        if "error" not in answer:
            return Check(f"link:{name}", "ok", f"nvJitLink links {name}'s output to a cubin")
        too_old = linker.cuda < compiler.cuda and linker.place.found_via != "pin"
        fix = (
            advice.clash(self._case.search, linker, compiler)[2]
            if too_old
            else self._case.replace(linker)
        )
        message = (
            f"{named(linker)} does not link the output of {named(compiler)}: {answer['error']}"
        )
        return Check(f"link:{name}", "problem", message, fix)

    def _gpu(self) -> Iterator[Check]:
        case, driver = self._case, self._working.get("cuda")
        if not driver:
            yield Check("launch", "skipped", "there is no working driver")
            return
        supports = tuple(
            self._try("asking the driver", "driver_release", driver.path).get("release", ())
        )
        findings = list(driver_checks.age(case, driver, supports)) if supports else []
        gpu = self._try("starting the driver", "gpu")
        findings.append(driver_checks.start(case, driver, gpu))
        yield from findings
        nvrtc, linker = self._working.get("nvrtc"), self._working.get("nvJitLink")
        if not nvrtc or "error" in gpu or any(finding.status == "problem" for finding in findings):
            yield Check("launch", "skipped", "it needs nvrtc, a GPU and a driver that suits them")
            return
        answer = self._try(
            "launching a kernel", "launch", bool(linker and not majors_differ(linker, nvrtc))
        )
        if "error" not in answer:
            yield Check("launch", "ok", "a kernel ran on the GPU and gave the right result")
        elif gpu["arch"] < OLDEST_ARCH_OF_CUDA_13 and (nvrtc.major or 0) >= 13:
            message = f"{named(nvrtc)} no longer compiles for {gpu['name']} (sm_{gpu['arch']})"
            yield Check("launch", "problem", message, driver_checks.move_to(case, 12))
        else:
            yield Check(
                "launch", "problem", f"a kernel from {named(nvrtc)} does not run: {answer['error']}"
            )
