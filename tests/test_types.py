"""What a user's type checker makes of the public names."""

import re
from typing import get_args

import pytest
from support import real
from support.host import PROJECT

from cuda_pathfinder import FoundVia, Kind, Layer, Policy
from cuda_pathfinder._catalog import KINDS
from cuda_pathfinder._catalog.features import LAYERS
from cuda_pathfinder._search.strategies import DEFAULT_ORDER
from cuda_pathfinder._settings import POLICIES

# Each line, with a right word and a wrong one.
USES = [
    ("list[cp.Kind]().append({!r})", "binary", "program"),
    ("cp.find('cudart', {!r})", "headers", "hedaers"),
    ("cp.explain('cudart', {!r})", "static", "archive"),
    ("cp.configure(policy={!r})", "strict", "lenient"),
    ("cp.capability('nvml', layer={!r})", "bindings", "binding"),
    ("cp.load('nvrtc').kind == {!r}", "library", "lib"),
    ("cp.load('nvrtc').found_via == {!r}", "site-packages", "wheel"),
    ("cp.explain('nvrtc').steps[0].verdict == {!r}", "shadowed", "hidden"),
    ("cp.capability('nvml').status == {!r}", "broken", "missing"),
    ("cp.capability('nvml').layer == {!r}", "library", "libraries"),
]


@pytest.mark.real
def test_a_misspelt_word_fails_type_checking(host):
    lines = [line.format(word) for line, *words in USES for word in words]
    host.write("use.py", "\n".join(["import cuda_pathfinder as cp", *lines]))
    host.python = real.venv("mypy==2.5.0") / "bin/python"
    host.set(MYPYPATH=PROJECT)
    said = host.run("-m", "mypy", "--strict", "--follow-imports=silent", "use.py", status=1).stdout
    faulted = [int(number) for number in re.findall(r"use.py:(\d+): error", said)]
    assert faulted == list(range(3, len(lines) + 2, 2))


def test_the_types_list_the_values():
    assert (get_args(Kind), get_args(Policy), get_args(Layer)) == (KINDS, POLICIES, LAYERS)
    assert get_args(FoundVia) == ("pin", "already-loaded", *DEFAULT_ORDER)


@pytest.mark.real
def test_the_public_types_are_complete(host):
    """A type checker must never have to infer a type that a user of the package can reach."""
    host.python = real.venv("pyright[nodejs]==1.1.414") / "bin/python"
    environ = {"PATH": str(host.python.parent), "PYTHONPATH": str(PROJECT), "HOME": str(host.root)}
    arguments = "--verifytypes", "cuda_pathfinder", "--ignoreexternal"
    report = host.run("-m", "pyright", *arguments, env=environ).stdout
    assert "Type completeness score: 100%" in report
