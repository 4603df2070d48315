#!/usr/bin/env python3
"""Runs a suite under lit and under rlit, and lists each test whose verdict differs.

    tools/differential.py -- build/test -j8 -D target=cpu

What follows `--` goes to both drivers. The exit status is 0 if they agree, 1 if they
differ, and 2 if there was nothing to compare.
"""

from __future__ import annotations

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

# lit leaves such tests out of its results file, so they equal a test that is absent.
UNREPORTED = {"EXCLUDED", "SKIPPED"}


class CannotCompare(Exception):
    """One side has no results."""


@dataclass
class Results:
    """What one driver said. A name has several codes if its test ran several times."""

    codes: dict[str, list[str]] = field(default_factory=dict)
    logs: dict[str, str] = field(default_factory=dict)
    status: int | None = None

    def verdict(self, name: str) -> str:
        codes = sorted(code for code in self.codes.get(name, []) if code not in UNREPORTED)
        return "+".join(codes) or "absent"


def load(path: Path) -> Results:
    """Reads a file written by `-o`."""
    results = Results()
    try:
        for test in json.loads(path.read_bytes())["tests"]:
            results.codes.setdefault(test["name"], []).append(test["code"])
            results.logs[test["name"]] = test.get("output") or ""
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise CannotCompare(f"{path} is not a results file: {error}") from error
    return results


def run(command: list[str], reset: str | None, output: Path) -> Results:
    """Runs one driver with `-o output`."""
    output.unlink(missing_ok=True)
    try:
        if reset:
            subprocess.run(reset, shell=True, check=True)
        done = subprocess.run(
            [*command, "-o", str(output)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
    except (OSError, subprocess.CalledProcessError) as error:
        raise CannotCompare(f"cannot run {shlex.join(command)}: {error}") from error
    if not output.exists():
        said = done.stdout.decode(errors="replace")[-4000:]
        raise CannotCompare(
            f"{shlex.join(command)} wrote no results (exit status {done.returncode}):\n{said}"
        )
    results = load(output)
    results.status = done.returncode
    return results


def report(lit: Results, rlit: Results, show_logs: bool) -> bool:
    """Prints the differences and a summary. Returns whether the two agree."""
    names = sorted(lit.codes.keys() | rlit.codes.keys())
    names = [name for name in names if {lit.verdict(name), rlit.verdict(name)} != {"absent"}]
    if not names:
        raise CannotCompare("neither driver ran a test")
    differing = [name for name in names if lit.verdict(name) != rlit.verdict(name)]
    for name in differing:
        print(f"{name}: lit {lit.verdict(name)}, rlit {rlit.verdict(name)}")
        for driver, results in (("lit", lit), ("rlit", rlit)):
            if show_logs and results.logs.get(name):
                print(f"--- {driver}\n{results.logs[name].rstrip()}")
    statuses_differ = None not in (lit.status, rlit.status) and lit.status != rlit.status
    if statuses_differ:
        print(f"exit status: lit {lit.status}, rlit {rlit.status}")
    counts = Counter(lit.verdict(name) for name in names)
    kinds = ", ".join(f"{count} {code}" for code, count in counts.most_common())
    print(f"{len(differing)} of {len(names)} verdicts differ (lit: {kinds})")
    return not differing and not statuses_differ


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for driver in ("lit", "rlit"):
        parser.add_argument(
            f"--{driver}",
            default=driver,
            metavar="COMMAND",
            help=f"how to start {driver}, with any flags for it alone (default: {driver})",
        )
        parser.add_argument(
            f"--{driver}-results",
            type=Path,
            metavar="FILE",
            help=f"take this `-o` file instead of running {driver}",
        )
    parser.add_argument(
        "--reset",
        metavar="COMMAND",
        help="a shell command to run before each driver, for tests that leave state behind",
    )
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep lit.json and rlit.json here")
    parser.add_argument("--logs", action="store_true", help="print both logs of a differing test")
    parser.add_argument("arguments", nargs="*", metavar="ARG", help="paths and flags for both")
    options = parser.parse_args()
    if not options.arguments and not (options.lit_results and options.rlit_results):
        parser.error("name a suite, or give both results files")
    return options


def main() -> int:
    options = parse_arguments()
    with tempfile.TemporaryDirectory() as scratch:
        folder: Path = (options.keep or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)

        def results(driver: str, command: str, saved: Path | None) -> Results:
            if saved:
                return load(saved)
            words = [*shlex.split(command), *options.arguments]
            return run(words, options.reset, folder / f"{driver}.json")

        try:
            lit = results("lit", options.lit, options.lit_results)
            rlit = results("rlit", options.rlit, options.rlit_results)
            return 0 if report(lit, rlit, options.logs) else 1
        except CannotCompare as error:
            print(f"error: {error}", file=sys.stderr)
            return 2


if __name__ == "__main__":
    sys.exit(main())
