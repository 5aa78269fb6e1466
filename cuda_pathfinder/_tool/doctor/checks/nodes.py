"""Checks an image against the kinds of node that `--gpu` and `--driver` describe."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

from cuda_pathfinder._catalog import DRIVER
from cuda_pathfinder._catalog.releases import LAST_CHECKED, RELEASES
from cuda_pathfinder._gpu.fit import can_target_all
from cuda_pathfinder._model import Candidate
from cuda_pathfinder._target import Target
from cuda_pathfinder._target.filesystem import WSL_DRIVER, absolute
from cuda_pathfinder._tool.doctor.variables import stop_using
from cuda_pathfinder._tool.gpu_fit import branches_for, list_unknown_gpus
from cuda_pathfinder._tool.hardware.nodes import Node
from cuda_pathfinder._versions import abi_of, is_older, parse_version

from ..context import JIT, DoctorContext
from ..finding import Finding, report
from .driver import judge_age
from .kernels import has_unusable_kernels, judge_nvrtc, note_unknown_gpus
from .lock import list_excluded_gpus

# What programs open the driver by. NVIDIA's directory of stubs has only the second name.
DRIVER_NAMES = "libcuda.so.1", "libcuda.so"


def check_cuda_release(context: DoctorContext) -> Iterator[Finding]:
    """Yield whether the CUDA in use suits the given driver and GPUs. Nothing is loaded."""
    hardware, nodes = context.resolver.hardware, context.request.nodes
    if hardware.driver:
        age = judge_age(context, None, hardware.driver)
        # A compat driver is the way out for someone who builds images and cannot upgrade nodes.
        may_help = age.status == "problem" and can_target_all(context.resolved.release, hardware)
        if may_help and any(node.is_for_a_data_centre for node in nodes):
            age = age.with_note("compat-would-help")
        yield age
    nvrtc = context.resolved.get("nvrtc")
    failure = nvrtc and judge_nvrtc(context, nvrtc, hardware)
    # Where a package without code for a GPU pins nvrtc, that package is the one cause.
    askers = context.installed.askers(nvrtc.package) if nvrtc else set()
    is_explained = any(
        list_excluded_gpus(context, package)
        or (package.name in askers and has_unusable_kernels(context, package))
        for package in context.asked
    )
    yield failure if failure and not is_explained else report("launch.elsewhere", "skipped")


def check_nodes(context: DoctorContext) -> Iterator[Finding]:
    """Yield where a node's processor does not run the image, or its driver does not know a GPU."""
    own = context.target.interpreter.arch
    # A new driver or GPU runs the CUDA that we know. Of a newer CUDA, nothing can be told.
    is_past_tables = any(package.program.cuda[:1] > RELEASES[-1][:1] for package in context.asked)
    if gpus := list_unknown_gpus(context.resolver.hardware):
        yield report("gpu.unknown", "skipped", reason=note_unknown_gpus(gpus))
    for node in context.request.nodes:
        if node.processor not in ("", own):
            yield report("processor.other", "problem", own=own, processor=node.processor)
        if node.branch and not node.hardware.driver:
            yield report(
                "driver.unknown",
                "warning" if is_past_tables else "skipped",
                branch=node.branch,
                newest=RELEASES[-1],
                date=LAST_CHECKED,
            )
        for gpu in node.gpus if node.branch else ():
            first, last = branches_for(gpu.architecture)
            if first and node.branch < first:
                yield report("gpu.needs-newer-driver", "problem", gpu=gpu, branch=first)
            elif last and node.branch > last:
                yield report("gpu.needs-older-driver", "problem", gpu=gpu, branch=last)


