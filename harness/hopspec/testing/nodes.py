"""A suite and its tests. The first test to run makes one run of all that are selected; each then has a row."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from hopspec import settle
from hopspec.errors import UsageError
from hopspec.reports import explain_result
from hopspec.reports.excerpts import flat
from hopspec.results import Report, Result
from hopspec.scenarios import Scenario
from hopspec.testing.crew import Crew
from hopspec.testing.options import MARKER
from hopspec.testing.subjects import AppSubject, Subject


class Suite(pytest.Collector):
    def __init__(self, *, subject: Subject, **node: Any) -> None:
        super().__init__(**node)
        self.subject = subject
        self.report: Report | None = None
        self._scenarios: dict[str, Scenario] = {}
        self._rows: dict[str, Result] = {}
        self._first: pytest.Item | None = None

    def collect(self) -> Iterator[pytest.Item]:
        try:
            self._scenarios = {scenario.id: scenario for scenario in self.subject.scenarios(self.config)}
        except UsageError as error:
            raise self.CollectError(f"hopspec: {error}") from None
        self.add_marker(MARKER)
        if self.config.pluginmanager.has_plugin("timeout"):
            self.add_marker(pytest.mark.timeout(0))  # One test bears the whole run, which has its own limits.
        for id in [*self._scenarios, *self.subject.other_rows(self.config)]:
            test = self._test(id)
            level = self._scenarios[id].requirement.level if id in self._scenarios else "MUST"
            for word in (id.partition("/")[0], level):
                test.add_marker(marker(self.config, word))
            yield test

    def _test(self, id: str) -> pytest.Item:
        if isinstance(self.subject, AppSubject):
            return FixtureRow.from_parent(self, name=id, callobj=_verdict_of_request)
        return Row.from_parent(self, name=id)

    def selected(self) -> set[str]:
        tests = (item for item in self.session.items if item.parent is self)
        return {test.name for test in tests if not test.get_closest_marker("skip")}

    def prepare(self, test: pytest.Item) -> None:
        """What could not be judged is an error in the setup, and no failure of the subject."""
        if self.config.getoption("setuponly", False):
            return
        if self.report is None:
            self._first = self._first or test
            if self._first is not test:
                pytest.skip(f"the run could not be made; see the error of {self._first.name}")
            self._run(test)
        if (row := self._rows.get(test.name)) and row.outcome in ("blocked", "error"):
            pytest.fail(f"could not judge: {flat(row.reason)}\n\n{self._explained(row)}", pytrace=False)

    def _run(self, test: pytest.Item) -> None:
        ids = self.selected()
        try:
            report = self.subject.judge(ids, test, Crew(self.config, self.nodeid))
        except UsageError as error:
            raise pytest.fail.Exception(f"could not judge: {error}", pytrace=False) from None
        self.keep(report, ids)

    def keep(self, report: Report, ids: set[str]) -> None:
        if not ids >= self._scenarios.keys():
            report.facts["selection"] = f"{len(ids & self._scenarios.keys())} of {len(self._scenarios)} tests"
        if (shard := self.config.getoption("hopspec_shard")) and report.command == "check":
            report.facts["shard"] = shard.strip()
        self.report, self._rows = report, {row.id: row for row in report.results}

    def verdict(self, id: str) -> None:
        if id != settle.STILL_FAILS.id:
            self._state(self._rows[id])
        elif stale := [row for row in self._rows.values() if row.id not in self._scenarios]:
            pytest.fail("\n\n".join(map(self._failure, stale)), pytrace=False)
        elif not self.selected() >= self._scenarios.keys():
            pytest.skip("only a whole run can show that a cause is gone")

    def _state(self, row: Result) -> None:
        if row.outcome == "skip":
            pytest.skip(flat(row.reason))
        if row.outcome == "known":
            pytest.xfail(flat(row.reason))  # With --runxfail this returns.
        if row.outcome != "pass" and (row.outcome != "warn" or self.config.getoption("hopspec_strict")):
            pytest.fail(self._failure(row), pytrace=False)

    def _failure(self, row: Result) -> str:
        """The first line is the one that pytest's short summary shows."""
        first = min(row.violations, key=lambda each: (bool(each.known), each.level), default=None)
        strict = "[XPASS(strict)] " if first and first.requirement == settle.STILL_FAILS.id else ""
        return f"{strict}{flat(first.message if first else row.reason)}\n\n{self._explained(row)}"

    def _explained(self, row: Result) -> str:
        assert self.report
        return explain_result(self.report, row)


def marker(config: pytest.Config, word: str) -> str:
    """`hopspec_` and a theme or a level. The prefix keeps a theme such as `timeout` from waking a plugin."""
    name = f"{MARKER}_{re.sub(r'[^a-z0-9]', '_', word.lower())}"
    if (line := f"{name}: hopspec's `{word}` scenarios") not in config.getini("markers"):
        config.addinivalue_line("markers", line)
    return name


def _suite_of(test: pytest.Item) -> Suite:
    assert isinstance(test.parent, Suite)
    return test.parent


class Row(pytest.Item):
    """A test that uses no fixture, so that a repository's autouse fixtures cannot disturb the run."""

    def setup(self) -> None:
        _suite_of(self).prepare(self)

    def runtest(self) -> None:
        _suite_of(self).verdict(self.name)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class FixtureRow(pytest.Function):
    def setup(self) -> None:
        super().setup()
        _suite_of(self).prepare(self)

    reportinfo = Row.reportinfo


def _verdict_of_request(request: pytest.FixtureRequest) -> None:
    _suite_of(request.node).verdict(request.node.name)
