"""`hopspec fuzz`"""

import asyncio
import os
import secrets
import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hopspec.commands.options import Output, judging
from hopspec.commands.source import gateway_source

if TYPE_CHECKING:
    from hopspec.launch import Source


@click.command("fuzz")
@judging
@click.option(
    "--seed", type=click.IntRange(0), help="Repeat a run. By default a new one is chosen and shown."
)
@click.option("--examples", type=click.IntRange(1), default=200, show_default=True, help="For each campaign.")
@click.option(
    "--seconds", type=click.FloatRange(0, min_open=True), default=60, show_default=True, help="For each."
)
@click.option(
    "--save",
    type=click.Path(file_okay=False, path_type=Path),
    default="hopspec-fuzz",
    show_default=True,
    help="The folder for failing exchanges.",
)
@click.option(
    "--replay", "files", multiple=True, type=click.Path(path_type=Path), help="Play a saved exchange."
)
@gateway_source
def command(
    source: "Source",
    log: Path | None,
    seed: int | None,
    examples: int,
    seconds: float,
    save: Path,
    files: tuple[Path, ...],
    patterns: tuple[str, ...],
    output: Output,
) -> None:
    """Let Hypothesis make up exchanges, and shrink each that fails to a file that reruns it.

    TARGET is as for `check`. The campaigns are fuzz/request, fuzz/reply and fuzz/failures.
    """
    # Hypothesis would leave its cache in the current folder.
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", str(cache / "hopspec"))

    from hopspec.checking import validate
    from hopspec.fuzzing.campaign import LANES, Budget, Campaign, campaigns, replay
    from hopspec.fuzzing.case import Case
    from hopspec.launch import launch
    from hopspec.results import Report, Result
    from hopspec.scenarios import select

    validate(source.target)
    chosen, cases = select(campaigns(), patterns), {file: Case.load(file) for file in files}
    budget = Budget(secrets.randbelow(2**32) if seed is None else seed, examples, seconds)

    async def run() -> Report:
        started, rows, tried = time.monotonic(), list[Result](), 0
        reported: set[str] = set()
        async with launch(source, chosen[:1] * LANES, log) as gateway:
            rows += await replay(gateway, cases)
            for scenario in () if cases else chosen:
                campaign = Campaign(gateway, scenario.id, budget, save, reported)
                rows += await campaign.run()
                advance(rows[-1])
                tried += campaign.tried
        facts = gateway.facts | ({} if cases else {"seed": str(budget.seed), "examples": str(tried)})
        return Report.of(
            "fuzz", source.target.name, rows, facts=facts, seconds=round(time.monotonic() - started, 2)
        )

    with output.progress(len(chosen)) as advance:
        report = asyncio.run(run())
    output.finish(report)
