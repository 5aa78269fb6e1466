"""What programs and stored files rely on. Add to it, and never take away."""

import argparse
import ast
import inspect
import re
import textwrap
import zipfile

import pytest
from support.programs import package

import cuda_pathfinder as cp
from cuda_pathfinder._catalog.build_files import ARTIFACTS
from cuda_pathfinder._catalog.features import FEATURES
from cuda_pathfinder._tool.cli.enable import FILES
from cuda_pathfinder._tool.cli.parser import build_parser

REQUEST = "*, version=None, cuda=None"
FUNCTIONS = {
    "activate": "",
    "binding_function": "module, name",
    "capability": "feature, *, layer='library'",
    "configure": "*, policy=Ellipsis, order=Ellipsis, cuda=Ellipsis, root=Ellipsis, pins=Ellipsis",
    "cuda_home": "",
    "doctor": (
        "*packages, python=None, gpu=(), driver=(), strict=False, ignore=(), verify=False, "
        "timeout=60, no_import=False, deep=False, lock=None, command=None, pid=None"
    ),
    "driver_info": "",
    "explain": f"name, kind='library', {REQUEST}",
    "find": f"name, kind='library', {REQUEST}",
    "find_nvidia_dynamic_library": f"name, {REQUEST}",
    "get_cuda_paths": "",
    "gpus": "",
    "load": f"name, {REQUEST}",
    "load_all": "*names, cuda=None",
    "load_dependencies": "target",
    "load_nvidia_dynamic_library": f"name, {REQUEST}",
    "register": (
        "name, *, file=None, directories=(), needs=(), variable=None, pip=None, conda=None"
    ),
    "load_optional": f"name, {REQUEST}",
}
FOUND = "name kind path found_via detail version cuda_version"
RECORDS = {
    "Capability": "feature layer status missing reason require",
    "CheckResult": "id status message fix",
    "PackageResult": "name version cuda_version status findings tried",
    "Report": "ok checks packages plan text",
    "DriverInfo": "version cuda_version source",
    "Found": FOUND,
    "Gpu": "name architecture",
    "Library": f"{FOUND} handle cdll optional_symbol symbol",
    "Step": "strategy path verdict reason",
    "Trace": "found steps",
}
TYPES = ["CudaPath", "FoundVia", "Kind", "Layer", "Policy", "Status", "Verdict"]
BASES = {
    "CompatibilityWarning": (RuntimeWarning,),
    "PathfinderError": (RuntimeError,),
    "UnknownNameError": (cp.PathfinderError, ValueError),
    **{
        f"{name}Error": (cp.PathfinderError,)
        for name in ("Config", "Incompatible", "Load", "MissingSymbol", "NotFound")
    },
}
REPORT = "--python --import --stand-in --json"
COMMANDS = {
    "show": f"{REPORT} --all --features",
    "explain": f"{REPORT} --kind -v --verbose --gpu --driver",
    "which": f"{REPORT} --kind",
    "doctor": (
        f"{REPORT} --markdown --fix --pid -v --verbose --no-import --deep --verify --timeout "
        "--gpu --driver --lock --yes --strict --ignore"
    ),
    "diff": "--json",
    "env": "--python --shell --dir",
    "run": "--python",
    "enable": "--python",
    "disable": "--python",
}
NAMES = {
    "library": """cuda nvml ptxjitcompiler nvcudla cudart nvrtc nvrtc-builtins nvvm
        nvJitLink nvfatbin cupti cudla
        cublas cublasLt nvblas cufft cufftw cufile curand cusparse cusolver cusolverMg nppc nppial
        nppicc nppidei nppif nppig nppim nppist nppisu nppitc npps nvjpeg cudnn nccl nvshmem_host
        cublasmp cufftMp cusolverMp cusparseLt cudss mathdx cutensor cutensorMg cutensorMp
        cudensitymat
        cupauliprop custabilizer custatevec cutensornet nvpl_fftw
        nvcuvid nvidia-encode nvoptix nvtx nvcomp nvimgcodec
        nvinfer nvinfer_plugin nvonnxparser nvinfer_lean nvinfer_dispatch""",
    "headers": """cuda cudart cccl nvrtc nvvm nvjitlink nvfatbin nvcc profiler cudla
        cublas cufft cufile curand
        cusparse cusolver npp nvjpeg cudnn nccl nvshmem cusolverMp cusparseLt mathdx cutensor
        cudensitymat cupauliprop custabilizer custatevec cutensornet cutlass cute
        crt cupti nvtx nvml cufftdx cublasdx cusolverdx curanddx cudss cublasmp nvcomp""",
    "binary": """nvidia-smi nvcc fatbinary bin2c nvlink ptxas cicc nvdisasm cuobjdump
        nvprune cuda-gdb
        cuda-gdbserver compute-sanitizer nvprof nsys nsight-sys ncu nsight-compute
        tileiras""",
    "static": "cudadevrt cudart_static cufft_static nvptxcompiler culibos",
    "bitcode": "device nccl_device nvshmem_device",
}
FEATURE_NAMES = """green-contexts green-context-id sm-resource-split-by-count sm-resource-split
    stream-device-resources workqueue-resources checkpoint explicit-context nvml nvrtc-lto nvrtc-pch
    nvrtc-tile-ir nvrtc-bundled-headers nvjitlink-version nvjitlink-linked-ltoir"""


