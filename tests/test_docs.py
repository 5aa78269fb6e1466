"""The manual's tables against the code, and its examples run with real packages."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from support import cases, doctor, files, frameworks, programs, real
from support.host import PROJECT, write
from support.outside import bare_venv
from uv import find_uv_bin

import cuda_pathfinder
from cuda_pathfinder._catalog.build_files import ARTIFACTS
from cuda_pathfinder._catalog.consumers import CONSUMERS
from cuda_pathfinder._catalog.features import FEATURES
from cuda_pathfinder._search import strategies
from cuda_pathfinder._settings import PARSERS
from cuda_pathfinder._tool.cli.parser import build_parser
from cuda_pathfinder._tool.doctor.messages import FINDINGS
from cuda_pathfinder._tool.doctor.render import templates
from cuda_pathfinder._versions import format_version

PATHS = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/**/*.md"))]
PAGES = {path.stem: path.read_text() for path in PATHS}
SOURCE = {path: path.read_text() for path in PROJECT.glob("cuda_pathfinder/**/*.py")}
REFERENCE = [path.stem for path in PATHS if path.parent.name == "docs"]
MOST_WORDS = 15_000


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


def block(page, words):
    """The one block of shell commands on a page that has these words."""
    (found,) = [code for code in blocks(page, "sh") if words in code]
    return found


# The other blocks of the README and of the guides need faulty machines, and have tests below.
EXAMPLES = [
    pytest.param(language, code, id=f"{page}-{language}-{number}")
    for language, pages in {"python": sorted(set(PAGES) - {"diagnose"}), "sh": REFERENCE}.items()
    for page in pages
    for number, code in enumerate(blocks(page, language))
]


def table(page, heading):
    """The rows under a heading row, each as a list of cells."""
    block = PAGES[page].partition(f"| {heading} |")[2].partition("\n\n")[0]
    rows = [line.strip("| ").split(" | ") for line in block.splitlines()[2:]]
    assert rows
    return rows


def paste(host, code, status=0, environ=None):
    """Return what a block prints in a shell that has the command, and stops at a failure."""
    host.write("bin/cuda-pathfinder", f'#!/bin/sh\nexec {host.python} -m cuda_pathfinder "$@"\n')
    host.set(PATH=f"{host.root}/bin:{os.path.dirname(host.python)}")
    options = {"env": environ or host.child_environ(), "cwd": host.root, "text": True}
    done = subprocess.run(["/bin/bash", "-ec", code], capture_output=True, **options)
    assert done.returncode == status, f"{done.stdout}\n{done.stderr}"
    return done.stdout


def spans(cell):
    return re.findall("`([^`]+)`", cell)


def test_the_manual_is_short():
    assert sum(len(text.split()) for text in PAGES.values()) <= MOST_WORDS


def test_the_changelog_starts_with_this_version():
    headings = re.findall("^## (.*)", (PROJECT / "CHANGELOG.md").read_text(), re.MULTILINE)
    assert headings[0] == cuda_pathfinder.__version__


def test_the_catalogue():
    listed = [
        (spans(kind)[0], name)
        for kind, names in table("catalogue", "Kind")
        for name in spans(names)
    ]
    assert sorted(listed) == sorted((row.kind, row.name) for row in ARTIFACTS)


def test_the_features():
    listed = [
        (*spans(name + library), cuda, bindings.split(",")[0])
        for name, library, cuda, bindings in table("api", "Feature")
    ]
    assert listed == [
        (
            name,
            feature.library,
            format_version(min(feature.symbols)) or "any",
            format_version(min(feature.bindings)),
        )
        for name, feature in FEATURES.items()
    ]


def test_the_packages_that_open_libraries_from_c():
    (listed,) = [row[0] for row in table("run", "What needs the library") if "`torch`" in row[0]]
    assert set(spans(listed)) == {consumer.module for consumer in CONSUMERS if consumer.opener}


def test_the_order_the_variables_and_the_settings():
    assert (
        tuple(spans(row[0])[0] for row in table("search", "Strategy")) == strategies.DEFAULT_ORDER
    )
    assert ", ".join(f"`{name}`" for name in strategies.STAND_IN_ORDER) in " ".join(
        PAGES["stand-in"].split()
    )
    variables = {
        *strategies.HOME_VARIABLES,
        *strategies.MODULE_VARIABLES,
        *(row.package.variable for row in ARTIFACTS),
    }
    assert variables - set(spans(PAGES["search"])) == {""}
    assert [name for row in table("settings", "Variable") for name in spans(row[1])] == list(
        PARSERS
    )


def test_every_public_name_and_flag_is_described():
    assert [name for name in cuda_pathfinder.__all__ if f"`{name}" not in PAGES["api"]] == []
    for name, parser in build_parser()._subparsers._group_actions[0].choices.items():
        words = [name, *list(parser._option_string_actions)[2:]]
        assert [word for word in words if f"`{word}" not in PAGES["commands"]] == []


def test_the_findings_are_the_real_ones():
    entries = re.findall("^- (.*?`): ", PAGES["findings"], re.MULTILINE)
    listed = {name.partition(":")[0] for entry in entries for name in spans(entry)}
    assert listed == set(FINDINGS)  # which `explain ID` takes
    # No check reports a conflict with the `cuda` setting, which `show` and a load warn about.
    assert listed == {kind.partition(".")[0] for kind in templates.FINDINGS} - {"against-setting"}


def test_the_architecture_names_real_files_and_names():
    roots = PROJECT, PROJECT / "cuda_pathfinder", PROJECT / "cuda_pathfinder/_tool"
    names = spans(re.sub("```.*?```", "", PAGES["architecture"], flags=re.DOTALL))
    paths = [name for name in names if re.fullmatch(r"[\w./]+(/|\.py|\.toml)", name)]
    assert [path for path in paths if not any((root / path).exists() for root in roots)] == []
    source = "".join(SOURCE.values())
    defined = {*re.findall(r"^(?:class )?([A-Z]\w+)", source, re.MULTILINE), "TEST_CACHE"}
    assert {name for name in names if re.fullmatch(r"[A-Z]\w+", name)} - defined == set()


@pytest.mark.parametrize("path", [*PATHS, PROJECT / "CHANGELOG.md"], ids=lambda path: path.stem)
def test_links_lead_somewhere(path):
    for file, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", path.read_text()):
        headings = re.findall(r"^#+ (.*)", (path.parent / file).read_text(), re.MULTILINE)
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
        ]
    assert path.stem == "README" or f"({path.relative_to(PROJECT)})" in PAGES["README"]


@pytest.mark.real
@pytest.mark.parametrize(("language", "code"), EXAMPLES)
def test_an_example(host, language, code):
    cases.clean_13(host, *real.consumers(13), "pytest==9.0.2")
    if language == "sh":
        paste(host, code)
    elif "def test_" in code:
        plugin = "-pcuda_pathfinder.integrations.pytest_plugin"
        assert (
            "1 passed"
            in host.run("-m", "pytest", plugin, host.write("test_example.py", code)).stdout
        )
    else:
        assert host.run("-c", code).stderr == ""


# The README. Its two commands that make a venv are run by .ci/run.


@pytest.fixture(scope="module")
def git_url(tmp_path_factory):
    """Return what the manual's `git+URL` stands for."""
    return real.commit_project(tmp_path_factory.mktemp("repository"))


