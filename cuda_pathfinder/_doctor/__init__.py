"""`doctor`'s examination. This process opens no CUDA library that a child has not survived."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from .._errors import ConfigError
from .._finder import Finder
from .._shells import default_shell
from .._survey import Survey
from . import consumers, driver, layout, wheels
from .case import Case, Check
from .sandbox import Sandbox
from .trials import Trials

__all__ = ["Check", "examine"]

STATIC_CHECKS = (layout.release, layout.broken_files, layout.clashes, layout.families, layout.variables, driver.files)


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

        def sandbox(*modules: str) -> Sandbox:
            return stack.enter_context(closing(Sandbox(finder.machine(), timeout, modules)))

        scout, errors = sandbox(), {}
        for module in modules:
            progress(f"importing {module}")
            if error := scout.run("import_it", module).get("error"):
                errors[module] = error
            else:
                import_here(module)
        imported = [module for module in modules if module not in errors]
        try:
            search = finder.search()
            search.ask_driver = lambda copy: tuple(scout.run("driver_release", copy.file).get("release", ()))
            case = Case(Survey(search), progress)
        except ConfigError as wrong:
            return [layout.wrong_setting(str(wrong), default_shell(finder.machine()))]

        checks = [check for find in STATIC_CHECKS for check in find(case)]
        checks += [consumers.failed_import(case, f"import:{name}", name, text) for name, text in errors.items()]
        checks += layout.mapped(case) if imported else []
        checks += consumers.requirements(case)
        slow: tuple[Iterable[Check], ...] = (
            Trials(case, sandbox(*imported)).run(),
            consumers.imports(case, sandbox()),
            wheels.check(case),
        )
        for found in pool.map(lambda findings: list(findings), slow):
            checks += found
    return list(dict.fromkeys(checks))
