#!/usr/bin/env python3
"""Runs the memory mix on an NVIDIA card under rlit, lit and CTest, and checks rlit's targets.

The mix is 64 tests in a fixed shuffled order. Each allocates its size, fills it, holds it and
verifies it; one is larger than the card. docs/performance.md describes it and has the figures.
The exit status is 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import json
import random
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from gpu_benchmark import add_programs, print_targets, run_logged, tally, work_folder

SOURCE = Path(__file__).resolve().with_suffix(".cu")
# How many tests take how many MiB on an H200. Other cards get the same shares.
MIX = [(32, 256), (16, 8 << 10), (10, 24 << 10), (5, 48 << 10), (1, 200 << 10)]
H200_MIB = 143_155
# What CTest is told to add to each size, for the test's context.
CONTEXT_MIB = 600
SCENARIOS = ["prebuilt", "compiled", "undeclared", "python", "occupied", "two", "tree", "auto"]


@dataclass
class Run:
    scenario: str
    label: str
    seconds: float
    # By test name, with the oversize test taken out.
    verdicts: dict[str, str]
    oversize: str
    reruns: int

    def count(self, *codes: str) -> int:
        return sum(code in codes for code in self.verdicts.values())

    @property
    def false_failures(self) -> int:
        return len(self.verdicts) - self.count("PASS", "FLAKYPASS", "SKIPPED")

    @property
    def clean(self) -> bool:
        return self.count("PASS") == len(self.verdicts) and self.reruns == 0

    def row(self) -> str:
        others = tally(self.verdicts.values())
        cells = [self.scenario, self.label, f"{self.seconds:.1f}", self.false_failures, self.reruns]
        return "| " + " | ".join(map(str, [*cells, self.oversize, others])) + " |"


class Benchmark:
    def __init__(self, options: argparse.Namespace, work: Path) -> None:
        self.options = options
        self.work = work
        self.runs: list[Run] = []
        self.targets: list[tuple[bool, str]] = []
        shown = [options.rlit, "--show-devices", "--json", "--backend", "cuda"]
        cards = json.loads(subprocess.check_output(shown, cwd=work))["devices"]
        if len(cards) != 1:
            sys.exit(f"found {len(cards)} CUDA cards; choose one with CUDA_VISIBLE_DEVICES")
        self.total = int(cards[0]["total_bytes"]) >> 20
        self.build = [options.nvcc, f"-arch={cards[0]['arch']}", str(SOURCE), "-o"]
        self.program = work / "memory_mix"
        subprocess.check_call([*self.build, str(self.program)])
        sizes = [mib * self.total // H200_MIB for count, mib in MIX for _ in range(count)]
        random.Random(1).shuffle(sizes)
        self.sizes = {f"t{number:02}": mib for number, mib in enumerate(sizes)}
        print(f"{cards[0]['name']}, {self.total} MiB, -j{options.jobs}", flush=True)

    def folder(self, name: str) -> Path:
        folder = self.work / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        return folder

    def write_tests(self, name: str, compiled: bool, prefix: str, declared: bool) -> Path:
        folder = self.folder(name)
        for test, mib in self.sizes.items():
            lines = [f"REQUIRES: gpu-mem>={mib}MiB"] if declared else []
            if compiled:
                lines.append(f"RUN: {shlex.join(self.build)} %t")
            program = "%t" if compiled else shlex.quote(str(self.program))
            lines.append(f"RUN: {prefix}{program} {mib << 20} {self.options.hold}\n")
            (folder / f"{test}.test").write_text("\n".join(lines))
        return folder

    def rlit_suite(self, name: str, compiled: bool = False, declared: bool = True) -> Path:
        folder = self.write_tests(name, compiled, "%{run} ", declared)
        config = 'name = "mix"\nsuffixes = [".test"]\n[backends.cuda]\n'
        (folder / "lit.cfg.toml").write_text(config)
        return folder

    def lit_suite(self, name: str, compiled: bool = False) -> Path:
        folder = self.write_tests(name, compiled, "", declared=False)
        (folder / "lit.cfg.py").write_text(
            "import lit.formats\n"
            'config.name = "mix"\n'
            'config.suffixes = [".test"]\n'
            "config.test_format = lit.formats.ShTest()\n"
            "config.environment.update(os.environ)\n"
        )
        return folder

    def ctest_suite(self, name: str, compiled: bool, declared: bool = True) -> Path:
        folder = self.folder(name)
        card = {"id": "0", "slots": self.total}
        resources = {"version": {"major": 1, "minor": 0}, "local": [{"gpus": [card]}]}
        (folder / "resources.json").write_text(json.dumps(resources))
        lines = []
        for test, mib in self.sizes.items():
            program = str(folder / test if compiled else self.program)
            command = shlex.join([program, str(mib << 20), str(self.options.hold)])
            if compiled:
                command = f"{shlex.join([*self.build, program])} && {command}"
            groups = f'RESOURCE_GROUPS "gpus:{mib + CONTEXT_MIB}"'
            lines.append(f"add_test({test} sh -c [==[{command}]==])\n")
            if declared:
                lines.append(f"set_tests_properties({test} PROPERTIES {groups})\n")
        (folder / "CTestTestfile.cmake").write_text("".join(lines))
        return folder

    def measure(self, scenario: str, label: str, folder: Path, command: list[str]) -> Run:
        # A -j of the command's own comes later, and so it wins.
        command = [command[0], f"-j{self.options.jobs}", *command[1:]]
        seconds, text = run_logged(command, folder, self.work, f"{scenario}-{label}")
        verdicts = {test: code for code, test in re.findall(r"(?m)^(\w+): \w+ :: (t\d+)", text)}
        for test, result in re.findall(r"Test +#\d+: (t\d+) \.+[* ]*(\w+(?: Run)?)", text):
            verdicts[test] = {"Passed": "PASS", "Failed": "FAIL"}.get(result, result.upper())
        if verdicts.keys() != self.sizes.keys():
            sys.exit(f"{label} gave {len(verdicts)} verdicts of {len(self.sizes)}:\n{text}")
        oversize = verdicts.pop(max(self.sizes, key=self.sizes.__getitem__))
        reruns = len(re.findall(r"(?m)^\w+: \w+ :: .* attempts\)$", text))
        run = Run(scenario, label, seconds, verdicts, oversize, reruns)
        self.runs.append(run)
        print(run.row(), flush=True)
        return run

    def rlit(self, scenario: str, label: str, folder: Path, *flags: str) -> Run:
        report = self.work / f"{scenario}-{label.split()[-1]}.json"
        command = [self.options.rlit, "-v", "-o", str(report), *flags, "."]
        return self.measure(scenario, label, folder, command)

    def expect(self, scenario: str, met: bool, target: str) -> None:
        self.targets.append((met, f"{scenario}: {target}"))

    def race(self, scenario: str) -> None:
        """All three drivers, taking turns so that a drift in the machine touches each alike."""
        compiled = scenario == "compiled"
        ours_in = self.rlit_suite("rlit", compiled)
        lit_in = self.lit_suite("lit", compiled)
        ctest_in = self.ctest_suite("ctest", compiled)
        resources = [self.options.ctest, "--resource-spec-file", "resources.json"]
        ours, lit, ctest = [], [], []
        for turn in range(1, max(self.options.runs, self.options.peer_runs) + 1):
            if turn <= self.options.peer_runs:
                command = [self.options.lit, "-v", "."]
                lit.append(self.measure(scenario, f"lit, run {turn}", lit_in, command))
                ctest.append(self.measure(scenario, f"CTest, run {turn}", ctest_in, resources))
            if turn <= self.options.runs:
                ours.append(self.rlit(scenario, f"rlit, run {turn}", ours_in))
        self.expect(scenario, all(run.clean for run in ours), "no false failure and no rerun")
        unsupported = all(run.oversize == "UNSUPPORTED" for run in ours)
        self.expect(scenario, unsupported, "the oversize test is UNSUPPORTED")
        if not lit:
            return
        first = ours[0].seconds / lit[0].seconds
        self.expect(scenario, first <= 1.10, f"first run within 1.10 of lit's ({first:.2f})")
        for name, peer in [("lit", lit), ("CTest", ctest)] if ours[1:] else []:
            ratio = max(run.seconds for run in ours[1:]) / min(run.seconds for run in peer)
            self.expect(scenario, ratio < 1, f"later runs beat {name}'s best ({ratio:.2f})")

    def learn(self, scenario: str) -> None:
        if scenario == "python":
            folder, flags = self.lit_suite("python"), ["--backend", "cuda"]
        else:
            folder, flags = self.rlit_suite("undeclared", declared=False), []
        turns = range(1, self.options.runs + 1)
        first, *later = [self.rlit(scenario, f"rlit, run {n}", folder, *flags) for n in turns]
        passed = first.count("PASS", "FLAKYPASS") == len(first.verdicts)
        self.expect(scenario, passed, "no false failure on the first run")
        if later:
            self.expect(scenario, all(run.clean for run in later), "no rerun after the first run")

    def occupied(self, scenario: str) -> None:
        held = self.total * 7 // 8
        command = [str(self.program), str(held << 20), "600"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as other:
            try:
                if other.stdout is None or not other.stdout.readline():
                    sys.exit("the other program got no memory")
                run = self.rlit(scenario, "rlit", self.rlit_suite("rlit"), "--device-wait=5")
            finally:
                other.kill()
        fits = {test: self.sizes[test] < self.total - held for test in run.verdicts}
        right = {test: "PASS" if fit else "SKIPPED" for test, fit in fits.items()}
        self.expect(scenario, run.verdicts == right, "what fits passes, and the rest is SKIPPED")

    def two(self, scenario: str) -> None:
        def one(name: str) -> Run:
            return self.rlit(scenario, f"rlit, process {name}", self.rlit_suite(name))

        with ThreadPoolExecutor() as pool:
            clean = all(run.clean for run in list(pool.map(one, "AB")))
        self.expect(scenario, clean, "no false failure and no rerun")

    def tree(self, scenario: str) -> None:
        """rlit on a CTest tree that declares nothing, against the two safe ways to use CTest."""
        plain = self.ctest_suite("tree", compiled=False, declared=False)
        turns = range(1, self.options.runs + 1)
        first, *later = [self.rlit(scenario, f"rlit, run {n}", plain) for n in turns]
        passed = all(run.count("PASS", "FLAKYPASS") == len(run.verdicts) for run in [first, *later])
        self.expect(scenario, passed, "no false failure and no skip")
        self.expect(scenario, first.oversize == "FAIL", "the oversize test fails")
        if not later or not self.options.peer_runs:
            return
        declared = self.ctest_suite("ctest", compiled=False)
        command = [self.options.ctest, "--resource-spec-file", "resources.json"]
        by_hand = [
            self.measure(scenario, f"CTest with a resource file, run {turn}", declared, command)
            for turn in range(1, self.options.peer_runs + 1)
        ]
        ratio = later[0].seconds / min(run.seconds for run in by_hand)
        self.expect(scenario, ratio <= 1, f"run 2 is no slower than CTest's best ({ratio:.2f})")
        serial = self.measure(scenario, "CTest, serial", plain, [self.options.ctest, "-j1"])
        gain = serial.seconds / later[0].seconds
        self.expect(scenario, gain >= 4, f"run 2 is 4 times faster than serial CTest ({gain:.2f})")

    def auto(self, scenario: str) -> None:
        """`-j auto` on a CTest tree that declares nothing. Its first run is serial."""
        tree = self.ctest_suite("auto", compiled=False, declared=False)
        serial = self.measure(scenario, "CTest, serial", tree, [self.options.ctest, "-j1"])
        runs = [self.rlit(scenario, f"rlit, run {n}", tree, "-j", "auto") for n in (1, 2)]
        same = all((r.verdicts, r.oversize) == (serial.verdicts, serial.oversize) for r in runs)
        self.expect(scenario, same, "the verdicts are the serial ones")
        gain = serial.seconds / runs[1].seconds
        self.expect(scenario, gain >= 4, f"run 2 is 4 times faster than serial CTest ({gain:.2f})")

    def play(self, scenario: str) -> None:
        plays = [self.race, self.race, self.learn, self.learn, self.occupied, self.two, self.tree]
        [*plays, self.auto][SCENARIOS.index(scenario)](scenario)

    def print_runs(self) -> None:
        print("\n| scenario | driver | seconds | false failures | reruns | oversize | the rest |")
        print("|---" * 7 + "|")
        for run in sorted(self.runs, key=lambda run: (SCENARIOS.index(run.scenario), run.label)):
            print(run.row())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=SCENARIOS)
    parser.add_argument("--runs", type=int, default=3, help="runs of rlit in each suite")
    parser.add_argument("--peer-runs", type=int, default=2, help="runs of lit and of CTest")
    parser.add_argument("-j", "--jobs", type=int, default=16)
    parser.add_argument("--hold", type=float, default=1.0, help="seconds that a test holds memory")
    parser.add_argument("--work", type=Path, help="keep the suites and logs in this folder")
    add_programs(parser, "rlit", "lit", "ctest", "nvcc")
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    with work_folder(options.work) as work:
        benchmark = Benchmark(options, work)
        for scenario in options.only:
            benchmark.play(scenario)
    benchmark.print_runs()
    return print_targets(benchmark.targets)


if __name__ == "__main__":
    sys.exit(main())
