"""Checks are independent, findings are data, and a public report shows only what is safe."""

import ast
import random
import re
from pathlib import Path

import pytest
from support import files
from support.doctor import finding, findings, gpu, record, toolkit, use_own_python, wheels
from support.index import Environment
from support.programs import package

from cuda_pathfinder._tool import doctor
from cuda_pathfinder._tool.doctor import checks
from cuda_pathfinder._tool.doctor.finding import Quote
from cuda_pathfinder._tool.doctor.messages import FINDINGS as TOPICS
from cuda_pathfinder._tool.doctor.render.public import PublicWording
from cuda_pathfinder._tool.doctor.render.templates import FINDINGS, NOTES


@pytest.mark.parametrize("driver", [(12, 8), (13, 0)])
def test_the_order_of_the_checks_changes_no_finding_and_no_plan(host, monkeypatch, driver):
    env = Environment(host, driver, (9, 0))
    env.install("torch==2.11.0", "cupy-cuda12x", "engine==12.0", "cluster==13.0", "frames==13.0")
    host.set(CUDA_HOME="/gone")
    expected = env.doctor()
    assert len(expected.findings) >= 4
    for seed in range(3):
        shuffled = random.Random(seed).sample(checks.CHECKS, len(checks.CHECKS))
        monkeypatch.setattr(checks, "CHECKS", shuffled)
        report = env.doctor()
        assert [found.identity for found in report.findings.values()] == [
            found.identity for found in expected.findings.values()
        ]
        assert (report.commands, report.verdicts) == (expected.commands, expected.verdicts)


def test_the_order_of_the_checks_changes_no_report_of_real_trials(host):
    wheels(host, "12.9.86", nvrtcCompileProgram=files.returns(6))
    gpu(host)
    package(host, "fast", "libcublas.so.12")
    host.set(CUDA_HOME=toolkit(host, "old", "12.1.105"))
    host.code("""
        from cuda_pathfinder._tool.doctor import checks
        expected = cp.doctor()
        checks.CHECKS = checks.CHECKS[::-1]
        checks.FIRST_HAND_CHECKS = checks.FIRST_HAND_CHECKS[::-1]
        assert cp.doctor() == expected and not expected.ok
    """)


def test_every_kind_that_is_reported_has_a_template_and_a_documented_topic():
    kinds, notes = set(), set()
    for path in Path(doctor.__file__).parent.rglob("*.py"):
        source = path.read_text()
        notes.update(re.findall(r'(?:with_note|Note)\(\s*"([\w.-]+)"', source))
        notes.update(f"cause.{name}" for name in re.findall(r'\bCause\(\s*"([\w-]+)"', source))
        for node in ast.walk(ast.parse(source)):
            text = str(getattr(node, "value", "")) if isinstance(node, ast.Constant) else ""
            if re.fullmatch(r"[a-z-]+\.[a-z-]+", text) and text.partition(".")[0] in TOPICS:
                kinds.add(text)
    assert kinds - NOTES.keys() - FINDINGS.keys() == set()
    assert notes - NOTES.keys() == set()
    assert {kind.partition(".")[0] for kind in FINDINGS} - TOPICS.keys() == {"against-setting"}


def test_every_call_that_names_a_template_gives_all_its_facts():
    own_fields, lacking = {"package", "subject", "library", "path", "variable"}, []
    bound_earlier = {"value"}  # by a `partial`
    for path in Path(doctor.__file__).parent.rglob("*.py"):
        for call in ast.walk(ast.parse(path.read_text())):
            name = ast.unparse(call.func).rpartition(".")[2] if isinstance(call, ast.Call) else ""
            if name not in ("report", "with_note") or not isinstance(call.args[0], ast.Constant):
                continue
            given = {keyword.arg for keyword in call.keywords}
            template = (NOTES if name == "with_note" else FINDINGS)[call.args[0].value]
            needed = set(re.findall(r"{(\w+)", template)) - own_fields - bound_earlier
            if None not in given and not needed <= given:
                lacking.append((call.args[0].value, needed - given))
    assert lacking == []


def test_the_json_says_what_a_finding_is_about(host):
    wheels(host, "13.0.88")
    gpu(host)
    stub = host.write("stubs/libcuda.so.1", files.stub_driver())
    host.set(LD_LIBRARY_PATH=stub.parent)
    package(host, "fast", "libcuda.so.1")
    found = finding(host, "needs:fast", "problem", kind="needs.wrong-copy")
    about = found.package, found.library, found.path, found.variable
    assert about == ("fast", "libcuda.so.1", str(stub), "LD_LIBRARY_PATH")


