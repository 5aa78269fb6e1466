"""What each package does on the tests' real machines. They were chosen for being hard.

On each machine, a process compiles with nvrtc and nvvm and links with nvJitLink, using one
package's answers. The files are real, except for the driver. A toolkit is made of the files of
wheels, laid out as NVIDIA's installer does it.
"""

import json
import os
import re
from pathlib import Path
from typing import Any

from machines import failure, run_on
from support import cases
from support.host import PROJECT, Host


def outcome(host: Host, case: Any, expected: dict[str, str], finder: str) -> str:
    names = *case.also, "nvrtc", "nvJitLink", "nvvm"
    done = run_on(host, PROJECT / "tests/support/work.py", finder, case.arch, *names)
    if done.returncode:
        return failure(done)
    used = json.loads(done.stdout)
    as_expected = all(
        re.search(expected[name], os.path.realpath(path)) for name, path in used.items()
    )
    return str(case.harm) if case.harm and not as_expected else "works"


def report(scratch: Path, rounds: int) -> None:
    print(f"{__doc__}\n\n| Machine | Ours | NVIDIA's |\n|---|---|---|")
    for name, case in cases.CASES.items():
        host = Host(scratch / name)
        host.ldconfig()
        expected = case(host)
        ours, theirs = (outcome(host, case, expected, finder) for finder in ("ours", "nvidia"))
        print(f"| {case.title} | {ours} | {theirs} |", flush=True)
