"""Makes other plugins work in a run of several processes.

The first process is an ordinary pytest session, and stands for xdist's controller. The
others are configured as xdist's workers are. One session, the last to end, is given the
reports of all the others, and writes the reports and the coverage.
"""

from __future__ import annotations

import ast
import os
import sys
import uuid
from types import SimpleNamespace
from typing import Any

import pytest

# The options by which plugins shuffle the cases. Every process must have the same.
SEEDS = ("randomly_seed", "random_order_seed")
# The parts of pytest's own summary that rlit's takes the place of.
REPLACED = "summary_errors summary_failures summary_passes short_test_summary summary_stats"


def parallel_options(config: pytest.Config, parser: pytest.Parser, args: list[str]) -> Any:
    """Reads xdist's options, which work without xdist too."""
    known = config.known_args_namespace
    if not hasattr(known, "numprocesses") and any(map(is_parallel_flag, args)):
        group = parser.getgroup("rlit")
        group._addoption("-n", "--numprocesses", dest="numprocesses")
        group.addoption("--maxprocesses", type=int)
        group.addoption("--dist", default="no")
        known.file_or_dir = parser.parse_known_args(args).file_or_dir
    options = parser.parse_known_args(args)
    switch_off_xdist(known)
    return options


def is_parallel_flag(word: object) -> bool:
    return str(word).startswith(("-n", "--numprocesses"))


def worker_count(options: Any, cores: int) -> int | None:
    text = getattr(options, "numprocesses", None)
    if text in ("auto", "logical"):
        text = os.environ.get("PYTEST_XDIST_AUTO_NUM_WORKERS") or cores
    if text is None:
        return None
    if not str(text).isdigit():
        raise pytest.UsageError(f"-n {text}: expected a number, auto or logical")
    return min(int(text), getattr(options, "maxprocesses", None) or sys.maxsize)


def switch_off_xdist(options: Any) -> None:
    if hasattr(options, "numprocesses"):
        options.numprocesses, options.dist, options.distload = None, "no", False


def name_worker(slot: int, count: int, run: str) -> dict[str, Any]:
    """Sets xdist's variables, and returns the start of its `workerinput`."""
    os.environ["PYTEST_XDIST_WORKER"] = f"gw{slot}"
    os.environ["PYTEST_XDIST_WORKER_COUNT"] = str(count)
    os.environ["PYTEST_XDIST_TESTRUNUID"] = run
    return {"workerid": f"gw{slot}", "workercount": count, "testrunuid": run, "mainargv": sys.argv}


def call_for_node(config: pytest.Config, hook: str, node: Any, **more: object) -> None:
    """Calls one of xdist's hooks for a controller. pytest-cov is told in another way."""
    manager = config.pluginmanager
    if hasattr(config.hook, hook):
        node.config, node.gateway = config, SimpleNamespace(id=node.workerinput["workerid"])
        left_out = list(filter(None, [manager.getplugin("_cov")]))
        manager.subset_hook_caller(hook, left_out)(node=node, **more)


def share(config: pytest.Config, identity: dict[str, Any] | None) -> str:
    """What later processes must know of the first, as a Python literal."""
    seeds = {name: getattr(config.option, name) for name in SEEDS if hasattr(config.option, name)}
    shared: dict[str, Any] = {"seeds": seeds, "inputs": [], "temporary": None}
    if identity is not None:
        for slot in range(identity["workercount"]):
            node = SimpleNamespace(workerinput={**identity, "workerid": f"gw{slot}"})
            call_for_node(config, "pytest_configure_node", node)
            shared["inputs"].append(node.workerinput)
        become_worker(config, shared["inputs"][0])
        factory = getattr(config, "_tmp_path_factory", None)
        if factory is not None:
            root = factory.getbasetemp()
            factory._given_basetemp, factory._basetemp = root / "popen-gw0", None
            shared["temporary"] = str(root)
    return repr(shared)


