"""What changed between two runs."""

from typing import NamedTuple

from hopspec.reports.summary import UNTESTED, Cause, Summary
from hopspec.requirements import CLIENTS
from hopspec.results import Report, Result


class Regression(NamedTuple):
    cause: Cause
    spread: list[str]  # For a cause that is not new: the scenarios that it had spared.


class Changes(NamedTuple):
    regressions: list[Regression]
    fixed: list[str]  # Causes.
    lost: list[str]  # Scenarios that were judged, and now are not.
    added: list[str]  # Scenarios that were not judged, and now are.
    verdicts: dict[str, tuple[str, str]]  # Those that changed, by the client's name.

    def counted(self, strict: bool) -> list[Regression]:
        """A cause under `known_failures` has been accepted, and a warning counts only with `strict`."""
        failing = ("fail", "warn") if strict else ("fail",)
        return [regression for regression in self.regressions if regression.cause.outcome in failing]

    def exit_status(self, strict: bool) -> int:
        return 1 if self.counted(strict) else 2 if self.lost else 0


def changes(old: Report, new: Report) -> Changes:
    """Causes are compared, not outcomes: the row that holds a shared cause differs from run to run."""
    before, after = _causes_by_row(old), _causes_by_row(new)
    was = {violation.cause for result in old.results for violation in result.violations + result.repeats}
    stopped = {result.id for result in old.results if result.stopped}
    summary = Summary(new)
    regressions = []
    for cause in summary.causes + summary.known:
        key = cause.violation.cause
        spread = [
            id for id in after if key in after[id] and key not in before.get(id, {key}) and id not in stopped
        ]
        if key not in was or spread:
            regressions.append(Regression(cause, spread if key in was else []))
    retested = {id for id in before if id in after} - {result.id for result in new.results if result.stopped}
    still = {key for keys in after.values() for key in keys}
    return Changes(
        regressions,
        fixed=sorted({key for id in retested for key in before[id]} - still),
        lost=[id for id in before if id not in after],
        added=[id for id in after if id not in before],
        verdicts={
            name: (old.clients[client] or "not tested", new.clients[client] or "not tested")
            for client, name in CLIENTS.items()
            if old.clients[client] != new.clients[client]
        },
    )


def _causes_by_row(report: Report) -> dict[str, set[str]]:
    """Of the rows that were judged."""
    judged = [result for result in report.results if result.outcome not in UNTESTED]
    return {
        row_key(report, result): {v.cause for v in result.violations + result.repeats} for result in judged
    }


def row_key(report: Report, result: Result) -> str:
    """Two captures of a stream have different names, and are still the same test."""
    return "the stream" if report.command == "lint" and len(report.results) == 1 else result.id
