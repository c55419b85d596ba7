"""The mock's CPU per request beside aimock's and llmock's, and how fast it starts and stops.

aimock is looked for under `.peers/node`, and llmock under `.peers/llmock` or on PATH.
"""

import json
import shutil
import statistics
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click
from load import PEERS, WORKLOADS, Subject, Workload, free_port, side_by_side, started

from hopspec_mock import MockServer

TARGETS = {"aimock": 2, "llmock": 10}  # How many times our CPU each peer must need.
TARGET_WORKLOADS = ("small", "burst")
START_MS, STOP_MS = 5, 20


@contextmanager
def serving(name: str, command: list[str | Path]) -> Iterator[Subject]:
    port = free_port()
    with started([*command, "--port", str(port)], port) as pid:
        yield Subject(name, pid, f"http://127.0.0.1:{port}/v1/responses")


@contextmanager
def hopspec(workload: Workload, folder: Path) -> Iterator[Subject]:
    step = {"output": workload.text, "deltas": workload.deltas or 1, "times": "always"}
    script = folder / "hopspec.json"
    script.write_text(json.dumps([step | ({"pace": workload.pace} if workload.pace else {})]))
    with serving("hopspec", [sys.executable, "-m", "hopspec", "mock", "-q", "--script", script]) as subject:
        yield subject


@contextmanager
def aimock(workload: Workload, folder: Path) -> Iterator[Subject]:
    """It cuts text by size, so the text is trimmed to give exactly as many deltas as ours."""
    size = len(workload.text) // (workload.deltas or 1)
    fixture = {"match": {}, "response": {"content": workload.text[: size * (workload.deltas or 1)]}}
    fixtures = folder / "aimock.json"
    fixtures.write_text(json.dumps({"fixtures": [fixture]}))
    program = PEERS / "node/node_modules/@copilotkit/aimock/dist/cli.js"
    options = ["-c", str(size), "-l", str(int(workload.pace * 1000)), "--log-level", "silent"]
    with serving("aimock", ["node", program, "-f", fixtures, *options]) as subject:
        yield subject


@contextmanager
def llmock(workload: Workload, folder: Path) -> Iterator[Subject]:
    """It streams a word at a time."""
    program = shutil.which("llmock", path=PEERS / "llmock/bin") or "llmock"
    options = ["--log-level", "error", "--stream-chunk-delay-ms", str(int(workload.pace * 1000))]
    with serving("llmock", [program, "serve", *options]) as subject:
        scenario = {"behaviors": [{"type": "reply", "text": workload.text, "times": None}]}
        url = subject.url.replace("/v1/responses", "/_llmock/scenario")
        urllib.request.urlopen(url, json.dumps(scenario).encode()).close()
        yield subject


def start_and_stop_ms(rounds: int = 51) -> tuple[float, float]:
    """Median wall times in a thread. A stop has a used server to end."""
    starts, stops = [], []
    for _ in range(rounds):
        began = time.perf_counter()
        with MockServer() as server:
            starts.append(time.perf_counter() - began)
            urllib.request.urlopen(f"{server.base_url}/models").close()
            began = time.perf_counter()
        stops.append(time.perf_counter() - began)
    return statistics.median(starts) * 1000, statistics.median(stops) * 1000


@click.command()
@click.option("--peer", "peers", multiple=True, default=list(TARGETS), type=click.Choice(list(TARGETS)))
@click.option(
    "--workload", "names", multiple=True, default=TARGET_WORKLOADS, type=click.Choice(list(WORKLOADS))
)
@click.option("--rounds", default=3)
@click.option("--seconds", default=2.0, help="The length of one subject's round.")
def main(peers: tuple[str, ...], names: tuple[str, ...], rounds: int, seconds: float) -> None:
    """Exits 1 if a target is missed."""
    start, stop = start_and_stop_ms()
    missed = start >= START_MS or stop >= STOP_MS
    click.echo(f"start {start:.2f} ms (target {START_MS}), stop {stop:.2f} ms (target {STOP_MS})")
    click.echo(f"{'workload':9}{'subject':9}{'CPU ms':>9}{'x hopspec':>11}  target")
    starters = [hopspec, *(start for start in (aimock, llmock) if start.__name__ in peers)]
    for name in names:
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            subjects = [stack.enter_context(starter(WORKLOADS[name], Path(folder))) for starter in starters]
            results = side_by_side(subjects, WORKLOADS[name], rounds, seconds)
        for subject, result in results.items():
            ratio = result.cpu_ms / results["hopspec"].cpu_ms
            target = TARGETS.get(subject, 0) if name in TARGET_WORKLOADS else 0
            missed |= ratio < target
            verdict = f"{target}x {'missed' if ratio < target else 'met'}" if target else ""
            click.echo(f"{name:9}{subject:9}{result.cpu_ms:9.3f}{ratio:11.2f}  {verdict}")
    raise SystemExit(missed)


if __name__ == "__main__":
    main()
