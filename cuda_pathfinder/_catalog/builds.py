"""Packages that come in one build for each CUDA major, and what each build is called."""

from __future__ import annotations

from typing import NamedTuple


class Builds(NamedTuple):
    """In `name` and `specifier`, {major} is CUDA's and {version} is the installed package's."""

    name: str
    majors: tuple[int, ...]
    specifier: str = ""
    extras: tuple[str, ...] = ()  # they bring the CUDA libraries
    replaces: str = ""  # a pattern for the distributions of its other builds
    cpu_by_name: bool = False  # its CPU build has another name, and so may have been chosen
    needs_serving: bool = False  # it does not look in NVIDIA's wheels


# By the module of the consumer. torch's builds differ by index and not by name: see gpus.py.
BUILDS = {
    "cupy": Builds("cupy-cuda{major}x", (11, 12, 13), replaces=r"cupy-cuda\d+x?"),
    "cuda.bindings": Builds("cuda-bindings", (12, 13), "=={major}.*"),
    "jax": Builds(
        "jax-cuda{major}-plugin",
        (12, 13),
        "=={version}",
        ("with-cuda",),
        replaces=r"jax-cuda\d+-(plugin|pjrt)",
    ),
    "onnxruntime": Builds(
        "onnxruntime-gpu",
        (13,),
        extras=("cuda", "cudnn"),
        replaces="onnxruntime",
        cpu_by_name=True,
        needs_serving=True,
    ),
    "tensorflow": Builds(
        "tensorflow", (12,), "=={version}", ("and-cuda",), "tensorflow-cpu", cpu_by_name=True
    ),
}
# The first version of a package that has a build for a major, where older ones are still in use.
FIRST_VERSIONS = {("jax", 13): (0, 7, 1)}
# They link to torch's libraries, and must come from the same index.
TORCH_COMPANIONS = ("torchvision", "torchaudio")
