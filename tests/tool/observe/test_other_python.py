"""Commands that are about an environment which does not have this package."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from packaging.markers import default_environment
from support import doctor, files, programs
from support.host import Host, write
from support.outside import SITE, Tool, bare_venv, install_us, snapshot

from cuda_pathfinder._tool.cli.other_environment import OtherEnvironment

VERSION = ".".join(map(str, sys.version_info[:3]))
AS_ROOT = os.geteuid() == 0
PRINT_PREFIX = "-c", "import sys; print(sys.prefix)"


@pytest.fixture
def tool(host):
    return Tool(host)


@pytest.fixture
def active(host, tool):
    host.set(VIRTUAL_ENV=host.prefix)
    return tool


def unseen_nvrtc(host):
    """A package that needs an nvrtc which is installed, and out of the loader's sight."""
    doctor.wheels(host, "13.0.88")
    programs.package(host, "app", "libnvrtc.so.13")


def can_import_app(tool, plan=()):
    script = "\n".join([*plan, f"{tool.host.python} -c 'import app'"])
    done = subprocess.run(["/bin/bash", "-c", script], env=tool.environ(), capture_output=True)
    return done.returncode == 0


def claim_to_be_python_3_9(host):
    write(host.site / "old.pth", "import sys; sys.version_info = (3, 9, 0, 'final', 0)")


def chosen(tool, **more):
    return Path(tool.json("show", "nvrtc", **more)["environment"]["prefix"])


def test_a_target_has_the_other_pythons_own_facts(host, tool, monkeypatch):
    write(host.site / "more.pth", f"{host.root}\nimport os; os.environ['CUDA_HOME'] = '/set/there'")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(host.root))
    target = OtherEnvironment(str(host.prefix), None).target()
    python = target.interpreter
    assert (python.executable, python.prefixes[0]) == (str(host.python), str(host.prefix))
    assert python.path[-2:] == [str(host.site), str(host.root)]
    assert python.markers.items() <= default_environment().items()
    assert str(host.root) in target.loader.paths.variable
    assert target.environ["CUDA_HOME"] == "/set/there"


def test_every_report_is_about_the_named_environment_and_writes_nothing_there(host, tool):
    unseen_nvrtc(host)
    doctor.bindings(host, "13.0.0")
    doctor.gpu(host)
    tool.receipt.unlink()
    before = snapshot(host.prefix)
    for command in "show --features", "explain nvrtc", "explain app", "explain 803", "doctor":
        lines = tool.run(*command.split(), "--python", host.prefix, status=None).stdout.splitlines()
        assert f"Environment: {host.prefix} (Python {VERSION})" in lines[:3]
        fields = tool.json(*command.split(), "--python", host.python)["environment"]
        assert fields["prefix"] == str(host.prefix)
    markdown = tool.run("doctor", "--markdown", "--python", host.prefix, status=1).stdout
    assert f"/venv (Python {VERSION})" in markdown
    assert tool.run("which", "nvrtc", "--python", host.prefix).stdout.startswith(str(host.site))
    assert "cuda-13.0-" in tool.run("env", "--python", host.prefix).stdout
    assert snapshot(host.prefix) == before


def test_the_environment_in_doctors_json(host, active):
    doctor.gpu(host)
    fields = active.json("doctor")["environment"]
    assert fields.pop("wheel_tag").startswith(f"cp3{sys.version_info[1]}-cp3")
    assert fields == {
        "prefix": str(host.prefix),
        "python": VERSION,
        "executable": str(host.python),
        "other_active": None,
        "installer": "pip",
        "driver": {"version": "580.95.05", "cuda_version": [13, 0]},
        "gpus": [],
        "variables": {},
        "distributions": {},
    }
    elsewhere = active.json("doctor", "--gpu", "sm_120", "--driver", "570")["environment"]
    assert elsewhere["driver"] == {"version": None, "cuda_version": [12, 8]}
    assert elsewhere["gpus"] == [{"name": "", "architecture": [12, 0]}]


def test_imports_and_features_are_those_of_the_other_python(host, active):
    doctor.wheels(host, "13.0.88")
    doctor.bindings(host, "13.0.0")
    old = doctor.library_in(doctor.toolkit(host, "opt/old", "12.4.127"), "nvrtc")
    arguments = doctor.loads(host, old)
    assert active.json("which", "nvrtc", *arguments)["found"]["found_via"] == "already-loaded"
    assert active.json("show", "--stand-in")["order"][0] == "site-packages"
    features = active.json("show", "--features")["features"]
    assert "cuda-bindings 13.0.0" in [feature["reason"] for feature in features]
    assert "No module named 'pytest'" in active.error("show", "--import", "pytest", status=1)


