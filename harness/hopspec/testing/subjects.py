"""What a suite can judge: a target file, an app that a fixture gives, or a vendor."""

import asyncio
import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import pytest

from hopspec import settle
from hopspec.checking import check_async, choose, report_of, validate
from hopspec.errors import UsageError
from hopspec.launch import InProcess, Source
from hopspec.results import Report
from hopspec.scenarios import Scenario, library, matches, share
from hopspec.target import Target, TargetFile
from hopspec.testing.crew import Crew
from hopspec_wire import tomlfile

_WORTH_A_START = 100  # Scenarios. Fewer are done sooner than another copy of a gateway has started.
_OF_A_PROCESS = ("command", "env", "files", "install", "reset", "usage")


class Subject(ABC):
    @abstractmethod
    def scenarios(self, config: pytest.Config) -> list[Scenario]:
        """Those that the options ask for, in the order of the report."""

    @abstractmethod
    def other_rows(self, config: pytest.Config) -> list[str]:
        """The rows that judge the run as a whole."""

    @abstractmethod
    def judge(self, ids: set[str], test: pytest.Item, crew: Crew) -> Report:
        """Run the rows with these ids. `test` is the first of their tests to run."""


def run_to_end(work: Coroutine[Any, Any, Report]) -> Report:
    """`asyncio.run` would unset the thread's event loop, which an async plugin may own."""
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        return runner.run(work)


class GatewaySubject(Subject):
    def __init__(self, target: Target) -> None:
        self.target = target

    @abstractmethod
    def source(self, target: Target, test: pytest.Item) -> Source: ...

    @abstractmethod
    def rerun(self, test: pytest.Item, id: str) -> list[str]:
        """The arguments for pytest. `hopspec check` does not know a conftest's scenarios."""

    def scenarios(self, config: pytest.Config) -> list[Scenario]:
        validate(self.target)
        chosen = choose(slow=config.getoption("hopspec_slow"), clients=config.getoption("hopspec_client"))
        return share(chosen, shard) if (shard := config.getoption("hopspec_shard")) else chosen

    def other_rows(self, config: pytest.Config) -> list[str]:
        """A known failure that names a cause has no scenario to fail once it is fixed."""
        ids = [scenario.id for scenario in library("gateway")]
        causes = [key for key in self.target.known_failures if not any(matches(id, key) for id in ids)]
        is_whole = (config.getoption("hopspec_shard") or "1/1").strip() == "1/1"
        return [settle.STILL_FAILS.id] if causes and is_whole else []

    def judge(self, ids: set[str], test: pytest.Item, crew: Crew) -> Report:
        scenarios = [scenario for scenario in library("gateway") if scenario.id in ids]
        # A target with few lanes or a `reset` often stands for one installation, which cannot run twice.
        usual = 1 if self.target.lanes or self.target.reset else len(scenarios) // _WORTH_A_START
        copies = min(test.config.getoption("hopspec_copies") or usual, crew.size, len(scenarios))
        if copies > 1:
            source = self.source(msgspec.structs.replace(self.target, known_failures={}, flaky=[]), test)
            parts = [partial(_check, source, scenarios[number::copies]) for number in range(copies)]
            report = self._joined(crew.share(parts))
        else:
            (report,) = crew.share([partial(_check, self.source(self.target, test), scenarios)])
        options = {scenario.id: scenario.options for scenario in scenarios}
        for row in (row for row in report.results if row.id in options):
            words = [word.replace("--", "--hopspec-") for word in options[row.id]]
            row.rerun = shlex.join(["pytest", *self.rerun(test, row.id), *words])
        return report

    def _joined(self, parts: Sequence[Report]) -> Report:
        """The report that a single run would give."""
        rows = sorted((row for part in parts for row in part.results), key=lambda row: row.id)
        for row in rows:
            row.violations, row.repeats = row.violations + row.repeats, []
        facts = parts[0].facts | {"copies": str(len(parts))}
        if "log" in facts:
            facts["log"] = "; ".join(part.facts["log"] for part in parts)
        return report_of(self.target, rows, max(part.seconds for part in parts), facts)


def _check(source: Source, scenarios: Sequence[Scenario]) -> Report:
    return run_to_end(check_async(source, scenarios))


class FileSubject(GatewaySubject):
    def __init__(self, argument: str, folder: Path) -> None:
        path = folder / argument
        self.path = path.resolve() if path.suffix or path.is_file() else None  # None: a built-in name.
        self._file = TargetFile.load(path if self.path else argument)
        self.argument = argument
        super().__init__(self._file.target)

    def source(self, target: Target, test: pytest.Item) -> Source:
        return TargetFile(target, self._file.folder, self.argument)

    def rerun(self, test: pytest.Item, id: str) -> list[str]:
        if self.path is None:
            return [f"--hopspec-target={self.argument}", "-k", id]
        path = _from_here(self.path, test.config)
        return [f"--hopspec-target={path}", f"{path}::{id}"]


class AppSubject(GatewaySubject):
    def __init__(self, fixture: str, target: Target) -> None:
        super().__init__(target)
        self._fixture = fixture

    def source(self, target: Target, test: pytest.Item) -> Source:
        from hopspec.testing.serving import serving

        assert isinstance(test, pytest.Function)
        request = test.funcargs["request"]
        assert isinstance(request, pytest.FixtureRequest)
        make_app: Callable[..., Any] = request.getfixturevalue(self._fixture)
        return InProcess(target, partial(serving, self._fixture, make_app))

    def rerun(self, test: pytest.Item, id: str) -> list[str]:
        return ["::".join([_from_here(test.path, test.config), *test.nodeid.split("::")[1:-1], id])]


def _from_here(path: Path, config: pytest.Config) -> str:
    here = config.invocation_params.dir.resolve()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def gateway_suite(fixture: str, **target: Any) -> AppSubject:
    """Assign this to a name in a test module, and it becomes one test a scenario.

    `fixture` names a fixture whose value is a function from the plan to an ASGI or WSGI app. The keywords
    are those of a target file, such as `profile`, `features` and `known_failures`.
    """
    if given := [name for name in _OF_A_PROCESS if name in target]:
        raise UsageError(f"gateway_suite: `{given[0]}` is for a gateway that a target file starts")
    try:
        return AppSubject(fixture, tomlfile.convert({"name": fixture} | target, Target))
    except ValueError as error:
        raise UsageError(f"gateway_suite: {error}") from None
