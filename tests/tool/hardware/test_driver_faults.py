"""A driver that is missing or does not start gets its cause, and a fix that would work."""

import json
import os
import shlex
import subprocess

import pytest
from support import files, real
from support.doctor import checks, finding, gpu, loads, pick, wheels
from support.gpus import H100, kernel_module, models, nvml, on_the_bus

from cuda_pathfinder._target.filesystem import FileSystem
from cuda_pathfinder._tool.doctor.driver_faults import DriverEvidence, add_cause, find_cause
from cuda_pathfinder._tool.doctor.finding import Finding
from cuda_pathfinder._tool.doctor.render.sentences import describe_fact

SYSTEM = "usr/lib/x86_64-linux-gnu"
GEFORCE = "NVIDIA GeForce RTX 4090"
MODULES = "lib/modules/6.8.0/modules.dep"


def diagnosis(host, code, gpus=0):
    """The words and the commands for a driver that gives this code."""
    evidence = DriverEvidence(host.target(), host.finder.locate("cuda"), code, gpus=gpus)
    cause = find_cause(evidence)
    commands = [
        "sudo " * fix.needs_root + " ".join(fix.command) or fix.variable for fix in cause.fixes
    ]
    notes = add_cause(Finding("gpu.does-not-start", "problem"), cause, evidence).notes
    return ". ".join(map(describe_fact, notes)), commands


def without_a_driver(host):
    return host.remedy("cuda")


@pytest.fixture
def machine(host):
    host.driver()
    kernel_module(host)
    return host


@pytest.mark.parametrize(("library", "code"), [("580.95.05", 804), ("570.86.10", 803)])
def test_an_upgrade_wants_a_reboot_under_a_line_that_says_so(host, library, code):
    wheels(host, "12.4.127")
    kernel_module(host, "575.57.08")
    models(host, GEFORCE)
    host.driver(library, init=code)
    plan = host.json("doctor", status=1)["plan"]
    assert plan == ["# This needs root and a reboot:", "sudo reboot"]


def test_a_compat_driver_that_a_program_has_loaded_wants_no_reboot(host):
    kernel_module(host)
    gpu(host)
    compat = host.driver("575.57.08", "compat", init=803)
    host.set(LD_LIBRARY_PATH=compat.parent)
    found = finding(host, "gpu", "problem", "compat", SYSTEM, arguments=loads(host, compat))
    assert found.fix == "unset LD_LIBRARY_PATH"


@pytest.mark.parametrize(
    ("version", "code", "check"), [("590.44.01", 804, "gpu"), ("575.57.08", 803, "wrong-driver")]
)
@pytest.mark.parametrize("variable", ["LD_LIBRARY_PATH", "LD_PRELOAD"])
def test_a_compat_driver_in_the_loaders_cache(host, version, code, check, variable):
    kernel_module(host)
    right = gpu(host)
    if variable == "LD_PRELOAD":  # on the loader path, it would beat the cuDNN of every wheel
        host.library(SYSTEM, "libcudnn.so.9", "9.1.0")
    host.ldconfig(host.driver(version, "compat", init=code).parent, right.parent)
    _, assignment = shlex.split(finding(host, check, "problem", "ld.so.cache").fix)
    host.set(**dict([assignment.split("=")]))
    assert host.environ[variable] == str(right if variable == "LD_PRELOAD" else right.parent)
    report = checks(host)
    pick(report, "gpu", "ok")
    assert "wrong-driver" not in [check.id for check in report]


@pytest.mark.parametrize(
    ("gpus", "version"),
    [
        ([GEFORCE, GEFORCE], "580.95.05"),
        (["NVIDIA A100-SXM4-80GB"], "590.44.01"),
        ([GEFORCE, "Tesla T4"], "590.44.01"),
        (["Unknown"], "590.44.01"),
        ([], "590.44.01"),
    ],
)
def test_a_newer_compat_driver_is_passed_over_only_on_geforces(machine, gpus, version):
    models(machine, *gpus)
    machine.set(LD_LIBRARY_PATH=machine.driver("590.44.01", "compat").parent)
    assert machine.find("cuda").version == version


