"""Keeps the host's own CUDA out of a child Python, by giving its finder another root."""

import os
import sys

from cuda_pathfinder import _process
from cuda_pathfinder._finder import Finder
from cuda_pathfinder._load.linux import LinuxLoader
from cuda_pathfinder._model import replace
from cuda_pathfinder._target import Interpreter, Target
from cuda_pathfinder._target.distributions import Distributions
from cuda_pathfinder._target.filesystem import FileSystem

ROOT = os.environ["TEST_MACHINE_ROOT"]


class IsolatedLoader(LinuxLoader):
    def __init__(self):
        super().__init__("")
        self.paths = replace(self.paths, defaults=[ROOT + path for path in self.paths.defaults])

    def open_by_name(self, name):
        return False


def isolated_target(probe):
    """Without the wheels and the conda packages of the environment that runs the tests, too."""
    python, own = Interpreter.current(), os.environ["TEST_OWN_PREFIXES"].split(":")
    python = replace(python, prefixes=[prefix for prefix in python.prefixes if prefix not in own])
    if version := os.environ.get("TEST_PYTHON_VERSION"):
        python = replace(python, version=tuple(map(int, version.split("."))))
    return Target(python, os.environ, LOADER.paths, LOADER.mapped, fs=FileSystem(ROOT), probe=probe)


def without_own_site(self, fs, python, original=Distributions.__init__):
    original(self, fs, python)
    hidden = os.environ["TEST_OWN_SITE"], os.path.dirname(os.__file__)
    self.sites = [site for site in self.sites if site not in hidden]


Distributions.__init__ = without_own_site
LOADER = IsolatedLoader()
_process.the_finder = Finder(isolated_target, LOADER, _process.search_lock, _process.import_lock)

# A watched command's environment is always examined from outside.
if "doctor" in sys.orig_argv and {"--", "--pid"} & set(sys.orig_argv):
    import other_environments  # noqa: F401
