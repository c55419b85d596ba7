"""The gateway as a process, and its manual."""

import asyncio
import json
import os
import re
import signal
import socket
import sys
import tomllib
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from click.testing import CliRunner
from msgspec.structs import fields

from hopspec.codex import Codex
from hopspec_gateway import config
from hopspec_gateway.cli import main
from hopspec_mock import Gate, Reply
from tests.gateway.rig import KEY, read_until

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/gateway.md").read_text()
SERVE = f"exec {sys.executable} -m hopspec_gateway serve --config gateway.toml"


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL, re.DOTALL)


SMALLEST = blocks("toml")[0]


def shell(script, folder, **options):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "GATEWAY_KEY": KEY, "UPSTREAM_KEY": "upstream-key-a", "no_proxy": "*"}
    return asyncio.create_subprocess_shell(script, cwd=folder, env=env, start_new_session=True, **options)


async def logged(process, event):
    while (line := json.loads(await process.stderr.readline()))["event"] != event:
        pass
    return line


@asynccontextmanager
async def serving(rig, folder, script=SERVE, settings="", upstream=None):
    """The manual's first configuration, as a process that `rig` then talks to."""
    text = SMALLEST.replace(":8080", ":0").replace("http://127.0.0.1:9000/v1", upstream or rig.a.base_url)
    (folder / "gateway.toml").write_text(settings + text)
    process = await shell(script, folder, stderr=asyncio.subprocess.PIPE)
    try:
        rig.port = (await logged(process, "listening"))["port"]
        rig.url = f"http://127.0.0.1:{rig.port}/v1"
        yield process
    finally:
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
        await process.communicate()


def rows(folder):
    result = CliRunner().invoke(main, ["usage", "--config", str(folder / "gateway.toml"), "--rows"])
    return [json.loads(line) for line in result.output.splitlines()]


async def test_the_manual_s_commands(rig, tmp_path):
    rig.a.key = "the-upstream-key"
    serve, use = blocks("sh")
    async with serving(rig, tmp_path, serve) as gateway:
        client = await shell(use.replace(":8080", f":{rig.port}"), tmp_path, stdout=asyncio.subprocess.PIPE)
        printed, _ = await client.communicate()
        assert (await logged(gateway, "request"))["key"] == "laptop"
    assert b"event: response.completed" in printed
    assert printed.split(b"\n")[-2].split()[1:5] == [b"laptop", b"coder", b"1", b"0"]


async def test_the_manual_s_codex_provider(rig):
    provider = tomllib.loads(blocks("toml")[1])["model_providers"]["gateway"] | {"base_url": rig.url}
    del provider["env_key"]  # The driver has a variable of its own for the key.
    rig.a.script(Reply("Hello."))
    with Codex(rig.url, model="alias", key=KEY, provider=provider) as codex:
        assert (await codex.arun("go")).messages == ["Hello."]


def test_the_manual_s_python():
    exec(blocks("python")[0], {})


def test_the_manual_names_every_setting():
    tables = [config.Config, config.Key, config.Channel, config.Timeouts, config.BreakerSettings]
    names = {
        field.name
        for table in [*tables, config.Group, config.Member, config.Price]
        for field in fields(table)
    }
    assert not [name for name in names if not re.search(rf"`(\[\[|\w+\.)?{name}\b", MANUAL)]


def test_the_example_loads():
    assert len(config.load(ROOT / "examples/gateway.toml").channels) == 2


async def test_every_finished_request_is_in_the_ledger_after_kill_9(rig, tmp_path):
    rig.a.script(Reply("hi").stall("end").always())
    async with serving(rig, tmp_path) as gateway:
        replies = await asyncio.gather(*(rig.open(model="coder", stream=True) for _ in range(20)))
        for reply in replies:
            await read_until(reply, b"response.completed")
        gateway.kill()
        await gateway.wait()
    assert [row["outcome"] for row in rows(tmp_path)] == ["completed"] * 20


