"""Checks that each package would get the libraries that it needs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator

from cuda_pathfinder._catalog import LINKER, NVRTC, NVVM, Artifact, row
from cuda_pathfinder._catalog.consumers import TORCH
from cuda_pathfinder._catalog.packages import MAJORS, NCCL
from cuda_pathfinder._explain.copies import describe_copy
from cuda_pathfinder._gpu.fit import fits
from cuda_pathfinder._model import Candidate
from cuda_pathfinder._tool.fix.availability import rivals_of, specifier_for
from cuda_pathfinder._tool.fix.fixes import Fix
from cuda_pathfinder._tool.fix.installers import own_package
from cuda_pathfinder._tool.hardware.driver_faults import DriverEvidence
from cuda_pathfinder._tool.packages.torch import loads_its_wheels
from cuda_pathfinder._tool.sentences import join_names
from cuda_pathfinder._versions import Version, format_version, is_different, parse_version
from cuda_pathfinder.integrations.programs import Outcome, Program
from cuda_pathfinder.integrations.sentences import describe_default, wanted_name

from ..context import DoctorContext, Finding, Fixes, InstalledPackage, Status, problem_if
from ..preloading import enable_if_possible, expose_copies, remark_on_hooks
from .layout import LDCONFIG, find_uncached

LOADS = re.compile(r"\b(CDLL|WinDLL|LoadLibrary)\(")
CALLS_US = re.compile(r"cuda_pathfinder.*\bload_dependencies\(", re.DOTALL)
FOR_OTHERS = re.compile(r"RTLD_GLOBAL|nvidia")  # and not just to call a function of its own


def check_needs(context: DoctorContext) -> Iterator[Finding]:
    """Yield what each package lacks or cannot see, unless it is built for the wrong major."""
    for package in context.asked:
        if any(each.id == f"requirements:{package.name}" for each in context.findings):
            continue
        lacks = _check_unopened(context, package), _check_missing(context, package)
        found = [*filter(None, lacks), *_check_unseen(context, package)]
        if not found and package.outcomes:
            message = f"{package.label} gets the libraries that it needs"
            found = [Finding(f"needs:{package.name}", "ok", message)]
        yield from (finding._replace(package=package.name) for finding in found)


def _check_unopened(context: DoctorContext, package: InstalledPackage) -> Finding | None:
    release = context.resolved.release
    release = release if package.program.cuda in ((), release[:1]) else package.program.cuda
    if not (lacking := find_unopened(context, package, release)):
        return None
    names = join_names(each.name for each in lacking)
    of_release = f" of CUDA {release[0]}" if release else ""
    message = f"{package.label} needs {names}{of_release}, and there is none"
    is_of_use = not release or fits(release[:1], context.resolver.hardware)
    fixes = context.install(lacking, release) if is_of_use else []
    return Finding(f"requirements:{package.name}", _rate_lack(package, lacking), message, fixes)


def find_unopened(
    context: DoctorContext, package: InstalledPackage, cuda: Version
) -> list[Artifact]:
    """Return the libraries that a package asks its finder for, and that a major has no copy of."""
    consumer = package.program.consumer
    if not (consumer and package.program.has_finder):
        return []
    names = list(consumer.opens)
    if consumer.unlinked:
        since, name = consumer.unlinked
        names += [name] if parse_version(package.program.version) >= since else []
    return [each for each in map(row, names) if not context.has_copy(each, cuda[:1])]


def _rate_lack(package: InstalledPackage, lacking: Iterable[Artifact]) -> Status:
    """Return "warning" for libraries that are loaded on demand, as CuPy's cuBLAS is."""
    consumer = package.program.consumer
    if not (consumer and consumer.has_finder):
        return "problem"
    return problem_if(any(each.name in consumer.opens for each in lacking))


def _check_missing(context: DoctorContext, package: InstalledPackage) -> Finding | None:
    if not package.missing:
        return None
    uncached = list(map(wanted_name, _list_uncached(context, package)))
    others = [each for each in package.missing if each.default or wanted_name(each) not in uncached]
    parts = _describe_lack(others, "needs {}, which {} not installed")
    parts += [f"needs {join_names(uncached)}, which ld.so.cache lacks"] if uncached else []
    parts += _describe_wrong_copies(others)
    name, cuda = f"needs:{package.name}", package.program.cuda
    message = f"{package.label} {', and '.join(parts)}"
    if cuda and not fits(cuda, context.resolver.hardware):
        message += f". It is built for CUDA {cuda[0]}, which does not suit this driver or GPU"
        return Finding(name, "problem", f"{message}: install its build for another CUDA")
    fixes = supply_missing(context, package)
    if _is_here_for_the_cpu(context, package):
        return Finding(name, "skipped", f"{message}, but only for a GPU", fixes)
    status = _rate_lack(package, (outcome.need.artifact for outcome in package.missing))
    return Finding(name, status, message, fixes)


