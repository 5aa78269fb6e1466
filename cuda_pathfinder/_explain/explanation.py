"""Explains how one requirement was resolved: the steps of the search, and any error."""

from __future__ import annotations

import os

from .._catalog import find_library_row
from .._catalog.packages import MAJORS
from .._errors import ConfigError, IncompatibleError, LoadError, NotFoundError, PathfinderError
from .._model import (
    Candidate,
    Fault,
    Gap,
    Place,
    Rejection,
    Release,
    Requirement,
    Resolution,
    Setting,
)
from .._records import Step, Trace
from .._resolve import ResolutionContext, Resolver, rules
from .._versions import Version, format_version
from .copies import describe_detail, describe_origin, make_printable, to_found
from .sentences import describe_fault, describe_gap, describe_rejection
from .suggestions import choose_major_to_install, explain_conflict, name_package

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .._search import Entry
    from .._types import Verdict

# With the summary and three closing lines, an error has at most eight lines.
MOST_OBSTACLES = 4
# Most places are simply empty. These gaps point to something wrong, so an error mentions them.
NOTABLE_GAPS = ("stale", "bad-cache", "not-made")


class Explanation:
    """The trace of one requirement, and its error if it has no answer."""

    def __init__(
        self, resolver: Resolver, need: Requirement, resolution: Resolution | None = None
    ) -> None:
        self.resolver = resolver
        self.need = need
        self.resolution = resolution or resolver.resolve(need)
        self.rejections = self.resolution.rejections[need]
        self.winner = self.resolution.answers.get(need)
        self._context = ResolutionContext(resolver, need)

    def trace_or_raise(self) -> Trace:
        """Return the trace, or raise ConfigError if a setting is wrong."""
        if self.winner:
            check_release(self.resolution.release)
        is_plain = not (self.need.specifier or self.need.cuda or self.need.soname)
        if not self.winner and is_plain and isinstance(self.summarise_error(), ConfigError):
            raise self.build_error()
        return self.trace()

    def describe_ban(self) -> str | None:
        """Return why the strict policy forbids the winner or its dependencies, or None."""
        if self.resolver.settings.policy != "strict" or not self.resolution.conflicts:
            return None
        return explain_conflict(self.resolver, self.resolution.conflicts[0])

    # The steps of the search.

    def trace(self) -> Trace:
        """Return a step for every place and every copy, including those after the winner."""
        winner, ban = self.winner, self.describe_ban()
        steps, is_after_winner = [], False
        for entry in self._list_entries():
            if not isinstance(entry, Candidate):
                steps.append(self._explain_empty_place(entry))
            elif winner and _route_of(entry) == _route_of(winner):
                steps.append(Step(*_route_of(entry), *self._explain_winner(winner, ban)))
                is_after_winner = True
            else:
                steps.append(Step(*_route_of(entry), *self._explain_loser(entry, is_after_winner)))
        found = to_found(winner) if winner and not ban else None
        return Trace(found, tuple(dict.fromkeys(steps)))

    def _list_entries(self) -> list[Entry]:
        """Return the copies in search order, and between them the places that hold none."""
        searched = list(self.resolver.inventory.entries(self.need.artifact))
        routes = {_route_of(entry) for entry in searched if isinstance(entry, Candidate)}
        # The search does not reach every copy. Of the others, those that are in use come first.
        others = [copy for copy in self._context.copies() if _route_of(copy) not in routes]
        committed = [self._context.earlier, *self.resolver.process.loaded]
        in_use = [copy for copy in others if copy in committed]
        return [*in_use, *searched, *(copy for copy in others if copy not in committed)]

    def _explain_empty_place(self, entry: Place | Gap) -> Step:
        target = self.resolver.target
        if isinstance(entry, Gap):
            return Step(entry.strategy, entry.path, *describe_gap(entry, target.interpreter.system))
        strategy, directory = entry.origin.strategy, entry.directory
        identity = target.fs.identity(directory)
        if identity and not target.fs.allows(directory, os.X_OK):
            target.fs.names(directory)  # the failed listing records the reason
        if reason := target.fs.unreadable.get(identity):
            return Step(strategy, directory, "skipped", f"unreadable: {reason}")
        what, way = "not there" if identity else "no such directory", describe_origin(entry.origin)
        return Step(strategy, directory, "absent", f"{what} ({way})" if way else what)

    def _explain_winner(self, winner: Candidate, ban: str | None) -> tuple[Verdict, str]:
        if ban:
            return "rejected", f"the strict policy forbids it: {ban}"
        context = self._context
        rejections = filter(None, (rule(winner, context) for rule in context.preferences))
        reasons = [describe_rejection(rejection, winner, self.need) for rejection in rejections]
        return "chosen", "; although: ".join([describe_detail(winner), *reasons])

    def _explain_loser(self, copy: Candidate, is_after_winner: bool) -> tuple[Verdict, str]:
        winner = self.winner
        if (
            winner
            and copy.real_path == winner.real_path
            and (is_after_winner or self._context.earlier)
        ):
            return "shadowed", "the same file as the chosen one"
        if rejection := _find_rejection(copy, self._context, winner, is_after_winner):
            return "rejected", describe_rejection(rejection, copy, self.need)
        reason = "later in the order" if is_after_winner else "another copy was returned earlier"
        return "shadowed", f"version {copy.version}, {reason}" if copy.version else reason

    # The error, for a requirement that has no answer.

    def list_usable(self) -> list[Candidate]:
        """Return the copies that work, but are not of the version that was asked for."""
        other_codes = ("unusable", "other-soname")
        return [copy for copy, rejection in self.rejections if rejection.code not in other_codes]

    def list_broken(self) -> list[tuple[Candidate, Fault]]:
        """Return the broken copies that are to blame for the failure, each with its fault.

        Beside a working copy of the wrong version, a broken one is only to blame if it might have
        met the request.
        """
        need, has_usable, broken = self.need, bool(self.list_usable()), []
        for copy, rejection in self.rejections:
            if not rejection.fault or not need.accepts_name_of(copy):
                continue
            is_ruled_out = (copy.numbers or copy.cuda) and rules.requested(copy, self._context)
            if not (has_usable and is_ruled_out):
                broken.append((copy, rejection.fault))
        return broken

    def summarise_error(self) -> PathfinderError:
        """Return the error with a message of one line."""
        need, artifact, broken = self.need, self.need.artifact, self.list_broken()
        name = need.soname or artifact.name
        if artifact.kind != "library":
            name += f" ({artifact.kind})"
        request = _describe_request(need)
        if self.list_usable() and not broken:
            return IncompatibleError(f"no usable copy of {name} meets {request or 'the policy'}")
        for _, fault in broken:
            cause = fault.root_cause
            if cause.pin and cause.code == "empty-pin":
                lacking = find_library_row(cause.soname, self.resolver.target.windows)
                what = lacking.name if lacking else cause.soname
                return _build_pin_error(cause.pin, f"{what} for {artifact.name}")
        problem = f"{broken[0][0].path}: {describe_fault(broken[0][1])}" if broken else ""
        if pin := self.resolver.settings.pins.get(artifact):
            why = problem or f"use the path of {artifact.name}'s file, or of its directory"
            return _build_pin_error(pin, f"{name}: {why}")
        if broken:
            return LoadError(f"{name} is installed but broken: {problem}")
        return NotFoundError(f"{name} was not found" + (f" (wanted: {request})" if request else ""))

    def describe_failure(self) -> list[str]:
        """Return the lines that say what was wanted, and what stood in the way."""
        summary, obstacles = str(self.summarise_error()), self._list_obstacles()
        if len(obstacles) > MOST_OBSTACLES:
            shown = MOST_OBSTACLES - 1
            obstacles[shown:] = [f"... and {len(obstacles) - shown} more"]
        strategies = ", ".join(self.resolver.inventory.order(self.need.artifact))
        lines = [summary, f"Searched: {strategies}", *(f"  {line}" for line in obstacles)]
        return list(map(make_printable, lines))

    def _list_obstacles(self) -> list[str]:
        """Return a line for each rejected file, and for each place that could not be searched."""
        rejected: dict[str, str] = {}
        for copy, rejection in self.rejections:
            reason = describe_rejection(rejection, copy, self.need)
            rejected.setdefault(copy.real_path, f"rejected {copy.path}: {reason}")
        skipped = []
        for entry in self._list_entries():
            if isinstance(entry, Candidate):
                continue
            step = self._explain_empty_place(entry)
            is_unreadable = isinstance(entry, Place) and step.verdict == "skipped"
            if is_unreadable or (isinstance(entry, Gap) and entry.code in NOTABLE_GAPS):
                skipped.append(f"skipped {step.path or step.strategy}: {step.reason}")
        return [*rejected.values(), *dict.fromkeys(skipped)]

    def build_error(self) -> PathfinderError:
        """Return the whole error: what went wrong, what to install, and where to learn more."""
        summary, artifact = self.summarise_error(), self.need.artifact
        lines = self.describe_failure()
        if not isinstance(summary, ConfigError):
            lines += filter(None, [self.describe_blocker() or self._suggest_package()])
        option = "" if artifact.kind == "library" else f" --kind {artifact.kind}"
        lines.append(
            "Run `cuda-pathfinder doctor` for a diagnosis, or "
            f"`cuda-pathfinder explain {artifact.name}{option}` for the whole search."
        )
        return type(summary)("\n".join(lines), self.trace(), summary._setting)

    def describe_blocker(self) -> str | None:
        """Return why installing a package would not help, or None if it would."""
        artifact, root = self.need.artifact, self.resolver.settings.root
        if artifact.is_part_of_driver and self.list_usable():
            return "Upgrade the NVIDIA driver."
        if artifact.is_part_of_driver:
            return "It is a part of the NVIDIA driver, which pip and conda cannot install."
        if self.list_broken():
            return None
        if any(rejection.code == "soname-taken" for _, rejection in self.rejections):
            return "Ask for it before the import or the load that brings in the other copy."
        if root and artifact.package.toolkit:
            return f"Only the install that {root.name} names is searched."
        return None

    def _suggest_package(self) -> str | None:
        """Return a sentence that names the package to install or to reinstall, if there is one."""
        if broken := self.list_broken():
            return self.suggest_repair(*broken[0])
        if any(rejection.code == "unknown-minor" for _, rejection in self.rejections):
            return None  # a newly installed copy would not show its minor either
        package = name_package(self.resolver, self.need.artifact, self.choose_release())
        if package.rpartition(" ")[2] in {copy.package or None for copy, _ in self.rejections}:
            return f"To get it, install another version of {package}."
        return f"To get it, install {package}." if package else None

    def suggest_repair(self, copy: Candidate, fault: Fault) -> str | None:
        """Return a sentence that names the package behind the fault of a broken copy."""
        while fault.cause and (fault.copy or fault.cause.soname):
            copy, fault = fault.copy or copy, fault.cause
        if fault.code == "not-executable":
            return "To repair it, give the file permission to be executed."
        lacking = find_library_row(fault.soname, self.resolver.target.windows)
        if fault.soname and not lacking:
            return make_printable(f"Install the system's package for {fault.soname}.")
        if lacking and lacking.is_part_of_driver:
            return "It needs the NVIDIA driver, which pip and conda cannot install."
        if lacking and lacking.package is not copy.artifact.package:
            package = name_package(self.resolver, lacking, copy.cuda[:1])
            return f"To repair it, install {package}." if package else None
        return f"To repair it, reinstall the package {copy.package}." if copy.package else None

    def choose_release(self) -> Version:
        """Return the CUDA release for which the component should be installed, or ()."""
        need, release = self.need, self._context.release
        check_release(release)
        if need.specifier and need.artifact.package.numbered_like_cuda and not need.cuda:
            for major in (*release.cuda[:1], *reversed(MAJORS)):
                versions = [(major, minor, 99) for minor in range(20)]
                if any(rules.is_sure_to_meet(need.specifier, version) for version in versions):
                    return (major,)
        # Once a wheel is installed, it decides the major in place of the machine's own toolkit.
        # So it may as well be of the major that suits the hardware.
        if release.source in ("variable", "machine"):
            return choose_major_to_install(self.resolver, release.cuda)
        return release.cuda


