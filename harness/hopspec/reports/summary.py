"""What every form of the report says, worked out once."""

from collections import Counter
from typing import NamedTuple, get_args

from hopspec.requirements import CLIENTS, Effect, Requirement
from hopspec.results import Outcome, Report, Result, Violation

OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
UNTESTED: tuple[Outcome, ...] = ("error", "blocked", "skip")
_COUNTED = {
    "pass": "passed",
    "warn": "warned",
    "fail": "failed",
    "known": "known",
    "skip": "skipped",
    "blocked": "blocked",
    "error": "with an error in hopspec",
}
_NAMED_AT_MOST = 3


class Cause(NamedTuple):
    violation: Violation
    result: Result
    others: list[str]  # The other scenarios that show it.
    requirement: Requirement
    effects: dict[str, Effect]  # By the client's name as it is shown.

    @classmethod
    def of(cls, report: Report, violation: Violation, result: Result, others: list[str]) -> "Cause":
        effects = report.effects(violation)
        named = {name: effects[client] for client, name in CLIENTS.items()}
        return cls(violation, result, others, report.requirements[violation.requirement], named)

    @property
    def outcome(self) -> Outcome:
        return "known" if self.violation.known else "fail" if self.violation.level == "MUST" else "warn"

    @property
    def place(self) -> str:
        line = f"line {self.violation.line}" if self.violation.line else ""
        return ", ".join(filter(None, (line, self.violation.where)))


class Group(NamedTuple):
    """Rows without a violation that have one outcome for one reason."""

    outcome: Outcome
    reason: str
    ids: list[str]


class ClientVerdict(NamedTuple):
    name: str
    verdict: str  # A `Verdict`, or `not tested`.
    note: str


class Summary:
    def __init__(self, report: Report, strict: bool = False) -> None:
        self.report = report
        self.counts = report.counts()
        self.status = report.exit_status(strict)
        self.judged = sum(count for outcome, count in self.counts.items() if outcome not in UNTESTED)
        every = [Cause.of(report, *cause) for cause in report.causes()]
        self.causes = _by_urgency([cause for cause in every if cause.outcome != "known"])
        self.known = [cause for cause in every if cause.outcome == "known"]
        self.groups = _groups(report)
        self.clients = [self._client(client, name, every) for client, name in CLIENTS.items()]

    @property
    def headline(self) -> str:
        if self.status == 1:
            return "Not conformant" if self.causes else "Failed"
        if self.status == 2 or not self.judged:
            return "Could not judge"
        kinds = [name for name, some in (("warnings", self.causes), ("known failures", self.known)) if some]
        return f"Conformant, apart from {' and '.join(kinds)}" if kinds else "Conformant"

    @property
    def tone(self) -> Outcome:
        """The outcome whose colour the headline takes."""
        if self.status or not self.judged:
            return "fail" if self.status == 1 else "blocked"
        return "warn" if self.causes or self.known else "pass"

    @property
    def totals(self) -> str:
        if self.report.command == "lint":
            levels = Counter(cause.violation.level for cause in self.causes)
            return f"{plural(levels['MUST'], 'failure')}, {plural(levels['SHOULD'], 'warning')}"
        return tally(self.counts) or "nothing was run"

    @property
    def partial(self) -> str:
        if not self.report.partial:
            return ""
        rows = len(self.report.results)
        if untested := rows - self.judged:
            return f"This run is partial: {untested} of {rows} not tested."
        return "This run is partial: some checks were left out."

    @property
    def groups_title(self) -> str:
        return "Not tested" if all(group.outcome in UNTESTED for group in self.groups) else "Other results"

    @property
    def themes(self) -> dict[str, Counter[Outcome]]:
        themes: dict[str, Counter[Outcome]] = {}
        for result in self.report.results if self.report.command != "lint" else ():
            themes.setdefault(theme_of(result.id), Counter())[result.outcome] += 1
        return dict(sorted(themes.items()))

    def _client(self, client: str, name: str, causes: list[Cause]) -> ClientVerdict:
        verdict = self.report.clients[client]
        if verdict is None:
            return ClientVerdict(name, "not tested", "")
        if verdict != "works":
            blamed = (c.violation.requirement for c in causes if c.effects[name].verdict == verdict)
            return ClientVerdict(name, verdict, briefly(list(dict.fromkeys(blamed))))
        return ClientVerdict(name, verdict, "as far as it was tested" if self.report.partial else "")


def theme_of(id: str) -> str:
    return id.partition("/")[0]


def tally(counts: Counter[Outcome]) -> str:
    return ", ".join(f"{counts[outcome]} {_COUNTED[outcome]}" for outcome in OUTCOMES if counts[outcome])


def gravest(counts: Counter[Outcome]) -> Outcome:
    order: tuple[Outcome, ...] = ("fail", "error", "blocked", "warn", "known", "pass")
    return next((outcome for outcome in order if counts[outcome]), "skip")


def briefly(names: list[str]) -> str:
    if len(names) <= _NAMED_AT_MOST + 1:
        return ", ".join(names)
    return f"{', '.join(names[:_NAMED_AT_MOST])} and {len(names) - _NAMED_AT_MOST} more"


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _by_urgency(causes: list[Cause]) -> list[Cause]:
    """MUST first, and among those what breaks the most clients. Causes of one requirement stay together."""
    together: dict[str, list[Cause]] = {}
    for cause in sorted(causes, key=_urgency):
        together.setdefault(cause.violation.requirement, []).append(cause)
    return [cause for group in together.values() for cause in group]


def _urgency(cause: Cause) -> tuple[bool, int]:
    return cause.outcome != "fail", -sum(effect.verdict == "breaks" for effect in cause.effects.values())


def _groups(report: Report) -> list[Group]:
    """A row that fails with only a reason is among them, so that no failure goes unshown."""
    groups: dict[tuple[Outcome, str], list[str]] = {}
    for result in report.results:
        explained = any(not violation.known for violation in result.violations)
        if result.outcome in UNTESTED or (result.outcome == "fail" and not explained):
            groups.setdefault((result.outcome, result.reason), []).append(result.id)
    order = ("fail", *UNTESTED)
    return sorted((Group(*key, ids) for key, ids in groups.items()), key=lambda g: order.index(g.outcome))
