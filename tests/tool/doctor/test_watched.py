"""`doctor -- COMMAND` and `doctor --pid`: the report is about what the program did."""

import json
import os
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
from support import files
from support.doctor import (
    checks,
    gpu,
    healthy_machine,
    pick,
    record,
    toolkit,
    use_own_python,
)
from support.gpus import nvml
from support.host import write
from support.programs import package

LOAD = "import ctypes; ctypes.CDLL({!r})\n".format
PROBE = "import ctypes\ntry: ctypes.CDLL({!r})\nexcept OSError: pass\n".format
OPEN_FROM_C = "import ctypes; libc = ctypes.CDLL(None); assert libc.dlopen(b{!r}, 2)\n".format


@pytest.fixture
def machine(host):
    return healthy_machine(host)


def command(host, code):
    return "--", host.python, host.write("program.py", code)


def watch(host, code, status=1):
    return read_report(host, *command(host, code), status=status)


def read_report(host, *arguments, status=1):
    report = json.loads(host.cli("doctor", "--json", *arguments, status=status).stdout)
    report["checks"] = [SimpleNamespace(**check) for check in report["checks"]]
    report["problems"] = [check.id for check in report["checks"] if check.status == "problem"]
    return SimpleNamespace(**report)


def add_module(host, name, source):
    host.distribution(name, "1.0")
    record(host.site, name, write(host.site / name / "__init__.py", source))


def stub_first(host, name="libcuda.so.1"):
    stub = host.write(f"stubs/{name}", files.stub_driver())
    host.set(LD_LIBRARY_PATH=f"{stub.parent}:{host.environ['LD_LIBRARY_PATH']}")
    return stub


def test_a_miss_is_told_with_the_package_that_called_ctypes(machine):
    add_module(machine, "app", LOAD("libcublas.so.12"))
    report = watch(machine, "import app")
    (miss,) = report.observed["not_found"]
    assert (miss["name"], miss["package"]) == ("libcublas.so.12", "app")
    assert "nvidia-cublas-cu12" in pick(report.checks, "needs:app", "problem", "app asks").fix
    assert "enable" in str(report.plan)
    assert "LD_LIBRARY_PATH" not in str(report.plan)


def test_our_code_is_not_in_the_programs_traceback(machine):
    arguments = command(machine, LOAD("libcublas.so.12"))
    alone = subprocess.run(arguments[1:], capture_output=True, text=True).stderr
    watched = machine.cli("doctor", *arguments, status=1).stderr
    if sys.version_info < (3, 11):  # where a function cannot take itself out of a traceback
        watched = re.sub(r'  File ".*watched.py".*\n.*\n', "", watched, count=1)
    assert watched == alone


def test_the_plan_is_only_for_what_the_command_met(machine):
    package(machine, "other", "libcufft.so.11")
    machine.set(CUDA_HOME="/gone")
    plan = str(watch(machine, LOAD("libcublas.so.12")).plan)
    assert "cublas" in plan
    assert "cufft" not in plan
    assert "CUDA_HOME" not in plan


@pytest.mark.parametrize(
    "ending",
    [
        "raise KeyError('rate')",
        "open('/data/cuda-runs/x.csv')",
        "import pycuda_x",
        "import os; os.kill(os.getpid(), 15)",
        "raise RuntimeError('CUDA out of memory')",
        "import fast; raise RuntimeError('shapes differ')",
    ],
)
def test_a_harmless_miss_beside_another_failure_gets_no_plan(machine, ending):
    package(machine, "fast", "libcudart.so.12", runpath="$ORIGIN/../nvidia/cuda_runtime/lib")
    report = watch(machine, PROBE("libcublas.so.12") + ending)
    assert report.observed["not_found"]
    assert report.plan == []


@pytest.mark.parametrize("ending", ["assert False", "raise ValueError('no GPU backend')"])
def test_a_miss_that_the_error_does_not_name(machine, ending):
    report = watch(machine, PROBE("libcublas.so.11") + PROBE("libcublas.so.12") + ending)
    found = pick(report.checks, "needs:libcublas.so.12", "problem", "may be another")
    assert "nvidia-cublas-cu12" in found.fix
    assert "cu11" not in str(report.plan)


