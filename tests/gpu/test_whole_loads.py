"""On a real GPU: another cuDNN or an old driver comes first on the loader's path.

They need torch with a cuDNN wheel, another cuDNN 9 on the system, and a toolkit whose compat
driver is older than the kernel module. Each first shows that the machine has the fault.
"""

import glob
import os
import subprocess
import sys
import textwrap

import pytest
from support import files
from support.host import write

pytestmark = [pytest.mark.gpu, pytest.mark.requires_cuda("cuda")]
SYSTEM_CUDNN = "/usr/lib/*-linux-gnu", "/usr/lib64", "/usr/local/lib", "/usr/local/cud*/lib*"
SYSTEM_CUDNN += tuple(filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":")))
CONVOLUTION = """
    import torch
    x, w = torch.ones(1, 2, 8, 8, device="cuda"), torch.ones(1, 2, 3, 3, device="cuda")
    y = torch.cudnn_convolution(x, w, (0, 0), (1, 1), (1, 1), 1, False, False, False)
    print(torch.backends.cudnn.version(), bool((y == 18).all()))
"""
CU_INIT = "print(ctypes.CDLL('libcuda.so.1').cuInit(0))"


def python(program, first=None):
    """What a program prints, with a directory put first on LD_LIBRARY_PATH."""
    entries = filter(None, [first, os.environ.get("LD_LIBRARY_PATH")])
    done = subprocess.run(
        [sys.executable, "-c", "import ctypes, cuda_pathfinder as cp\n" + textwrap.dedent(program)],
        capture_output=True,
        text=True,
        env={**os.environ, "LD_LIBRARY_PATH": ":".join(map(str, entries))},
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.split()


def directory_of(name, patterns):
    paths = [path for pattern in patterns for path in glob.glob(f"{pattern}/{name}")]
    assert paths, f"this machine has no {name} in {patterns}"
    return os.path.dirname(paths[0])


def test_torch_convolves_with_the_systems_cudnn_first_on_the_loader_path(tmp_path):
    # Links, so that the rest of a system directory stays where it is in the order.
    for path in glob.glob(directory_of("libcudnn_graph.so.9", SYSTEM_CUDNN) + "/libcudnn*.so.9"):
        (tmp_path / os.path.basename(path)).symlink_to(path)
    path, version = python("found = cp.find('cudnn'); print(found.path, found.version)", tmp_path)
    major, minor, patch = map(int, version.split(".")[:3])
    code = str(10000 * major + 100 * minor + patch)
    assert "site-packages" in path or "dist-packages" in path

    assert python(f"print(ctypes.CDLL({path!r}).cudnnGetVersion())", tmp_path) != [code]
    ours = "    print(cp.load('cudnn').cdll.cudnnGetVersion())" + CONVOLUTION
    assert python(ours, tmp_path) == [code, code, "True"]


@pytest.mark.parametrize("call", ["driver_info()", "load('nvml')", "load('cublas')"])
def test_an_old_compat_driver_first_on_the_loader_path_is_kept_out(call):
    compat = directory_of("libcuda.so.1", ["/usr/local/cuda*/compat", "/usr/local/cuda*/compat/*"])
    assert python(CU_INIT, compat) == ["803"]
    program = f"assert cp.{call}; {CU_INIT}; print(cp.load('cuda').cdll.cuInit(0))"
    assert python(program, compat) == ["0", "0"]


@pytest.mark.parametrize("call", ["driver_info()", "load('cublas')"])
def test_so_is_a_stub(tmp_path, call):
    write(tmp_path / "libcuda.so.1", files.stub_driver())
    assert python(CU_INIT, tmp_path) == ["34"]
    assert python(f"assert cp.{call}; {CU_INIT}", tmp_path) == ["0"]
