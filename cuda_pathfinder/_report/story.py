"""The choice for one need, told: its steps, and its error if it has one."""

from __future__ import annotations

import os

from .._catalog.artifacts import DRIVER, library_of
from .._catalog.availability import specifier_for
from .._catalog.packages import MAJORS
from .._choice import rules, verdicts
from .._choice.chooser import Chooser
from .._choice.question import Question
from .._errors import ConfigError, IncompatibleError, LoadError, NotFoundError, PathfinderError
from .._model import Candidate, Choice, Fault, Need, Release, Setting
from .._records import Step, Trace
from .._search.inventory import Inventory
from .._search.layouts import Gap, Place
from .._versions import Version, dotted
from . import sentences
from .advice import Advice
from .driver_faults import why_no_driver
from .fixes import with_fix
from .results import detail_of, found, printable, way_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .._search.inventory import Entry


class Story:
    def __init__(self, inventory: Inventory, chooser: Chooser, choice: Choice, need: Need) -> None:
        self._inventory = inventory
        self._chooser = chooser
        self._choice = choice
        self._need = need
        self._question = Question(chooser, need)
        self._advice = Advice(inventory, chooser)
        self._rejections = choice.rejections[need]
        self.winner = choice.answers.get(need)

    def explanation(self) -> Trace:
        """The trace. Only a wrong setting is an error."""
        if self.winner:
            check_release(self._choice.release)
        is_plain = not (self._need.specifier or self._need.cuda or self._need.soname)
        if not self.winner and is_plain and isinstance(self.summary(), ConfigError):
            raise self.error()
        return self.trace()

    def forbidden(self) -> str | None:
        """What the strict policy has against the winner, or against what it needs."""
        if self._inventory.settings.policy != "strict" or not self._choice.clashes:
            return None
        message, fix = self._advice.for_clash(self._choice.clashes[0])
        return with_fix(printable(message), self._advice.render(fix))

    def trace(self) -> Trace:
        """Every place and every candidate, the ones after the winner too."""
        entries, winner, forbidden = list(self._entries()), self.winner, self.forbidden()
        # An earlier answer, or a library that we loaded, comes first. It is told where it is found.
        last = {
            _route(entry): at for at, entry in enumerate(entries) if isinstance(entry, Candidate)
        }
        steps, after_winner = [], False
        for at, entry in enumerate(entries):
            if not isinstance(entry, Candidate):
                steps.append(self._miss(entry))
            elif last[_route(entry)] != at:
                continue
            elif winner and _route(entry) == _route(winner):
                steps.append(Step(*_route(entry), *self._chosen(winner, forbidden)))
                after_winner = True
            else:
                steps.append(Step(*_route(entry), *self._passed_over(entry, after_winner)))
        answer = found(winner) if winner and not forbidden else None
        return Trace(answer, tuple(dict.fromkeys(steps)))

    def _entries(self) -> Iterator[Entry]:
        """The question's candidates, with the empty places between those of the strategies."""
        listed = list(self._inventory.entries(self._need.artifact))
        routes = {_route(entry) for entry in listed if isinstance(entry, Candidate)}
        copies = list(self._question.copies())
        committed = [self._question.earlier, *self._chooser.situation.process.loaded]
        yield from (copy for copy in copies if copy in committed)
        yield from listed
        yield from (copy for copy in copies if copy not in committed and _route(copy) not in routes)

    def _miss(self, entry: Place | Gap) -> Step:
        look = self._inventory.look
        if isinstance(entry, Gap):
            return Step(entry.strategy, entry.path, *sentences.of_gap(entry, look.machine.system))
        strategy, directory = entry.origin.strategy, entry.directory
        identity = look.disk.identity(directory)
        if identity and not os.access(directory, os.X_OK):
            look.disk.names(directory)  # for the reason
        if reason := look.disk.unreadable.get(identity):
            return Step(strategy, directory, "skipped", f"unreadable: {reason}")
        what, way = "not there" if identity else "no such directory", way_of(entry.origin)
        return Step(strategy, directory, "absent", f"{what} ({way})" if way else what)

    def _chosen(self, winner: Candidate, forbidden: str | None) -> tuple[str, str]:
        if forbidden:
            return "rejected", f"the strict policy forbids it: {forbidden}"
        objections = verdicts.given_up(winner, self._question)
        reasons = [sentences.of_objection(each, winner, self._need) for each in objections]
        return "chosen", "; although: ".join([detail_of(winner), *reasons])

    def _passed_over(self, copy: Candidate, after_winner: bool) -> tuple[str, str]:
        winner = self.winner
        if winner and copy.real == winner.real and (after_winner or self._question.earlier):
            return "shadowed", "the same file as the chosen one"
        if objection := verdicts.against(copy, self._question, winner, after_winner):
            return "rejected", sentences.of_objection(objection, copy, self._need)
        reason = "later in the order" if after_winner else "another was handed out before"
        return "shadowed", f"version {copy.version}, {reason}" if copy.version else reason

    def _broken(self) -> list[tuple[Candidate, Fault]]:
        """The copies that would have been the answer, if only they could be used."""
        soname = self._need.soname
        faults = [(copy, each.fault) for copy, each in self._rejections if each.fault]
        return [(copy, fault) for copy, fault in faults if not soname or copy.answers_to(soname)]

    def _usable(self) -> list[Candidate]:
        """Those that are sound, but not what was asked for. Another soname is another library."""
        others = ("unusable", "other-soname")
        return [copy for copy, objection in self._rejections if objection.ground not in others]

    def summary(self) -> PathfinderError:
        """For a need that has no answer: its error, in one line."""
        need, artifact, broken = self._need, self._need.artifact, self._broken()
        name = need.soname or artifact.name
        if artifact.kind != "library":
            name += f" ({artifact.kind})"
        if self._usable():
            wanted = [f"version {need.specifier}"] if need.specifier else []
            wanted += [f"CUDA {dotted(need.cuda)}"] if need.cuda else []
            request = " and ".join(wanted) or "the policy"
            return IncompatibleError(f"no copy of {name} that can be used meets {request}")
        for fault in (each.root_cause for _, each in broken):
            if fault.pin and fault.code == "empty-pin":
                lacking = library_of(fault.soname, self._inventory.look.machine.windows)
                what = lacking.name if lacking else fault.soname
                return _wrong_pin(fault.pin, f"{what} for {artifact.name}")
        problem = f"{broken[0][0].path}: {sentences.of_fault(broken[0][1])}" if broken else ""
        if pin := self._inventory.settings.pins.get(artifact):
            why = problem or f"use the path of {artifact.name}'s file, or of its directory"
            return _wrong_pin(pin, f"{name}: {why}")
        if broken:
            return LoadError(f"{name} is installed but broken: {problem}")
        return NotFoundError(f"{name} was not found")

    def error(self) -> PathfinderError:
        summary, trace = self.summary(), self.trace()
        lines = [printable(str(summary)), "Tried:", *(f"  {line(step)}" for step in trace.steps)]
        if remedy := self.remedy():
            lines.append(remedy)
        return type(summary)("\n".join(lines), trace)

    def remedy(self) -> str | None:
        """For a need that has no answer: the last line of its error."""
        need, artifact, look = self._need, self._need.artifact, self._inventory.look
        usable, broken = self._usable(), self._broken()
        if isinstance(self.summary(), ConfigError):
            return None
        if artifact.of_driver:
            return "Upgrade the NVIDIA driver." if usable else self._without_the_driver()
        if broken and not usable and (remedy := self._repair(*broken[0])):
            return remedy
        if any(objection.ground == "soname-taken" for _, objection in self._rejections):
            return "Ask for it before the import or the load that brings the other copy."
        if look.settings.root and artifact.package.toolkit:
            return f"Only the install that {look.settings.root.name} names is searched."
        is_vague = any(copy.cuda == need.cuda[:1] != need.cuda for copy in usable)
        if is_vague or (artifact.linux_only and look.machine.system != "linux"):
            return None
        specifier = str(need.specifier or specifier_for(artifact, need.soname))
        fix = self._advice.install(artifact, self._release_to_install(), specifier)
        return f"To install it: {self._advice.render(fix)}" if fix else None

    def _repair(self, copy: Candidate, fault: Fault) -> str | None:
        if fix := self._advice.for_broken(copy):
            return f"To repair it: {self._advice.render(fix)}"
        while fault.cause and fault.cause.soname:
            fault = fault.cause
        if not fault.soname:
            return None
        lacking = library_of(fault.soname, self._inventory.look.machine.windows)
        if lacking and lacking.of_driver:
            return self._without_the_driver()
        return printable(f"Install the system's package for {fault.soname}.")

    def _without_the_driver(self) -> str:
        if self._chooser.would_choose(DRIVER):
            return "It is a part of the NVIDIA driver, whose other packages may hold it."
        return printable(f"There is no driver: {why_no_driver(self._inventory)}.")

    def _release_to_install(self) -> Version:
        check_release(self._question.release)
        need, release = self._need, self._question.release.cuda
        if need.specifier and need.artifact.package.numbered_like_cuda and not need.cuda:
            for major in (*release[:1], *reversed(MAJORS)):
                if any(
                    rules.surely_meets(need.specifier, (major, minor, 99)) for minor in range(20)
                ):
                    return (major,)
        # A wheel outweighs what the machine merely has, so it may be of a major that fits better.
        if self._question.release.witness in ("variable", "machine"):
            return self._advice.fitting_major(release)
        return release


def check_release(release: Release | None) -> None:
    if release and release.witness == "empty-setting":
        raise ConfigError(
            f"CUDA_PATHFINDER_CUDA or configure(cuda=) asks for CUDA {dotted(release.cuda)}, "
            "of which nothing is installed",
            setting="CUDA_PATHFINDER_CUDA",
        )


def _wrong_pin(pin: Setting, what: str) -> ConfigError:
    message = f"{pin.name} is {pin.value!r}, which gives no usable {what}"
    return ConfigError(message, setting=pin.name)


def line(step: Step) -> str:
    where = f"{step.path}: " if step.path else ""
    return printable(f"{step.strategy}: {step.verdict}: {where}{step.reason}")


def _route(copy: Candidate) -> tuple[str, str]:
    return copy.origin.strategy, copy.path
