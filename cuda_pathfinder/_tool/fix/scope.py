"""Decides which files a fix can change, and so which ones a transaction saves.

In a virtual or conda environment, those are the top directories in which a package has a file. In a
system Python or the user site, they are site-packages and the files elsewhere that a RECORD lists.
A project adds its lock file, and the manifests of its workspace.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from cuda_pathfinder._target import Target

from .availability import may_share_files
from .fixes import Fix, names_in
from .installers import Installer
from .undo.records import find_records, list_recorded_files
from .undo.saved_state import Scope

STORE_NAME = ".cuda-pathfinder-fix"
# What installers put at the top of a virtual or conda environment, besides packages' files.
STANDARD_NAMES = {
    *("bin", "lib", "lib64", "include", "share", "Scripts", "Lib", "Include"),
    *("pyvenv.cfg", "CACHEDIR.TAG", ".gitignore", ".lock"),
}
CONDA_NAMES = {"conda-meta", "targets", "nvvm", "libexec", "Library", "__clobbers__", ".download"}
# These hold other environments, a cache, settings and data, even if a package has a file there.
USERS_NAMES = {"envs", "pkgs", "etc", "var"}
# Installers write into these files, where they would replace any other. Windows is different:
# it cannot delete a link to a program that is running.
NEEDS_A_COPY = re.compile(
    r"(\.pth|\.egg-link|pyvenv\.cfg|conda-meta/[^.]+|-packages/[^/]+/__init__\.py|\.exe|\.pyd)$"
)
ASK_FOR_DIRECTORIES = """\
import sys
del sys.path[0]
import json, os, site, sysconfig
sites = [path for path in site.getsitepackages([sys.prefix]) if path.endswith("-packages")]
scripts = [sysconfig.get_path("scripts")]
if site.ENABLE_USER_SITE:
    sites.append(site.getusersitepackages())
    scripts.append(sysconfig.get_path("scripts", os.name + "_user"))
print(json.dumps([sites, scripts]))
"""


def find_environment_scope(target: Target) -> Scope:
    """Return what an installer can change in an environment and in its project."""
    prefix, project = Path(target.interpreter.prefixes[0]).resolve(), Installer(target).project
    sites, script_directories = _ask_for_directories(target)
    scope = Scope()
    if (prefix / "conda-meta").exists():
        scope = _find_conda_scope(prefix, sites)
    elif (prefix / "pyvenv.cfg").exists():
        names = STANDARD_NAMES | _list_owned_names(prefix, sites)
        # Unknown entries suggest a project that is its own venv, with its own bin and lib.
        is_apart = project and not project.is_the_prefix(os.path.dirname(project.manifest_path))
        if is_apart or names.issuperset({*os.listdir(prefix)} - {STORE_NAME}):
            scope.trees = [str(prefix / name) for name in sorted(names - USERS_NAMES)]
    inside = tuple(tree + os.sep for tree in scope.trees)
    scope.trees += [site for site in sites if not site.startswith(inside)]
    scope.sites += sites
    scope.neighbours += [str(path) for path in prefix.iterdir() if path.is_dir()]
    for directory in script_directories:
        scope.neighbours += [str(p) for p in Path(directory).glob("*") if os.access(p, os.R_OK)]
    if project:
        scope.manifests = list(map(os.path.realpath, project.list_manifests()))
        scope.lock_files = [
            os.path.realpath(Path(project.manifest_path).parent / project.lock_file)
        ]
    return scope


def find_other_scopes(target: Target, plan: Sequence[Fix], saved: Collection[str]) -> list[Scope]:
    """Return what a plan changes outside the environment, except for the sites that are saved."""
    scopes = []
    for directory in {os.path.realpath(fix.target) for fix in plan if fix.target}.difference(saved):
        # `--target` replaces whole top directories, but the directory may be a project's own.
        names = _list_owned_names(Path(directory), [directory]) | {"nvidia", "bin", ".lock"}
        scopes.append(Scope([os.path.join(directory, name) for name in names], [directory]))
    # Under a virtual environment, conda installs into the environment's base.
    if target.distributions.conda_prefix and any(fix.source == "conda" for fix in plan):
        base = Path(target.distributions.conda_prefix).resolve()
        if str(base / "conda-meta") not in saved:
            scopes.append(_find_conda_scope(base, []))
    return scopes


def list_files_to_copy(target: Target, plan: Sequence[Fix], saved: Iterable[str]) -> set[str]:
    """Return the files for which a hard link is not enough, since they may be written in place.

    Poetry, and uv where it copies, write one build of a package into the files of another.
    """
    coming = [*names_in(plan, "install", "reinstall"), *(n for fix in plan for n in fix.brings)]
    removed = names_in(plan, "remove")
    records = [
        Path(installed.dist_info, "RECORD")
        for name, installed in target.distributions.by_name.items()
        if name in removed or any(may_share_files(name, other) for other in coming)
    ]
    by_name = {path for path in saved if NEEDS_A_COPY.search(path.replace(os.sep, "/"))}
    return by_name | list_recorded_files(records)


def _ask_for_directories(target: Target) -> tuple[list[str], list[str]]:
    """Return the directories for packages and for scripts into which this user can install."""
    command = [target.interpreter.command(), "-B", "-c", ASK_FOR_DIRECTORIES]
    output = subprocess.check_output(command, env=target.environ, stdin=subprocess.DEVNULL)
    sites, scripts = json.loads(output.splitlines()[-1])
    return _keep_writable(sites), _keep_writable(scripts)


def _keep_writable(directories: Iterable[str]) -> list[str]:
    resolved = dict.fromkeys(map(os.path.realpath, directories))
    return [path for path in resolved if os.access(path, os.W_OK) or not os.path.exists(path)]


def _find_conda_scope(prefix: Path, sites: Sequence[str]) -> Scope:
    records = str(prefix / "conda-meta")
    names = STANDARD_NAMES | CONDA_NAMES | _list_owned_names(prefix, [records, *sites])
    return Scope([str(prefix / name) for name in sorted(names - USERS_NAMES)], [records])


def _list_owned_names(directory: Path, sites: Iterable[str]) -> set[str]:
    """Return the entries of a directory under which an installed package has a file."""
    start = os.path.join(directory, "")
    inside = [path for path in list_recorded_files(find_records(sites)) if path.startswith(start)]
    return {path.removeprefix(start).partition(os.sep)[0] for path in inside} - {"", ".", ".."}
