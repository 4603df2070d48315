"""A worker: runs tests through the suite's own format, one at a time, until rlit ends it."""

from __future__ import annotations

import copy
import json
import os
import pickle
import re
import signal
import sys
import traceback
from typing import Any, Callable

import lit.BooleanExpression
import lit.formats
import lit.Test
import lit.TestRunner

from rlit_bridge import wire
from rlit_bridge.session import Fatal, Session

# Of a longer log, this many characters of each end are kept.
LOG_END = 1 << 20
PR_SET_CHILD_SUBREAPER = 36

# A {{regex}} is matched too, only so that it is left alone.
DEVICE_ATOM = re.compile(
    r"\{\{.+?\}\}|(?<![-+=.\w}])("
    r"(?:gpu-mem|gpu-count|warp-size)\s*[<>]=?\s*[\w.]+(?:\s+(?i:[kmgt]i?b?|b)\b)?"
    r"|no-device|gpu-exclusive)(?![-+=.\w{])"
)


def receive() -> Any:
    """rlit sends one line and then waits, so there is never a second."""
    while True:
        lines = wire.current.read()
        if lines is None:
            os._exit(0)
        if lines:
            return json.loads(lines[0])


class Hooks:
    """Teaches lit the device directives, and tells rlit when a script's time starts anew."""

    def __init__(self) -> None:
        self.features: Any = ()
        self.scripts = 0
        expression = lit.BooleanExpression.BooleanExpression
        tokenize = expression.tokenize
        expression.tokenize = staticmethod(lambda text: tokenize(DEVICE_ATOM.sub(self.atom, text)))
        for name in ("executeScript", "executeScriptInternal"):
            setattr(lit.TestRunner, name, self.timed(getattr(lit.TestRunner, name)))

    def atom(self, found: re.Match[str]) -> str:
        if found[1] is None or found[1] in self.features:
            return found[0]
        wire.send("ask", found[1])
        answer = receive()
        if "Err" in answer:
            raise ValueError(answer["Err"])
        return "true" if answer["Ok"] else "(!true)"

    def timed(self, run: Callable[..., object]) -> Callable[..., object]:
        # Under lit the limit is per script, so each retry has the whole of it.
        def run_timed(*args: object, **keywords: object) -> object:
            self.scripts += 1
            if self.scripts > 1:
                wire.send("again", None)
            return run(*args, **keywords)

        return run_timed


def fresh(test: Any) -> Any:
    """lit sends each test to its worker as a copy, and formats change it and its config freely."""
    try:
        return pickle.loads(pickle.dumps(test, pickle.HIGHEST_PROTOCOL))
    except Exception:  # noqa: BLE001
        return copy.deepcopy(test)


def mark(test: Any, options: dict[str, Any]) -> None:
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


def execute(session: Session, hooks: Hooks, order: dict[str, Any]) -> dict[str, object]:
    test = fresh(session.test(**order["test"]))
    mark(test, session.options)
    hooks.features, hooks.scripts = test.config.available_features, 0
    test.config.environment.update(order["added"])
    os.environ.update(order["added"])
    if test.config.test_format is None:
        raise Fatal("config.test_format is not set")
    result = test.config.test_format.execute(test, session.lit_config)
    if not isinstance(result, lit.Test.Result):
        result = lit.Test.Result(*result)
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


def bury_orphans() -> None:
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
    hooks, variables = Hooks(), dict(os.environ)
    wire.send("reply", os.getpid())
    while True:
        order = receive()
        bury_orphans()
        try:
            result = execute(session, hooks, order)
        except Fatal as fatal:
            result = describe(lit.Test.Result(lit.Test.UNRESOLVED, fatal.text))
        except BaseException:  # noqa: BLE001
            log = f"Exception during script execution:\n{traceback.format_exc()}\n"
            result = describe(lit.Test.Result(lit.Test.UNRESOLVED, log))
        # One test's pinning must not reach the next.
        for name in order["added"]:
            if name in variables:
                os.environ[name] = variables[name]
            else:
                os.environ.pop(name, None)
        sys.stdout.flush()
        wire.send("reply", result)
