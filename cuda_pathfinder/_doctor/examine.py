"""Runs the checks: those that only look, and side by side, those that try things in a child."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from .._errors import ConfigError
from .._finder import Finder
from .._report.survey import Survey
from . import consumers, driver, layout, mapped, wheels
from .case import Case, Check
from .probe import SandboxedProbe
from .sandbox import Sandbox
from .trials import Trials

STATIC_CHECKS = (
    layout.release,
    layout.broken_files,
    layout.clashes,
    layout.families,
    layout.variables,
    driver.files,
)

Preamble = list[tuple[str, object]]


def examine(
    finder: Finder,
    modules: Sequence[str],
    import_here: Callable[[str], None],
    timeout: float,
    progress: Callable[[str], None],
) -> list[Check]:
    with ExitStack() as stack:
        # Leaving kills the children first, so that an interrupt does not wait for them.
        pool = stack.enter_context(ThreadPoolExecutor())

        def sandbox(preamble: Preamble) -> Sandbox:
            return stack.enter_context(closing(Sandbox(finder.machine(), timeout, preamble)))

        scout, failures = sandbox([]), {}
        imported: Preamble = []
        for module in modules:
            progress(f"importing {module}")
            answer = scout.run("import_it", module)
            if "error" in answer:
                failures[module] = answer
            else:
                import_here(module)
                imported.append(("import_it", module))

        finder.probe = probe = SandboxedProbe(scout)
        try:
            inventory = finder.look()
            case = Case(Survey(inventory, finder.chooser(inventory)), progress)
        except ConfigError as error:
            return [layout.wrong_setting(error)]

        checks = [check for find in STATIC_CHECKS for check in find(case)]
        for module, answer in failures.items():
            checks.append(consumers.failed_import(case, f"import:{module}", module, answer))
        if imported:
            checks += mapped.check(case)
        checks += consumers.requirements(case)
        slow: tuple[Iterable[Check], ...] = (
            Trials(case, sandbox(probe.told + imported)).run(),
            consumers.imports(case, sandbox(probe.told)),
            wheels.check(case),
        )
        for found in pool.map(lambda findings: list(findings), slow):
            checks += found
    return list({check[:3]: check for check in checks}.values())
