"""Describes the collected cases to rlit."""

from __future__ import annotations

from typing import Any

import pytest

from .wire import encode


def group_of(marks: list[pytest.Mark]) -> str | None:
    """The name of the case's `xdist_group`. Several marks make one name, as under xdist."""
    groups = (mark for mark in marks if mark.name == "xdist_group")
    names = {str(it.args[0] if it.args else it.kwargs.get("name", "default")) for it in groups}
    return "_".join(sorted(names)) or None


def shared_scope(item: pytest.Item) -> str | None:
    """The id of the module or class that keeps a fixture of the case from one case to the next."""
    definitions = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
    scopes = {definition.scope for stack in definitions.values() for definition in stack}
    if "module" in scopes:
        return item.nodeid.partition("::")[0]
    owner = item.getparent(pytest.Class) if "class" in scopes else None
    return owner.nodeid if owner else None


def rules_of(item: pytest.Item, marks: list[pytest.Mark]) -> list[dict[str, object]]:
    """The `rlit` marks, with the one nearest to the case last."""
    line = (item.location[1] or 0) + 1
    at = {"file": str(item.path), "line": line}
    return [
        {"at": at, "has_arguments": bool(mark.args), "keys": encode(mark.kwargs)}
        for mark in reversed(marks)
        if mark.name == "rlit"
    ]


def describe(items: list[pytest.Item], dist: str) -> dict[str, Any]:
    """Most cases have the same traits as many others, so each set of traits is sent once."""
    scopes = [shared_scope(item) for item in items]
    shared = set(scopes)
    traits: dict[object, tuple[int, dict[str, object]]] = {}
    places = []
    for item, scope in zip(items, scopes):
        marks = list(item.iter_markers())
        labels = tuple(dict.fromkeys(mark.name for mark in marks))
        file = item.nodeid.partition("::")[0]
        group = group_of(marks) if "xdist_group" in labels else None
        if group is not None:
            unit = f"@{group}"
        elif dist == "loadscope":
            unit = item.nodeid.partition("[")[0].rpartition("::")[0] or file
        else:
            unit = file if dist == "loadfile" or file in shared else scope or ""
        rules = rules_of(item, marks) if "rlit" in labels else []
        key = (labels, unit, repr(rules))
        if key not in traits:
            is_bound = group is not None or dist in ("loadfile", "loadscope")
            body = {"labels": labels, "unit": unit, "is_bound": is_bound}
            traits[key] = (len(traits), {**body, "rules": rules})
        places.append(traits[key][0])
    return {"traits": [body for _, body in traits.values()], "traits_of": places}
