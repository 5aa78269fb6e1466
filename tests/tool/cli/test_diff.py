"""`diff`. report-0.3.0.json is what that release printed on the machine of `make_node`."""

import json
from pathlib import Path

import pytest
from support import files
from support.doctor import gpu, use_own_python, wheels
from support.gpus import nvml
from support.host import Host
from support.programs import package

OLD_REPORT = Path(__file__).with_name("report-0.3.0.json")


def make_node(host, driver="570.124.06", cuda=12080):
    use_own_python(host)
    wheels(host, "12.9.86")
    gpu(host, driver, cuda, "NVIDIA B200", 100)
    nvml(host, ("NVIDIA B200", 100), version=driver)
    package(host, "fast", "libcuda.so.1")
    return host


def save(host, name, *flags):
    return host.write(name, host.cli("doctor", "--json", *flags, status=None).stdout)


def compare(host, first, second):
    differences = host.json("diff", first, second, status=1)["differences"]
    return [(found["name"], found["explains"]) for found in differences]


def test_environments_that_differ_in_their_prefix_are_the_same(tmp_path):
    reports = []
    for name in "venv", "venv2":
        host = Host(tmp_path)
        host.prefix = tmp_path / name
        use_own_python(host)
        wheels(host, "12.9.86")
        package(host, "fast", "libnvrtc.so.12", runpath="$ORIGIN/../nvidia/cuda_nvrtc/lib")
        reports.append(save(host, f"{name}.json"))
    assert json.loads(reports[1].read_text())["packages"][0]["libraries"]["libnvrtc.so.12"]
    assert "Nothing differs" in host.cli("diff", *reports).stdout


def test_what_explains_a_finding_comes_first(host):
    use_own_python(host)
    wheels(host, "12.9.86")
    package(host, "fast", "libnvrtc.so.12", runpath="$ORIGIN/../nvidia/cuda_nvrtc/lib")
    good = save(host, "a.json", "--no-import")
    host.distribution("attrs", "25.1.0")
    broken = host.write("opt/old/libnvrtc.so.12", files.elf("libnvrtc.so.12")[:200])
    host.set(LD_LIBRARY_PATH=broken.parent, CUDA_VISIBLE_DEVICES="", API_TOKEN="s3cret")
    bad = save(host, "b.json", "--no-import")
    differences = compare(host, good, bad)
    assert differences[:2] == [("LD_LIBRARY_PATH", True), ("libnvrtc.so.12", True)]
    assert {("needs:fast", False), ("attrs", False), ("CUDA_VISIBLE_DEVICES", False)} < {
        *differences
    }
    assert "s3cret" not in bad.read_text()
    text = host.cli("diff", good, bad, status=1).stdout
    assert text.index(str(broken)) < text.index("needs:fast") < text.index("25.1.0")


def test_a_report_of_the_first_release_is_compared_by_what_it_has(host):
    report = json.loads(OLD_REPORT.read_text())
    new = json.loads(save(make_node(host), "new.json").read_text())
    new["environment"] |= {key: report["environment"][key] for key in ("python", "wheel_tag")}
    host.cli("diff", OLD_REPORT, host.write("new.json", json.dumps(new)))
    report["environment"]["driver"]["version"] = "570.86.10"
    other = host.write("other.json", json.dumps(report).encode("utf-16"))
    assert [name for name, _ in compare(host, OLD_REPORT, other)] == ["driver"]


def test_the_libraries_of_a_watched_command(host):
    use_own_python(host)
    library = host.write("opt/lib/libcudnn.so.9", files.elf("libcudnn.so.9"))
    command = "--", host.python, "-c", "import ctypes; ctypes.CDLL('libcudnn.so.9')"
    bad = save(host, "b.json", *command)
    host.set(LD_LIBRARY_PATH=library.parent)
    differences = host.json("diff", save(host, "a.json", *command), bad, status=1)["differences"]
    values = {found["name"]: (found["a"], found["b"], found["explains"]) for found in differences}
    assert values["libcudnn.so.9"] == (str(library), "not found", True)
    assert values["exit status"] == ("0", "1", False)
    assert "Only one report" in host.cli("diff", save(host, "c.json"), bad, status=1).stdout


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "not a report"),
        ("5", "not a report"),
        ('{"checks": [', "Expecting value"),
        ("[1]", "not a report"),
        ('{"schema": 1, "error": "no such Python"}', "not a report"),
        (OLD_REPORT.read_text().replace('"schema": 1', '"schema": 2'), "schema is 2"),
        (OLD_REPORT.read_text().replace('"gpus"', '"cards"'), "missing"),
    ],
    ids=["empty", "number", "cut", "list", "error", "newer", "damaged"],
)
def test_another_file_is_refused(host, text, words):
    error = host.cli("diff", OLD_REPORT, host.write("b.json", text), status=2).stderr
    assert "b.json" in error
    assert words in error
