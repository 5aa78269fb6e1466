"""`doctor --fix`: asks, carries the plan out in a transaction, and keeps it if it did no harm."""

from __future__ import annotations

import os
import re
import sys
from argparse import Namespace
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing
from typing import NamedTuple

from cuda_pathfinder._errors import PathfinderError, UnknownNameError
from cuda_pathfinder._tool.doctor.context import Request
from cuda_pathfinder._tool.doctor.diagnosis import Diagnosis
from cuda_pathfinder._tool.doctor.evidence import find_signal
from cuda_pathfinder._tool.doctor.finding import OF_THE_DRIVER
from cuda_pathfinder._tool.env.toolkit import ROOT_VARIABLES, Toolkit
from cuda_pathfinder._tool.fix.fixes import Fix, names_in
from cuda_pathfinder._tool.fix.harm import ACTIONS, Baseline, list_newly_broken, read_dry_run
from cuda_pathfinder._tool.fix.installers.pip import Pip
from cuda_pathfinder._tool.fix.installers.script import PlanStep, write_command, write_script
from cuda_pathfinder._tool.fix.installers.tool import Command
from cuda_pathfinder._tool.fix.safety.installed import Installed
from cuda_pathfinder._tool.fix.transaction import Interrupted, Transaction, open_transaction
from cuda_pathfinder._tool.observe.observation import Observation

from . import default_python
from .doctor import has_failed, make_request, run_examination
from .doctor_text import print_text
from .other_environment import OtherEnvironment
from .terminal import complain, say, say_paragraph
from .watched import observe

MOST_ROUNDS = 3
MOST_RUNS = 8  # a command may show its faults only one at a time
UNFINISHED = (
    "an earlier fix was left unfinished, so the environment is restored first. That also undoes "
    "any later install. To keep the environment as it is now, delete {}"
)


# Directories, the names of temporary files, addresses and numbers.
VARYING = re.compile(r"\S*/|\btmp\w+|0x\w+|\d+")


class Progress(NamedTuple):
    """The state after the last round that has helped."""

    diagnosis: Diagnosis
    environ: dict[str, str]
    done: list[Fix]


class FixFailed(Exception):
    """The fix has failed or done harm, and must be undone. The argument says why."""


def fix(options: Namespace) -> int:
    """Run `doctor --fix`, and return its exit status."""
    request = make_request(options)
    is_this_python = options.python is None and not default_python.is_tool_environment()
    python = sys.executable if is_this_python else options.python
    if request.pid is not None:
        raise UnknownNameError(
            "--fix would change the files of a job that is running. Stop it first"
        )
    first = None
    if request.is_watching:  # the command shows which environment to fix
        python, first = _watch(request, options, default_python.read_users_environ())
    with closing(OtherEnvironment(python, options.timeout)) as environment:
        target = environment.target()
    try:
        with open_transaction(target, complain) as transaction:
            if transaction.store.has_journal():
                complain(UNFINISHED.format(transaction.store.path))
                if not _confirm("Restore it?", options):
                    return 1
                transaction.undo()
                first = None  # the command has met the unfinished fix
            return Fixer(environment, transaction, options, request).run(first)
    except Interrupted as signal:
        return 128 + int(signal.args[0])


