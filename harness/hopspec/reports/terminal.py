"""The report as text. It ends with the verdict, which is what stays on the screen."""

import re
import textwrap
from collections.abc import Iterable, Iterator

from click import style, unstyle

from hopspec.reports.changes import Changes
from hopspec.reports.excerpts import excerpt_lines, flat
from hopspec.reports.summary import Cause, Summary, briefly, gravest, plural, tally
from hopspec.requirements import Effect, Requirement
from hopspec.results import Report, Result
from hopspec.text import printable

COLOURS = {
    "pass": "green",
    "works": "green",
    "warn": "yellow",
    "degraded": "yellow",
    "fail": "red",
    "breaks": "red",
    "known": "cyan",
    "blocked": "magenta",
    "error": "magenta",
}
_INDENT = 14
_AS_ABOVE = "The same requirement, effects and fix as above."
_CI_COMMAND = re.compile(r"^[^\S\n]*:(?=:)|##(?=\w*\[)", re.MULTILINE)  # CI runners obey these in a log.


def terminal_text(report: Report, *, verbose: bool = False, strict: bool = False, width: int = 100) -> str:
    """Styled with ANSI codes, which `click.echo` removes where they do not belong."""
    summary, page = Summary(report, strict), _Page(width)
    return _paragraphs(
        _heading(report),
        _rows(report) if verbose else [],
        *(page.cause(cause, report.command) for cause in summary.causes),
        *(page.group(group.outcome, group.reason, group.ids, verbose) for group in summary.groups),
        page.known(summary.known),
        _themes(summary),
        _table({name: flat(value) for name, value in report.capabilities.items()}),
        _verdict(summary),
    )


def explain_result(report: Report, result: Result) -> str:
    """One row as plain text, with all that is needed to act on it."""
    page = _Page(100)
    causes = [Cause.of(report, violation, result, []) for violation in result.violations]
    sections: list[Iterable[str]] = [page.cause(cause, report.command) for cause in causes]
    if result.reason or not causes:
        sections.append(page.group(result.outcome, result.reason, [result.id], True))
    repeats = (flat(f"Also seen here: {v.cause}, reported in {v.reported_in}.") for v in result.repeats)
    return unstyle(_paragraphs(*sections, repeats))


def changes_text(old: Report, new: Report, changes: Changes, *, strict: bool, width: int) -> str:
    page, status = _Page(width), changes.exit_status(strict)
    runs = {"old": old, "new": new}
    heading = _table({age: flat(f"{r.subject} (version {r.hopspec}, {r.date})") for age, r in runs.items()})
    regressions = (
        [*page.cause(cause, new.command), *page.field("new in", ", ".join(spread))]
        for cause, spread in changes.regressions
    )
    lists = {"fixed": changes.fixed, "now tested": changes.added, "not retested": changes.lost}
    notes = {name: flat(briefly(ids)) for name, ids in lists.items() if ids}
    notes |= {name: f"{before} before, {after} now" for name, (before, after) in changes.verdicts.items()}
    conclusion = {
        0: style("No regression.", fg="green", bold=True),
        1: style(f"{plural(len(changes.counted(strict)), 'regression')}.", fg="red", bold=True),
        2: style(f"Could not judge: {plural(len(changes.lost), 'scenario')} not retested.", bold=True),
    }[status]
    return _paragraphs(heading, *regressions, [*_table(notes), conclusion])


def _paragraphs(*sections: Iterable[str]) -> str:
    text = "\n\n".join(filter(None, ("\n".join(section) for section in sections)))
    return _CI_COMMAND.sub(lambda found: f"{found[0][:-1]}\\x{ord(found[0][-1]):x}", text)


def _badge(word: str, width: int = 0) -> str:
    return style(word.upper().ljust(width), fg=COLOURS.get(word), bold=True)


