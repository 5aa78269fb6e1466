"""Fixes as commands for the tools that manage an environment. Each tool has a file here.

The commands come in an order in which any of them may fail. New packages are installed first, and
only then are the old ones removed, without the files that both have. So either the old build or
the new one can be imported at every point, and nothing needs an index after the first removal.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from cuda_pathfinder._target import Target
from cuda_pathfinder._tool.hardware.devices import Devices

from ..availability import may_share_files
from ..fixes import Fix, names_in
from . import own_package, shells
from .conda import Conda
from .pdm import Pdm
from .pip import Pip
from .pixi import Pixi
from .poetry import Poetry
from .project import ProjectTool
from .remarks import REMARKS
from .script import PlanStep, write_line, write_script
from .summary import summarise
from .tool import Command, python_of, start_module
from .uv import Uv, UvProject

# A fix goes to the first of these that is in use and handles it.
TOOLS = (Pixi, UvProject, Poetry, Pdm, Conda, Uv, Pip)


class Installer:
    """Writes fixes as commands for one environment. Each command names that environment.

    `name` is the main tool's name for programs, such as "uv", and `title` is for people.
    """

    def __init__(self, target: Target) -> None:
        self._target = target
        self.shell = shells.default_shell(target)
        in_use = [tool for kind in TOOLS if (tool := kind(target)).is_in_use()]
        projects = [tool for tool in in_use if isinstance(tool, ProjectTool)]
        self._others = [tool for tool in in_use if tool not in projects]
        self.project = min(projects, key=lambda project: project.distance, default=None)
        self._tools = list(filter(None, (self.project, *self._others)))
        # conda can install under any Python, but is the main tool only in its own environment.
        conda_prefix = target.distributions.conda_prefix
        self._main = next(t for t in self._tools if t.name != "conda" or t.prefix == conda_prefix)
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
        lacks_us = any(fix.ours for fix in known) and not own_package.is_installed(self._target)
        if lacks_us and not own_package.describe_obstacle(self._target):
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
            notes.append(f"If {self.name} rebuilds the environment, repeat `enable`.")
        return PlanStep(
            commands,
            list(summarise(self._target, fixes)),
            list(dict.fromkeys(notes)),
            needs_root=any(fix.needs_root for fix in fixes),
            needs_reboot=any(fix.needs_reboot for fix in fixes),
        )

    def _spell_packages(self, fixes: Sequence[Fix]) -> list[Command]:
        """Return the commands that supply packages, and then those that remove others."""
        project, by_hand = self.project, []
        if project and (by_hand := list(project.describe_edits_by_hand(fixes))):
            fixes = [fix for fix in fixes if not project.is_an_edit(fix)]
        removed = names_in(fixes, "remove")
        supplying: list[Command] = []
        for fix in _merge_installs([fix for fix in fixes if fix.action != "remove"]):
            # Files that another build has overwritten are still whole in the installer's cache.
            is_overwritten = _has_shared_files(names_in([fix], "reinstall"), removed)
            fix = replace(fix, from_cache=is_overwritten)
            supplying += next(tool for tool in self._tools if tool.handles(fix)).spell(fix)
        # What sets a tool up, such as `ensurepip`, is not done again for the removals.
        removing = [
            command
            for command in self._remove(fixes)
            if command.comes_last or command not in supplying
        ]
        commands = [*_join(supplying), *self._keep_shared_files(fixes), *_join(removing)]
        commands = own_package.add_packing(self._target, commands)
        if commands and self._main.is_virtual() and own_package.find_read_only_site(self._target):
            commands = [command._replace(remark=REMARKS["read-only"]) for command in commands]
        return [*_join(by_hand), *commands]

    def _keep_shared_files(self, fixes: Sequence[Fix]) -> list[Command]:
        """Return the command that keeps the removals from deleting another build's files."""
        removed, installed = names_in(fixes, "remove"), self._target.distributions.by_name
        staying = [*installed.keys() - removed, *names_in(fixes, "install")]
        staying += [name for fix in fixes for name in fix.brings]
        leaving = [installed[name] for name in dict.fromkeys(removed) if name in installed]
        sharing = [old.dist_info for old in leaving if _has_shared_files([old.name], staying)]
        return [Command((*start_module(self._target, "keep_shared"), *sharing))] if sharing else []

    def _remove(self, fixes: Sequence[Fix]) -> Iterator[Command]:
        """Yield the edits of the manifest, which may fail, and only then what deletes files."""
        project, removals = self.project, [fix for fix in fixes if fix.action == "remove"]
        for fix in removals:
            yield from project.spell(fix) if project and project.handles(fix) else ()
        if not isinstance(project, Pixi):  # whose `remove` also deletes the files
            for fix in removals:
                yield from next(tool for tool in self._others if tool.handles(fix)).spell(fix)

    def _spell_other(self, fix: Fix) -> Command:
        if fix.variable:
            value = shells.quote(self.shell, fix.value)
            return Command(for_the_shell=shells.spell(self.shell, fix.action, fix.variable, value))
        words = self._list_words(fix)
        if fix.action == "evaluate":
            text = shells.command(self.shell, words)
            return Command(for_the_shell=shells.spell(self.shell, "evaluate", value=text))
        if fix.needs_root and (fix.on_the_host or not Devices(self._target).lacks_sudo):
            words = "sudo", *words
        return Command(words, remark=REMARKS["on-the-host"] if fix.on_the_host else "")

    def _list_words(self, fix: Fix) -> tuple[str, ...]:
        """Return a fix's command. Ours run in our own Python if we cannot be installed there."""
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
    reinstall = Fix(
        "reinstall", tuple(wanted for fix in damaged for wanted in fix.packages), "conda"
    )
    install = Fix(
        "install",
        tuple(replace(wanted, index=fix.index) for fix in wheels for wanted in fix.packages),
        brings=tuple(name for fix in wheels for name in fix.brings),
        keeps=tuple(held for fix in wheels for held in fix.keeps),
    )
    # The install comes last, since it may replace a wheel that another fix reinstalls.
    return [fix for fix in (reinstall, *others, install) if fix.packages]


def _has_shared_files(names: Sequence[str], others: Sequence[str]) -> bool:
    return any(may_share_files(name, other) for name in names for other in others)


def _join(commands: Iterable[Command]) -> list[Command]:
    """Return the commands, with those that differ only in their packages made into one."""
    joined: dict[Command, dict[str, None]] = {}
    for command in commands:
        bare = command._replace(packages=())
        if command.comes_last:
            joined.pop(bare, None)
        joined.setdefault(bare, {}).update(dict.fromkeys(command.packages))
    return [command._replace(packages=tuple(packages)) for command, packages in joined.items()]
