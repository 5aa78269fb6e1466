"""A fix is written for the tool that manages the environment, and names only what exists."""

import json
import sys

import pytest
from support.host import write
from support.index import split_chains

from cuda_pathfinder._tool.fix.fixes import Fix, Wanted
from cuda_pathfinder._tool.fix.installers import Installer

INSTALL = Fix("install", (Wanted("new", ">=1"),))
SWAP = Fix("remove", (Wanted("old"), Wanted("stray"))), INSTALL
TORCH = Fix("install", (Wanted("torch"),), index="https://download.pytorch.org/whl/cu126")
FROM_CONDA = Fix("install", (Wanted("libcublas"),), "conda", (12,))
MANIFEST = '[project]\ndependencies = ["Old >=2"]\n[dependency-groups]\ngpu = ["new"]\n'


def script(host, *fixes):
    lines = Installer(host.target()).script(fixes)
    return [line.replace(str(host.root), "") for line in split_chains(lines)]


def virtual(host, where="venv", configuration="home = /usr/bin\n", pip=True):
    host.prefix = host.write(f"{where}/pyvenv.cfg", configuration).parent
    if pip:
        write(host.site / "pip/__init__.py")


def project(host, tool):
    virtual(host, "app/.venv", "uv = 0.9\n" if tool == "uv" else "home = /\n", pip=tool != "uv")
    host.write("app/pyproject.toml", MANIFEST)
    host.write(f"app/{tool}.lock")


def pixi(host, name, version="0.69.0"):
    manifest = host.write("app/pixi.toml", '[pypi-dependencies]\nold = "*"\n')
    record = json.dumps(
        {"manifest_path": str(manifest), "environment_name": name, "pixi_version": version}
    )
    host.prefix = host.write(f"app/.pixi/envs/{name}/conda-meta/pixi", record).parents[1]


def test_an_environment_with_no_installer_gets_pip_first(host):
    virtual(host, pip=False)
    assert script(host, INSTALL) == ["python -m ensurepip", 'python -m pip install "new>=1"']


def test_an_environment_of_uv_whose_uv_is_gone_uses_its_pip(host):
    virtual(host, configuration="uv = 0.9\n")
    assert script(host, INSTALL) == ['python -m pip install "new>=1"']
    host.set(PATH=host.write("bin/uv").parent)
    assert script(host, INSTALL) == ['uv pip install --python python "new>=1"']


def test_a_uv_project_is_changed_where_it_declares_the_package(host):
    project(host, "uv")
    assert script(host, *SWAP, TORCH) == [
        'uv add --project /app --group gpu "new>=1"',
        "python -m cuda_pathfinder._tool.fix.installers.explicit_index /app/pyproject.toml "
        f'{TORCH.index} torch uv add --project /app "torch"',
        'uv remove --no-sync --project /app "old"',
        'uv pip uninstall --python python "old" "stray"',
    ]


def test_another_build_goes_to_the_section_of_the_one_that_it_replaces(host):
    project(host, "uv")
    host.write("app/pyproject.toml", '[project.optional-dependencies]\ngpu = ["cupy-cuda12x"]')
    assert script(host, Fix("install", (Wanted("cupy-cuda13x"),))) == [
        'uv add --project /app --optional gpu "cupy-cuda13x"'
    ]


CUPY_SWAP = Fix("remove", (Wanted("cupy-cuda12x"),)), Fix("install", (Wanted("cupy-cuda13x"),))
WORKSPACE = '[tool.uv.workspace]\nmembers = ["libs/*"]\nexclude = ["libs/attic"]\n'


def test_a_new_build_keeps_the_marker_and_extras_of_the_old(host):
    project(host, "uv")
    lines = ['cupy-cuda12x[ctk]; os_name != "java"', 'cupy-cuda11x; os_name == "java"']
    host.write("app/pyproject.toml", f"[project]\ndependencies = {json.dumps(lines)}")
    assert script(host, *CUPY_SWAP)[0] == (
        "uv add --project /app \"cupy-cuda13x[ctk]; os_name != 'java'\""
    )


