"""doctor imports each package that uses CUDA, and what comes of that decides its verdict."""

import json
import textwrap

import pytest
from support import files
from support.doctor import (
    checks,
    findings,
    gpu,
    healthy_machine,
    pick,
    record,
    use_own_python,
    wheels,
)
from support.gpus import nvml
from support.host import write
from support.programs import extension, package

IN_WHEELS = "$ORIGIN/../nvidia/cuda_runtime/lib"
CUDART = "/../nvidia/cuda_runtime/lib/libcudart.so.12"
LOAD_CUDART = f"import ctypes; ctypes.CDLL(__path__[0] + {CUDART!r})"


@pytest.fixture
def machine(host):
    return healthy_machine(host)


def add(host, name, source="from . import _C", runpath=IN_WHEELS, **more):
    """A package whose extension module links to cudart, with this as its __init__.py."""
    binary = package(host, name, "libcudart.so.12", runpath=runpath, **more)
    write(host.site / name / "__init__.py", textwrap.dedent(source))
    return binary


def counting(host):
    """Code that notes each time that it runs, and the file that it does so in."""
    log = host.write("runs")
    return f"open({str(log)!r}, 'a').write('x')\n", log


def add_torch(host, source=""):
    host.torch("12.9")
    write(host.site / "torch/__init__.py", source)


def verdicts(host, *arguments):
    packages = host.json("doctor", *arguments, status=None)["packages"]
    return {verdict["name"]: (verdict["status"], verdict["tried"]) for verdict in packages}


def test_a_healthy_package_is_imported_and_leaves_no_bytecode(machine):
    add(machine, "fast")
    assert verdicts(machine) == {"fast": ("ok", "imported")}
    assert not list(machine.site.rglob("*.pyc"))


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import ctypes; print('{'); ctypes.string_at(0)", "it crashed with SIGSEGV"),
        ("import time; time.sleep(60)", "it hung for 5 seconds"),
        ("import sys; sys.exit('no licence')", "no licence"),
        ("import os; os.write(2, b'fatal: no\\n'); os._exit(3)", "status 3, after printing: fatal"),
        ("raise OSError('====\\nIt is broken.\\n\\nCall us.\\n====')", "It is broken. ... Call us"),
        ("input()", "EOFError"),
    ],
)
def test_a_failure_that_reading_cannot_explain_is_quoted_and_spares_others(machine, source, words):
    add(machine, "bad", source)
    add(machine, "good")
    report = checks(machine, "--timeout", 5)
    assert not pick(report, "import:bad", "problem", words, "The cause is not known").fix
    pick(report, "import:good", "ok")


def test_reading_explains_a_failure(machine):
    add(machine, "fast", runpath=None)
    report = findings(machine)
    pick(report, "needs:fast", "problem", "cannot see libcudart.so.12")
    assert "not known" not in pick(report, "import:fast", "problem", "cannot open shared").message


def test_a_finding_on_the_driver_explains_no_other_error(machine):
    add(machine, "fast", "import nothing_of_the_kind")
    machine.set(LD_LIBRARY_PATH=machine.write("stubs/libcuda.so.1", files.stub_driver()).parent)
    pick(findings(machine), "import:fast", "problem", "The cause is not known")


def test_a_missing_requirement_is_installed(machine):
    add(machine, "fast", "import einops_x", requires=["einops-x>=0.7"])
    assert "einops-x>=0.7" in pick(findings(machine), "import:fast", "problem", "requires").fix


def test_what_torch_only_brings_along_may_lack_setuptools(machine):
    add(machine, "fast", "raise ModuleNotFoundError('gone', name='setuptools')")
    assert pick(checks(machine), "import:fast", "problem").fix.endswith(' "setuptools"')
    machine.distribution("torch", "2.5.1", requires=["fast"])
    assert ' "setuptools"' in pick(checks(machine), "import:fast", "skipped").fix
    pick(checks(machine, "fast"), "import:fast", "problem")
    assert verdicts(machine)["fast"] == ("ok", "failed")


@pytest.mark.parametrize("after_torch", [False, True])
def test_one_import_neither_hides_nor_causes_the_failure_of_another(machine, after_torch):
    start, requires = ("import torch\n", ["torch"]) if after_torch else ("", [])
    add_torch(machine)
    add(machine, "a", f"{start}{LOAD_CUDART}\nimport os; os.getcwd = None", requires=requires)
    add(machine, "b", f"{start}from . import _C", runpath=None, requires=requires)
    add(machine, "c", f"{start}import os; os.getcwd()", requires=requires)
    statuses = {name: status for name, (status, _) in verdicts(machine).items()}
    assert statuses == {"torch": "ok", "a": "ok", "b": "problem", "c": "ok"}


