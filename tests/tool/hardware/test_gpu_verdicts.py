"""Each package's GPU code against each GPU, here or on another machine."""

import pytest
from support import fatbins, files
from support.doctor import checks, finding, gpu, pick, record, use_own_python, wheels
from support.gpus import BLACKWELL, H100, PASCAL, nvml

NEEDED = ("libcuda.so.1", "libc.so.6")


def package(host, binaries, name="fast", version="1.0"):
    """A distribution that no table knows. A binary is given by its GPU code, or by its bytes."""
    host.distribution(name, version)
    paths = [host.write(host.site / name / "__init__.py")]
    for filename, code in binaries.items():
        data = code if isinstance(code, bytes) else fatbins.library(code, needed=NEEDED)
        paths.append(host.write(host.site / name / filename, data))
    record(host.site, name, *paths)


def machine(host, *gpus, version="580.95.05", release=13000):
    gpu(host, version, release, *gpus[0])
    nvml(host, *gpus, version=version)


def explained(host, name="fast"):
    report = host.json("explain", name, status=None)
    assert all(list(entry) == ["gpu", "status", "code", "reason"] for entry in report["kernels"])
    return report["ok"], [entry["status"] for entry in report["kernels"]]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("sm_80 sm_90a", (True, ["cubin"])),
        ("sm_80 compute_80/9.0", (True, ["ptx"])),
        ("sm_80 compute_80/9.2", (False, ["old-driver"])),
        ("sm_80 compute_100", (False, ["none"])),
        (fatbins.elf_with(b"a newer layout, maybe", needed=NEEDED), (True, ["unknown"])),
        (files.elf("_C.so", NEEDED), (True, [])),
    ],
    ids=["cubin", "ptx", "newer ptx", "none", "unknown", "no code"],
)
def test_explain_holds_a_package_against_the_gpu(host, code, expected):
    machine(host, H100, H100)
    package(host, {"_C.so": code})
    assert explained(host) == expected


def test_explain_names_the_build_or_the_driver_that_it_takes(host):
    machine(host, BLACKWELL)
    package(host, {"_C.so": "sm_80 sm_90"})
    text = host.cli("explain", "fast", status=1).stdout
    assert "no code for GeForce RTX 5090 (sm_120)" in text
    assert "a build for sm_120, which CUDA 12.8 to 13.5 can make" in text
    package(host, {"_C.so": "compute_90/9.1"})
    assert "driver 590 or newer" in host.cli("explain", "fast", status=1).stdout


def test_a_file_for_each_family_of_gpus(host):
    machine(host, H100)
    package(host, {"hopper.so": "sm_90a", "blackwell.so": "sm_100a sm_120a"})
    assert "sm_90a. There is no such code in blackwell.so" in host.cli("explain", "fast").stdout


def test_a_bundled_library_of_nvidias_does_not_speak_for_the_package(host):
    machine(host, BLACKWELL)
    package(host, {"_C.so": "sm_90", "libcusparseLt-294d6944.so.0": "compute_80"})
    assert explained(host) == (False, ["none"])


def test_a_file_that_is_cut_short_may_have_held_the_code(host):
    machine(host, H100)
    package(host, {"_C.so": "sm_80", "libmore.so": fatbins.library("sm_90")[:300]})
    assert explained(host) == (True, ["unknown"])


def test_a_binary_whose_kernels_are_in_a_library_beside_it(host):
    machine(host, PASCAL)
    host.write("app/libkernels.so", fatbins.library("sm_75", soname="libkernels.so"))
    binary = host.write("app/app.so", files.elf("app.so", ["libkernels.so"], runpath="$ORIGIN"))
    assert explained(host, binary) == (False, ["none"])


def torch(host, version, cuda, code, requires=()):
    package(host, {"lib/libtorch_cuda.so": code}, "torch", version)
    host.distribution("torch", version, requires=requires)
    text = f"__version__ = '{version}'\ncuda: Optional[str] = '{cuda}'\n"
    host.write(host.site / "torch/version.py", text)


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ("sm_90", "ok"),
        ("sm_80", "problem"),
        (fatbins.elf_with(b"?" * 16, needed=NEEDED), "skipped"),
    ],
    ids=["fits", "does not fit", "unknown"],
)
def test_doctor_judges_a_package_that_it_does_not_know(host, code, status):
    machine(host, H100, H100)
    package(host, {"_C.so": code})
    report = checks(host)
    pick(report, "kernels:fast", status, "fast 1.0", "NVIDIA H100 (sm_90)")
    pick(report, "gpu", "ok", "2 x NVIDIA H100 (sm_90)")


