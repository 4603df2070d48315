"""What the benchmarks of GPU runs share: their programs, folder, timing and targets."""

from __future__ import annotations

import argparse
import collections
import contextlib
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path


def add_programs(parser: argparse.ArgumentParser, *names: str) -> None:
    """Adds a flag for each program. Its path is made absolute, since runs change folder."""

    def absolute(name: str) -> str:
        found = shutil.which(name)
        return str(Path(found).absolute()) if found else name

    for name in names:
        parser.add_argument(f"--{name}", type=absolute, default=name, metavar="PROGRAM")


@contextlib.contextmanager
def work_folder(kept: Path | None) -> Iterator[Path]:
    """Gives `kept`, or else a temporary folder. A program that cannot run ends the script."""
    with tempfile.TemporaryDirectory() as temporary:
        work = kept or Path(temporary)
        try:
            work.mkdir(parents=True, exist_ok=True)
            yield work.resolve()
        except (OSError, subprocess.CalledProcessError) as error:
            sys.exit(f"{Path(sys.argv[0]).name}: {error}")


def run_logged(command: list[str], folder: Path, work: Path, label: str) -> tuple[float, str]:
    """Returns the seconds and the output of a command, whose log in `work` is named by `label`."""
    log = work / f"{re.sub('[^A-Za-z0-9]+', '-', label)}.log"
    began = time.monotonic()
    with log.open("wb") as out:
        subprocess.run(command, cwd=folder, stdout=out, stderr=out, check=False)
    return time.monotonic() - began, log.read_text(errors="replace")


def tally(codes: Iterable[str]) -> str:
    """Counts verdicts, the commonest first: `62 PASS, 1 FAIL`."""
    return ", ".join(f"{count} {code}" for code, count in collections.Counter(codes).most_common())


def print_targets(targets: list[tuple[bool, str]]) -> int:
    """Says whether each target was met, and returns the script's exit status."""
    print()
    for met, target in targets:
        print("met   " if met else "MISSED", target)
    return 0 if all(met for met, _ in targets) else 1
