"""`show`: what is found. It loads no toolkit library, except for `--import` or `--features`."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from itertools import chain

from cuda_pathfinder._catalog import ARTIFACTS, Artifact, row
from cuda_pathfinder._catalog.features import FEATURES, LAYERS
from cuda_pathfinder._catalog.spelling import of_any_kind
from cuda_pathfinder._errors import ConfigError
from cuda_pathfinder._explain.copies import to_found
from cuda_pathfinder._features.capabilities import Capability, capability
from cuda_pathfinder._features.driver_info import driver_info, gpus
from cuda_pathfinder._library import Results
from cuda_pathfinder._records import DriverInfo, Gpu
from cuda_pathfinder._tool.resolved_set import ESSENTIALS, ResolvedSet
from cuda_pathfinder._versions import format_version
from cuda_pathfinder.integrations.sentences import describe_gpus

from .examined import Environment, open_environment
from .terminal import fields_of, print_json, print_table, say, say_paragraph

HEADINGS = {
    "library": "Libraries",
    "headers": "Headers",
    "binary": "Programs",
    "static": "Static libraries",
    "bitcode": "Bitcode",
}
NEXT_STEPS = (
    "`cuda-pathfinder doctor` says whether your packages will use the GPU, and how to fix them.",
    "`cuda-pathfinder show` lists each component.",
)
HINT = (
    "`cuda-pathfinder explain NAME` lists the places tried, "
    "and `cuda-pathfinder doctor` tests the set."
)


def show(options: Namespace) -> int:
    """Print what is found and where, and what is missing."""
    environment = open_environment(options)
    asked = [of_any_kind(name) for name in options.names]
    overview = Overview(environment, list(chain.from_iterable(asked)), options)
    if options.json:
        overview.print_json()
    elif options.is_short:
        overview.print_summary()
    else:
        overview.print_text()
    is_one_missing = any(artifacts[0] not in overview.chosen for artifacts in asked)
    return int(is_one_missing or bool(overview.resolved.find_wrong_settings()))


class Overview:
    """What `show` prints: what is chosen, what is missing, and the driver."""

    def __init__(
        self, environment: Environment, asked: Sequence[Artifact], options: Namespace
    ) -> None:
        self.environment = environment
        results, finder = environment.results(), environment.finder()
        inventory = finder.inventory()
        self.resolved = resolved = ResolvedSet(finder.resolver(inventory), asked or ARTIFACTS)
        self.settings = inventory.settings

        # What the strict policy would not load is as good as broken.
        self.chosen, self.broken = dict(resolved.chosen), resolved.find_broken()
        for artifact in resolved.chosen:
            if reason := resolved.explanations[artifact].describe_ban():
                self.broken[artifact] = f"the strict policy forbids it: {reason}"
                del self.chosen[artifact]
        self.missing = {}
        for artifact in resolved.resolutions:
            if artifact in self.broken:
                self.missing[artifact] = self.broken[artifact]
            elif artifact in resolved.failed and (options.all or asked or artifact in ESSENTIALS):
                self.missing[artifact] = str(resolved.failed[artifact])

        self.notes = []
        for conflict in resolved.find_conflicts():
            message, fix = resolved.advice.explain_conflict(conflict)
            self.notes.append(resolved.advice.append_fix(message, fix))
        self.notes += filter(None, [resolved.describe_disagreement()])
        for conflict in resolved.find_setting_conflicts():
            self.notes.append(resolved.advice.explain_conflict(conflict)[0])

        self.driver, self.gpus = _ask_driver(results, resolved)
        self.features = _list_features(results) if options.features else []

    def print_json(self) -> None:
        """Print it as one JSON object."""
        resolved = self.resolved
        optional = {"features": list(map(fields_of, self.features))} if self.features else {}
        print_json(
            cuda_version=resolved.release or None,
            decided_by=resolved.decided_by,
            order=self.settings.order,
            policy=self.settings.policy,
            driver=fields_of(self.driver),
            gpus=list(map(fields_of, self.gpus)),
            found=[fields_of(to_found(copy)) for copy in self.chosen.values()],
            missing=[
                {"name": artifact.name, "kind": artifact.kind, "reason": reason}
                for artifact, reason in self.missing.items()
            ],
            installs=[
                {
                    "root": copy.install,
                    "found_via": copy.origin.strategy,
                    "cuda_version": copy.cuda or None,
                }
                for copy in resolved.list_installs()
            ],
            notes=self.notes,
            environment=self.environment.fields(),
            **optional,
        )

    def print_text(self) -> None:
        """Print it as a heading and a table for each kind of component."""
        self._print_head()
        for kind, heading in HEADINGS.items():
            _print_section(heading, self._list_rows(kind))
        installs = [
            (f"CUDA {format_version(copy.cuda) or '?'}", copy.origin.strategy, copy.install)
            for copy in self.resolved.list_installs()
        ]
        _print_section("Installs", installs)
        features = [
            (found.feature, found.layer, found.status, found.reason) for found in self.features
        ]
        _print_section("Features", features)
        if self.missing:
            say_paragraph([HINT])

    def print_summary(self) -> None:
        """Print the CUDA in use, what is broken or missing, and the commands that say more."""
        self._print_head()
        found = len(self.chosen)
        say(f"Found: {found} component{'' if found == 1 else 's'}")
        missing = [artifact for artifact in self.missing if artifact not in self.broken]
        for label, artifacts in ("Broken", self.broken), ("Not found", missing):
            if artifacts:
                say(f"{label}: {', '.join(map(_name_with_kind, artifacts))}")
        say_paragraph(NEXT_STEPS)

    def _print_head(self) -> None:
        resolved, settings, driver = self.resolved, self.settings, self.driver
        if resolved.release:
            say(f"CUDA {format_version(resolved.release)}: {resolved.decided_by}")
        else:
            say("No CUDA toolkit was found")
        if driver:
            version = driver.version or "of unknown version"
            say(f"Driver {version}, for CUDA up to {format_version(driver.cuda_version)}")
        else:
            say("No working driver was found")
        say(self.environment.describe())
        for line in describe_gpus(self.gpus):
            say(f"GPU: {line}")
        order = f"only {settings.root.value}" if settings.root else ", ".join(settings.order)
        if settings.stand_in:
            order += " (stand-in)"
        say(f"Order: {order}; policy: {settings.policy}")
        for note in self.notes:
            say(f"Note: {note}")

    def _list_rows(self, kind: str) -> list[Sequence[str]]:
        rows: list[Sequence[str]] = []
        for artifact, copy in self.chosen.items():
            if artifact.kind == kind:
                rows.append((artifact.name, copy.version or "-", copy.origin.strategy, copy.path))
        for artifact, reason in self.missing.items():
            if artifact.kind == kind and artifact in self.broken:
                rows.append((artifact.name, "broken", reason))
            elif artifact.kind == kind:
                rows.append((artifact.name, "not found"))
        return rows


def _ask_driver(
    results: Results, resolved: ResolvedSet
) -> tuple[DriverInfo | None, tuple[Gpu, ...]]:
    # A load that fails works out why, which takes longer than all that is printed here.
    has_a_copy = any(resolved.resolver.preview(row(name)) for name in ("cuda", "nvml"))
    if not has_a_copy and resolved.target.loader.paths.exact:
        return None, ()
    try:
        return driver_info(results), gpus(results)
    except ConfigError:  # a wrong pin, which is among the missing
        return None, ()


def _list_features(results: Results) -> list[Capability]:
    return [capability(results, feature, layer) for feature in FEATURES for layer in LAYERS]


def _name_with_kind(artifact: Artifact) -> str:
    return artifact.name if artifact.kind == "library" else f"{artifact.name} ({artifact.kind})"


def _print_section(heading: str, rows: Sequence[Sequence[str]]) -> None:
    if rows:
        say_paragraph([heading])
        print_table(rows)