def test_a_package_is_located_by_the_other_pythons_own_importers(host, active):
    site, host.site = host.site, host.root / "project"
    programs.package(host, "app", "libnvrtc.so.13")
    finder = f"""
        import sys
        from importlib.machinery import PathFinder

        class Finder:
            def find_spec(name, path, target=None):
                return PathFinder.find_spec(name, ["{host.site}"])

        sys.meta_path.append(Finder)
    """
    write(site / "finder.py", finder)
    write(site / "editable.pth", "import finder")
    assert [need["soname"] for need in active.json("explain", "app")["needs"]] == ["libnvrtc.so.13"]


def test_the_user_site_and_the_egg_info_of_a_systems_python(host, tool):
    host.set(PYTHONUSERBASE=host.root / "user")
    host.site = host.root / "user" / SITE
    doctor.wheels(host, "13.0.88")
    write(host.site / "frames-1.0-py3.egg-info/PKG-INFO", "Name: frames\nVersion: 1.0\n")
    write(host.site / "frames-1.0-py3.egg-info/requires.txt", "nvidia-nvjitlink<13\n")
    report = tool.json("doctor", "--python", os.path.realpath(sys.executable))
    problems = [check["message"] for check in report["checks"] if check["status"] == "problem"]
    assert any("frames 1.0 needs nvidia-nvjitlink<13" in message for message in problems), report[
        "checks"
    ]


@pytest.mark.parametrize("form", ["{}/", "'{}'", " {}/bin/python\r", "~/../venv", "venv", "python"])
def test_the_path_as_people_type_it(host, tool, form):
    (host.root / "home").mkdir()
    host.set(PATH=host.python.parent)
    fields = tool.json("show", "nvrtc", "--python", form.format(host.prefix))["environment"]
    assert fields["prefix"] == str(host.prefix)


def test_the_default_is_the_active_environment_then_a_venv_then_the_python_on_path(host, tool):
    assert "Name one with --python" in tool.error("doctor")
    host.set(PATH=f"{tool.prefix}/bin:{host.python.parent}")  # uvx puts its own first
    assert chosen(tool) == host.prefix
    project = bare_venv(host.root / "project/.venv")
    deep = write(host.root / "project/src/app/main.py").parent
    assert chosen(tool, cwd=deep) == project
    for variable in "CONDA_PREFIX", "VIRTUAL_ENV":
        host.set(**{variable: bare_venv(host.root / variable)})
        assert chosen(tool, cwd=deep) == host.root / variable
    assert f"Environment: {host.root}/VIRTUAL_ENV " in tool.run("which", "nvrtc", status=1).stderr
    shutil.rmtree(host.root / "VIRTUAL_ENV")
    assert "VIRTUAL_ENV: there is no such" in tool.error("doctor", cwd=deep)


def test_an_active_conda_environment_with_no_python_is_passed_over(host, tool):
    (host.root / "base/conda-meta").mkdir(parents=True)
    host.set(CONDA_PREFIX=host.root / "base", PATH=host.python.parent)
    assert chosen(tool) == host.prefix


def test_the_default_where_the_current_directory_is_gone(host, tool):
    host.set(PATH=host.python.parent)
    (gone := host.root / "gone").mkdir()
    assert chosen(tool, cwd=gone, preexec_fn=gone.rmdir) == host.prefix


def test_the_option_may_come_before_the_command(host, tool):
    assert tool.run("--python", host.prefix, "run", *PRINT_PREFIX).stdout == f"{host.prefix}\n"
    assert "checks" in tool.json(f"--python={host.prefix}", "doctor")


def test_an_ordinary_environment_examines_itself_and_names_the_active_one(host, active):
    active.receipt.unlink()
    line = (
        f"Environment: {active.prefix} (Python {VERSION}); the active one is another, {host.prefix}"
    )
    assert line in active.run("show", "nvrtc", status=None).stdout.splitlines()[:3]