def test_the_python_names():
    assert sorted(cp.__all__) == sorted([*FUNCTIONS, *RECORDS, *TYPES, *BASES])
    assert all(getattr(cp, name) for name in TYPES)
    for name, parameters in FUNCTIONS.items():
        signature = inspect.signature(getattr(cp, name))
        bare = [
            parameter.replace(annotation=parameter.empty)
            for parameter in signature.parameters.values()
        ]
        assert str(inspect.Signature(bare)) == f"({parameters})"
    for name, members in RECORDS.items():
        record = getattr(cp, name)
        assert [
            *record.__match_args__,
            *(attribute for attribute in dir(record) if attribute[0] != "_"),
        ] == members.split()
    assert {name: getattr(cp, name).__bases__ for name in BASES} == BASES


def test_the_commands_and_their_flags():
    (commands,) = (
        action
        for action in build_parser()._actions
        if isinstance(action, argparse._SubParsersAction)
    )
    flags = {
        name: " ".join(list(parser._option_string_actions)[2:])
        for name, parser in commands.choices.items()
    }
    assert flags == COMMANDS


def test_the_catalogues_names():
    assert {(row.kind, row.name) for row in ARTIFACTS} == {
        (kind, name) for kind in NAMES for name in NAMES[kind].split()
    }
    assert list(FEATURES) == FEATURE_NAMES.split()


def fields(value):
    return " ".join(value[0] if isinstance(value, list) else value)


def test_the_json_fields(host):
    host.wheels("13.5.79")
    host.driver()
    show, explain = host.json("show", "--features"), host.json("explain", "nvrtc")
    assert (
        fields(show) == "schema cuda_version decided_by order policy "
        "driver gpus found missing installs notes environment features"
    )
    keys = "driver", "found", "missing", "installs", "features"
    assert [fields(show[key]) for key in keys] == [
        "version cuda_version source", FOUND, "name kind reason", "root found_via cuda_version",
        "feature layer status missing reason",
    ]  # fmt: skip
    assert (fields(explain), fields(explain["steps"])) == (
        "schema name kind found steps environment",
        RECORDS["Step"],
    )
    assert host.json("which", "nvrtc") == {"schema": 1, "found": explain["found"]}
    doctor = host.json("doctor", status=None)
    assert (fields(doctor), fields(doctor["checks"])) == (
        "schema checks packages nodes plan environment",
        "id status message fix kind package library path variable",
    )
    assert show["schema"] == explain["schema"] == doctor["schema"] == 1


def test_the_json_fields_for_a_package_and_for_a_file(host):
    host.wheels("14.0.1", ["cublas"])
    binary = package(host, "homemade", "libcublasLt.so.14")
    host.write(host.site / "homemade/broken.so")
    report, of_file = (host.json("explain", subject, status=1) for subject in ("homemade", binary))
    assert (report["kind"], of_file["kind"]) == ("package", "file")
    assert fields(report) == fields(of_file)
    assert [fields(report), fields(report["needs"]), fields(report["skipped"])] == [
        "schema name kind distribution version cuda_version ok needs gpu_code kernels skipped "
        "environment",
        "name soname needed_by status reason loader instead",
        "path reason",
    ]
    assert fields(report["needs"][0]["instead"]) == FOUND


