"""Turns a loaded config into data, and tells where data cannot say what it does."""

from __future__ import annotations

import os
import re
import shlex
import sys
from types import FunctionType, ModuleType
from typing import Any

import lit.BooleanExpression
import lit.formats
import lit.TestingConfig
import lit.TestRunner

from rlit_bridge.session import Fatal, Session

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


def behaviour(value: object) -> object:
    return (value, value.__code__) if isinstance(value, FunctionType) else value


class Patches:
    """Notices changes to the code and constants of lit's modules."""

    WATCHED = (FunctionType, staticmethod, classmethod, property, type, str, int, re.Pattern)

    def __init__(self) -> None:
        self.before: list[tuple[str, Any, dict[str, object]]] = []
        for name, module in list(sys.modules.items()):
            # rlit sends messages itself, and lit.llvm only helps to fill in configs.
            if name.startswith("lit.") and not name.startswith(("lit.llvm", "lit.LitConfig")):
                self.watch(name, module)
                for value in vars(module).values():
                    if isinstance(value, type) and value.__module__ == name:
                        self.watch(f"{name}.{value.__name__}", value)

    def watch(self, name: str, holder: ModuleType | type) -> None:
        members = vars(holder)
        watched = (key for key in members if isinstance(members[key], self.WATCHED))
        self.before.append((name, members, {key: behaviour(members[key]) for key in watched}))

    def first(self) -> str | None:
        for name, members, before in self.before:
            for key, value in before.items():
                if behaviour(members.get(key)) != value:
                    if name == "lit.discovery":
                        raise Fatal(f"a config replaces {name}.{key}, but rlit finds tests itself")
                    return f"{name}.{key}"
        return None


class Describer:
    """Made before any config runs, so that it knows lit as it was."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.patches = Patches()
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
        patched = self.patches.first()
        if patched:
            return f"a config replaces {patched}"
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
            }
            described = {"other": other}

        group = config.parallelism_group
        retries = getattr(config, "test_retry_attempts", None)
        triple = getattr(root, "target_triple", None) if self.matches_triple else None
        sizes = {name: getattr(config, name, None) for name in SIZES}
        return {
            "format": described,
            "suffixes": names(config.suffixes),
            "suffix_is_extension": self.by_extension,
            "excludes": names(config.excludes),
            "env": self.share("env", environment(config)),
            "substitutions": self.share("substitutions", substitutions),
            "recursion_limit": config.recursiveExpansionLimit,
            "features": names(config.available_features),
            "limit_to_features": names(config.limit_to_features),
            "unsupported": bool(config.unsupported),
            "target_triple": triple if isinstance(triple, str) else None,
            "pipefail": bool(config.pipefail),
            "timeout": self.session.timeout(config),
            "retries": None if retries is None else whole_number("test_retry_attempts", retries),
            "per_test_coverage": getattr(self.session.lit_config, "per_test_coverage", None),
            "standalone_tests": bool(config.standalone_tests),
            "group": None if group is None or callable(group) else str(group),
            "group_per_test": callable(group),
            "skip_patterns": names(getattr(config, "skip_patterns", None)),
            "max_processes_per_device": whole_number(
                "max_processes_per_device", getattr(config, "max_processes_per_device", 0)
            ),
            **{name: None if size is None else str(size) for name, size in sizes.items()},
        }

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
        """Each is a regex, a value, and whether the value may name groups."""
        entries: list[tuple[object, ...]] = []
        for key, value in (*config.test_format.extra_substitutions, *config.substitutions):
            if isinstance(key, re.Pattern) and key.flags == re.compile(key.pattern).flags:
                key = key.pattern
            captures = type(value) is lit.TestingConfig.SubstituteCaptures
            if captures or isinstance(value, os.PathLike):
                value = str(value)
            if type(key) is str and type(value) is str:
                is_template = captures or self.values_are_templates
                entries.append((key, value, is_template and "\\" in value))
            elif not config.unsupported:
                raise NotData(f"the substitution for {key!r} is a {type(value).__name__}")
        return entries


def names(items: Any) -> list[str]:
    return sorted(item for item in items or () if isinstance(item, str))


def whole_number(attribute: str, value: object) -> int:
    if not isinstance(value, int) or not 0 <= value < 1 << 32:
        raise Fatal(f"config.{attribute} must be a whole number, not {value!r}")
    return int(value)


def environment(config: Any) -> list[tuple[str, str | None]]:
    """None stands for rlit's own value, where that is not UTF-8 and JSON cannot carry it."""
    entries: list[tuple[str, str | None]] = []
    for name, value in config.environment.items():
        if value is not None:
            text = os.fsdecode(value) if isinstance(value, bytes) else str(value)
            raw = not text.isascii() and re.search("[\udc80-\udcff]", text)
            entries.append((str(name), None if raw and text == os.environ.get(name) else text))
    return entries