def _describe_request(need: Requirement) -> str:
    """Return words such as "version >=9 and CUDA 13", or "" if any copy would do."""
    wanted = [f"version {need.specifier}"] if need.specifier else []
    wanted += [f"CUDA {format_version(need.cuda)}"] if need.cuda else []
    return " and ".join(wanted)


def check_release(release: Release | None) -> None:
    """Raise ConfigError if the `cuda` setting asks for a release that is not installed at all."""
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
    """Return what identifies a step of a trace: the strategy and the path."""
    return copy.origin.strategy, copy.path


# These rules reject a copy whatever else was found. The others only rank it against other copies.
ABSOLUTE_RULES = (rules.usable, rules.requested, rules.driver_runs_the_release, rules.one_major)


def _find_rejection(
    copy: Candidate, context: ResolutionContext, winner: Candidate | None, is_after_winner: bool
) -> Rejection | None:
    """Return the most useful reason why a copy was not chosen, or None if it only came later."""
    preferences = context.preferences if winner else ()
    # "Its major is unknown" is the least helpful reason, so it comes last.
    ranked = sorted(preferences, key=lambda rule: rule is rules.known_major)
    # A copy's own faults tell the reader more than that the winner is already loaded. A losing
    # driver whose file name has no version is not checked, because that would load it.
    order = [rules.usable, rules.requested, rules.same_build_as_library]
    if copy.numbers or not winner:
        order.append(rules.driver_runs_the_release)
    for rule in (*order, *ranked, rules.only_copy_of_its_soname):
        rejection = rule(copy, context)
        winner_breaks_it = rejection and winner and rule in preferences and rule(winner, context)
        if rejection and not winner_breaks_it:
            return None if is_after_winner and rule not in ABSOLUTE_RULES else rejection
    return None