class Fixer:
    """Runs those commands of a plan that need neither root nor the user's shell."""

    def __init__(
        self,
        environment: OtherEnvironment,
        transaction: Transaction,
        options: Namespace,
        request: Request,
    ) -> None:
        self._environment, self._transaction = environment, transaction
        self._options, self._request = options, request
        self._environ = default_python.read_users_environ()
        self._is_external = Pip(environment.target()).has_external_marker()
        self._done: list[Fix] = []
        self._dependents: set[str] = set()  # the packages that require one that has changed

    def run(self, first: Diagnosis | None) -> int:
        """Run rounds until no command is left, commit if all is well, and return the status.

        `first` is the diagnosis to start from, if one has been shown already.
        """
        self._diagnosis = first or self._report()
        self._progress = Progress(self._diagnosis, dict(self._environ), [])
        try:
            is_finished = self._run_rounds()
            if self._done != self._progress.done:
                self._undo_useless_rounds()
            if self._done:
                self._check_for_harm()
        except (FixFailed, UnknownNameError) as reason:  # the second, if Python no longer starts
            complain(f"{reason}. Going back")
            return 1
        self._transaction.commit()
        if not is_finished:
            return 1
        self._show_steps_left()
        if self._request.is_watching:
            self._show_outcome()
        return int(has_failed(self._diagnosis, self._options.strict))

    def _run_rounds(self) -> bool:
        """Carry out the plan of each examination, and return False if the user declines one."""
        earlier: list[list[Command]] = []
        is_watching = self._request.is_watching
        while len(earlier) < (MOST_RUNS if is_watching else MOST_ROUNDS):
            plan = self._diagnosis.plan
            steps = self._diagnosis.installer.list_steps(plan)
            commands = [c for step in steps for c in step.commands if self._may_run(step, c)]
            if not commands or commands in earlier:
                break
            earlier.append(commands)
            self._show_steps("--fix will run:", [PlanStep(commands)])
            if is_watching:
                say("Then it will run your command again.")
            if not _confirm("Run them?", self._options):
                return False
            self._run_round(plan, [command for command in commands if not command.for_the_shell])
            say_paragraph(["Running the command again" if is_watching else "Examining again"])
            self._diagnosis = self._report()
            if _has_helped(self._progress.diagnosis, self._diagnosis):
                self._progress = Progress(self._diagnosis, dict(self._environ), list(self._done))
                if is_watching:
                    self._transaction.set_checkpoint()
        return True

    def _undo_useless_rounds(self) -> None:
        """Undo the rounds after the last one that helped. If none has, raise FixFailed."""
        if not self._progress.done:
            raise FixFailed("the fix has not helped the command")
        complain("the last change has not helped, so it is undone")
        self._transaction.return_to_checkpoint()
        self._diagnosis, self._environ, self._done = self._progress

    def _run_round(self, plan: Sequence[Fix], commands: Sequence[Command]) -> None:
        target, transaction = self._environment.target(), self._transaction
        if commands:  # a plan that only sets variables changes no file
            transaction.save(target, plan)
            by_hand = self._write_command(Command(("python", str(transaction.store.path))))
            say_paragraph([f"The old files are saved. If this is killed, undo it with: {by_hand}"])
        for change in plan:  # the old value of a variable may break the installer's own Python
            self._environ.pop(change.variable, None)
            if change.action == "set":
                self._environ[change.variable] = change.value

        dry_runs = [c._replace(words=(*c.words, "--dry-run")) for c in commands if c.has_dry_run]
        planned = read_dry_run("\n".join(map(self._run, dry_runs)))
        named = names_in([*self._done, *plan], *ACTIONS)
        self._record_what_works(planned.union(named))
        if direct := planned.intersection(self._baseline.direct).difference(named):
            raise FixFailed(
                f"the installer would replace your editable, local or URL install of {min(direct)}"
            )
        self._done += plan

        for command in commands:
            self._run(command)
        if any(change.action == "evaluate" for change in plan) and self._request.is_watching:
            self._use_toolkit()
        replaced = self._baseline.find_replaced_installs(self._environment.target(), named)
        for name, paths in replaced.items():
            transaction.state.restore_only(paths)
            say(f"Kept your own install of {name}, which the installer would have replaced")

    def _use_toolkit(self) -> None:
        """Give the command the variables that `env` prints."""
        python = self._environment.launcher()
        with closing(OtherEnvironment(python, self._options.timeout, self._environ)) as fixed:
            try:
                toolkit = Toolkit(fixed.finder())
            except PathfinderError as error:
                raise FixFailed(str(error)) from None
        self._environ.update(dict.fromkeys(ROOT_VARIABLES, toolkit.root))
        for name, directories in toolkit.additions.items():
            if directories:
                entries = filter(None, [*directories, toolkit.resolved.target.environ.get(name)])
                self._environ[name] = os.pathsep.join(entries)

    def _run(self, command: Command) -> str:
        """Run a command in view and return its output, or raise FixFailed."""
        lines: list[str] = []

        def show(line: str) -> None:
            lines.append(line)
            say(line)

        say_paragraph([f"$ {self._write_command(command)}"])
        environ = {name: self._environ[name] for name in self._environ.keys() - command.unset}
        try:
            status = self._transaction.run([*command.words, *command.packages], environ, show)
        except OSError as error:
            raise FixFailed(f"cannot run {command.words[0]}: {error.strerror}") from None
        if status != 0:
            raise FixFailed("that command failed")
        return "\n".join(lines)

    def _report(self) -> Diagnosis:
        """Examine the environment or watch the command, and show the report."""
        if self._request.is_watching:
            return _watch(self._request, self._options, self._environ)[1]
        return self._examine(self._request, is_shown=True)

    def _examine(self, request: Request, *, is_shown: bool = False) -> Diagnosis:
        # A process keeps what it has read and loaded, so each examination starts a new one.
        self._environment = OtherEnvironment(self._environment.launcher(), self._options.timeout)
        with closing(self._environment) as environment:
            if self._options.stand_in:
                environment.activate()
            diagnosis = run_examination(environment, request)
            if is_shown:
                print_text(diagnosis, environment, self._options.verbose)
        return diagnosis

    def _record_what_works(self, changing: Collection[str]) -> None:
        """Try every package that uses CUDA, and every other that requires one that changes."""
        target = self._environment.target()
        installed = Installed(target)
        askers = {demand.needed_by.name for name in changing for demand in installed.demands(name)}
        judged = {verdict.name for verdict in self._diagnosis.verdicts}
        untried = askers.difference(changing, judged, self._dependents)
        self._dependents |= untried
        if not self._done:
            self._baseline, self._problems_before = Baseline(target), self._list_problems()
        elif untried:
            self._problems_before = self._list_problems() | self._problems_before

    def _check_for_harm(self) -> None:
        """Raise FixFailed if the fix has broken what worked."""
        before, after = self._problems_before, self._list_problems()
        # A new build for the GPU is not blamed for the driver's faults, which no installer causes.
        if broken := list_newly_broken(before, after, excused=OF_THE_DRIVER):
            raise FixFailed(f"{', '.join(broken)} worked before the fix, and not after it")
        if harm := self._baseline.find_harm(self._environment.target(), before, self._done):
            raise FixFailed(harm)

    def _list_problems(self) -> dict[str, set[str]]:
        """Return the ids of the problems of each watched package, by the package's name."""
        whole = self._request._replace(packages=(), ignore=(), command=None)
        diagnoses = [self._diagnosis if whole == self._request else self._examine(whole)]
        installed = self._environment.target().distributions.by_name
        if dependents := sorted(self._dependents.intersection(installed)):
            diagnoses.append(self._examine(whole._replace(packages=dependents)))
        return {
            verdict.name: {found.id for found in verdict.findings if found.status == "problem"}
            for diagnosis in diagnoses
            for verdict in diagnosis.verdicts
        }

    def _may_run(self, step: PlanStep, command: Command) -> bool:
        if command.for_the_shell:  # a watched command gets its variables from us
            return self._request.is_watching
        return not (step.needs_root or command.remark or self._is_external)

    def _show_steps_left(self) -> None:
        left = []
        for step in self._diagnosis.installer.list_steps(self._diagnosis.plan):
            if commands := [c for c in step.commands if not self._may_run(step, c)]:
                left.append(step._replace(commands=commands, summary=()))
        reason = "does not use root, change your shell or edit files"
        if self._is_external:
            reason = "does not touch an externally managed Python"
        if left:
            self._show_steps(f"--fix {reason}, so these are left to you:", left)

    def _show_outcome(self) -> None:
        """Say whether the watched command works, and which variables it needs for that."""
        users, ours = default_python.read_users_environ(), self._environ
        if not has_failed(self._diagnosis, False):
            say_paragraph(["The command now works." if self._done else "The command works."])
        elif self._done:
            say_paragraph(["The command gets further, and still fails."])
        else:
            say_paragraph(["Nothing was changed."])
        changes = [
            Fix("set" if name in ours else "unset", variable=name, value=ours.get(name, ""))
            for name in sorted({*users, *ours})
            if users.get(name) != ours.get(name)
        ]
        if lines := [f"  {line}" for line in self._diagnosis.installer.script(changes)]:
            say_paragraph(["It needs these variables, so keep them:", *lines])

    def _show_steps(self, heading: str, steps: Sequence[PlanStep]) -> None:
        lines = write_script(self._diagnosis.installer.shell, steps, is_annotated=True)
        say_paragraph([heading, *(f"  {line}" for line in lines)])

    def _write_command(self, command: Command) -> str:
        return write_command(self._diagnosis.installer.shell, command)


