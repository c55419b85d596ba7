"""Runs scenarios concurrently against a subject. The CLI, pytest and the library all come here."""

import asyncio
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from hopspec.results import Outcome, Result, outcome_of
from hopspec.scenarios import Scenario
from hopspec.text import Redactor
from hopspec.trial import Blocked, Skipped, Stopped, Trial

OnResult = Callable[[Result], None]


class Subject(Protocol):
    def trial(self, scenario: Scenario) -> AbstractAsyncContextManager[Trial]:
        """Waits for this scenario's turn. May raise `Skipped` or `Blocked`."""

    def rerun(self, scenario: Scenario) -> str:
        """The command that runs this scenario alone."""


async def run(
    subject: Subject, scenarios: Sequence[Scenario], on_result: OnResult | None = None
) -> list[Result]:
    """Results in the order of `scenarios`, before `settle` has seen them."""

    async def one(scenario: Scenario) -> Result:
        result = await run_one(subject, scenario)
        if on_result:
            on_result(result)
        return result

    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(one(scenario)) for scenario in scenarios]
    return [task.result() for task in tasks]


async def run_one(subject: Subject, scenario: Scenario) -> Result:
    result = Result(scenario.id, "pass", requirement=scenario.requirement.id, rerun=subject.rerun(scenario))
    secrets: list[str] = []
    try:
        async with subject.trial(scenario) as trial:
            secrets, started = trial.secrets(), time.monotonic()
            try:
                await _play(trial, result)
            finally:
                result.seconds = round(time.monotonic() - started, 3)
                if result.outcome not in ("pass", "skip"):
                    result.exchanges = trial.transcripts()
    except Exception as error:
        result.outcome, result.reason = _ending(error)
    return Redactor(secrets).struct(result)


async def _play(trial: Trial, result: Result) -> None:
    try:
        await trial.scenario.run(trial)
    except Stopped:
        result.stopped = True
    except Exception as error:
        result.outcome, result.reason = _ending(error)
    try:
        await trial.conclude()
    except Blocked as blocked:
        result.outcome, result.reason = _ending(blocked)
        return
    result.violations = trial.violations
    if result.outcome != "pass" and any(violation.level == "MUST" for violation in trial.violations):
        # What the general checks found explains why the scenario could not go on.
        result.outcome, result.reason, result.stopped = "pass", "", True
    if result.stopped and not result.violations:
        result.outcome, result.reason = "blocked", "no upstream was asked, so it could not go on"
    elif result.outcome == "pass":
        result.outcome = outcome_of(result.violations)


def _ending(error: Exception) -> tuple[Outcome, str]:
    if isinstance(error, Skipped | Blocked):
        return "skip" if isinstance(error, Skipped) else "blocked", str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return "error", f"{type(error).__name__}: {error} (in {place.name}, line {place.lineno})"
