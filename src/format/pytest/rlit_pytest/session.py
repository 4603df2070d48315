"""The hooks by which a pytest session collects as usual, and then runs what rlit asks for."""

from __future__ import annotations

import faulthandler
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pytest

from . import listing, outcome, plugins
from .devices import Devices
from .wire import Wire, decode, encode, flush_output, set_variables

# With one of these options, pytest shows something and runs no case.
SHOWING = (
    "collectonly help version markers showfixtures show_fixtures_per_test "
    "cacheshow setuponly setupplan"
)
REFUSED = {"usepdb": "--pdb", "trace": "--trace", "looponfail": "--looponfail", "tx": "--tx"}


class Worker:
    def __init__(self, wire: Wire, setup: dict[str, Any]) -> None:
        self.wire, self.setup, self.devices = wire, setup, Devices()
        # Set if the cases are spread over workers: the start of xdist's `workerinput`.
        self.identity: dict[str, Any] | None = None
        self.dist, self.maxfail, self.only_shows = "no", 0, False
        self.problems: list[dict[str, object]] = []
        self.reports: list[pytest.TestReport] = []
        self.wants_reports = False
        self.failed_before: dict[str, object] = {}
        self.last_run: pytest.Item | None = None
        # How many failures the session had when its last case ended.
        self.failures: int | None = None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(
        self, early_config: pytest.Config, parser: pytest.Parser, args: list[str]
    ) -> Iterator[None]:
        options = plugins.parallel_options(early_config, parser, args)
        self.dist = getattr(options, "dist", "no")
        self.only_shows = any(getattr(options, name, None) for name in SHOWING.split())
        count = self.setup["workers"]
        if not self.setup["is_first"]:
            early_config.known_args_namespace.cov_append = True
        elif self.only_shows:
            self.wire.send("shows", None)
        else:
            refused = [flag for name, flag in REFUSED.items() if getattr(options, name, None)]
            for flag in refused + ["--dist each"] * (self.dist == "each"):
                self.wire.send("refused", flag)
            asked = plugins.worker_count(options, self.setup["cores"])
            count = count if asked is None else asked
            self.wire.send("workers", count)
        if count and not self.only_shows:
            self.identity = plugins.name_worker(self.setup["slot"], count, self.setup["run"])
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Iterator[None]:
        plugins.switch_off_xdist(config.option)
        # rlit counts the failures, since it may excuse one.
        self.maxfail, config.option.maxfail = config.option.maxfail or 0, 0
        if not self.setup["is_first"]:
            shared = self.wire.receive()["shared"]
            plugins.adopt(config, shared, self.identity, self.setup["slot"])
        yield

    def pytest_configure(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", "rlit(**keys): the keys of an rlit rule for this case")
        if not any(map(config.pluginmanager.hasplugin, ("xdist", "xdist.plugin"))):
            config.addinivalue_line("markers", "xdist_group(name): cases for the same worker")
            config.pluginmanager.register(plugins.XdistFixtures(), "rlit-xdist-fixtures")
        if hasattr(signal, "SIGUSR2"):
            # rlit sends this at a time limit. The handler needs no lock that a native call holds.
            faulthandler.register(signal.SIGUSR2, self.setup["console"], chain=True)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> Iterator[None]:
        if self.setup["is_first"] and not self.only_shows:
            self.wire.send("shared", plugins.share(session.config, self.identity))
        yield

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed or report.skipped:
            text = report.longreprtext if report.failed else outcome.skip_reason(report)
            self.problems.append({"id": report.nodeid, "is_error": report.failed, "text": text})

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.reports.append(report)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, settings: Any) -> None:
        """pytest-timeout cannot end a native call, so rlit keeps its limit too."""
        self.wire.send("timer", settings.timeout)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_cancel_timer(self) -> None:
        self.wire.send("timer", None)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        if self.only_shows:
            return None
        self.announce(session)
        while "finish" not in (command := self.wire.receive()):
            if "run" in command:
                self.run(session, command["run"])
        self.finish(session, command["finish"])
        return True

    def announce(self, session: pytest.Session) -> None:
        config = session.config
        self.wants_reports = plugins.wants_reports(config, self.identity is not None)
        if hasattr(config, "cache"):
            self.failed_before = config.cache.get("cache/lastfailed", {})
        plugins.quieten(config)
        captures = getattr(config.option, "capture", "no") in ("fd", "sys")
        if not captures:
            with suppress(AttributeError, ValueError):
                sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
        body: dict[str, Any] = {
            "ids": [item.nodeid for item in session.items],
            "problems": self.problems,
            "captures": captures,
            "capture_files": capture_files(config),
        }
        if self.setup["is_first"]:
            body["details"] = {
                **listing.describe(session.items, self.dist),
                "root": str(config.rootpath),
                "ini": str(config.inipath or config.rootpath),
                "maxfail": self.maxfail,
                "goes_on": bool(config.option.continue_on_collection_errors),
                "has_reports": self.wants_reports or config.pluginmanager.hasplugin("_cov"),
            }
        flush_output()
        self.wire.send("collected", body)

    def run(self, session: pytest.Session, order: dict[str, Any]) -> None:
        set_variables(order["variables"])
        items = [session.items[place] for place in order["cases"]]
        last = None if order["next"] is None else session.items[order["next"]]
        self.tear_down(session, items[0])
        for place, item, following in zip(order["cases"], items, [*items[1:], last]):
            # Where pytest's own order leaves a module or class, it is torn down here too, so
            # that an error in that belongs to the same case.
            for own in session.items[place + 1 : place + 2]:
                if following not in (None, own) and in_common(item, own) < in_common(
                    item, following
                ):
                    following = own
            self.reports = []
            try:
                item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
            except BaseException as error:
                self.wire.send("halted", f"{type(error).__name__}: {error}".rstrip(": "))
                raise
            self.last_run = item
            body = self.describe(session, item, order["is_leased"])
            # rlit may have to end the run, or this worker, before another case begins.
            is_plain = body["outcome"] in ("passed", "skipped") and "stop" not in body
            body["waits"] = order["in_step"] or not is_plain
            flush_output()
            self.wire.send("ended", body)
            if body["waits"] and not self.wire.receive()["go_on"]:
                return

    def describe(self, session: pytest.Session, item: pytest.Item, leased: bool) -> dict[str, Any]:
        body = outcome.summarize(item, self.reports)
        if leased:
            body["fault"] = self.devices.fault()
            body["pooled"] = 0 if body["fault"] else self.devices.release()
        if session.shouldstop or session.shouldfail:
            body["stop"] = str(session.shouldstop or session.shouldfail)
        has_failed = body["outcome"] in ("failed", "xpassed")
        if self.wants_reports or has_failed or item.nodeid in self.failed_before:
            config = item.config
            convert = config.hook.pytest_report_to_serializable
            body["reports"] = encode([convert(config=config, report=it) for it in self.reports])
        return body

    def tear_down(self, session: pytest.Session, following: pytest.Item | None) -> None:
        """Ends the fixtures that were kept for a case which another worker then took."""
        if self.last_run is None:
            return
        try:
            session._setupstate.teardown_exact(following)
        except (Exception, pytest.fail.Exception, pytest.skip.Exception):  # noqa: BLE001
            text = pytest.ExceptionInfo.from_current().getrepr(style="short")
            self.wire.send("outside", f"Error at a tear-down after {self.last_run.nodeid}:\n{text}")

    def finish(self, session: pytest.Session, order: dict[str, Any]) -> None:
        config = session.config
        self.tear_down(session, None)
        if self.setup["is_first"]:
            plugins.become_controller(config)
        if order["is_last"]:
            for entry in order["journal"]:
                replay(config, entry)
            for node in order["nodes"]:
                plugins.hear_of_node(config, node)
        else:
            plugins.leave_reports_to_another(config)
        self.failures = session.testsfailed

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Iterator[None]:
        yield
        if self.failures is not None:
            # pytest-cov counts too little coverage as one more failure.
            is_explained = 0 < self.failures == session.testsfailed
            node = plugins.node_of(session.config)
            self.wire.send("finished", {"has_failed_cases": is_explained, "node": node})