def test_a_program_is_rescued_from_a_newer_compat_driver_on_a_geforce(host):
    kernel_module(host)
    models(host, GEFORCE)
    gpu(host)
    host.set(LD_LIBRARY_PATH=host.driver("590.44.01", "compat", init=804).parent)
    program = "import ctypes; print(ctypes.CDLL('libcuda.so.1').cuInit(0))"
    assert host.code(program) == "804"
    assert host.cli("run", "-c", program).stdout == "0\n"
    assert finding(host, "wrong-driver", "problem", "GeForce").fix == "unset LD_LIBRARY_PATH"


def test_a_compat_driver_that_is_the_only_one(host):
    kernel_module(host)
    host.set(LD_LIBRARY_PATH=host.driver("590.44.01", "cuda/compat", init=804).parent)
    assert finding(host, "gpu", "problem", "data-centre").fix is None


def test_a_reboot_would_not_replace_a_library_that_an_image_brought(host):
    kernel_module(host)
    host.driver("570.86.10", init=803)
    nvml(host, H100)
    assert finding(host, "gpu", "problem", "though NVML is").fix is None


def test_the_fabric_manager_and_not_the_path_that_holds_the_only_driver(host):
    kernel_module(host)
    host.set(LD_LIBRARY_PATH=host.driver(directory="driver", init=802).parent)
    found = finding(host, "gpu", "problem", "fabric manager", "580.95.05")
    assert found.fix == "sudo systemctl enable --now nvidia-fabricmanager"
    host.write("proc/812/comm", "nv-fabricmanage\n")
    assert diagnosis(host, 802)[1] == []
    assert "journalctl" in diagnosis(host, 802)[0]


def test_an_unknown_error_leaves_the_only_driver_on_the_path(host):
    host.set(LD_LIBRARY_PATH=host.driver(directory="driver", init=304).parent)
    assert finding(host, "gpu", "problem", "304").fix is None


@pytest.mark.parametrize("code", [100, 999])
def test_the_uvm_device_is_missing(machine, code):
    (machine.root / "dev/nvidia-uvm").unlink()
    assert diagnosis(machine, code) == ("/dev/nvidia-uvm is missing", ["sudo modprobe nvidia-uvm"])
    machine.write("usr/bin/nvidia-modprobe")
    assert diagnosis(machine, code)[1] == ["sudo nvidia-modprobe -u -c 0"]
    machine.write(".dockerenv")
    assert "on the host" in diagnosis(machine, code)[0]


def test_device_files_that_this_user_may_not_open(host):
    kernel_module(host)
    host.driver(init=100)
    (host.root / "dev/nvidiactl").chmod(0)
    report = json.loads(host.cli("doctor", "--json", status=1, unprivileged=True).stdout)
    (found,) = [check for check in report["checks"] if check["id"] == "gpu"]
    assert "may not open /dev/nvidiactl" in found["message"]
    assert shlex.split(found["fix"])[:4] == ["sudo", "chmod", "a+rw", "/dev/nvidiactl"]


@pytest.mark.parametrize(
    ("mode", "words", "commands"),
    [
        (0o660, "may not open /dev/nvidia0", ["sudo usermod --append --groups video -- ada"]),
        (0o666, "control group forbids /dev/nvidia0", []),
    ],
)
def test_who_keeps_a_device_file_closed(machine, monkeypatch, mode, words, commands):
    device = machine.root / "dev/nvidia0"
    device.chmod(mode)
    os.chown(device, -1, os.getgid() or 44)
    machine.write("etc/group", f"root:x:0:\nvideo:x:{device.stat().st_gid}:\n")
    machine.set(USER="ada")
    monkeypatch.setattr(FileSystem, "allows", lambda fs, path, mode: path != str(device))
    message, fixes = diagnosis(machine, 100)
    assert words in message
    assert fixes == commands


def test_a_job_that_was_given_one_gpu_of_two(machine, monkeypatch):
    other = machine.write("dev/nvidia1")
    monkeypatch.setattr(os, "access", lambda path, mode: path != str(other))
    assert "in order" in diagnosis(machine, 999)[0]


