"""`cuda_pathfinder.doctor()`, and the flags that CI and bug reports use."""

import getpass
import json
import socket

import pytest
from support import files
from support.doctor import gpu, toolkit, use_own_python, wheels
from support.programs import package

from cuda_pathfinder._tool.doctor.render.public import PublicWording

TOLD = "print([check.message for check in cp.doctor().checks if check.id == 'restart'])"


def test_the_report_is_the_commands_and_nothing_is_imported_or_loaded(host):
    wheels(host, "12.9.86")
    gpu(host)
    package(host, "fast", "libcublas.so.12")
    printed = host.code("""
        import json, pickle, sys
        report = cp.doctor("fast")
        assert pickle.loads(pickle.dumps(report)) == report and isinstance(report, cp.Report)
        assert not report.ok and not report and "fast" not in sys.modules
        maps = open("/proc/self/maps").read()
        assert "libcuda" not in maps and "libnv" not in maps
        checks, packages = [*map(vars, report.checks)], [*map(vars, report.packages)]
        print(json.dumps([str(report), checks, packages, report.plan]))
    """)
    text, checks, packages, plan = json.loads(printed)
    theirs = host.json("doctor", "fast", status=1)
    assert text + "\n" == host.cli("doctor", "fast", status=1).stdout
    assert plan == theirs["plan"] != []
    for ours, whole in zip(checks + packages, theirs["checks"] + theirs["packages"], strict=True):
        assert ours.items() <= whole.items()


def test_the_callers_stdout_is_never_replaced(host):
    wheels(host, "12.9.86")
    assert host.code("""
        import sys
        streams = set()
        sys.setprofile(lambda *event: streams.add(sys.stdout))
        cp.doctor(no_import=True)
        print(streams == {sys.stdout})
    """) == "True"  # fmt: skip


def test_the_arguments(host):
    use_own_python(host)
    wheels(host, "12.9.86")
    host.set(CUDA_HOME="/gone")
    assert host.code(f"""
        import sys
        print(
            cp.doctor(python={str(host.prefix)!r}).ok,
            cp.doctor(strict=True, ignore="driver").ok,
            cp.doctor(strict=True, ignore=["driver", "stale-*"]).ok,
            cp.doctor(gpu="H100", driver=[470, 580]).ok,
        )
    """) == "True False True False"  # fmt: skip


def test_a_notebook_gets_a_table_of_escaped_text(host):
    wheels(host, "12.9.86")
    host.set(CUDA_HOME="/<script>alert(1)</script>")
    html = host.code("print(cp.doctor()._repr_html_())")
    assert "<script" not in html
    assert "&lt;script&gt;" in html.partition("<table>")[2].partition("</table>")[0]


def test_a_process_that_has_loaded_a_wrong_copy_is_told_to_restart(host):
    host.wheels("12.9.86", ["cusparse"])
    wheels(host, "12.9.86")
    gpu(host)
    old = toolkit(host, "old", "12.1.105") / "lib64/libnvJitLink.so.12"
    own = host.site / "nvidia/nvjitlink/lib/libnvJitLink.so.12"
    stub = host.write("stubs/libcuda.so.1", files.stub_driver())
    package(host, "fast", "libcusparse.so.12", runpath="$ORIGIN/../nvidia/cusparse/lib")
    for path in old, stub:
        told = host.code(f"import ctypes; ctypes.CDLL('{path}'); {TOLD}")
        assert f"has loaded {path}" in told
        assert "restart this process" in told
    assert host.code(f"import ctypes; ctypes.CDLL('{own}'); cp.load('cuda'); {TOLD}") == "[]"
    upgrade = f"import os, shutil; os.remove('{own}'); shutil.copy('{old}', '{own}')"
    assert "restart" in host.code(f"import ctypes; ctypes.CDLL('{own}'); {upgrade}; {TOLD}")


def test_a_loader_path_that_was_set_too_late_does_not_count(host):
    wheels(host, "12.9.86")
    package(host, "fast", "libnvrtc.so.12")
    directory = host.site / "nvidia/cuda_nvrtc/lib"
    late = f"import os; os.environ['LD_LIBRARY_PATH'] = '{directory}'"
    assert host.code(f"{late}; print(cp.doctor().ok)") == "False"
    host.set(LD_LIBRARY_PATH=directory)
    assert host.code("print(cp.doctor().ok)") == "True"


