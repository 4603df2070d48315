"""The plugin that makes a pytest process a worker of rlit. PYTEST_DONT_REWRITE

rlit writes this file into a folder of its own and names it with `-p`. The other modules
come on standard input, so nothing is installed, and coverage tools find no file to measure.
"""

from __future__ import annotations

import json
import os
import shutil
import sys
from types import ModuleType
from typing import IO, Any

import pytest


def claim_standard_streams() -> tuple[IO[bytes], int]:
    """Takes rlit's pipes away from the tests, whose output then goes to standard error."""
    sys.stdout.flush()
    commands, messages = os.fdopen(os.dup(0), "rb"), os.dup(1)
    null = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null, 0)
    os.close(null)
    os.dup2(2, 1)
    return commands, messages


def remove_traces() -> None:
    """A test that starts Python or pytest must not pass this plugin on."""
    folder = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    shutil.rmtree(folder, ignore_errors=True)
    if __name__ in sys.argv:
        place = sys.argv.index(__name__)
        del sys.argv[place - 1 : place + 1]


def load(name: str, source: str) -> None:
    module = sys.modules[f"{__name__}.{name}"] = ModuleType(f"{__name__}.{name}")
    module.__package__ = __name__
    exec(compile(source, f"<rlit/{name}>", "exec"), vars(module))  # noqa: S102
    globals()[name] = module


def pytest_addoption(pluginmanager: pytest.PytestPluginManager) -> None:
    """pytest calls this as it loads the plugin, before it imports any other."""
    commands, messages = claim_standard_streams()
    remove_traces()
    setup: dict[str, Any] = json.loads(commands.readline())
    if not hasattr(pytest, "version_tuple"):
        raise pytest.UsageError(f"rlit needs pytest 7 or later, and this is {pytest.__version__}")
    # A copy of standard error, which pytest is about to capture.
    setup["console"] = os.dup(2)
    for name, source in setup["sources"]:
        load(name, source)
    from rlit_pytest.session import Worker
    from rlit_pytest.wire import Wire, set_variables

    set_variables(setup["variables"])
    pluginmanager.register(Worker(Wire(commands, messages), setup), "rlit-worker")
