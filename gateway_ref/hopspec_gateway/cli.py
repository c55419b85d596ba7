"""The `hopspec-gateway` command."""

import asyncio
import gc
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import click

from hopspec_gateway.config import Config, load
from hopspec_wire.jsontext import Json, dumps


class CannotRun(click.ClickException):
    exit_code = 2


def _load(context: click.Context, option: click.Parameter, path: Path) -> Config:
    try:
        return load(path)
    except (ValueError, OSError) as error:
        raise CannotRun(f"{path}: {error}") from None


config_option = click.option(
    "--config",
    required=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    callback=_load,
    help="The gateway's TOML file.",
)


class _Commands(click.Group):
    """Imports the tool bridge only when its command is wanted."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*super().list_commands(ctx), "bridge"]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name != "bridge":
            return super().get_command(ctx, cmd_name)
        from hopspec_gateway.bridge.cli import command

        return command


@click.group(cls=_Commands)
@click.version_option(package_name="hopspec")
def main() -> None:
    """The reference gateway for the OpenAI Responses API."""


@contextmanager
def _quick_imports() -> Iterator[None]:
    """Takes a quarter off the start.

    aiohttp reads the system's certificates twice as it is imported, for TLS contexts that the gateway does not
    use. And what is imported stays, so the garbage collector need never look at it.
    """
    environment = dict(os.environ)
    os.environ["SSL_CERT_FILE"] = os.devnull
    gc.disable()
    try:
        yield
    finally:
        del os.environ["SSL_CERT_FILE"]
        os.environ.update(environment)
        gc.freeze()
        gc.enable()


@main.command()
@config_option
def serve(config: Config) -> None:
    """Serve until SIGTERM or Ctrl-C, then let running requests finish."""
    with _quick_imports():
        from hopspec_gateway import server
    try:
        asyncio.run(server.serve(config))
    except ValueError as error:
        raise CannotRun(str(error)) from None


@main.command()
@config_option
@click.option(
    "--by",
    multiple=True,
    default=("day", "key", "model"),
    type=click.Choice(["day", "key", "model"]),
    help="What to sum by; may be repeated. Default: all three.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the sums as JSON lines.")
@click.option("--rows", is_flag=True, help="Print every request as a JSON line instead.")
def usage(config: Config, by: tuple[str, ...], as_json: bool, rows: bool) -> None:
    """Sum the ledger's tokens and cost. Days are in UTC."""
    from hopspec_gateway import ledger, store

    if not (config.state / store.FILE).exists():
        raise CannotRun(f"there is no ledger in {config.state}: the gateway has not run with this file")
    try:
        with closing(store.connect(config.state)) as database:
            found = ledger.rows(database) if rows else ledger.totals(database, list(dict.fromkeys(by)))
            for line in map(dumps, found) if rows or as_json else _table(list(found)):
                click.echo(line)
    except sqlite3.Error as error:
        raise CannotRun(f"cannot read {config.state / store.FILE}: {error}") from None
    except ValueError as error:
        raise CannotRun(str(error)) from None


def _table(totals: list[Json]) -> list[str]:
    if not totals:
        return ["No requests yet."]
    heading = [name.removesuffix("_tokens").replace("_", " ") for name in totals[0]]
    lines = [
        heading,
        *(["-" if value in (None, "") else str(value) for value in row.values()] for row in totals),
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
