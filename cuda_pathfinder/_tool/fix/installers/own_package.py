"""Installs this package into an environment that it examines from outside, where it can."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import platformdirs

from cuda_pathfinder import __version__
from cuda_pathfinder._target import Interpreter, Target
from cuda_pathfinder._target.distributions import Distributions
from cuda_pathfinder._tool.redaction import redact
from cuda_pathfinder._tool.sentences import describe_too_old
from cuda_pathfinder._versions import format_version, parse_version
from cuda_pathfinder.integrations.metadata import metadata_of

from ..fixes import Fix, Wanted
from .pip import Pip
from .tool import Command, read_origin, start_module

NAME = "cuda-pathfinder-kit"
OUR_SITE = str(Path(__file__).parents[4])


def is_installed(target: Target) -> bool:
    """Return whether an environment has this package."""
    is_listed = target.interpreter.examined_from is None or NAME in target.distributions.by_name
    return is_listed or Pip(target).has_module("cuda_pathfinder")


def describe_obstacle(target: Target) -> str:
    """Return why `enable` cannot help an environment, or "" if it can once we are installed."""
    python, site = target.interpreter, find_read_only_site(target)
    if site and is_installed(target):
        return "" if python.has_hooks else f"{site} is read-only"
    if too_old := describe_too_old(python):
        return too_old
    if is_installed(target):
        return ""
    if Pip(target).is_external:
        return f"{NAME} cannot be installed in an externally managed Python"
    if site:
        return f"{NAME} cannot be installed in {site}, which is read-only"
    if not install_ourselves(target):
        return f"{NAME} is not installed there, and the source of this copy is unknown or gone"
    return ""


def find_read_only_site(target: Target) -> str:
    """Return the environment's directory of packages if this user cannot write to it, or ""."""
    own = os.path.join(target.interpreter.prefixes[0], "") if target.interpreter.prefixes else ""
    sites = [site for site in target.distributions.sites if site.endswith("-packages")]
    sites = [site for site in sites if site.startswith(own) and target.fs.exists(site)]
    is_read_only = sites and not any(target.fs.allows(site, os.W_OK) for site in sites)
    return sites[0] if is_read_only else ""


def install_ourselves(target: Target) -> list[Fix]:
    """Return a fix that installs this package from where this copy came from, or none."""
    own = target.interpreter.examined_from
    specifier = own and _read_source(target, own)
    return [Fix("install", (Wanted(NAME, specifier),))] if specifier else []


def add_packing(target: Target, commands: list[Command]) -> list[Command]:
    """Return the commands, after one that packs this copy into a wheel if they install that."""
    wheel = _locate_own_wheel()
    if not any(f"{NAME} @ {wheel.as_uri()}" in command.packages for command in commands):
        return commands
    packing = Command((*start_module(target, "own_wheel"), str(wheel)))
    # A dry run would come before the wheel exists.
    return [packing, *(command._replace(has_dry_run=False) for command in commands)]


def _read_source(target: Target, own: Interpreter) -> str:
    """Return what follows our name in a requirement for this very copy, or ""."""
    installed, metadata = Distributions(target.fs, own).by_name.get(NAME), metadata_of(target)
    if installed is None:
        return ""
    is_this_copy = target.fs.identity(installed.site) == target.fs.identity(OUR_SITE)
    if not (is_this_copy or metadata.is_editable(installed)):
        return ""
    if origin := read_origin(target, installed):
        reference = _spell_url(target, origin)
        has_a_secret = redact(reference) != reference
        return f" @ {_locate_own_wheel().as_uri()}" if has_a_secret else reference
    # An index has neither conda's packages nor somebody's own builds, such as 0.3.dev1+g1a2b3c.
    is_a_release = installed.version == format_version(parse_version(installed.version))
    has_other_source = metadata.is_from_conda(installed) or metadata.read(
        installed, "direct_url.json"
    )
    is_from_an_index = is_a_release and not has_other_source
    return f"=={installed.version}" if is_from_an_index else ""


def _locate_own_wheel() -> Path:
    name = f"{NAME.replace('-', '_')}-{__version__}-py3-none-any.whl"
    return platformdirs.user_cache_path(NAME).absolute() / "wheels" / name


def _spell_url(target: Target, record: dict[str, Any]) -> str:
    """Return the direct reference for a direct_url.json (PEP 610), or "" if its file is gone."""
    url = str(record.get("url", ""))
    path = unquote(urlsplit(url).path).removeprefix("/" if os.name == "nt" else "")
    if not url or (url.startswith("file:") and not target.fs.exists(path)):
        return ""
    if vcs := record.get("vcs_info"):
        url = f"{vcs.get('vcs')}+{url}@{vcs.get('commit_id')}"
    if subdirectory := record.get("subdirectory"):
        url += f"#subdirectory={subdirectory}"
    return f" @ {url}"