def test_torch_does_not_hide_that_a_package_forgets_to_import_it(machine):
    add_torch(machine, LOAD_CUDART)
    add(machine, "fast", "from . import _C\nimport torch", runpath=None, requires=["torch"])
    pick(findings(machine), "import:fast", "problem", "libcudart.so.12")


def test_at_most_four_packages_are_imported_at_once(machine):
    log = machine.write("runs")
    note = f"open({str(log)!r}, 'a').write"
    for name in "abcdefgh":
        add(machine, name, f"import time; {note}('('); time.sleep(0.3); {note}(')')")
    assert len(verdicts(machine)) == 8
    text = log.read_text()
    assert 1 <= max(text[:end].count("(") - text[:end].count(")") for end in range(16)) <= 4


def test_the_trial_wins_over_a_prediction_of_what_then_loads(machine):
    add(machine, "fast", "from .inner import load\nfrom . import _C", runpath=None)
    write(
        machine.site / "fast/inner/load.py",
        f"__path__ = [{str(machine.site / 'fast')!r}]\n{LOAD_CUDART}",
    )
    pick(findings(machine, "--no-import"), "needs:fast", "problem")
    assert findings(machine) == []
    # The planner's look at the environment after another fix does not bring the prediction back.
    machine.set(CUDA_HOME="/gone")
    assert machine.json("doctor")["plan"] == ["unset CUDA_HOME"]


def test_a_library_that_is_opened_later_is_fine_only_if_the_import_has_loaded_it(machine):
    wheels(machine, "13.0.88", ["nvrtc"])  # which opens its builtins by name, and has no RUNPATH
    package(machine, "fast", "libnvrtc.so.13", runpath="$ORIGIN/../nvidia/cu13/lib")
    pick(findings(machine), "needs:fast", "problem", "libnvrtc-builtins.so.13.0")
    builtins = machine.site / "nvidia/cu13/lib/libnvrtc-builtins.so.13.0"
    write(machine.site / "fast/__init__.py", f"import ctypes; ctypes.CDLL({str(builtins)!r})")
    pick(checks(machine), "needs:fast", "ok")


def test_an_import_proves_nothing_about_a_binary_that_is_opened_later(machine):
    add(machine, "fast", "", runpath=None)
    pick(findings(machine), "needs:fast", "problem", "libcudart.so.12")


def test_a_binary_that_the_import_leaves_out_is_loaded(machine):
    add(machine, "fast", "", imports=["no_such_symbol"])
    pick(findings(machine), "import:fast", "problem", "_C.abi3.so", "undefined symbol")


def test_a_library_that_the_package_may_prepare_for_is_not_blamed(machine):
    add(machine, "fast", "").unlink()
    library = files.elf("libfast.so", ["libcudart.so.12", "liblogger.so"], runpath=IN_WHEELS)
    write(machine.site / "fast/libfast.so", library)
    assert [check.status for check in findings(machine) if check.id == "import:fast"] != []
    machine.distribution("logger", "1.0")
    logger = write(machine.site / "logger/liblogger.so", files.elf("liblogger.so"))
    record(machine.site, "logger", logger)
    assert findings(machine) == []


def test_a_package_is_imported_by_the_name_that_a_pth_file_gives_it(machine):
    inner = machine.site / "outer/packages/inner"
    write(machine.site / "outer.pth", "outer/packages\n")
    machine.distribution("outer", "1.0")
    source = write(inner / "__init__.py", "assert __name__ == 'inner'\nfrom . import _C")
    record(machine.site, "outer", source, write(inner / "_C.abi3.so", extension("libcuda.so.1")))
    assert verdicts(machine) == {"outer": ("ok", "imported")}


def test_a_module_for_another_python_is_left_alone(machine):
    add(machine, "fast")
    other = extension("libcudart.so.12", imports=["Py_Gone"], runpath=IN_WHEELS, name="_D")
    write(machine.site / "fast/_D.cpython-36m-x86_64-linux-gnu.so", other)
    assert findings(machine) == []


