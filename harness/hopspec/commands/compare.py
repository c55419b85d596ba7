"""`hopspec compare`: what got worse between two runs, or several subjects side by side."""

import sys
from pathlib import Path

import click

from hopspec.commands.options import page_width, protect, show
from hopspec.errors import UsageError
from hopspec.reports.changes import changes
from hopspec.reports.files import load, save
from hopspec.reports.matrix import matrix_markdown, matrix_of, matrix_text
from hopspec.reports.terminal import changes_text
from hopspec.results import Report

_FILE = click.Path(path_type=Path)


@click.command()
@click.argument("paths", metavar="REPORT...", nargs=-1, required=True)
@click.option(
    "--matrix", is_flag=True, help="Show the reports side by side. The default unless there are two."
)
@click.option("--strict", is_flag=True, help="Count a new warning as a regression.")
@click.option("-v", "--verbose", is_flag=True, help="Give every scenario a row in the matrix.")
@click.option("--html", type=_FILE, metavar="FILE", help="Write the matrix as a page.")
@click.option("--markdown", type=_FILE, metavar="FILE", help="Write the matrix as Markdown.")
def command(
    paths: tuple[str, ...],
    matrix: bool,
    strict: bool,
    verbose: bool,
    html: Path | None,
    markdown: Path | None,
) -> None:
    """Compare JSON reports.

    Given an old report and a new one, exit 1 if the new one has a regression, and 2 if it has none
    but leaves out scenarios that the old one judged.
    """
    protect(paths, filter(None, (html, markdown)))
    reports = {path: load(path) for path in paths}
    if html:
        from hopspec.reports.page import render

        save(html, render("matrix.html", matrix=matrix_of(reports, every_row=True)))
    if markdown:
        save(markdown, matrix_markdown(matrix_of(reports, every_row=verbose)))
    if matrix or len(paths) != 2:
        show(matrix_text(matrix_of(reports, every_row=verbose)))
    else:
        sys.exit(_judge(reports[paths[0]], reports[paths[1]], strict))


def _judge(old: Report, new: Report, strict: bool) -> int:
    if old.command != new.command:
        raise UsageError(f"a report of `{old.command}` cannot be compared with one of `{new.command}`")
    found = changes(old, new)
    show(changes_text(old, new, found, strict=strict, width=page_width()))
    return found.exit_status(strict)
