"""Keeps the host's own CUDA out of a child Python, by giving its finder another file-system root."""

import os

import cuda_pathfinder
from cuda_pathfinder._finder import Finder
from cuda_pathfinder._load import LinuxLoader
from cuda_pathfinder._machine import this_machine

ROOT = os.environ["TEST_MACHINE_ROOT"]


class IsolatedLoader(LinuxLoader):
    def directories(self):
        return [ROOT + each if each.startswith(("/lib", "/usr/lib")) else each for each in super().directories()]

    def open_by_name(self, name):
        return False


cuda_pathfinder._the_finder = Finder(lambda: this_machine(ROOT), IsolatedLoader(""), cuda_pathfinder._lock)
