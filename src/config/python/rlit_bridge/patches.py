"""Notices when a suite changes the code or the constants of lit's modules."""

from __future__ import annotations

import re
import sys
from types import FunctionType, ModuleType
from typing import Any, Iterator

WATCHED = (FunctionType, staticmethod, classmethod, property, type, str, int, re.Pattern)

# These parts of lit only decide which commands run, or report on them. A change to any other
# part may alter how lit's shell runs a command, and then that shell must run it.
OUTSIDE_THE_SHELL = re.compile(
    r"lit\.(BooleanExpression|Test|TestingConfig|formats)\..*"
    r"|lit\.TestRunner\.(execute(ShTest|Script|ScriptInternal)|_runShTest|getTempPaths"
    r"|\w*Substitutions|_?parse\w+|(IntegratedTestKeywordParser|ParserKind|\w+Directive)\b.*)"
)


def behaviour(value: object) -> object:
    return (value, value.__code__) if isinstance(value, FunctionType) else value


class Patches:
    """Remembers lit as it is when this object is made."""

    def __init__(self) -> None:
        self.before: list[tuple[str, Any, dict[str, object]]] = []
        for name, module in list(sys.modules.items()):
            # rlit sends messages itself, and lit.llvm only helps to fill in configs.
            if name.startswith("lit.") and not name.startswith(("lit.llvm", "lit.LitConfig")):
                self.watch(name, module)
                for value in vars(module).values():
                    if isinstance(value, type) and value.__module__ == name:
                        self.watch(f"{name}.{value.__name__}", value)

    def watch(self, name: str, holder: ModuleType | type) -> None:
        members = vars(holder)
        watched = (key for key in members if isinstance(members[key], WATCHED))
        self.before.append((name, members, {key: behaviour(members[key]) for key in watched}))

    def changed(self) -> Iterator[str]:
        """The full name of each function or constant that has been replaced since then."""
        for name, members, before in self.before:
            for key, value in before.items():
                if behaviour(members.get(key)) != value:
                    yield f"{name}.{key}"

    def affect_the_shell(self) -> bool:
        return any(not OUTSIDE_THE_SHELL.fullmatch(name) for name in self.changed())
