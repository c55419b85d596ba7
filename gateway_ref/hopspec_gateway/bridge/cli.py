"""`hopspec-gateway bridge`: the results whose outcome only an operator can decide."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime

import click

from hopspec_gateway.bridge.limits import configured, store_path
from hopspec_gateway.bridge.store import Store
from hopspec_gateway.cli import CannotRun, config_option
from hopspec_gateway.config import Config
from hopspec_wire.jsontext import dumps


@click.group("bridge")
def command() -> None:
    """List and resolve tool results whose outcome is unknown. Safe while the gateway runs."""


@command.command("list")
@config_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON lines.")
def list_unknown(config: Config, as_json: bool) -> None:
    """List the results that may or may not have reached the model."""
    with _store(config) as store:
        rows = store.unknown()
    for row in rows:
        since = datetime.fromtimestamp(row.since, UTC).isoformat(timespec="seconds")
        text = f"{row.call_id}  key {row.key}  channel {row.channel}  since {since}"
        click.echo(dumps(row._asdict() | {"since": since}) if as_json else text)
    if not rows and not as_json:
        click.echo("No result has an unknown outcome.")


@command.command()
@config_option
@click.argument("call_id")
@click.option(
    "--as",
    "verdict",
    required=True,
    type=click.Choice(["sent", "unsent"]),
    help="sent: the conversation goes on with its next message. unsent: the result may be sent again.",
)
def resolve(config: Config, call_id: str, verdict: str) -> None:
    """Decide the outcome of CALL_ID's result, and of those that went with it."""
    with _store(config) as store:
        resolved = store.resolve(call_id, "consumed" if verdict == "sent" else "issued")
    if not resolved:
        raise CannotRun(f"{call_id!r} has no unknown outcome; `bridge list` shows the calls that do")
    click.echo(f"Resolved {resolved} result{'s' * (resolved > 1)} as {verdict}.")


@contextmanager
def _store(config: Config) -> Iterator[Store]:
    path = store_path(config)
    if not path.exists():
        raise CannotRun(f"there is no tool-call store in {config.state}: no bridge has run with this file")
    try:
        with closing(Store(path, configured(config), serving=False)) as store:
            yield store
    except (ValueError, sqlite3.Error) as error:
        raise CannotRun(str(error)) from None