def test_a_command_that_works_has_no_problem_and_no_plan(machine):
    stub_first(machine)
    report = watch(machine, PROBE("libcublas.so.12") + LOAD("libcuda.so.1"), status=0)
    assert (report.problems, report.plan) == ([], [])
    pick(report.checks, "mapped:cuda", "warning", "link stub")


def test_a_command_that_gives_up_the_gpu(machine):
    stub = stub_first(machine)
    nvml(machine, ("NVIDIA H100", 90))
    warning = "import warnings; warnings.warn('No GPU found, falling back to CPU')"
    report = watch(machine, LOAD("libcuda.so.1") + warning)
    assert report.observed["status"] == 0
    pick(report.checks, "stub-driver", "problem", stub)
    pick(report.checks, "command", "problem", "without the GPU")


def test_a_wrong_driver_is_told_once_and_not_for_each_package(machine):
    package(machine, "fast", "libcuda.so.1")
    stub_first(machine)
    report = watch(machine, "import fast; assert False")
    assert report.problems == ["stub-driver", "command"]
    assert [line.partition("=")[0] for line in report.plan] == ["export LD_LIBRARY_PATH"]


def test_a_stub_that_the_command_did_not_take_is_not_blamed(machine):
    stub_first(machine, "libcuda.so")
    report = watch(machine, LOAD("libcuda.so.1") + "raise RuntimeError('CUDA error: whatever')")
    assert (report.problems, report.plan) == (["command"], [])


def test_a_programs_own_error_about_the_gpu_gets_no_plan(machine):
    nvml(machine, ("NVIDIA H100", 90))
    machine.distribution("jax", "0.7.2")
    write(machine.site / "jax/__init__.py")
    package(machine, "fast", "libcudart.so.12", runpath="$ORIGIN/../nvidia/cuda_runtime/lib")
    error = "raise RuntimeError('found two devices, cuda:0 and cpu')"
    assert watch(machine, PROBE("libcutensor.so.2") + f"import jax, fast; {error}").plan == []


def test_an_old_copy_that_no_error_names(machine):
    old = toolkit(machine, "old", "12.1.105") / "lib64"
    machine.set(LD_LIBRARY_PATH=old)
    report = watch(machine, LOAD("libnvrtc.so.12") + "raise RuntimeError('compilation failed')")
    found = pick(report.checks, "mapped:nvrtc", "problem", old, "newer")
    assert f"nvidia/cuda_nvrtc/lib:{old}" in found.fix


def test_a_wrong_copy_is_told_once_with_one_fix(machine):
    machine.wheels("12.9.86", ["cusparse"])
    old = toolkit(machine, "old", "12.1.105", ["nvJitLink"]) / "lib64"
    machine.set(LD_LIBRARY_PATH=old)
    cusparse = machine.site / "nvidia/cusparse/lib/libcusparse.so.12"
    report = watch(machine, LOAD("libnvJitLink.so.12") + LOAD(str(cusparse)) + "assert False")
    assert report.problems == ["mapped:nvJitLink", "command"]


def test_a_variable_that_the_command_sets_is_changed_there(machine):
    stubs = machine.write("stubs/libcuda.so.1", files.stub_driver()).parent
    _, *program = command(machine, LOAD("libcuda.so.1") + "assert False")
    report = read_report(
        machine, "--", "/usr/bin/env", f"LD_LIBRARY_PATH={stubs}", *program, status=1
    )
    assert report.plan == []
    assert "sets LD_LIBRARY_PATH itself" in str(report.checks)


def test_the_environment_is_that_of_the_commands_python(machine):
    python, machine.python = machine.python, sys.executable
    report = read_report(machine, "--", python, "-c", LOAD("libnvrtc.so.12"), status=1)
    assert report.environment["prefix"] == str(machine.prefix)


