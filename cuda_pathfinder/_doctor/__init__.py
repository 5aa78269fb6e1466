"""`doctor`'s examination. This process opens no CUDA library that a child has not survived."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from .._errors import ConfigError
from .._finder import Finder
from .._report.shells import default_shell
from .._search.candidate import Candidate
from .._survey import Survey
from .._versions import Version
from . import consumers, driver, layout, wheels
from .case import Case, Check
from .sandbox import Sandbox
from .trials import Trials

__all__ = ["Check", "examine"]

STATIC_CHECKS = (
    layout.release,
    layout.broken_files,
    layout.clashes,
    layout.families,
    layout.variables,
    driver.files,
)


def examine(
    finder: Finder,
    modules: Sequence[str],
    import_here: Callable[[str], None],
    timeout: float,
    progress: Callable[[str], None],
) -> list[Check]:
    with ExitStack() as stack:
        # Leaving kills the children first, so that an interrupt does not wait for a thread that waits for one.
        pool = stack.enter_context(ThreadPoolExecutor())

        def sandbox(*preamble: tuple[str, object]) -> Sandbox:
            return stack.enter_context(closing(Sandbox(finder.machine(), timeout, preamble)))

        scout, errors = sandbox(), {}
        for module in modules:
            progress(f"importing {module}")
            if error := scout.run("import_it", module).get("error"):
                errors[module] = error
            else:
                import_here(module)
        imported = [("import_it", module) for module in modules if module not in errors]
        # Where the driver's word decides the major, a driver that crashes would take every load down with it.
        told: list[tuple[str, object]] = []

        def ask_driver(copy: Candidate) -> Version:
            release = tuple(scout.run("driver_release", copy.file).get("release", ()))
            told[:] = [("assume_driver", release)]
            return release

        try:
            finder.ask_driver = ask_driver
            case = Case(Survey(finder.search()), progress)
        except ConfigError as wrong:
            return [layout.wrong_setting(str(wrong), default_shell(finder.machine()))]

        checks = [check for find in STATIC_CHECKS for check in find(case)]
        checks += [
            consumers.failed_import(case, f"import:{name}", name, text)
            for name, text in errors.items()
        ]
        checks += layout.mapped(case) if imported else []
        checks += consumers.requirements(case)
        slow: tuple[Iterable[Check], ...] = (
            Trials(case, sandbox(*told, *imported)).run(),
            consumers.imports(case, sandbox(*told)),
            wheels.check(case),
        )
        for found in pool.map(lambda findings: list(findings), slow):
            checks += found
    return list(dict.fromkeys(checks))
