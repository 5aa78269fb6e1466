"""Checks that what each installed package requires of CUDA's packages is installed."""

from __future__ import annotations

from collections.abc import Iterator

from cuda_pathfinder._catalog.packages import major_of_wheel
from cuda_pathfinder._tool.fix.safety.installed import Demand
from cuda_pathfinder._tool.fix.specifiers import is_below
from cuda_pathfinder._tool.wheel_names import major_by_name
from cuda_pathfinder.integrations.metadata import metadata_of

from ..context import DoctorContext
from ..finding import Finding, problem_if, report

CUDA_DISTRIBUTIONS = ("nvidia-", "cuda-", "cutensor", "cuquantum", "cupy-cuda", "jax-cuda")


def check_requirements(context: DoctorContext) -> Iterator[Finding]:
    """Yield a finding for each unmet requirement, so that a hopeless one holds up no other."""
    installed = context.installed
    for name in sorted(installed.required):
        is_stood_in_for = name == "cuda-pathfinder" and context.target.interpreter.has_hooks
        if is_stood_in_for or not (name.startswith(CUDA_DISTRIBUTIONS) or major_by_name(name)):
            continue
        demands = installed.demands(name)
        if name in installed.by_name:
            askers = {demand.needed_by for demand in demands}
            for demand in installed.demands_of_extras(name):
                # An extra that nobody has asked for still tells what is too old for its package.
                is_too_old = is_below(demand.specifier, installed.by_name[name].version)
                is_its_plugin = name.startswith(f"{demand.needed_by.name}-")
                if demand.needed_by not in askers and (
                    is_too_old or is_its_plugin or installed.is_asked_for(demand)
                ):
                    demands.append(demand)
        for demand in demands:
            # The search itself tells whether NVIDIA's libraries have what they link to.
            is_of_a_library = major_of_wheel(demand.needed_by.name, demand.needed_by.version)
            if not (is_of_a_library or installed.has(name, demand.specifier)):
                yield from _report_unmet(context, demand)


def _report_unmet(context: DoctorContext, demand: Demand) -> Iterator[Finding]:
    name, needed_by = demand.requirement.name, demand.needed_by
    there, package = context.installed.by_name.get(name), context.package_of(needed_by.name)
    if not there and _is_supplied_otherwise(context, demand):
        return
    if demand.extra and package and not package.program.groups:  # a build for the CPU
        return
    is_serious = not demand.extra or package is None or package.needs_wheel(name)
    finding = report(
        "requirements.other-version" if there else "requirements.not-installed",
        problem_if(is_serious and not (there and package and package.has_worked)),
        needed_by.name,
        package=package.name if package else needed_by.name,
        needed_by=f"{needed_by.name} {needed_by.version}",
        requirement=str(demand.requirement),
        found=there.version if there else "",
    )
    if demand.extra:
        finding = finding.with_note("by-extra", extra=demand.extra)
    fix = context.install_package(name, demand.specifier, demand.requirement.extras)
    yield finding.with_fixes([fix], is_ok_if_pinned=not is_serious)


def _is_supplied_otherwise(context: DoctorContext, demand: Demand) -> bool:
    """Return whether conda, whose libraries have no dist-info, or a toolkit stands in for it."""
    if context.advice.uses_conda or metadata_of(context.target).is_from_conda(demand.needed_by):
        return True
    package = context.package_of(demand.needed_by.name)
    if not (package and demand.requirement.name.startswith(("nvidia-", "cuda-toolkit"))):
        return False
    libraries = [
        outcome for outcome in package.usual_outcomes if not outcome.need.artifact.is_part_of_driver
    ]
    return bool(libraries) and all(
        outcome.is_fine and outcome.default and not outcome.default.in_wheel
        for outcome in libraries
    )