def _list_uncached(context: DoctorContext, package: InstalledPackage) -> list[Outcome]:
    """Return what a package lacks only because ld.so.cache is out of date."""
    sonames = set(map(os.path.basename, find_uncached(context)))
    return [each for each in package.missing if not each.default and each.need.soname in sonames]


def _is_here_for_the_cpu(context: DoctorContext, package: InstalledPackage) -> bool:
    """Return whether a package can do without CUDA, and there is no sign of a GPU or of CUDA."""
    groups = [group for group in package.program.groups if not (group.is_backend or group.is_guess)]
    if package.program.has_finder or not all(group.is_for_the_gpu for group in groups):
        return False
    if context.target.hardware.given or context.resolved.get("cuda") or context.resolved.release:
        return False
    return not DriverEvidence(context.target).shows_a_gpu


def _check_unseen(context: DoctorContext, package: InstalledPackage) -> Iterator[Finding]:
    """Yield the findings for libraries that are there, and that the loader would not take."""
    has_hooks = context.target.interpreter.has_hooks
    for cause, unseen in _group_by_culprit(_list_unseen(context, package)).items():
        of_plugins = list(filter(package.needs_loader_path, unseen))  # no hook sees C open those
        if not has_hooks and (others := [each for each in unseen if each not in of_plugins]):
            message = f"{package.label} {_describe_unseen(others)}{remark_on_hooks(context)}"
            fixes = expose_copies(context, others)
            yield Finding(f"needs:{package.name}", "problem", message, fixes, cause=cause)
        if of_plugins and not (has_hooks and _opens_its_plugins(context, package)):
            yield _report_for_c(context, package, of_plugins, "problem")._replace(cause=cause)


def check_optional_needs(context: DoctorContext) -> Iterator[Finding]:
    """Yield a warning for each backend or soname whose library is there, and out of sight."""
    unseen: dict[Program, list[Outcome]] = {}
    for rescue in context.link_plan.rescues:
        # A build for another major than the package uses here is no loss.
        if rescue.group.is_backend and not is_different(rescue.group.cuda, rescue.program.cuda):
            unseen.setdefault(rescue.program, []).extend(rescue.outcomes)
    for program, outcomes in unseen.items():
        package = context.make_package(program)
        left = [each for each in outcomes if not _is_loaded_by(context, package, each)]
        left = [each for each in left if not package.is_disproved(each)]
        for cause, alike in _group_by_culprit(left).items():
            yield _report_for_c(context, package, alike, "warning")._replace(cause=cause)


def _group_by_culprit(outcomes: Iterable[Outcome]) -> dict[str, list[Outcome]]:
    """Return outcomes by the directory of the wrong copy that they get, or by "" for none."""
    groups: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        groups.setdefault(outcome.default.directory if outcome.default else "", []).append(outcome)
    return groups


def _list_unseen(context: DoctorContext, package: InstalledPackage) -> list[Outcome]:
    unseen = [each for each in package.outcomes if each.matters and each.rescue]
    return [each for each in unseen if not _is_loaded_by(context, package, each)]


def _describe_unseen(outcomes: list[Outcome]) -> str:
    parts = _describe_lack(outcomes, "cannot see {}, which {} installed")
    return ", and ".join(parts + _describe_wrong_copies(outcomes))


def _report_for_c(
    context: DoctorContext, package: InstalledPackage, unseen: list[Outcome], status: Status
) -> Finding:
    message = f"{package.label} {_describe_unseen(unseen)}"
    message += ", for an optional part" if status == "warning" else ""
    has_rescue = any(
        each.program.distribution == package.program.distribution
        for each in context.link_plan.list_rescues()
    )
    way = "`run` helps, and `enable` does not" if has_rescue else "`enable` does not help"
    # What those libraries need in turn depends on the fix, so it is left to the planner.
    direct = [each for each in unseen if not each.parent] or unseen
    fixes = [_bring_into_sight(context, package, outcome) for outcome in direct]
    message += f". C code may ask for that, so {way}"
    return Finding(f"loader-path:{package.name}", status, message, fixes, package.name)


def _bring_into_sight(
    context: DoctorContext, package: InstalledPackage, outcome: Outcome
) -> Fix | None:
    """Return the wheel that a package would find by itself, or else a longer LD_LIBRARY_PATH."""
    copy, fs = outcome.rescue, context.target.fs
    if copy is None or outcome.is_beyond_a_loader_path:
        return None
    files = {name: fs.real(os.path.join(copy.directory, name)) for name in fs.names(copy.directory)}
    would_displace = context.link_plan.would_displace(files)
    wheel = None if copy.in_wheel else _install(context, package, outcome)
    # A wheel's directory holds less than a toolkit's, and so may be safe where that is not.
    if wheel and (would_displace or _would_see(context, package, outcome, wheel)):
        return wheel
    if would_displace or context.target.windows:
        return None
    return Fix.of_loader_path([copy.directory, context.target.environ.get("LD_LIBRARY_PATH")])