@pytest.mark.parametrize(
    ("holder", "modules", "words", "last_command"),
    [
        ("nouveau", "nouveau.ko:", "nouveau holds", []),
        ("nouveau", "updates/dkms/nvidia.ko.zst:", "nouveau holds", ["sudo reboot"]),
        ("vfio-pci", "nouveau.ko:", "vfio-pci", []),
        ("", "updates/dkms/nvidia.ko:", "not loaded", ["sudo modprobe nvidia"]),
        ("", "i2c-nvidia-gpu.ko:", "not built for kernel 6.8.0", []),
    ],
)
def test_a_gpu_that_nvidias_module_does_not_hold(host, holder, modules, words, last_command):
    host.driver()
    on_the_bus(host, holder)
    host.write("proc/sys/kernel/osrelease", "6.8.0\n")
    host.write(MODULES, modules)
    host.write("usr/sbin/update-initramfs")
    message, commands = diagnosis(host, 100)
    assert words in message
    assert commands[-1:] == last_command


@pytest.mark.parametrize(
    ("present", "commands"),
    [
        (["var/lib/dkms/nvidia/x", "lib/modules/6.8.0/build/x", "usr/bin/apt-get"], []),
        (["var/lib/dkms/nvidia/x", "usr/bin/apt-get"], ["apt-get install linux-headers-6.8.0"]),
        (["var/lib/dkms/nvidia-current/x", "usr/bin/dnf"], ["dnf install kernel-devel-6.8.0"]),
    ],
)
def test_a_new_kernel_gets_its_module_from_dkms(host, present, commands):
    host.driver()
    on_the_bus(host, "")
    host.write("proc/sys/kernel/osrelease", "6.8.0\n")
    host.write(MODULES, "nouveau.ko:")
    for path in present:
        host.write(path)
    expected = [*commands, "dkms autoinstall", "modprobe nvidia"]
    assert diagnosis(host, 100)[1] == [f"sudo {command}" for command in expected]


def test_in_a_container_a_command_for_the_host_is_a_comment(host):
    on_the_bus(host, "")
    host.driver(init=100)
    host.write(".dockerenv")
    assert host.json("doctor", status=1)["plan"][-2:] == [
        "# On the host, and not in this container, run:",
        "#   sudo modprobe nvidia",
    ]


@pytest.mark.parametrize("holder", ["", "nouveau"])
def test_ubuntu_installs_the_driver_but_not_in_a_container(host, holder):
    on_the_bus(host, holder)
    host.write("usr/bin/ubuntu-drivers")
    assert host.json("doctor", status=1)["plan"][-2:] == [
        "# This needs root and a reboot:",
        "sudo ubuntu-drivers install && sudo reboot",
    ]
    host.write(".dockerenv")
    assert finding(host, "driver", "warning", "on the host").fix is None


def test_a_virtual_machines_gpu_has_a_command_that_stays_out_of_the_plan(host):
    wheels(host, "13.0.88")
    host.driver(init=100)
    on_the_bus(host, "vfio-pci")
    report = host.json("doctor", status=1)
    (fix,) = [check["fix"] for check in report["checks"] if check["id"] == "gpu"]
    assert not any("sudo" in line for line in report["plan"])
    _, shell, flag, script, *arguments = shlex.split(fix)
    bus = host.root / "sys/bus/pci"
    script = "modprobe() { :; }; " + script.replace("/sys/bus/pci", shlex.quote(str(bus)))
    subprocess.run([shell, flag, script, *arguments], check=True)
    written = "devices/0000:01:00.0/driver_override", "drivers/vfio-pci/unbind", "drivers_probe"
    texts = [(bus / path).read_text().strip() for path in written]
    assert texts == ["nvidia", "0000:01:00.0", "0000:01:00.0"]


def test_a_second_gpu_that_a_virtual_machine_has_is_not_the_cause(machine):
    on_the_bus(machine, "vfio-pci", "0000:02:00.0")
    machine.set(CUDA_VISIBLE_DEVICES="1")
    assert diagnosis(machine, 100)[1] == ["CUDA_VISIBLE_DEVICES"]


@pytest.mark.parametrize(
    ("value", "code", "hides"),
    [("", 100, True), ("-1", 100, True), ("2,0", 100, True), ("GPU-1234", 100, True),
     ("0,0", 101, True), ("1", 100, False), ("0,7", 100, False), ("", 999, False)],
)  # fmt: skip
def test_the_variable_is_blamed_only_if_it_would_hide_both_gpus(machine, value, code, hides):
    machine.set(CUDA_VISIBLE_DEVICES=value)
    assert diagnosis(machine, code, gpus=2)[1] == ["CUDA_VISIBLE_DEVICES"] * hides


