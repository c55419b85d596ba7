"""`hopspec mock`"""

import asyncio
import os
import signal
from pathlib import Path

import click

from hopspec.errors import UsageError
from hopspec.text import one_line
from hopspec_mock import MockServer, Request, ScriptError
from hopspec_mock.answer import Answer


@click.command("mock")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=9000, show_default=True, help="0 picks a free one."
)
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--script", type=click.Path(path_type=Path), help="A YAML or JSON script, or a recording.")
@click.option("--strict", is_flag=True, help="Refuse requests that no step matches, and expect every step.")
@click.option("--timing/--no-timing", default=True, help="Whether a recording keeps its delays.")
@click.option("--lint", is_flag=True, help="Check the script and exit.")
@click.option("-q", "--quiet", is_flag=True, help="Do not print a line for each request.")
def command(
    port: int, host: str, script: Path | None, strict: bool, timing: bool, lint: bool, quiet: bool
) -> None:
    """Serve a mock upstream until interrupted.

    With no script it behaves as a strict vendor. The exit status is 1 if the script had errors.
    """
    if lint and not script:
        raise UsageError("--lint needs --script")
    server = MockServer(host, port, control=True)
    server.on_answer = None if quiet else _print
    try:
        if script and lint:
            from hopspec_mock.scriptfile import read

            read(script)
            return click.echo(f"{script}: no errors")
        asyncio.run(_serve(server, script, strict, timing))
    except ScriptError as error:
        raise UsageError(str(error)) from None
    except OSError as error:
        raise cannot_listen(host, port, error) from None
    errors = [error for upstream in server.upstreams.values() for error in upstream.errors]
    for problem in errors:
        click.echo(f"hopspec: {one_line(str(problem), 500)}", err=True)
    raise SystemExit(1 if errors else 0)


async def _serve(server: MockServer, script: Path | None, strict: bool, timing: bool) -> None:
    stopped = stop_signal()
    async with server:
        if script:
            server.load(script, timing=timing)
        for upstream in [*server.upstreams.values()] or [server.upstream()]:
            if strict:
                upstream.configure(strict=True)
            click.echo(f"Serving {upstream.base_url}")
        click.echo(f"Control API at {server.origin}/_mock/. Ctrl-C stops.")
        await stopped.wait()


def _print(request: Request, answer: Answer) -> None:
    status = answer.reply.status
    reason = f"  {one_line(answer.body, 300)}" if status >= 400 else ""
    click.echo(f"{status} {request.method} {one_line(request.target.partition('?')[0])}{reason}", err=True)


def stop_signal() -> asyncio.Event:
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    return stopped


def cannot_listen(host: str, port: int, error: OSError) -> UsageError:
    reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
    return UsageError(f"cannot listen on {host}:{port}: {reason}")