def test_what_concerns_every_package_is_shown_when_only_one_is_asked_about(host):
    wheels(host, "13.0.88")
    gpu(host)
    package(host, "fast", "libnvrtc.so.13")
    host.set(CUDA_HOME="/gone", CUDA_PATHFINDER_PIN_CUBLAS=host.root)
    kinds = {check.kind for check in findings(host, "fast", "--no-import")}
    assert "settings.wrong" in kinds
    assert "stale-variable.gone" not in kinds


def test_doctor_follows_configure(host):
    wheels(host, "13.0.88")
    other = toolkit(host, "other", "13.0.88")
    host.code("assert cp.doctor().ok; cp.configure(cuda=12); assert not cp.doctor().ok")
    loaded = host.code(f"""
        cp.configure(root={str(other)!r})
        print([check for check in cp.doctor().checks if check.id == "load:nvrtc"])
    """)
    assert "status='ok'" in loaded
    assert str(other) in loaded


@pytest.mark.parametrize(
    ("quote", "shown"),
    [
        (Quote("key hunter2 at lic.acme.internal, ask jo@acme.com", "KeyError"), "[KeyError]"),
        (Quote("hello hunter2"), "[text left out]"),
        (
            Quote("libcudnn.so.9: cannot open shared object file", "OSError"),
            "[OSError, cannot open shared object file, libcudnn.so.9]",
        ),
        (Quote("/x/libacme.so: undefined symbol: cudaAcmeRun"), "[undefined symbol, name1.so]"),
        (
            Quote("libcusparse.so.12: undefined symbol: __nvJitLinkAddData_12_1"),
            "[undefined symbol, libcusparse.so.12, __nvJitLinkAddData_12_1]",
        ),
        (Quote("it crashed with SIGSEGV", "MoonShotError"), "[name1Error, SIGSEGV]"),
    ],
)
def test_a_public_report_keeps_only_the_recognised_parts_of_an_error(host, quote, shown):
    assert PublicWording(host.target(), ["moon-shot"]).format_field(quote) == shown


@pytest.mark.parametrize("source", ["index", "url", "editable", "PYTHONPATH"])
def test_a_public_report_names_a_package_only_if_it_came_from_an_index(host, source):
    use_own_python(host)
    wheels(host, "13.0.88")
    gpu(host)
    if source == "PYTHONPATH":
        host.site = host.root / "src"
        host.path.append(str(host.site))
    package(host, "moonshot", "libcublas.so.13", "libmoonshot_core.so", imports=["moonshot_run"])
    record(host.site, "moonshot", *(host.site / "moonshot").iterdir())
    origins = {
        "url": '{"url": "https://git.acme.com/kit.whl", "archive_info": {}}',
        "editable": '{"url": "file:///src", "dir_info": {"editable": true}}',
    }
    if source in origins:
        host.write(host.site / "moonshot-1.0.dist-info/direct_url.json", origins[source])
    host.set(CUDA_PATHFINDER_MOONSHOT="on")
    report = host.cli("doctor", "--markdown", status=1).stdout
    assert "libcublas.so.13" in report
    assert "nvidia-cublas" in report.partition("To fix it:")[2]
    if source == "index":
        assert "needs:moonshot: moonshot 1.0" in report
    else:
        assert "moonshot" not in report.lower()


@pytest.mark.parametrize(("version", "is_named"), [("1.0+cu126", True), ("1.0+acme", False)])
def test_a_local_version_marks_a_package_as_private(host, version, is_named):
    host.distribution("moonshot", version)
    assert (PublicWording(host.target()).hide("moonshot") == "moonshot") == is_named


def test_a_private_package_is_hidden_even_if_its_names_are_common_words(host):
    host.distribution("gpu_apps", "1.0")
    host.write(host.site / "gpu_apps-1.0.dist-info/direct_url.json", '{"url": "file:///src"}')
    record(host.site, "gpu-apps", host.write(host.site / "math_ops/gpu_engines.so", "x"))
    hidden = PublicWording(host.target()).hide("gpu-apps /opt/math_ops/gpu_engines.so /opt/gpu")
    assert hidden == "name1 /opt/name2/name3.so /opt/gpu"
