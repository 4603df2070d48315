#!/usr/bin/env python3
"""Runs a suite under lit or ctest and under rlit, and lists each test whose verdict differs.

    tools/differential.py -- build/test -j8 -D target=cpu
    tools/differential.py --ctest ctest -- build -j8 -C Release
    tools/differential.py --ctest ctest --rlit 'rlit --by-case' -- build -j8

What follows `--` goes to both drivers. With --ctest, the build tree must come first there.
The exit status is 0 if the drivers agree, 1 if they differ, and 2 if there was nothing to compare.
"""

from __future__ import annotations

import argparse
import json
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

# lit leaves such tests out of its results file, so they equal a test that is absent.
UNREPORTED = {"EXCLUDED", "SKIPPED"}

# What rlit calls each status that ctest prints.
CTEST_CODES = {
    "Passed": "PASS",
    "Failed": "FAIL",
    "Exception": "FAIL",
    "Timeout": "TIMEOUT",
    "Skipped": "SKIPPED",
    "Not Run (Disabled)": "UNSUPPORTED",
    "Not Run": "UNRESOLVED",
}
CTEST_STATUS = "|".join(map(re.escape, CTEST_CODES))
# A crash may be described just before the stars.
CTEST_LINE = re.compile(
    rf"(?m)^ *\d+/\d+ Test +#(\d+): (.*) \.{{3,}}(?:   |.*\*\*\*)({CTEST_STATUS})"
)


class CannotCompare(Exception):
    """One side has no results."""


@dataclass
class Results:
    """What one driver said. A name has several codes if its test ran several times."""

    codes: dict[str, list[str]] = field(default_factory=dict)
    logs: dict[str, str] = field(default_factory=dict)
    status: int | None = None

    def verdict(self, name: str, unreported: set[str]) -> str:
        codes = sorted(code for code in self.codes.get(name, []) if code not in unreported)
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


def execute(command: list[str], reset: str | None) -> tuple[int, str]:
    """Runs one driver, and returns its exit status and all that it printed."""
    try:
        if reset:
            subprocess.run(reset, shell=True, check=True)
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            check=False,
        )
    except (OSError, subprocess.CalledProcessError) as error:
        raise CannotCompare(f"cannot run {shlex.join(command)}: {error}") from error
    return done.returncode, done.stdout.decode(errors="replace")


def no_results(command: list[str], status: int, said: str) -> CannotCompare:
    name = shlex.join(command)
    return CannotCompare(f"{name} wrote no results (exit status {status}):\n{said[-4000:]}")


def run(command: list[str], reset: str | None, output: Path) -> Results:
    """Runs lit or rlit with `-o output`."""
    output.unlink(missing_ok=True)
    status, said = execute([*command, "-o", str(output)], reset)
    if not output.exists():
        raise no_results(command, status, said)
    results = load(output)
    results.status = status
    return results


def run_ctest(command: list[str], reset: str | None, log: Path) -> Results:
    """Runs ctest, and reads its result lines under the names and codes that rlit uses."""
    status, said = execute(command, reset)
    log.write_text(said)
    # ctest has a range of statuses for failure, where rlit has 1.
    results = Results(status=int(status != 0))
    uses: Counter[str] = Counter()
    for _, name, word in sorted(CTEST_LINE.findall(said), key=lambda line: int(line[0])):
        uses[name] += 1
        number = f" #{uses[name]}" if uses[name] > 1 else ""
        results.codes[f"ctest :: {name}{number}"] = [CTEST_CODES[word]]
    if not results.codes:
        raise no_results(command, status, said)
    return results


def fold_cases(rlit: Results, ctest: Results) -> None:
    """Gives an entry that `--by-case` split the verdict that its cases add up to."""
    cases: dict[str, list[str]] = {}
    for name in sorted(rlit.codes.keys() - ctest.codes.keys()):
        starts = (name[: slash.start()] for slash in re.finditer("/", name))
        entry = max((start for start in starts if start in ctest.codes), key=len, default=None)
        if entry is not None:
            cases.setdefault(entry, []).append(name)
    for entry, names in cases.items():
        names += [entry] if entry in rlit.codes else []
        codes = {name: rlit.codes.pop(name)[0] for name in names}
        failed = [name for name in names if codes[name] not in ("PASS", "XFAIL", "SKIPPED")]
        # A program exits with 0 if some of its cases skip. Only the entry can call that a skip.
        skipped = "SKIPPED" in codes.values() and ctest.codes[entry] == ["SKIPPED"]
        rlit.codes[entry] = [codes[failed[0]] if failed else "SKIPPED" if skipped else "PASS"]
        rlit.logs[entry] = "\n".join(f"{name}\n{rlit.logs[name]}" for name in failed)
    if cases:
        print(f"rlit split {len(cases)} entries into {sum(map(len, cases.values()))} tests")


def report(peer_name: str, peer: Results, rlit: Results, show_logs: bool) -> bool:
    """Prints the differences and a summary. Returns whether the two agree."""
    unreported = UNREPORTED if peer_name == "lit" else {"EXCLUDED"}
    pairs = {
        name: (peer.verdict(name, unreported), rlit.verdict(name, unreported))
        for name in sorted(peer.codes.keys() | rlit.codes.keys())
    }
    pairs = {name: pair for name, pair in pairs.items() if pair != ("absent", "absent")}
    if not pairs:
        raise CannotCompare("neither driver ran a test")
    differing = {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}
    for name, (theirs, ours) in differing.items():
        print(f"{name}: {peer_name} {theirs}, rlit {ours}")
        for driver, results in ((peer_name, peer), ("rlit", rlit)):
            if show_logs and results.logs.get(name):
                print(f"--- {driver}\n{results.logs[name].rstrip()}")
    statuses_differ = None not in (peer.status, rlit.status) and peer.status != rlit.status
    if statuses_differ:
        print(f"exit status: {peer_name} {peer.status}, rlit {rlit.status}")
    counts = Counter(theirs for theirs, _ in pairs.values())
    kinds = ", ".join(f"{count} {code}" for code, count in counts.most_common())
    print(f"{len(differing)} of {len(pairs)} verdicts differ ({peer_name}: {kinds})")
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
        "--ctest", metavar="COMMAND", help="compare with ctest instead of lit, started like this"
    )
    parser.add_argument(
        "--reset",
        metavar="COMMAND",
        help="a shell command to run before each driver, for tests that leave state behind",
    )
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep both drivers' results here")
    parser.add_argument("--logs", action="store_true", help="print both logs of a differing test")
    parser.add_argument("arguments", nargs="*", metavar="ARG", help="paths and flags for both")
    options = parser.parse_args()
    if options.ctest and options.lit_results:
        parser.error("--ctest and --lit-results name two different drivers")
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
            if options.ctest:
                command = [*shlex.split(options.ctest), "--test-dir", *options.arguments]
                peer = run_ctest(command, options.reset, folder / "ctest.log")
                rlit = results("rlit", f"{options.rlit} --ctest", options.rlit_results)
                fold_cases(rlit, peer)
            else:
                peer = results("lit", options.lit, options.lit_results)
                rlit = results("rlit", options.rlit, options.rlit_results)
            return 0 if report("ctest" if options.ctest else "lit", peer, rlit, options.logs) else 1
        except CannotCompare as error:
            print(f"error: {error}", file=sys.stderr)
            return 2


if __name__ == "__main__":
    sys.exit(main())