@pytest.mark.parametrize(
    ("receipt", "text"),
    [
        ("uv-receipt.toml", 'requirements = [{ name = "MAIN" }, { name = "cuda-pathfinder-kit" }]'),
        (
            "pipx_metadata.json",
            '{"injected": {"package": "a"}, "main_package": {"package": "MAIN"}}',
        ),
    ],
)
def test_an_environment_that_was_made_for_another_tool_is_an_ordinary_one(
    host, active, receipt, text
):
    active.receipt.unlink()
    for main, prefix in ("cuda_pathfinder_kit", host.prefix), ("comfy", active.prefix):
        write(active.prefix / receipt, text.replace("MAIN", main))
        assert chosen(active) == prefix


@pytest.mark.parametrize("part", ["", "bin", "bin/python", "pyvenv.cfg"])
def test_another_users_venv_is_not_run_unless_it_is_named(host, tool, part):
    venv = bare_venv(host.root / ".venv")
    write(venv / SITE / "mark.pth", f"import os; os.makedirs('{host.root}/ran', exist_ok=True)")
    if AS_ROOT:
        os.lchown(venv / part, 12345, 12345)
    else:  # only root can give a file away, so we pose as somebody else
        write(tool.prefix / SITE / "pose.pth", "import os; os.geteuid = lambda: 12345")
    assert "another user owns" in tool.error("doctor")
    assert not (host.root / "ran").exists()
    tool.run("show", "--python", venv)
    assert (host.root / "ran").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "there is no such file"),
        (b"notes\n", "it is no Python that can be run"),
        (b"#!/bin/sh\necho hello\n", "it is no working Python"),
        (b"#!/gone/python\n", "the program that runs it is gone"),
        (files.elf("", arch="aarch64"), "for another architecture: aarch64"),
    ],
    ids=["absent", "text", "script", "interpreter gone", "aarch64"],
)
def test_a_path_that_is_no_python(host, tool, content, cause):
    path = host.write("python", content) if content else host.root / "python"
    line = tool.error("doctor", "--python", path)
    assert f"cannot examine {path}: " in line
    assert cause in line


@pytest.mark.parametrize(
    ("start_up", "cause"),
    [
        ("import os; os.abort()", "it crashed with SIGABRT"),
        ("import os; os.write(2, b'no licence'); os._exit(3)", "status 3 (no licence)"),
        ("import time; time.sleep(600)", "it hung for 3 seconds"),
        ("import sys; sys.stdout.write('{Welcome')", "it prints '{Welcome"),
        ("import sys; sys.version_info = (3, 7, 0)", "it is Python 3.7"),
        ("import sys; sys.maxsize = 2**31 - 1", "for another architecture: 32-bit"),
        ("import sys; sys.modules['_ctypes'] = None", "_ctypes"),
    ],
)
def test_a_python_that_does_not_start_cleanly(host, tool, start_up, cause):
    write(host.site / "start.pth", start_up)
    timeout = ("--timeout", 3) if "sleep" in start_up else ()
    assert cause in tool.error("doctor", "--python", host.prefix, *timeout)


def test_a_warning_at_start_up_is_no_obstacle(host, active):
    write(host.site / "stale.pth", "import no_such_module")
    assert chosen(active) == host.prefix


@pytest.mark.parametrize("command", ["doctor", "show", "env", "enable", "disable", "run"])
def test_a_venv_whose_base_python_is_gone(host, tool, command):
    write(host.prefix / "pyvenv.cfg", "home = /gone/bin\r\n")
    host.python.unlink()
    host.python.symlink_to("/gone/bin/python3")
    rest = ["python"] if command == "run" else []
    assert "its base Python in /gone/bin is gone" in tool.error(
        command, "--python", host.prefix, *rest
    )


def test_an_error_in_json_and_for_a_directory_that_is_no_environment(host, tool):
    assert "is no environment" in tool.json("doctor", "--python", host.root)["error"]
    assert "give the path" in tool.error("doctor", "--python", "")


def test_run_helps_the_other_environments_programs(host, tool):
    unseen_nvrtc(host)
    host.set(PATH=f"{tool.prefix}/bin")
    code = "import app, os, shutil; print(os.environ['VIRTUAL_ENV'], shutil.which('python'))"
    write(host.prefix / "bin/train", f"#!{host.python}\n{code}")
    assert not can_import_app(tool)
    for command in ["python", "-c", code], ["-c", code], [host.write("main.py", code)], ["train"]:
        done = tool.run("run", "--python", host.prefix, *command)
        assert done.stdout == f"{host.prefix} {host.python}\n"
    assert tool.run("run", f"--python={host.python}", *PRINT_PREFIX).stdout == f"{host.prefix}\n"
    host.set(VIRTUAL_ENV=host.prefix)
    tool.run("run", "python3", "-c", "import app")


