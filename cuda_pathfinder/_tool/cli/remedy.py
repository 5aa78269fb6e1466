"""Turns a failed search into the command that would cure it."""

from __future__ import annotations

from cuda_pathfinder._catalog import DRIVER
from cuda_pathfinder._errors import ConfigError
from cuda_pathfinder._explain.copies import make_printable
from cuda_pathfinder._explain.explanation import Explanation
from cuda_pathfinder._search.identity import MISLEADING_FILE_NAMES
from cuda_pathfinder._tool.doctor.driver_faults import report_no_driver
from cuda_pathfinder._tool.doctor.render.sentences import describe
from cuda_pathfinder._tool.fix.advice import Advice
from cuda_pathfinder._tool.fix.availability import specifier_for
from cuda_pathfinder._versions import abi_of, format_version


def suggest_remedy(explanation: Explanation) -> str | None:
    """Return what the user can do about a search that has failed, or None."""
    resolver, need = explanation.resolver, explanation.need
    artifact, advice = need.artifact, Advice(resolver)
    if explanation.describe_ban():
        _, fix = advice.explain_conflict(explanation.resolution.conflicts[0])
        return advice.recommend("fix", fix)
    if explanation.winner or isinstance(explanation.summarise_error(), ConfigError):
        return None
    if _needs_the_driver(explanation) and not resolver.preview(DRIVER):
        return make_printable(f"{describe(report_no_driver(resolver.target))}.")
    if blocker := explanation.describe_blocker():
        return blocker
    if broken := explanation.list_broken():
        copy, fault = broken[0]
        if fix := advice.repair(copy):
            return advice.recommend("repair", fix)
        if fault.soname:  # No installer has what it lacks, so the library's own words will do.
            return explanation.suggest_repair(copy, fault)
    if resolver.settings.root and artifact.package.toolkit:
        return None  # a package would lie outside the only install that is searched
    is_minor_unknown = any(why.code == "unknown-minor" for _, why in explanation.rejections)
    if is_minor_unknown or (artifact.linux_only and resolver.target.interpreter.system != "linux"):
        return None
    specifier = str(need.specifier or specifier_for(artifact, need.soname))
    if need.is_full_name and artifact.name not in MISLEADING_FILE_NAMES:
        specifier = f"=={format_version(abi_of(need.soname))}.*"
    fix = advice.install(artifact, explanation.choose_release(), specifier)
    return advice.recommend("install", fix)


def _needs_the_driver(explanation: Explanation) -> bool:
    """Return whether a search has failed for want of one of the driver's libraries."""
    if explanation.need.artifact.is_part_of_driver:
        return not explanation.list_usable()
    driver_names = DRIVER.file_names(explanation.resolver.target.windows)
    return any(fault.soname in driver_names for _, fault in explanation.list_broken())
