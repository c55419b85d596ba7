"""The gateway and the mock under faults and cancels for ten minutes: `python benchmarks/soak.py`.

Neither process may grow, and the ledger must hold exactly the requests and tokens that the mock served.
"""

import asyncio
import base64
import json
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import aiohttp
import click
import psutil
from load import free_port, memory_mb, started

KEY = "sk-soak-client"
CHANNELS = {
    "first": "native_passthrough = true",
    "spare": "",
    "chat": 'protocol = "chat"',
    "socket": "native_passthrough = true\nwebsocket = true",
}
MODELS = ("first", "chat", "socket")  # Each is the channel of that name, and then `spare`.
# What every channel but `spare` does when the prompt names it.
FAULTS: dict[str, dict[str, Any]] = {
    "overload": {"error": 503},
    "refusal": {"error": 400},
    "reset": {"cut": {"at": "before-headers"}},
    "cut": {"cut": {"at": 5}},
    "silence": {"stall": {"at": "before-headers"}},
    "incomplete": {"ending": "incomplete"},
}
TEXT = "word " * 30
MOST_GROWTH_MB = 3
MOST_GROWTH_DESCRIPTORS = 10
_TOKENS = re.compile(rb'"(?:input|prompt)_tokens": ?(\d+).*?"(?:output|completion)_tokens": ?(\d+)')


def script() -> dict[str, Any]:
    def step(word: str, **behaviour: Any) -> dict[str, Any]:
        output = {} if "error" in behaviour else {"output": [{"reasoning": "Hm."}, TEXT]}
        return {"when": {"text": f"<{word}>"}, "times": "always", **output, **behaviour}

    cancelled = step("cancel", stall={"at": -3})
    faulty = [cancelled, *(step(word, **fault) for word, fault in FAULTS.items())]
    return {"upstreams": {name: {"steps": [cancelled] if name == "spare" else faulty} for name in CHANNELS}}


def configuration(port: int, mock: str) -> str:
    parts = [f'listen = "127.0.0.1:{port}"\nkeys = [{{ name = "soak", key = "{KEY}", spend_limit = 1e6 }}]']
    for name, settings in CHANNELS.items():
        limits = "timeouts = { first_byte = 3, unary = 3 }\nbreaker = { failures = 3, cooldown = 0.5 }"
        parts.append(f'[[channels]]\nname = "{name}"\nbase_url = "{mock}/{name}/v1"\n{settings}\n{limits}')
    for name in MODELS:
        members = [f'{{ channel = "{one}", price = {{ input = 2, output = 8 }} }}' for one in (name, "spare")]
        # With affinity, every thread would soon stay on `spare`, and meet no more faults.
        parts.append(f'[[groups]]\nmodel = "{name}"\nsticky_seconds = 0\nmembers = [{", ".join(members)}]')
    return "\n".join(parts)


async def ask(session: aiohttp.ClientSession, url: str, number: int) -> None:
    """One request, of a kind that its number decides."""
    chance = random.Random(number)
    word = chance.choice(["cancel", "cancel", *FAULTS, *["well"] * 16])
    thread = chance.randrange(
        100
    )  # Prompts repeat, so that the mock's prompt cache is soon as full as it gets.
    prompt = f"<{word}> Thread {thread}. " + "padding " * 5 * thread
    request = {"model": chance.choice(MODELS), "input": prompt, "prompt_cache_key": f"thread-{thread}"}
    if chance.random() < 0.25:
        async with session.ws_connect(url) as socket:
            await socket.send_json({"type": "response.create", **request})
            last = re.compile(
                r"output_text\.delta" if word == "cancel" else r"error|(completed|incomplete|failed)$"
            )
            while not last.search((await socket.receive_json())["type"]):
                pass
        return
    stream = word in ("cancel", "cut") or chance.random() < 0.7
    async with session.post(url, json={**request, "stream": stream}) as reply:
        if word != "cancel":
            await reply.read()
        while word == "cancel" and b"output_text.delta" not in (
            await reply.content.readline() or b"output_text.delta"
        ):
            pass
        reply.close()


