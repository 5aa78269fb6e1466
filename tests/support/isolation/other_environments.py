"""Keeps the host's own CUDA out of an environment that the tool examines from outside."""

import os

from cuda_pathfinder._model import replace
from cuda_pathfinder._target.filesystem import FileSystem
from cuda_pathfinder._tool.cli.other_environment import OtherEnvironment
from cuda_pathfinder._tool.observe.sandbox import SandboxLoader


def target(self, probe=None, original=OtherEnvironment.target):
    root, real = os.environ["TEST_MACHINE_ROOT"], original(self, probe)
    defaults = [root + path.removeprefix(root) for path in self.loader.paths.defaults]
    self.loader.paths = replace(self.loader.paths, defaults=defaults)
    python, own = real.interpreter, os.environ.get("TEST_OWN_PREFIXES", "").split(":")
    first, *bases = python.prefixes
    python = replace(python, prefixes=[first, *(base for base in bases if base not in own)])
    return real.replace(interpreter=python, fs=FileSystem(root), loader_paths=self.loader.paths)


OtherEnvironment.target = target
SandboxLoader.open_by_name = lambda self, name: False