def test_a_card_for_the_display_is_only_a_warning(host):
    machine(host, H100, PASCAL)
    package(host, {"_C.so": "sm_90"})
    report = checks(host)
    pick(report, "kernels:fast", "ok", "sm_90")
    pick(report, "kernels:fast", "warning", "sm_61", "CUDA 11.8 to 12.9")


@pytest.mark.parametrize(("visible", "status"), [("0", "ok"), ("1", "problem")])
def test_only_the_gpus_that_the_program_sees_are_judged(host, visible, status):
    machine(host, PASCAL, H100)
    package(host, {"_C.so": "sm_90"})
    host.set(CUDA_VISIBLE_DEVICES=visible)
    assert [check.status for check in checks(host) if check.id == "kernels:fast"] == [status]


def test_torch_moves_with_its_companions_and_without_the_cudnn_that_it_would_overwrite(host):
    host.python_version = (3, 12, 0)  # which the older releases of torch have wheels for
    use_own_python(host)
    machine(host, PASCAL)
    wheels(host, "13.0.88")
    torch(host, "2.9.0", "13.0", "sm_75 sm_120", ["nvidia-cudnn-cu13==9.13.0.50"])
    host.distribution("nvidia_cudnn_cu13", "9.13.0.50")
    host.distribution("torchvision", "0.24.0", requires=["torch==2.9.0"])
    install, _, removal = host.json("doctor", status=1)["plan"][0].split(" && ")
    assert removal.endswith('uninstall -y "nvidia-cudnn-cu13"')
    assert install.endswith('/cu126/torchvision/ "torch==2.9.0+cu126" "torchvision==0.24.0+cu126"')


def test_what_moves_with_torch_keeps_to_the_minor_that_the_new_torch_pins(host):
    host.python_version = (3, 12, 0)
    wheels(host, "13.0.88")
    torch(host, "2.9.0", "13.0", "sm_75 sm_120")
    package(host, {"_C.so": files.elf("_C.so")}, "cuda_bindings", "13.0.1")
    plan = "\n".join(host.json("doctor", "--gpu=7.0", "--driver=535", status=1)["plan"])
    assert '"torch==2.9.0+cu126"' in plan
    assert '"nvidia-nvjitlink-cu12==12.6.*"' in plan
    assert "==12.2.*" not in plan, "the driver's minor would break the new torch's pins"
    assert plan.endswith(" enable"), "NVIDIA's finder would go on taking CUDA 13's nvrtc"


def test_no_build_of_torch_suits_both_gpus(host):
    machine(host, BLACKWELL, PASCAL)
    torch(host, "2.9.0", "13.0", "sm_75 sm_120")
    assert finding(host, "kernels:torch", "warning", "sm_61").fix is None


def test_an_nvrtc_that_is_older_than_the_gpu(host):
    wheels(host, "12.4.127", nvrtcGetCUBIN=files.returns(5))
    (host.site / "nvidia/nvjitlink/lib/libnvJitLink.so.12").unlink()
    machine(host, BLACKWELL)
    found = finding(host, "launch", "problem", "does not compile for", "sm_120")
    assert '"nvidia-cuda-nvrtc-cu12==12.9.*"' in found.fix


@pytest.mark.parametrize(
    ("flags", "problems"),
    [
        ("--gpu sm_89 --driver 570", []),
        ("--gpu sm_120 --driver 570", ["kernels:fast", "launch"]),
        ("--gpu SM_120", ["kernels:fast", "launch"]),
        ("--gpu 8.6;9.0+PTX --gpu 89 --driver R570.124.06", []),
        ("--driver 470", ["driver-too-old"]),
    ],
)
def test_another_machine_is_judged_and_the_driver_here_is_not_touched(host, flags, problems):
    wheels(host, "12.4.127")
    package(host, {"_C.so": "sm_80 sm_90"})
    host.driver(cuDriverGetVersion=files.HANG, cuInit=files.HANG)
    nvml(host, PASCAL, on_load=files.HANG)
    report = checks(host, "--timeout=1", *flags.split())
    assert [check.id for check in report if check.status in ("problem", "warning")] == problems


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--gpu 12.0 --driver 550", ["sm_120 needs driver 570 or newer"]),
        ("--gpu 7.0,8.0 --driver 590", ["The last driver for sm_70 is 580"]),
        ("--gpu 7.0 --driver 700", ["The last driver for sm_70 is 580"]),
        ("--gpu 7.0,12.0 --driver 580.95.05", []),
        ("--gpu 12.0 --driver 700", []),
    ],
)
def test_a_driver_that_does_not_know_the_other_machines_gpu(host, flags, words):
    wheels(host, "12.9.86")
    assert [check.message for check in checks(host, *flags.split()) if check.id == "gpu"] == words