def _is_loaded_by(context: DoctorContext, package: InstalledPackage, outcome: Outcome) -> bool:
    """Return whether the package's own code loads the copy that we would preload for it."""
    program, copy = package.program, outcome.rescue
    if program.has_finder and outcome.parent:  # a finder loads what a library needs before it
        return True
    if not copy or _has_code_to_load(context, package, copy):
        return True
    if _calls_us(context, package) or _has_loading_sibling(context, program, outcome):
        return True
    # Where the loader finds none, torch looks for its wheels all along sys.path.
    torch, is_in_torch = context.package_of("torch"), (program.after or program).consumer is TORCH
    if outcome.default or not (torch and is_in_torch and copy.origin.strategy == "site-packages"):
        return False
    is_torchs = any(each.package is copy.artifact.package for each in torch.needs)
    return is_torchs and context.target.once(loads_its_wheels)


def _calls_us(context: DoctorContext, package: InstalledPackage) -> bool:
    """Return whether a package has us load what its binaries need, and we are installed."""
    if package.program.consumer or own_package.NAME not in context.installed.by_name:
        return False
    return any(CALLS_US.search(source) for source in _read_sources(context, package))


def _has_loading_sibling(context: DoctorContext, program: Program, outcome: Outcome) -> bool:
    """Return whether a binary links to another of its package, which finds the library."""
    need = outcome.need
    if outcome.default or not (need.needed_by and need.is_linked):
        return False
    siblings = [
        binary
        for binary in program.binaries
        if os.path.basename(binary.path) in need.needed_by.image.needed
        and need.soname in binary.image.needed
    ]
    # A sibling that the loader cannot find must have been loaded before.
    find = context.target.loader.find
    earlier = [each for each in siblings if not find(os.path.basename(each.path), need.needed_by)]
    return any(find(need.soname, sibling) for sibling in earlier)


def _has_code_to_load(context: DoctorContext, package: InstalledPackage, copy: Candidate) -> bool:
    """Return whether an unknown package requires a copy's wheel, and has code for such a load."""
    if package.program.consumer or package.name not in context.installed.askers(copy.package):
        return False
    sources = _read_sources(context, package)
    return any(LOADS.search(source) and FOR_OTHERS.search(source) for source in sources)


def _opens_its_plugins(context: DoctorContext, package: InstalledPackage) -> bool:
    """Return whether a package's Python code names all its plugins, and uses ctypes."""
    text = "".join(_read_sources(context, package))
    plugins = [group.owner for group in package.program.groups if group.is_plugin]
    stems = (os.path.basename(path).partition(".")[0] for path in plugins)
    return bool(LOADS.search(text)) and all(stem in text for stem in stems)


def _read_sources(context: DoctorContext, package: InstalledPackage) -> Iterator[str]:
    """Yield the Python files at the top of each directory that holds a package's binaries."""
    if distribution := context.installed.by_name.get(package.name):
        site, fs, binaries = distribution.site, context.target.fs, package.program.binaries
        for top in {os.path.relpath(each.path, site).split(os.sep)[0] for each in binaries}:
            yield from map(fs.text, fs.glob("*.py", os.path.join(site, top)))


def _describe_lack(outcomes: Iterable[Outcome], template: str) -> list[str]:
    """Return a template filled with the libraries that the loader has no copy of, and a verb."""
    names = [wanted_name(outcome) for outcome in outcomes if not outcome.default]
    verb = "is" if len(set(names)) == 1 else "are"
    return [template.format(join_names(names), verb)] if names else []


def _describe_wrong_copies(outcomes: Iterable[Outcome]) -> list[str]:
    """Return a clause for each library that the loader has a wrong copy of, not for each part."""
    clauses: dict[Artifact, str] = {}
    for outcome in outcomes:
        if outcome.default:
            text = f"needs {wanted_name(outcome)}, for which {describe_default(outcome)}"
            clauses.setdefault(outcome.need.artifact, text)
    return list(clauses.values())


def supply_missing(context: DoctorContext, package: InstalledPackage) -> Fixes:
    """Return the fixes that install all that a package lacks, and let it see that."""
    fixes: Fixes = []
    uncached = _list_uncached(context, package)
    for outcome in package.missing:
        if outcome in uncached:
            fixes.append(LDCONFIG)
        elif fix := _repair(context, outcome) or _install(context, package, outcome):
            fixes.append(fix)
            # A plugin gets its variable once the planner sees where the wheel will lie.
            is_settled = context.target.interpreter.has_hooks or package.needs_loader_path(outcome)
            if not (is_settled or _would_see(context, package, outcome, fix)):
                fixes += enable_if_possible(context)
    return fixes


