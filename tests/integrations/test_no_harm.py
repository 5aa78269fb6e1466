"""A program that works does the same with the hooks as without."""

import shutil
import sys
import time

import pytest
from support import files, real
from support.host import PROJECT
from support.programs import extension, new_driver, package
from test_public_surface import ENABLE_FILES

PROBE = """
import ctypes
def probe(name):
    try:
        return bool(ctypes.CDLL(name))
    except OSError as error:
        if "cannot open shared object" not in str(error):
            raise
        return False
"""


@pytest.fixture
def host(host):
    """A machine with an environment of its own, and wheels of a CUDA that no host has."""
    host.use_empty_venv()
    new_driver(host)
    host.wheels("14.0.1", ["cublas"])
    return host


def hooked(host, program, **more):
    return host.cli("run", "-c", program, **more).stdout


def assert_unharmed(host, program, **more):
    """Return what the program prints, which is the same alone, under `run` and after `enable`."""
    plain = host.run("-c", program, **more)
    under_run = host.cli("run", "-c", program, **more)
    host.cli("enable")
    for done in under_run, host.run("-c", program, **more):
        assert (done.stdout, done.stderr) == (plain.stdout, plain.stderr)
    return plain.stdout


@pytest.mark.parametrize("name", ["libcublas.so.14", "libcufft.so.99", "libnothing.so"])
def test_a_name_is_decided_once(host, name):
    program = f"""{PROBE}
import sys
probe({name!r})
called = set()
sys.setprofile(lambda frame, *_: called.add(frame.f_code.co_name))
probe({name!r})
print(called & {{"inventory", "may_be_cuda"}})
"""
    assert hooked(host, program) == "set()\n"


def test_a_library_that_has_opened_goes_straight_to_the_loader(host):
    program = f"""{PROBE}
import sys
print(probe("libcublas.so.14"))
called = set()
sys.setprofile(lambda frame, *_: called.add(frame.f_code.co_name))
print(probe("libcublas.so.14"), called & {{"_open_library", "call_safely"}})
"""
    assert hooked(host, program) == "True\nTrue {'_open_library'}\n"


@pytest.mark.parametrize("change", ["sys.path.append('later')", "os.environ['CUDA_HOME'] = 'kit'"])
def test_an_absent_library_is_looked_for_again_once_there_is_a_new_place(host, change):
    host.wheels("15.0.1", ["cublas"], site="later")
    host.toolkit("kit", "15.0.1", ["cublas"])
    program = f"{PROBE}import os, sys\nprint(probe('libcublas.so.15'))\n{change}\n"
    assert hooked(host, program + "print(probe('libcublas.so.15'))") == "False\nTrue\n"


def test_and_once_a_wheel_has_been_installed(host):
    host.wheels("15.0.1", ["cublas"], site="download")
    program = f"""{PROBE}
import shutil
print(probe("libcublas.so.15"))
shutil.copytree("download", {str(host.site)!r}, dirs_exist_ok=True)
print(probe("libcublas.so.15"))
"""
    assert hooked(host, program) == "False\nTrue\n"


@pytest.mark.parametrize(
    "attempt",
    [
        "from cuda import cudart",
        "from cuda import pathfinder, cudart",
        "import cuda",
        "import cuda.bindings",
        "import cuda.pathfinder.nothing",
        "from cuda.bindings import driver",
        "importlib.import_module('cuda')",
        "importlib.util.find_spec('cuda.bindings')",
    ],
)
def test_there_is_no_cuda_package_for_a_program_that_falls_back(host, attempt):
    program = f"""
import importlib.util, sys
try:
    {attempt}
except ModuleNotFoundError as error:
    print(error, error.name)
print(importlib.util.find_spec("cuda"), "cuda" in sys.modules)
if False or not sys:
    from cuda import pathfinder
"""
    assert assert_unharmed(host, program) == "No module named 'cuda' cuda\nNone False\n"


MANY_NAMES = "".join(f"name{number} = {number}.5\n" for number in range(300))
WRAPPED = "import builtins\nbuiltins.__import__ = lambda *a, f=__import__, **k: f(*a, **k)\n"


