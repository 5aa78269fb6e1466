"""Parses the names that people give GPUs: a model such as H100, or a compute capability.

The pytest plugin's `min_architecture` and the tool's `--gpu` accept the same names.
"""

from __future__ import annotations

import re

from .._catalog.releases import MODELS, RELEASES, TARGETS, Architecture
from .._errors import UnknownNameError
from .._records import Gpu

# These words may follow a model. They name its memory, its socket or a slice of it.
VARIANT = r"\d+(gb?|[abcq])|sxm\d|hbm\de?|nvl\d+|\dg\.\d+gb"
NUMBER = r"(?:(?:sm|compute)[_-]?)?([0-9]{1,2})\.?([0-9])[af]?(?:\+ptx)?"
# This is a model, in the group of its architecture, or else any other word.
WORD = re.compile("".join(rf"\b({pattern})\b|" for pattern in MODELS.values()) + r"\S+")
# The 80 in "H100 80 GB" is no architecture, and a word that nvidia-smi has cut may be any model.
NO_PART_OF_A_NAME = r"\b\d+ gb\b|\w*\.\.\.$"
# A family's name may follow a model of that family. These are the majors of its architectures.
FAMILIES: dict[str, tuple[int, ...]] = {
    "kepler": (3,), "maxwell": (5,), "pascal": (6,), "volta": (7,), "turing": (7,), "ampere": (8,),
    "ada": (8,), "hopper": (9,), "blackwell": (10, 11, 12),
}  # fmt: skip
MAJORS_WITH_NEW_GPUS = range(10, 20)


def parse_gpus(text: str) -> list[Gpu]:
    """Return the GPUs in a text such as "NVIDIA A100-SXM4-40GB", "T4 L4" or "8.0 sm_90"."""
    plain = re.sub(r"(?<!sm)(?<!compute)[-_]|[\s()]+", " ", text.lower())
    plain = re.sub(r"(?<=\d)(ti|super)\b", r" \1", " ".join(plain.split()))
    gpus, others = [], []
    for word in WORD.finditer(re.sub(NO_PART_OF_A_NAME, "", plain)):
        if word.lastindex:
            gpus.append(Gpu(word[0].upper(), list(MODELS)[word.lastindex - 1]))
        else:
            others.append(word[0])
    models = [gpu.architecture for gpu in gpus]
    for other in others:
        if models and other.isdecimal():
            raise make_ambiguous_number_error(text, other)
        if number := parse_architecture(other):
            gpus.append(Gpu("", number))
        elif not any(_may_follow(other, model) for model in models):
            raise make_unknown_gpu_error(text)
    if not gpus:
        raise make_unknown_gpu_error(text)
    return gpus


def _may_follow(word: str, model: Architecture) -> bool:
    """Return whether a word can be a part of the name of a model, and so names no other GPU."""
    if word in FAMILIES:
        return model[0] in FAMILIES[word]
    return word.isalpha() or bool(re.fullmatch(VARIANT, word))


def parse_architecture(word: str) -> Architecture | None:
    """Return the compute capability that a word such as "sm_90" or "8.6" names, or None."""
    if not (match := re.fullmatch(NUMBER, word)):
        return None
    architecture = int(match[1]), int(match[2])
    is_known = any(architecture in targets for targets in TARGETS.values())
    is_a_cuda_version = "." in word and architecture in RELEASES
    is_new = architecture[0] in MAJORS_WITH_NEW_GPUS and not is_a_cuda_version
    return architecture if is_known or is_new else None


def make_ambiguous_number_error(text: str, number: str) -> UnknownNameError:
    """Return the error for a bare number beside a model."""
    return UnknownNameError(
        f"the {number} in {text!r} is ambiguous. Write memory as in 'H100 80GB', a count as in "
        "2xH100, another GPU as in H100,sm_80, and a driver as in 'H100, 580'"
    )


def make_unknown_gpu_error(text: str) -> UnknownNameError:
    """Return the error for a text that names no GPU."""
    fault = "is cut too short to tell the model" if text.endswith("...") else "is no known GPU"
    return UnknownNameError(
        f"{text!r} {fault}. Give a compute capability, such as sm_120 or 8.9, "
        "a model, such as H100 or RTX 4090, "
        "or what `nvidia-smi --query-gpu=name,compute_cap --format=csv` prints"
    )
