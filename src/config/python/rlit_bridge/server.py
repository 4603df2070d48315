"""Answers rlit's requests, and passes lines between rlit and the workers forked from here."""

from __future__ import annotations

import json
import os
import select
import sys
import traceback
from typing import Any

import lit

from rlit_bridge import wire
from rlit_bridge.describe import Describer
from rlit_bridge.scripts import ScriptHooks
from rlit_bridge.session import Fatal, Session

# A worker's pipe stays open after its death if it forked, so its process is looked at too.
CHECK_MILLISECONDS = 250


class Requests:
    """One method for each request. The result is the reply."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.describer = Describer(session, ScriptHooks().patches)
        self.roots: list[Any] = []

    def loaded(self, root: Any) -> dict[str, object]:
        configs = self.session.configs
        self.roots.append(root)
        return self.describer.config(configs[-1], root, self.describer.change_to_lit())

    def suite(self, file: str, text: str | None) -> dict[str, object]:
        suite = self.session.load_suite(file, text)
        return {
            "name": suite.name,
            "source_root": suite.source_root,
            "exec_root": suite.exec_root,
            "config": self.loaded(suite.config),
        }

    def local(self, parent: int, file: str, text: str | None) -> dict[str, object]:
        self.session.load_local(parent, file, text)
        return self.loaded(self.roots[parent])

    def tests(self, **place: Any) -> list[tuple[str, int]]:
        known = self.session.tests
        start = len(known)
        known.extend(self.session.ask_format(**place))
        return [("/".join(known[at].path_in_suite), at) for at in range(start, len(known))]

    def finish(self) -> dict[str, object]:
        """Describes every config again: a later one may have changed it, or lit itself."""
        self.session.override_timeout()
        lit_config, change = self.session.lit_config, self.describer.change_to_lit()
        pairs = zip(self.session.configs, self.roots)
        sizes = lit_config.parallelism_groups.items()
        return {
            "configs": [self.describer.config(config, root, change) for config, root in pairs],
            "groups": {str(name): max(int(size), 1) for name, size in sizes if size is not None},
            "errors": lit_config.numErrors,
        }

    def groups(self, tests: list[dict[str, Any]]) -> list[str | None]:
        def group(test: Any) -> str | None:
            name = test.config.parallelism_group
            name = name(test) if callable(name) else name
            return None if name is None else str(name)

        return [group(self.session.test(**test)) for test in tests]

    def answer(self, name: str, arguments: dict[str, Any]) -> tuple[str, object]:
        try:
            return "reply", getattr(self, name)(**arguments)
        except Fatal as fatal:
            return "error", fatal.text
        except SystemExit as stop:
            if stop.code is None or isinstance(stop.code, int):
                return "exit", (stop.code or 0) % 256
            return "error", f"the config ended the run: {stop.code}"
        except Exception:  # noqa: BLE001
            return "error", traceback.format_exc().rstrip()
        finally:
            sys.stdout.flush()


class Workers:
    """Workers are forks, so that they have every patch and probe result with no config run twice."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.living: dict[int, tuple[int, wire.Channel]] = {}

    def fork(self, number: int) -> None:
        from rlit_bridge import worker

        if not hasattr(os, "fork"):
            raise OSError("this system cannot fork, which Python workers need")
        orders, results = os.pipe(), os.pipe()
        pid = os.fork()
        inner = wire.Channel(number, orders[0], results[1])
        outer = wire.Channel(number, results[0], orders[1])
        if pid == 0:
            try:
                for channel in (outer, wire.current, *(pair[1] for pair in self.living.values())):
                    channel.close()
                wire.current = inner
                worker.work(self.session)
            finally:
                os._exit(0)
        inner.close()
        self.living[number] = (pid, outer)

    def end(self, number: int, status: int | None = None) -> None:
        """`status` is given if the worker has been waited for already."""
        pid, channel = self.living.pop(number)
        channel.close()
        for target in (-pid, pid) if status is None else (-pid,):
            try:
                os.kill(target, 9)
            except OSError:
                pass
        if status is None:
            status = os.waitpid(pid, 0)[1]
        code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        wire.current.write(wire.line(number, "ended", code))

    def deliver(self, number: int, body: bytes) -> None:
        """The order "start" forks a worker and "end" kills it; the rest are its own."""
        try:
            if body == b'"start"':
                self.fork(number)
            elif number in self.living and body == b'"end"':
                self.end(number)
            elif number in self.living:
                self.living[number][1].write(body + b"\n")
        except BrokenPipeError:
            self.end(number)
        except OSError as error:
            wire.current.write(wire.line(number, "error", str(error)))

    def relay(self) -> None:
        """Passes on what the workers say, until rlit has something to say."""
        while self.living:
            poll = select.poll()
            for channel in (wire.current, *(pair[1] for pair in self.living.values())):
                poll.register(channel.reader, select.POLLIN)
            ready = {reader for reader, _ in poll.poll(CHECK_MILLISECONDS)}
            for number, (pid, channel) in list(self.living.items()):
                if channel.reader in ready:
                    lines = channel.read()
                    if lines is None:
                        self.end(number)
                    else:
                        wire.current.write(b"".join(line + b"\n" for line in lines))
                else:
                    ended, status = os.waitpid(pid, os.WNOHANG)
                    if ended:
                        self.end(number, status)
            if wire.current.reader in ready:
                return


def serve(options: dict[str, Any], params: dict[str, object]) -> None:
    try:
        session = Session(options, params)
        requests, workers = Requests(session), Workers(session)
    except Exception as error:  # noqa: BLE001
        wire.send("error", f"its lit {lit.__version__} does not work as lit 15 to 23 do: {error}")
        return
    wire.send("reply", lit.__versioninfo__[0])
    try:
        while True:
            workers.relay()
            lines = wire.current.read()
            if lines is None:
                break
            for line in lines:
                number, body = line.split(b" ", 1)
                if number == b"0":
                    wire.send(*requests.answer(*json.loads(body)))
                else:
                    workers.deliver(int(number), body)
        for worker in list(workers.living):
            workers.end(worker)
    except BrokenPipeError:
        pass  # rlit is gone.