def test_a_member_of_a_workspace_is_changed_where_it_declares_the_package(host):
    project(host, "uv")
    host.write("app/pyproject.toml", WORKSPACE)
    host.write("app/libs/a/pyproject.toml", '[project]\nname = "Core"\ndependencies = ["old"]')
    host.write("app/libs/attic/pyproject.toml", '[project]\nname = "x"\ndependencies = ["old"]')
    assert script(host, *SWAP) == [
        'uv add --project /app --group dev "new>=1"',
        'uv remove --no-sync --project /app --package core "old"',
        'uv pip uninstall --python python "old" "stray"',
    ]


def test_what_is_declared_for_another_platform_stays_in_the_manifest(host):
    project(host, "uv")
    host.write("app/pyproject.toml", "[project]\ndependencies = [\"old; os_name == 'java'\"]")
    assert script(host, SWAP[0]) == ['uv pip uninstall --python python "old" "stray"']


MAIN = '[project]\ndependencies = ["cupy-cuda12x"]\n'
EXTRAS = '[project.optional-dependencies]\ngpu = ["cupy-cuda12x"]\n'


@pytest.mark.parametrize(
    ("tool", "manifest", "named"),
    [
        ("uv", EXTRAS + 'all = ["cupy-cuda12x"]', "in the extra gpu, and"),
        ("uv", EXTRAS + 'cu13 = ["cupy-cuda13x"]', '"cupy-cuda13x" in the extra cu13'),
        ("uv", EXTRAS + '"a\\nreboot" = ["cupy-cuda12x"]', "in the extra a$'\\x0a'reboot"),
        ("uv", MAIN.replace('"]', '", "cupy-cuda12x; os_name == \'java\'"]'), "dependencies"),
        ("uv", MAIN.replace('"]', ' @ file:///cupy.whl"]'), "dependencies"),
        ("uv", MAIN + '[tool.uv]\noverride-dependencies = ["cupy-cuda13x<9"]', "constraints"),
        ("uv", MAIN + '[tool.uv.sources]\ncupy_cuda12x = {path = "x"}', "dependencies"),
        ("uv", MAIN.replace("cupy-cuda12x", "spacy[cuda12x]"), '"spacy[cuda12x]"'),
        ("poetry", EXTRAS, "in the extra gpu"),
        ("poetry", "[tool.poetry.dependencies]\ncupy-cuda12x = {optional = true}", "dependencies"),
    ],
)
def test_a_change_that_no_command_makes_safely_is_left_to_the_user(host, tool, manifest, named):
    project(host, tool)
    host.write("app/pyproject.toml", manifest)
    variable, remark, *changes = script(host, *CUPY_SWAP, Fix("unset", variable="CUDA_HOME"))
    assert remark.startswith("# No command makes this change safely")
    assert named in remark
    assert changes == ['#   remove "cupy-cuda12x"', '#   require "cupy-cuda13x"']
    assert variable == "unset CUDA_HOME"


@pytest.mark.parametrize("variable", ["UV_INDEX", "UV_DEFAULT_INDEX"])
def test_uv_is_not_made_to_write_the_query_of_an_index_into_the_manifest(host, variable):
    project(host, "uv")
    host.set(**{variable: "https://index.test/simple?token=s3cret"})
    lines = script(host, *SWAP)
    assert "with its query" in lines[0]
    assert {line[0] for line in lines} == {"#"}


def test_a_pin_of_pixi_for_one_platform_is_left_to_the_user(host):
    pixi(host, "default")
    host.write("app/pixi.toml", '[target.linux-64.dependencies]\nlibcublas = "11.*"')
    assert script(host, FROM_CONDA)[1:] == ['#   require "libcublas" "cuda-version=12"']


def test_another_environment_inside_a_project_is_not_the_projects(host):
    project(host, "uv")
    virtual(host, "app/scratch")
    assert script(host, INSTALL) == ['python -m pip install "new>=1"']


def test_a_poetry_project_while_another_environment_is_active(host):
    project(host, "poetry")
    host.set(VIRTUAL_ENV=host.root)
    assert script(host, TORCH) == [
        "python -m cuda_pathfinder._tool.fix.installers.explicit_index /app/pyproject.toml "
        f"{TORCH.index} torch "
        'env VIRTUAL_ENV=/app/.venv poetry -C /app add --lock --source pytorch-cu126 "torch"',
        "env VIRTUAL_ENV=/app/.venv poetry -C /app install --no-root",
    ]


