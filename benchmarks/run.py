"""This package beside NVIDIA's.

python benchmarks/run.py [--rounds N] [PART...]

It needs the `test` extra. `correctness`, `rescues` and `unlisted` also need micromamba, gcc and
`unshare`.
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

import correctness
import doctor
import hooks
import locks
import outside
import programs
import rescues
import scaling
import speed
import undo
import unlisted

PARTS = {
    "speed": speed.report,
    "programs": programs.report,
    "without-cuda": programs.report_without_cuda,
    "hooks": hooks.report,
    "doctor": doctor.report,
    "locks": locks.report,
    "large-lock": locks.report_speed,
    "outside": outside.report,
    "undo": undo.report,
    "scaling": scaling.report,
    "correctness": correctness.report,
    "rescues": rescues.report,
    "unlisted": unlisted.report,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rounds", type=int, default=101, help="fresh processes for each figure (default: 101)"
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"some of: {', '.join(PARTS)}")
    options = parser.parse_args()
    if options.rounds < 1 or set(options.parts) - set(PARTS):
        parser.error(f"use at least one round, and parts out of {', '.join(PARTS)}")
    for part in options.parts or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[part](Path(scratch).resolve(), options.rounds)
        print()
