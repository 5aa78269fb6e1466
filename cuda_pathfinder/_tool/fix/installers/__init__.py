"""Fixes as commands for the tools that manage an environment. Each tool has a file here.

The commands come in an order in which any of them may fail. Packages are installed first, and
only then are those that they replace removed. Since that takes away the files which both have,
the new ones are then installed again, from what the tool has just fetched.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from cuda_pathfinder._catalog.packages import major_by_name
from cuda_pathfinder._model import replace
from cuda_pathfinder._target import Target
from cuda_pathfinder._tool.hardware.devices import Devices

from ..availability import rivals_of, stem_of
from ..fixes import Fix, names_in
from . import own_package, shells
from .conda import Conda
from .pdm import Pdm
from .pip import Pip
from .pixi import Pixi
from .poetry import Poetry
from .project import ProjectTool
from .script import PlanStep, write_line, write_script
from .summary import summarise
from .tool import Command, Tool, python_of
from .uv import Uv, UvProject

# A fix goes to the first of these that is in use and handles it.
TOOLS = (Pixi, UvProject, Poetry, Pdm, Conda, Uv, Pip)
READ_ONLY = "This environment is read-only. Where it is built, run:"
ON_THE_HOST = "On the host, and not in this container, run:"


class Installer:
    """An Installer writes fixes as commands for one environment, which each command names.

    `name` is the main tool's name for programs, such as "uv", and `title` is for people.
    Without `with_project`, the commands leave a project's manifest alone.
    """

    def __init__(self, target: Target, *, with_project: bool = True) -> None:
        self._target = target
        self.shell = shells.default_shell(target)
        in_use = [tool for kind in TOOLS if (tool := kind(target)).is_in_use()]
        projects = [tool for tool in in_use if isinstance(tool, ProjectTool)]
        self._others = [tool for tool in in_use if tool not in projects]
        nearest = min(projects, key=lambda project: project.distance, default=None)
        self.project = nearest if with_project else None
        self._main = self.project or next(tool for tool in self._others if tool.is_main())
        self.name, self.title = self._main.name, self._main.title

    def project_distributions(self) -> tuple[str, ...]:
        """Return the installed names of the project and its members, if there is a project."""
        return self.project.manifest.distributions if self.project else ()

    def line(self, fixes: Iterable[Fix | None]) -> str | None:
        """Return one line to paste, or None if there is nothing to do."""
        return write_line(self.shell, self.list_steps(fixes)) or None

    def script(self, fixes: Iterable[Fix], *, is_annotated: bool = False) -> list[str]:
        """Return lines to paste. The annotated form, for people, says what each step changes."""
        return write_script(self.shell, self.list_steps(fixes), is_annotated)

    def list_steps(self, fixes: Iterable[Fix | None]) -> list[PlanStep]:
        """Return a step for each variable, one for the environment, and one for what needs root."""
        known = list(filter(None, fixes))
        if any(fix.ours for fix in known) and self._must_install_ourselves():
            known += own_package.install_ourselves(self._target)
        # Variables come first, since they may trip an installer's Python.
        groups = [[fix] for fix in known if fix.variable]
        groups.append([fix for fix in known if not (fix.variable or fix.needs_root)])
        groups.append([fix for fix in known if fix.needs_root])
        steps = [self._make_step(group) for group in groups]
        return [step for step in steps if step.commands]

    def _make_step(self, fixes: Sequence[Fix]) -> PlanStep:
        commands = self._spell_packages([fix for fix in fixes if fix.packages])
        others = [fix for fix in fixes if not fix.packages]
        others.sort(key=lambda fix: (fix.needs_reboot, fix.action == "evaluate"))
        commands += _join(map(self._spell_other, others))
        notes = [fix.note for fix in fixes if fix.note]
        if self.project and any(fix.is_enable for fix in fixes):
            notes.append(self.project.warn_of_sync())
        return PlanStep(
            commands,
            list(summarise(self._target, fixes)),
            list(dict.fromkeys(notes)),
            needs_root=any(fix.needs_root for fix in fixes),
            needs_reboot=any(fix.needs_reboot for fix in fixes),
        )

    def _spell_packages(self, fixes: Sequence[Fix]) -> list[Command]:
        """Return the commands that supply packages, remove others, and restore what both had."""
        project, by_hand = self.project, []
        if project and (by_hand := list(project.describe_edits_by_hand(fixes))):
            fixes = [fix for fix in fixes if not project.is_an_edit(fix)]
        supplying: list[Command] = []
        removing = list(self._remove([fix for fix in fixes if fix.action == "remove"]))
        restoring: list[Command] = []
        for fix in _merge_installs([fix for fix in fixes if fix.action != "remove"]):
            tool, shared = self._find_tool(fix), _list_sharing(fix, fixes)
            fix = replace(fix, from_cache=fix.from_cache or bool(shared))
            supplying += tool.spell(fix)
            if shared and fix.action == "install" and not tool.removes_from_environment:
                removing += self._uninstall(Fix.of_names("remove", shared))
            if shared:
                restoring += tool.restore(fix, shared)
        commands = [*_join(supplying), *_join(removing), *_join(restoring)]
        if commands and self._main.is_virtual() and own_package.find_read_only_site(self._target):
            commands = [each._replace(remark=READ_ONLY) for each in commands]
        return [*_join(by_hand), *_drop_repeated_set_up(commands)]

    def _find_tool(self, fix: Fix) -> Tool:
        return next(tool for tool in (self.project, *self._others) if tool and tool.handles(fix))

    def _remove(self, fixes: Sequence[Fix]) -> Iterator[Command]:
        """Yield the edits of the manifest, which may fail, and only then what deletes files."""
        project = self.project
        if project:
            for fix in filter(project.handles, fixes):
                yield from project.spell(fix)
        if not (project and project.removes_from_environment):
            for fix in fixes:
                yield from self._uninstall(fix)

    def _uninstall(self, fix: Fix) -> Iterator[Command]:
        """Yield the commands that take packages out of the environment, and not the manifest."""
        return next(tool for tool in self._others if tool.handles(fix)).spell(fix)

    def _spell_other(self, fix: Fix) -> Command:
        if fix.action == "set":
            return Command(for_the_shell=shells.assign(self.shell, fix.variable, fix.value))
        if fix.action == "unset":
            return Command(for_the_shell=shells.unset(self.shell, fix.variable))
        words = self._list_words(fix)
        if fix.action == "evaluate":
            text = shells.command(self.shell, words)
            return Command(for_the_shell=shells.evaluate(self.shell, text))
        if fix.needs_root and (fix.on_the_host or not Devices(self._target).lacks_sudo):
            words = "sudo", *words
        return Command(words, remark=ON_THE_HOST if fix.on_the_host else "")

    def _must_install_ourselves(self) -> bool:
        target = self._target
        return not (own_package.is_installed(target) or own_package.describe_obstacle(target))

    def _list_words(self, fix: Fix) -> tuple[str, ...]:
        """Return a fix's command. One of ours runs from outside where we cannot be installed."""
        python, outside = python_of(self._target), self._target.interpreter.examined_from
        if not fix.ours:
            return fix.command
        if outside and own_package.describe_obstacle(self._target):
            return outside.command(), "-m", "cuda_pathfinder", *fix.command, "--python", python
        return python, "-m", "cuda_pathfinder", *fix.command


