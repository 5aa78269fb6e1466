"""The commands of pip, which installs the wheels wherever no other tool does."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping

from cuda_pathfinder._target import Target
from cuda_pathfinder._versions import parse_version

from ..fixes import Fix
from .remarks import REMARKS
from .tool import Command, Tool


class Pip(Tool):
    """Writes commands for the environment's own pip, after `ensurepip` if it has none."""

    name = "pip"
    templates: Mapping[str, str] = {
        "install": "{python} -m pip install",
        "remove": "{python} -m pip uninstall -y",
        "reinstall": "{python} -m pip install --force-reinstall --no-deps",
        "unrecorded": "{python} -m pip install --ignore-installed --no-deps",
        "target": "{python} -m pip install --upgrade --no-deps --target {target}",
    }

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        override = target.environ.get("PIP_BREAK_SYSTEM_PACKAGES", "").lower()
        self.is_external = self.has_external_marker() and override not in ("1", "true", "yes", "on")
        self.title = "an externally managed Python" if self.is_external else "a pip environment"
        pip = target.distributions.by_name.get("pip")
        self.has_dry_run = pip is not None and parse_version(pip.version) >= (22, 2)

    def spell(self, fix: Fix) -> Iterator[Command]:
        (command,) = super().spell(fix)
        if self.is_external and not fix.target:
            command = command._replace(
                words=("python", *command.words[1:]), remark=REMARKS["external"]
            )
        elif self.is_virtual() and not self.has_module("pip"):
            yield Command(self.fill("{python} -m ensurepip"))
        yield command

    def has_external_marker(self) -> bool:
        """Return whether this Python is left to the system's package manager (PEP 668)."""
        if not self.prefix or self.is_virtual():
            return False
        version = f"python3.{self.target.interpreter.version[1]}"
        places = ("Lib",), ("lib", version), ("lib64", version)
        markers = [os.path.join(self.prefix, *place, "EXTERNALLY-MANAGED") for place in places]
        return any(map(self.target.fs.identity, markers))
