"""The checks. Each is a function from the context to findings, and has its place in `CHECKS`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase

from ..context import OF_THE_DRIVER, DoctorContext, Finding
from . import (
    bitsandbytes,
    build_tools,
    calling_process,
    cpu_builds,
    cudnn,
    driver,
    imports,
    kernels,
    layout,
    majors,
    named,
    needs,
    nvcc,
    opened,
    requirements,
    system_libraries,
    torch_extensions,
    trials,
    wheels,
)

Check = Callable[[DoctorContext], Iterable[Finding]]


def _package_by_package(*checks: Check) -> Check:
    """Return a check that runs several, and keeps the findings of each package together."""

    def run(context: DoctorContext) -> Iterator[Finding]:
        for package in context.asked:
            for check in checks:
                yield from check(context.for_package(package))

    return run


def _side_by_side(first: Check, second: Check) -> Check:
    """Return a check that runs two at once, each of which waits for a child of its own."""

    def run(context: DoctorContext) -> Iterator[Finding]:
        if context.runner:
            later = context.runner.start(second(context))
            yield from first(context)
            yield from later.result()

    return run


# The findings are shown in this order, and those of equal urgency enter the plan in it.
CHECKS: tuple[Check, ...] = (
    majors.check_majors,
    layout.check_release,
    _package_by_package(
        kernels.check_kernels,
        cpu_builds.check_cpu_builds,
        needs.check_needs,
        needs.check_other_finder,
    ),
    needs.check_optional_needs,
    torch_extensions.check_torch_extensions,
    opened.check_opened,
    bitsandbytes.check_bitsandbytes,
    layout.check_broken_files,
    layout.check_conflicts,
    layout.check_families,
    layout.check_stray_parts,
    cudnn.check_foreign_parts,
    build_tools.check_build_nvcc,
    build_tools.check_triton_tools,
    layout.check_variables,
    layout.check_loader_cache,
    driver.check_driver_files,
    requirements.check_requirements,
    driver.check_other_machine,
    driver.check_host_toolkit,
    trials.try_essentials,
    _side_by_side(trials.try_other_libraries, nvcc.try_nvcc),
    named.check_named_libraries,
    wheels.check_wheels,  # it looks closer at the wheels that the checks above blame
    wheels.check_own_binaries,
    system_libraries.check_system_libraries,  # it waits for the imports, and reads their errors
    imports.check_imports,  # it takes its explanations from the checks above
    imports.check_computations,
    imports.check_first_imports,
    calling_process.check_restart,
)
# The findings with these ids are shown even where only some packages are asked about.
ABOUT_EVERY_PACKAGE = ("settings", *OF_THE_DRIVER)


def run_checks(context: DoctorContext) -> list[Finding]:
    """Return the findings that the request asks for, each once.

    Where the package that decides the major is the odd one, the rest is judged for the major that
    it will be swapped for.
    """
    context = context.for_major(majors.find_next_major(context))
    for check in CHECKS:
        for finding in check(context):
            context.findings.append(finding)
    wanted = [finding for finding in context.findings if _is_asked_for(context, finding)]
    return list({(each.id, each.status, each.message): each for each in wanted}.values())


def _is_asked_for(context: DoctorContext, finding: Finding) -> bool:
    patterns = " ".join(context.request.ignore).replace(",", " ").split()
    if any(fnmatchcase(finding.id, pattern) for pattern in patterns):
        return False
    if not context.named or finding.is_always_shown or finding.id in ABOUT_EVERY_PACKAGE:
        return True
    return any(context.is_about(finding, package) for package in context.asked)