@pytest.mark.parametrize(
    ("error", "name"),
    [
        ("/usr/bin/ld: cannot find -lnvrtc: No such file or directory", "-lnvrtc"),
        ("k.c:1:10: fatal error: cuda_runtime.h: No such file or directory", "cuda_runtime.h"),
        ("OSError: libnvrtc.so: cannot open shared object file", "libnvrtc.so"),
    ],
)
def test_what_a_build_cannot_see_gets_env(machine, error, name):
    report = watch(machine, f"import sys; sys.exit({error!r})")
    assert any(problem.endswith(f":{name}") for problem in report.problems)
    assert "cuda_pathfinder env" in report.plan[-1]


def test_a_driver_that_lies_off_the_loaders_path_is_not_called_missing(host):
    use_own_python(host)
    mounted = gpu(host, directory="cuda/lib64").parent
    host.set(CUDA_PATHFINDER_PIN_CUDA=mounted)
    report = watch(host, PROBE("libcuda.so.1") + "raise RuntimeError('Found no NVIDIA driver')")
    pick(report.checks, "needs:libcuda.so.1", "problem", mounted)
    assert report.plan


def test_an_abort_for_want_of_the_drivers_bare_name(machine):
    directory = machine.environ["LD_LIBRARY_PATH"]
    report = watch(machine, LOAD("libcuda.so.1") + PROBE("libcuda.so") + "import os; os.abort()")
    assert f"ln -s libcuda.so.1 {directory}/libcuda.so" in str(report.plan)


def test_linking_to_the_driver_with_no_toolkit_installs_what_env_needs(host):
    use_own_python(host)
    host.set(LD_LIBRARY_PATH=gpu(host).parent)
    plan = host.cli("explain", "ld: cannot find -lcuda", status=None).stdout
    assert "nvidia-cuda-runtime" in plan.rpartition(" env")[0], plan


def test_a_list_in_cuda_home(machine):
    home = toolkit(machine, "cuda", "12.9.86")
    machine.set(CUDA_HOME=f":{home}")
    report = watch(machine, "import os; open(os.environ['CUDA_HOME'] + '/bin/nvcc')")
    assert report.plan[0] == f"export CUDA_HOME={home}"


def test_a_preloaded_copy_that_lacks_a_symbol_is_taken_off_ld_preload(machine):
    old = toolkit(machine, "old", "12.1.105", ["nvJitLink"]) / "lib64/libnvJitLink.so.12"
    package(machine, "app", "libnvJitLink.so.12", imports=["__nvJitLinkCreate_12_9"])
    machine.set(LD_PRELOAD=old)
    report = watch(machine, "import app")
    assert report.plan == ["unset LD_PRELOAD"]


@pytest.mark.parametrize(
    ("error", "name"),
    [
        ("Failed to find CUDA headers. Install them or set CUDA_PATH", "cuda_runtime.h"),
        ("libdevice not found at ./libdevice.10.bc", "libdevice.10.bc"),
    ],
)
def test_a_file_that_the_error_names_is_blamed_and_no_earlier_miss(machine, error, name):
    report = watch(machine, PROBE("libcublas.so.12") + f"raise RuntimeError({error!r})")
    assert report.problems == [f"build:{name}", "command"]
    assert "cublas" not in str(report.plan)


def test_the_files_of_a_command_that_crashes_are_verified(machine):
    binary = package(
        machine, "fast", "libcudart.so.12", runpath="$ORIGIN/../nvidia/cuda_runtime/lib"
    )
    record(machine.site, "fast", binary)
    write(binary, binary.read_bytes()[:-1] + b"\xff")
    report = watch(machine, "import fast, ctypes; ctypes.string_at(0)")
    assert "fast==1.0" in pick(report.checks, "wheel:fast", "problem", "other contents").fix


def test_a_crash_on_a_truncated_library_is_blamed_on_it_without_doubt(machine):
    library = machine.site / "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"
    write(library, library.read_bytes()[:-64])
    report = watch(machine, PROBE(str(library)) + "ctypes.string_at(0)")
    assert "may be another" not in pick(report.checks, "file:nvrtc", "problem", "truncated").message


