"""Runs `uv add` or `poetry add` so that an index serves some of its packages, and no others.

    python -m cuda_pathfinder._tool.fix.installers.explicit_index MANIFEST URL NAME,... COMMAND...

Neither tool does that in one transaction. `uv add --index` makes an index the first for every
package, even one that the manifest marks as explicit, and `poetry source add` outdates the lock
file. So this declares the index, runs the command, and puts the manifest back if that fails.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from .manifest import parse_toml, settings_of
from .tool import name_index

# What each tool calls its list of indexes, and how it marks one as explicit.
TABLES = {"uv": ("index", "explicit = true"), "poetry": ("source", 'priority = "explicit"')}
INDEX_VARIABLES = ("UV_INDEX", "UV_DEFAULT_INDEX")


def add_from_index(manifest: Path, url: str, names: Sequence[str], command: Sequence[str]) -> int:
    """Run the command with the named packages tied to an index, and return its exit status."""
    before, status = manifest.read_bytes(), 1
    try:
        is_uv = command[0] == "uv"
        index = _declare_index(manifest, url, "uv" if is_uv else "poetry")
        if not is_uv or _write_sources(command, f"{index}={url}", names):
            status = subprocess.call(command, close_fds=False)  # it inherits the lock of `--fix`
    finally:
        if status != 0:
            manifest.write_bytes(before)
    return status


def _declare_index(manifest: Path, url: str, tool: str) -> str:
    """Return the manifest's name for an index, which is added as an explicit one if it is new."""
    data, name = manifest.read_bytes(), name_index(url)
    key, explicit = TABLES[tool]
    declared = settings_of(parse_toml(data), tool).get(key, [])
    if tool == "uv":  # which would rename an index that it is given under another name
        same = [index for index in declared if index.get("url", "").rstrip("/") == url]
        name = same[0].get("name", name) if same else name
    if all(index.get("name") != name for index in declared):
        table = f'\n[[tool.{tool}.{key}]]\nname = "{name}"\nurl = {json.dumps(url)}\n{explicit}\n'
        data += table.replace("\n", "\r\n" if b"\r\n" in data else "\n").encode()
        parse_toml(data)  # which fails if the indexes are an inline array
        manifest.write_bytes(data)
    return name


def _write_sources(command: Sequence[str], index: str, names: Sequence[str]) -> bool:
    """Have uv tie some packages to an index without locking, and return whether it has."""
    # After `uv add` come the options, each with one value, and then the requirements.
    options, requirements = list(command[:2]), command[2:]
    while requirements[0].startswith("--"):
        option, value, *requirements = requirements
        options += [] if option == "--no-install-package" else [option, value]  # not with --frozen
    own = [text for text in requirements if re.split(r"[^\w.-]", text)[0] in names]
    # It writes a source only if it is given no other index.
    environ = {name: value for name, value in os.environ.items() if name not in INDEX_VARIABLES}
    return subprocess.call([*options, "--frozen", "--index", index, *own], env=environ) == 0


if __name__ == "__main__":
    path, address, packages, *words = sys.argv[1:]
    try:
        sys.exit(add_from_index(Path(path), address, packages.split(","), words))
    except (OSError, ValueError) as error:
        sys.exit(f"cannot add {address} to {path} as an explicit index: {error}")