@pytest.mark.parametrize("text", [b"[project", b"\xff\xfe[\0", b'[project]\ndependencies = ["=="]'])
def test_a_manifest_that_cannot_be_parsed_gets_a_message_and_no_command(host, text):
    project(host, "uv")
    host.write("app/pyproject.toml", text)
    remark, *changes = script(host, *SWAP)
    assert remark.startswith("# /app/pyproject.toml cannot be parsed: ")
    assert changes == ['#   remove "old" "stray"', '#   require "new>=1"']


@pytest.mark.parametrize("tool", ["uv", "poetry", "pdm"])
def test_a_manifest_as_windows_saves_it_gives_the_same_plan(host, tool):
    project(host, tool)
    plain = script(host, *SWAP)
    host.write("app/pyproject.toml", MANIFEST.replace("\n", "\r\n").encode("utf-8-sig"))
    assert script(host, *SWAP) == plain
    assert " gpu " in plain[0]


def test_a_pixi_environment_that_is_not_the_default(host):
    pixi(host, "gpu")
    manifest = "--manifest-path /app/pixi.toml"
    assert script(host, *SWAP, FROM_CONDA) == [
        f'pixi add {manifest} "libcublas" "cuda-version=12"',
        f'pixi add {manifest} --pypi "new>=1"',
        f"pixi install {manifest} --environment gpu",
        f'pixi remove {manifest} --pypi "old"',
        f"pixi install {manifest} --environment gpu",
    ]


def test_pixi_is_told_of_an_index_in_words(host):
    pixi(host, "default")
    assert [line[0] for line in script(host, TORCH)] == ["#", "#"]


@pytest.mark.parametrize("maker", ["conda", "mamba", "micromamba"])
def test_conda_is_the_one_that_made_the_environment(host, maker):
    host.write("venv/conda-meta/history", f"# cmd: /opt/conda/bin/{maker} create -p venv\n")
    host.write("bin/conda")
    host.set(PATH=host.write(f"bin/{maker}").parent)
    assert script(host, FROM_CONDA) == [
        f'{maker} install -y -p /venv -c conda-forge "libcublas" "cuda-version=12"'
    ]


def test_an_externally_managed_python_is_not_changed(host):
    host.write(f"venv/lib/python3.{sys.version_info[1]}/EXTERNALLY-MANAGED")
    assert script(host, Fix("unset", variable="CUDA_HOME"), INSTALL) == [
        "unset CUDA_HOME",
        "# This Python is externally managed. In a virtual environment, run:",
        '#   python -m pip install "new>=1"',
    ]
    assert "externally managed" in host.remedy("nvrtc")
    host.set(PIP_BREAK_SYSTEM_PACKAGES=1)
    assert script(host, INSTALL) == ['python -m pip install "new>=1"']


def test_root_and_a_reboot_come_last_and_are_announced(host):
    reboot = Fix("run", command=("reboot",), needs_root=True, needs_reboot=True)
    assert script(host, reboot, INSTALL)[1:] == ["# This needs root and a reboot:", "sudo reboot"]


def test_powershell_calls_a_program_by_its_quoted_path(host):
    host.set(SHELL="pwsh")
    assert script(host, Fix("run", command=("/my env/python", "-V"))) == ["& '/my env/python' -V"]


def advice(host, *arguments, **request):
    return (host.remedy(*arguments, **request) or "").partition("To install it: ")[2]


@pytest.mark.parametrize(
    ("name", "request_", "expected"),
    [
        ("cudnn", {"cuda": 13, "version": "==8.*"}, ""),
        ("cudnn", {"cuda": 12, "version": "==8.*"}, '"nvidia-cudnn-cu12==8.*"'),
        ("cufft", {"cuda": 12, "version": ">=12"}, ""),
        ("cufile", {"cuda": 11}, ""),
        ("cudss", {"cuda": 11}, ""),
        ("nvcomp", {"cuda": 11}, ""),
        ("cutensor", {"cuda": 13, "version": "==1.*"}, ""),
        ("nvinfer", {"cuda": 12, "version": "==8.*"}, ""),
        ("nvinfer", {"cuda": 12, "version": "==10.*"}, '"tensorrt-cu12-libs==10.*"'),
        ("cudla", {"cuda": 13}, ""),
        ("nvfatbin", {"cuda": "12.1"}, ""),
        ("nvrtc", {"cuda": "12.7"}, '"nvidia-cuda-nvrtc-cu12==12.6.*"'),
    ],
)
def test_only_wheels_that_exist_are_named(host, name, request_, expected):
    assert advice(host, name, **request_).rpartition(" ")[2] == expected