def adopt(config: pytest.Config, text: str, identity: dict[str, Any] | None, slot: int) -> None:
    """Takes what `share` gave, before the plugins are configured."""
    shared = ast.literal_eval(text)
    vars(config.option).update(shared["seeds"], cacheclear=False)
    if identity is not None:
        become_worker(config, {**shared["inputs"][slot % len(shared["inputs"])], **identity})
        if shared["temporary"]:
            config.option.basetemp = os.path.join(shared["temporary"], f"popen-gw{slot}")
        coverage: Any = config.pluginmanager.getplugin("_cov")
        if coverage is not None:
            # It is measuring already, since before conftest.py was imported.
            coverage._is_worker = lambda session: False


def become_worker(config: pytest.Config, given: dict[str, Any]) -> None:
    vars(config).update(workerinput=given, workeroutput={})


def become_controller(config: pytest.Config) -> None:
    for name in ("workerinput", "workeroutput"):
        vars(config).pop(name, None)


def node_of(config: pytest.Config) -> str | None:
    """What a worker hands back to its controller."""
    names = ("workerinput", "workeroutput")
    return repr({name: getattr(config, name) for name in names if hasattr(config, name)})


def hear_of_node(config: pytest.Config, text: str) -> None:
    node = SimpleNamespace(**ast.literal_eval(text))
    if hasattr(node, "workerinput"):
        call_for_node(config, "pytest_testnodedown", node, error=None)


def leave_reports_to_another(config: pytest.Config) -> None:
    """Saves the coverage for the last session to combine, and leaves `--lf`'s record to it."""
    manager = config.pluginmanager
    coverage: Any = manager.getplugin("_cov")
    if coverage is not None and coverage.cov_controller is not None:
        coverage.cov_controller.cov.stop()
        coverage.cov_controller.cov.save()
        coverage.cov_controller = None
        coverage.options.cov_report, coverage.options.cov_fail_under = {}, None
    if manager.hasplugin("lfplugin"):
        manager.unregister(name="lfplugin")


def has_listener(config: pytest.Config, hook: str) -> bool:
    """Whether the project or a plugin that is not pytest's own implements the hook."""
    modules = (it.function.__module__ for it in getattr(config.hook, hook).get_hookimpls())
    own = ("_pytest.", "rlit_pytest", "pytest_cov.", "xdist.")
    return any(not module.startswith(own) for module in modules)


def wants_reports(config: pytest.Config, is_parallel: bool) -> bool:
    """Whether the last session has a use for the reports of cases that passed elsewhere."""
    if getattr(config.option, "xmlpath", None) or has_listener(config, "pytest_runtest_logreport"):
        return True
    has_summary = has_listener(config, "pytest_terminal_summary")
    return is_parallel and (has_summary or config.option.durations is not None)


def quieten(config: pytest.Config) -> None:
    """Has pytest's terminal keep its counts, for other plugins, and print no progress."""
    terminal: Any = config.pluginmanager.getplugin("terminalreporter")
    if terminal is None:
        return

    def count(report: pytest.TestReport) -> None:
        category = config.hook.pytest_report_teststatus(report=report, config=config)[0]
        terminal.stats.setdefault(category, []).append(report)

    def nothing(*_: object) -> None:
        return None

    for name, function in (("logstart", nothing), ("logreport", count), ("logfinish", nothing)):
        for hook in getattr(config.hook, f"pytest_runtest_{name}").get_hookimpls():
            if hook.plugin is terminal:
                hook.function = function
    vars(terminal).update(dict.fromkeys(REPLACED.split(), nothing))


class XdistFixtures:
    """For a project that has removed xdist."""

    @pytest.fixture(scope="session")
    def worker_id(self, request: pytest.FixtureRequest) -> str:
        return str(getattr(request.config, "workerinput", {}).get("workerid", "master"))

    @pytest.fixture(scope="session")
    def testrun_uid(self, request: pytest.FixtureRequest) -> str:
        return str(getattr(request.config, "workerinput", {}).get("testrunuid", uuid.uuid4().hex))