def test_a_bug_report_has_nothing_of_the_command(machine):
    code = PROBE("/opt/acme/libcublas.so.12") + LOAD("libcuda.so.1") + "raise OSError('hunter2')"
    arguments = *command(machine, code), "--token=hunter2"
    report = machine.cli("doctor", "--markdown", *arguments, status=1).stdout
    assert "libcuda.so.1" in report
    assert [word for word in ("hunter2", "acme", "--token") if word in report] == []


def test_fix_gives_the_command_its_variables_and_names_them(machine):
    code = OPEN_FROM_C("libnvrtc.so.12") + "print('it ran')"
    machine.set(LD_LIBRARY_PATH="")
    output = machine.cli("doctor", "--fix", "--yes", *command(machine, code)).stdout
    assert "it ran" in output
    assert "now works" in output


def test_fix_is_undone_if_the_command_fails_as_before(machine):
    code = PROBE("libnvrtc.so.12") + "raise RuntimeError('no licence')"
    done = machine.cli("doctor", "--fix", "--yes", *command(machine, code), status=1)
    assert "has not helped the command" in done.stderr
    assert not list(machine.site.glob("*pathfinder*.pth"))


def test_a_running_process_whose_library_has_been_replaced(machine):
    library = machine.library("own", "libcudart.so.12", "12.9.79").resolve()
    code = LOAD(str(library)) + "print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([machine.python, "-c", code], **pipes) as job:
        job.stdout.readline()
        library.unlink()
        pick(checks(machine, "--pid", job.pid), "mapped:cudart", "warning", "replaced")
        assert job.poll() is None
        job.communicate(b"\n")
    assert "not running" in machine.cli("doctor", "--pid", job.pid, status=2).stderr


