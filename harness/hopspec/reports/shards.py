"""Joins the reports of a run that was spread over several machines."""

from collections import Counter

import msgspec

from hopspec.errors import UsageError
from hopspec.reports.summary import briefly
from hopspec.results import Report
from hopspec.settle import fold_repeats


def merge(reports: list[Report]) -> Report:
    """One report, as if one machine had run it all. Raises `UsageError` unless they are parts of one run."""
    _check_one_run(reports)
    first = reports[0]
    whole = _has_every_shard(reports) and not any("selection" in report.facts for report in reports)
    rows = [result for report in reports for result in report.results]
    if first.command == "check":  # The order decides which row keeps a repeated cause.
        rows.sort(key=lambda row: row.id)
    merged = Report.of(
        first.command,
        first.subject,
        fold_repeats(rows),
        requirements={id: found for report in reports for id, found in report.requirements.items()},
        partial=not whole and any(report.partial for report in reports),
        seconds=max(report.seconds for report in reports),
        facts=_gathered([{k: v for k, v in report.facts.items() if k != "shard"} for report in reports]),
        capabilities=_gathered([report.capabilities for report in reports]),
    )
    return msgspec.structs.replace(merged, hopspec=first.hopspec, date=max(report.date for report in reports))


def _check_one_run(reports: list[Report]) -> None:
    for field, name in (("subject", "subjects"), ("command", "commands"), ("hopspec", "versions of hopspec")):
        if len(values := sorted({getattr(report, field) for report in reports})) > 1:
            raise UsageError(f"the reports are of different {name}: {briefly(values)}")
    rows = Counter(id for report in reports for id in {result.id for result in report.results})
    if twice := [id for id, count in rows.items() if count > 1]:
        raise UsageError(f"the reports overlap in {briefly(sorted(twice))}")


def _has_every_shard(reports: list[Report]) -> bool:
    """False if they are not shards. A shard that is missing could hide a failure, so it is refused."""
    shards = {report.facts["shard"] for report in reports if "shard" in report.facts}
    totals = {shard.partition("/")[2] for shard in shards}
    if not shards:
        return False
    if totals != {str(len(shards))}:
        raise UsageError(f"the shards do not make a whole run: there are only {', '.join(sorted(shards))}")
    return True


def _gathered(tables: list[dict[str, str]]) -> dict[str, str]:
    """Every name, with each of its different values."""
    names = dict.fromkeys(name for table in tables for name in table)
    return {name: "; ".join(dict.fromkeys(t[name] for t in tables if name in t)) for name in names}