@pytest.mark.parametrize(
    "line",
    [
        "WARNING[XFORMERS]: xFormers can't load C++/CUDA extensions. xFormers was built for:",
        "Skipping import of cpp extensions due to incompatible torch version",
        "CUDA extension not installed.",
        "Failed to import from vllm._C with ImportError()",
        "The installed version of bitsandbytes was compiled without GPU support.",
        "CUDA extension is built, but disabling GPU support because of 'error'",
        "Fused kernels are unavailable, falling back to a slow path",
    ],
)
@pytest.mark.parametrize("call", ["warnings.warn", "logging.warning", "print"])
def test_a_warning_that_kernels_are_off(machine, call, line):
    add(machine, "fast", f"import logging, warnings\nfrom . import _C\n{call}({line!r})")
    (found,) = findings(machine)
    assert (found.id, found.status) == ("kernels-off:fast", "warning")
    assert line.rstrip(".") in found.message


def test_a_package_that_wraps_stdout_is_still_heard(machine):
    wrap = "import io, sys\nsys.stdout = io.TextIOWrapper(sys.stdout.buffer, encoding='utf-8')"
    add(machine, "fast", f"from . import _C\n{wrap}\nprint('CUDA extension not installed.')")
    assert [found.id for found in findings(machine)] == ["kernels-off:fast"]


@pytest.mark.parametrize("action", ["ignore", "error"])
def test_the_environments_filters_for_warnings_do_not_change_a_verdict(machine, action):
    warn = "import warnings\nwarnings.warn('CUDA extension not installed.')"
    add(machine, "fast", f"from . import _C\n{warn}")
    write(machine.site / "filters.pth", f"import warnings; warnings.simplefilter({action!r})\n")
    assert [found.id for found in findings(machine)] == ["kernels-off:fast"]


@pytest.mark.parametrize(
    "source",
    [
        "print('[Fast] version 1.0, for CUDA')",
        "import warnings; warnings.warn('the old CUDA path is not used', DeprecationWarning)",
        "import logging; logging.warning('Failed to load CPU gemm from kernels-community')",
        "import logging; logging.warning('Unable to register cuDNN factory')",
    ],
)
def test_a_greeting_or_another_warning_is_no_finding(machine, source):
    add(machine, "fast", source)
    assert findings(machine) == []


@pytest.mark.parametrize(
    "source", ["print('{ hi')", "import ctypes; ctypes.CDLL(None).puts(b'{ hi')"]
)
def test_noise_on_stdout_is_a_warning(machine, source):
    add(machine, "fast", source)
    pick(findings(machine), "noise:fast", "warning", "{ hi")


@pytest.mark.parametrize("flag", ["--no-import", "--gpu=H100", "--driver=580"])
def test_flags_that_import_nothing(machine, flag):
    count, log = counting(machine)
    add_torch(machine, count)
    add(machine, "fast", count)
    assert verdicts(machine, flag) == {"torch": ("ok", "read"), "fast": ("ok", "read")}
    text = machine.cli("doctor", flag).stdout
    assert "not imported" in text
    assert "  ok " not in text
    assert log.read_text() == ""
    assert "--deep" in machine.cli("doctor", flag, "--deep", status=2).stderr


def test_no_import_loads_no_library_of_a_wheel(machine):
    machine.write(
        machine.site / "nvidia/nvjitlink/lib/libnvJitLink.so.12",
        files.elf("libnvJitLink.so.12", on_load=files.CRASH),
    )
    loads = [check.id for check in checks(machine, "--no-import") if check.id.startswith("load:")]
    assert loads == ["load:cuda"]


BINDING = "import ctypes\ndef start(): ctypes.CDLL('libnvidia-ml.so.1').nvmlInit_v2()\n"


@pytest.mark.parametrize(
    "contents",
    [
        {"pynvml.py": BINDING.encode(), "setup.py": b"raise SystemExit(1)"},
        {
            "tool/__init__.py": b"from . import _C",
            "tool/_C.abi3.so": extension(text=b"libcuda.so\0"),
        },
        {
            "tool/__init__.py": b"from . import _C",
            "tool/_C.abi3.so": extension(
                "libcudart-8774224f.so.12.4.127", runpath="$ORIGIN/../tool.libs"
            ),
            "tool.libs/libcudart-8774224f.so.12.4.127": files.elf("libcudart-8774224f.so.12.4.127"),
            "tests/__init__.py": b"raise SystemExit(1)",
        },
    ],
    ids=["ctypes", "by name", "bundled"],
)
def test_a_package_that_needs_no_toolkit_has_a_verdict_and_no_finding(host, contents):
    use_own_python(host)
    gpu(host)
    write(host.site / "tool-1.0.dist-info/METADATA", "Name: tool\nSummary: For GPUs\n")
    record(host.site, "tool", *(write(host.site / name, data) for name, data in contents.items()))
    assert verdicts(host) == {"tool": ("ok", "imported")}
    assert findings(host) == []


