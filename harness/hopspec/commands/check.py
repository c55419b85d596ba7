"""`hopspec check`"""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hopspec.commands.options import Output, judging
from hopspec.commands.source import gateway_source

if TYPE_CHECKING:
    from hopspec.launch import Source


@click.command("check")
@judging
@click.option("--slow", is_flag=True, help="Add the scenarios with long waits or huge bodies.")
@click.option(
    "--client", "clients", multiple=True, type=click.Choice(["codex"]), help="Also drive a real client."
)
@click.option("--shard", metavar="N/TOTAL", help="Run one share of the scenarios; see `hopspec merge`.")
@gateway_source
def command(
    source: "Source",
    log: Path | None,
    slow: bool,
    clients: tuple[str, ...],
    shard: str | None,
    patterns: tuple[str, ...],
    output: Output,
) -> None:
    """Judge a gateway from both sides.

    TARGET is a target file, or one of: reference (the default), nginx, litellm, portkey.
    """
    from hopspec.checking import check_async, choose
    from hopspec.scenarios import share

    if "codex" in clients:
        from hopspec.codex import find_codex

        find_codex()
    scenarios = choose(patterns, slow=slow, clients=clients)
    scenarios = share(scenarios, shard) if shard else scenarios
    with output.progress(len(scenarios)) as advance:
        report = asyncio.run(check_async(source, scenarios, log=log, on_result=advance))
    if patterns:
        report.facts["selection"] = " ".join(f"-k {pattern}" for pattern in patterns)
    if shard:
        report.facts["shard"] = shard.strip()
    output.finish(report)
