#!/usr/bin/env python3
"""Measures what a test driver itself costs: lit, rlit and a bare spawning loop, side by side.

    tools/benchmark.py --rlit target/release/rlit

Every run's verdicts are checked. The exit status is 1 if one is wrong, and does not
depend on speed. docs/performance.md describes the method.
"""

from __future__ import annotations

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import workloads

RESULT_LINE = re.compile(r"^([A-Z]+): bench :: (\S+) \(\d+ of \d+\)$", re.MULTILINE)
LISTED_LINE = re.compile(r"^()  bench :: (\S+)$", re.MULTILINE)


class WrongResult(Exception):
    """A program under measurement did not do the work."""


class MissingTool(Exception):
    """A row needs a program that this machine lacks."""


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mib: float

    def __str__(self) -> str:
        return f"{self.seconds:9.4f} s {self.cpu_seconds:9.4f} s CPU {self.peak_mib:7.1f} MiB"


@dataclass
class Contender:
    command: list[str | Path]
    runs: int
    # Says what is wrong with the output, if anything.
    check: Callable[[str], str | None] = lambda _output: None
    # Removed before each run, so that none profits from the one before.
    stale: Path | None = None


def judge(label: str, ratio: float, *, least: float = 0, most: float = float("inf")) -> None:
    target = f"at least {least}" if least else f"at most {most}"
    verdict = "met" if least <= ratio <= most else "MISSED"
    print(f"  => {label} = {ratio:.2f} (target {target}: {verdict})", flush=True)


