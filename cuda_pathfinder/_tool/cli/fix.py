"""`doctor --fix`: asks, carries the plan out, examines again, and goes back if that did harm."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from cuda_pathfinder._errors import PathfinderError
from cuda_pathfinder._target.distributions import normalise
from cuda_pathfinder._tool.doctor.context import Request
from cuda_pathfinder._tool.doctor.diagnosis import Diagnosis
from cuda_pathfinder._tool.doctor.finding import OF_THE_DRIVER
from cuda_pathfinder._tool.fix.availability import stem_of
from cuda_pathfinder._tool.fix.fixes import Fix, names_in
from cuda_pathfinder._tool.fix.installers.pip import Pip
from cuda_pathfinder._tool.fix.installers.script import PlanStep, write_command, write_script
from cuda_pathfinder._tool.fix.installers.tool import Command
from cuda_pathfinder._tool.fix.safety.installed import Installed
from cuda_pathfinder._tool.fix.snapshot import Snapshot

from . import default_python
from .doctor import has_failed, make_request, run_examination
from .doctor_text import print_text
from .examined import OtherEnvironment
from .terminal import complain, flush, say, say_paragraph

MOST_ROUNDS = 3
# How the dry runs of uv and of pip name what they would install.
UV_WOULD_INSTALL = re.compile(r"(?m)^ \+ ([\w.-]+)==(\S+)")
PIP_WOULD_INSTALL = re.compile(r"(?m)^Would install (\S+-\d.*)")


class Stopped(Exception):
    """The work cannot go on. The exception holds the reason."""


def fix(options: Namespace) -> int:
    """Run `doctor --fix`, and return its exit status."""
    request = make_request(options)
    is_this_python = options.python is None and not default_python.is_tool_environment()
    # This process keeps what it has read and loaded, so each examination is of a new one.
    python = sys.executable if is_this_python else options.python
    with closing(OtherEnvironment(python, options.timeout)) as environment:
        return Fixer(environment, options, request).work()


class Fixer:
    """A Fixer runs the commands of a plan that need neither root nor the user's shell."""

    def __init__(self, environment: OtherEnvironment, options: Namespace, request: Request) -> None:
        self._environment, self._options, self._request = environment, options, request
        self._python = environment.launcher()
        self._environ = dict(default_python.read_users_environ())
        self._snapshot = Snapshot(environment.target())
        self._is_external = Pip(environment.target()).has_external_marker()
        self._diagnosis = self._examine(request, is_shown=True)
        self._shell = self._diagnosis.installer.shell
        self._done: list[Fix] = []  # the plans that have been started
        self._changing: set[str] = set()  # the wheels that they are expected to change
        self._dependents: list[str] = []
        self._problems: dict[str, set[str]] = {}  # those from before
        self._backup = ""

    def work(self) -> int:
        """Work until no command is left to run, and return the exit status."""
        try:
            is_finished = self._run_plans()
            if self._done and (harm := self._find_harm()):
                self._go_back(harm)
                return 1
        except KeyboardInterrupt:
            if self._done:
                self._show_way_back()
            raise
        except PathfinderError as error:
            if not self._done:
                raise
            self._go_back(f"the environment cannot be examined after the fix ({error})")
            return 1
        if not is_finished:
            return 1
        self._list_steps_left()
        return int(has_failed(self._diagnosis, self._options.strict))

    def _run_plans(self) -> bool:
        """Run each round's commands, and return False if something has stopped that."""
        try:
            self._run_rounds()
        except Stopped as reason:
            _tell(f"{reason}" if self._done else f"{reason}. Nothing was changed")
            if self._done:
                self._diagnosis = self._examine(self._request)
            return False
        return True

    def _run_rounds(self) -> None:
        earlier: list[list[Command]] = []
        while len(earlier) < MOST_ROUNDS:
            plan = self._diagnosis.plan
            commands = self._list_commands(plan)
            if not commands or commands in earlier:
                return
            earlier.append(commands)
            self._ask(commands)
            self._set_variables(plan)
            planned = self._try_dry_runs(plan, commands)
            if not self._done:
                self._record_what_works(plan, planned)
            self._done += plan
            self._changing.update(planned, names_in(plan, "install", "remove"))
            self._changing.update(name for fix in plan for name in fix.brings)
            self._show_way_back()
            for command in commands:
                if not self._run(command):
                    raise Stopped("that command failed, so the rest were not run")
            say_paragraph(["Examining again"])
            self._diagnosis = self._examine(self._request, is_shown=True)

    def _examine(self, request: Request, *, is_shown: bool = False) -> Diagnosis:
        with closing(OtherEnvironment(self._python, self._options.timeout)) as environment:
            if self._options.stand_in:
                environment.activate()
            diagnosis = run_examination(environment, request)
            if is_shown:
                print_text(diagnosis, environment, self._options.verbose)
        return diagnosis

    # Before a change

    def _may_run(self, step: PlanStep, command: Command) -> bool:
        is_for_the_user = step.needs_root or command.remark or command.for_the_shell
        return not (is_for_the_user or self._is_external)

    def _list_commands(self, plan: Sequence[Fix]) -> list[Command]:
        steps = self._diagnosis.installer.list_steps(plan)
        return [each for step in steps for each in step.commands if self._may_run(step, each)]

    def _ask(self, commands: Sequence[Command]) -> None:
        self._show_steps("--fix will run:", [PlanStep(commands)])
        if self._options.yes:
            return
        if not (sys.stdin and sys.stdin.isatty()):
            raise Stopped("there is no terminal to ask on. Add --yes to run these commands")
        flush()
        print("Run them? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise Stopped("the answer was no")

    def _set_variables(self, plan: Sequence[Fix]) -> None:
        """Give the installer the plan's variables, since the old values may trip its Python."""
        for fix in plan:
            if fix.action == "set":
                self._environ[fix.variable] = fix.value
            elif fix.action == "unset":
                self._environ.pop(fix.variable, None)

    def _try_dry_runs(self, plan: Sequence[Fix], commands: Sequence[Command]) -> dict[str, str]:
        """Return the versions that the installer would install, or stop if that is unsafe."""
        planned: dict[str, str] = {}
        for command in commands:
            if not command.has_dry_run:
                continue
            output: list[str] = []
            if not self._run(command._replace(words=(*command.words, "--dry-run")), output):
                raise Stopped("the installer's dry run failed")
            planned.update(_read_dry_run("\n".join(output)))
        installed = Installed(self._environment.target())
        if broken := installed.find_broken_by(planned, names_in(plan, "remove")):
            name = broken.requirement.name
            raise Stopped(f"the installer would install {name} {planned[name]}, but {broken}")
        return planned

    def _record_what_works(self, plan: Sequence[Fix], planned: Collection[str]) -> None:
        """Try every package that uses CUDA, and every other that requires one that changes."""
        installed = Installed(self._environment.target())
        changing = {*planned, *names_in(plan, "install", "remove")}
        askers = {each.needed_by.name for name in changing for each in installed.demands(name)}
        judged = {verdict.name for verdict in self._diagnosis.verdicts}
        self._dependents = sorted(askers - changing - judged)
        self._problems = self._list_problems()

    def _list_problems(self) -> dict[str, set[str]]:
        """Return the ids of the problems of each package that is watched, by the package's name."""
        whole = self._request._replace(packages=(), ignore=())
        diagnoses = [self._diagnosis if whole == self._request else self._examine(whole)]
        installed = self._environment.target().distributions.by_name
        if dependents := [name for name in self._dependents if name in installed]:
            diagnoses.append(self._examine(whole._replace(packages=dependents)))
        return {
            verdict.name: {each.id for each in verdict.findings if each.status == "problem"}
            for diagnosis in diagnoses
            for verdict in diagnosis.verdicts
        }

    def _show_way_back(self) -> None:
        if not self._backup:
            self._backup = tempfile.mkdtemp(prefix="before-doctor-fix-")
            pins = "".join(f"{pin}\n" for pin in self._snapshot.pins.values())
            Path(self._backup, "requirements.txt").write_text(pins, "utf-8")
        commands = self._list_disable()
        for number, (path, data) in enumerate(self._snapshot.files.items()):
            copy = Path(self._backup, f"{number}-{os.path.basename(path)}")
            copy.write_bytes(data)
            commands.append(Command(("cp", str(copy), path)))
        commands += self._snapshot.list_syncs(self._done)
        commands += self._snapshot.list_reinstalls(self._environment.target(), self._changing)
        where = os.path.join(self._backup, "requirements.txt")
        say_paragraph([f"The versions from before are listed in {where}"])
        if commands:
            self._show_steps("To go back by hand, run:", [PlanStep(commands)])

    # After a change

    def _find_harm(self) -> str:
        """Return what worked before and does not now, or ""."""
        if harmed := _list_harmed(self._problems, self._list_problems()):
            return f"{', '.join(harmed)} worked before the fix, and not after it"
        now = self._environment.target()
        lost = self._snapshot.list_lost(now).difference(names_in(self._done, "remove"))
        if watched := sorted(lost.intersection(self._problems)):
            return f"the installer has removed {', '.join(watched)}"
        broken = self._snapshot.list_broken_requirements(now)
        return f"{broken[0]}, which the fix has broken" if broken else ""

    def _go_back(self, harm: str) -> None:
        _tell(f"{harm}. Going back")
        snapshot, look = self._snapshot, self._environment.target
        for path, data in snapshot.files.items():
            Path(path).write_bytes(data)
        for command in *self._list_disable(), *snapshot.list_syncs(self._done):
            self._run(command)
        # The last of these removes what is new, so it must not follow a reinstall that has failed.
        is_whole = all(
            map(self._run, snapshot.list_reinstalls(look(), snapshot.list_changed(look())))
        )
        if is_whole and not snapshot.list_changed(look()):
            _tell(f"{harm}, so the environment was put back as it was")
        else:
            self._show_way_back()
            _tell(f"{harm}, and going back has failed. The commands above finish it")

    def _list_disable(self) -> list[Command]:
        if not any(fix.is_enable for fix in self._done):
            return []
        return [
            Command((sys.executable, "-m", "cuda_pathfinder", "disable", "--python", self._python))
        ]

    def _list_steps_left(self) -> None:
        left = []
        for step in self._diagnosis.installer.list_steps(self._diagnosis.plan):
            if commands := [each for each in step.commands if not self._may_run(step, each)]:
                left.append(step._replace(commands=commands, summary=()))
        if not left:
            return
        reason = "does not use root, change your shell or edit files"
        reason = "does not touch an externally managed Python" if self._is_external else reason
        self._show_steps(f"--fix {reason}, so these are left to you:", left)

    def _show_steps(self, heading: str, steps: Sequence[PlanStep]) -> None:
        lines = write_script(self._shell, steps, is_annotated=True)
        say_paragraph([heading, *(f"  {line}" for line in lines)])

    def _run(self, command: Command, output: list[str] | None = None) -> bool:
        """Run a command in view, and return whether it worked. `output` collects its lines."""
        say_paragraph([f"$ {write_command(self._shell, command)}"])
        flush()
        try:
            return _call([*command.words, *command.packages], self._environ, output) == 0
        except OSError as error:
            _tell(f"cannot run {command.words[0]}: {error.strerror}")
            return False


def _list_harmed(before: Mapping[str, set[str]], after: Mapping[str, set[str]]) -> list[str]:
    """Return the packages that no longer import, or that have their first problem.

    A package is compared with its earlier build, such as cupy-cuda13x with cupy-cuda12x. A new
    build for the GPU is not blamed for the driver's faults, which no installer causes.
    """
    earlier = {stem_of(name): name for name in before}
    harmed = []
    for name, problems in after.items():
        if old := earlier.get(stem_of(name)):
            stops_importing = f"import:{name}" in problems and f"import:{old}" not in before[old]
            if stops_importing or (problems.difference(OF_THE_DRIVER) and not before[old]):
                harmed.append(name)
    return harmed


def _tell(text: str) -> None:
    flush()  # so that it follows the report, where both streams go to one log
    complain(text)


def _call(words: Sequence[str], environ: Mapping[str, str], output: list[str] | None) -> int:
    if output is None:
        return subprocess.call(words, env=environ)
    plain = {**environ, "NO_COLOR": "1"}
    with subprocess.Popen(
        words, env=plain, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
    ) as process:
        for line in process.stdout or ():
            output.append(line.rstrip())
            say(output[-1])
    return process.returncode


def _read_dry_run(output: str) -> dict[str, str]:
    """Return the version of each wheel that pip or uv would install. Other tools keep a lock."""
    pairs = UV_WOULD_INSTALL.findall(output)
    for line in PIP_WOULD_INSTALL.findall(output):
        pairs += [word.rpartition("-")[::2] for word in line.split()]
    return {normalise(name): version for name, version in pairs}
