#!/usr/bin/env python3
"""Runs a library of 25,000 GoogleTest cases on an NVIDIA card under rlit, and checks its targets.

Most cases take a few KiB and well under a millisecond. One in a thousand holds 10% to 60% of the
card. The suite has no rules, so rlit has to learn which those are. docs/performance.md has the
figures. The exit status is 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from gpu_benchmark import add_programs, print_targets, run_logged, tally, work_folder

SOURCE = Path(__file__).resolve().with_suffix(".cu")
SCENARIOS = ["plain", "learn", "crashes"]
CONFIG = """name = "library"
[googletest]
suffix = "Tests"
[backends.{backend}]
[env]
CASES = "{cases}"
"""
# Each crash costs a new process, and fewer hardware queues make that cheaper. The library has one
# stream, so they cannot hide a missing wait.
CRASH_SETTINGS = 'CRASHES = "1"\nCUDA_DEVICE_MAX_CONNECTIONS = "1"\n'


@dataclass
class Run:
    # By the number of the case.
    verdicts: dict[int, str]
    reruns: int
    seconds: float

    def failed(self) -> set[int]:
        return {case for case, code in self.verdicts.items() if code not in ("PASS", "FLAKYPASS")}


class Benchmark:
    def __init__(self, options: argparse.Namespace, work: Path) -> None:
        self.options = options
        self.work = work
        self.targets: list[tuple[bool, str]] = []
        self.plain_seconds: float | None = None
        self.program: Path = options.program or self.build()
        print("| run | seconds | reruns | verdicts |\n|---|---|---|---|", flush=True)

    def build(self) -> Path:
        program = self.work / "LibraryTests"
        command = [self.options.nvcc, "-std=c++17", "-O1", "-arch=native", str(SOURCE)]
        command += [*self.options.gtest_flags.split(), "-lgtest", "-o", str(program)]
        subprocess.check_call(command)
        return program

    def suite(self, settings: str = "") -> Path:
        """Every scenario uses the same folder, so that later ones have the history of earlier."""
        folder = self.work / "suite"
        folder.mkdir(exist_ok=True)
        shutil.copy(self.program, folder / "LibraryTests")
        config = CONFIG.format(backend=self.options.backend, cases=self.options.cases)
        (folder / "lit.cfg.toml").write_text(config + settings)
        return folder

    def rlit(self, label: str, folder: Path) -> Run:
        command = [self.options.rlit, f"-j{self.options.jobs}", "-v", "."]
        seconds, text = run_logged(command, folder, self.work, label)
        lines = re.findall(r"(?m)^(\w+): library :: \S+/case(\d+) (.*)$", text)
        verdicts = {int(case): code for code, case, _ in lines}
        if len(lines) != self.options.cases or len(verdicts) != len(lines):
            sys.exit(f"{label} gave {len(lines)} verdicts of {self.options.cases}:\n{text[-4000:]}")
        run = Run(verdicts, sum(rest.endswith("attempts)") for _, _, rest in lines), seconds)
        summary = tally(verdicts.values())
        print(f"| {label} | {seconds:.1f} | {run.reruns} | {summary} |", flush=True)
        return run

    def plain(self) -> None:
        seconds, text = run_logged([str(self.program)], self.work, self.work, "plain")
        self.plain_seconds = seconds
        print(
            f"| the program alone | {seconds:.1f} | | {text.count('[       OK ]')} OK |", flush=True
        )

    def learn(self) -> None:
        folder = self.suite()
        first, second = (self.rlit(f"rlit, run {number}", folder) for number in (1, 2))
        self.targets.append((not first.failed(), "no false failure on the first run"))
        clean = not second.failed() and second.reruns == 0
        self.targets.append((clean, "no false failure and no rerun on the second run"))
        if self.plain_seconds:
            for name, run in [("first", first), ("second", second)]:
                ratio = run.seconds / self.plain_seconds
                self.targets.append((ratio <= 1, f"{name} run no slower than alone ({ratio:.2f})"))

    def crashes(self) -> None:
        run = self.rlit("rlit, 1% crash", self.suite(CRASH_SETTINGS))
        crashing = set(range(37, self.options.cases, 100))
        exact = run.failed() == crashing and {run.verdicts[case] for case in crashing} == {"FAIL"}
        self.targets.append((exact, "exactly the cases that crash fail"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=SCENARIOS)
    parser.add_argument("--cases", type=int, default=25_000)
    parser.add_argument("-j", "--jobs", type=int, default=16)
    parser.add_argument("--work", type=Path, help="keep the suite and logs in this folder")
    parser.add_argument("--gtest-flags", default="", help="-I and -L flags that find GoogleTest")
    parser.add_argument(
        "--program", type=lambda text: Path(text).resolve(), help="the library, already built"
    )
    parser.add_argument("--backend", default="cuda", help="the backend that --program is built for")
    add_programs(parser, "rlit", "nvcc")
    options = parser.parse_args()
    # The program reads this when it runs alone; under rlit the config sets it.
    os.environ["CASES"] = str(options.cases)
    with work_folder(options.work) as work:
        shutil.rmtree(work / "suite", ignore_errors=True)
        benchmark = Benchmark(options, work)
        plays = [benchmark.plain, benchmark.learn, benchmark.crashes]
        for scenario in options.only:
            plays[SCENARIOS.index(scenario)]()
    return print_targets(benchmark.targets)


if __name__ == "__main__":
    sys.exit(main())