def activate(host):
    """Return the variables of a real shell, with its installers, in the host's environment."""
    environ = {name: value for name, value in os.environ.items() if not name.startswith("CUDA")}
    return environ | {
        "PATH": f"{host.prefix}/bin:{os.path.dirname(find_uv_bin())}:/usr/bin:/bin",
        "VIRTUAL_ENV": str(host.prefix),
        "UV_PYTHON": sys.executable,
        "LD_LIBRARY_PATH": "",
        "CUDA_PATHFINDER_ORDER": "site-packages",
    }


def test_no_command_takes_this_package_from_an_index():
    commands = re.findall(
        r"(?:uvx|pipx|install) [^`\n]*cuda-pathfinder-kit.*", "".join(PAGES.values())
    )
    assert commands
    assert [command for command in commands if "git+URL" not in command] == []


@pytest.mark.system
def test_the_command_for_uvx(host, git_url):
    host.site = real.site_of(bare_venv(host.prefix))
    programs.package(host, "app", "libnvrtc.so.12")
    command = blocks("diagnose", "sh")[0].replace("git+URL", git_url)
    assert '"nvidia-cuda-nvrtc-cu12==12.*"' in paste(host, command, 1, activate(host))


@pytest.mark.real
def test_the_readmes_load(host):
    cases.use_venv(host, *real.CU135.values())
    printed = host.code(blocks("README", "python")[0])
    printed = re.sub(r"/\S*/site-packages", "/app/.venv/lib/python3.11/site-packages", printed)
    assert printed == blocks("README", "text")[0].strip()


@pytest.mark.frameworks
def test_the_readmes_report(host):
    prefix = real.venv(*frameworks.TORCH_12, real.NVIDIA)
    old = real.toolkit(host.root / "usr/local/cuda-12.1", "nvidia-nvjitlink-cu12==12.1.105")
    host.python = prefix / "bin/python"
    host.set(LD_LIBRARY_PATH=old / "lib64")
    host.write("home/.bashrc", f"export LD_LIBRARY_PATH={old}/lib64\n")
    host.write("train.py", "import torch")
    command, _, shown = blocks("README", "text")[1].removeprefix("$ ").partition("\n")
    printed = paste(host, command, status=1)
    printed = printed.replace(str(prefix), "/app/.venv").replace(str(host.root), "")
    # The lengths of the paths decide where lines break, and "..." stands for lines left out.
    parts = [re.escape(" ".join(part.split())) for part in shown.split("...\n")]
    assert re.fullmatch(".*".join(parts), " ".join(printed.split())), printed


# The guides, each on a machine that has its fault


