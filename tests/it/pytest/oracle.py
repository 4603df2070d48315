"""A plugin for plain pytest that writes down each word its terminal would count, in `oracle.txt`."""

from __future__ import annotations

import pytest


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    with open("oracle.txt", "w", encoding="utf-8") as file:
        for word, reports in terminalreporter.stats.items():
            for report in reports:
                is_subtest = type(report).__name__ == "SubtestReport"
                if word and hasattr(report, "when") and (report.failed or not is_subtest):
                    print(word, report.nodeid, sep="\t", file=file)
