"""Hands the scripts that a format has prepared to rlit's shell, in place of lit's.

The hooks go in before any config runs, so that a suite which imports or wraps these functions
gets them too. Outside a worker they only call lit's own.
"""

from __future__ import annotations

import functools
import os
import re
import sys
from types import CodeType
from typing import Any, Callable

import lit.TestRunner

from rlit_bridge import running
from rlit_bridge.patches import Patches
from rlit_bridge.wire import environment_entries


class ScriptHooks:
    def __init__(self) -> None:
        runner = lit.TestRunner
        # These changed between releases, and builds from source carry any version number.
        internal = runner.executeScriptInternal.__code__
        self.log_is_like_rlits = "debug" in internal.co_varnames
        self.cuts_output = "output_limit" in internal.co_consts
        inner = (it for it in runner._runShTest.__code__.co_consts if isinstance(it, CodeType))
        self.returns_update = any("test_update_output" in code.co_varnames for code in inner)

        runner.executeScript = self.hook(runner.executeScript, external=True)
        runner.executeScriptInternal = self.hook(runner.executeScriptInternal, external=False)
        runner.executeShCmd = report_commands(runner.executeShCmd)
        runner._runShTest = leave_retries_to_rule(runner._runShTest)
        self.patches = Patches()

    def hook(self, lits_own: Callable[..., Any], external: bool) -> Callable[..., Any]:
        @functools.wraps(lits_own)
        def execute(
            test: Any,
            litConfig: Any,
            tmpBase: Any,
            commands: Any,
            cwd: Any,
            *more: Any,
            **named: Any,
        ) -> Any:
            run_in_lit = functools.partial(
                lits_own, test, litConfig, tmpBase, commands, cwd, *more, **named
            )
            current = running.current
            if not current or not current.is_in_worker():
                return run_in_lit()
            current.pin(test.config.environment)
            # A format that passes `debug=False`, or calls older lit's shell itself, reads the
            # output in a form that rlit's shell does not give.
            caller = sys._getframe(1).f_globals
            same_output = external or self.log_is_like_rlits or caller is vars(lit.TestRunner)
            same_output = same_output and all((*more, *named.values()))
            script = None
            if current.can_hand_over and same_output and not self.patches.affect_the_shell():
                script = {
                    "commands": [split_origin(command) for command in commands],
                    "external": external,
                    "cwd": os.path.abspath(cwd or "."),
                    "scratch": os.path.abspath(tmpBase or test.getExecPath()),
                    "env": environment_entries(test.config.environment),
                    "pipefail": bool(test.config.pipefail),
                    "cuts_output": self.cuts_output,
                }
            ran = current.ask_to_run("script", script)
            if ran is not None:
                result = (ran["stdout"], ran["stderr"], ran["status"], ran["timeout"])
                return (*result, None) if self.returns_update else result
            current.pin(test.config.environment)
            current.in_lits_shell = True
            try:
                return run_in_lit()
            finally:
                current.in_lits_shell = False

        return execute


def split_origin(command: str) -> tuple[str, str]:
    """Takes off the label, such as `%dbg(RUN: at line 3)`, that lit puts before a command."""
    labelled = re.fullmatch(lit.TestRunner.kPdbgRegex, command, re.DOTALL)
    return (labelled[1], labelled[2]) if labelled else ("command line", command)


def report_commands(lits_own: Callable[..., Any]) -> Callable[..., Any]:
    """When lit's own shell has run a script, tells rlit of its commands one by one."""

    @functools.wraps(lits_own)
    def execute(cmd: Any, shenv: Any, results: list[Any], *more: Any, **named: Any) -> Any:
        outcome = lits_own(cmd, shenv, results, *more, **named)
        current = running.current
        # A failure at the end of a pipeline follows from the first one in it.
        follows_failure = False
        for result in results:
            if current and current.in_lits_shell and not (follows_failure and result.exitCode):
                words = [str(word) for word in result.command.args]
                current.after_process(words, result.exitCode, (result.stdout, result.stderr))
            follows_failure = bool(result.exitCode)
        return outcome

    return execute


def leave_retries_to_rule(lits_own: Callable[..., Any]) -> Callable[..., Any]:
    """A rule's `retries` replaces the test's own, and rlit makes those attempts."""

    @functools.wraps(lits_own)
    def run(test: Any, *more: Any, **named: Any) -> Any:
        if running.current and running.current.order["rule_sets_retries"]:
            test.allowed_retries = 0
        return lits_own(test, *more, **named)

    return run
