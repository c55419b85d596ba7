"""`hopspec lint`: the stream checks on saved replies."""

import gc
import shlex
import sys
import time
from fnmatch import fnmatchcase

import click

from hopspec.commands.options import Output, judging, protect
from hopspec.errors import UsageError
from hopspec.linting import lint
from hopspec.requirements import REQUIREMENTS
from hopspec.results import Report, Result, outcome_of


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--unfinished", is_flag=True, help="The capture was stopped early: allow a missing ending.")
@click.option("--codex-excludes", is_flag=True, help="The request had Codex's x-codex-exclude headers.")
@judging
def command(
    files: tuple[str, ...], unfinished: bool, codex_excludes: bool, patterns: tuple[str, ...], output: Output
) -> None:
    """Check a saved stream or response.

    FILE holds the body of a reply, with or without the head that `curl -i` saves. `-` is standard
    input. -k selects requirements, such as 'usage/*'.
    """
    protect(files, output.files.values())
    selected = _select(patterns)
    flags = ["--unfinished"] * unfinished + ["--codex-excludes"] * codex_excludes
    gc.disable()  # A stream's items are all kept, and searching them for cycles would take a third of the time.
    click.get_current_context().call_on_close(gc.enable)
    results = []
    for file in dict.fromkeys(files):
        name, began = "standard input" if file == "-" else file, time.monotonic()
        try:
            found = lint(
                sys.stdin.buffer if file == "-" else file, finished=not unfinished, excluded=codex_excludes
            )
        except UsageError as error:
            if len(files) == 1:
                raise UsageError(f"{name}: {error}") from None
            results.append(Result(name, "blocked", reason=str(error)))
            continue
        found = [violation for violation in found if violation.requirement in selected]
        rerun = shlex.join(["hopspec", "lint", *flags, file])
        results.append(Result(name, outcome_of(found), found, rerun=rerun, seconds=time.monotonic() - began))
    subject = results[0].id if len(results) == 1 else f"{len(results)} files"
    seconds = sum(result.seconds for result in results)
    output.finish(Report.of("lint", subject, results, partial=bool(patterns) or unfinished, seconds=seconds))


def _select(patterns: tuple[str, ...]) -> set[str]:
    selected = set() if patterns else set(REQUIREMENTS)
    for pattern in patterns:
        matched = {id for id in REQUIREMENTS if fnmatchcase(id, pattern)}
        if not matched:
            raise UsageError(
                f"-k {pattern} matches no requirement; they begin with stream/, response/ or usage/"
            )
        selected |= matched
    return selected
