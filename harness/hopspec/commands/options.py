"""The options that every judging command has, and what becomes of its report."""

import functools
import os
import shutil
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import click

from hopspec import reports
from hopspec.errors import UsageError
from hopspec.reports.files import check_writable
from hopspec.reports.progress import Progress
from hopspec.results import Report

Command = Callable[..., Any]
_FORMS = {"json": "JSON", "junit": "JUnit XML", "html": "self-contained HTML", "markdown": "Markdown"}
_WIDEST = 120


@dataclass(frozen=True)
class Output:
    strict: bool
    verbose: bool
    files: dict[str, Path]  # By form.

    def progress(self, total: int) -> Progress:
        """A context manager. Call what it yields with each result."""
        return Progress(total)

    def finish(self, report: Report) -> NoReturn:
        """The files come first, so that a closed pipe cannot lose them."""
        try:
            reports.write(report, strict=self.strict, **self.files)
        finally:
            show(reports.terminal_text(report, verbose=self.verbose, strict=self.strict, width=page_width()))
        sys.exit(report.exit_status(self.strict))


def protect(inputs: Iterable[str | Path], outputs: Iterable[Path]) -> None:
    """Refuse to write a report over a file that the command reads."""
    if both := {Path(path).resolve() for path in inputs} & {path.resolve() for path in outputs}:
        raise UsageError(f"a report would overwrite {min(both)}")


def page_width() -> int:
    return min(shutil.get_terminal_size((100, 24)).columns, _WIDEST)


def show(text: str) -> None:
    try:
        click.echo(text, color=False if os.environ.get("NO_COLOR") else None)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it again at exit.
        if not isinstance(error, BrokenPipeError):  # That `head` has left must not change the exit status.
            raise UsageError(f"cannot write to standard output: {error.strerror}") from None


def reporting(command: Command) -> Command:
    """Adds `--strict`, `-v` and the report files, and passes them as `output`."""

    @functools.wraps(command)
    def with_output(*, strict: bool, verbose: bool, **arguments: Any) -> Any:
        files = {form: path for form in _FORMS if (path := arguments.pop(form))}
        if len({path.resolve() for path in files.values()}) < len(files):
            raise UsageError("two reports cannot be written to the same file")
        for path in files.values():
            check_writable(path)
        return command(output=Output(strict, verbose, files), **arguments)

    options = [
        click.option("--strict", is_flag=True, help="Exit 1 on a warning too."),
        click.option("-v", "--verbose", is_flag=True, help="List every row."),
        *(
            click.option(
                f"--{form}", type=click.Path(path_type=Path), metavar="FILE", help=f"Write a {name} report."
            )
            for form, name in _FORMS.items()
        ),
    ]
    return functools.reduce(lambda decorated, option: option(decorated), reversed(options), with_output)


def judging(command: Command) -> Command:
    """Adds `-k`, passed as `patterns`, to the options of `reporting`."""
    select = click.option(
        "-k",
        "patterns",
        multiple=True,
        metavar="GLOB",
        help="Judge only the ids that match. May be repeated.",
    )
    return select(reporting(command))
