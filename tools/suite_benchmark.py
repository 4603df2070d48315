#!/usr/bin/env python3
"""Runs any lit suite under lit, rlit and `rlit --no-warm`, and compares their times and verdicts. Needs Linux.

Each run is a first one: the test times and the history in the suite's exec root are deleted before it.

    tools/suite_benchmark.py --rlit target/release/rlit --lit build/bin/llvm-lit --exec-root build/test \\
        -- -j2 build/test/Transforms/InstCombine
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

DRIVERS = ("lit", "rlit", "no-warm")
SAMPLE_SECONDS = 0.02


@dataclass
class Run:
    wall: float
    cpu: float
    peak_mib: float
    verdicts: dict[str, str]


def shared_size_kib(pid: str) -> int:
    """The proportional set size of a process and all below it, which counts each shared page once."""
    try:
        rows = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        tasks = Path(f"/proc/{pid}/task").iterdir()
        children = [child for task in tasks for child in (task / "children").read_text().split()]
    except OSError:
        return 0
    own = sum(int(row.split()[1]) for row in rows if row.startswith("Pss:"))
    return own + sum(shared_size_kib(child) for child in children)


def read_verdicts(path: Path) -> dict[str, str]:
    tests = json.loads(path.read_text())["tests"]
    return {test["name"]: test["code"] for test in tests if test["code"] != "EXCLUDED"}


def run(command: list[str], results: Path, options: argparse.Namespace) -> Run:
    for root in options.exec_root:
        for name in (".lit_test_times.txt", ".rlit_history.json"):
            (root / name).unlink(missing_ok=True)
    results.unlink(missing_ok=True)
    with tempfile.TemporaryFile("w+") as log:
        began, peak = time.monotonic(), 0
        process = subprocess.Popen(
            [*command, "-o", str(results), *options.arguments], stdout=log, stderr=log
        )
        while options.memory and not os.waitid(
            os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT
        ):
            peak = max(peak, shared_size_kib(str(process.pid)))
            time.sleep(SAMPLE_SECONDS)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        wall = time.monotonic() - began
        if not results.exists():
            log.seek(0)
            sys.exit(f"{command[0]} gave no results:\n{log.read()}")
    return Run(wall, usage.ru_utime + usage.ru_stime, peak / 1024, read_verdicts(results))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rlit", required=True)
    parser.add_argument("--lit", default="lit")
    parser.add_argument("--exec-root", type=Path, action="append", required=True)
    parser.add_argument(
        "--drivers", nargs="+", choices=DRIVERS, default=DRIVERS, help="the first is the peer"
    )
    parser.add_argument(
        "--memory", action="store_true", help="sample the memory of all processes, which costs time"
    )
    parser.add_argument(
        "--keep", type=Path, help="a folder for each driver's results, as DRIVER.json"
    )
    parser.add_argument(
        "--against", type=Path, help="kept results with which to compare the verdicts"
    )
    parser.add_argument("--title", default="")
    parser.add_argument("arguments", nargs="+", help="for every driver")
    return parser.parse_args()


def main() -> int:
    options = parse_arguments()
    commands = {
        "lit": [options.lit],
        "rlit": [options.rlit],
        "no-warm": [options.rlit, "--no-warm"],
    }
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        runs = {
            name: run(commands[name], folder / f"{name}.json", options) for name in options.drivers
        }
    peer = runs[options.drivers[0]]
    expected = read_verdicts(options.against) if options.against else peer.verdicts
    differences = 0
    for name, it in runs.items():
        tests = sorted(expected.keys() | it.verdicts.keys())
        differing = [test for test in tests if expected.get(test) != it.verdicts.get(test)]
        failed = sum(code == "FAIL" for code in it.verdicts.values())
        times = f"{it.wall:6.2f} s {peer.wall / it.wall:5.2f}x  CPU {it.cpu:6.2f} s {peer.cpu / it.cpu:5.2f}x"
        cost = f"peak {it.peak_mib:.0f} MiB" if options.memory else times
        counts = f"{len(it.verdicts):5} tests {failed:3} fail {len(differing):2} differ"
        print(f"{options.title:22} {name:8} {counts}  {cost}")
        for test in differing:
            print(f"    {test}: {it.verdicts.get(test)}, not {expected.get(test)}")
        differences += len(differing)
    return int(differences > 0)


if __name__ == "__main__":
    sys.exit(main())