@pytest.mark.parametrize(("name", "advice"), [("sm_89", "Upgrade"), ("sm_70", "would not help")])
def test_a_newer_driver_is_advised_only_if_the_gpu_runs_that_major(host, name, advice):
    wheels(host, "13.0.88")
    flags = ["--gpu", name, "--driver", "550"]
    finding(host, "driver-too-old", "problem", advice, "builds for CUDA 12", arguments=flags)


def test_no_compiler_is_taken_back_to_a_driver_that_does_not_know_the_gpu(host):
    wheels(host, "12.9.86")
    assert host.json("doctor", "--gpu=sm_120", "--driver=550", status=1)["plan"] == []


def test_another_machines_gpu_settles_a_tie(host):
    wheels(host, "12.9.86")
    wheels(host, "13.0.88")
    finding(host, "release", "ok", "CUDA 12", arguments=["--gpu", "sm_70"])
    finding(host, "release", "ok", "CUDA 12", arguments=["--driver", "575"])


@pytest.mark.parametrize(
    ("flag", "value", "example"),
    [
        *(("--gpu", value, "sm_120") for value in ("", "sm_12", "sm_", "12.8", "sm_90,x")),
        *(("--driver", value, "570") for value in ("", "12.8", "new", "57", "570.")),
    ],
)
def test_a_malformed_value_is_shown_a_valid_one(host, flag, value, example):
    assert f"such as {example}" in host.cli("doctor", flag, value, status=2).stderr


def test_a_package_of_a_major_that_the_driver_does_not_run(host):
    machine(host, H100, version="570.86.10", release=12080)
    package(host, {"_C.so": fatbins.library("sm_90", needed=["libcudart.so.13"])})
    finding(host, "kernels:fast", "problem", "CUDA 13", "driver 580 or newer")
    host.write(host.site / "fast/libcudart.so.13", files.elf("libcudart.so.13"))
    host.set(LD_LIBRARY_PATH=host.site / "fast")
    assert explained(host) == (False, ["old-driver"])
    text = host.cli("explain", "fast", status=1).stdout
    assert "gets the libraries" in text
    assert "driver 580 or newer.\nIt needs a build for CUDA 11.8 to 12.9" in text


@pytest.mark.parametrize(("version", "status"), [("9.10.2.21", 0), ("9.11.0.98", 1)])
def test_a_cudnn_that_has_dropped_the_gpu(host, version, status):
    host.write(host.site / "nvidia/cudnn/lib/libcudnn.so.9", files.elf("libcudnn.so.9"))
    host.distribution("nvidia_cudnn_cu12", version)
    linked = files.elf("_C.so", ["libcudnn.so.9"], runpath="$ORIGIN/../nvidia/cudnn/lib")
    package(host, {"_C.so": linked})
    plan = host.json("doctor", "--gpu=sm_70", status=status)["plan"]
    assert [line.split()[-1] for line in plan] == ['"nvidia-cudnn-cu12<9.11"'] * status


def test_a_package_that_pins_nvrtc_gets_one_finding_for_a_new_gpu(host):
    wheels(host, "12.4.127")
    package(host, {"_C.so": "sm_90"})
    host.write(
        host.site / "fast-1.0.dist-info/METADATA",
        "Name: fast\nVersion: 1.0\nRequires-Dist: nvidia-cuda-nvrtc-cu12==12.4.127\n",
    )
    host.cli("doctor", "--strict", "--gpu=H100,B200", status=1)
    host.cli("doctor", "--strict", "--gpu=H100,B200", "--ignore=kernels:*")