def find_image_driver(target: Target, name: str = DRIVER_NAMES[0]) -> str:
    """Return the real path of the file that programs would get in place of a node's driver, or "".

    The driver of the machine that we run on does not travel with the image. That one lies in the
    system's own directories, or has the version of the running kernel module.
    """
    if target.windows or not (link := target.loader.find(name, None)):
        return ""
    real, module = target.fs.real(link.path), target.hardware.kernel_module
    system = [*target.loader.paths.defaults, target.fs.at(WSL_DRIVER)]
    is_in_the_system = target.fs.real(os.path.dirname(link.path)) in map(target.fs.real, system)
    is_the_machines = is_in_the_system or (module and real.endswith(module))
    is_a_toolkits = PurePath(real).parent.name in ("stubs", "compat")
    return real if is_a_toolkits or not is_the_machines else ""


def check_image_driver(context: DoctorContext) -> Iterator[Finding]:
    """Yield whether a driver library on the image's own loader path works on each node."""
    reals = [find_image_driver(context.target, name) for name in DRIVER_NAMES]
    for copy in context.copies(DRIVER):
        if copy.real_path in reals:
            findings = [_judge_image_driver(context, copy, node) for node in context.request.nodes]
            is_needed = any(finding.status == "ok" for finding in findings)
            fixes = [] if is_needed else [stop_using(context.target, copy)]
            yield from (finding.with_fixes(fixes) for finding in findings)


def _judge_image_driver(context: DoctorContext, copy: Candidate, node: Node) -> Finding:
    facts: dict[str, Any] = {"copy": copy, "origin": copy.origin, "variable": copy.origin.variable}
    if fault := context.resolver.fault(copy):
        topic = "stub-driver" if fault.code == "stub" else "wrong-driver"
        return report(f"{topic}.in-image", "problem", cause=copy.directory, fault=fault, **facts)
    version = abi_of(os.path.basename(copy.real_path))
    is_accepted = node.accepts_driver(version)
    if is_accepted is None:
        return report("image-driver.unknown", "skipped", **facts)
    if is_accepted:
        return report("image-driver.counts", "ok", **facts)
    kind = "older" if is_older(version, parse_version(node.driver)) else "refused"
    return report(f"wrong-driver.{kind}", "problem", driver=node.driver, **facts)


def check_for_packages(context: DoctorContext) -> Iterator[Finding]:
    """Yield a finding if nothing here uses CUDA, since a gate on the wrong Python must not pass."""
    target = context.target
    if context.packages:
        return
    others = [] if context.request.lock else _list_other_environments(target)
    # A program of the user's own may be what uses NVIDIA's wheels.
    is_suspect = others or not target.distributions.wheel_majors()
    finding = report("no-packages.found", "warning" if is_suspect else "skipped")
    yield finding.with_note("other-environment", venv=others[0]) if others else finding


def _list_other_environments(target: Target) -> list[str]:
    """Return each .venv in, above or just below the current directory, but the examined one."""
    here, fs = PurePath(absolute(".")), target.fs
    directories = [here, *here.parents, *(here / name for name in sorted(fs.names(str(here))))]
    venvs = [str(directory / ".venv") for directory in directories]
    examined = list(map(fs.real, target.interpreter.prefixes))
    return [venv for venv in venvs if fs.is_directory(venv) and fs.real(venv) not in examined]


def check_host_toolkit(context: DoctorContext) -> Iterator[Finding]:
    """Yield which answers for another machine rest on files outside this environment."""
    used = {
        package.name: [outcome.copy for outcome in package.outcomes] for package in context.asked
    }
    for name, copies in (used or {"": list(map(context.resolved.chosen.get, JIT))}).items():
        outside = [
            copy
            for copy in filter(None, copies)
            if not (copy.in_wheel or copy.origin.own or copy.artifact.is_part_of_driver)
            and not context.advice.is_in_the_environment(copy.directory)
        ]
        if outside:
            libraries = list(dict.fromkeys(copy.artifact.name for copy in outside))
            roots = list(dict.fromkeys(copy.install or copy.directory for copy in outside))
            kind = "host-toolkit.verdict" if name else "host-toolkit.choice"
            yield report(kind, "skipped", name=name, roots=roots, libraries=libraries)