@pytest.mark.system
def test_a_job_with_its_own_mounts_is_reported_with_its_own_variables(machine):
    job_command = [
        shutil.which("unshare"),
        "-rm",
        machine.python,
        "-c",
        "print(flush=True); input()",
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(job_command, env={"CUDA_HOME": "/opt/of-the-job"}, **pipes) as job:
        job.stdout.readline()
        report = read_report(machine, "--pid", job.pid, status=None)
        job.communicate(b"\n")
    assert report.environment["variables"]["CUDA_HOME"] == "/opt/of-the-job"


@pytest.mark.parametrize(
    "arguments", [["--"], ["torch", "--", "x"], ["--pid=1", "--", "x"], ["--fix", "--pid=1"]]
)
def test_arguments_that_do_not_go_together(host, arguments):
    assert "Traceback" not in host.cli("doctor", *arguments, status=2).stderr


def test_from_python(machine):
    printed = machine.code("""
        import json, sys
        report = cp.doctor(command=[sys.executable, "-c", "raise SystemExit(3)"])
        print(json.dumps([report.ok, report.plan, "exit status 3" in report.text]))
    """)
    assert json.loads(printed) == [False, [], True]


@pytest.mark.parametrize(
    "ending",
    [
        "import json; json.loads('{')",
        "import argparse; p = argparse.ArgumentParser(); p.add_argument('data'); p.parse_args()",
        "open('gpu_config.yaml')",
        "raise RuntimeError('Expected all tensors to be on the same device, cuda:0 and cpu')",
    ],
)
def test_the_users_own_mistake_right_after_a_probe_gets_no_plan(machine, ending):
    assert watch(machine, PROBE("libcublas.so.12") + ending).plan == []


@pytest.mark.parametrize(
    "code",
    [
        "import os; os.environ['CUDA_HOME']",
        "raise RuntimeError('No nvcc in PATH')",
        "raise RuntimeError('nvcc is required to build this extension')",
        "import sys; print('app: No CUDA toolkit found', file=sys.stderr); None.kernel",
    ],
)
def test_a_build_without_nvcc_on_cuda_12_is_told_where_to_get_one(machine, code):
    report = watch(machine, code)
    (found,) = [check for check in report.checks if check.id.startswith("build:")]
    assert "cuda-toolkit=12" in found.message
    assert report.plan == []


def test_a_first_compiler_comes_in_one_release_with_its_headers(host):
    use_own_python(host)
    host.set(LD_LIBRARY_PATH=gpu(host).parent)
    plan = " ".join(watch(host, "raise OSError('nvcc was not found')").plan)
    assert "nvidia-cuda-nvcc==13.0.*" in plan
    assert set(re.findall(r"==([\d.]+)\*", plan)) == {"13.0."}


@pytest.mark.parametrize("header", ["vector_types.h", "thrust/version.h", "cuda/std/limits"])
def test_other_headers_of_the_toolkit_are_recognised(machine, header):
    report = watch(machine, f"import sys; sys.exit('fatal error: {header}: No such file')")
    assert report.problems == [f"build:{header}", "command"]


def test_the_meaning_of_an_earlier_error_is_not_given_as_that_of_the_last(machine):
    code = "import sys; print('unsupported GNU version', file=sys.stderr); assert False, 'build'"
    message = pick(watch(machine, code).checks, "command", "problem").message
    assert "Before that, it printed: unsupported GNU version" in message


def test_a_command_that_cannot_import_a_damaged_package(machine):
    binary = package(machine, "fast", "libcuda.so.1")
    core = write(machine.site / "fast/core.py")
    record(machine.site, "fast", binary, core)
    core.unlink()
    assert (
        "fast==1.0" in pick(watch(machine, "import fast.core").checks, "wheel:fast", "problem").fix
    )


def test_a_build_for_the_cpu_that_hides_one_for_cuda_is_named(machine):
    record(machine.site, "fast", package(machine, "fast", "libcuda.so.1"))
    outside = write(machine.root / "src/fast-0.5.dist-info/METADATA").parents[1]
    machine.path.insert(0, str(outside))
    pick(checks(machine, "--no-import"), "hidden:fast", "warning", "fast 0.5", outside)


def test_fix_takes_a_temporary_name_for_no_progress(machine):
    code = PROBE("libnvrtc.so.12") + "import tempfile; raise RuntimeError(tempfile.mktemp())"
    done = machine.cli("doctor", "--fix", "--yes", *command(machine, code), status=1)
    assert "has not helped the command" in done.stderr


def test_fix_takes_a_new_complaint_above_the_same_last_line_for_progress(machine):
    code = """
        import ctypes, sys
        try:
            ctypes.CDLL("libnvrtc.so.12")
            print("kernel.cu(3): error: expected a semicolon", file=sys.stderr)
        except OSError as error:
            print(error, file=sys.stderr)
        sys.exit("RuntimeError: the build has failed")
    """
    done = machine.cli("doctor", "--fix", "--yes", *command(machine, code), status=1)
    assert "gets further" in done.stdout


def test_fix_keeps_the_round_that_helps_and_undoes_the_one_that_does_not(machine):
    machine.set(LD_LIBRARY_PATH=f"{machine.environ['LD_LIBRARY_PATH']}:/nowhere")
    code = OPEN_FROM_C("libnvrtc.so.12") + PROBE("libcudart.so.12") + "raise OSError('bad config')"
    done = machine.cli("doctor", "--fix", "--yes", *command(machine, code), status=1)
    assert "has not helped" in done.stderr
    assert "cuda_nvrtc" in done.stdout.rpartition("keep them")[2]
    assert not list(machine.site.glob("*pathfinder*.pth"))


def test_the_last_error_is_quoted_as_it_was_printed(machine):
    pick(watch(machine, '{}["can\'t"]').checks, "command", "skipped", 'KeyError: "can\'t"')


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("sys.exit(f'OSError: {error}')", "os.abort()"),
        ("print(error, 'Falling back to cpu', file=sys.stderr)", "sys.exit('bad config')"),
    ],
)
def test_fix_is_undone_if_the_command_does_worse(machine, before, after):
    nvml(machine, ("NVIDIA H100", 90))
    code = f"""
        import ctypes, os, sys
        try:
            ctypes.CDLL("libnvrtc.so.12")
        except OSError as error:
            {before}
        else:
            {after}
    """
    done = machine.cli("doctor", "--fix", "--yes", *command(machine, code), status=1)
    assert "has not helped the command" in done.stderr
    assert not list(machine.site.glob("*pathfinder*.pth"))


