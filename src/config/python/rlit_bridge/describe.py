"""Turns a loaded config into data, and tells where data cannot say what it does."""

from __future__ import annotations

import os
import re
import shlex
import sys
from typing import Any

import lit.BooleanExpression
import lit.formats
import lit.TestingConfig
import lit.TestRunner

from rlit_bridge.patches import Patches
from rlit_bridge.session import SET_UP, Fatal, Session
from rlit_bridge.wire import environment_entries

LISTING = ("getTestsInDirectory", "getTestsForPath")
GOOGLETEST = (*LISTING, "execute", "prepareCmd", "get_num_tests")
COLLECTIONS = (set, frozenset, list, tuple, dict)
# lit ignores these attributes, so a config may set them for rlit's sake.
SIZES = ("gpu_mem_unit", "default_gpu_mem", "gpu_process_cost")


class NotData(Exception):
    """Only the suite's own Python can run these tests; the text says why."""


def methods(holder: object, names: tuple[str, ...]) -> list[object]:
    found = (getattr(holder, name, None) for name in names)
    return [getattr(method, "__func__", method) for method in found]


class Describer:
    """Made before any config runs, so that it knows lit as it was."""

    def __init__(self, session: Session, patches: Patches) -> None:
        self.session = session
        self.patches = patches
        self.updaters = list(getattr(session.lit_config, "test_updaters", []))
        self.listing = methods(lit.formats.FileBasedTest, LISTING)
        self.execute = methods(lit.formats.ShTest, ("execute",))
        self.googletest = methods(lit.formats.GoogleTest, GOOGLETEST)
        self.sent: dict[str, dict[tuple[object, ...], int]] = {"env": {}, "substitutions": {}}

        # These changed between releases, and builds from source carry any version number.
        backslash = lit.TestRunner.applySubstitutions(["k"], [("k", "\\\\")])
        self.values_are_templates = list(backslash) == ["\\"]
        evaluate = lit.BooleanExpression.BooleanExpression.evaluate
        self.matches_triple = "triple" in evaluate.__code__.co_varnames
        listers = [getattr(method, "__code__", None) for method in self.listing]
        self.by_extension = any(code and "splitext" in code.co_names for code in listers)

    def change_to_lit(self) -> str | None:
        patched = list(self.patches.changed())
        for name in patched:
            if name.startswith("lit.discovery."):
                raise Fatal(f"a config replaces {name}, but rlit finds tests itself")
        if patched:
            return f"a config replaces {patched[0]}"
        updaters = list(getattr(self.session.lit_config, "test_updaters", []))
        if self.session.options["update_tests"] and updaters != self.updaters:
            return "a config adds a test updater"
        return None

    def config(self, config: Any, root: Any, change_to_lit: str | None) -> dict[str, Any]:
        """`root` is the suite's own config."""
        form = config.test_format
        substitutions: list[tuple[object, ...]] = []
        try:
            if methods(form, GOOGLETEST) == self.googletest:
                described = {"googletest": self.describe_googletest(form)}
            else:
                described = {"shell": self.describe_shell(config, change_to_lit)}
                substitutions = self.substitutions(config)
        except NotData as why:
            programs = (lit.formats.GoogleTest, lit.formats.ExecutableTest)
            other = {
                "why": str(why),
                "lists_itself": methods(form, LISTING) != self.listing,
                "has_directives": not isinstance(form, programs),
                "runs_scripts": isinstance(form, lit.formats.ShTest)
                and not getattr(config, "lease_whole_test", False),
                "builds_only": self.builds_only(config),
            }
            described = {"other": other}
        # Other formats make their own substitutions, but `setup` and `teardown` need the config's.
        if "shell" not in described and hasattr(config, "rlit_set_up_file"):
            entries = (self.substitution(key, value) for key, value in config.substitutions)
            substitutions = [entry for entry in entries if entry]

        group = config.parallelism_group
        retries = getattr(config, "test_retry_attempts", None)
        triple = getattr(root, "target_triple", None) if self.matches_triple else None
        sizes = {name: getattr(config, name, None) for name in SIZES}
        return {
            "format": described,
            "suffixes": names(config.suffixes),
            "suffix_is_extension": self.by_extension,
            "excludes": names(config.excludes),
            "env": self.share("env", environment_entries(config.environment)),
            "substitutions": self.share("substitutions", substitutions),
            "recursion_limit": config.recursiveExpansionLimit,
            "features": names(config.available_features),
            "limit_to_features": names(config.limit_to_features),
            "unsupported": bool(config.unsupported),
            "target_triple": triple if isinstance(triple, str) else None,
            "pipefail": bool(config.pipefail),
            "warm": bool(getattr(config, "warm", True)),
            "timeout": self.session.timeout(config),
            "retries": None if retries is None else whole_number("test_retry_attempts", retries),
            "per_test_coverage": getattr(self.session.lit_config, "per_test_coverage", None),
            "standalone_tests": bool(config.standalone_tests),
            "group": None if group is None or callable(group) else str(group),
            "group_per_test": callable(group),
            "skip_patterns": strings(config, "skip_patterns"),
            "out_of_memory_patterns": strings(config, "out_of_memory_patterns"),
            "host_tools": strings(config, "host_tools"),
            "set_up": set_up(config),
            "max_processes_per_device": whole_number(
                "max_processes_per_device", getattr(config, "max_processes_per_device", 0)
            ),
            **{name: None if size is None else str(size) for name, size in sizes.items()},
        }

    def builds_only(self, config: Any) -> bool:
        """Whether the suite's own format is in a stage that compiles and runs nothing."""
        params = self.session.lit_config.params
        modes = [value for name, value in params.items() if name.endswith("mode")]
        return "build-only" in (*modes, getattr(config, "test_mode", None))

    def share(self, kind: str, items: list[Any]) -> dict[str, object]:
        """Sends each distinct list once, so that folders share it and its compiled regexes."""
        sent, key = self.sent[kind], tuple(items)
        if key in sent:
            return {"id": sent[key]}
        sent[key] = len(sent)
        return {"id": sent[key], "items": items}

    def describe_googletest(self, form: Any) -> dict[str, object]:
        under = getattr(form, "run_under", None) or []
        return {
            "subdirs": [str(subdir) for subdir in form.test_sub_dirs],
            "suffixes": names(form.test_suffixes),
            "prefix": next(iter(getattr(form, "test_prefixes", None) or ()), None),
            "run_under": shlex.split(under) if isinstance(under, str) else list(map(str, under)),
            "python": sys.executable,
        }

    def describe_shell(self, config: Any, change_to_lit: str | None) -> dict[str, object]:
        form = config.test_format
        if form is None:
            raise NotData("config.test_format is not set")
        if change_to_lit:
            raise NotData(change_to_lit)
        if methods(form, ("execute",)) != self.execute:
            raise NotData(f"the format {type(form).__name__} has its own execute()")
        if methods(form, LISTING) != self.listing:
            raise NotData(f"the format {type(form).__name__} finds its tests itself")
        if type(config.available_features) not in COLLECTIONS:
            raise NotData("config.available_features is not a plain set")
        preamble = [str(command) for command in form.preamble_commands]
        return {"external": bool(form.execute_external), "preamble": preamble}

    def substitutions(self, config: Any) -> list[tuple[object, ...]]:
        entries: list[tuple[object, ...]] = []
        for key, value in (*config.test_format.extra_substitutions, *config.substitutions):
            entry = self.substitution(key, value)
            if entry:
                entries.append(entry)
            elif not config.unsupported:
                raise NotData(f"the substitution for {key!r} is a {type(value).__name__}")
        return entries

    def substitution(self, key: object, value: object) -> tuple[object, ...] | None:
        """A regex, a value, and whether the value may name groups. None if it is not data."""
        if isinstance(key, re.Pattern) and key.flags == re.compile(key.pattern).flags:
            key = key.pattern
        captures = type(value) is lit.TestingConfig.SubstituteCaptures
        if captures or isinstance(value, os.PathLike):
            value = str(value)
        if type(key) is not str or type(value) is not str:
            return None
        is_template = captures or self.values_are_templates
        return key, value, is_template and "\\" in value


def names(items: Any) -> list[str]:
    return sorted(item for item in items or () if isinstance(item, str))


def whole_number(attribute: str, value: object) -> int:
    if not isinstance(value, int) or not 0 <= value < 1 << 32:
        raise Fatal(f"config.{attribute} must be a whole number, not {value!r}")
    return int(value)


def strings(config: Any, attribute: str) -> list[str]:
    """One of rlit's own attributes that holds a list. A single string is a list of one."""
    value = getattr(config, attribute, None) or []
    items = list(value) if isinstance(value, COLLECTIONS) else [value]
    if not all(isinstance(item, (str, os.PathLike)) for item in items):
        raise Fatal(f"config.{attribute} must be a list of strings, not {value!r}")
    texts = [os.fspath(item) for item in items]
    return sorted(texts) if isinstance(value, (set, frozenset)) else texts


def set_up(config: Any) -> dict[str, object] | None:
    file = getattr(config, "rlit_set_up_file", None)
    if file is None:
        return None
    with open(file, "rb") as source:
        found = (
            at for at, text in enumerate(source, 1) if re.search(rb"\.(setup|teardown)\b", text)
        )
        line = next(found, 1)
    return {"at": {"file": file, "line": line}, **{name: strings(config, name) for name in SET_UP}}
