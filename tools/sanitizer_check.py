#!/usr/bin/env python3
"""Checks `rlit --sanitize` on a real NVIDIA card, and times it against a serial loop.

Each of the four tools must tie its bug in sanitizer_bugs.cu to the right test and line, for a RUN line and for a
GoogleTest case. Programs that fail, crash, never use CUDA or use it only after 70 s must keep their verdicts.
It needs nvcc, compute-sanitizer and GoogleTest. Arguments after `--` go to nvcc.
docs/performance.md has the figures.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

from gpu_benchmark import add_programs, work_folder

SOURCE = Path(__file__).resolve().with_name("sanitizer_bugs.cu")
TOOLS = ["memcheck", "racecheck", "initcheck", "synccheck"]
FILES = 'name = "files"\nsuffixes = [".test"]\n[backends.cuda]\n'
# Each test's verdict under memcheck, and its line.
ENDINGS = {
    "no-cuda": ("PASS", "%{run} true"),
    "no-cuda-for-long": ("PASS", "%{run} sleep 70"),
    "no-cuda-fails": ("FAIL", "%{run} false"),
    "no-cuda-under-not": ("PASS", "not %{run} false"),
    "fails": ("FAIL", "%{run} sh -c '%S/../bugs clean; exit 3'"),
    "fails-under-not": ("PASS", "not %{run} sh -c '%S/../bugs clean; exit 3'"),
    "skips": ("SKIPPED", "%{run} sh -c '%S/../bugs clean; exit 77'"),
    "crashes": ("FAIL", "%{run} sh -c '%S/../bugs clean; kill -SEGV $$'"),
    "late-bug": ("FAIL", "%{run} sh -c 'sleep 70; exec %S/../bugs memcheck'"),
}


def write_suites(folder: Path, tests: int, nvcc_flags: list[str]) -> None:
    configs = {
        "files": FILES,
        "clean": FILES,
        "endings": FILES,
        "cases": 'name = "cases"\n[googletest]\nsuffix = "-test"\n[backends.cuda]\n',
    }
    for name, config in configs.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / name / "lit.cfg.toml").write_text(config)
    for name in [*TOOLS, "clean"]:
        (folder / f"files/{name}.test").write_text(f"RUN: %{{run}} %S/../bugs {name}\n")
    for name, (_, line) in ENDINGS.items():
        (folder / f"endings/{name}.test").write_text(f"RUN: {line}\n")
    for number in range(tests):
        (folder / f"clean/{number}.test").write_text("RUN: %{run} %S/../bugs clean\n")
    nvcc = ["nvcc", "-lineinfo", str(SOURCE), *nvcc_flags]
    outputs = [["-o", "bugs"], ["-DCASES", "-lgtest", "-o", "cases/bugs-test"]]
    builds = [subprocess.Popen(nvcc + output, cwd=folder) for output in outputs]
    if any(build.wait() for build in builds):
        sys.exit("nvcc failed")


def check(rlit: str, folder: Path, tool: str) -> bool:
    """Whether the tool's own bug fails at its line in both formats, and every clean test passes."""
    lines = SOURCE.read_text().splitlines()
    place = {
        "file": str(SOURCE),
        "line": next(n for n, line in enumerate(lines, 1) if line.endswith(f"// {tool}")),
    }
    subprocess.run(
        [rlit, "files", "cases", f"--sanitize={tool}", "-o", f"{tool}.json"],
        cwd=folder,
        check=False,
    )
    tests = json.loads((folder / f"{tool}.json").read_text())["tests"]
    planted = [test for test in tests if tool in test["name"]]
    clean = [test for test in tests if not any(other in test["name"] for other in TOOLS)]
    found = [(test["code"], test.get("failed_at")) for test in planted]
    is_right = found == [("FAIL", place)] * 2 and [test["code"] for test in clean] == ["PASS"] * 4
    print(f"{tool}: {'right' if is_right else 'WRONG'}: {found}", flush=True)
    return is_right


def check_endings(rlit: str, folder: Path) -> bool:
    """Whether each test of ENDINGS has its verdict. A tool that hangs is ended after 120 s."""
    flags = ["--sanitize=memcheck", "--timeout=12", f"-j{len(ENDINGS)}", "-v", "-o", "endings.json"]
    subprocess.run([rlit, "endings", *flags], cwd=folder, check=False)
    tests = json.loads((folder / "endings.json").read_text())["tests"]
    found = {test["name"].split()[2].removesuffix(".test"): test["code"] for test in tests}
    is_right = found == {name: code for name, (code, _) in ENDINGS.items()}
    print(f"endings: {'right' if is_right else 'WRONG'}: {found}", flush=True)
    return is_right


def seconds(commands: list[list[str]], folder: Path) -> float:
    start = time.monotonic()
    for command in commands:
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return time.monotonic() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_programs(parser, "rlit")
    parser.add_argument("--folder", type=Path, help="keep the suites and results in this folder")
    parser.add_argument("--tests", type=int, default=32, help="the size of the suite that is timed")
    parser.add_argument("nvcc_flags", nargs="*")
    args = parser.parse_args()
    with work_folder(args.folder) as work:
        write_suites(work, args.tests, args.nvcc_flags)
        are_right = [check(args.rlit, work, tool) for tool in TOOLS]
        are_right.append(check_endings(args.rlit, work))
        parallel = seconds([[args.rlit, "clean", "--sanitize=memcheck", "-o", "clean.json"]], work)
        serial = seconds([["compute-sanitizer", "./bugs", "clean"]] * args.tests, work)
    print(
        f"{args.tests} tests under memcheck: rlit {parallel:.1f} s, a loop {serial:.1f} s: {serial / parallel:.2f}x"
    )
    return 0 if all(are_right) and serial >= 2 * parallel else 1


if __name__ == "__main__":
    sys.exit(main())