@pytest.mark.parametrize(
    "spelling",
    [
        "import cuda.pathfinder",
        "import cuda.pathfinder as p",
        "from cuda import pathfinder",
        "def f():\n    from cuda import pathfinder as p\nf()",
        pytest.param(f"{MANY_NAMES}from cuda import pathfinder", id="in a long module"),
        f"{WRAPPED}from cuda import pathfinder",
        "from cuda.pathfinder import load_nvidia_dynamic_lib",
        "from cuda.pathfinder._optional_cuda_import import _optional_cuda_import",
        "import importlib; importlib.import_module('cuda.pathfinder')",
        "import importlib; importlib.import_module('.pathfinder', 'cuda')",
        "__import__('cuda', fromlist=['pathfinder']).pathfinder",
    ],
)
def test_the_stand_in_needs_no_cuda_package_and_brings_no_other_module(host, spelling):
    after = (
        "try:\n    from cuda import cudart\nexcept ModuleNotFoundError:\n    print('on the CPU')"
    )
    assert hooked(host, f"{spelling}\n{after}") == "on the CPU\n"


# It tries each damaged file in a child, which is quicker than a new Python for each.
DAMAGE = """
import os, pathlib, shutil, site, sys
def program():
    site.addsitedir("site")
    import ctypes, plain
    ctypes.CDLL("libm.so.6")
    try:
        ctypes.CDLL("libcufft.so.99")
    except OSError as error:
        assert "cannot open shared object" in str(error)
    from cuda.pathfinder import DynamicLibNotFoundError
for name in sys.argv[1:]:
    file = pathlib.Path(name)
    whole = file.read_bytes()
    half = whole[: len(whole) // 2]
    for damaged in b"", half + b"(", half.rpartition(b"\\n\\n\\n")[0], bytes(len(whole)):
        file.write_bytes(damaged)
        if not os.fork():
            program()
            os._exit(0)
        assert os.wait()[1] == 0, name
    file.write_bytes(whole)
"""


def test_a_damaged_file_of_ours_fails_no_import(host):
    ours = shutil.copytree(PROJECT / "cuda_pathfinder", host.root / "site/cuda_pathfinder")
    real.call(host.python, "-m", "compileall", "-q", ours)
    host.write("site/zz.pth", ENABLE_FILES[-1])
    host.write("site/cuda/pathfinder/__init__.py", "class DynamicLibNotFoundError: pass")
    package(host, "plain")
    hooks = ["hook", "loads", "stand_in", "__init__"]
    names = [*(f"integrations/{name}" for name in hooks), "__init__", "_process", "_finder"]
    paths = [ours / f"{name}.py" for name in names]
    done = host.run("-B", "-c", DAMAGE, *paths, env={"PYTHONPATH": str(host.site)})
    assert done.stderr == ""


def test_run_still_runs_the_environments_sitecustomize_if_we_are_damaged(host):
    host.write("other/cuda_pathfinder/__init__.py", "(")
    host.write("other/sitecustomize.py", "print('customised')")
    startup = PROJECT / "cuda_pathfinder/integrations/_startup"
    done = host.run("-c", "pass", env={"PYTHONPATH": f"{startup}:other"})
    assert (done.stdout, done.stderr) == ("customised\n", "")


@pytest.mark.parametrize("remains", [b"", b"# Writ", bytes(900)])
def test_enable_and_disable_take_a_stored_file_that_was_cut_short(host, remains):
    stored = host.write(real.site_of(host.root / "env") / "zz-cuda-pathfinder-kit.pth", remains)
    host.cli("enable")
    assert stored.read_text() == ENABLE_FILES[-1]
    stored.write_bytes(remains)
    host.cli("disable")
    assert not stored.exists()


@pytest.mark.system
def test_a_python_that_is_too_old_may_add_an_enabled_site_packages(host):
    host.cli("enable")
    site, host.python = real.site_of(host.root / "env"), real.conda("python=3.8") / "bin/python"
    program = f"import site; site.addsitedir({str(site)!r}); import ctypes, packaging"
    assert host.run("-c", program, isolated=False).stderr == ""


