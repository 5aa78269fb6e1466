"""Imports run one way, and one module reads the machine."""

import ast
import re

import pytest
from support.host import PROJECT

PACKAGE = PROJECT / "cuda_pathfinder"
# Each part may import from the rows above its own.
LAYERS = [
    "_errors _versions",
    "_records _machine _catalog _formats _load",
    "_report",
    "_search",
    "_settings _survey _announce _bindings _driver",
    "_library _toolkit",
    "_finder",
    "_process",
    "_capabilities _doctor integrations",
    "_cli __init__",
    "__main__",
]
RANKS = {name: rank for rank, names in enumerate(LAYERS) for name in names.split()}
FILES = {str(path.relative_to(PACKAGE)): path for path in sorted(PACKAGE.rglob("*.py"))}


def imports(node, depth):
    """The parts of the package that a module imports when it runs."""
    if isinstance(node, ast.ImportFrom) and node.level == depth:
        yield from (
            [node.module.partition(".")[0]] if node.module else [alias.name for alias in node.names]
        )
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(child, depth)


@pytest.mark.parametrize("name", FILES)
def test_imports_run_one_way(name):
    part = name.partition("/")[0].removesuffix(".py")
    used = set(imports(ast.parse(FILES[name].read_text()), name.count("/") + 1))
    assert {each for each in used if RANKS[each] >= RANKS[part]} == set()
    assert part != "_search" or "_load" not in used


def test_only_one_module_reads_the_environment():
    readers = [
        name
        for name, path in FILES.items()
        if re.search(r"os\.environ\b(?!')|os\.getenv", path.read_text())
    ]
    assert readers == ["_machine.py"]
