"""The packages that use CUDA, and what their files alone do not tell."""

from __future__ import annotations


class Consumer:
    """A package that is built for one CUDA major."""

    def __init__(
        self, module: str, distributions: str, built_for: str, *, attribute: str = ""
    ) -> None:
        self.module = module
        self.distributions = distributions.split()  # one that ends in "cuda" goes on with a major
        self.built_for = built_for  # what tells its CUDA: its "name", its "version", or a file
        self.attribute = attribute  # what tells it once the package is imported


# The first that is imported, or else installed, decides the major. CuPy comes first because it
# links by soname, and so can use no other.
DECIDERS = CUPY, BINDINGS, TORCH = (
    Consumer("cupy", "cupy-cuda", "name"),
    # The bindings were a part of cuda-python before 12.8.
    Consumer("cuda.bindings", "cuda-bindings cuda-python", "version",
             attribute="cuda.bindings.__version__"),
    Consumer("torch", "torch", "torch/version.py", attribute="torch.version.cuda"),
)  # fmt: skip
