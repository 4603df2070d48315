"""Notices the processes that a format starts itself, so that none reaches a card with no lease."""

from __future__ import annotations

import contextlib
import importlib
import os
import subprocess
import sys
import threading
from typing import IO, Any, Callable

from rlit_bridge import running

CHUNK = 1 << 16

# After these events any code may run, in a new process or in this one.
UNKNOWN_CODE = ("os.system", "os.fork", "os.forkpty", "os.spawn", "ctypes.dlopen", "ctypes.dlsym")

# Functions that have no audit event, or raise it when they have read the environment already.
# Each comes with the position of the command among its arguments.
STARTERS = (
    ("os", "posix_spawn", 1),
    ("os", "posix_spawnp", 1),
    ("os", "execve", 1),
    ("_posixsubprocess", "fork_exec", 0),
)


def command_words(command: Any) -> list[str]:
    if isinstance(command, (str, bytes, os.PathLike)):
        command = [command]
    return [os.fsdecode(word) for word in command]


def before_start(command: Any, *environments: object) -> None:
    test = running.current
    if test:
        test.before_process(command_words(command))
        for environment in environments:
            if isinstance(environment, dict):
                test.pin(environment)


def audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "subprocess.Popen":
        program, command, _, environment = arguments
        before_start([program, *command[1:]], environment)
    elif event in UNKNOWN_CODE:
        before_start([])
    elif event == "import" and arguments[1] and "lib-dynload" not in str(arguments[1]):
        # Only the loading of a native module names a file here. Python's own need no device.
        before_start([])


def announced(start: Callable[..., Any], position: int) -> Callable[..., Any]:
    def start_with_lease(*arguments: Any, **named: Any) -> Any:
        command = arguments[position] if len(arguments) > position else []
        before_start(command or [], *arguments, *named.values())
        return start(*arguments, **named)

    return start_with_lease


def echo_pipe(stream: IO[Any], test: running.RunningTest) -> None:
    """Puts a thread between a process and `stream`, which shows each line that passes."""
    source = os.dup(stream.fileno())
    reader, writer = os.pipe()
    os.dup2(reader, stream.fileno(), inheritable=False)
    os.close(reader)

    def relay() -> None:
        unfinished = b""
        with contextlib.suppress(OSError), open(source, "rb", 0) as pipe, open(writer, "wb") as on:
            while chunk := pipe.read(CHUNK):
                lines, ending, unfinished = (unfinished + chunk).rpartition(b"\n")
                test.echo(lines + ending)
                if len(unfinished) > CHUNK:
                    test.echo(unfinished)
                    unfinished = b""
                on.write(chunk)
                on.flush()
            test.echo(unfinished)

    threading.Thread(target=relay, daemon=True).start()


def echo_output(process: Any) -> None:
    test = running.current
    # `communicate` may be called again after it has timed out.
    if test and test.order["live"] and test.is_in_worker() and not hasattr(process, "rlit_echoes"):
        process.rlit_echoes = True
        for pipe in (process.stdout, process.stderr):
            if pipe and not pipe.closed:
                echo_pipe(pipe, test)


def install() -> None:
    sys.addaudithook(audit)
    for module_name, name, position in STARTERS:
        module = importlib.import_module(module_name)
        if hasattr(module, name):
            setattr(module, name, announced(getattr(module, name), position))

    pythons_communicate = subprocess.Popen.communicate

    # subprocess.run and lit.util.executeCommand both get a program's output through this method.
    def communicate(process: Any, *arguments: Any, **named: Any) -> Any:
        echo_output(process)
        streams = pythons_communicate(process, *arguments, **named)
        test = running.current
        if test and not test.in_lits_shell:
            is_line = isinstance(process.args, (str, bytes))
            words = ["sh", "-c"] * is_line + command_words(process.args)
            test.after_process(words, process.returncode, streams)
        return streams

    subprocess.Popen.communicate = communicate  # type: ignore[method-assign,assignment]
