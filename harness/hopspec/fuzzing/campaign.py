"""`hopspec fuzz`: explores, shrinks each new cause to its smallest exchange, and saves that."""

import asyncio
import shlex
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from zlib import crc32

from hopspec import runner, settle
from hopspec.checks.request import FIELDS_KEPT
from hopspec.errors import UsageError
from hopspec.fuzzing.case import Case
from hopspec.fuzzing.draws import CAMPAIGNS
from hopspec.fuzzing.search import OutOfBudget, search
from hopspec.gateway import Gateway
from hopspec.results import Result, outcome_of
from hopspec.scenarios import Scenario
from hopspec_wire.jsontext import dumps

LANES = 24  # Failure schedules take turns on them, so that no breaker opens.
_SHRINK_SECONDS = 15
_BLOCKED_IN_A_ROW = 5


@dataclass(frozen=True)
class Budget:
    seed: int
    examples: int  # For each campaign. Shrinking is not counted.
    seconds: float  # For each campaign.


def scenario_of(id: str, case: Case) -> Scenario:
    return Scenario(id, FIELDS_KEPT, case.play, disrupts=bool(case.failures))


def campaigns() -> list[Scenario]:
    return [scenario_of(id, Case()) for id in CAMPAIGNS]


async def replay(gateway: Gateway, cases: Mapping[Path, Case]) -> list[Result]:
    rows = []
    for file, case in cases.items():
        rows.append(await runner.run_one(gateway, scenario_of(f"fuzz/{file.stem}", case)))
        rows[-1].rerun = _rerun(gateway, "--replay", str(file))
    settle.excuse(rows, gateway.target.known_failures)
    return settle.fold_repeats(rows)


def _rerun(gateway: Gateway, *options: str) -> str:
    return shlex.join(["hopspec", "fuzz", *gateway.arguments, *options])


class Campaign:
    """One row for each cause that it finds, or a single row if it finds none."""

    def __init__(self, gateway: Gateway, id: str, budget: Budget, folder: Path, reported: set[str]) -> None:
        self.gateway, self.id, self.budget, self.folder, self.reported = gateway, id, budget, folder, reported
        self.tried = 0
        self._loop = asyncio.get_running_loop()
        self._deadline = time.monotonic() + budget.seconds
        self._blocked: list[Result] = []
        self._cause = ""
        self._smallest: tuple[Case, Result] | None = None
        self._shrink_until = 0.0

    async def run(self) -> list[Result]:
        rows: list[Result] = []
        try:
            while (left := self.budget.examples - self.tried) > 0:
                self._cause, self._smallest = "", None
                await asyncio.to_thread(
                    search, CAMPAIGNS[self.id], self._fails, self.budget.seed + len(rows), left
                )
                if not (row := self._saved()):
                    break
                rows.append(row)
        finally:
            self._deadline = self._shrink_until = 0  # On Ctrl-C, this ends the thread.
        if len(self._blocked) >= min(_BLOCKED_IN_A_ROW, max(self.tried, 1)):
            rows.append(self._blocked[-1])
        again = _rerun(self.gateway, "--seed", str(self.budget.seed), "-k", self.id)
        return rows or [Result(self.id, "pass", rerun=again)]

    def _fails(self, case: Case) -> bool:
        limit = self._shrink_until if self._cause else self._deadline
        if time.monotonic() > limit or len(self._blocked) >= _BLOCKED_IN_A_ROW:
            raise OutOfBudget
        self.tried += not self._cause
        trial = runner.run_one(self.gateway, scenario_of(self.id, case))
        result = asyncio.run_coroutine_threadsafe(trial, self._loop).result()
        self._blocked = [*self._blocked, result] if result.outcome in ("blocked", "error") else []
        settle.excuse([result], self.gateway.target.known_failures)
        new = [v for v in result.violations if not v.known and v.cause not in self.reported]
        if new and not self._cause:
            self._cause = min(new, key=lambda violation: violation.level).cause
            self._shrink_until = time.monotonic() + min(_SHRINK_SECONDS, self.budget.seconds)
        result.violations = [violation for violation in new if violation.cause == self._cause]
        if result.violations and (not self._smallest or len(dumps(case)) <= len(dumps(self._smallest[0]))):
            self._smallest = case, result
        return bool(result.violations)

    def _saved(self) -> Result | None:
        if not self._smallest:
            return None
        case, result = self._smallest
        self.reported.add(self._cause)
        name = f"{crc32(self._cause.encode() + dumps(case)):08x}"
        file = self.folder / f"{self.id.removeprefix('fuzz/')}-{name}.json"
        try:
            case.save(file)
        except OSError as error:
            raise UsageError(f"cannot save {file}: {error.strerror}") from None
        result.id, result.outcome = f"{self.id}/{name}", outcome_of(result.violations)
        result.rerun = _rerun(self.gateway, "--replay", str(file))
        return result
