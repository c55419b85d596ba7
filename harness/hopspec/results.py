"""What a run produces. `Report` is the JSON report, and all that the other reports may read."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any, Literal, get_args

import msgspec

from hopspec.requirements import CLIENTS, REQUIREMENTS, Effect, Level, Requirement, Verdict

FORMAT = 1
Outcome = Literal["pass", "warn", "fail", "known", "skip", "blocked", "error"]
JUDGED: tuple[Outcome, ...] = ("pass", "warn", "fail", "known")


class Violation(msgspec.Struct, omit_defaults=True):
    requirement: str
    level: Level
    message: str
    detail: str = ""  # Tells one root cause from another under the same requirement, such as a field.
    where: str = ""  # A JSON path, a header, or a byte offset.
    line: int | None = None  # In the reply's body.
    expected: str = ""  # The text around the difference, on each side.
    actual: str = ""
    clients: dict[str, Effect] = {}  # Where this case differs from what the requirement says.
    exchange: int | None = None  # An index into the result's `exchanges`.
    general: bool = False  # Found by a general check, not by the scenario itself.
    known: str = ""  # The reason given under `known_failures`.
    reported_in: str = ""  # On a repeat: the scenario that holds this cause.

    @classmethod
    def of(cls, requirement: Requirement, message: str, **evidence: Any) -> "Violation":
        return cls(requirement.id, requirement.level, message, **evidence)

    @property
    def cause(self) -> str:
        return f"{self.requirement}:{self.detail}" if self.detail else self.requirement


class Message(msgspec.Struct, omit_defaults=True):
    """One HTTP message, for reading: keys are removed and a long body is shortened."""

    start: str
    headers: list[tuple[str, str]] = []
    body: str = ""
    end: str = ""  # How it ended, unless it was complete.


class Leg(msgspec.Struct, omit_defaults=True):
    peer: str
    request: Message
    response: Message | None = None


class Transcript(msgspec.Struct, omit_defaults=True):
    """An exchange: the client's leg, then each attempt that the gateway made upstream."""

    client: Leg
    upstream: list[Leg] = []


class Result(msgspec.Struct):
    id: str
    outcome: Outcome
    violations: list[Violation] = []
    repeats: list[Violation] = []  # Seen here too, but reported once, in another row.
    reason: str = ""  # Why it is skipped, blocked, known, or an error.
    requirement: str = ""  # The one that the scenario is about.
    stopped: bool = False  # A violation kept it from reaching its end.
    rerun: str = ""
    seconds: float = 0
    exchanges: list[Transcript] = []  # Kept for rows that did not pass.


class Report(msgspec.Struct):
    format: int
    hopspec: str
    command: str  # check, fuzz, certify or lint.
    subject: str
    date: str
    clients: dict[str, Verdict | None]  # None: too little was tested to say that it works.
    results: list[Result]
    requirements: dict[str, Requirement] = {}  # Those that were broken, so that a report stands alone.
    partial: bool = False  # Something was skipped, left out, or could not be tested.
    seconds: float = 0
    facts: dict[str, str] = {}  # Shown in the heading: the profile, the log, what was spent.
    capabilities: dict[str, str] = {}  # For a vendor.

    @classmethod
    def of(cls, command: str, subject: str, results: list[Result], **fields: Any) -> "Report":
        from importlib.metadata import version

        violations = [violation for result in results for violation in result.violations + result.repeats]
        broken = {
            v.requirement: REQUIREMENTS[v.requirement] for v in violations if v.requirement in REQUIREMENTS
        }
        broken |= fields.pop("requirements", {})
        untested = any(result.outcome not in JUDGED for result in results)
        fields["partial"] = untested or fields.get("partial", False)
        date = datetime.now(UTC).isoformat(timespec="seconds")
        report = cls(FORMAT, version("hopspec"), command, subject, date, {}, results, broken, **fields)
        counts = report.counts()
        judged = sum(counts[outcome] for outcome in JUDGED)
        is_enough = judged >= max(counts["blocked"] + counts["error"], 1)
        for client in CLIENTS:
            verdict = worst(report.effects(v)[client].verdict for v in violations)
            report.clients[client] = verdict if is_enough or verdict != "works" else None
        return report

    def effects(self, violation: Violation) -> dict[str, Effect]:
        return self.requirements[violation.requirement].clients | violation.clients

    def counts(self) -> Counter[Outcome]:
        return Counter(result.outcome for result in self.results)

    def causes(self) -> Iterator[tuple[Violation, Result, list[str]]]:
        """Each root cause once: its first violation, that row, and the other scenarios that show it."""
        first: dict[tuple[str, bool], tuple[Violation, Result]] = {}
        seen: dict[str, dict[str, None]] = {}
        for result in self.results:
            for violation in result.violations:
                first.setdefault((violation.cause, bool(violation.known)), (violation, result))
            for violation in result.violations + result.repeats:
                seen.setdefault(violation.cause, {})[result.id] = None
        for violation, result in first.values():
            yield violation, result, [id for id in seen[violation.cause] if id != result.id]

    def exit_status(self, strict: bool = False) -> int:
        """0 conformant, 1 violations, 2 could not judge."""
        counts = self.counts()
        if counts["fail"]:
            return 1
        if counts["blocked"] or counts["error"]:
            return 2
        return 1 if strict and counts["warn"] else 0


def worst(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=get_args(Verdict).index, default="works")


def outcome_of(violations: list[Violation]) -> Outcome:
    levels = {violation.level for violation in violations if not violation.known}
    return "fail" if "MUST" in levels else "warn" if levels else "known" if violations else "pass"