def test_strict_and_ignore(host):
    wheels(host, "12.9.86")
    gpu(host)
    host.cli("doctor", "--strict")
    host.set(CUDA_HOME="/gone")
    assert host.json("doctor")["plan"] == host.json("doctor", "--strict", status=1)["plan"] != []
    package(host, "fast", "libcublas.so.12")
    report = host.json("doctor", "--strict", "--ignore=stale-*,import:*", "--ignore=needs:fast")
    assert (report["plan"], report["packages"][0]["status"]) == ([], "ok")
    assert "gnoring needs:*" in host.cli("doctor", "--ignore=needs:*", status=None).stdout


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("/opt/acme-secret/u4711/cuda-13.0/lib64", "/opt/name1/name2/cuda-13.0/lib64"),
        ("/a/x/acme/lib:/acme/4711/bob_cuda-12.4", "/a/x/name1/lib:/name1/name2/name3_cuda-12.4"),
        ("'/srv/Acme Big Corp/lib'", "'/srv/name1 name2 name3/lib'"),
        ("$ORIGIN/../lib:/scratch/c123/cu126", "$ORIGIN/../lib:/scratch/name1/cu126"),
        ("/usr/lib/x86_64-linux-gnu/libcuda.so.580.95.05", None),
        ("/usr/lib/python3.12/site-packages/acme", "/usr/lib/python3.12/site-packages/name1"),
        ("/mnt/10.0.0.5/cuda", "/mnt/name1/cuda"),
        (r"C:\Users\Müller\v12.4\bin\cudart64_12.dll", r"C:\Users\name1\v12.4\bin\cudart64_12.dll"),
        ("https://me:token@git.acme.com/kit", "name1"),
        ("/usr/local/cuda/lib64/libnvtx3interop.so.1", None),
        ("/usr/site-packages/../../acme/lib", "/usr/site-packages/../../name1/lib"),
        ("https://download.pytorch.org/whl/cu126", None),
        ("/home/jo/.venv:/home/joe", "~/.venv:/home/name1"),
        ("moon_shot 1.0: /src/Moon-Shot", "name1 1.0: /src/name1"),
    ],
)
def test_private_names_are_replaced_consistently(host, text, hidden):
    host.set(HOME="/home/jo")
    wording = PublicWording(host.target(), ["moon-shot"])
    assert wording.hide(text) == (hidden or text)


def test_a_bug_report_hides_a_name_with_spaces_that_no_variable_holds(host):
    damaged = host.write("Top Secret Labs (Mine)/lib/libnvrtc.so.13", b"damaged" * 100)
    package(host, "fast", "libnvrtc.so.13", runpath=str(damaged.parent))
    host.set(VIRTUAL_ENV="/gone/Other Secret Work")
    assert "Labs" in host.cli("doctor", status=1).stdout
    report = host.cli("doctor", "--markdown", status=1).stdout
    assert [word for word in ("Top", "Secret", "Labs", "Mine", "Work") if word in report] == []


def test_a_bug_report_has_no_private_name(host):
    wheels(host, "13.5.79")
    root = toolkit(host, "gpfs/o'secret labs/u4711/cuda-13.0", "13.0.88")
    stubs = host.write("secret/stubs/libcuda.so.1", files.stub_driver()).parent
    package(host, "secretnet", "libcublas.so.13")
    host.write(host.site / "secretnet-1.0.dist-info/direct_url.json", '{"url": "file:///src"}')
    host.set(CUDA_HOME=root, LD_LIBRARY_PATH=f"{stubs}:{root}/lib64", CUDNN_PATH="secretive")
    report = host.cli("doctor", "--markdown", status=1).stdout
    private = {"secret", "4711", "labs", host.root.name, socket.gethostname(), getpass.getuser()}
    assert [word for word in private - {"root"} if word in report and len(word) > 2] == []
    home = report.partition("\nCUDA_HOME=")[2].partition("\n")[0]
    assert home.endswith("/cuda-13.0")
    assert f":{home}/lib64\n" in report
