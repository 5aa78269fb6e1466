"""Explains how one requirement was resolved: the steps of the search, and any error."""

from __future__ import annotations

import os
from functools import cached_property

from .._catalog import DRIVER, library_of
from .._catalog.packages import MAJORS
from .._errors import ConfigError, IncompatibleError, LoadError, NotFoundError, PathfinderError
from .._model import Candidate, Fault, Gap, Rejection, Release, Requirement, Resolution, Setting
from .._records import Step, Trace
from .._resolve import ResolutionContext, rules
from .._versions import Version, format_version
from .copies import describe_detail, describe_origin, make_printable, to_found
from .sentences import describe_fault, describe_gap, describe_rejection

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from .._model import Place
    from .._resolve import Resolver
    from .._search import Entry
    from .._tool.fix.advice import Advice


class Explanation:
    """An Explanation gives the trace of one requirement, and its error if it has no answer."""

    def __init__(
        self, resolver: Resolver, need: Requirement, resolution: Resolution | None = None
    ) -> None:
        resolution = resolution or resolver.resolve(need)
        self._inventory = resolver.inventory
        self._resolver = resolver
        self._resolution = resolution
        self._need = need
        self._context = ResolutionContext(resolver, need)
        self._rejections = resolution.rejections[need]
        self.winner = resolution.answers.get(need)

    @cached_property
    def _advice(self) -> Advice:
        from .._tool.fix.advice import (
            Advice,  # with the tables of wheels and GPUs, which few answers need
        )

        return Advice(self._resolver)

    def checked_trace(self) -> Trace:
        """Return the trace, or raise if a setting is wrong."""
        if self.winner:
            check_release(self._resolution.release)
        is_plain = not (self._need.specifier or self._need.cuda or self._need.soname)
        if not self.winner and is_plain and isinstance(self.summarise_error(), ConfigError):
            raise self.build_error()
        return self.trace()

    def describe_ban(self) -> str | None:
        """Return what the strict policy has against the winner or its dependencies, or None."""
        if self._inventory.settings.policy != "strict" or not self._resolution.conflicts:
            return None
        message, fix = self._advice.explain_conflict(self._resolution.conflicts[0])
        return self._advice.append_fix(make_printable(message), fix)

    def trace(self) -> Trace:
        """Return a step for every place and every candidate, those after the winner too."""
        entries, winner, forbidden = list(self._list_entries()), self.winner, self.describe_ban()
        # An earlier answer, or a library that we loaded, comes first. It is told where it is found.
        last = {
            _route_of(entry): at for at, entry in enumerate(entries) if isinstance(entry, Candidate)
        }
        steps, after_winner = [], False
        for at, entry in enumerate(entries):
            if not isinstance(entry, Candidate):
                steps.append(self._explain_miss(entry))
            elif last[_route_of(entry)] != at:
                continue
            elif winner and _route_of(entry) == _route_of(winner):
                steps.append(Step(*_route_of(entry), *self._explain_winner(winner, forbidden)))
                after_winner = True
            else:
                steps.append(Step(*_route_of(entry), *self._explain_loser(entry, after_winner)))
        answer = to_found(winner) if winner and not forbidden else None
        return Trace(answer, tuple(dict.fromkeys(steps)))

    def _list_entries(self) -> Iterator[Entry]:
        """Yield the candidates in order, and between them the places that have none."""
        listed = list(self._inventory.entries(self._need.artifact))
        routes = {_route_of(entry) for entry in listed if isinstance(entry, Candidate)}
        copies = list(self._context.copies())
        committed = [self._context.earlier, *self._resolver.process.loaded]
        yield from (copy for copy in copies if copy in committed)
        yield from listed
        yield from (
            copy for copy in copies if copy not in committed and _route_of(copy) not in routes
        )

    def _explain_miss(self, entry: Place | Gap) -> Step:
        target = self._inventory.target
        if isinstance(entry, Gap):
            return Step(entry.strategy, entry.path, *describe_gap(entry, target.interpreter.system))
        strategy, directory = entry.origin.strategy, entry.directory
        identity = target.fs.identity(directory)
        if identity and not target.fs.allows(directory, os.X_OK):
            target.fs.names(directory)  # for the reason
        if reason := target.fs.unreadable.get(identity):
            return Step(strategy, directory, "skipped", f"unreadable: {reason}")
        what, way = "not there" if identity else "no such directory", describe_origin(entry.origin)
        return Step(strategy, directory, "absent", f"{what} ({way})" if way else what)

    def _explain_winner(self, winner: Candidate, forbidden: str | None) -> tuple[str, str]:
        if forbidden:
            return "rejected", f"the strict policy forbids it: {forbidden}"
        context = self._context
        rejections = filter(None, (rule(winner, context) for rule in context.preferences))
        reasons = [describe_rejection(each, winner, self._need) for each in rejections]
        return "chosen", "; although: ".join([describe_detail(winner), *reasons])

    def _explain_loser(self, copy: Candidate, after_winner: bool) -> tuple[str, str]:
        winner = self.winner
        if winner and copy.real == winner.real and (after_winner or self._context.earlier):
            return "shadowed", "the same file as the chosen one"
        if rejection := _find_rejection(copy, self._context, winner, after_winner):
            return "rejected", describe_rejection(rejection, copy, self._need)
        reason = "later in the order" if after_winner else "another was handed out before"
        return "shadowed", f"version {copy.version}, {reason}" if copy.version else reason

    def _list_broken(self) -> list[tuple[Candidate, Fault]]:
        """Return the copies that would have been the answer, if they could be used."""
        soname = self._need.soname
        faults = [(copy, each.fault) for copy, each in self._rejections if each.fault]
        return [(copy, fault) for copy, fault in faults if not soname or copy.answers_to(soname)]

    def _list_usable(self) -> list[Candidate]:
        """Return the copies that are sound, but not of the version that was asked for."""
        others = ("unusable", "other-soname")
        return [copy for copy, rejection in self._rejections if rejection.code not in others]

    def summarise_error(self) -> PathfinderError:
        """Return the error of a requirement that has no answer, with a message of one line."""
        need, artifact, broken = self._need, self._need.artifact, self._list_broken()
        name = need.soname or artifact.name
        if artifact.kind != "library":
            name += f" ({artifact.kind})"
        if self._list_usable():
            wanted = [f"version {need.specifier}"] if need.specifier else []
            wanted += [f"CUDA {format_version(need.cuda)}"] if need.cuda else []
            request = " and ".join(wanted) or "the policy"
            return IncompatibleError(f"no copy of {name} that can be used meets {request}")
        for fault in (each.root_cause for _, each in broken):
            if fault.pin and fault.code == "empty-pin":
                lacking = library_of(fault.soname, self._inventory.target.windows)
                what = lacking.name if lacking else fault.soname
                return _build_pin_error(fault.pin, f"{what} for {artifact.name}")
        problem = f"{broken[0][0].path}: {describe_fault(broken[0][1])}" if broken else ""
        if pin := self._inventory.settings.pins.get(artifact):
            why = problem or f"use the path of {artifact.name}'s file, or of its directory"
            return _build_pin_error(pin, f"{name}: {why}")
        if broken:
            return LoadError(f"{name} is installed but broken: {problem}")
        return NotFoundError(f"{name} was not found")

    def build_error(self) -> PathfinderError:
        """Return the whole error: its summary, the steps of the search, and a remedy."""
        summary, trace = self.summarise_error(), self.trace()
        lines = [make_printable(str(summary)), "Tried:"]
        lines += [f"  {describe_step(step)}" for step in trace.steps]
        if remedy := self.suggest_remedy():
            lines.append(remedy)
        return type(summary)("\n".join(lines), trace)

    def suggest_remedy(self) -> str | None:
        """Return what the user can do about a requirement that has no answer, or None."""
        need, artifact, target = self._need, self._need.artifact, self._inventory.target
        usable, broken = self._list_usable(), self._list_broken()
        if isinstance(self.summarise_error(), ConfigError):
            return None
        if artifact.is_part_of_driver:
            return "Upgrade the NVIDIA driver." if usable else self._explain_missing_driver()
        if broken and not usable and (remedy := self._suggest_repair(*broken[0])):
            return remedy
        if any(rejection.code == "soname-taken" for _, rejection in self._rejections):
            return "Ask for it before the import or the load that brings the other copy."
        if self._inventory.settings.root and artifact.package.toolkit:
            return f"Only the install that {self._inventory.settings.root.name} names is searched."
        is_vague = any(copy.cuda == need.cuda[:1] != need.cuda for copy in usable)
        if is_vague or (artifact.linux_only and target.interpreter.system != "linux"):
            return None
        from .._tool.fix.availability import specifier_for

        specifier = str(need.specifier or specifier_for(artifact, need.soname))
        fix = self._advice.install(artifact, self._choose_release(), specifier)
        return self._advice.recommend("install", fix)

    def _suggest_repair(self, copy: Candidate, fault: Fault) -> str | None:
        if fix := self._advice.repair(copy):
            return self._advice.recommend("repair", fix)
        while fault.cause and fault.cause.soname:
            fault = fault.cause
        if not fault.soname:
            return None
        lacking = library_of(fault.soname, self._inventory.target.windows)
        if lacking and lacking.is_part_of_driver:
            return self._explain_missing_driver()
        return make_printable(f"Install the system's package for {fault.soname}.")

    def _explain_missing_driver(self) -> str:
        if self._resolver.preview(DRIVER):
            return "It is a part of the NVIDIA driver, whose other packages may hold it."
        from .._tool.hardware.driver_faults import describe_no_driver

        return make_printable(f"There is no driver: {describe_no_driver(self._inventory.target)}.")

    def _choose_release(self) -> Version:
        check_release(self._context.release)
        need, release = self._need, self._context.release.cuda
        if need.specifier and need.artifact.package.numbered_like_cuda and not need.cuda:
            for major in (*release[:1], *reversed(MAJORS)):
                if any(rules.surely_meets(need.specifier, (major, each, 99)) for each in range(20)):
                    return (major,)
        # A wheel outweighs what the machine merely has, so it may be of a major that fits better.
        if self._context.release.source in ("variable", "machine"):
            return self._advice.fitting_major(release)
        return release