def _watch(
    request: Request, options: Namespace, environ: Mapping[str, str]
) -> tuple[str, Diagnosis]:
    """Run a request's command and print the report. Return its Python and the diagnosis."""
    environment, request = observe(request, options.python, environ)
    with closing(environment):
        diagnosis = run_examination(environment, request)
        print_text(diagnosis, environment, options.verbose)
    return environment.launcher(), diagnosis


def _has_helped(before: Diagnosis, after: Diagnosis) -> bool:
    """Return whether a watched command now works, or fails in another way that is no worse."""
    earlier, later = before.request.observation, after.request.observation
    if not (earlier and later and has_failed(after, False)):
        return True
    loaded_earlier, loaded_later = ({copy.path for copy in run.loaded} for run in (earlier, later))
    if _rank_ending(later) < _rank_ending(earlier) or loaded_later < loaded_earlier:
        return False
    is_new = _generalise(later.complaints) - _generalise(earlier.complaints)
    has_other_ending = _generalise(earlier.ending[-1:]) != _generalise(later.ending[-1:])
    return bool(earlier.status != later.status or is_new or (later.status and has_other_ending))


def _rank_ending(run: Observation) -> int:
    """Return 0 for a command that a signal has ended, 1 for one that has failed, and else 2."""
    return 0 if find_signal(run.status or 0) else 1 if run.status else 2


def _generalise(lines: Iterable[str]) -> set[str]:
    """Return some lines without the numbers and directories that differ from run to run."""
    return {VARYING.sub("", line) for line in lines}


def _confirm(question: str, options: Namespace) -> bool:
    """Return whether the user agrees, by --yes or on the terminal."""
    if options.yes:
        return True
    if not (sys.stdin and sys.stdin.isatty()):
        complain("there is no terminal to ask on. Add --yes to go ahead")
        return False
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