def test_fix_is_undone_by_a_signal_while_the_command_runs_again(machine):
    code = LOAD("libnvrtc.so.12") + "import os, time; os.kill(os.getppid(), 15); time.sleep(60)"
    done = machine.cli("doctor", "--fix", "--yes", *command(machine, code), status=128 + 15)
    assert "as it was" in done.stderr
    assert not list(machine.site.glob("*pathfinder*.pth"))


def test_a_library_that_the_program_has_looked_for_by_itself(machine):
    report = watch(machine, "assert False, 'libcuda.so cannot found!'")
    assert "ln -s libcuda.so.1" in str(report.plan)


def test_torchs_warning_about_cuda_home_is_no_failure_to_find_it(machine):
    warning = "No CUDA runtime is found, using CUDA_HOME='/opt/cuda'"
    code = f"import sys; print({warning!r}, file=sys.stderr); raise RuntimeError('bad kernel')"
    assert "build:CUDA_HOME" not in watch(machine, code).problems


def test_a_package_that_another_has_overwritten_is_blamed_once_it_is_loaded(machine):
    binary = package(machine, "fast", "libcuda.so.1")
    record(machine.site, "fast", binary, write(machine.site / "fast/libgpu.so", files.elf("gpu")))
    machine.distribution("fast_cpu", "1.0")
    record(machine.site, "fast_cpu", write(machine.site / "fast/libgpu.so", files.elf("for_cpu")))
    report = watch(machine, LOAD(str(binary)) + "import os; os.make_resources")
    assert any(check.kind == "wheel.overwritten" for check in report.checks)


def test_a_header_is_supplied_without_taking_the_builds_nvcc_away(machine):
    other_release = toolkit(machine, "cuda", "12.4.131", ["nvcc"])
    machine.set(CUDA_HOME=other_release)
    write(machine.site / "nvidia/cuda_nvcc/include/crt/host_config.h", "#pragma once")
    report = watch(machine, "import sys; sys.exit('fatal error: cuda_runtime.h: No such file')")
    assert [line.partition("=")[0] for line in report.plan] == ["export CPATH"]


def test_fix_gives_the_command_the_toolkit_of_env(machine):
    arguments = command(machine, LOAD("libnvrtc.so") + "open('ran', 'w').close()")
    output = machine.cli("doctor", "--fix", "--yes", *arguments).stdout
    assert (machine.root / "ran").exists()
    assert "export CUDA_HOME=" in output


def test_a_package_in_the_user_site_that_hides_the_environments_is_named(machine):
    record(machine.site, "fast", package(machine, "fast", "libcuda.so.1"))
    machine.set(PYTHONUSERBASE=machine.root / "local")
    site = machine.root / "local" / machine.site.relative_to(machine.prefix)
    write(site / "fast-0.5.dist-info/METADATA")
    # Python puts the user site before the packages of a conda environment in the same way.
    write(machine.site / "user.pth", f"import sys; sys.path.insert(0, {str(site)!r})\n")
    found = pick(checks(machine, "--no-import"), "hidden:fast", "warning", kind="hidden.user-site")
    assert (found.path, found.fix) == (str(site), "export PYTHONNOUSERSITE=1")


def test_a_stub_in_a_child_of_a_running_job_is_a_problem(machine):
    stub = machine.write("stubs/libcuda.so.1", files.stub_driver())
    worker = LOAD(str(stub)) + "print(flush=True); input()"
    launcher = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {worker!r}])"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([machine.python, "-c", launcher], **pipes) as job:
        job.stdout.readline()
        found = pick(checks(machine, "--pid", job.pid), "mapped:cuda", "problem")
        job.communicate(b"\n")
    assert (found.kind, found.path) == ("mapped.broken", str(stub))


def test_a_job_of_another_user_is_refused(machine):
    if os.geteuid() != 0:
        assert "another user's" in machine.cli("doctor", "--pid", 1, status=2).stderr
        return
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=65534) as job:
        assert "another user's" in machine.cli("doctor", "--pid", job.pid, status=2).stderr