def in_common(item: pytest.Item, other: pytest.Item | None) -> int:
    """How many packages, modules and classes hold both."""
    return sum(a is b for a, b in zip(item.listchain(), other.listchain() if other else []))


def replay(config: pytest.Config, entry: dict[str, Any]) -> None:
    """Tells the session's plugins of a case that ran in another process."""
    if "reports" in entry:
        convert = config.hook.pytest_report_from_serializable
        reports = [convert(config=config, data=data) for data in decode(entry["reports"])]
    else:
        reports = outcome.made_up(**entry["made_up"])
    for report in reports:
        # JSON has no tuples, and pytest tells a skip's reason by that type.
        if isinstance(report.longrepr, list):
            report.longrepr = tuple(report.longrepr)
        report.location = tuple(report.location)
        config.hook.pytest_runtest_logreport(report=report)


def capture_files(config: pytest.Config) -> list[str]:
    """Where rlit can read what a case has printed, should the case end the process."""
    capture = getattr(config.pluginmanager.getplugin("capturemanager"), "_global_capturing", None)
    paths = []
    for stream in ("out", "err"):
        with suppress(AttributeError, OSError):
            paths.append(f"/proc/{os.getpid()}/fd/{getattr(capture, stream).tmpfile.fileno()}")
    return paths
