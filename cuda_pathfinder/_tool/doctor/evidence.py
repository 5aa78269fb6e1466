"""Decides which parts of an Observation bear on how a program ended.

Healthy programs look for libraries in vain, and print errors that do no harm. So none of that
counts unless the program has failed, and its failure may be CUDA's.
"""

from __future__ import annotations

import builtins
import re
import sys
from collections.abc import Sequence
from functools import cached_property

from cuda_pathfinder._catalog import DRIVER, row
from cuda_pathfinder._tool.library_names import identify_library
from cuda_pathfinder._tool.observe.errors import EXCEPTION, Error, choose_errors
from cuda_pathfinder._tool.observe.messages import GPU_GIVEN_UP, NAMED_COMPONENT
from cuda_pathfinder._tool.observe.observation import MissingLibrary, Observation

# Programs look for these to profile, to span several GPUs, to read files faster or to offer another
# backend, and do their ordinary work without them.
OPTIONAL_NAMES = "cupti nvtx nccl nvshmem_host cufile cudla nvinfer nvinfer_plugin nvonnxparser"
OPTIONAL_LIBRARIES = frozenset(map(row, OPTIONAL_NAMES.split()))
GPU_WORDS = re.compile(
    r"cuda(?!:\d)|gpus?(?!_\w*\.)|nvidia|nccl|nv(?:cc|rtc|vm|ml|jit)"
    r"|cu(?:dnn|blas|fft|rand|sparse|solver|init)|lib(?:cu|nv)\w+\.so|\bptx",
    re.IGNORECASE,
)
# Of Python's own exceptions, these are what a missing or wrong library usually turns into.
OPEN_EXCEPTIONS = "Exception RuntimeError OSError ImportError AssertionError AttributeError".split()  # noqa: SIM905
# These standard modules pass on the failures of other processes.
RELAYING_MODULES = {"concurrent", "multiprocessing", "subprocess"}
WRONG_USAGE = re.compile(r"\S+: error: (the following|unrecognized|argument )")  # from argparse
CRASHES = (4, 7, 11)  # SIGILL, SIGBUS and SIGSEGV on Linux
CRASH_WORDS = re.compile(r"SIG(?:ILL|BUS|SEGV)|Segmentation fault|Bus error|Illegal instruction")
ABORT = 6
STOPS = (1, 2, 9, 13, 15)  # the signals by which a user, a pipe or a scheduler ends a job


