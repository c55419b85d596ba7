"""`hopspec check`"""

import asyncio
import os
import signal
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any, get_args

import click

from hopspec.commands.options import Output, judging
from hopspec.errors import UsageError
from hopspec.target import FEATURES, Profile, Target, TargetFile

_RUNNING = "With --url:"


@click.command("check")
@click.argument("target", required=False)
@click.option("--slow", is_flag=True, help="Add the scenarios with long waits or huge bodies.")
@click.option(
    "--client", "clients", multiple=True, type=click.Choice(["codex"]), help="Also drive a real client."
)
@click.option("--shard", metavar="N/TOTAL", help="Run one share of the scenarios; see `hopspec merge`.")
@click.option(
    "--log", type=click.File("w", lazy=False), metavar="FILE", help="Keep the target's output here."
)
@click.option("--url", help="The base URL of a gateway that is already running.")
@click.option("--model", help=f"{_RUNNING} the model name that the gateway routes to the mock.")
@click.option("--api-key-env", metavar="VAR", help=f"{_RUNNING} the variable that holds the client key.")
@click.option("--upstream-model", metavar="NAME", help=f"{_RUNNING} the name that the upstream should get.")
@click.option("--profile", type=click.Choice(get_args(Profile)), help=f"{_RUNNING} its promise [semantic].")
@click.option(
    "--feature", multiple=True, type=click.Choice(FEATURES), help=f"{_RUNNING} a feature that it has."
)
@click.option("--header", multiple=True, metavar="'NAME: VALUE'", help=f"{_RUNNING} a header that it needs.")
@click.option("--mock-port", type=click.IntRange(1, 65535), help=f"{_RUNNING} the mock's port [8399].")
@click.option(
    "--mock-host", metavar="HOST", help=f"{_RUNNING} the host by which the gateway reaches the mock."
)
@click.option("--mock-bind", metavar="ADDRESS", help=f"{_RUNNING} where the mock listens [by --mock-host].")
@click.option(
    "--wait", type=click.FloatRange(0), metavar="SECONDS", help=f"{_RUNNING} time to point it [30]."
)
@judging
def command(
    target: str | None,
    slow: bool,
    clients: tuple[str, ...],
    shard: str | None,
    log: Any,
    patterns: tuple[str, ...],
    output: Output,
    **running: Any,
) -> None:
    """Judge a gateway from both sides.

    TARGET is a target file, or one of: reference (the default), nginx, litellm, portkey.
    """
    from hopspec.checking import check_async, choose
    from hopspec.scenarios import share

    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    given = [name for name, value in running.items() if value not in (None, ())]
    if running["url"] and target:
        raise UsageError("give a TARGET or --url, not both")
    if given and not running["url"]:
        raise UsageError(f"--{given[0].replace('_', '-')} goes with --url; a target file has its own setting")
    source = _running(running) if given else TargetFile.load(target or "reference")
    wait = 30 if running["wait"] is None else running["wait"]
    scenarios = choose(patterns, slow=slow, clients=clients)
    scenarios = share(scenarios, shard) if shard else scenarios
    with output.progress(len(scenarios)) as advance:
        run = check_async(
            source,
            scenarios,
            log=Path(log.name) if log else None,
            on_result=advance,
            prepare=partial(_wait_until_pointed, wait) if given else None,
        )
        report = asyncio.run(run)
    if patterns:
        report.facts["selection"] = " ".join(f"-k {pattern}" for pattern in patterns)
    if shard:
        report.facts["shard"] = shard.strip()
    output.finish(report)


def _running(options: dict[str, Any]) -> Any:
    from hopspec.launch import Running

    if not options["model"]:
        raise UsageError("--url needs --model, the name that the gateway routes to the mock")
    variable = options["api_key_env"]
    if variable and not os.environ.get(variable, "").strip():
        raise UsageError("the variable that --api-key-env names is not set")
    if "auth" in options["feature"] and not variable:
        raise UsageError("--feature auth needs --api-key-env")
    if not all(":" in line and line.isprintable() for line in options["header"]):
        raise UsageError("--header takes 'NAME: VALUE'")
    headers = {
        name.strip().lower(): value.strip()
        for name, _, value in (h.partition(":") for h in options["header"])
    }
    profile: Profile = options["profile"] or "semantic"
    url, features = options["url"], list(options["feature"])
    target = Target(name=url, base_url=url, headers=headers, profile=profile, features=features, lanes=1)
    rerun = ["hopspec", "check"]
    for name, value in options.items():
        values = [f"{name}: ..." for name in headers] if name == "header" else value
        for one in values if isinstance(values, tuple | list) else [values] * (values is not None):
            rerun += [f"--{name.replace('_', '-')}", str(one)]
    host = options["mock_host"] or "127.0.0.1"
    bind = options["mock_bind"] or (
        host if host in ("localhost", "::1") or host.startswith("127.") else "0.0.0.0"
    )
    key = os.environ[variable].strip() if variable else ""
    port = options["mock_port"] or Running.mock_port
    return Running(target, options["model"], key, options["upstream_model"], host, bind, port, rerun)


async def _wait_until_pointed(seconds: float, gateway: Any) -> None:
    from hopspec.scenarios import library
    from hopspec.text import Redactor

    lane = gateway.lanes[0]
    click.echo(
        f"Point the model `{lane.model}` of the gateway at {lane.endpoints[0].url} (any key).", err=True
    )
    for backup in lane.endpoints[1:]:
        click.echo(f"Point its fallback at {backup.url}.", err=True)
    deadline = time.monotonic() + seconds
    async with gateway.hop(library()[0], lane) as hop:
        while not (probe := await hop.probe()).attempts:
            got = Redactor(hop.secrets()).text(probe.summary())
            if gateway.mock.stray:
                raise UsageError(
                    f"the gateway called the mock at {gateway.mock.stray[0].path}, not under /v1"
                )
            # An answer from elsewhere may have cost money, so it is not asked for again unattended.
            if probe.ok and sys.stdin.isatty():
                click.confirm("That model is served by another upstream. Try again?", True, True, err=True)
            elif probe.ok or time.monotonic() > deadline:
                raise UsageError(f"no request reached the mock. The gateway gave {got}")
            else:
                await asyncio.sleep(1)
