"""Loads the chosen libraries in a child process, and has them compile, link and launch.

This module only records what happened. `checks/trials.py` judges it.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from cuda_pathfinder._catalog import DRIVER, Artifact, row
from cuda_pathfinder._catalog.features import FEATURES
from cuda_pathfinder._model import Candidate
from cuda_pathfinder._tool.observe.runner import Runner
from cuda_pathfinder._tool.observe.steps import Answer
from cuda_pathfinder._tool.resolved_set import ESSENTIALS, ResolvedSet
from cuda_pathfinder._versions import Version, is_older


@dataclass(frozen=True)
class Load:
    """The result of loading one library. It was not tried if a library that it needs has failed."""

    copy: Candidate
    answer: Answer
    failed_needs: list[str]


class LibraryTrials:
    """Runs the trials, and holds their results. `wanted` limits the libraries that are loaded."""

    def __init__(
        self, runner: Runner, resolved: ResolvedSet, wanted: Collection[Artifact] | None
    ) -> None:
        self._runner = runner
        self._resolved = resolved
        self._wanted = wanted
        self.loads: dict[Artifact, Load] = {}
        self.working: dict[str, Candidate] = {}  # the libraries that load, by name
        self.answers: dict[str, Answer] = {}  # by the name of each step that was run
        self.suspects: set[str] = set()  # the packages of the files that took part in a failure
        self.driver_release: Version = ()

    def try_driver(self) -> None:
        """Load and start the driver only, which runs no code of any package."""
        self._runner.scout.rest()
        self._load_all({DRIVER})
        self._try_gpu()

    def try_everything(self) -> None:
        """Load every library, and use those that compile and launch a kernel."""
        self._runner.scout.rest()
        self._load_all({*ESSENTIALS, *(row(feature.library) for feature in FEATURES.values())})
        self._run("features", "checking features", "find_broken", "library", list(self.working))
        for name in self.answers["features"].get("broken", {}):
            self.suspects.add(self.working[FEATURES[name].library].package)
        self._try_nvrtc()
        self._try_nvvm()
        self._try_gpu()
        self._runner.trials.rest()  # cuBLASLt and CUPTI take over 100 MB each just to load
        self._load_all(self._resolved.resolutions)

    def find_linker_for(self, compiler: Candidate) -> Candidate | None:
        """Return the nvJitLink that loads, unless it is of another major than a compiler."""
        linker = self.working.get("nvJitLink")
        return None if linker is None or linker.is_of_another_major(compiler) else linker

    def _run(
        self, name: str, doing: str, *step: object, uses: Collection[Candidate | None] = ()
    ) -> bool:
        """Run a step in the child, keep its answer under a name, and return whether it worked."""
        self._runner.show_progress(doing)
        self.answers[name] = self._runner.trials.run(str(step[0]), *step[1:])
        if "error" in self.answers[name]:
            self.suspects.update(copy.package for copy in uses if copy)
        return "error" not in self.answers[name]

    def _load_all(self, artifacts: Collection[Artifact]) -> None:
        """Load some libraries, their dependencies first, so that a crash names the right file."""
        for asked, resolution in self._resolved.resolutions.items():
            if asked not in artifacts or (self._wanted is not None and asked not in self._wanted):
                continue
            for pick in resolution.picks:
                artifact = pick.artifact
                if artifact.kind == "library" and artifact.is_public and artifact not in self.loads:
                    self.loads[artifact] = self._load(self._resolved.chosen.get(artifact, pick))

    def _load(self, copy: Candidate) -> Load:
        name = copy.artifact.name
        needed = [need.artifact for need in copy.needs if not need.preload_only_if_missing]
        tried = [artifact.name for artifact in needed if artifact in self.loads]
        if failed := [library for library in tried if library not in self.working]:
            return Load(copy, {}, failed)
        if self._run("load", f"loading {name}", "load", name, uses=[copy]):
            self.working[name] = copy
            if copy.real in self.answers["load"]["refused"]:
                self.suspects.add(copy.package)
        return Load(copy, self.answers.pop("load"), [])

    def _try_nvrtc(self) -> None:
        if not (nvrtc := self.working.get("nvrtc")):
            return
        form = "PTX" if nvrtc.major == 11 else "LTOIR"
        if not self._run("nvrtc", "compiling with nvrtc", "run_nvrtc", form, [], uses=[nvrtc]):
            return
        self._try_link(nvrtc)
        if headers := self._resolved.get("cudart", "headers"):
            paths = [copy.path for copy in (headers, self._resolved.get("cccl", "headers")) if copy]
            doing = "compiling with the headers"
            self._run("headers", doing, "run_nvrtc", form, paths, uses=[headers])

    def _try_nvvm(self) -> None:
        nvvm, libdevice = self.working.get("nvvm"), self._resolved.get("device", "bitcode")
        if not (nvvm and libdevice):
            return
        if self._run("nvvm", "compiling with nvvm", "run_nvvm", libdevice.path, uses=[nvvm]):
            self._try_link(nvvm)

    def _try_link(self, compiler: Candidate) -> None:
        name = compiler.artifact.name
        if linker := self.find_linker_for(compiler):
            self._run(f"link:{name}", f"linking {name}'s output", "link", name, uses=[linker])

    def _try_gpu(self) -> None:
        if not (driver := self.working.get("cuda")):
            return
        self._run("release", "asking the driver", "ask_driver", "driver_release", [driver.path])
        self.driver_release = tuple(self.answers["release"].get("answer") or ())
        has_started = self._run("start", "starting the driver", "start_driver")
        is_too_old = is_older(self.driver_release[:1], self._resolved.release)
        if (nvrtc := self.working.get("nvrtc")) and has_started and not is_too_old:
            self._run("launch", "launching a kernel", "launch", bool(self.find_linker_for(nvrtc)))