def test_run_helps_a_python_that_a_script_starts(host, active):
    unseen_nvrtc(host)
    active.run("run", "/bin/sh", "-c", "python -c 'import app'")


def test_run_leaves_the_program_no_child_of_ours(host, active):
    assert "ChildProcessError" in active.run("run", "-c", "import os; os.wait()", status=1).stderr


@pytest.mark.parametrize(
    ("record", "requirement"),
    [
        (None, '"cuda-pathfinder-kit==0.2.0"'),
        ({"url": "file://{root}/kit.whl", "archive_info": {}}, "kit @ file://{root}/kit.whl'"),
        (
            {
                "url": "https://example.invalid/kit",
                "vcs_info": {"vcs": "git", "commit_id": "abc"},
                "subdirectory": "python",
            },
            "kit @ git+https://example.invalid/kit@abc#subdirectory=python'",
        ),
    ],
    ids=["index", "wheel", "git"],
)
def test_a_plan_installs_us_from_where_this_copy_came_from(host, active, record, requirement):
    unseen_nvrtc(host)
    host.write("kit.whl")
    if record:
        write(active.info / "direct_url.json", json.dumps(record).replace("{root}", str(host.root)))
    *_, install, enable = active.json("doctor")["plan"][-1].split(" && ")
    assert install.startswith(f"{host.python} -m pip install ")
    assert install.endswith(requirement.format(root=host.root))
    assert enable == f"{host.python} -m cuda_pathfinder enable"
    assert install in active.error("enable", status=1)
    assert not list(host.site.glob("*.pth"))


def make_the_source_unknown(tool, how):
    if how == "gone":
        write(tool.info / "direct_url.json", '{"url": "file:///gone.whl", "archive_info": {}}')
    elif how == "damaged":
        write(tool.info / "direct_url.json", "[")
    elif how == "conda":
        write(tool.info / "INSTALLER", "conda\n")
    elif how == "own build":
        tool.info.rename(tool.info.with_name("cuda_pathfinder_kit-0.3.dev1+g1a2b.dist-info"))
    else:
        shutil.rmtree(tool.info)


@pytest.mark.parametrize("how", ["gone", "damaged", "conda", "own build", "no metadata"])
def test_a_plan_names_no_source_that_may_not_have_us(host, active, how):
    unseen_nvrtc(host)
    make_the_source_unknown(active, how)
    plan = active.json("doctor")["plan"]
    assert "pathfinder" not in "".join(plan)
    assert can_import_app(active, plan)
    assert "the source of this copy is unknown" in active.error("enable", status=1)


def test_a_plan_prefers_a_fix_that_does_not_need_us(host, active):
    good = doctor.toolkit(host, "opt/good", "13.0.88")
    bad = host.write("opt/bad/libnvrtc.so.13", b"damaged" * 100).parent
    host.set(LD_LIBRARY_PATH=f"{bad}:{good}/lib64")
    programs.package(host, "app", "libnvrtc.so.13")
    plan = active.json("doctor", "app")["plan"]
    assert plan == [f"export LD_LIBRARY_PATH={good}/lib64"]
    assert can_import_app(active, plan)
    assert not can_import_app(active)


def test_where_the_hooks_cannot_run_that_is_said_and_there_is_another_fix(host, active):
    unseen_nvrtc(host)
    claim_to_be_python_3_9(host)
    reason, report = "hooks need Python 3.10, and this is 3.9", active.json("doctor")
    assert any(reason in check["message"] for check in report["checks"])
    assert report["plan"] == [f"export LD_LIBRARY_PATH={host.site}/nvidia/cu13/lib"]
    assert can_import_app(active, report["plan"])
    assert reason in active.error("enable", status=1)
    assert reason in active.error("show", "--stand-in", status=1)
    assert reason in active.run("explain", "app", status=1).stdout
    assert reason in active.run("run", "-c", "import app").stderr


def test_a_plan_does_not_install_us_where_that_would_fail(host, active):
    unseen_nvrtc(host)
    host.site.chmod(0o555)
    report = active.json("doctor", unprivileged=True)
    host.site.chmod(0o755)
    assert any("which is read-only" in check["message"] for check in report["checks"])
    assert can_import_app(active, report["plan"])


