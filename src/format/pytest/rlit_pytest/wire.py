"""Lines of JSON to and from rlit. `protocol.rs` describes them."""

from __future__ import annotations

import os
import sys
from json import JSONDecoder, JSONEncoder
from os import getpid, write
from typing import IO, Any

# These are bound now, since a test may patch the modules that they come from.
encode = JSONEncoder(separators=(",", ":"), default=str, ensure_ascii=False).encode
decode = JSONDecoder().decode


class Wire:
    def __init__(self, commands: IO[bytes], messages: int) -> None:
        self.commands, self.messages, self.pid = commands, messages, getpid()
        # Ends any line that a start-up hook has begun.
        write(messages, b"\n")

    def send(self, kind: str, body: object) -> None:
        if getpid() != self.pid:
            if kind == "timer":
                # The case runs in a child, as under pytest-forked.
                return
            # A test has forked, and the child has returned into pytest.
            os._exit(0)
        data = b"rlit:" + encode({kind: body}).encode(errors="replace") + b"\n"
        while data:
            data = data[write(self.messages, data) :]

    def receive(self) -> dict[str, Any]:
        line = self.commands.readline()
        if not line:
            os._exit(1)
        command: dict[str, Any] = decode(line.decode())
        return command


def flush_output() -> None:
    """rlit gives a case all the output that it has read before the case's result."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except (AttributeError, OSError, ValueError):
            continue


def set_variables(variables: dict[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
