"""`doctor --fix` with the real pip, on Windows Python under Wine."""

import os
import subprocess

import pytest
from support import real
from support.host import PROJECT, write
from support.mirror import publish_onnxruntime, read_files

pytestmark = [pytest.mark.real, pytest.mark.system]
START = """if True:
    import os
    from cuda_pathfinder._tool.cli import main
    os.environ["FIX_PID"] = str(os.getpid())
    raise SystemExit(main())
"""
# The first of the plan's commands that starts after the swap fails, or kills the fix and lingers.
# Only those commands get UV_NO_WRAP, and the examinations do not.
SABOTAGE = """
import os, time
is_swapped = not os.path.exists(os.path.dirname(__file__) + "/onnxruntime-1.32.0.dist-info")
if is_swapped and "UV_NO_WRAP" in os.environ and os.environ.get("SABOTAGE"):
    if os.environ["SABOTAGE"] == "kill":
        os.kill(int(os.environ["FIX_PID"]), 9)
        time.sleep(600)
    os._exit(1)
"""


def test_a_swap_is_undone_after_a_failure_and_after_a_kill_and_then_works(host, mirror):
    script = PROJECT / "tools/windows-python"
    wine = real.cached(script.name, script.read_text(), lambda path: real.call(script, path))
    prefix, python = host.root / "env", f"Z:{host.root}/env/Scripts/python.exe"
    environ = {
        "PATH": "/usr/bin:/bin",
        "HOME": os.environ["HOME"],
        "PYTHONPATH": f"Z:{PROJECT};Z:{real.target('packaging', 'platformdirs')}",
        "PYTHONPYCACHEPREFIX": f"Z:{wine}/bytecode",  # so the environment gets none
        "PIP_COMPILE": "0",
        "PIP_INDEX_URL": f"{mirror.url}/simple",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    }

    def run(*arguments, **variables):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "input": "", "text": True}
        options = {"env": environ | variables, "cwd": host.root, "timeout": 300}
        return subprocess.run([wine / "winpy", *arguments], **pipes, **options).stdout

    def run_in_environment(*arguments):
        return run("-c", "import subprocess, sys; subprocess.run(sys.argv[1:])", python, *arguments)

    def doctor(*arguments, **variables):
        return run(
            "-c", START, "doctor", "--python", python, "--gpu", "H100", *arguments, **variables
        )

    publish_onnxruntime(mirror)
    run("-m", "venv", "env")
    run_in_environment("-m", "pip", "install", "onnxruntime")
    write(prefix / "Lib/site-packages/sitecustomize.py", SABOTAGE)
    before = read_files(prefix)

    output = doctor("--fix", "--yes", SABOTAGE="fail")
    assert "Successfully uninstalled onnxruntime" in output, output
    assert "put back as it was" in output, output
    assert read_files(prefix) == before

    output = doctor("--fix", "--yes", SABOTAGE="kill")
    assert "[unfinished-fix]" in doctor(), output
    assert "put back as it was" in doctor("--fix", "--yes")
    assert "onnxruntime-gpu" in run_in_environment("-c", "import onnxruntime as o; print(o.NAME)")
    assert not (prefix / ".cuda-pathfinder-fix").exists()
