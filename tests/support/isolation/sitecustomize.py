"""Keeps the host's own CUDA out of a child Python, by giving its finder another root."""

import os

from cuda_pathfinder import _process
from cuda_pathfinder._finder import Finder
from cuda_pathfinder._load.linux import LinuxLoader
from cuda_pathfinder._machine import this_machine
from cuda_pathfinder._model import changed

ROOT = os.environ["TEST_MACHINE_ROOT"]


class IsolatedLoader(LinuxLoader):
    def __init__(self):
        super().__init__("")
        self.paths = changed(self.paths, defaults=[ROOT + each for each in self.paths.defaults])

    def open_by_name(self, name):
        return False


def isolated_machine():
    """Without the wheels and the conda packages of the environment that runs the tests, too."""
    machine = this_machine(ROOT)
    sites = [site for site in machine.sites() if site != os.environ["TEST_OWN_SITE"]]
    machine.sites = lambda: sites
    machine.prefixes = [
        prefix
        for prefix in machine.prefixes
        if prefix not in os.environ["TEST_OWN_PREFIXES"].split(":")
    ]
    return machine


_process.the_finder = Finder(
    isolated_machine,
    IsolatedLoader(),
    _process.search_lock,
    _process.import_lock,
    _process.unpickle,
)
