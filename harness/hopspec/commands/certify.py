"""`hopspec certify`"""

import asyncio
import os
from pathlib import Path
from typing import Any

import click

from hopspec.certifying import certify_async, choose
from hopspec.commands.options import Command, Output, judging
from hopspec.errors import UsageError
from hopspec.scenarios import Scenario
from hopspec.vendor.capabilities import CAPABILITIES
from hopspec.vendor.settings import Settings

_COUNT, _SECONDS = click.IntRange(1), click.FloatRange(0, min_open=True)


def _setting(name: str, kind: click.IntRange | click.FloatRange, help: str) -> Command:
    """An option that is a number in `Settings`, with its default from there."""
    default = getattr(Settings, name.replace("-", "_"))
    metavar = "N" if isinstance(kind, click.IntRange) else "SECONDS"
    return click.option(
        f"--{name}", type=kind, default=default, show_default=True, metavar=metavar, help=help
    )


@click.command("certify")
@click.argument("url")
@click.option("--model", required=True, metavar="NAME", help="The model to call.")
@click.option(
    "--api-key-env", metavar="VAR", help="The variable that holds the key. Without it, none is sent."
)
@click.option("--auth-header", metavar="NAME", help="Send the key in this header, not as a bearer token.")
@click.option("--header", multiple=True, metavar="'NAME: VALUE'", help="Add a header. May be repeated.")
@click.option("--proxy", metavar="URL", help="An HTTP proxy [HTTPS_PROXY, HTTP_PROXY].")
@click.option("--ca-cert", type=click.Path(path_type=Path), metavar="FILE", help="Trust these certificates.")
@click.option(
    "--require", multiple=True, metavar="NAME,...", help=f"Fail without these: {', '.join(CAPABILITIES)}."
)
@click.option("--large", is_flag=True, help="Add a prompt of 2M tokens, which is outside the cap.")
@click.option("--dry-run", is_flag=True, help="List the probes and their cost. Send nothing.")
@_setting("max-requests", _COUNT, "The cap on requests.")
@_setting("max-tokens", _COUNT, "The cap on tokens, input and output.")
@_setting("max-output-tokens", click.IntRange(32), "The output limit of each request.")
@_setting("max-wait", click.FloatRange(0), "The most time spent waiting out rate limits.")
@_setting("timeout", _SECONDS, "Give up on a reply that has no event for this long.")
@_setting("idle", _SECONDS, "Warn when comments alone fill a longer wait.")
@_setting("concurrency", _COUNT, "Probes that run at a time.")
@judging
def command(
    url: str, large: bool, dry_run: bool, patterns: tuple[str, ...], output: Output, **options: Any
) -> None:
    """Judge a vendor or a model server from the client's side. This spends tokens.

    URL is the base URL, which usually ends in /v1.
    """
    settings = settings_from(url, options, needs_key=not dry_run)
    scenarios = choose(patterns, large=large, require=settings.require)
    if dry_run:
        _show_plan(settings, scenarios)
        return
    with output.progress(len(scenarios)) as advance:
        report = asyncio.run(certify_async(settings, scenarios, on_result=advance, on_cancel=_show_used))
    if patterns:
        report.facts["selection"] = " ".join(f"-k {pattern}" for pattern in patterns)
    output.finish(report)


def _show_used(used: str) -> None:
    click.echo(f"hopspec: used {used}", err=True)


def settings_from(url: str, options: dict[str, Any], *, needs_key: bool) -> Settings:
    required = [name.strip().lower() for names in options.pop("require") for name in names.split(",")]
    lines = options.pop("header")
    if not all(":" in line for line in lines):
        raise UsageError("--header takes 'NAME: VALUE'")
    headers = {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    command = [
        "hopspec",
        "certify",
        url.partition("?")[0] + "?..." * ("?" in url),
        *_repeated(options, headers),
    ]
    variable = options.pop("api_key_env")
    key = os.environ.get(variable, "").strip() if variable else ""
    if variable and needs_key and not key:
        # The name is not repeated: it may be the key itself, given by mistake.
        raise UsageError("the variable that --api-key-env names is not set")
    if options["auth_header"] and not variable:
        raise UsageError("--auth-header needs --api-key-env")
    given = {name: value for name, value in options.items() if value is not None}
    return Settings(url, key=key, headers=headers, require=required, command=command, **given)


def _repeated(options: dict[str, Any], headers: dict[str, str]) -> list[str]:
    """The options that were given, without the values that may be secret."""
    words = [word for name in headers for word in ("--header", f"{name}: ...")]
    for name, value in options.items():
        if value not in (None, getattr(Settings, name, None)):
            words += [
                f"--{name.replace('_', '-')}",
                "..." if name == "proxy" and "@" in value else str(value),
            ]
    return words


def _show_plan(settings: Settings, scenarios: list[Scenario]) -> None:
    from hopspec.vendor.rehearsal import rehearse

    costs = asyncio.run(rehearse(settings, scenarios))
    width = max(len(cost.id) for cost in costs)
    click.echo(f"{'probe':{width}}  requests  input tokens")
    for cost in costs:
        click.echo(f"{cost.id:{width}}  {cost.requests:8}  {cost.input_tokens:12,}")
    requests, tokens = sum(cost.requests for cost in costs), sum(cost.input_tokens for cost in costs)
    click.echo(
        f"\nNothing was sent to {settings.address}.\n"
        f"A vendor with every capability gets {requests} requests and about {tokens:,} input tokens,\n"
        f"and may write {settings.max_output_tokens:,} tokens for each request.\n"
        f"The run stops at {settings.max_requests} requests or {settings.max_tokens:,} tokens."
    )
