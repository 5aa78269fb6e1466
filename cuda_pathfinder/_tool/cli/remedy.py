"""Turns a failed search into the command that would cure it."""

from __future__ import annotations

from cuda_pathfinder._catalog import DRIVER, find_library_row
from cuda_pathfinder._errors import ConfigError
from cuda_pathfinder._explain.copies import make_printable
from cuda_pathfinder._explain.explanation import Explanation
from cuda_pathfinder._model import Candidate, Fault
from cuda_pathfinder._resolve import Resolver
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
    if artifact.is_part_of_driver and not explanation.list_usable():
        return _explain_missing_driver(resolver)
    if blocker := explanation.describe_blocker():
        return blocker
    broken = explanation.list_broken()
    if broken and (repair := _suggest_repair(resolver, *broken[0])):
        return repair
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


def _suggest_repair(resolver: Resolver, copy: Candidate, fault: Fault) -> str | None:
    advice = Advice(resolver)
    if fix := advice.repair(copy):
        return advice.recommend("repair", fix)
    while fault.cause and fault.cause.soname:
        fault = fault.cause
    if not fault.soname:
        return None
    lacking = find_library_row(fault.soname, resolver.target.windows)
    if lacking and lacking.is_part_of_driver:
        return _explain_missing_driver(resolver)
    return make_printable(f"Install the system's package for {fault.soname}.")


def _explain_missing_driver(resolver: Resolver) -> str:
    if resolver.preview(DRIVER):
        return "It is a part of the NVIDIA driver, whose other packages may hold it."
    return make_printable(f"{describe(report_no_driver(resolver.target))}.")
