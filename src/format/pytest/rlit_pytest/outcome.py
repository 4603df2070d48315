"""From pytest's reports on one case to what rlit is told of it."""

from __future__ import annotations

from typing import Any

import pytest

HEADINGS = {"setup": "Error at set-up:\n", "teardown": "Error at tear-down:\n"}


def skip_reason(report: pytest.TestReport | pytest.CollectReport) -> str:
    text = str(report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr)
    return text[len("Skipped: ") :] if text.startswith("Skipped: ") else text


def messages(report: pytest.TestReport) -> list[str]:
    """The exceptions' own words. The source lines of a traceback show nothing of a device."""
    chain = [link[1] for link in getattr(report.longrepr, "chain", ())]
    crashes = chain or [getattr(report.longrepr, "reprcrash", None)]
    found = [str(crash.message) for crash in crashes if crash is not None]
    return found or [report.longreprtext]


def is_subtest(report: pytest.TestReport) -> bool:
    return type(report).__name__.lower() == "subtestreport"


def heading(report: pytest.TestReport) -> str:
    return f"{report.head_line}:\n" if is_subtest(report) else HEADINGS.get(report.when, "")


def failed_line(item: pytest.Item, report: pytest.TestReport) -> int:
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash is not None and str(crash.path) == str(item.path):
        return int(crash.lineno)
    return (item.location[1] or 0) + 1


def is_declared(item: pytest.Item, report: pytest.TestReport, reason: str) -> bool:
    """Whether the skip was settled before the case began, so that its card had no part in it."""
    marks = (mark for mark in item.iter_markers() if mark.name in ("skip", "skipif"))
    is_marked = report.when == "setup" and next(marks, None) is not None
    owners = (getattr(item, "cls", None), getattr(item, "function", None))
    is_decorated = any(getattr(owner, "__unittest_skip__", False) for owner in owners)
    return is_marked or is_decorated or reason.startswith("could not import ")


def summarize(item: pytest.Item, reports: list[pytest.TestReport]) -> dict[str, Any]:
    body: dict[str, Any] = {"outcome": "unreported", "seconds": 0.0}
    failed, deciding, sections = [], None, {}
    for report in reports:
        sections.update(dict.fromkeys(report.sections))
        if report.failed:
            failed.append(report)
        if not is_subtest(report):
            body["seconds"] += report.duration
            if report.when == "call" or (report.when == "setup" and not report.passed):
                deciding = report
    if sections:
        body["output"] = "".join(f"-- {name} --\n{text.rstrip()}\n" for name, text in sections)
    shown = failed
    if failed:
        is_xpass = [str(it.longrepr).startswith("[XPASS(strict)]") for it in failed] == [True]
        body["outcome"] = "xpassed" if is_xpass else "failed"
        body["in_setup"] = failed[0].when == "setup"
        body["at"] = {"file": str(item.path), "line": failed_line(item, failed[0])}
    elif deciding is None:
        return body
    elif deciding.passed:
        body["outcome"] = "passed"
        if hasattr(deciding, "wasxfail"):
            body["text"] = "The case is marked xfail, not strictly, and passed.\n"
    elif deciding.skipped and hasattr(deciding, "wasxfail"):
        body["outcome"], body["reason"] = "xfailed", deciding.wasxfail
        body["in_setup"] = deciding.when == "setup"
        shown = [deciding]
    elif deciding.skipped:
        body["outcome"], body["reason"] = "skipped", skip_reason(deciding)
        body["is_declared"] = is_declared(item, deciding, body["reason"])
    if shown:
        body["text"] = "".join(f"{heading(it)}{it.longreprtext}\n" for it in shown)
        body["messages"] = "\n".join(text for it in shown for text in messages(it))
    return body


def made_up(name: str, outcome: str, text: str) -> list[pytest.TestReport]:
    """The reports for a case that pytest itself gave none for, such as one that crashed."""
    file, _, rest = name.partition("::")
    location = (file, None, rest)
    if outcome == "skipped":
        first = pytest.TestReport(name, location, {}, "skipped", (file, 0, text), "setup")
    else:
        first = pytest.TestReport(name, location, {}, "failed", text, "call")
    return [first, pytest.TestReport(name, location, {}, "passed", None, "teardown")]
