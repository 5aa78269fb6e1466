"""Examines an environment or a lock once for each kind of node, and joins the results."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from threading import RLock

from cuda_pathfinder import _model
from cuda_pathfinder._catalog.releases import RELEASES
from cuda_pathfinder._errors import UnknownNameError
from cuda_pathfinder._finder import Finder
from cuda_pathfinder._gpu.fit import release_of_branch
from cuda_pathfinder._load import Loader
from cuda_pathfinder._model import Candidate, Probe
from cuda_pathfinder._target import Target
from cuda_pathfinder._tool.fix.torch_builds import installed_cuda
from cuda_pathfinder._tool.hardware.nodes import Node, find_common_hardware
from cuda_pathfinder._tool.lock.environment import make_target
from cuda_pathfinder._tool.observe.runner import Runner
from cuda_pathfinder._versions import abi_of
from cuda_pathfinder.integrations.variants import with_probe

from .checks import run_checks
from .checks.nodes import find_image_driver
from .context import DoctorContext, Request
from .diagnosis import Diagnosis, make_diagnosis
from .examine import refuse_unknown_names
from .finding import Fact, Finding, Note


def examine_nodes(
    target: Target, request: Request, examine: Callable[[Request], Diagnosis]
) -> Diagnosis:
    """Return the findings of every node, with one plan that suits them all."""
    if not request.nodes:
        return examine(request)
    nodes = [node if request.lock else _count_compat(target, node) for node in request.nodes]
    alone = [examine(request._replace(nodes=[node])) for node in nodes]
    if len(alone) == 1:
        return alone[0]._replace(nodes=alone)

    # The plan is made for every GPU with the oldest driver. That pairing may exist on no node, so
    # only the faults that some node has are fixed.
    faults = {finding.id for result in alone for finding in result.checks if finding.is_fault}

    def select(findings: Sequence[Finding]) -> list[Finding]:
        return [finding for finding in findings if finding.id in faults]

    whole = examine(request._replace(nodes=nodes, select=select)) if faults else alone[0]
    alone = [_adopt_fixes(result, whole.checks) for result in alone]
    verdicts = {verdict.name: verdict for result in reversed(alone) for verdict in result.verdicts}
    return whole._replace(
        checks=_merge(result.checks for result in alone),
        verdicts=[
            verdict._replace(findings=_merge(result.list_faults_of(name) for result in alone))
            for name, verdict in verdicts.items()
        ],
        request=request,
        hardware=find_common_hardware(nodes),
        nodes=alone,
    )


def _count_compat(target: Target, node: Node) -> Node:
    """Return a node with the CUDA of the image's compat driver, if the node accepts that.

    Where the node's driver is not given, the image's driver still limits what can run.
    """
    version = abi_of(os.path.basename(find_image_driver(target)))
    if not (node.accepts_driver(version) or (version[1:] and not node.hardware.driver)):
        return node
    cuda = release_of_branch(version[0]) or RELEASES[-1]
    return replace(node, cuda=max(node.hardware.driver, cuda))


def _adopt_fixes(result: Diagnosis, planned: Sequence[Finding]) -> Diagnosis:
    """Return a node's result with the fixes and the advice that suit every node."""

    def adopt(finding: Finding) -> Finding:
        for twin in planned if finding.is_fault else ():
            if (twin.id, twin.kind, twin.path) == (finding.id, finding.kind, finding.path):
                return replace(finding, fixes=twin.fixes, notes=twin.notes)
        return finding.with_fixes(())

    verdicts = [
        verdict._replace(findings=list(map(adopt, verdict.findings))) for verdict in result.verdicts
    ]
    return result._replace(checks=list(map(adopt, result.checks)), verdicts=verdicts)


def _merge(lists: Iterable[Sequence[Finding]]) -> list[Finding]:
    """Return the findings of some nodes, with one for those that say the same."""
    unique = {(found.status, found.identity): found for findings in lists for found in findings}
    return list(unique.values())


def examine_lock(finder: Finder, request: Request) -> Diagnosis:
    """Judge a lock's packages for the given nodes, or else for the hardware of this machine."""
    assert request.lock
    if request.deep or request.modules:
        raise UnknownNameError("--lock installs nothing, so there is nothing to run or to import")
    python, hardware = finder.target().interpreter, request.elsewhere
    if hardware is None:
        with closing(Runner(finder, request.timeout, print)) as runner:
            finder.probe = Probe(runner.ask_driver)
            hardware = finder.resolver().hardware
    # The processor of a Mac says nothing about the Linux machines that will run the lock.
    own = python.arch if python.system == "linux" else "x86_64"
    processor = next((node.processor for node in request.nodes), "") or own
    target = make_target(
        request.lock, _model.replace(python, arch=processor), Probe(None, hardware)
    )
    # This finder has none of our settings, and its loader has loaded nothing.
    empty = Finder(partial(with_probe, target), Loader(), RLock(), RLock())
    context = DoctorContext(empty, request, None, target)
    refuse_unknown_names(context)
    has_torch = bool(installed_cuda(target))
    # A lock is changed through the requirements that it was made from, so there is no plan.
    findings = [
        replace(
            finding,
            status="ok" if finding.is_ok_if_pinned and has_torch else finding.status,
            facts={name: _name_wheels(fact) for name, fact in finding.facts.items()},
            path="",
            fixes=(),
        )
        for finding in run_checks(context)
    ]
    return make_diagnosis(context, findings, [])


def _name_wheels(fact: Fact) -> Fact:
    """Return a fact that names the locked wheels in place of their made-up files."""
    if isinstance(fact, Candidate):
        return f"{fact.package} {fact.version}"
    if isinstance(fact, Note):
        return Note(fact.kind, {name: _name_wheels(inner) for name, inner in fact.facts.items()})
    return list(map(_name_wheels, fact)) if isinstance(fact, list) else fact
