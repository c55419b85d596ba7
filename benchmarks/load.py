"""What the benchmarks share: the four workloads, a load generator, and a server's CPU time per request.

CPU time is what a request costs whatever else the machine is doing, so subjects are compared by it, in
alternating rounds.
"""

import asyncio
import json
import os
import signal
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp
import psutil

MODEL = "alias"
PEERS = Path(__file__).resolve().parent.parent / ".peers"


class Workload(NamedTuple):
    name: str
    deltas: int = 0  # None are streamed when it is 0.
    request_bytes: int = 0
    pace: float = 0  # Seconds between events.
    connections: int = 8

    @property
    def text(self) -> str:
        """The reply: a word for each delta."""
        return " ".join(f"word{number}" for number in range(self.deltas or 5))

    def request(self) -> dict[str, Any]:
        """A Responses request. A large one is a long history of source code, as an agent's is."""
        line = 'def handler(event):\n    return {"status": 200, "body": event["name"]}  # Résumé\n'
        history = [{"role": "user", "content": line * 50}] * (
            self.request_bytes // len(json.dumps(line) * 50)
        )
        return {
            "model": MODEL,
            "input": [*history, {"role": "user", "content": "Say hello."}],
            "stream": bool(self.deltas),
        }


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("small"),
        Workload("burst", deltas=200),
        Workload("large", deltas=5, request_bytes=1 << 20),
        Workload("paced", deltas=200, pace=0.01, connections=20),
    )
}


@dataclass
class Subject:
    """A running server. `body` replaces the workload's request, for a route of another protocol."""

    name: str
    pid: int
    url: str
    headers: Mapping[str, str] = field(default_factory=dict)
    body: Mapping[str, Any] | None = None
    expect: bytes = b"completed"  # A reply that lacks this is an error, not a fast request.


class Result(NamedTuple):
    cpu_ms: float
    median_ms: float
    per_second: float


def measure(subject: Subject, workload: Workload, seconds: float = 1.5) -> Result:
    """Keep the workload's connections busy for `seconds`, and finish the requests then under way."""
    cpu, started = cpu_seconds(subject.pid), time.perf_counter()
    times = asyncio.run(_load(subject, workload, seconds))
    cpu, elapsed = cpu_seconds(subject.pid) - cpu, time.perf_counter() - started
    return Result(cpu * 1000 / len(times), statistics.median(times) * 1000, len(times) / elapsed)


def side_by_side(
    subjects: Sequence[Subject], workload: Workload, rounds: int = 3, seconds: float = 1.5
) -> dict[str, Result]:
    """Each subject's median round by CPU time, after a warm-up."""
    for subject in subjects:
        measure(subject, workload, seconds / 3)
    results = [[measure(subject, workload, seconds) for subject in subjects] for _ in range(rounds)]
    return {
        subject.name: sorted(its)[rounds // 2]
        for subject, its in zip(subjects, zip(*results, strict=True), strict=True)
    }


async def _load(subject: Subject, workload: Workload, seconds: float) -> list[float]:
    body = json.dumps(subject.body or workload.request(), ensure_ascii=False).encode()
    headers = {"Content-Type": "application/json", **subject.headers}
    deadline, times = time.perf_counter() + seconds, []

    async def connection(session: aiohttp.ClientSession, position: int) -> None:
        await asyncio.sleep(workload.pace * position / workload.connections)  # Real streams are not in step.
        while (started := time.perf_counter()) < deadline:
            async with session.post(subject.url, data=body, headers=headers) as reply:
                received = await reply.read()
            if reply.status != 200 or subject.expect not in received:
                raise RuntimeError(f"{subject.name} answered {reply.status}: {received[-400:]!r}")
            times.append(time.perf_counter() - started)

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*(connection(session, position) for position in range(workload.connections)))
    return times


def _family(pid: int) -> list[psutil.Process]:
    process = psutil.Process(pid)
    return [process, *process.children(recursive=True)]


def cpu_seconds(pid: int) -> float:
    """User and system time of a process and its living children."""
    return sum(sum(process.cpu_times()[:2]) for process in _family(pid))


def memory_mb(pid: int) -> float:
    return sum(process.memory_info().rss for process in _family(pid)) / 1e6


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port: int = probe.getsockname()[1]
    return port


@contextmanager
def started(command: Sequence[str | Path], port: int, env: Mapping[str, str] | None = None) -> Iterator[int]:
    """Run a server, and yield its process id once `port` answers."""
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            command, stdout=log, stderr=log, env={**os.environ, **(env or {})}, start_new_session=True
        )
        try:
            deadline = time.monotonic() + 180
            while not _answers(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(
                        f"{command[0]} did not start:\n{log.read()[-2000:].decode(errors='replace')}"
                    )
                time.sleep(0.005)
            yield process.pid
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