@pytest.mark.parametrize(
    ("release", "arguments", "expected"),
    [
        ("11.8", ["nvrtc"], '"cudatoolkit" "cuda-version=11.8"'),
        ("11.8", ["nvcc", "binary"], ""),
        ("12.9", ["nvvm"], '"cuda-nvvm-impl" "cuda-nvvm-tools" "cuda-version=12"'),
        ("12.9", ["device", "bitcode"], '"cuda-nvvm-tools" "cuda-version=12"'),
        ("13.0", ["nvprof", "binary"], ""),
        ("12.9", ["nvshmem", "headers"], '"libnvshmem-dev" "cuda-version=12"'),
    ],
)
def test_only_conda_packages_that_exist_are_named(host, release, arguments, expected):
    host.write(f"venv/conda-meta/cuda-version-{release}-h0_0.json")
    found = advice(host, *arguments).partition("conda-forge ")[2]
    assert found.replace("11.8", "11") == expected.replace("11.8", "11")


def test_a_pdm_project(host):
    project(host, "pdm")
    host.write("app/pyproject.toml", f'{EXTRAS}[tool.pdm.dev-dependencies]\nlint = ["new"]')
    assert script(host, INSTALL) == ['pdm add --project /app -dG lint "new>=1"']
    assert script(host, *CUPY_SWAP)[:2] == [
        'pdm add --project /app -G gpu "cupy-cuda13x"',
        'pdm remove --no-sync --project /app -G gpu "cupy-cuda12x"',
    ]


def test_a_pdm_project_is_known_by_the_interpreter_that_it_notes(host, monkeypatch):
    project(host, "pdm")
    virtual(host, "venvs/app")
    monkeypatch.chdir(host.root / "app")
    assert Installer(host.target()).name == "pip"
    host.write("app/.pdm-python", f"{host.prefix}/bin/python")
    assert Installer(host.target()).name == "pdm"


def test_nothing_is_removed_for_a_torch_that_is_left_to_the_user(host):
    project(host, "pdm")
    assert {line[0] for line in script(host, SWAP[0], TORCH)} == {"#"}


def test_a_uv_project_is_told_that_a_sync_may_undo_enable(host):
    project(host, "uv")
    note, _ = script(host, Fix("run", command=("enable",), ours=True))
    assert "If uv rebuilds the environment" in note


@pytest.mark.parametrize(
    ("declared", "package", "is_added"),
    [
        ("", "pytorch-gpu", True),
        ("", "libcublas", False),
        ('cuda = "11.8"', "libcublas", True),
        ('cuda = "12.4"', "pytorch-gpu", False),
    ],
)
def test_pixi_gets_the_system_requirement_that_it_needs(host, declared, package, is_added):
    pixi(host, "default")
    host.write("app/pixi.toml", f"[system-requirements]\n{declared}")
    *first, _ = script(host, Fix("install", (Wanted(package),), "conda", (12,)))
    command = "pixi workspace system-requirements add --manifest-path /app/pixi.toml cuda 12"
    assert first == [command] * is_added


@pytest.mark.parametrize(
    ("platform", "first_words"),
    [
        ('"linux-64"', '# Add cuda = "12" to your platform'),
        ('{platform = "linux-64", cuda = "13.0"}', "pixi add"),
        ('{platform = "linux-64", cuda = {driver = "12.4", arch = "8.6"}}', "pixi add"),
    ],
)
def test_a_newer_pixi_has_cuda_among_its_platforms(host, platform, first_words):
    pixi(host, "default", "0.71.0")
    host.write("app/pixi.toml", f"[workspace]\nplatforms = [{platform}]")
    lines = script(host, Fix("install", (Wanted("pytorch-gpu"),), "conda", (12,)))
    assert lines[0].startswith(first_words)
    assert "system-requirements" not in "".join(lines)


def test_sudo_is_left_out_only_in_a_container_that_has_none(host):
    def spell(**more):
        return script(host, Fix("run", command=("ldconfig",), needs_root=True, **more))[-1]

    assert spell() == "sudo ldconfig"
    host.write(".dockerenv")
    assert spell() == "ldconfig"
    assert spell(on_the_host=True) == "#   sudo ldconfig"
    host.write("usr/bin/sudo")
    assert spell() == "sudo ldconfig"