def test_an_unused_binary_that_a_slim_image_has_deleted_is_no_damage(machine):
    unused = write(machine.site / "fast/libextra.so", files.elf("libextra.so"))
    record(machine.site, "fast", add(machine, "fast"), unused)
    unused.unlink()
    assert findings(machine, "--no-import") == []


def test_a_package_whose_only_binary_is_cut_short_keeps_its_verdict(machine):
    write(machine.site / "tool-1.0.dist-info/METADATA", "Name: tool\nSummary: For GPUs\n")
    binary = write(machine.site / "tool/_C.abi3.so", extension("libcuda.so.1"))
    record(machine.site, "tool", binary, write(machine.site / "tool/__init__.py", "import tool._C"))
    write(binary, binary.read_bytes()[:40])
    report = findings(machine)
    assert "tool==1.0" in pick(report, "wheel:tool", "problem", "has 40 bytes").fix
    assert "not known" not in pick(report, "import:tool", "problem").message


def test_a_file_that_was_never_a_binary_is_no_sign_of_cuda(machine):
    write(machine.site / "tool-1.0.dist-info/METADATA", "Name: tool\nSummary: For GPUs\n")
    script = write(machine.site / "tool/libtool.so", "INPUT(libtool.so.1)\n")
    record(machine.site, "tool", script, write(machine.site / "tool/__init__.py"))
    assert verdicts(machine) == {}


def test_a_package_whose_copy_of_ffmpeg_names_the_driver_is_not_imported(machine):
    write(machine.site / "video-1.0.dist-info/METADATA", "Name: video\nSummary: No GPU\n")
    name = "libavutil-0123abcd.so.59"
    ffmpeg = write(machine.site / "video.libs" / name, files.elf(name, text=b"libcuda.so.1\0"))
    record(machine.site, "video", ffmpeg, write(machine.site / "video/__init__.py"))
    assert verdicts(machine) == {}


@pytest.mark.parametrize("flags", [(), ("--no-import",)])
def test_a_plugin_that_loads_for_its_siblings_is_healthy(machine, flags):
    source = """
        import ctypes
        for name in "libfirst.so", "libsecond.so":
            ctypes.CDLL(f"{__path__[0]}/{name}")
    """
    add(machine, "sim", source).unlink()
    first = files.elf("libfirst.so", ["libcudart.so.12"], runpath=IN_WHEELS)
    write(machine.site / "sim/libfirst.so", first)
    write(
        machine.site / "sim/libsecond.so",
        files.elf("libsecond.so", ["libfirst.so", "libcudart.so.12"]),
    )
    assert findings(machine, *flags) == []


@pytest.mark.parametrize("flags", [(), ("--no-import",)])
def test_a_package_that_follows_the_page_for_maintainers_is_healthy(machine, flags):
    machine.distribution("cuda_pathfinder_kit", "1.0")
    source = "import cuda_pathfinder\ncuda_pathfinder.load_dependencies(__name__)\nfrom . import _C"
    add(machine, "fast", source, runpath=None, requires=["cuda-pathfinder-kit"])
    assert findings(machine, *flags) == []


JAX = """
import os, types
assert os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE") in (None, "false")
class Array(list):
    def __matmul__(self, other):
        assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"
        return types.SimpleNamespace(tolist=lambda: {result})
numpy = types.SimpleNamespace(array=Array)
devices, default_backend = lambda name: [], lambda: {backend!r}
"""


@pytest.mark.parametrize(
    ("backend", "result", "status", "words"),
    [
        ("gpu", [[7, 10], [15, 22]], "ok", "the right result"),
        ("gpu", [[0, 0], [0, 0]], "problem", "the GPU gave [[0, 0], [0, 0]]"),
        ("cpu", [[7, 10], [15, 22]], "problem", "computes on the CPU"),
    ],
)
def test_deep_checks_the_result_and_the_device(machine, backend, result, status, words):
    machine.distribution("jax", "0.7.2")
    write(machine.site / "jax/__init__.py", JAX.format(backend=backend, result=result))
    done = machine.cli("doctor", "--deep", "--json", status=None)
    report = json.loads(done.stdout)
    (found,) = [check for check in report["checks"] if check["id"] == "compute:jax"]
    assert (found["status"], report["packages"][0]["tried"]) == (status, "computed")
    assert words in found["message"]


TRITON = """
import inspect
def jit(kernel):
    assert "tl.store" in inspect.getsource(kernel)
    return {(1,): lambda vector: vector.square()}
"""
TENSOR = """
class tensor(list):
    def __init__(self, values, device): self[:] = values
    def square(self): self[:] = [value * value for value in self]
    def tolist(self): return list(self)
"""