def test_the_json_fields_for_an_error_and_for_a_wheel(host):
    error = host.json("explain", "803")
    assert [fields(error), fields(error["errors"])] == [
        "schema kind errors found_here checks plan environment",
        "text meaning usual_fix findings",
    ]
    with zipfile.ZipFile(host.root / "a.whl", "w") as archive:
        archive.writestr("a-1.dist-info/METADATA", "Name: a")
        archive.writestr("a.py", "CDLL('libcublas.so.12')")
    wheel = host.json("explain", "a.whl")
    assert [fields(wheel), fields(wheel["needs"])] == [
        "schema name kind distribution version cuda_version ok needs gpu_code "
        "lacks may_lack skipped",
        "name soname needed_by linked status requirement",
    ]


# Each form of the file that `enable` has ever written.
ENABLE_FILES = [
    (
        "# Written by `cuda-pathfinder enable`. `cuda-"
        "pathfinder disable` removes it.\nimport sys; e"
        "xec('import sys\\nclass Hook:\\n    cuda_pathfi"
        "nder_stand_in = True\\n    def find_spec(self,"
        " name, path=None, target=None):\\n        if n"
        'ot (name + ".").startswith(("cuda.", "numba.c'
        'uda.")):\\n            return None\\n        tr'
        "y:\\n            from cuda_pathfinder.integrat"
        "ions import find_spec\\n        except ImportE"
        "rror:\\n            return None\\n        retur"
        "n find_spec(name, path, target)\\nsys.meta_path.insert(0, Hook())\\n', {})\n"
    ),
    (
        "# Written by `cuda-pathfinder enable`. `cuda-"
        "pathfinder disable` removes it.\nimport sys; s"
        'ys.meta_path.insert(0, type("Hook", (), {"cuda_pathfinder_stand_in": True, "find_spec": la'
        "mbda _, *a: exec('try: from cuda_pathfinder.i"
        "ntegrations import find_spec\\nexcept ImportEr"
        "ror: spec = None\\nelse: spec = find_spec(*arg"
        's)\', g := {"args": a}) or g["spec"] if "cuda"'
        ' in a[0].split(".")[:2] else None})())\n'
    ),
    (
        "# Written by `cuda-pathfinder enable`. `cuda-pathfinder disable` removes it."
        '\nimport sys; sys.meta_path.insert(0, type("Hook", (), {"cuda_pathfinder_stan'
        'd_in": True, "find_spec": lambda self, name, path=None, target=None: exec(\'i'
        "mport os, sys\\nfrom _frozen_importlib import module_from_spec\\ndef search(na"
        'me, path):\\n    hooks = [hook for hook in sys.meta_path if hasattr(hook, "fi'
        'nd_spec")]\\n    return next(filter(None, (hook.find_spec(name, path, None) f'
        'or hook in hooks)), None)\\nroot = getattr(sys.modules.get("cuda_pathfinder")'
        ', "__spec__", None)\\nroot = root or search("cuda_pathfinder", None)\\nroots ='
        " root and root.submodule_search_locations or []\\npath = [os.path.join(each, "
        '"integrations") for each in roots]\\nspec = search("cuda_pathfinder.integrati'
        'ons.hook", path) if path else None\\nif spec:\\n    module = module_from_spec('
        "spec)\\n    spec.loader.exec_module(module)\\n    spec = module.find_spec(*arg"
        's)\\nelse:\\n    self.find_spec = lambda *args: None\', g := {"self": self, "ar'
        'gs": (name, path, target)}) or g["spec"] if name == "ctypes" or name.partiti'
        'on(".")[0] not in sys.stdlib_module_names and not name.startswith(("cuda_pat'
        'hfinder", "sitecustomize", "usercustomize")) else None})())\n'
    ),
    (
        "# Written by `cuda-pathfinder enable`. `cuda-pathfinder disable` removes it.\ni"
        'mport sys; sys.version_info < (3, 10) or sys.meta_path.insert(0, type("Hook", '
        '(), {"cuda_pathfinder_stand_in": True, "find_spec": lambda self, fullname, pat'
        "h=None, target=None: (lambda g: exec('import os, sys\\nfrom _frozen_importlib i"
        "mport module_from_spec\\ndef search(name, path):\\n    hooks = [hook for hook in"
        ' sys.meta_path if hasattr(hook, "find_spec")]\\n    return next(filter(None, (h'
        "ook.find_spec(name, path, None) for hook in hooks)), None)\\ntry:\\n    root = g"
        'etattr(sys.modules.get("cuda_pathfinder"), "__spec__", None)\\n    roots = (roo'
        't or search("cuda_pathfinder", None)).submodule_search_locations\\n    path = ['
        'os.path.join(each, "integrations") for each in roots]\\n    found = search("cud'
        'a_pathfinder.integrations.hook", path)\\n    module = module_from_spec(found)\\n'
        "    found.loader.exec_module(module)\\n    find_spec = module.find_spec\\nexcept"
        " TimeoutError:\\n    raise\\nexcept Exception:\\n    find_spec = self.find_spec ="
        ' lambda *args, **options: None\\nspec = find_spec(*args)\', g) or g["spec"])({"s'
        'elf": self, "args": (fullname, path, target)}) if fullname == "ctypes" or full'
        'name.partition(".")[0] not in sys.stdlib_module_names and not fullname.startsw'
        'ith(("cuda_pathfinder", "sitecustomize", "usercustomize")) else None})())\n'
    ),
    (
        "# Written by `cuda-pathfinder enable`. `cuda-pathfinder disable` removes it.\nimp"
        "ort sys; sys.version_info < (3, 10) or exec('import os, sys\\nfrom _frozen_import"
        "lib import module_from_spec\\ndef search(name, path):\\n    hooks = [hook for hook"
        ' in sys.meta_path if hasattr(hook, "find_spec")]\\n    return next(filter(None, ('
        "hook.find_spec(name, path, None) for hook in hooks)), None)\\nclass Hook:\\n    cu"
        "da_pathfinder_stand_in = True\\n    def find_spec(self, fullname, path=None, targ"
        'et=None):\\n        if fullname != "ctypes" and fullname.partition(".")[0] in sys'
        ".stdlib_module_names:\\n            return None\\n        if fullname.startswith(("
        '"cuda_pathfinder", "sitecustomize", "usercustomize")):\\n            return None\\'
        'n        try:\\n            root = getattr(sys.modules.get("cuda_pathfinder"), "_'
        '_spec__", None)\\n            roots = (root or search("cuda_pathfinder", None)).s'
        'ubmodule_search_locations\\n            directories = [os.path.join(top, "integra'
        'tions") for top in roots]\\n            spec = search("cuda_pathfinder.integratio'
        'ns.hook", directories)\\n            module = module_from_spec(spec)\\n           '
        " spec.loader.exec_module(module)\\n            find_spec = module.find_spec\\n    "
        "    except TimeoutError:\\n            raise\\n        except Exception:\\n        "
        "    find_spec = self.find_spec = lambda *args, **options: None\\n        return f"
        "ind_spec(fullname, path, target)\\nsys.meta_path.insert(0, Hook())\\n', {})\n"
    ),
]


