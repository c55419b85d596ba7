"""`hopspec record`"""

import asyncio
import os
from pathlib import Path

import click
from yarl import URL

from hopspec.commands.mock import cannot_listen, stop_signal
from hopspec.errors import UsageError
from hopspec.text import one_line
from hopspec_mock.recorder import Recorder
from hopspec_mock.recording import Recording

HOST = "127.0.0.1"


@click.command("record")
@click.argument("url")
@click.option("-o", "--output", type=click.Path(path_type=Path), default="recording.yaml", show_default=True)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=9000, show_default=True, help="0 picks a free one."
)
@click.option("--api-key-env", metavar="VAR", help="Send this variable's key in place of the client's.")
@click.option("--force", is_flag=True, help="Replace the output file if it exists.")
def command(url: str, output: Path, port: int, api_key_env: str | None, force: bool) -> None:
    """Relay to a real upstream, and save its replies as a script.

    URL is the upstream's base URL, which usually ends in /v1. Replay with `hopspec mock --script FILE`.
    """
    _check(url)
    key = os.environ.get(api_key_env, "").strip() if api_key_env else None
    if api_key_env and not key:
        raise UsageError("the variable that --api-key-env names is not set")
    if key and not key.isprintable():
        raise UsageError("the key holds a line break or another control character")
    if output.exists() and not force:
        raise UsageError(f"{output} exists; choose another with --output, or replace it with --force")
    if not os.access(output.parent, os.W_OK) or (output.exists() and not output.is_file()):
        raise UsageError(f"cannot write {output}")
    recording = Recording(output.resolve())
    recorder = Recorder(url, recording, key, lambda line: click.echo(one_line(line), err=True))
    try:
        asyncio.run(_serve(recorder, port))
    except OSError as error:
        raise cannot_listen(HOST, port, error) from None
    try:
        if not recording.is_written:
            recording.write()
    except OSError as error:
        raise UsageError(f"cannot write {output}: {error.strerror}; it lacks the latest replies") from None
    click.echo(f"Replies saved in {output}: {len(recording)}" if len(recording) else "Nothing was recorded.")


def _check(url: str) -> None:
    try:
        parsed = URL(url)
    except ValueError:
        parsed = URL()
    if parsed.scheme not in ("http", "https") or not parsed.host:
        raise UsageError("URL must be an http or https address, such as https://vendor.example/v1")
    if parsed.user or parsed.password:
        raise UsageError("URL must not hold a user or password; use --api-key-env")


async def _serve(recorder: Recorder, port: int) -> None:
    stopped = stop_signal()
    async with recorder.serving(HOST, port) as bound:
        click.echo(f"Recording at http://{HOST}:{bound}/v1")
        click.echo("Point the client there. Ctrl-C stops.")
        await stopped.wait()
