"""The packages that use CUDA, with the facts that their binaries do not show.

tests/integrations/programs/test_frameworks.py checks each row against the package's real wheel.
"""

from __future__ import annotations

from .packages import CUDNN, NCCL, NVSHMEM, Package


class Builds:
    """The distributions of a package that has a separate one for each CUDA major."""

    def __init__(
        self,
        name: str,
        versions: dict[int, str],
        *,
        since: dict[int, tuple[int, ...]] | None = None,
        oldest_python: dict[int, tuple[int, ...]] | None = None,
        extras: tuple[str, ...] = (),
        brings: tuple[Package, ...] = (),
        bounds: dict[Package, str] | None = None,
        replaces: str = "",
        conda: str = "",
        cpu_by_name: bool = False,
        needs_preloading: bool = False,
    ) -> None:
        self.name = name  # {major} stands for the CUDA major
        self.versions = versions  # a specifier by CUDA major; {version} is the installed package's
        # its first version with a build for a major
        self.since: dict[int, tuple[int, ...]] = since or {}
        # the oldest Python with a wheel for a major
        self.oldest_python: dict[int, tuple[int, ...]] = oldest_python or {}
        self.extras = extras  # the extras that install the CUDA libraries; they may hold {major}
        self.brings = brings  # those libraries whose -cu12 and -cu13 wheels write the same files
        # the versions that every build requires of some of those libraries
        self.bounds: dict[Package, str] = bounds or {}
        self.replaces = replaces  # a pattern for the distributions of its other builds
        self.conda = conda  # the conda package whose build string says "cuda" or "cpu"
        self.cpu_by_name = cpu_by_name  # its CPU build has another name, and may have been chosen
        self.needs_preloading = needs_preloading  # it does not look in NVIDIA's wheels

    def name_for(self, major: int) -> str:
        """Return the name of the distribution for a CUDA major."""
        return self.name.format(major=major)


class Consumer:
    """A package that uses CUDA. Its paths are glob patterns under site-packages."""

    def __init__(
        self,
        module: str,
        distributions: str,
        *,
        built_for: str = "",
        attribute: str = "",
        directories: str = "",
        core: str = "",
        opener: str = "",
        opens: str = "",
        wants: str = "",
        rarely_used: str = "",
        sonames: str = "",
        refuses_older: str = "",
        has_finder: bool = False,
        finder_since: tuple[int, ...] = (),
        unlinked: tuple[tuple[int, ...], str] | None = None,
        proof: str = "",
        builds: Builds | None = None,
    ) -> None:
        self.module = module
        self.distributions: list[str] = (
            distributions.split()
        )  # without the major that follows "cuda"
        self.built_for = built_for  # where its CUDA major shows: "name", "version" or a file
        self.attribute = attribute  # the attribute that holds its CUDA release, once imported
        self.directories: list[str] = directories.split() or [module.replace(".", "/")]
        self.core: list[str] = (
            core.split()
        )  # the binaries that it cannot do without; others are backends
        self.opener = opener  # the binary that opens the libraries of the next three lists by name
        self.opens: list[str] = opens.split()  # it needs these to use the GPU
        self.wants: list[str] = wants.split()  # ordinary work needs these, though it starts without
        self.rarely_used: list[str] = rarely_used.split()  # only a few programs need these
        self.sonames = sonames  # where to read those names: the opener's "strings", or a file
        self.refuses_older = refuses_older  # a library whose version it checks at run time
        self.has_finder = has_finder  # it asks `cuda.pathfinder`, and not the loader
        self.finder_since = finder_since  # the version that began to; earlier ones ask the loader
        self.unlinked = unlinked  # a version, and a library that it no longer links to from then on
        self.proof = proof  # a module whose import proves that its files are whole
        self.builds = builds  # torch's differ by index instead: see _tool/fix/torch_builds.py


