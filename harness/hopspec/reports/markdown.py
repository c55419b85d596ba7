"""Markdown for a job summary or a bug report. Others' text cannot become a link, a mention or HTML."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from hopspec.reports.excerpts import excerpt_text, flat
from hopspec.reports.summary import Cause, Summary, briefly, tally
from hopspec.results import Report

_CODE = re.compile(r"`([^`]+)`")
# Hosts link a bare address, a mention or an issue number even when its characters are escaped.
_LINKED = re.compile(r"://|www\.|@|#\d", re.IGNORECASE)
_SPECIAL = re.compile(r"[\\`*_\[\]<>&~$#!|]")


def markdown_text(report: Report, strict: bool) -> str:
    summary = Summary(report, strict)
    about = {"hopspec": report.hopspec, "date": report.date, **report.facts}
    blocks = [
        f"# hopspec {escape(report.command)}: {escape(report.subject)}",
        f"**{summary.headline}**: {summary.totals}. {summary.partial}".rstrip(),
        table(("Client", "Verdict", "Why"), summary.clients),
        "\n".join(f"- **{escape(name)}**: {escape(value)}" for name, value in about.items()),
        table(("Capability", "Result"), report.capabilities.items()),
    ]
    for title, outcome in (("Failures", "fail"), ("Warnings", "warn")):
        causes = [cause for cause in summary.causes if cause.outcome == outcome]
        blocks += _section(title, *(block for cause in causes for block in _cause(cause)))
    known = ((cause.violation.cause, cause.violation.known) for cause in summary.known)
    blocks += _section("Known failures", table(("Cause", "Reason"), known))
    groups = ((group.outcome, group.reason, ", ".join(group.ids)) for group in summary.groups)
    blocks += _section(summary.groups_title, table(("Outcome", "Reason", "Scenarios"), groups))
    themes = ((theme, tally(counts)) for theme, counts in summary.themes.items())
    blocks += _section("Themes", table(("Theme", "Scenarios"), themes))
    return "\n\n".join(filter(None, blocks)) + "\n"


def table(heads: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    """Empty when there are no rows."""
    head, *body = ([escape(cell, in_table=True) for cell in row] for row in (heads, *rows))
    lines = (head, ["---"] * len(head), *body) if body else ()
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def escape(text: str, *, in_table: bool = False) -> str:
    """One line of literal text. What stands between backticks stays code."""
    pieces = []
    # Two code spans that touch would not close, so they become one.
    for is_code, run in groupby(_spans(flat(text)), key=lambda span: span[0]):
        joined = "".join(piece for _, piece in run)
        pieces.append(_code(joined, in_table) if is_code else _SPECIAL.sub(r"\\\g<0>", joined))
    return "".join(pieces)


def _spans(text: str) -> Iterator[tuple[bool, str]]:
    """The text in pieces, each with whether it is to be code."""
    for outer, piece in enumerate(_CODE.split(text)):
        if outer % 2:
            yield True, piece
        else:
            yield from ((bool(_LINKED.search(word)), word) for word in re.findall(r"\s+|\S+", piece))


def _code(text: str, in_table: bool = False) -> str:
    ticks, pad = _fence(text, 1), " " if "`" in text else ""
    if in_table:
        text = re.sub(r"(\\*)\|", r"\1\1\\|", text)
    return f"{ticks}{pad}{text}{pad}{ticks}"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _section(title: str, *blocks: str) -> list[str]:
    return [f"## {title}", *blocks] if any(blocks) else []


def _cause(cause: Cause) -> Iterator[str]:
    violation, requirement = cause.violation, cause.requirement
    yield f"### {_code(flat(violation.cause))}"
    yield f"**{violation.level}**: {escape(requirement.text)}"
    place = ", ".join(filter(None, (cause.result.id, cause.place)))
    yield f"Found in {escape(place)}: {escape(violation.message)}"
    if excerpt := excerpt_text(violation):
        yield f"{_fence(excerpt, 3)}text\n{excerpt}\n{_fence(excerpt, 3)}"
    facts = {
        **{name: escape(f"{effect.verdict}. {effect.note}") for name, effect in cause.effects.items()},
        "Fix": escape(requirement.fix),
        "Source": escape(requirement.source),
        "Also in": escape(briefly(cause.others)),
        "Rerun": cause.result.rerun and _code(flat(cause.result.rerun)),
    }
    yield "\n".join(f"- **{name}**: {text}" for name, text in facts.items() if text)
