"""The test that a worker is running, and what the worker asks rlit on its behalf."""

from __future__ import annotations

import json
import os
import threading
from typing import Any, MutableMapping

import lit.BooleanExpression
import lit.Test

from rlit_bridge import wire

# Of a process's longer output, this many characters of the end go to rlit.
OUTPUT_END = 1 << 16


class Decided(BaseException):
    """Unwinds the format's code, because the test has its verdict already."""

    def __init__(self, code: Any, log: str) -> None:
        super().__init__(log)
        self.code = code
        self.log = log


def receive() -> Any:
    """Waits for a line from rlit, which never sends another before it has an answer."""
    while True:
        lines = wire.current.read()
        if lines is None:
            os._exit(0)
        if lines:
            return json.loads(lines[0])


class RunningTest:
    """`order` is what rlit sent to start the test: `Order` in src/format/python/protocol.rs."""

    def __init__(self, test: Any, order: dict[str, Any], can_hand_over: bool) -> None:
        self.test = test
        self.order = order
        # Whether rlit's shell may run the test's scripts.
        self.can_hand_over = can_hand_over
        # True while lit's own shell runs a script.
        self.in_lits_shell = False
        # The feature expressions that the format has evaluated so far.
        self.evaluated: set[str] = set()
        # The variables that pin a program to the leased devices, if the lease began mid-test.
        self.pinning: dict[str, str] = {}
        self.unpinned = dict(test.config.environment)
        self.pid = os.getpid()
        # A format may use threads, and the channel carries one question at a time.
        self.lock = threading.RLock()

    def is_in_worker(self) -> bool:
        """False in a process that the format has forked, which must not use the channel."""
        return os.getpid() == self.pid

    def ask(self, kind: str, question: object) -> Any:
        with self.lock:
            wire.send(kind, question)
            return receive()

    def ask_to_run(self, kind: str, question: object) -> Any:
        """Asks about a script or a process. rlit answers only once it has any lease needed."""
        self.check_rules()
        answer = self.ask(kind, question)
        if answer["stop"]:
            raise Decided(lit.Test.UNRESOLVED, "")
        if answer["pinning"] and not self.pinning:
            self.pinning = dict(answer["pinning"])
            self.test.config.environment.update(self.pinning)
            os.environ.update(self.pinning)
        return answer["ran"]

    def pin(self, environment: MutableMapping[Any, Any]) -> None:
        """Adds the pinning to an environment that the format copied before the lease began.
        A value that the format has set on purpose stays."""
        for name, value in self.pinning.items():
            if environment.get(name) in (None, self.unpinned.get(name)):
                environment[name] = value

    def before_process(self, words: list[str]) -> None:
        """`words` is the command, or empty if there is no telling what will run."""
        if self.is_in_worker() and not self.in_lits_shell:
            self.check_rules()
            if self.order["watch_processes"]:
                self.ask_to_run("process", words)

    def after_process(self, words: list[str], status: int, streams: tuple[object, ...]) -> None:
        """Tells rlit how a process ended, and what it printed."""
        if self.order["watch_processes"] and self.is_in_worker():
            texts = (
                it.decode("utf-8", "replace") if isinstance(it, bytes) else it for it in streams
            )
            output = "\n".join(str(text)[-OUTPUT_END:] for text in texts if text)
            with self.lock:
                wire.send("exited", {"words": words, "failed": status != 0, "output": output})

    def echo(self, lines: bytes) -> None:
        """Has rlit print lines of a process's output, unless the test is over."""
        with self.lock:
            if lines and current is self:
                wire.send("output", lines.decode("utf-8", "replace"))

    def check_rules(self) -> None:
        """Applies the conditions of rules that were added to the test, if the format has not."""
        if self.order["builds_only"]:
            return  # What is unknown here may hold on the machine that runs the test.
        features = self.test.config.available_features
        for key, wanted, complaint in (
            ("requires", True, "Test requires the following unavailable features"),
            ("unsupported", False, "Test does not support the following features and/or targets"),
        ):
            for text in self.order[key]:
                if text in self.evaluated:
                    continue
                if bool(lit.BooleanExpression.BooleanExpression.evaluate(text, features)) != wanted:
                    self.evaluated.discard(text)
                    raise Decided(lit.Test.UNSUPPORTED, f"{complaint}: {text}")


# Set in a worker while it runs a test.
current: RunningTest | None = None
