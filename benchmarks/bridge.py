"""What the tool bridge adds to a turn: `python benchmarks/bridge.py`.

A conversation is built up call by call. Each measured turn then brings a new result and gets a new call,
so it reserves, validates and commits. The prompt that the bridge sent is then sent straight to the
upstream, and the difference is what the whole gateway added.
"""

import http.client
import statistics
import time
from contextlib import closing
from urllib.parse import urlsplit

import click
import gateway_subjects
from load import MODEL, cpu_seconds

from hopspec_mock import MockServer, Reply
from hopspec_mock.textmodel import as_text
from hopspec_wire import events, items, sse
from hopspec_wire.jsontext import Json, dumps

TARGET_MS = 20
RESULT = 'def handler(event):\n    return {"status": 200, "body": event["name"]}  # Résumé\n' * 25


def tool(number: int) -> Json:
    field = {"type": "string", "description": "What this field means, in a sentence of ordinary length."}
    properties = {f"field_{each}": field for each in range(6)}
    return {
        "type": "function",
        "name": f"tool_{number}",
        "description": "What the tool does, and when to use it. " * 10,
        "parameters": {"type": "object", "properties": properties, "additionalProperties": False},
    }


def timed(url: str, headers: Json, body: bytes) -> tuple[float, list[Json]]:
    """Milliseconds to the end of the reply, and its output."""
    address = urlsplit(url)
    with closing(http.client.HTTPConnection(address.netloc)) as connection:
        started = time.perf_counter()
        connection.request("POST", address.path, body, {**headers, "Content-Type": "application/json"})
        stream = connection.getresponse().read()
        elapsed = (time.perf_counter() - started) * 1000
    response = events.fold(sse.events(stream))
    if not response:
        raise click.ClickException(stream.decode())
    return elapsed, response["output"]


@click.command()
@click.option("--tools", default=96)
@click.option("--calls", default=64, type=click.IntRange(1), help="Past calls in each measured request.")
@click.option("--turns", default=100, type=click.IntRange(2))
def main(tools: int, calls: int, turns: int) -> None:
    """Exits 1 if the median turn misses the target."""
    request = {"model": MODEL, "stream": True, "tools": [tool(number) for number in range(tools)]}
    question, past, added = items.input_message("Fix the build."), [], []
    with MockServer() as mock:
        upstream = mock.upstream(validate=False)
        upstream.script(as_text(Reply(items.function_call("tool_0", {"field_0": "src/main.py"})).always()))
        with gateway_subjects.hopspec(upstream.base_url, "tool_bridge = true") as gateway:
            for turn in range(calls + turns):
                body = dumps(request | {"input": [question, *past[-2 * calls :]]})
                bridged, (call,) = timed(gateway.url, dict(gateway.headers), body)
                past += [call, items.tool_output(call, RESULT)]
                if turn == 0:
                    click.echo(f"first turn, with workers starting and no tool checked yet: {bridged:.0f} ms")
                if turn == calls - 1:
                    cpu = cpu_seconds(gateway.pid)
                if turn >= calls:
                    direct, _ = timed(f"{upstream.base_url}/responses", {}, upstream.requests[-1].body)
                    added.append(bridged - direct)
            cpu = cpu_seconds(gateway.pid) - cpu
    median, slow = statistics.median(added), statistics.quantiles(added, n=20)[-1]
    click.echo(f"{tools} tools, {calls} past calls, a request of {len(body) // 1024} KiB")
    click.echo(f"added: median {median:.1f} ms, 95th percentile {slow:.1f} ms; target {TARGET_MS} ms")
    click.echo(f"CPU of the gateway and its workers: {cpu * 1000 / turns:.1f} ms a turn")
    raise SystemExit(median >= TARGET_MS)


if __name__ == "__main__":
    main()
