"""Start-up time, idle memory, and many open streams at once: `python benchmarks/gateway_capacity.py`."""

import asyncio
import resource
import statistics
import time

import aiohttp
import click
import gateway_subjects
from load import MODEL, Subject, cpu_seconds, memory_mb

from hopspec_mock import Gate, MockServer, Reply
from hopspec_wire import sse

EVENTS_A_SECOND = 5


def start_up(upstream: str) -> tuple[float, float, float]:
    """Seconds until the port answers, the CPU seconds among them, and the memory then."""
    began = time.perf_counter()
    with gateway_subjects.hopspec(upstream) as subject:
        return time.perf_counter() - began, cpu_seconds(subject.pid), memory_mb(subject.pid)


async def hold(subject: Subject, streams: int, all_open: Gate) -> tuple[list[bytes], float]:
    """Every stream's body, and the gateway's peak memory. Each request is the size of Codex's first."""
    request = {"model": MODEL, "input": "x" * 40_000, "stream": True}

    async def read(session: aiohttp.ClientSession) -> bytes:
        async with session.post(subject.url, json=request, headers=subject.headers) as reply:
            return await reply.read()

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        reading, peak = asyncio.gather(*(read(session) for _ in range(streams))), 0.0
        while not reading.done():
            if all_open.arrivals >= streams:
                all_open.open()
            peak = max(peak, memory_mb(subject.pid))
            await asyncio.wait([reading], timeout=0.25)
        return reading.result(), peak


def is_whole(body: bytes, deltas: int) -> bool:
    events = sse.events(body)
    seen = sum(event["type"] == "response.output_text.delta" for event in events)
    return seen == deltas and events[-1]["type"] == "response.completed"


@click.command()
@click.option("--streams", default=2000)
@click.option("--deltas", default=50)
def main(streams: int, deltas: int) -> None:
    """Exits 1 if a target is missed."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with MockServer() as mock:
        upstream, all_open = mock.upstream(validate=False), Gate()
        upstream.script(
            Reply("word " * deltas, deltas=deltas).pace(1 / EVENTS_A_SECOND).wait(4, all_open).always()
        )
        start, start_cpu, idle = map(
            statistics.median, zip(*(start_up(upstream.base_url) for _ in range(5)), strict=True)
        )
        with gateway_subjects.hopspec(upstream.base_url) as subject:
            bodies, peak = asyncio.run(hold(subject, streams, all_open))
            click.echo(f"{streams} streams of {deltas} deltas took {cpu_seconds(subject.pid):.1f} s of CPU")
    lost = sum(not is_whole(body, deltas) for body in bodies)
    figures = [
        ("start, s", start, 0.4),
        ("start, CPU s", start_cpu, 0.4),
        ("idle, MB", idle, 60),
        ("peak, MB", peak, 250),
        ("streams lost", lost, 1),
    ]
    for name, figure, limit in figures:
        click.echo(f"{name:14}{figure:8.2f}  under {limit}: {'met' if figure < limit else 'missed'}")
    raise SystemExit(any(figure >= limit for _, figure, limit in figures))


if __name__ == "__main__":
    main()
