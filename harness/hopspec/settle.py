"""Turns the rows of a run into its verdict: known failures are excused, and each cause is told once."""

from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase

from hopspec.errors import UsageError
from hopspec.requirements import REQUIREMENTS, must, works
from hopspec.results import JUDGED, Result, Violation, outcome_of
from hopspec.scenarios import SCENARIOS, Scenario, matches
from hopspec_wire.tomlfile import suggestion

STILL_FAILS = must(
    "known-failures/still-fails",
    "Whatever is listed under `known_failures` still fails.",
    source="hopspec: an entry that outlives its fault would hide the fault's return",
    codex=works(),
    sdk=works(),
    fix="Remove the entry from `known_failures`.",
)
_REFUSAL = "request/accepted"  # Its detail is a path and a status, which unrelated faults share.


def check_keys(known: Mapping[str, str], scenarios: Sequence[Scenario]) -> None:
    """A key names scenarios (a glob), a requirement, or one cause as `requirement:detail`."""
    for key, reason in known.items():
        names = [*(scenario.id for scenario in scenarios if ":" not in key), *REQUIREMENTS]
        if not reason.strip():
            raise UsageError(f"known_failures: `{key}` needs a reason")
        if not any(matches(name, key.partition(":")[0]) for name in names):
            what = "names no requirement before its colon" if ":" in key else "is no scenario or requirement"
            raise UsageError(f"known_failures: `{key}` {what}{suggestion(key, names)}")


def settle(
    results: list[Result], known: Mapping[str, str], *, whole: bool, flaky: Collection[str] = ()
) -> list[Result]:
    """`whole` says that nothing was left out, so a known cause that never showed is gone."""
    used = excuse(results, known)
    results = fold_repeats(results)
    for key in (key for key in known if key not in used and key not in flaky):
        stale = Violation.of(
            STILL_FAILS, f"`{key}` is listed as a known failure, but it now passes.", detail=key
        )
        rows = [result for result in results if matches(result.id, key) and result.outcome != "skip"]
        exact = any(row.id == key for row in rows)
        if rows and (whole or exact) and all(row.outcome == "pass" for row in rows):
            rows[0].outcome, rows[0].violations = "fail", [stale]
        elif not rows and whole and _had_its_chance(key, results):
            results.append(Result(key, "fail", [stale]))
    return results


def _had_its_chance(key: str, results: list[Result]) -> bool:
    requirement = key.partition(":")[0]
    # Its scenarios may all have been skipped, or need `--slow` or `--client`.
    about = {s.id for s in SCENARIOS.values() if s.role == "gateway" and s.requirement.id == requirement}
    tried = {result.id for result in results if result.outcome != "skip"}
    if requirement not in REQUIREMENTS or (about and not about & tried):
        return False
    return not any(result.outcome in ("blocked", "error") for result in results)


def excuse(results: list[Result], known: Mapping[str, str]) -> set[str]:
    """Mark the violations that are known, and give the keys that were used."""
    used = set()
    for result in results:
        for violation in result.violations:
            for key, reason in known.items():
                if _covers(key, result, violation):
                    violation.known = violation.known or reason
                    used.add(key)
    return used


def _covers(key: str, result: Result, violation: Violation) -> bool:
    if ":" in key:  # A detail may hold brackets, which are not to be read as a glob's.
        return fnmatchcase(violation.cause, key.replace("[", "[[]"))
    return matches(result.id, key) or fnmatchcase(violation.requirement, key)


def fold_repeats(results: list[Result]) -> list[Result]:
    """Keep each finding of a general check in one row, and list it as a repeat in the others.

    The row that keeps it is one that is about that requirement, if there is one. A cause that is
    excused in that row is excused everywhere, unless it is a refusal.
    """
    for result in results:
        result.violations, result.repeats = result.violations + result.repeats, []
    found = [(result, violation) for result in results for violation in result.violations]
    homes: dict[tuple[str, bool], tuple[Result, Violation]] = {}
    for result, violation in sorted(found, key=lambda pair: _rank(*pair)):
        homes.setdefault(_fault(violation), (result, violation))
    for result, violation in found:
        home, first = homes[_fault(violation)]
        violation.reported_in = ""
        # A row that is about this very requirement shows another way to break it, unless a detail ties them.
        own = violation.requirement == result.requirement and not violation.detail
        if violation.general and home is not result and not own:
            violation.reported_in, violation.known = home.id, violation.known or first.known
    for result in results:
        _restate(result)
    return results


def _fault(violation: Violation) -> tuple[str, bool]:
    return violation.cause, violation.requirement == _REFUSAL and not violation.known


def _rank(result: Result, violation: Violation) -> tuple[bool, ...]:
    """A row that was not judged comes last: a warning that it kept would count for nothing."""
    is_about_it = violation.requirement == result.requirement
    return not violation.known, not _is_judged(result), not is_about_it, not result.stopped


def _is_judged(result: Result) -> bool:
    return result.outcome in JUDGED or result.stopped


def _restate(result: Result) -> None:
    everything = result.violations
    result.repeats = [violation for violation in everything if violation.reported_in]
    result.violations = [violation for violation in everything if not violation.reported_in]
    if not everything or not _is_judged(result):
        return
    result.outcome = outcome_of(result.violations)
    if result.stopped and result.outcome != "fail":
        result.outcome = outcome_of(everything)
    if result.outcome == "fail" and outcome_of(result.violations) != "fail":
        cause = next(v for v in result.repeats if v.level == "MUST" and not v.known)
        result.outcome, result.reason = (
            "blocked",
            f"stopped by {cause.cause}, reported in {cause.reported_in}",
        )
    elif result.outcome == "known":
        result.reason = everything[0].known
    elif result.outcome == "pass":
        result.exchanges = []
