"""The suites and check files that `benchmark.py` measures."""

from __future__ import annotations

import os
import random
from collections.abc import Callable
from pathlib import Path

TESTS_PER_FOLDER = 500

PYTHON_CONFIG = """\
import lit.formats
config.name = "bench"
config.suffixes = [".test"]
config.test_format = lit.formats.ShTest()
"""

TOML_CONFIG = 'name = "bench"\nsuffixes = [".test"]\n'

UNSUPPORTED_TEST = "REQUIRES: absent-feature\nRUN: false\n"


def write_suite(
    root: Path,
    count: int,
    text: Callable[[int], str],
    *,
    toml: bool,
    config: str = "",
    link: bool = False,
) -> list[Path]:
    """Writes a Python config, perhaps a TOML one (which rlit prefers), and `count` tests.

    With `link`, the tests of a folder are hard links to its first, which spares the disk.
    """
    root.mkdir()
    (root / "lit.cfg.py").write_text(PYTHON_CONFIG + config)
    if toml:
        (root / "lit.cfg.toml").write_text(TOML_CONFIG)
    tests: list[Path] = []
    for first in range(0, count, TESTS_PER_FOLDER):
        folder = root / f"d{first // TESTS_PER_FOLDER}"
        folder.mkdir()
        for number in range(first, min(count, first + TESTS_PER_FOLDER)):
            tests.append(folder / f"t{number}.test")
            if link and number > first:
                os.link(tests[first], tests[-1])
            else:
                tests[-1].write_text(text(number))
    return tests


def regex_checks_test(number: int) -> str:
    """A test that checks its own text with 20 regular expressions, none shared with another test."""
    lines = ["RUN: FileCheck %s < %s"]
    lines += [f"value{number}_{n} = add i32 r{n * 7}, {number + n}" for n in range(20)]
    lines += [
        f"CHECK: value{number}_{n} = {{{{add|sub}}}} i{{{{[0-9]+}}}} {{{{r[0-9]+}}}}, {number + n}"
        for n in range(20)
    ]
    return "\n".join(lines) + "\n"


def opt_test(number: int) -> str:
    return f"""\
; RUN: opt -S -passes=instcombine %s | FileCheck %s
; CHECK-LABEL: define i32 @f{number}(
; CHECK-NEXT: [[SUM:%.*]] = add i32 %x, {number + 3}
; CHECK-NEXT: ret i32 [[SUM]]
define i32 @f{number}(i32 %x) {{
  %a = add i32 %x, {number}
  %b = add i32 %a, 3
  ret i32 %b
}}
"""


def tool_substitutions(opt: str) -> str:
    """Config lines for 100 substitutions that match a tool's name as a whole word."""
    return f"""\
tools = [("tool-%d" % n, "/absent/tool-%d" % n) for n in range(99)] + [("opt", {opt!r})]
for name, path in tools:
    config.substitutions.append((r"(?<![-./^<])\\b%s\\b(?![-.])" % name, path))
"""


def write_filecheck_pair(root: Path, kind: str, checks: int) -> tuple[Path, Path]:
    """Writes a check file, and an input with ten lines for each check."""
    lines = [f"  %v{n} = add i32 %v{n // 2}, {n % 97} ; line {n}" for n in range(checks * 10)]
    patterns: dict[str, Callable[[int], str]] = {
        "literal": lambda n: f"CHECK: {lines[n].strip()}",
        "regex": lambda n: f"CHECK: %v{n} = {{{{add|sub}}}} i{{{{[0-9]+}}}} %v{{{{[0-9]+}}}},",
        "captures": lambda n: f"CHECK: %v{n} = add [[T:i[0-9]+]] [[R{n}:%v[0-9]+]], [[#K:]] ;",
        "dag": lambda n: f"CHECK-DAG: %v{n} = add i32",
    }
    targets = list(range(5, len(lines), 10))
    if kind == "dag":
        random.Random(0).shuffle(targets)
    check, text = root / f"{kind}.check", root / f"{kind}.input"
    check.write_text("".join(patterns[kind](n) + "\n" for n in targets))
    text.write_text("\n".join(lines) + "\n")
    return check, text
