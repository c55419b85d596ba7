"""The suites of a pytest session: how they are collected, and what becomes of their reports."""

import re
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import msgspec
import pytest

from hopspec import reports
from hopspec.errors import UsageError
from hopspec.reports.excerpts import flat
from hopspec.reports.files import check_writable
from hopspec.reports.summary import Summary
from hopspec.results import Report
from hopspec.scenarios import share
from hopspec.testing.nodes import Suite
from hopspec.testing.options import REPORT_FORMS
from hopspec.testing.subjects import FileSubject, GatewaySubject, Subject


class Suites:
    """A plugin that is registered once a run has a suite."""

    def __init__(self, config: pytest.Config) -> None:
        self._config, self._strict = config, config.getoption("hopspec_strict")
        self._is_worker = hasattr(config, "workerinput")
        given = {form: config.getoption(f"hopspec_{form}") for form in REPORT_FORMS}
        self._files = {form: config.invocation_params.dir / path for form, path in given.items() if path}
        self._named: dict[str, Subject] = {}  # By the options or the ini file.
        self._suites: list[Suite] = []
        self._reports: dict[str, Report] = {}
        self._trouble = ""

    def name_subjects(self, targets: list[str], vendors: list[str], folder: Path) -> None:
        try:
            for argument in targets:
                subject = FileSubject(argument, folder)
                path, root = subject.path, self._config.rootpath.resolve()
                is_inside = path and path.is_relative_to(root)
                self._named[str(path.relative_to(root)) if path and is_inside else argument] = subject
            for arguments in vendors:
                from hopspec.testing.vendors import VendorSubject

                vendor = VendorSubject(arguments)
                self._named[vendor.name] = vendor
        except UsageError as error:
            raise pytest.UsageError(f"hopspec: {error}") from None
        self._check_options()

    def _check_options(self) -> None:
        """What would lose a finished run is refused before it."""
        paths = [path.resolve() for path in self._files.values()]
        inputs = [subject.path for subject in self._named.values() if isinstance(subject, FileSubject)]
        try:
            share([], self._config.getoption("hopspec_shard") or "1/1")
            if clashes := [path for path in paths if paths.count(path) > 1 or path in inputs]:
                raise UsageError(f"a report would overwrite {clashes[0]}")
            for path in paths * (not self._is_worker):
                check_writable(path)
            if "codex" in self._config.getoption("hopspec_client"):
                from hopspec.codex import find_codex

                find_codex()
        except UsageError as error:
            raise pytest.UsageError(f"hopspec: {error}") from None

    def collector(self, parent: pytest.Collector, name: str, subject: Subject, **node: Any) -> Suite:
        if not self._suites and not self._named:
            self._check_options()
        self._suites.append(Suite.from_parent(parent, name=name, subject=subject, **node))
        return self._suites[-1]

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> Suite | None:
        """A target file that is also an argument, as in `pytest hopspec.toml::failover/before-stream`."""
        if parent.session.isinitpath(file_path):
            for name, subject in self._named.items():
                if isinstance(subject, FileSubject) and subject.path == file_path.resolve():
                    return self.collector(parent, file_path.name, subject, path=file_path, nodeid=name)
        return None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None]:
        """The rest come last, when every conftest has declared its scenarios, and before any selection."""
        for name, subject in self._named.items():
            if all(suite.subject is not subject for suite in self._suites):
                path = subject.path if isinstance(subject, FileSubject) else None
                items += session.genitems(self.collector(session, name, subject, path=path, nodeid=name))
        return (yield)

    def receive(self, encoded: bytes) -> None:
        """The reports of an xdist worker. Each worker that ran a test of a suite has the same one."""
        self._reports |= msgspec.json.decode(encoded, type=dict[str, Report])

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        for suite in self._suites:
            if self._is_empty_shard(suite) and isinstance(suite.subject, GatewaySubject):
                suite.keep(Report.of("check", suite.subject.target.name, [], partial=True), set())
        self._reports |= {suite.nodeid: suite.report for suite in self._suites if suite.report}
        if self._is_worker:
            vars(self._config)["workeroutput"]["hopspec"] = msgspec.json.encode(self._reports)
            return
        try:
            for name, report in self._reports.items():
                reports.write(report, strict=self._strict, **self._files_of(name))
        except UsageError as error:
            self._trouble, session.exitstatus = str(error), pytest.ExitCode.USAGE_ERROR

    def _is_empty_shard(self, suite: Suite) -> bool:
        """`hopspec merge` wants a report from every shard, also from one that `-k` left nothing."""
        option = self._config.getoption
        is_run = not (option("collectonly") or suite.session.testsfailed)
        return bool(option("hopspec_shard")) and is_run and not suite.selected()

    def _files_of(self, suite: str) -> dict[str, Path]:
        if len(self._reports) == 1:
            return self._files
        tag = re.sub(r"\W+", "-", suite).strip("-")
        return {form: path.with_stem(f"{path.stem}-{tag}") for form, path in self._files.items()}

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        for name, report in sorted(self._reports.items()):
            terminalreporter.section(flat(f"hopspec {report.command}: {report.subject}"))
            for line in _summary(Summary(report, self._strict), self._files_of(name)):
                terminalreporter.line(flat(line))
        if self._trouble:
            terminalreporter.line(f"hopspec: {self._trouble}", red=True)


def _summary(summary: Summary, files: dict[str, Path]) -> Iterator[str]:
    """A warning passes as a test, so it is told here. As a Python warning, `-W error` would fail it."""
    for cause in summary.causes:
        if cause.outcome == "warn":
            yield f"WARN {cause.result.id}: {cause.violation.message} ({cause.violation.cause})"
    for table in (summary.report.facts, summary.report.capabilities, files):
        yield from (f"{name}: {value}" for name, value in table.items())
    yield from (f"{name}: {verdict}{note and f' ({note})'}" for name, verdict, note in summary.clients)
    yield f"{summary.headline}: {summary.totals}. {summary.partial}".rstrip()