UUID = "GPU-8932f937-d72c-4106-c12f-20bd9faed9f6"
INSTANCE = "MIG-c7384736-a75d-5afc-978f-d2f1294409fd"


def nvml_with_uuids(host, is_mig=False, instances=0):
    source = f"""
        #include <string.h>
        int nvmlInit_v2() {{ return 0; }}
        int nvmlDeviceGetCount_v2(int *count) {{ *count = 1; return 0; }}
        int nvmlDeviceGetHandleByIndex_v2(int index, long *gpu) {{ *gpu = 1; return 0; }}
        int nvmlDeviceGetCudaComputeCapability(long gpu, int *a, int *b) {{ *a = 9; return 0; }}
        int nvmlDeviceGetMigMode(long gpu, int *now, int *next) {{ *now = {is_mig:d}; return 0; }}
        int nvmlDeviceGetMigDeviceHandleByIndex(long gpu, int index, long *part) {{
            *part = 2;
            return index < {instances} ? 0 : 6;
        }}
        int nvmlDeviceGetUUID(long gpu, char *text) {{
            strcpy(text, gpu == 1 ? "{UUID}" : "{INSTANCE}");
            return 0;
        }}
    """
    path = nvml(host)
    real.call("gcc", "-shared", "-fPIC", "-xc", "-", "-o", path.resolve(), input=source)


@pytest.mark.parametrize(
    ("value", "status"),
    [("3", "problem"), ("all", "problem"), ('"0"', "problem"), ("GPU-1234", "problem"),
     ("MIG-1234", "problem"), (",0", "problem"), ("", "warning"), ("-1", "warning")],
)  # fmt: skip
def test_a_variable_that_names_no_gpu_is_a_problem_unless_it_is_meant_so(machine, value, status):
    nvml_with_uuids(machine)
    machine.set(CUDA_VISIBLE_DEVICES=value)
    assert finding(machine, "gpu", status, "hides every GPU").fix == "unset CUDA_VISIBLE_DEVICES"


@pytest.mark.parametrize("value", [UUID, UUID[:8], f"{UUID},7", INSTANCE, f"MIG-{UUID}/1/0"])
def test_a_valid_uuid_is_not_blamed(machine, value):
    nvml_with_uuids(machine, is_mig=True, instances=1)
    machine.set(CUDA_VISIBLE_DEVICES=value)
    assert "CUDA_VISIBLE_DEVICES" not in finding(machine, "gpu", "warning").message


def test_without_nvml_the_kernel_module_tells_the_uuids(machine):
    machine.set(CUDA_VISIBLE_DEVICES=UUID)
    machine.write("proc/driver/nvidia/gpus/0000:01:00.0/information", f"GPU UUID: \t {UUID}\n")
    assert diagnosis(machine, 100) == ("It sees no GPU", [])


@pytest.mark.parametrize("variables", [{}, {"CUDA_VISIBLE_DEVICES": INSTANCE}])
def test_mig_with_no_instance(machine, variables):
    nvml_with_uuids(machine, is_mig=True)
    machine.set(**variables)
    assert "nvidia-smi -mig 0" in finding(machine, "gpu", "problem", "MIG mode").fix
    assert "-mig" not in str(machine.json("doctor", status=1)["plan"])


def test_the_control_device_is_made_by_more_than_nvidia_modprobe(machine):
    (machine.root / "dev/nvidiactl").unlink()
    assert diagnosis(machine, 100)[1] == ["sudo nvidia-smi", "sudo nvidia-modprobe -u -c 0"]


def test_the_variable_is_not_blamed_where_there_is_no_gpu_to_hide(host):
    host.driver()
    host.set(CUDA_VISIBLE_DEVICES="")
    message, commands = diagnosis(host, 100)
    assert "No NVIDIA GPU was found" in message
    assert commands == []


def test_the_uuid_of_a_gpu_is_not_told(machine):
    machine.set(CUDA_VISIBLE_DEVICES="GPU-8932f937,MIG-GPU-8932f937/1/0,3")
    assert "CUDA_VISIBLE_DEVICES='GPU-...,MIG-...,3' hides" in diagnosis(machine, 100)[0]