def check_release(release: Release | None) -> None:
    """Raise if the cuda setting asks for a release of which nothing is installed."""
    if release and release.source == "empty-setting":
        name, asked = "CUDA_PATHFINDER_CUDA", format_version(release.cuda)
        message = f"{name} or configure(cuda=) asks for CUDA {asked}, of which nothing is installed"
        raise ConfigError(message, setting=name)


def _build_pin_error(pin: Setting, what: str) -> ConfigError:
    message = f"{pin.name} is {pin.value!r}, which gives no usable {what}"
    return ConfigError(message, setting=pin.name)


def describe_step(step: Step) -> str:
    """Return one step of a trace as a line."""
    where = f"{step.path}: " if step.path else ""
    return make_printable(f"{step.strategy}: {step.verdict}: {where}{step.reason}")


def _route_of(copy: Candidate) -> tuple[str, str]:
    return copy.origin.strategy, copy.path


# These hold whatever else was found. The others only rank one copy against another.
ABSOLUTE = (rules.usable, rules.requested, rules.driver_runs_the_release, rules.one_major)


def _find_rejection(
    copy: Candidate, context: ResolutionContext, winner: Candidate | None, after_winner: bool
) -> Rejection | None:
    """Return the best reason against a copy that was not chosen, or None if it would have done."""
    preferences = context.preferences if winner else ()
    vaguest_last = sorted(preferences, key=lambda rule: rule is rules.known_major)
    # A copy's own faults are a better reason than that the winner is already loaded. A driver
    # whose name has no version is not asked for it, since that would load it.
    order = [rules.usable, rules.requested, rules.of_its_librarys_build]
    if copy.numbers or not winner:
        order.append(rules.driver_runs_the_release)
    for rule in (*order, *vaguest_last, rules.only_copy_of_its_soname):
        rejection = rule(copy, context)
        winner_breaks_it = rejection and winner and rule in preferences and rule(winner, context)
        if rejection and not winner_breaks_it:
            return None if after_winner and rule not in ABSOLUTE else rejection
    return None
