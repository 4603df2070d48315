"""The channel to rlit. Each line is the number of a worker (0 for the bridge
itself), a space, and one JSON value."""

from __future__ import annotations

import json
import os
import re
from typing import Any


class Channel:
    """A pair of pipes. It keeps its own buffer, so that poll() can be trusted."""

    def __init__(self, number: int, reader: int, writer: int) -> None:
        self.number = number
        self.reader = reader
        self.writer = writer
        self.unread = b""

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(self.writer, rest) :]

    def read(self) -> list[bytes] | None:
        """Waits for data and returns the lines that it completes, or None at the end."""
        data = os.read(self.reader, 1 << 20)
        if not data:
            return None
        *lines, self.unread = (self.unread + data).split(b"\n")
        return lines

    def close(self) -> None:
        os.close(self.reader)
        os.close(self.writer)


current = Channel(0, 0, 1)


def claim_standard_streams() -> None:
    """Moves the channel out of the way of configs and their child processes,
    which get empty input and print to standard error."""
    global current
    current = Channel(0, os.dup(0), os.dup(1))
    os.dup2(2, 1)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)


def line(number: int, kind: str, value: object) -> bytes:
    text = json.dumps({kind: value}, ensure_ascii=False, allow_nan=False)
    return f"{number} {text}\n".encode("utf-8", "replace")


def send(kind: str, value: object) -> None:
    current.write(line(current.number, kind, value))


def environment_entries(environment: dict[Any, Any]) -> list[tuple[str, str | None]]:
    """None stands for rlit's own value, where that is not UTF-8 and JSON cannot carry it."""
    entries: list[tuple[str, str | None]] = []
    for name, value in environment.items():
        if value is not None:
            text = os.fsdecode(value) if isinstance(value, bytes) else str(value)
            raw = not text.isascii() and re.search("[\udc80-\udcff]", text)
            entries.append((str(name), None if raw and text == os.environ.get(name) else text))
    return entries