def test_a_uuid_in_lower_case_is_not_shown_either(machine):
    machine.set(CUDA_VISIBLE_DEVICES="gpu-0123abcd")
    assert "'gpu-...' hides" in diagnosis(machine, 100)[0]


@pytest.mark.parametrize("value", ["NoDevFiles", "5"])
@pytest.mark.parametrize(
    ("job", "name"), [("SLURM_JOB_ID", "Slurm"), ("PBS_JOBID", "PBS"), ("LSB_JOBID", "LSF")]
)
def test_a_schedulers_variable_is_left_alone(machine, value, job, name):
    machine.set(CUDA_VISIBLE_DEVICES=value, **{job: "7"})
    message, commands = diagnosis(machine, 100)
    assert f"{name} sets" in message
    assert commands == []


def test_a_linux_driver_package_on_wsl(host):
    own = host.driver(directory="usr/lib/wsl/lib", init=0)
    linux = host.driver("575.57.08")
    report = checks(host, *loads(host, linux))
    assert str(own.parent) in pick(report, "gpu", "problem", "Linux driver package").fix


def test_no_gpu_is_not_told_to_install_a_driver(host):
    on_the_bus(host, "i915", vendor="0x8086")
    on_the_bus(host, "snd_hda_intel", "0000:01:00.1", kind="0x040300")
    for message in without_a_driver(host), finding(host, "driver", "warning").message:
        assert "No NVIDIA GPU was found" in message
        assert "install" not in message.lower().partition("driver")[2]


def test_a_gpu_with_no_driver_is(host):
    on_the_bus(host, "")
    assert without_a_driver(host).endswith("Install the NVIDIA driver.")


@pytest.mark.parametrize(
    ("mark", "advice"),
    [
        (".dockerenv", "`docker run --gpus all`"),
        ("run/.containerenv", "`podman run --device nvidia.com/gpu=all`"),
        (".singularity.d/x", "`apptainer run --nv`"),
    ],
)
def test_a_container_that_was_started_without_gpus(host, mark, advice):
    kernel_module(host, devices=())
    host.write(mark)
    assert without_a_driver(host).endswith(f"started without GPUs. Start it with {advice}.")
    host.set(KUBERNETES_SERVICE_HOST="kubernetes")
    assert "limits" in without_a_driver(host)


def test_a_container_without_gpus_whose_image_has_an_empty_driver(host):
    kernel_module(host, devices=())
    host.write(".dockerenv")
    host.write("usr/lib/libcuda.so.1")
    finding(host, "wrong-driver", "problem", "started without GPUs")


def test_a_container_that_was_given_no_libraries(host):
    kernel_module(host)
    host.write(".dockerenv")
    assert "NVIDIA_DRIVER_CAPABILITIES" in without_a_driver(host)
    assert "Install" not in without_a_driver(host)
    host.write(".singularity.d/x")
    assert without_a_driver(host).endswith("`apptainer run --nv`.")


def test_wsl_is_not_told_to_install_a_linux_driver(host):
    host.write("proc/sys/kernel/osrelease", "6.6.87.2-microsoft-standard-WSL2\n")
    assert "driver for Windows" in without_a_driver(host)


def test_a_stub_that_is_the_only_driver(host):
    host.set(LD_LIBRARY_PATH=host.write("stubs/libcuda.so.1", files.stub_driver()).parent)
    assert finding(host, "stub-driver", "problem").fix == "unset LD_LIBRARY_PATH"


@pytest.mark.parametrize("kind", ["stub", "compat"])
def test_a_loaded_wrong_driver_ahead_of_one_whose_name_has_no_version(host, kind):
    kernel_module(host)
    right = host.write("mounted/libcuda.so.1", files.driver(init=0))
    wrong = host.driver("575.57.08", "compat", init=803)
    if kind == "stub":
        wrong = host.write("stubs/libcuda.so.1", files.stub_driver())
    host.set(LD_LIBRARY_PATH=f"{wrong.parent}:{right.parent}")
    plan = host.json("doctor", *loads(host, wrong), status=1)["plan"]
    assert shlex.split(plan[0]) == ["export", f"LD_LIBRARY_PATH={right.parent}"]