class Benchmark:
    """Each public method is a row."""

    def __init__(self, options: argparse.Namespace, root: Path) -> None:
        self.options = options
        self.root = root
        self.toml = not options.python_config
        self.floor = root / "floor"
        source = Path(__file__).with_name("floor.c")
        subprocess.run(["cc", "-O2", "-pthread", source, "-o", self.floor], check=True)
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("LIT_", "RLIT_"))}
        self.env["RLIT_PYTHON"] = self._tool(options.lit)
        if filecheck := shutil.which(options.filecheck):
            # Under this name and on the path, for lit's tests.
            (root / "bin").mkdir()
            (root / "bin/FileCheck").symlink_to(os.path.abspath(filecheck))
            self.env["PATH"] = f"{root / 'bin'}{os.pathsep}{self.env['PATH']}"

    @staticmethod
    def _tool(name: str) -> str:
        if path := shutil.which(name):
            return os.path.abspath(path)
        raise MissingTool(f"{name} not found")

    def _count(self, full: int) -> int:
        return max(1, round(full * float(self.options.scale)))

    def _once(self, name: str, contender: Contender) -> Cost:
        figures, output = self.root / "figures", self.root / "output"
        if contender.stale:
            contender.stale.unlink(missing_ok=True)
        with output.open("wb") as sink:
            status = subprocess.call(
                [self.floor, "measure", figures, *contender.command],
                stdin=subprocess.DEVNULL,
                stdout=sink,
                stderr=sink,
                env=self.env,
            )
        text = output.read_text(errors="replace")
        if fault := f"exit status {status}" if status else contender.check(text):
            raise WrongResult(f"{name}: {fault}\n{text[-2000:]}")
        seconds, cpu_seconds, peak_kib = map(float, figures.read_text().split())
        return Cost(seconds, cpu_seconds, peak_kib / 1024)

    def _race(self, title: str, **contenders: Contender) -> dict[str, Cost]:
        """Runs the contenders in turns, so that a slow spell hits all, and takes medians."""
        print(title, flush=True)
        rlit = self._tool(self.options.rlit)
        compared = [
            n for n, c in contenders.items() if self.options.baseline and c.command[0] == rlit
        ]
        for name in compared:
            command = [self._tool(self.options.baseline), *contenders[name].command[1:]]
            contenders[f"{name}0"] = replace(contenders[name], command=command)
        runs = {name: self.options.runs or each.runs for name, each in contenders.items()}
        samples: dict[str, list[Cost]] = {name: [] for name in contenders}
        for turn in range(max(runs.values())):
            for name, contender in contenders.items():
                if turn < runs[name]:
                    samples[name].append(self._once(name, contender))
        medians = {}
        for name, costs in samples.items():
            medians[name] = Cost(
                statistics.median(cost.seconds for cost in costs),
                statistics.median(cost.cpu_seconds for cost in costs),
                max(cost.peak_mib for cost in costs),
            )
            print(f"  {name:6}{medians[name]}  ({len(costs)} runs)")
        for name in compared:
            ratio = medians[name].seconds / medians[f"{name}0"].seconds
            judge(f"{name} / baseline", ratio, most=1.05)
        return medians

    def _driver(self, name: str, tests: list[Path], code: str, runs: int) -> Contender:
        """lit or rlit on a suite whose tests must all give `code`; with no code it only lists."""
        suite = tests[0].parents[1]
        expected = sorted((code, f"{test.parent.name}/{test.name}") for test in tests)
        line = RESULT_LINE if code else LISTED_LINE

        def check(output: str) -> str | None:
            right = sorted(line.findall(output)) == expected
            return None if right else f"expected {len(tests)} tests {code or 'listed'}"

        command: list[str | Path] = [self._tool(getattr(self.options, name)), suite]
        command += [f"-j{self.options.jobs}"] if code else ["--show-tests"]
        return Contender(command, runs, check, suite / ".lit_test_times.txt")

    def _spawner(self, commands: list[list[str]], runs: int) -> Contender:
        listing = self.root / "commands"
        listing.write_text("".join("\t".join(words) + "\n" for words in commands))
        return Contender([self.floor, "spawn", str(self.options.jobs), listing], runs)

    def _suite(self, name: str, full: int, text: Callable[[int], str]) -> list[Path]:
        return workloads.write_suite(self.root / name, self._count(full), text, toml=self.toml)

    @cached_property
    def _unsupported_tests(self) -> list[Path]:
        return self._suite("unsupported", 50_000, lambda _: workloads.UNSUPPORTED_TEST)

    @cached_property
    def _unsupported_costs(self) -> dict[str, Cost]:
        tests = self._unsupported_tests
        return self._race(
            f"{len(tests):,} unsupported tests",
            lit=self._driver("lit", tests, "UNSUPPORTED", 1),
            rlit=self._driver("rlit", tests, "UNSUPPORTED", 5),
        )

    def trivial(self) -> None:
        true = self._tool("true")
        tests = self._suite("trivial", 2000, lambda _: f"RUN: {true}\n")
        costs = self._race(
            f"{len(tests):,} tests of one trivial external command",
            lit=self._driver("lit", tests, "PASS", 1),
            rlit=self._driver("rlit", tests, "PASS", 21),
            floor=self._spawner([[true]] * len(tests), 21),
        )
        print(f"  => lit / floor = {costs['lit'].seconds / costs['floor'].seconds:.2f}")
        judge("rlit / floor", costs["rlit"].seconds / costs["floor"].seconds, most=1.15)

    def checks(self) -> None:
        self._tool(self.options.filecheck)
        tests = self._suite("checks", 2000, workloads.regex_checks_test)
        costs = self._race(
            f"{len(tests):,} tests of FileCheck with 20 regex checks",
            lit=self._driver("lit", tests, "PASS", 1),
            rlit=self._driver("rlit", tests, "PASS", 5),
        )
        judge("lit / rlit", costs["lit"].seconds / costs["rlit"].seconds, least=25)

    def opt(self) -> None:
        opt = self._tool(self.options.opt)
        self._tool(self.options.filecheck)
        config = workloads.tool_substitutions(opt)
        tests = workloads.write_suite(
            self.root / "opt", self._count(1000), workloads.opt_test, toml=False, config=config
        )
        alone = [[opt, "-S", "-passes=instcombine", str(test)] for test in tests]
        costs = self._race(
            f"{len(tests):,} tests of opt | FileCheck, Python config with 100 regex substitutions",
            lit=self._driver("lit", tests, "PASS", 1),
            rlit=self._driver("rlit", tests, "PASS", 7),
            floor=self._spawner(alone, 7),
        )
        print(f"  => lit / opt alone = {costs['lit'].seconds / costs['floor'].seconds:.2f}")
        judge("rlit / opt alone", costs["rlit"].seconds / costs["floor"].seconds, most=1.05)

    def listing(self) -> None:
        tests = self._unsupported_tests
        costs = self._race(
            f"listing {len(tests):,} tests",
            lit=self._driver("lit", tests, "", 3),
            rlit=self._driver("rlit", tests, "", 5),
        )
        judge("lit / rlit", costs["lit"].seconds / costs["rlit"].seconds, least=10)

    def unsupported(self) -> None:
        costs = self._unsupported_costs
        judge("lit / rlit", costs["lit"].seconds / costs["rlit"].seconds, least=40)

    def startup(self) -> None:
        true = self._tool("true")
        tests = workloads.write_suite(self.root / "one", 1, lambda _: f"RUN: {true}\n", toml=True)
        costs = self._race(
            "one test under lit.cfg.toml, start to exit",
            lit=self._driver("lit", tests, "PASS", 11),
            rlit=self._driver("rlit", tests, "PASS", 21),
        )
        judge("lit / rlit", costs["lit"].seconds / costs["rlit"].seconds, least=30)

    def filecheck(self) -> None:
        llvm, rlit = self._tool(self.options.filecheck), self._tool(self.options.rlit)
        checks = self._count(10_000)
        for kind in ("regex", "captures", "dag", "literal"):
            check, text = workloads.write_filecheck_pair(self.root, kind, checks)
            arguments: list[str | Path] = [check, "--input-file", text]
            costs = self._race(
                f"FileCheck alone, {checks * 10:,} lines and {checks:,} checks: {kind}",
                llvm=Contender([llvm, *arguments], 1 if kind == "dag" else 3),
                rlit=Contender([rlit, "--tool", "FileCheck", *arguments], 5),
            )
            ratio = costs["llvm"].seconds / costs["rlit"].seconds
            judge("LLVM / rlit", ratio, least=1 if kind == "literal" else 5)

    def scaling(self) -> None:
        lit = self._unsupported_costs["lit"]
        small, large = (
            workloads.write_suite(
                self.root / f"scaling{full}",
                self._count(full),
                lambda _: workloads.UNSUPPORTED_TEST,
                toml=self.toml,
                link=True,
            )
            for full in (50_000, 500_000)
        )
        costs = self._race(
            f"rlit on {len(small):,} and on {len(large):,} unsupported tests",
            small=self._driver("rlit", small, "UNSUPPORTED", 3),
            large=self._driver("rlit", large, "UNSUPPORTED", 3),
        )
        judge("time, large / small", costs["large"].seconds / costs["small"].seconds, most=12)
        judge("memory, large / small", costs["large"].peak_mib / costs["small"].peak_mib, most=12)
        judge("memory, small / lit", costs["small"].peak_mib / lit.peak_mib, most=0.25)


