"""Several subjects in one table."""

from collections import Counter
from typing import NamedTuple

from click import style
from rich.cells import cell_len, set_cell_size

from hopspec.reports.changes import row_key
from hopspec.reports.excerpts import flat
from hopspec.reports.summary import UNTESTED, Summary, gravest, theme_of
from hopspec.reports.terminal import COLOURS
from hopspec.results import Outcome, Report


class Cell(NamedTuple):
    text: str
    tone: str = ""  # An outcome or a verdict.


class Matrix(NamedTuple):
    subjects: list[str]
    sections: dict[str, dict[str, list[Cell]]]  # By title, then by the row's name.


_ABSENT = Cell("-")


def matrix_of(reports: dict[str, Report], *, every_row: bool) -> Matrix:
    """`reports` are by file name, which tells two runs of one subject apart."""
    summaries = [Summary(report) for report in reports.values()]
    subjects = Counter(report.subject for report in reports.values())
    columns = {
        "Clients": [{name: Cell(verdict, verdict) for name, verdict, _ in s.clients} for s in summaries],
        "Capabilities": [
            {name: Cell(text) for name, text in r.capabilities.items()} for r in reports.values()
        ],
        "Passed, of those judged": [_themes(report) for report in reports.values()],
        "Scenarios": [
            {id: Cell(o, o) for id, o in _outcomes(r).items()} for r in reports.values() if every_row
        ],
        "Runs": [_about(report) for report in reports.values()],
    }
    return Matrix(
        [report.subject if subjects[report.subject] == 1 else name for name, report in reports.items()],
        {title: _rows(cells) for title, cells in columns.items() if any(cells)},
    )


def matrix_text(matrix: Matrix) -> str:
    tables = [
        [(Cell(title, "head"), *(Cell(subject, "head") for subject in matrix.subjects))]
        + [(Cell(name), *cells) for name, cells in rows.items()]
        for title, rows in matrix.sections.items()
    ]
    columns = zip(*(row for table in tables for row in table), strict=True)
    widths = [max(cell_len(flat(cell.text)) for cell in column) for column in columns]
    return "\n\n".join("\n".join("  ".join(map(_styled, row, widths)) for row in table) for table in tables)


def matrix_markdown(matrix: Matrix) -> str:
    from hopspec.reports.markdown import table

    tables = (
        table(
            (title, *matrix.subjects),
            ((name, *(cell.text for cell in cells)) for name, cells in rows.items()),
        )
        for title, rows in matrix.sections.items()
    )
    return "\n\n".join(tables) + "\n"


def _styled(cell: Cell, width: int) -> str:
    return style(set_cell_size(flat(cell.text), width), fg=COLOURS.get(cell.tone), bold=cell.tone == "head")


def _rows(columns: list[dict[str, Cell]]) -> dict[str, list[Cell]]:
    names = sorted({name for column in columns for name in column})
    return {name: [column.get(name, _ABSENT) for column in columns] for name in names}


def _outcomes(report: Report) -> dict[str, Outcome]:
    """A known failure is the owner's excuse, and no use to someone who compares: it shows as what it is."""
    outcomes = {}
    for result in report.results:
        outcome: Outcome = result.outcome
        if outcome not in UNTESTED:
            levels = {violation.level for violation in result.violations}
            outcome = "fail" if "MUST" in levels else "warn" if levels else "pass"
        outcomes[row_key(report, result)] = outcome
    return outcomes


def _themes(report: Report) -> dict[str, Cell]:
    themes: dict[str, Counter[Outcome]] = {}
    for id, outcome in _outcomes(report).items():
        themes.setdefault(theme_of(id), Counter())[outcome] += 1
    cells = {}
    for theme, counts in themes.items():
        judged = counts.total() - sum(counts[outcome] for outcome in UNTESTED)
        cells[theme] = Cell(f"{counts['pass']}/{judged}" if judged else "not tested", gravest(counts))
    return cells


def _about(report: Report) -> dict[str, Cell]:
    facts = {
        "date": report.date[:10],
        "hopspec": report.hopspec,
        "partial": "yes" if report.partial else "no",
    }
    return {name: Cell(text) for name, text in facts.items()}
