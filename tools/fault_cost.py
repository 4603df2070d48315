#!/usr/bin/env python3
"""Measures what one device fault costs a run, on the fake HIP runtime.

It fails if that is over 1.3 times a clean run. docs/performance.md has the figure.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from gpu_benchmark import add_programs, tally, work_folder

FAKE = Path(__file__).resolve().parent.parent / "tests/fake-hip"
MOST = 1.3


def build_runtime(folder: Path) -> dict[str, str]:
    """Builds the runtime with one card, and returns the environment that uses it."""
    library = folder / "libamdhip64.so"
    flags = [
        "-shared",
        "-fPIC",
        "-fvisibility=hidden",
        "-DROCM=5",
        "-DSPARSE",
        "-Wl,-soname,libamdhip64.so",
    ]
    subprocess.run(
        ["cc", *flags, "runtime.c", "cards.c", "-ldl", "-o", library], cwd=FAKE, check=True
    )
    subprocess.run(["cc", "hold.c", library, "-o", folder / "hold"], cwd=FAKE, check=True)
    (folder / "kfd/proc").mkdir(parents=True)
    (folder / "cards").write_text(f"gfx90a {64 << 30} 0 0 0\n")
    ours = {
        "LD_LIBRARY_PATH": folder,
        "RLIT_KFD_ROOT": folder / "kfd",
        "RLIT_LEASE_DIR": folder / "leases",
    }
    return {
        **os.environ,
        **{name: str(path) for name, path in ours.items()},
        "PATH": f"{folder}:{os.environ['PATH']}",
    }


def run(args: argparse.Namespace, env: dict[str, str], with_fault: bool) -> float:
    with tempfile.TemporaryDirectory() as name:
        suite = Path(name)
        (suite / "lit.cfg.toml").write_text('name = "s"\nsuffixes = [".test"]\n[backends.hip]\n')
        for number in range(args.tests):
            fault = (
                f"{args.seconds / 2} crash"
                if with_fault and number == args.tests // 2
                else args.seconds
            )
            (suite / f"{number:04}.test").write_text(
                f"REQUIRES: gpu-mem>=1GiB\nRUN: %{{run}} hold 1G {fault}\n"
            )
        command = [args.rlit, name, f"-j{args.workers}", "-o", f"{name}/results.json"]
        subprocess.run(command, env=env, capture_output=True, check=False)
        results = json.loads((suite / "results.json").read_text())
    codes = Counter(test["code"] for test in results["tests"])
    print(f"{results['elapsed']:.2f} s: {tally(codes.elements())}", flush=True)
    if codes["FAIL"] != with_fault or codes["PASS"] + codes["FLAKYPASS"] != args.tests - with_fault:
        sys.exit("those verdicts are wrong")
    return float(results["elapsed"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_programs(parser, "rlit")
    parser.add_argument("--tests", type=int, default=200)
    parser.add_argument("--workers", type=int, default=8)
    parser.add_argument(
        "--seconds", type=float, default=0.5, help="how long each test holds its card"
    )
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with work_folder(None) as work:
        env = build_runtime(work)
        ratio = statistics.median(
            run(args, env, True) / run(args, env, False) for _ in range(args.rounds)
        )
    print(f"a run with one fault takes {ratio:.2f} times as long as a clean one")
    return 0 if ratio <= MOST else 1


if __name__ == "__main__":
    sys.exit(main())