ROWS = [name for name in vars(Benchmark) if not name.startswith("_")]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}")
    for flag, names in (
        ("--lit", ["lit"]),
        ("--rlit", ["rlit"]),
        ("--filecheck", ["FileCheck", "FileCheck-19"]),
        ("--opt", ["opt", "opt-19"]),
    ):
        default = next(filter(shutil.which, names), names[0])
        parser.add_argument(flag, default=default, metavar="PROGRAM", help=f"default: {default}")
    parser.add_argument("--baseline", metavar="PROGRAM", help="another rlit to compare with")
    parser.add_argument("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--scale", type=float, default=1, help="multiplies every workload's size")
    parser.add_argument("--runs", type=int, help="runs of each program (default: 1 to 21, by cost)")
    parser.add_argument(
        "--python-config", action="store_true", help="give rlit lit's config instead of a TOML one"
    )
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the workloads in a new DIR")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    return options


def main() -> int:
    options = parse_arguments()
    with tempfile.TemporaryDirectory(prefix="rlit-benchmark-") as scratch:
        try:
            if options.keep:
                options.keep.mkdir(parents=True)
            benchmark = Benchmark(options, (options.keep or Path(scratch)).resolve())
            print(f"-j{options.jobs}; median seconds; peak memory of the largest process")
            for row in options.rows or ROWS:
                try:
                    getattr(benchmark, row)()
                except MissingTool as error:
                    print(f"{row}: not measured: {error}")
        except (WrongResult, MissingTool, OSError) as error:
            print(f"error: {error}", file=sys.stderr)
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
