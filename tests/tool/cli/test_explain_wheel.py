"""`explain NAME.whl`."""

import json
import sys
import zipfile

import pytest
from support import fatbins, files, real
from support.programs import extension

from cuda_pathfinder._tool.cli import main

LINUX = "fast-1.0-cp310-abi3-manylinux_2_28_x86_64.whl"


def wheel(host, members, requires=(), name=LINUX):
    lines = [
        "Name: fast",
        "Version: 1.0",
        *(f"Requires-Dist: {requirement}" for requirement in requires),
    ]
    with zipfile.ZipFile(host.root / name, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, data in {**members, "fast-1.0.dist-info/METADATA": "\n".join(lines)}.items():
            archive.writestr(path, data)
    return host.root / name


@pytest.mark.parametrize(
    ("needed", "requires", "lacks"),
    [
        ("libnvrtc.so.13", [], ["nvidia-cuda-nvrtc==13.*"]),
        ("libnvrtc.so.13", ["NVIDIA_cuda_nvrtc (>=13)"], []),
        ("libnvrtc.so.13", ["nvidia-cuda-nvrtc-cu12"], ["nvidia-cuda-nvrtc==13.*"]),
        ("libnvrtc.so.13", ["cuda-toolkit[nvrtc]==13.*"], []),
        ("libnvrtc.so.13", ["cuda-toolkit[nvrtc]==12.*"], ["nvidia-cuda-nvrtc==13.*"]),
        ("libcudart.so.12", ["cuda-toolkit[nvrtc]"], ["nvidia-cuda-runtime-cu12"]),
        ("libcudart.so.12", ["cuda-toolkit[cudart]"], []),
        ("libcudart.so.12", ["torch>=2"], []),
        ("libcudart.so.12", ["torch==2.5.1+cu124"], []),
        ("libcudart.so.13", ["torch==2.5.1"], ["nvidia-cuda-runtime==13.*"]),
        ("libcudart.so.11.0", ["torch>=2.9"], ["nvidia-cuda-runtime-cu11"]),
        ("libcudart.so.11.0", ["torch==1.13.1"], []),
        ("libcufft.so.11", [], ["nvidia-cufft-cu12"]),
        ("libcufft.so.12", [], ["nvidia-cufft==12.*"]),
        ("libcublas.so.12 libcublasLt.so.12", [], ["nvidia-cublas-cu12"]),
        ("libcublas.so.12", ["nvidia-cusolver-cu12"], []),
        ("libcublas.so.12", ["nvidia-cublas-cu12; extra == 'gpu'"], []),
        ("libcublas.so.12", ["nvidia-cublas-cu12; extra == 'test'"], ["nvidia-cublas-cu12"]),
        ("libcublas.so.12", ["nvidia-cublas-cu12; os_name == 'nt'"], ["nvidia-cublas-cu12"]),
        ("libcudart.so.12 libcurand.so.10", ["nvidia-cuda-runtime-cu12"], ["nvidia-curand-cu12"]),
        ("libcudnn.so.8", ["nvidia-cudnn-cu12>=9"], ["nvidia-cudnn-cu12==8.*"]),
        ("libcuda.so.1 libz.so.1", [], []),
        ("libcudart.so.10.2", [], []),
    ],
)
def test_the_requirements_that_a_wheel_lacks(host, capsys, needed, requires, lacks):
    path = wheel(host, {"fast/_C.abi3.so": extension(*needed.split())}, requires)
    assert main(["explain", str(path), "--json"]) == bool(lacks)
    assert json.loads(capsys.readouterr().out)["lacks"] == lacks


def test_markers_are_judged_for_the_wheels_own_python(host):
    requires = ["nvidia-cublas-cu12; python_version < '3.10'"]
    for tag, status in ("cp39", 0), ("cp310", 1):
        name = f"fast-1.0-{tag}-{tag}-linux_x86_64.whl"
        path = wheel(host, {"fast/_C.so": extension("libcublas.so.12")}, requires, name)
        assert main(["explain", str(path)]) == status


def test_metadata_with_a_bom_and_crlf(host):
    with zipfile.ZipFile(host.root / LINUX, "w") as archive:
        archive.writestr("fast/_C.so", extension("libcublas.so.12"))
        metadata = "\ufeffName: fast\r\nRequires-Dist: nvidia-cublas-cu12\r\n"
        archive.writestr("fast-1.0.dist-info/METADATA", metadata)
    assert main(["explain", str(host.root / LINUX)]) == 0


def test_the_text_has_lines_to_paste_and_nothing_is_run_or_unpacked(host):
    members = {
        "fast/_C.so": fatbins.library("sm_80 sm_90a compute_90", needed=["libcudart.so.12"]),
        "fast/__init__.py": "open('ran', 'w'); CDLL('libnvrtc.so.13') or CDLL('libnvrtc.so.12')",
        "../outside.so": extension(),
    }
    path = wheel(host, members)
    text = host.cli("explain", path.name, status=1).stdout
    assert "GPU code for sm_80, sm_90a, compute_90." in text
    assert 'pyproject.toml:\n    "nvidia-cuda-runtime-cu12",\n' in text
    assert text.endswith('extra:\n    "nvidia-cuda-nvrtc-cu12",\n')
    assert list(host.root.iterdir()) == [path]
    assert not (host.root.parent / "outside.so").exists()


def test_a_bundled_library_is_supplied_and_its_own_links_count(host):
    renamed = "libcusparse-0123abcd.so.12.5.4"
    members = {
        "fast/_C.so": extension(renamed),
        f"fast.libs/{renamed}": fatbins.library("sm_50", needed=["libnvJitLink.so.12"]),
    }
    report = host.json("explain", wheel(host, members), status=1)
    assert [need["status"] for need in report["needs"]] == ["bundled", "undeclared"]
    assert (report["lacks"], report["gpu_code"]) == (["nvidia-nvjitlink-cu12"], [])


def test_a_wheel_for_another_platform(host):
    members = {"fast/_C.pyd": files.pe(["cublas64_12.dll", "cudart64_12.dll"])}
    requires = ["nvidia-cublas-cu12; sys_platform == 'win32'"]
    path = wheel(host, members, requires, "fast-1.0-cp310-abi3-win_amd64.whl")
    assert host.json("explain", path, status=1)["lacks"] == ["nvidia-cuda-runtime-cu12"]


def test_a_damaged_binary_is_not_taken_for_one_without_needs(host):
    path = wheel(host, {"fast/_C.so": extension("libnvrtc.so.13")[:200]})
    assert "truncated" in host.json("explain", path, status=1)["skipped"][0]["reason"]


def test_a_damaged_or_enormous_archive_is_refused_in_one_line(host):
    def refusal(path, status=1):
        (line,) = host.cli("explain", path, status=status).stderr.splitlines()
        return line

    whole = wheel(host, {"fast/_C.so": extension("libnvrtc.so.13")}).read_bytes()
    assert "is damaged" in refusal(host.write(LINUX, whole[:-30]))
    assert "is damaged" in refusal(host.write(LINUX, whole[:60] + bytes(20) + whole[80:]))
    assert "is damaged" in refusal(host.write(LINUX, b""))
    assert "is no requirement" in refusal(wheel(host, {}, ["=="]))
    assert "too large: it unpacks to 64 MiB" in refusal(wheel(host, {"a.so": bytes(64 << 20)}))
    assert "no such file" in refusal("absent.whl", status=2)
    zipfile.ZipFile(host.root / LINUX, "w").close()
    assert "not a wheel" in refusal(LINUX)


@pytest.mark.real
def test_real_wheels(host):
    def download(path):
        wheels = "cupy-cuda13x==14.2.0", real.EXTRAS[12][2]
        real.call(sys.executable, "-m", "pip", "download", "--no-deps", "-d", path, *wheels)

    cupy, cusparse = sorted(real.cached("wheels", "explain", download).iterdir())
    needs = {need["soname"]: need for need in host.json("explain", cupy, status=None)["needs"]}
    assert needs["libcublas.so.13"]["requirement"] == "cupy-cuda13x[ctk]"
    needs = {need["soname"]: need for need in host.json("explain", cusparse)["needs"]}
    assert needs["libnvJitLink.so.12"]["requirement"] == "nvidia-nvjitlink-cu12"