# fmt: off
CUPY = Consumer(
    "cupy", "cupy-cuda cupy", built_for="name", directories="cupy cupyx cupy_backends",
    core="cupy_backends/cuda/libs/cublas.*", opens="nvrtc", proof="cupy",
    has_finder=True, finder_since=(14,), unlinked=((14, 3), "cublas"),
    builds=Builds("cupy-cuda{major}x", {11: "", 12: "", 13: ""}, replaces=r"cupy-cuda\d+x?"),
)
# The bindings were a part of cuda-python before 12.8.
BINDINGS = Consumer(
    "cuda.bindings", "cuda-bindings cuda-python", built_for="version",
    attribute="cuda.bindings.__version__", rarely_used="nvrtc nvJitLink nvvm", has_finder=True,
    proof="cuda.bindings.driver", builds=Builds("cuda-bindings", {12: "==12.*", 13: "==13.*"}),
)
TORCH = Consumer(
    "torch", "torch", built_for="torch/version.py", attribute="torch.version.cuda",
    core="torch/_C.* torch/lib/libtorch_global_deps.so torch/lib/libtorch_cuda_linalg.so",
    opener="torch/lib/libtorch_cuda.so", rarely_used="nvrtc", refuses_older="cudnn",
)
ONNXRUNTIME = Consumer(
    "onnxruntime", "onnxruntime-gpu onnxruntime",
    core="onnxruntime/capi/*onnxruntime_providers_cuda.*",
    opener="onnxruntime/capi/*onnxruntime_providers_cuda.*",
    wants="cudnn", rarely_used="cufft nvrtc",
    builds=Builds(
        "onnxruntime-gpu", {12: ">=1.21,<1.27", 13: ">=1.27"}, extras=("cuda", "cudnn"),
        brings=(CUDNN,), bounds={CUDNN: ">=9"}, replaces="onnxruntime", conda="onnxruntime",
        cpu_by_name=True, oldest_python={12: (3, 10), 13: (3, 11)}, needs_preloading=True,
    ),
)
# The first of these that is imported, or else installed, decides the major. CuPy comes first
# because it links by soname, and so can use no other.
DECIDERS = (CUPY, BINDINGS, TORCH)

CONSUMERS = (
    *DECIDERS,
    # Its binaries join each name to a number at run time, so no soname is in them.
    Consumer(
        "jax", "jax jaxlib jax-cuda-plugin jax-cuda-pjrt",
        directories="jax_cuda*_plugin jax_plugins/xla_cuda*",
        opener="jax_cuda*_plugin/_versions.*", opens="cudart cudnn cufft cupti cublas cusparse",
        wants="cusolver", refuses_older="cudnn",
        # The extra lets the installer choose a jaxlib and a plugin that suit the other packages.
        builds=Builds(
            "jax", {12: ">=0.4.28", 13: ">=0.7.2"}, since={13: (0, 7, 1)}, extras=("cuda{major}",),
            brings=(CUDNN, NCCL, NVSHMEM), replaces=r"jax-cuda\d+-(plugin|pjrt)",
            conda="jaxlib",
        ),
    ),
    Consumer(
        "tensorflow", "tensorflow tf-nightly tensorflow-cpu",
        opener="tensorflow/libtensorflow_framework.so.*",
        opens="cudart cudnn cublas cublasLt cufft cusolver cusparse", wants="curand",
        rarely_used="cupti nccl",
        sonames="tensorflow/include/third_party/gpus/cuda/cuda_config.h", refuses_older="cudnn",
        builds=Builds(
            "tensorflow", {12: "=={version}"}, since={12: (2, 15)}, extras=("and-cuda",),
            brings=(CUDNN, NCCL), replaces="tensorflow-cpu", conda="tensorflow", cpu_by_name=True,
        ),
    ),
    ONNXRUNTIME,
    Consumer(
        "ctranslate2", "ctranslate2", directories="ctranslate2 ctranslate2.libs",
        core="ctranslate2/_ext.*", opener="ctranslate2*/*ctranslate2-* ctranslate2*/*ctranslate2.*",
        opens="cublas", rarely_used="nccl", sonames="strings",
    ),
    # It compiles a module that links to the driver, and bundles all else.
    Consumer("triton", "triton pytorch-triton", opener="triton/_C/libtriton.*"),
    # It has a build for each CUDA, and opens the one for torch's.
    Consumer("bitsandbytes", "bitsandbytes", core="bitsandbytes/libbitsandbytes_cuda*"),
    Consumer("numba_cuda", "numba-cuda", opens="nvvm nvrtc", rarely_used="nvJitLink",
             has_finder=True, proof="numba.cuda"),
    Consumer("cuda.core", "cuda-core", rarely_used="nvrtc nvJitLink", has_finder=True,
             proof="cuda.core"),
    Consumer("nvmath", "nvmath-python", rarely_used="cublas cufft cusolver cusparse",
             has_finder=True),
)
# fmt: on

# It is built from source, and for the CPU unless that is told otherwise.
LLAMA_CPP = "llama-cpp-python"
GPU_BACKENDS_OF_GGML = ("cuda", "vulkan", "hip", "sycl", "opencl", "clblast", "musa", "cann")