def test_a_plan_runs_env_from_outside_where_we_cannot_be_installed(host, active):
    doctor.wheels(host, "13.0.88", [*doctor.JIT, "nvcc"])
    host.set(CUDA_HOME=doctor.toolkit(host, "opt/old", "12.4.127"))
    claim_to_be_python_3_9(host)
    command = f"{active.prefix}/bin/python -m cuda_pathfinder env --python {host.python}"
    assert active.json("doctor")["plan"] == [f'eval "$({command})"']


def test_enable_and_disable_change_the_other_environment_once_it_has_us(host, active):
    unseen_nvrtc(host)
    through_the_variable = {**active.environ(), "PYTHONPATH": str(active.prefix / SITE)}
    assert "is not installed there" in active.error("enable", status=1, env=through_the_variable)
    install_us(host.prefix)
    assert active.json("doctor")["plan"] == [f"{host.python} -m cuda_pathfinder enable"]
    assert f"is now enabled in {host.prefix}" in active.run("enable").stdout
    assert can_import_app(active)
    assert active.json("doctor")["plan"] == []
    assert not list((active.prefix / SITE).glob("*.pth"))

    (host.site / "cuda_pathfinder").unlink()  # the start-up files outlive it, and do nothing
    assert active.json("doctor")["packages"][0]["status"] == "problem"
    assert f"is now disabled in {host.prefix}" in active.run("disable").stdout


RELEASES = "12.4.127", "12.9.86", "13.0.88"
machines = st.fixed_dictionaries(
    {
        "wheels": st.none() | st.sampled_from(RELEASES),
        "toolkit": st.none() | st.sampled_from(RELEASES),
        "variable": st.sampled_from(["CUDA_HOME", "LD_LIBRARY_PATH"]),
        "damage": st.sampled_from([None, "cut", "crash", "fail"]),
        "driver": st.sampled_from([None, ("550.78", 12040), ("580.95.05", 13000)]),
        "bindings": st.none() | st.sampled_from(["12.9.0", "13.0.0"]),
        "needs": st.lists(st.sampled_from(["libnvrtc.so.12", "libnvJitLink.so.13"]), unique=True),
        "flags": st.sampled_from([(), ("--stand-in",), ("--import", "app"), ("--gpu", "sm_61")]),
    }
)


def build(host, machine):
    if version := machine["wheels"]:
        doctor.wheels(host, version)
        nvrtc = doctor.library_in(host.site, "nvrtc")
        damaged = {
            "cut": nvrtc.read_bytes()[:-100],
            "crash": doctor.stand_in("nvrtc", version, on_load=b"\x0f\x0b"),
            "fail": doctor.stand_in("nvrtc", version, nvrtcCompileProgram=files.returns(6)),
        }
        write(nvrtc, damaged.get(machine["damage"], nvrtc.read_bytes()))
    if version := machine["toolkit"]:
        root, variable = doctor.toolkit(host, "opt/cuda-x", version), machine["variable"]
        host.set(**{variable: root if variable == "CUDA_HOME" else root / "lib64"})
    if machine["driver"]:
        doctor.gpu(host, *machine["driver"])
    if machine["bindings"]:
        doctor.bindings(host, machine["bindings"])
    programs.package(host, "app", *machine["needs"], requires=["nvidia-nvjitlink-cu12>=12.5"])


def findings_of(report):
    """All but the fixes, which differ where this package is not installed."""
    checks = [(check["id"], check["status"], check["message"]) for check in report["checks"]]
    return checks, report["packages"], report["environment"]


@seed(20261229)
@settings(max_examples=int(os.environ.get("TEST_EXAMPLES", 15)), deadline=None, database=None)
@given(machines)
def test_the_findings_from_outside_equal_those_from_inside(machine):
    with tempfile.TemporaryDirectory() as root:
        host = Host(Path(root).resolve())
        tool = Tool(host)
        build(host, machine)
        outside = tool.json("doctor", "--python", host.prefix, *machine["flags"])
        inside = host.json("doctor", *machine["flags"], status=None)
        assert findings_of(outside) == findings_of(inside)


def test_run_gives_a_python_that_is_too_old_for_the_hooks_a_loader_path(host, active):
    unseen_nvrtc(host)
    claim_to_be_python_3_9(host)
    write(host.site / "older.pth", "import sys; sys.hexversion = 0x030900F0")
    assert "gets only a loader path" in active.run("run", "-c", "import app").stderr
