"""Starts the bridge that evaluates Python configs for rlit.

rlit sends this file on standard input, then one line of JSON with the options and
the sources of the other modules, so nothing has to be installed or written to disk.
"""

from __future__ import annotations

import sys

# `python -c` puts the current folder first, where a stray json.py or lit/ may lie.
if sys.path[:1] == [""]:
    del sys.path[0]

import gc
import json
import os
from importlib.machinery import ModuleSpec
from types import ModuleType

SCRIPT_STOP = "def main(builtin_params={}): raise SystemExit(dict(builtin_params))"


class Importer:
    """Imports modules from the sources that rlit sent."""

    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = sources

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self.sources:
            return None
        return ModuleSpec(name, self, is_package="." not in name)  # type: ignore[arg-type]

    def create_module(self, _: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        exec(compile(self.sources[name], f"<{name}>", "exec"), vars(module))  # noqa: S102


def read_script(path: str, importer: Importer) -> dict[str, object]:
    """Runs a script such as llvm-lit up to its call of lit, and returns the
    parameters that it passes. Its changes to sys.path stay."""
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    importer.sources["lit.main"] = SCRIPT_STOP
    try:
        with open(path, "rb") as script:
            code = compile(script.read(), path, "exec")
        exec(code, {"__name__": "__main__", "__file__": path})  # noqa: S102
    except SystemExit as stop:
        if isinstance(stop.code, dict):
            del sys.modules["lit.main"], sys.modules["lit"].main
            return stop.code
    finally:
        del importer.sources["lit.main"]
    raise ImportError("the script does not call lit.main.main")


def import_lit() -> None:
    """Importing lit is most of the time that listing a suite takes. A fifth of that is
    unittest, from which lit takes only a base class for tests of its own."""
    stand_in = ModuleType("unittest")
    vars(stand_in)["TestCase"] = object
    sys.modules.setdefault("unittest", stand_in)
    try:
        __import__("lit.BooleanExpression")
    finally:
        if sys.modules["unittest"] is stand_in:
            del sys.modules["unittest"]


def start() -> None:
    # Start-up makes no garbage, and forks share the pages that the collector leaves alone.
    gc.disable()
    request = json.loads(sys.stdin.buffer.readline())
    importer = Importer(request["sources"])
    sys.meta_path.insert(0, importer)
    from rlit_bridge import wire

    wire.claim_standard_streams()
    try:
        script = request["script"]
        sys.argv = [script or "lit", *request["arguments"]]
        params = read_script(script, importer) if script else {}
        import_lit()
        from rlit_bridge import server
    except Exception as error:  # noqa: BLE001
        wire.send("error", f"{type(error).__name__}: {error}")
    else:
        gc.freeze()
        gc.enable()
        server.serve(request["options"], params)


if __name__ == "__main__":
    start()
