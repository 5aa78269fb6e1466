"""How long `doctor --fix` takes to save an environment with torch, and to restore it."""

import shutil
import statistics
import time
from contextlib import closing
from pathlib import Path

from support import real

from cuda_pathfinder._tool.cli.other_environment import OtherEnvironment
from cuda_pathfinder._tool.fix.fixes import Fix, Wanted
from cuda_pathfinder._tool.fix.transaction import open_transaction

PLAN = [Fix("install", (Wanted("torch"),))]


def report(scratch: Path, rounds: int) -> None:
    prefix = real.new_venv(scratch / "env", "torch==2.16.0", "numpy")
    site = real.site_of(prefix)
    sizes = [path.stat().st_size for path in site.rglob("*") if path.is_file()]
    with closing(OtherEnvironment(str(prefix), None)) as environment:
        target = environment.target()
    saves, restores = [], []
    for _ in range(min(rounds, 5)):
        with open_transaction(target, lambda message: None) as transaction:
            start = time.perf_counter()
            transaction.save(target, PLAN)
            saves.append(time.perf_counter() - start)
            for name in "torch", "nvidia":  # the worst that a fix does: nearly all is replaced
                shutil.rmtree(site / name)
            start = time.perf_counter()
        restores.append(time.perf_counter() - start)
    print("| Environment | Save | Restore, check and clean up |\n|---|---|---|")
    print(
        f"| torch: {len(sizes):,} files, {sum(sizes) / 1e9:.1f} GB "
        f"| {statistics.median(saves):.2f} s | {statistics.median(restores):.2f} s |"
    )
