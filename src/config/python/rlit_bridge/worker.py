"""A worker: runs tests through the suite's own format, one at a time, until rlit ends it."""

from __future__ import annotations

import contextlib
import copy
import json
import os
import pickle
import signal
import sys
import traceback
from typing import Any

import lit.formats
import lit.Test

from rlit_bridge import expressions, processes, running, wire
from rlit_bridge.session import Fatal, Session

# Of a longer log, this many characters of each end are kept.
LOG_END = 1 << 20
PR_SET_CHILD_SUBREAPER = 36


def own_copy(test: Any) -> Any:
    """lit sends each test to its worker as a copy, and formats change it and its config freely."""
    try:
        return pickle.loads(pickle.dumps(test, pickle.HIGHEST_PROTOCOL))
    except Exception:  # noqa: BLE001
        return copy.deepcopy(test)


def apply_flags(test: Any, options: dict[str, Any]) -> None:
    """Marks the test as lit's driver does for --xfail and similar flags."""
    names = ("/".join(test.path_in_suite), test.getFullName())

    def listed(option: str) -> bool:
        return any(name in options[option] for name in names)

    if listed("xfail"):
        test.xfails.append("*")
    for flag in ("xfail_not", "unsupported_not"):
        if listed(flag):
            setattr(test, flag, True)
    test.exclude_xfail = options["exclude_xfail"]
    if getattr(test.config, "test_retry_attempts", None) is None and options["max_retries"]:
        test.allowed_retries = options["max_retries"]


def describe(result: Any) -> dict[str, object]:
    log = result.output or ""
    log = log.decode("utf-8", "replace") if isinstance(log, bytes) else str(log)
    if len(log) > 2 * LOG_END:
        cut = len(log) - 2 * LOG_END
        log = f"{log[:LOG_END]}\n[... {cut} characters left out ...]\n{log[-LOG_END:]}"
    metrics = json.dumps({str(name): value.todata() for name, value in result.metrics.items()})
    return {
        "code": result.code.name,
        "label": result.code.label,
        "is_failure": bool(result.code.isFailure),
        "output": log,
        "elapsed": float(result.elapsed or 0),
        # JSON has no NaN or infinity.
        "metrics": json.loads(metrics, parse_constant=lambda _: None),
        "micro": [(str(name), describe(part)) for name, part in result.microResults.items()],
    }


def apply_order(session: Session, test: Any, order: dict[str, Any]) -> None:
    """Gives the test what rlit has decided for it: variables, rules and its time limit."""
    test.config.environment.update(order["variables"])
    os.environ.update(order["variables"])
    test.requires += order["requires"]
    test.unsupported += order["unsupported"]
    test.xfails += order["xfail"]
    holder = test.config if session.timeout_per_config else session.lit_config
    holder.maxIndividualTestTime = order["timeout"]


def execute(session: Session, order: dict[str, Any]) -> dict[str, object]:
    test = own_copy(session.test(**order["test"]))
    apply_flags(test, session.options)
    apply_order(session, test, order)
    if test.config.test_format is None:
        raise Fatal("config.test_format is not set")
    # lit's test updaters work on the results of its own shell.
    running.current = running.RunningTest(test, order, not session.options["update_tests"])
    result = test.config.test_format.execute(test, session.lit_config)
    if not isinstance(result, lit.Test.Result):
        result = lit.Test.Result(*result)
    if result.code is not lit.Test.UNRESOLVED:
        running.current.check_rules()
    test.setResult(result)
    described = describe(test.result)
    if getattr(test, "gtest_json_file", None):
        cases = lit.formats.GoogleTest.post_process_shard_results([test], [])[0]
        if cases != [test]:
            described["cases"] = [("/".join(c.path_in_suite), describe(c.result)) for c in cases]
    return described


def adopt_orphans() -> None:
    """Keeps a test's daemons below this process, where rlit looks for them."""
    try:
        import ctypes

        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    except (ImportError, AttributeError, OSError):
        pass  # Only Linux has it.


def reap_orphans() -> None:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        pass


def work(session: Session) -> None:
    os.setpgid(0, 0)
    adopt_orphans()
    # As under lit, whose tests inherit this.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    expressions.install()
    processes.install()
    variables = dict(os.environ)
    wire.send("reply", os.getpid())
    while True:
        order = running.receive()
        reap_orphans()
        try:
            result = execute(session, order)
        except running.Decided as decided:
            result = describe(lit.Test.Result(decided.code, decided.log))
        except Fatal as fatal:
            result = describe(lit.Test.Result(lit.Test.UNRESOLVED, fatal.text))
        except BaseException:  # noqa: BLE001
            log = f"Exception during script execution:\n{traceback.format_exc()}\n"
            result = describe(lit.Test.Result(lit.Test.UNRESOLVED, log))
        # One test's pinning must not reach the next.
        for name in (*order["variables"], *(running.current.pinning if running.current else ())):
            if name in variables:
                os.environ[name] = variables[name]
            else:
                os.environ.pop(name, None)
        # A thread that echoes output must not write to the channel in the middle of the reply.
        with running.current.lock if running.current else contextlib.nullcontext():
            running.current = None
        sys.stdout.flush()
        wire.send("reply", result)