def test_deep_gives_triton_a_kernel_whose_source_it_can_read(machine):
    add_torch(machine, TENSOR)
    machine.distribution("triton", "3.6.0")
    write(machine.site / "triton/__init__.py", TRITON)
    write(machine.site / "triton/language.py")
    report = machine.json("doctor", "--deep", "triton", status=None)
    (found,) = [check for check in report["checks"] if check["id"] == "compute:triton"]
    assert found["status"] == "ok", found


@pytest.mark.parametrize(
    ("old_parts", "opened", "sees_gpu", "status"),
    [
        (["graph", "ops"], "graph", True, "warning"),
        (["graph", "ops"], "graph", False, "problem"),
        (["graph", "ops"], None, True, "problem"),
        (["graph"], "graph", True, "problem"),
    ],
    ids=["accepted", "refused", "not tried", "mixed"],
)
def test_a_framework_with_the_parts_of_an_older_cudnn(machine, old_parts, opened, sees_gpu, status):
    nvml(machine, ("NVIDIA H100", 90))
    for name in "libcudnn.so.9", "libcudnn_graph.so.9", "libcudnn_ops.so.9":
        write(machine.site / "nvidia/cudnn/lib" / name, files.elf(name, runpath="$ORIGIN"))
    machine.distribution("nvidia_cudnn_cu12", "9.19.0.56")
    for part in old_parts:
        old = machine.library("old", f"libcudnn_{part}.so.9", "9.14.0").parent
    machine.set(LD_LIBRARY_PATH=f"{old}:{machine.environ['LD_LIBRARY_PATH']}")
    package(machine, "drjit", "libcudnn.so.9", runpath="$ORIGIN/../nvidia/cudnn/lib")
    source = f"""
        import ctypes, types
        from . import _C
        JitBackend = types.SimpleNamespace(CUDA=1)
        def has_backend(backend):
            return ctypes.CDLL({opened and f"libcudnn_{opened}.so.9"!r}) and {sees_gpu}
    """
    write(machine.site / "drjit/__init__.py", source)
    assert verdicts(machine) == {"drjit": (status, "imported")}


def test_a_stub_fails_only_the_package_that_takes_it(machine):
    for name, library in ("bare", "libcuda.so"), ("versioned", "libcuda.so.1"):
        add(machine, name, f"import ctypes; ctypes.CDLL({library!r})")
    stubs = machine.write("stubs/libcuda.so", files.stub_driver()).parent
    machine.set(LD_LIBRARY_PATH=f"{stubs}:{machine.environ['LD_LIBRARY_PATH']}")
    assert verdicts(machine) == {"bare": ("problem", "imported"), "versioned": ("ok", "imported")}


def test_a_framework_is_asked_for_its_gpu_and_what_it_then_lacks_is_found(machine):
    nvml(machine, ("NVIDIA H100", 90))
    source = """
        import ctypes, types
        JitBackend = types.SimpleNamespace(CUDA=1)
        def has_backend(backend):
            try: return ctypes.CDLL("libcublas.so.12")
            except OSError: return False
    """
    add(machine, "drjit", source)
    report = findings(machine)
    assert "not known" not in pick(report, "compute:drjit", "problem", "cannot use").message
    assert "nvidia-cublas-cu12" in pick(report, "needs:drjit", "problem").fix


def test_the_files_of_a_package_that_cannot_be_imported_are_checked(machine):
    binary = add(machine, "fast", "from . import part")
    part, edited = write(binary.with_name("part.py")), write(binary.with_name("edited.py"))
    record(machine.site, "fast", binary, edited, part)
    edited.write_text("# the user's own change")
    part.unlink()
    assert "fast==1.0" in pick(findings(machine), "wheel:fast", "problem", "part.py is missing").fix


def test_a_copy_from_outside_that_hides_the_environments_own(machine):
    add(machine, "fast")
    machine.site = machine.root / "outside"
    add(machine, "fast", runpath=None)
    machine.path[:] = [str(machine.site)]
    report = findings(machine)
    assert "PYTHONPATH" in pick(report, "hidden:fast", "warning", machine.site).fix
    assert not pick(report, "needs:fast", "problem").fix


def test_an_unmet_pin_of_a_package_that_works_is_a_warning(machine):
    add(machine, "fast", requires=["nvidia-cuda-runtime-cu12==12.4.127"])
    pick(findings(machine), "requirements:fast", "warning")
