"""What manages this environment, from the marks that each tool leaves. Only advice asks."""

from __future__ import annotations

import base64
import hashlib
import os
import re
import sys

from .._machine import Machine, absolute
from .._model import Frozen
from .disk import Disk
from .strategies import Look

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Literal

CONDA_PROGRAMS = ("conda", "mamba", "micromamba")
# conda's shell function is on no PATH, but leaves the name of its program in a variable.
CONDA_VARIABLES = ("CONDA_EXE", "MAMBA_EXE")


class Project(Frozen):
    """A manifest and a lock file, from which a tool would make the environment again."""

    tool: Literal["uv", "poetry", "pixi"]
    manifest: str
    environment: str = ""  # pixi's name for it, unless it is the default


class Manager(Frozen):
    python: str = "python"
    prefix: str = ""
    wheels: Literal["pip", "uv", "ensurepip"] = "pip"  # "ensurepip": pip, once that has been run
    conda: str = "conda"  # the program that changes `conda_prefix`
    conda_prefix: str = ""
    project: Project | None = None
    is_external: bool = False  # PEP 668: the system's package manager owns it
    another_is_active: bool = False


def manager_of(look: Look) -> Manager:
    machine, disk = look.machine, look.disk
    python = machine.python or "python"
    if not machine.prefixes:
        return Manager(python)
    prefix, conda_prefix = machine.prefixes[0], look.packages.conda_prefix or ""
    configuration = disk.text(os.path.join(prefix, "pyvenv.cfg"))
    is_virtual = bool(configuration) or prefix == conda_prefix
    active = machine.environ.get("VIRTUAL_ENV") or machine.environ.get("CONDA_PREFIX")
    return Manager(
        python,
        prefix,
        _wheel_installer(look, configuration) if is_virtual else "pip",
        _conda_program(machine, disk, conda_prefix) if conda_prefix else "conda",
        conda_prefix,
        _project(look, prefix) if is_virtual else None,
        is_external=not is_virtual and _is_external(machine, disk, prefix),
        another_is_active=bool(active and disk.identity(active) != disk.identity(prefix)),
    )


def _wheel_installer(look: Look, configuration: str) -> Literal["pip", "uv", "ensurepip"]:
    has_pip = any("pip" in look.disk.names(site) for site in look.packages.sites)
    has_uv = _is_on_path(look.machine, look.disk, "uv")
    if re.search(r"^uv *=", configuration, re.MULTILINE):
        return "pip" if has_pip and not has_uv else "uv"
    if has_pip:
        return "pip"
    return "uv" if has_uv else "ensurepip"


def _is_on_path(machine: Machine, disk: Disk, program: str) -> bool:
    names = [f"{program}.exe", f"{program}.bat"] if machine.windows else [program]
    paths = (os.path.join(entry, name) for entry in machine.path_entries() for name in names)
    return any(map(disk.identity, paths))


def _conda_program(machine: Machine, disk: Disk, prefix: str) -> str:
    """The one that made the environment, or else any that is at hand."""
    history = disk.text(os.path.join(prefix, "conda-meta", "history"))
    makers = re.findall(r"^# cmd: (?:.*?[/\\])?(conda|mamba|micromamba)\b[^/\\ ]* ", history, re.M)
    names = [*makers[:1], *CONDA_PROGRAMS]
    files = [machine.environ.get(variable, "") for variable in CONDA_VARIABLES]
    for name in names:
        if _is_on_path(machine, disk, name):
            return name
        for file in files:
            if os.path.basename(file).removesuffix(".exe") == name and disk.identity(file):
                return file
    return names[0]


def _is_external(machine: Machine, disk: Disk, prefix: str) -> bool:
    if machine.environ.get("PIP_BREAK_SYSTEM_PACKAGES", "").lower() in ("1", "true", "yes", "on"):
        return False
    version = f"python3.{sys.version_info[1]}"
    places = ("Lib",), ("lib", version), ("lib64", version)
    return any(disk.identity(os.path.join(prefix, *each, "EXTERNALLY-MANAGED")) for each in places)


def _project(look: Look, prefix: str) -> Project | None:
    if project := _pixi_project(look.disk, prefix):
        return project
    # An editable install puts a project, or its src, on sys.path.
    for start in (os.path.dirname(prefix), absolute(os.curdir), *look.packages.sites):
        for directory in _upwards(start):
            manifest = os.path.join(directory, "pyproject.toml")
            if not look.disk.identity(manifest):
                continue
            names = look.disk.names(directory)
            if "uv.lock" in names and _is_uvs(look, directory, prefix):
                return Project("uv", manifest)
            if "poetry.lock" in names and _is_poetrys(look, directory, prefix):
                return Project("poetry", manifest)
    return None


def _upwards(directory: str) -> Iterator[str]:
    yield directory
    while (parent := os.path.dirname(directory)) != directory:
        yield (directory := parent)


def _is_uvs(look: Look, project: str, prefix: str) -> bool:
    place = look.machine.environ.get("UV_PROJECT_ENVIRONMENT") or ".venv"
    return look.disk.identity(os.path.join(project, place)) == look.disk.identity(prefix)


def _is_poetrys(look: Look, project: str, prefix: str) -> bool:
    """Outside the project, Poetry names an environment NAME-HASH-pyX.Y, by the project's path."""
    if look.disk.identity(os.path.join(project, ".venv")) == look.disk.identity(prefix):
        return True
    digest = hashlib.sha256(os.fsencode(os.path.normcase(look.disk.real(project)))).digest()
    return f"-{base64.urlsafe_b64encode(digest).decode()[:8]}-py" in os.path.basename(prefix)


def _pixi_project(disk: Disk, prefix: str) -> Project | None:
    text = disk.text(os.path.join(prefix, "conda-meta", "pixi"))
    if not text:
        return None
    import json

    try:
        record = json.loads(text)
        manifest, name = str(record["manifest_path"]), str(record["environment_name"])
    except (ValueError, KeyError, TypeError):
        return None
    if not disk.identity(manifest):  # as in an image that has only the environment
        return None
    return Project("pixi", manifest, "" if name == "default" else name)
