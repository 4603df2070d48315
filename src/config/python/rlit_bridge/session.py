"""The user's lit package, set up as its own driver would, and the configs loaded so far."""

from __future__ import annotations

import copy
import importlib
import io
import os
import sys
from typing import Any

import lit
import lit.discovery
import lit.formats
import lit.LitConfig
import lit.Test
import lit.TestingConfig
import lit.TestRunner
import lit.util

from rlit_bridge import wire

SET_UP = ("setup", "teardown")


class Fatal(SystemExit):
    """lit_config.fatal() was called. As under lit, it unwinds as an exit with status 2."""

    def __init__(self, text: str) -> None:
        super().__init__(2)
        self.text = text


class LitConfig(lit.LitConfig.LitConfig):  # type: ignore[misc]
    """Hands messages to rlit, which decides what to show."""

    def _write_message(self, kind: str, message: object) -> None:
        caller = sys._getframe(2)
        file, line = os.path.abspath(caller.f_code.co_filename), caller.f_lineno
        module = caller.f_globals.get("__file__") or ""
        # A line of lit or of the bridge tells the user nothing.
        known = bool(module) and os.path.dirname(module) != os.path.dirname(lit.__file__)
        if kind == "fatal":
            raise Fatal(f"{file}:{line}: fatal: {message}" if known else f"fatal: {message}")
        if kind != "debug" or self.debug:
            level = kind if kind in ("error", "warning") else "note"
            at = {"file": file, "line": line} if known else None
            wire.send("message", {"level": level, "at": at, "text": str(message)})

    def load_config(self, config: Any, path: Any) -> Any:
        loaded = super().load_config(config, path)
        note_set_up(config, path)
        return loaded


def note_set_up(config: Any, file: Any) -> None:
    """Remembers the first file after which the config had `setup` or `teardown` commands.
    An attribute of that name that is no list or string is the suite's own, and is left alone."""
    values = [value for value in (getattr(config, name, None) for name in SET_UP) if value]
    are_commands = values and all(isinstance(value, (list, tuple, str)) for value in values)
    if are_commands and not getattr(config, "rlit_set_up_file", None):
        config.rlit_set_up_file = os.path.abspath(file)


def import_on_demand(name: str) -> object:
    """lit's driver has imported all of lit before a config runs, and some rely on that."""
    try:
        return importlib.import_module(f"lit.{name}")
    except ImportError:
        raise AttributeError(f"module 'lit' has no attribute {name!r}") from None


def kill_process(pid: int) -> None:
    """rlit ends a test's whole tree, so lit's timeouts need no psutil."""
    try:
        os.kill(pid, 9)
    except OSError:
        pass


def accepted(function: Any, arguments: dict[str, object]) -> dict[str, object]:
    """The arguments that this version of `function` takes."""
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    return {name: value for name, value in arguments.items() if name in names}


