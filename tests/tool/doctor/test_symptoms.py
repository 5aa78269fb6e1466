"""`explain` for an error: what it recognises, and how it holds that against a machine."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import files, real
from support.doctor import gpu, wheels
from support.gpus import kernel_module
from support.programs import package

from cuda_pathfinder._tool.doctor.finding import Finding
from cuda_pathfinder._tool.doctor.messages import FINDINGS
from cuda_pathfinder._tool.doctor.symptoms import find_symptoms
from cuda_pathfinder._tool.observe.messages import MESSAGES

LINES = Path(__file__).with_name("reported_errors.txt").read_text().splitlines()
REPORTED = [line.split(" | ", 1) for line in LINES if not line.startswith("#")]
NO_FILE = "OSError: {}: cannot open shared object file: No such file or directory"
CUBLAS = NO_FILE.format("libcublas.so.12")


def explain(host, text, status):
    report = host.json("explain", text, status=status)
    return [check["id"] for check in report["checks"] if check["status"] != "ok"], report["plan"]


@pytest.mark.parametrize(("words", "message"), REPORTED)
def test_an_error_from_a_public_report(words, message):
    assert words in find_symptoms(message)[0].error.message.meaning


@pytest.mark.parametrize(
    "text",
    [
        "KeyError: 'cuda'",
        "HTTP Error 803: slow down",
        "Successfully opened dynamic library cudart64_110.dll",
        "Installed CUDA version 11.3 does not match the version torch was compiled with 11.8 but",
        "step 803 of 8030",
        "4711",
        "",
    ],
)
def test_other_text_is_not_taken_for_an_error(text):
    assert find_symptoms(text) == []


@pytest.mark.parametrize(
    "text",
    [
        "803",
        "Error 803",
        "CUresult: 803",
        "cuda_error_system_driver_mismatch",
        "cudaErrorSystemDriverMismatch",
    ],
)
def test_a_code_by_number_or_name(text):
    (symptom,) = find_symptoms(text)
    assert "of different versions" in symptom.error.message.meaning


@pytest.mark.parametrize(
    ("text", "words", "subject"),
    [
        ("libcublas.so.*[0-9] not found in the system path", "finds no file", "libcublas.so"),
        (
            "Unable to load any of {libcudnn_ops.so.9.1.0, libcudnn_ops.so.9.1, libcudnn_ops.so.9}",
            "finds no file",
            "libcudnn_ops.so.9",
        ),
        (
            "[rank3]: libcufft.so.11: cannot open\n[rank3]: shared object",
            "no file",
            "libcufft.so.11",
        ),
        ("ld: cannot find -lcudart_static", "no CUDA toolkit", ""),
        ("bash: nvidia-smi: command not found", "driver is not installed", ""),
        ('could not select device driver "" with capabilities: [[gpu]].', "Container Toolkit", ""),
        ("Unable to register cuFFT factory", "harmless", ""),
        ("Unable to register cuFFT factory\nNCCL error", "one of its libraries failed", ""),
    ],
)
def test_the_meaning_and_the_subject_of_a_message(text, words, subject):
    (symptom,) = find_symptoms(text)
    assert words in symptom.error.message.meaning
    assert symptom.error.subject == subject


def test_a_findings_id_with_capitals():
    finding = Finding("load.fails", "problem", "nvJitLink")
    assert find_symptoms("[load:nvJitLink]")[0].select([finding]) == [finding]


def test_a_message_that_starts_with_the_name_of_a_package(host):
    package(host, "fast", "libnvrtc.so.12")
    assert host.json("explain", "fast.cuda.Error: CUDA out of memory")["kind"] == "error"


def test_an_unknown_code_and_a_log_that_is_given_as_a_file(host):
    assert "no error that is known" in host.cli("explain", "4711", status=2).stderr
    log = host.write("slurm-1.out", CUBLAS)
    assert "nvidia-cublas-cu12" in host.cli("explain", log, status=1).stdout
    assert "has no error" in host.cli("explain", host.write("notes", "hello"), status=2).stderr


def test_every_error_of_a_log_is_told_once():
    log = "\n".join([CUBLAS, NO_FILE.format("libcufft.so.11"), CUBLAS, "CUDA error: stub"] * 9)
    subjects = [symptom.error.subject for symptom in find_symptoms(log)]
    assert subjects == ["libcublas.so.12", "libcufft.so.11"]


def test_how_a_log_was_saved_changes_nothing(host):
    log = f"Traceback (most recent call last):\n  File 'a.py', line 1\n{CUBLAS}\n"
    coloured = log.replace("libcublas.so.12", "\x1b[1;31mlibcublas\x1b[0m.so.12\x1b[m")
    forms = [
        log.replace("\n", "\r\n").encode("utf-16"),
        log.replace("\n", "\n[rank3]: ").encode("utf-8-sig") + b"\xff\xfe",
        log.replace("open shared", "open │\n│ shared").encode(),
        coloured.encode(),
        json.dumps({"traceback": ["-" * 75, coloured]}).encode(),
    ]
    outputs = set()
    for data in log.encode(), *forms:
        with host.write("log", data).open() as file:
            outputs.add(host.cli("explain", "-", stdin=file, status=1).stdout)
    (output,) = outputs
    assert "nvidia-cublas-cu12" in output


def test_a_pipe_is_read_to_its_end(host):
    program = f"print({CUBLAS!r}); print('step 1 loss=0.1234\\n' * 600_000)"
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as job:
        assert "libcublas.so.12" in host.cli("explain", "-", stdin=job.stdout, status=1).stdout
    assert job.returncode == 0


def test_the_advice_follows_the_major_in_the_error(host):
    host.toolkit("usr/local/cuda", "13.0.88", ["cudart", "nvrtc", "nvvm"])
    error = "libcusparse.so.12: undefined symbol: __nvJitLinkComplete_12_4"
    report = host.json("explain", error)
    assert (report["checks"], report["plan"]) == ([], [])
    assert "CUDA 12" in report["errors"][0]["usual_fix"]


def test_a_log_that_is_unknown(host):
    for text in "lib" * 300_000, "failed to load " * 60_000:
        assert "doctor" in host.cli("explain", "-", input=text, status=2, timeout=120).stderr
    for text in "ValueError: /tmp/x is wrong", "nonsense", "4711":
        assert "doctor" in host.cli("explain", text, status=2).stderr


def test_the_text_stays_out_of_commands(host):
    text = "Could not load library /$(touch ran)/libcublas.so.12; touch ran `touch ran` " + CUBLAS
    _, plan = explain(host, text, 1)
    assert plan
    assert "touch" not in str(plan)
    assert not (host.root / "ran").exists()


def test_only_the_findings_and_fixes_for_that_error_are_given(host):
    wheels(host, "12.9.86")
    package(host, "fast", "libcublas.so.12")
    host.set(CUDA_HOME="/gone", LD_LIBRARY_PATH=host.root / "stubs")
    host.write("stubs/libcuda.so.1", files.stub_driver())
    ids, plan = explain(host, CUBLAS, 1)
    assert ids == ["needs:fast", "import:fast"]
    assert "nvidia-cublas-cu12" in plan[0]
    assert "unset" not in str(plan)
    assert explain(host, "34", 1)[1] == explain(host, "stub-driver", 1)[1]
    assert explain(host, "34", 1)[1] == ["unset LD_LIBRARY_PATH"]
    assert explain(host, "needs:fast", 1)[0] == ["needs:fast"]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("libnvrtc.so.12", "cuda_pathfinder enable"),
        ("libcudnn_ops_infer.so.8", "nvidia-cudnn-cu12==8.*"),
        ("libcufft.so", "nvidia-cufft-cu12"),
    ],
)
def test_a_library_that_no_installed_package_asks_for(host, name, words):
    wheels(host, "12.9.86")
    ids, plan = explain(host, NO_FILE.format(name), 1)
    assert ids == [f"needs:{name}"]
    assert words in plan[0]


def test_a_driver_that_is_absent_or_out_of_sight(host):
    assert explain(host, NO_FILE.format("libcuda.so.1"), 1) == (["driver"], [])
    host.driver(directory="usr/lib/wsl/lib")
    assert explain(host, NO_FILE.format("libcuda.so.1"), 1)[0] == ["needs:libcuda.so.1"]


def test_a_library_that_is_not_cudas_is_not_said_to_be_fine(host):
    assert "is not a CUDA library" in host.cli("explain", NO_FILE.format("libGL.so.1")).stdout


def test_a_failed_import_confirms_the_error_that_it_prints_and_brings_its_cause(host):
    wheels(host, "12.9.86")
    own_path = "$ORIGIN/../nvidia/cuda_nvrtc/lib"
    package(host, "old", "libnvrtc.so.12", imports=["_ZN3c105ErrorC1Ev"], runpath=own_path)
    package(host, "fast", "libcublas.so.12")
    ids, _ = explain(host, "ImportError: undefined symbol: _ZN2at4initEv", 1)
    assert "import:old" in ids
    assert "import:fast" not in ids
    ids, plan = explain(host, "import:fast", 1)
    assert ids == ["needs:fast", "import:fast"]
    assert "nvidia-cublas-cu12" in str(plan)


def test_the_fix_does_not_break_an_installed_package(host):
    host.distribution("nvidia_cudnn_cu12", "9.1.0.70")
    host.write(host.site / "nvidia/cudnn/lib/libcudnn.so.9", files.elf("libcudnn.so.9"))
    package(host, "fast", "libcudnn.so.9", requires=["nvidia-cudnn-cu12==9.1.0.70"])
    text = host.cli("explain", NO_FILE.format("libcudnn.so.8"), status=1).stdout
    assert "No fix is safe" in " ".join(text.split())
    assert "install " not in text.partition("No fix")[2]


def test_a_fault_that_this_machine_does_not_show(host):
    wheels(host, "12.9.86")
    gpu(host)
    package(host, "fast", "libnvrtc.so.12", runpath="$ORIGIN/../nvidia/cuda_nvrtc/lib")
    for text in "803", NO_FILE.format("libnvrtc.so.12"), "Could not locate cublas64_12.dll":
        output = host.cli("explain", text).stdout
        assert "usually:" in output
        assert "could not be confirmed" in output
        assert "try:" in output
        assert "doctor -- COMMAND" in output
        assert "To fix" not in output


def test_a_code_is_confirmed_only_by_its_own_fault(host):
    host.driver("570.86.10", init=803)
    kernel_module(host, "580.95.05")
    assert "580.95.05" in host.cli("explain", "803", status=1).stdout
    assert explain(host, "802", 0) == ([], [])


def test_older_arguments_keep_their_meaning(host):
    package(host, "wheel")
    host.write("803", files.elf("x.so"))
    kinds = [host.json("explain", word, status=None)["kind"] for word in ("driver", "wheel", "803")]
    assert kinds == ["library", "package", "file"]


def test_the_rows_name_only_findings_that_exist():
    named = {re.split("[:=]", entry)[0] for row in MESSAGES for entry in row.findings.split()}
    assert named - {"*"} <= set(FINDINGS)


@pytest.mark.real
def test_the_numbers_names_and_texts_are_nvidias(host):
    root = real.target(real.CU135["cudart"]) / "nvidia/cu13"
    headers = "".join(
        (root / "include" / name).read_text() for name in ("cuda.h", "driver_types.h")
    )
    numbers = dict(re.findall(r"\b(CUDA_ERROR_\w+|cudaError\w+) *= *(\d+)", headers))
    rows = [row for row in MESSAGES if row.code]
    texts = host.code(f"""
        import ctypes
        describe = ctypes.CDLL("{root}/lib/libcudart.so.13").cudaGetErrorString
        describe.restype = ctypes.c_char_p
        for code in {[row.code for row in rows]}: print(describe(code).decode())
    """)
    for row, text in zip(rows, texts.splitlines(), strict=True):
        theirs = {name for name, number in numbers.items() if int(number) == row.code}
        assert set(row.names.split()) == theirs
        (symptom,) = find_symptoms(f"CUDA error: {text}")
        assert symptom.error.message.meaning == row.meaning


def test_a_library_that_is_not_cudas_is_confirmed_by_the_package_that_lacks_it(host):
    wheels(host, "12.9.86")
    own_path = "$ORIGIN/../nvidia/cuda_nvrtc/lib"
    package(host, "fast", "libnvrtc.so.12", "libslim.so.1", runpath=own_path)
    assert "import:fast" in explain(host, NO_FILE.format("libslim.so.1"), 1)[0]


@pytest.mark.parametrize("number", ["10.1", "14"])
def test_no_wheel_is_named_for_a_major_outside_the_tables(host, number):
    error = f"libcudart.so.{number}: cannot open shared object file"
    assert (
        "from the wheel" not in host.json("explain", error, status=None)["errors"][0]["usual_fix"]
    )


@pytest.mark.parametrize(
    "names", [["libcusolver.so.11"], ["libcublas.so.12", "libcurand.so.10", "libcusparse.so.12"]]
)
def test_the_wheels_for_a_log_are_of_the_major_that_it_shows(host, names):
    wheels(host, "13.0.88")
    log = "\n".join(f"{name}: cannot open shared object file" for name in names)
    plan = " ".join(host.json("explain", log, status=1)["plan"])
    assert all(f"nvidia-{name[3:].partition('.')[0]}-cu12" in plan for name in names)
