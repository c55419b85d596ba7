"""`hopspec merge`: one report from those of the shards of a run."""

import click

from hopspec.commands.options import Output, protect, reporting
from hopspec.reports import load
from hopspec.reports.shards import merge


@click.command()
@click.argument("paths", metavar="REPORT...", nargs=-1, required=True)
@reporting
def command(paths: tuple[str, ...], output: Output) -> None:
    """Join the JSON reports of a sharded run.

    The exit status is that of the whole run.
    """
    protect(paths, output.files.values())
    output.finish(merge([load(path) for path in paths]))