class Session:
    """Suites, configs and listed tests are known to rlit by their positions here."""

    def __init__(self, options: dict[str, Any], params: dict[str, object]) -> None:
        lit.__getattr__ = import_on_demand
        lit.util.killProcessAndChildrenIsSupported = lambda: (True, "")
        lit.util.killProcessAndChildren = kill_process
        self.options = options
        self.suites: list[Any] = []
        self.configs: list[Any] = []
        self.tests: list[Any] = []

        # Newer lit keeps the time limit in each config, older lit one for the whole run.
        timeout = {"maxIndividualTestTime": options["timeout"]}
        timeout = accepted(lit.TestingConfig.TestingConfig.__init__, timeout)
        self.timeout_per_config = bool(timeout)
        arguments = {
            "progname": "rlit",
            "path": options["path"],
            "quiet": options["quiet"],
            "diagnostic_level": "error" if options["quiet"] else "note",
            "useValgrind": options["valgrind"],
            "valgrindLeakCheck": options["valgrind_leak_check"],
            "valgrindArgs": options["valgrind_args"],
            "noExecute": options["no_execute"],
            "debug": options["debug"],
            "isWindows": os.name == "nt",
            "order": options["order"],
            "params": {**params, **options["params"]},
            "config_prefix": options["prefix"],
            "maxRetriesPerTest": options["max_retries"],
            "per_test_coverage": options["per_test_coverage"],
            "gtest_sharding": options["gtest_sharding"],
            "update_tests": options["update_tests"],
            **timeout,
        }
        self.lit_config: Any = LitConfig(**accepted(LitConfig.__init__, arguments))

    def load(self, config: Any, file: str, text: str | None) -> None:
        """`text` is given for a file in an encoding that lit cannot read."""

        # The config's globals are a copy of that module's, so this must be gone before it runs.
        def open_once(*_: object, **__: object) -> io.StringIO:
            del lit.TestingConfig.open
            return io.StringIO(text, newline=None)

        if text is not None:
            lit.TestingConfig.open = open_once
        config.load_from_path(file, self.lit_config)
        note_set_up(config, file)
        self.configs.append(config)

    def load_suite(self, file: str, text: str | None) -> Any:
        folder = os.path.dirname(file)
        config_map = self.lit_config.params.get("config_map")
        if config_map and not hasattr(config_map, "get"):
            raise Fatal("config_map is not text: give --python the llvm-lit script that holds it")
        if config_map:
            real = os.path.realpath(file)
            spellings = (os.path.normcase(path) for path in (real, file))
            mapped = next(filter(None, map(config_map.get, spellings)), None)
            file, text = (mapped, None) if mapped else (real, text)
        config = lit.TestingConfig.TestingConfig.fromdefaults(self.lit_config)
        self.load(config, file, text)

        # Not through its constructor, which would read the times file.
        suite = object.__new__(lit.Test.TestSuite)
        suite.name, suite.config, suite.test_times = config.name, config, None
        suite.source_root = os.path.realpath(config.test_source_root or folder)
        suite.exec_root = os.path.realpath(config.test_exec_root or folder)
        self.suites.append(suite)
        return suite

    def load_local(self, parent: int, file: str, text: str | None) -> None:
        config = copy.deepcopy(self.configs[parent])
        # The parent's commands still run, once. A local config starts with none of its own.
        if getattr(config, "rlit_set_up_file", None):
            config.setup, config.teardown, config.rlit_set_up_file = [], [], None
        self.load(config, file, text)

    def ask_format(self, suite: int, config: int, path: str, is_file: bool) -> list[Any]:
        """The tests that a format finds in a folder, or makes of a named file."""
        parts = tuple(path.split("/")) if path else ()
        tree, local = self.suites[suite], self.configs[config]
        form = local.test_format
        if is_file and (form is None or local.standalone_tests):
            return [lit.Test.Test(tree, parts, local)]
        if is_file and hasattr(form, "getTestsForPath"):
            return list(form.getTestsForPath(tree, parts, self.lit_config, local))
        if is_file:
            siblings = form.getTestsInDirectory(tree, parts[:-1], self.lit_config, local)
            return [test for test in siblings if test.path_in_suite[: len(parts)] == parts]
        if form is None:
            return []
        return list(form.getTestsInDirectory(tree, parts, self.lit_config, local))

    def test(self, suite: int, config: int, path: str, listed: int | None) -> Any:
        if listed is not None:
            return self.tests[listed]
        return lit.Test.Test(self.suites[suite], tuple(path.split("/")), self.configs[config])

    def override_timeout(self) -> None:
        """Under older lit, --timeout takes effect after every config has had its say."""
        wanted, asked = self.options["timeout"], self.lit_config.maxIndividualTestTime
        if self.timeout_per_config or wanted is None:
            return
        if asked and asked != wanted:
            self.lit_config.note(
                f"the config asks for a time limit of {asked} seconds per test; "
                f"--timeout makes it {wanted}"
            )
        self.lit_config.maxIndividualTestTime = wanted

    def timeout(self, config: Any) -> int:
        holder = config if self.timeout_per_config else self.lit_config
        return int(holder.maxIndividualTestTime or 0)