class Served:
    """What the mock says that it was asked and answered. Its journal is short, so it is read often."""

    def __init__(self, mock: str) -> None:
        self._mock = mock
        self._tokens: dict[tuple[str, float], tuple[int, ...]] = {}

    async def read(self, session: aiohttp.ClientSession) -> None:
        for name in CHANNELS:
            async with session.get(f"{self._mock}/_mock/requests?upstream={name}") as reply:
                for entry in (await reply.json())["requests"]:
                    if entry["method"] != "GET":
                        found = _TOKENS.search(base64.b64decode(entry["sent"]["body_base64"]))
                        self._tokens[name, entry["received_at"]] = (
                            (*map(int, found.groups()),) if found else (0, 0)
                        )

    def totals(self) -> Counter[str]:
        totals: Counter[str] = Counter()
        for (name, _), (read, written) in self._tokens.items():
            totals.update({f"calls to {name}": 1, "input tokens": read, "output tokens": written})
        return totals


def booked(config: Path) -> Counter[str]:
    command = [sys.executable, "-m", "hopspec_gateway", "usage", "--rows", "--config", str(config)]
    totals: Counter[str] = Counter()
    for row in map(json.loads, subprocess.check_output(command).splitlines()):
        totals.update(
            {
                "requests": 1,
                "input tokens": row["input_tokens"] or 0,
                "output tokens": row["output_tokens"] or 0,
            }
        )
        totals[f"({row['outcome']})"] += 1
        for attempt in row["attempts"]:
            totals[f"calls to {attempt['channel']}"] += (attempt["outcome"] != "skipped") + (
                "resent" in attempt
            )
    return totals


async def soak(
    url: str, served: Served, pids: dict[str, int], seconds: float, rate: float
) -> tuple[int, dict[str, list[float]]]:
    """The number of requests sent, and each process's memory and descriptors, second by second."""
    samples: dict[str, list[float]] = {
        f"{name} {what}": [] for name in pids for what in ("MB", "descriptors")
    }
    running: set[asyncio.Task[None]] = set()
    sent, end = 0, time.monotonic() + seconds
    async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {KEY}"}) as session:
        async with asyncio.TaskGroup() as group:
            while time.monotonic() < end:
                await asyncio.sleep(1 / rate)
                if len(running) >= 50:
                    await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                running.add(task := group.create_task(ask(session, url, sent := sent + 1)))
                task.add_done_callback(running.discard)
                if sent % 700 == 0:
                    await served.read(session)
                for name, pid in pids.items() if sent % rate == 0 else ():
                    samples[f"{name} MB"].append(memory_mb(pid))
                    samples[f"{name} descriptors"].append(psutil.Process(pid).num_fds())
        await asyncio.sleep(1)  # For the last cancels to be booked.
        await served.read(session)
    return sent, samples


@click.command()
@click.option("--seconds", default=600)
@click.option("--rate", default=50, help="Requests a second, at most.")
def main(seconds: int, rate: int) -> None:
    """Exits 1 on growth between the third and the last quarter, or on a ledger that differs."""
    port, mock_port = free_port(), free_port()
    mock, python = f"http://127.0.0.1:{mock_port}", [sys.executable, "-m"]
    served = Served(mock)
    with tempfile.TemporaryDirectory() as folder:
        config, steps = Path(folder, "gateway.toml"), Path(folder, "script.json")
        config.write_text(configuration(port, mock))
        steps.write_text(json.dumps(script()))
        run_mock = [*python, "hopspec", "mock", "-q", f"--port={mock_port}", f"--script={steps}"]
        run_gateway = [*python, "hopspec_gateway", "serve", f"--config={config}"]
        with started(run_mock, mock_port) as upstream, started(run_gateway, port) as gateway:
            url, pids = f"http://127.0.0.1:{port}/v1/responses", {"gateway": gateway, "mock": upstream}
            sent, samples = asyncio.run(soak(url, served, pids, seconds, rate))
            ledger = booked(config)
    verdicts = [is_level(name, values) for name, values in samples.items()]
    verdicts.append(agree(served.totals() + Counter(requests=sent), ledger))
    raise SystemExit(not all(verdicts))


def is_level(name: str, values: list[float]) -> bool:
    quarters = [
        statistics.median(values[len(values) * at // 4 : len(values) * (at + 1) // 4]) for at in range(4)
    ]
    level = quarters[3] - quarters[2] <= (MOST_GROWTH_MB if name.endswith("MB") else MOST_GROWTH_DESCRIPTORS)
    click.echo(f"{name:22}{''.join(f'{value:8.1f}' for value in quarters)}  {'level' if level else 'grows'}")
    return level


def agree(served: Counter[str], ledger: Counter[str]) -> bool:
    click.echo(f"{'':22}{'served':>12}{'ledger':>12}")
    for name in sorted(served | ledger):
        click.echo(f"{name:22}{served.get(name, ''):>12}{ledger[name]:>12}")
    return all(ledger[name] == number for name, number in served.items())


if __name__ == "__main__":
    main()