@pytest.mark.parametrize(("seconds", "ending"), [(60, "completed"), (0, "failed")])
async def test_sigterm_drains(rig, tmp_path, seconds, ending):
    gate = Gate()
    rig.a.script(Reply("one two").wait(5, gate))
    async with (
        serving(rig, tmp_path, settings=f"drain_seconds = {seconds}\n") as gateway,
        rig.open(model="coder", stream=True) as reply,
    ):
        gateway.terminate()
        await logged(gateway, "draining")
        if seconds:
            gate.open()
        assert f"event: response.{ending}".encode() in await reply.read()
        assert await gateway.wait() == 0
    assert [row["outcome"] for row in rows(tmp_path)] == [ending]


async def test_a_second_signal_ends_the_drain(rig, tmp_path):
    rig.a.script(Reply("one two").stall(5))
    async with (
        serving(rig, tmp_path, settings="drain_seconds = 1000\n") as gateway,
        rig.open(model="coder", stream=True) as reply,
    ):
        gateway.terminate()
        await logged(gateway, "draining")
        gateway.terminate()
        assert b"event: response.failed" in await reply.read()
        assert await gateway.wait() == 0
    assert [row["error"] for row in rows(tmp_path)] == ["shutting_down"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("native_passthrough", "native_pasthrough", "did you mean `native_passthrough`"),
        ('channel = "primary"', 'channel = "primry"', "`groups[0].members[0].channel` names `primry`"),
        ('[[keys]]\nname = "laptop"\nkey_env = "GATEWAY_KEY"', "", "`keys` is empty"),
        ('key_env = "GATEWAY_KEY"', "", "needs `key` or `key_env`"),
        ('key_env = "GATEWAY_KEY"', 'key = ""', "`keys[0].key`"),
        ('key_env = "GATEWAY_KEY"', 'key = "k"\nspend_limit = 1', "has no `price`"),
        ('key_env = "GATEWAY_KEY"', 'key = "k"\nexpires = "soon"', "`expires`"),
        ('key_env = "GATEWAY_KEY"', 'key = "k"\nmodels = ["codr"]', "did you mean `coder`"),
        ("UPSTREAM_KEY", "NOT_SET_ANYWHERE", "`channels[0].key_env`"),
        ("http://127.0.0.1:9000/v1", "127.0.0.1:9000", "`base_url`"),
        ("9000/v1", "9000/v1/responses", "`base_url`"),
        ("native_passthrough = true", 'cache_hints = "Auto"', "`channels[0].cache_hints`"),
        ("native_passthrough = true", "timeouts = { idle = 0 }", "`channels[0].timeouts.idle`"),
        ("native_passthrough = true", "websocket = true", "`websocket` needs"),
        ("127.0.0.1:8080", "localhost", "`listen` must be"),
        ("127.0.0.1:8080", "127.0.0.1:8080", "`listen`: cannot listen"),
        ("listen = ", 'state_dir = "gateway.toml"\nlisten = ', "`state_dir`"),
        ("listen = ", "listen ", "line 1"),
        ('"UPSTREAM_KEY"', '"sk-secret"', "`key_env` takes the name"),
        ('"UPSTREAM_KEY"', '"gsk_secret"', "`channels[0].key_env`"),
        ("127.0.0.1:9000", "a..b", "`base_url`"),
        ("native_passthrough = true", 'headers = { "Authorization: Bearer secret" = "" }', "`headers`"),
        ("native_passthrough = true", 'headers = { Content-Length = "1" }', "`headers`"),
    ],
)
def test_a_wrong_configuration_is_refused_by_name(tmp_path, old, new, message):
    path = tmp_path / "gateway.toml"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        path.write_text(SMALLEST.replace(old, new).replace("8080", str(taken.getsockname()[1])))
        env = {"GATEWAY_KEY": "one", "UPSTREAM_KEY": "two"}
        result = CliRunner().invoke(main, ["serve", "--config", str(path)], env=env)
    assert result.exit_code == 2
    assert message in result.output
    assert not re.search("[-_ ]secret[ ']", result.output.replace("The secret", ""))