class Evidence:
    """The parts of one Observation that count. `has_gpu` says whether there is a GPU to give up."""

    def __init__(self, observation: Observation, has_gpu: bool) -> None:
        self.observation = observation
        status, errors = observation.status, observation.errors
        self.has_given_up = status == 0 and has_gpu and any(e.message.gives_up for e in errors)
        signal = find_signal(status or 0)
        # A directory's name says nothing of the error, and neither does that of a missing module.
        lines = [line for line in observation.ending if not line.startswith("ModuleNotFoundError")]
        self._ending = re.sub(r"\S*[/\\]|[\"'`]", "", "\n".join(lines))
        self.has_crashed = signal in CRASHES or bool(status and CRASH_WORDS.search(self._ending))
        self._names_the_gpu = self.has_given_up or bool(GPU_WORDS.search(self._ending))

        is_plain = _is_plain_exception(name_exception(observation.ending))
        is_programs_own = bool(signal in STOPS or WRONG_USAGE.match(self._ending)) or (
            is_plain and not self._names_the_gpu
        )
        self.may_be_cudas = self.has_given_up or bool(status and not is_programs_own)

    @property
    def is_self_explaining(self) -> bool:
        """Return whether the error is no fault of the installation, as a full GPU memory is not."""
        return any(not error.message.findings for error in self.exact_errors)

    @cached_property
    def errors(self) -> list[Error]:
        """Return the errors that count. An unknown one that names the GPU counts as a vague one."""
        printed = self.observation.errors if self.may_be_cudas else ()
        errors = choose_errors([error for error in printed if not self._is_harmless(error)])
        if self.may_be_cudas and self._names_the_gpu and not errors:
            return [Error(GPU_GIVEN_UP, "")]
        return errors

    @property
    def exact_errors(self) -> list[Error]:
        """Return the errors that count and have one known meaning, the fatal ones first."""
        errors = sorted(self.errors, key=self.is_fatal, reverse=True)
        known = [error for error in errors if error.message is not NAMED_COMPONENT]
        return [error for error in known if not error.message.is_vague]

    @cached_property
    def misses(self) -> list[MissingLibrary]:
        """Return the libraries whose absence may have caused the failure.

        Those that the errors name come first. Where they name no part of CUDA, a miss counts if
        the failure is about the GPU, or if it followed the miss at once.
        """
        if not self.may_be_cudas or self.is_self_explaining:
            return []
        misses = self.observation.not_found
        named = list(filter(self.is_named, misses))
        blamed = [error.component for error in self.errors if self.is_fatal(error)]
        if named or any(part and part.kind != "library" for part in blamed):
            return named
        return list(filter(self._is_suspect, misses))

    def is_named(self, miss: MissingLibrary) -> bool:
        """Return whether an error that counts names the library of a miss."""
        artifact = identify_library(miss.name)
        errors = [error for error in self.observation.errors if not self._is_harmless(error)]
        return any(error.component is artifact for error in errors)

    def _is_suspect(self, miss: MissingLibrary) -> bool:
        artifact = identify_library(miss.name)
        loaded = [identify_library(library.name) for library in self.observation.loaded]
        if not artifact or (artifact.is_part_of_driver and artifact is not DRIVER):
            return False
        if artifact in loaded:  # under another name, which is no help to C code that then aborts
            return miss.is_last and find_signal(self.observation.status or 0) == ABORT
        if artifact is DRIVER:  # whatever the error says, nothing runs on a GPU without it
            return miss.is_last or self._names_the_gpu
        if artifact in OPTIONAL_LIBRARIES:
            return miss.is_last and not self.errors
        # An exact error that the program has ended with says which libraries can be at fault.
        fatal = [
            error.message
            for error in self.exact_errors
            if error.message.gives_up or self.is_fatal(error)
        ]
        if fatal:
            return any(kind.gives_up or f"={artifact.name}" in kind.findings for kind in fatal)
        # Frameworks probe for many add-ons, and most errors that name the GPU are a program's own.
        is_basic = artifact.package.toolkit or artifact.name.startswith(("cuda", "cudnn"))
        return miss.is_last or (self._names_the_gpu and bool(is_basic))

    def is_fatal(self, error: Error) -> bool:
        """Return whether an error is in the exceptions that the program has ended with."""
        words = error.subject if error.message is NAMED_COMPONENT else error.text
        return words.rpartition("/")[2] in self._ending

    def _is_harmless(self, error: Error) -> bool:
        """Return whether an error is about a library that programs do without, and is not fatal."""
        is_optional = error.is_foreign or error.component in OPTIONAL_LIBRARIES
        is_noise = error.message.is_vague and not error.message.findings
        return is_noise or (is_optional and error.subject not in self._ending)


def _is_plain_exception(name: str) -> bool:
    """Return whether an exception is one of Python's that a missing library does not cause."""
    module = name.partition(".")[0]
    is_standard = hasattr(builtins, name) or module in sys.stdlib_module_names - RELAYING_MODULES
    return is_standard and name not in OPEN_EXCEPTIONS


def find_signal(status: int) -> int:
    """Return the signal that has ended a process, or 0. A shell reports it as 128 more."""
    return -status if status < 0 else max(status - 128, 0)


def name_exception(ending: Sequence[str]) -> str:
    """Return the class of the exception that a program has ended with, or "" if there is none."""
    return ending[-1].partition(":")[0] if ending and EXCEPTION.match(ending[-1]) else ""