class _Page:
    def __init__(self, width: int) -> None:
        self._width = max(width, 60)
        self._above: tuple[Requirement, dict[str, Effect]] | None = None

    def cause(self, cause: Cause, command: str) -> Iterator[str]:
        violation, requirement = cause.violation, cause.requirement
        same = self._above == (requirement, cause.effects)
        self._above = requirement, cause.effects
        yield f"{_badge(cause.outcome)} {style(flat(cause.result.id), bold=True)}"
        yield from self.field(violation.level, _AS_ABOVE if same else requirement.text)
        yield from self.field("found", violation.message)
        yield from self.field("at", cause.place)
        for label, text in excerpt_lines(violation, self._width - 4):
            yield _label(label) + (text if label else style(text, fg="red", bold=True))
        if not same:
            yield from self._effects(cause.effects)
            yield from self.field("fix", requirement.fix)
        yield from self.field("known", violation.known)
        yield from self.field("also in", briefly(cause.others))
        yield _label("cause") + flat(violation.cause)
        if cause.result.rerun and command != "lint":
            yield _label("rerun") + flat(cause.result.rerun)  # Never wrapped, so that it can be pasted.

    def _effects(self, effects: dict[str, Effect]) -> Iterator[str]:
        for name, effect in effects.items():
            first, *rest = self.field(name, f"{effect.verdict}: {effect.note}")
            yield first.replace(effect.verdict, style(effect.verdict, fg=COLOURS[effect.verdict]), 1)
            yield from rest

    def group(self, outcome: str, reason: str, ids: list[str], verbose: bool) -> Iterator[str]:
        yield f"{_badge(outcome)} {style(flat(', '.join(ids) if verbose else briefly(ids)), bold=True)}"
        yield from self._wrap(reason, "  ", "  ")

    def known(self, causes: list[Cause]) -> Iterator[str]:
        by_reason: dict[str, list[str]] = {}
        for cause in causes:
            by_reason.setdefault(cause.violation.known, []).append(cause.violation.cause)
        for reason, keys in by_reason.items():
            yield from self.group("known", reason, keys, False)

    def field(self, label: str, text: str) -> Iterator[str]:
        for number, line in enumerate(self._wrap(text, " " * _INDENT, " " * _INDENT)):
            yield line if number else _label(label) + line[_INDENT:]

    def _wrap(self, text: str, first: str, rest: str) -> Iterator[str]:
        """Every line is indented, so that others' text cannot pass for a line of the report."""
        for paragraph in printable(text).split("\n"):
            yield from textwrap.wrap(
                paragraph,
                self._width,
                initial_indent=first,
                subsequent_indent=rest,
                break_long_words=False,
                break_on_hyphens=False,
            )


def _label(label: str) -> str:
    return style(f"  {label}".ljust(_INDENT), dim=True)


def _heading(report: Report) -> Iterator[str]:
    title = style(flat(f"hopspec {report.command}: {report.subject}"), bold=True)
    yield title + style(flat(f"  (version {report.hopspec}, {report.date})"), dim=True)
    yield from (f"  {line}" for line in _table({name: flat(value) for name, value in report.facts.items()}))


def _rows(report: Report) -> Iterator[str]:
    for result in report.results:
        causes = [violation.cause for violation in result.violations]
        note = briefly(causes) or result.reason.partition("\n")[0]
        yield f"{_badge(result.outcome, 7)} {flat(result.id)}" + (note and style(f"  {flat(note)}", dim=True))


def _themes(summary: Summary) -> Iterator[str]:
    lines = {theme: style(tally(c), fg=COLOURS.get(gravest(c))) for theme, c in summary.themes.items()}
    return _table(lines if len(lines) > 1 else {})


def _verdict(summary: Summary) -> Iterator[str]:
    yield from _table(
        {
            name: style(verdict, fg=COLOURS.get(verdict), bold=True) + (note and f" ({flat(note)})")
            for name, verdict, note in summary.clients
        }
    )
    took = f" in {summary.report.seconds:.1f} s" if summary.report.seconds >= 0.05 else ""
    yield f"{style(summary.headline, fg=COLOURS[summary.tone], bold=True)}: {summary.totals}{took}."
    if summary.partial:
        yield summary.partial


def _table(rows: dict[str, str]) -> Iterator[str]:
    width = max((len(flat(name)) for name in rows), default=0)
    return (f"{flat(name).ljust(width)}  {value}" for name, value in rows.items())