def add_unseen_library(host):
    """Install a package that cannot see the wheel that it needs, and a script that imports it."""
    doctor.wheels(host, "12.9.86")
    programs.package(host, "yourpackage", "libnvrtc.so.12")
    host.write("train.py", "import yourpackage; print('trained')")


def test_the_guide_to_torch(host):
    doctor.use_own_python(host)
    doctor.gpu(host)
    source = """
import ctypes
class cuda:
    is_available = lambda: ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
"""
    host.torch("13.0")
    write(host.site / "torch/__init__.py", source)
    host.set(LD_LIBRARY_PATH=host.write("stubs/libcuda.so.1", files.stub_driver()).parent)
    examine, run = block("diagnose", "doctor torch"), block("run", "import torch")
    assert "[stub-driver]" in paste(host, examine, status=1)
    assert paste(host, run.removeprefix("cuda-pathfinder run ")) == "False\n"
    assert paste(host, run) == "True\n"


def test_the_guide_to_an_import_that_fails(host):
    doctor.use_own_python(host)
    add_unseen_library(host)
    host.wheels("12.9.86", ["cublas"])
    assert "[needs:yourpackage]" in paste(host, block("diagnose", "doctor --"), status=1)
    assert "[needs:yourpackage]" in paste(host, block("diagnose", "explain -"), status=1)
    assert "unseen" in paste(host, block("diagnose", "explain yourpackage"), status=1)
    assert paste(host, block("run", "run train.py")) == "trained\n"
    assert paste(host, block("run", "enable")).endswith("trained\n")


def test_the_guide_to_fixing(host):
    doctor.use_own_python(host)
    add_unseen_library(host)
    command = block("fix", "--fix").replace("--fix", "--fix --yes")
    assert "The command now works." in paste(host, command)


def test_the_guide_to_jupyter(host):
    add_unseen_library(host)
    examine, first_cell = blocks("diagnose", "python")
    assert "yourpackage" in host.code(f"{examine}print(report._repr_html_())")
    assert host.code(f"{first_cell}import train") == "trained"


@pytest.mark.system
def test_the_guide_to_a_dockerfile(host, git_url):
    host.site = real.site_of(real.new_venv(host.prefix, "pip"))
    add_unseen_library(host)
    (dockerfile,) = blocks("images", "dockerfile")
    script = dockerfile.replace("RUN ", "").replace("git+URL", git_url) + "python train.py"
    assert paste(host, script, environ=activate(host)).endswith("trained\n")


def test_the_guide_to_ci(host):
    doctor.wheels(host, "12.9.86")
    (command,) = blocks("images", "sh")
    paste(host, command, status=1)  # for the lack of a driver
    doctor.gpu(host)
    paste(host, command)
    assert json.loads((host.root / "doctor.json").read_text())["plan"] == []


def test_the_guide_to_a_cluster(host):
    host.site = real.site_of(bare_venv(host.root / ".venv"))
    host.wheels("12.9.86", ["cusparse", "nvJitLink"])
    runpath = "$ORIGIN/../nvidia/cusparse/lib"
    programs.package(host, "app", "libcusparse.so.12", runpath=runpath)
    host.write("train.py", "import app; print('trained')")
    old = host.toolkit("apps/cuda/12.1", "12.1.105", ["nvJitLink"]) / "lib64"
    module = host.write("modules/cuda/12.1.lua", f'prepend_path("LD_LIBRARY_PATH", "{old}")')
    host.set(LD_LIBRARY_PATH=old, _LMFILES_=module)
    host.write("bin/srun", '#!/bin/sh\n[ "$1" != --gpus ] || shift 2\nexec "$@"\n')
    table = "name, compute_cap, driver_version\nNVIDIA A100-SXM4-80GB, 8.0, 570.124.06"
    host.write("bin/nvidia-smi", f"#!/bin/sh\necho '{table}'\n")
    examine, run = blocks("cluster", "sh")
    report = paste(host, examine, status=1)
    assert "sm_80" in report
    assert f"{module}, line 1" in " ".join(report.split())
    assert paste(host, run) == "trained\n"


@pytest.mark.system
def test_the_guide_to_building(host):
    cases.use_venv(host, *real.CU135.values(), "nvidia-cuda-nvcc==13.5.37")
    host.write("kernels.cu", "__global__ void kernel(float *x) { *x = 1; }")
    for tool in "as", "gcc", "g++", "ld":
        host.write(f"bin/{tool}", f'#!/bin/sh\nexec {shutil.which(tool)} "$@"\n')
    (commands,) = blocks("building", "sh")
    printed = paste(host, commands)
    assert "libcudart.so.13" in printed
    assert "sm_80" in printed


def test_the_guide_to_shipping(host):
    path = host.write("dist/fast-1.0-cp310-abi3-manylinux_2_28_x86_64.whl")
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr("fast/_C.so", programs.extension("libcudart.so.12"))
        wheel.writestr("fast-1.0.dist-info/METADATA", "Name: fast\nVersion: 1.0\n")
    _vendoring, command = blocks("shipping", "sh")
    assert '"nvidia-cuda-runtime-cu12",' in paste(host, command, status=1)
