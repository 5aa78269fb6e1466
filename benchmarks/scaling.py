"""How the time grows with the machine."""

from functools import partial
from pathlib import Path

from speed import OURS
from support.host import Host, crowd
from timing import installed, medians, printed

SHOW = (
    "import contextlib, io\nwith contextlib.redirect_stdout(io.StringIO()): main(['show', '--all'])"
)


def report(scratch: Path, rounds: int) -> None:
    python = installed(scratch / "env")
    samplers = {}
    for size in 1, 10:
        host = Host(scratch / str(size))
        crowd(host, size)
        variables = {**host.environ, "PYTHONPATH": ":".join(host.path)}
        samplers[f"loads {size}"] = partial(printed, python, OURS, **variables)
        samplers[f"show {size}"] = partial(
            printed, python, SHOW, "from cuda_pathfinder._tool.cli import main", **variables
        )
    ms = medians(samplers, min(rounds, 21))
    print(
        "| Measure | 300 distributions, 20 entries, 2 toolkits | Ten times that | Growth |\n"
        "|---|---|---|---|"
    )
    for key, measure in ("loads", "Import and three loads"), ("show", "`show --all`"):
        small, large = ms[f"{key} 1"], ms[f"{key} 10"]
        print(f"| {measure} | {small:.1f} ms | {large:.1f} ms | {large / small:.1f} |")