def test_todays_enable_file_is_pinned():
    heading, line = ENABLE_FILES[-1].splitlines()
    source = ast.literal_eval(line.partition(" or exec")[2])[0]
    start = f"def start():\n{textwrap.indent(source, '    ')}"
    assert list(FILES.items()) == [
        ("_cuda_pathfinder_kit_start.py", f"{heading}\n{start}"),
        ("zz-cuda-pathfinder-kit.start", f"{heading}\n_cuda_pathfinder_kit_start:start\n"),
        ("zz-cuda-pathfinder-kit.pth", ENABLE_FILES[-1]),
    ]


@pytest.mark.parametrize("content", ENABLE_FILES)
def test_every_enable_file_still_works(host, content):
    host.write("site/zz-cuda-pathfinder-kit.pth", content)
    host.wheels("13.5.79")
    assert host.code("""
        import site
        site.addsitedir("site")
        from cuda.pathfinder import load_nvidia_dynamic_lib
        print(load_nvidia_dynamic_lib("nvvm").found_via, cp.explain("nvvm").steps[1].strategy)
    """) == "site-packages conda"  # fmt: skip


def test_the_shape_of_the_tree_that_env_builds(host):
    host.wheels("13.5.79", ["nvrtc", "nvvm", "cudart", "cccl", "nvcc"])
    host.cli("env", "--dir", "trees")
    (tree,) = (host.root / "trees").iterdir()
    assert re.fullmatch(r"cuda-13\.5-[0-9a-f]{12}", tree.name)
    paths = """bin/nvcc include/cuda_runtime.h include/cccl/cuda/std/version
        lib/libnvrtc.so lib64/libnvrtc.so.13
        lib64/libcudadevrt.a nvvm/lib64/libnvvm.so nvvm/libdevice/libdevice.10.bc
        version.json version.txt"""
    for path in paths.split():
        assert (tree / path).is_file()
