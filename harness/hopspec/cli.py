"""The `hopspec` command. Each subcommand is imported only when it is used."""

import importlib
import sys
from typing import Any

import click

from hopspec.errors import UsageError
from hopspec.text import printable

COMMANDS = (
    "check",
    "fuzz",
    "certify",
    "lint",
    "mock",
    "record",
    "list",
    "explain",
    "init",
    "compare",
    "merge",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"hopspec.commands.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UsageError as error:
            click.echo(f"hopspec: {printable(str(error))}", err=True)
            sys.exit(2)
        except KeyboardInterrupt:
            click.echo("hopspec: interrupted", err=True)
            sys.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="hopspec", prog_name="hopspec")
def main() -> None:
    """Find out whether a Responses API gateway or vendor works with Codex and the OpenAI SDKs.

    Exit status: 0 conformant, 1 violations, 2 could not judge.
    """