# The signal arrives at the nth call into the system that the search makes.
INTERRUPTED = """
import ctypes, errno, itertools, os, posix, signal, sys
class Late(Exception): pass
def late(*_): raise {error}
signal.signal(signal.SIGALRM, late)
def interrupt(frame, event, function):
    if event == "c_call" and function in (posix.stat, posix.listdir, posix.open, posix.readlink):
        if next(calls) == n:
            signal.raise_signal(signal.SIGALRM)
for n in range(0, 10000, 7):
    calls = itertools.count()
    if os.fork():
        status = os.waitstatus_to_exitcode(os.wait()[1])
        if status != 7:
            sys.exit(status or n < 50)
        continue
    try:
        sys.setprofile(interrupt)
        ctypes.CDLL("libcublas.so.14")
        sys.setprofile(None)
    except type({error}):
        os._exit(7)
    os._exit(next(calls) > n)
"""


@pytest.mark.parametrize(
    "error", ["TimeoutError('late')", "OSError(errno.ETIME, 'late')", "ValueError()", "Late()"]
)
def test_an_exception_from_a_signal_handler_reaches_the_program(host, error):
    hooked(host, INTERRUPTED.format(error=error))


def test_an_audit_hook_that_refuses_our_search_does_not_fail_the_program(host):
    program = f"""{PROBE}
import sys
def sandbox(event, arguments):
    if event == "os.listdir":
        raise RuntimeError("not allowed")
sys.addaudithook(sandbox)
print(probe("libcufft.so.99"))
"""
    assert assert_unharmed(host, program) == "False\n"


@pytest.mark.parametrize(
    "refused",
    [
        "event == 'compile'",
        "event == 'exec' and arguments[0].co_filename == '<string>'",
        "event in ('compile', 'exec')",
    ],
)
def test_an_audit_hook_may_refuse_to_compile_or_run_code(host, refused):
    host.write(host.site / "_C.abi3.so", extension())
    program = f"""
import sys
def sandbox(event, arguments):
    if {refused}:
        raise RuntimeError("not allowed")
sys.addaudithook(sandbox)
import _C
try:
    import nothing
except ImportError as error:
    print(_C.__name__, error.name)
"""
    assert assert_unharmed(host, program, isolated=False) == "_C nothing\n"


SETTINGS = [
    {},
    {"CUDA_HOME": "/nowhere", "CUDA_PATHFINDER_DEBUG": "1"},
    {"CUDA_PATHFINDER_PIN_CUBLASS": "/nowhere"},
    {"CUDA_PATHFINDER_POLICY": "nonsense"},
]


@pytest.mark.parametrize("settings", SETTINGS)
def test_the_hooks_import_nothing_late_and_run_no_file_of_the_programs(host, settings):
    host.wheels("15.0.1", ["cublas"])
    library = "libctranslate2-0123abcd.so.4"
    data = files.elf(library, text=b"\0libcublas.so.15\0")
    host.write(host.site / "ctranslate2.libs" / library, data)
    package(host, "ctranslate2", library, module="_ext", runpath="$ORIGIN/../ctranslate2.libs")
    requires = ["nvidia-cublas", "nvidia-cudnn-cu13==9.19.0.56"]
    package(host, "torch", "libcublas.so.14", requires=requires)
    host.cli("enable")
    for name in sys.stdlib_module_names:
        host.write(f"mine/{name}.py", "raise SystemExit(__name__ + ' has run')")
    host.set(**settings)
    program = """
import sys
before = set(sys.modules)
sys.path.insert(0, "mine")
import ctranslate2
try:
    import torch
except ImportError:
    print("not served")
print(*sorted({name.partition(".")[0] for name in set(sys.modules) - before} - {"torch"}))
"""
    *others, imported = host.run("-c", program, isolated=False).stdout.splitlines()
    assert set(imported.split()) <= {
        "__future__",
        "_ctypes",
        "ctranslate2",
        "cuda_pathfinder",
        "gc",
    }
    assert bool(others) == ("CUDA_PATHFINDER_POLICY" in settings)