def _merge_installs(fixes: Sequence[Fix]) -> list[Fix]:
    """Return the fixes with the wheels' installs as one, and conda's reinstalls as another."""
    wheels = [fix for fix in fixes if fix.action == "install" and fix.source == "pip"]
    damaged = [fix for fix in fixes if fix.action == "reinstall" and fix.source == "conda"]
    others = [fix for fix in fixes if fix not in (*wheels, *damaged)]
    if damaged:
        all_damaged = tuple(each for fix in damaged for each in fix.packages)
        others.insert(0, Fix("reinstall", all_damaged, "conda"))
    if not wheels:
        return others
    packages = [replace(each, index=fix.index) for fix in wheels for each in fix.packages]
    brings = [name for fix in wheels for name in fix.brings]
    keeps = [each for fix in wheels for each in fix.keeps]
    # It comes last, since it may replace a wheel that another fix reinstalls.
    return [*others, Fix("install", tuple(packages), brings=tuple(brings), keeps=tuple(keeps))]


def _list_sharing(fix: Fix, fixes: Sequence[Fix]) -> list[str]:
    """Return the wheels of a fix that may lose files by the removals among all the fixes."""

    def may_share(name: str, other: str) -> bool:
        if major_by_name(name):
            return other in rivals_of(name)
        return name != other and stem_of(name) == stem_of(other)

    named, removed = names_in([fix], fix.action), names_in(fixes, "remove")
    if fix.action == "install":  # a wheel that is there already has a fix of its own
        named = [name for name in named if name not in names_in(fixes, "reinstall")]
    supplied = dict.fromkeys([*named, *fix.brings])
    return [name for name in supplied if any(may_share(name, other) for other in removed)]


def _join(commands: Iterable[Command]) -> list[Command]:
    """Return the commands, with those that differ only in their packages made into one."""
    joined: dict[Command, dict[str, None]] = {}
    for command in commands:
        bare = command._replace(packages=())
        if command.comes_last:
            joined.pop(bare, None)
        joined.setdefault(bare, {}).update(dict.fromkeys(command.packages))
    return [command._replace(packages=tuple(packages)) for command, packages in joined.items()]


def _drop_repeated_set_up(commands: Sequence[Command]) -> list[Command]:
    return [
        each
        for position, each in enumerate(commands)
        if not (each.is_set_up and each in commands[:position])
    ]