def upgrade_links(context: DoctorContext, library: Candidate) -> Fixes:
    """Return the fixes for a library that imports symbols which its installed links lack."""
    package = InstalledPackage(context.programs.read_file(library.file), context.resolver)
    old = [
        each for each in package.missing if each.rejection and each.rejection.code == "lacks-symbol"
    ]
    return [_install(context, package, outcome) for outcome in old]


def _repair(context: DoctorContext, outcome: Outcome) -> Fix | None:
    """Return the fix for an installed package whose file of the library is damaged or gone."""
    need, installed = outcome.need, context.installed
    names = map(need.artifact.package.pip_name, MAJORS)
    wheels = filter(None, map(installed.by_name.get, names))
    # The wheels of two majors may claim the one file.
    for wheel in sorted(wheels, key=lambda wheel: not installed.demands(wheel.name)):
        for file, entry in (installed.record(wheel) or {}).items():
            if os.path.basename(file) != need.soname:
                continue
            status = context.target.fs.status(os.path.join(wheel.site, file))
            if isinstance(status, OSError) or entry.size not in ("", str(status.st_size)):
                return context.advice.reinstall_wheel(wheel.site, wheel.name, wheel.version)
    for copy in filter(None, (outcome.default, *context.copies(need.artifact))):
        if copy.fault and copy.package and copy.answers_to(need.soname):
            return context.advice.repair(copy)
    return None


def _install(context: DoctorContext, package: InstalledPackage, outcome: Outcome) -> Fix | None:
    need, default, product = outcome.need, outcome.default, outcome.need.artifact.package
    specifier = specifier_for(need.artifact, need.soname)
    if need.oldest:
        specifier = f">={format_version(need.oldest)},<{need.oldest[0] + 1}"
    elif not specifier and default and default.package and default.version:
        specifier = f">{default.version}"  # it lacks symbols that later ones have
    of_parent = outcome.parent.cuda[:1] if outcome.parent else ()
    release = of_parent or _find_release(context, package, outcome)
    if product is NCCL and release and not context.installed.demands(NCCL.pip_name(release[0])):
        # NCCL's wheels all write one file, so the one that a package requires has to be shared.
        required = list(filter(context.installed.demands, rivals_of(NCCL.pip_name(release[0]))))
        release = next(((n,) for n in MAJORS if NCCL.pip_name(n) in required[:1]), release)
    return context.advice.install(need.artifact, release, specifier)


def _find_release(context: DoctorContext, package: InstalledPackage, outcome: Outcome) -> Version:
    """Return the CUDA major that a library is needed in."""
    of_rescue = outcome.rescue.cuda[:1] if outcome.rescue else ()
    return package.outcomes.get(outcome) or of_rescue or context.resolved.release[:1]


def _would_see(
    context: DoctorContext, package: InstalledPackage, outcome: Outcome, fix: Fix
) -> bool:
    """Return whether the package would find a library where a fix installs it."""
    needed_by, wheel = outcome.need.needed_by, outcome.need.artifact.package
    if outcome.default and not outcome.default.package:  # and it would still come first
        return False
    if fix.source == "conda" or package.program.has_finder or needed_by is None:
        return True
    major = (_find_release(context, package, outcome) or MAJORS[-1:])[0]
    ending = os.path.normpath(f"{wheel.wheel_directory(major)}/lib")
    return any(
        place.directory.endswith(ending) for place in context.target.loader.listed(needed_by)
    )


def check_other_finder(context: DoctorContext) -> Iterator[Finding]:
    """Yield a finding where NVIDIA's finder takes a compiler that does not fit, and ours would."""
    for package in context.asked:
        if context.target.interpreter.has_hooks or not package.program.has_finder:
            continue
        asked = {outcome.need.artifact for outcome in package.outcomes}
        for artifact in filter(asked.__contains__, (NVRTC, NVVM, LINKER)):
            wheels = [copy for copy in context.copies(artifact) if copy.in_wheel and copy.cuda]
            theirs = max(reversed(wheels), key=lambda copy: copy.cuda[0], default=None)
            ours, hardware = context.resolved.chosen.get(artifact), context.resolver.hardware
            if not theirs or fits(theirs.cuda[:1], hardware):
                continue
            if ours and ours.cuda and fits(ours.cuda[:1], hardware):
                message = (
                    f"{package.label} gets {describe_copy(theirs)} from NVIDIA's cuda.pathfinder, "
                    f"though only CUDA {ours.cuda[0]} suits this driver and GPU"
                ) + remark_on_hooks(context)
                status, fixes = problem_if(artifact in package.needs), enable_if_possible(context)
                yield Finding(f"needs:{package.name}", status, message, fixes, package.name)
                break