@pytest.mark.parametrize("threshold", [0, 700])
def test_the_hooks_import_without_collections_and_restore_the_threshold(host, threshold):
    package(host, "plain")
    host.cli("enable")
    program = f"""
import gc
gc.set_threshold({threshold}, 5, 6)
gc.collect()
generations = []
gc.callbacks.append(lambda phase, info: phase == "stop" and generations.append(info["generation"]))
import plain
# A collection may follow each of the hook's two imports.
print(gc.get_threshold()[:2], len(generations) <= 2 * bool({threshold}))
"""
    host.run("-c", program, isolated=False)  # Compiling our modules makes objects too.
    assert host.run("-c", program, isolated=False).stdout == f"({threshold}, 5) True\n"


def test_the_programs_mocks_are_not_called(host):
    package(host, "homemade", "libcublas.so.14")
    host.set(CUDA_HOME=host.toolkit("kit", "14.0.1"))
    program = f"""{PROBE}
from contextlib import ExitStack
from unittest import mock
names = '''builtins.open io.open os.open os.stat os.lstat os.listdir os.scandir os.walk os.readlink
    os.access os.getcwd os.path.exists os.path.isfile os.path.isdir os.path.realpath'''.split()
with ExitStack() as stack:
    mocks = {{name: stack.enter_context(mock.patch(name)) for name in names}}
    import homemade
    probe("libcufft.so.99")
print([name for name in names if mocks[name].called])
"""
    assert hooked(host, program) == "[]\n"


def test_every_hook_takes_keywords_and_its_specs_can_be_copied(host):
    host.write(host.site / "cuda/pathfinder/__init__.py")
    program = """
import copy, importlib.util, sys
for name in "nothing", "ctypes", "nothing":
    for hook in sys.meta_path:
        hook.find_spec(fullname=name, path=None, target=None)
for name in "ctypes", "cuda.pathfinder":
    spec = importlib.util.find_spec(name)
    print(copy.copy(spec).name, copy.deepcopy(spec).name, bool(copy.copy(spec.loader)))
"""
    assert_unharmed(host, program)


NEWER = {
    "__init__": """
        from cuda.pathfinder._dynamic_libs.load_nvidia_dynamic_lib import load_nvidia_dynamic_lib
        from cuda.pathfinder._dynamic_libs import probe
        from cuda.pathfinder._widgets import find_widget
    """,
    "_version": "__version__ = '1.99.0'",
    "_widgets": """
        from cuda.pathfinder._dynamic_libs.load_dl_common import DynamicLibNotFoundError, WHY
        def find_widget():
            raise DynamicLibNotFoundError(WHY)
    """,
    "_dynamic_libs/load_dl_common": "WHY = 'no widget'\nclass DynamicLibNotFoundError: pass",
    "_dynamic_libs/load_nvidia_dynamic_lib": "def load_nvidia_dynamic_lib(name): return name",
}


def test_what_a_newer_package_of_nvidias_has_added_comes_from_there(host):
    host.write(host.site / "cuda/pathfinder/_dynamic_libs/probe.py")
    for name, source in NEWER.items():
        host.write(host.site / f"cuda/pathfinder/{name}.py", source)
    program = """
from cuda.pathfinder import *
from cuda import pathfinder
try:
    find_widget()
except DynamicLibNotFoundError as error:
    print(error, pathfinder.__version__, hasattr(pathfinder, "nothing"))
print(load_nvidia_dynamic_lib("gadget"), load_nvidia_dynamic_lib("cublas").found_via)
"""
    assert hooked(host, program) == "no widget 1.99.0 False\ngadget site-packages\n"


DEAD_MOUNT = """
import posix, time
def stat(path, real=posix.stat):
    if str(path).startswith("/dead"):
        time.sleep(600)
    return real(path)
posix.stat = stat
"""


def test_a_dead_mount_holds_up_a_fallback_only_for_a_moment(host):
    host.set(PATH="/dead/1:/dead/2:/dead/3", CUDA_HOME="/dead/cuda", CONDA_PREFIX="/dead/conda")
    program = f"{DEAD_MOUNT}{PROBE}print(probe('libcufft.so.99'), probe('libcufft.so.98'))"
    start = time.monotonic()
    assert hooked(host, program, timeout=60) == "False False\n"
    assert time.monotonic() - start < 30
