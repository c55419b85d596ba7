"""A ledger that is locked, full, damaged, newer, or not a ledger."""

import asyncio
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from click.testing import CliRunner

from hopspec_gateway import store
from hopspec_gateway.cli import main
from hopspec_mock import Gate, Reply
from tests.gateway.rig import read_until

EXAMPLE = (Path(__file__).parents[2] / "examples/gateway.toml").read_text()


@contextmanager
def locked(rig):
    with closing(sqlite3.connect(rig.state / store.FILE)) as other:
        other.execute("BEGIN EXCLUSIVE")
        yield


@contextmanager
def full(rig):
    database = rig.server.gateway.store.database
    database.executescript(
        "CREATE TABLE ballast (bytes);"
        "CREATE TRIGGER heavy AFTER INSERT ON requests BEGIN INSERT INTO ballast VALUES (zeroblob(99999)); END;"
        "PRAGMA max_page_count = 1"
    )
    yield
    database.execute("PRAGMA max_page_count = 99999")


async def recovered(rig):
    while rig.server.gateway.store.failing_since:
        await asyncio.sleep(0.01)


@pytest.mark.parametrize("trouble", [locked, full])
@pytest.mark.parametrize("streamed", [False, True])
async def test_nothing_is_spent_or_lost_while_the_ledger_cannot_be_written(
    rig, monkeypatch, trouble, streamed
):
    monkeypatch.setattr(store, "PATIENCE_SECONDS", 0)
    with trouble(rig):
        unbooked = await rig.post(stream=streamed)
        assert unbooked.types[-1] == "response.failed" if streamed else unbooked.status == 503
        assert b"response.completed" not in unbooked.body
        assert (await rig.post()).error["code"] == "ledger_unavailable"
        assert ((await rig.get("health")).status, rig.calls) == (503, (1, 0))
    await recovered(rig)
    assert ((await rig.post()).status, (await rig.get("health")).status) == (200, 200)
    assert len(rig.rows) == 2


async def test_a_short_lock_delays_an_ending_and_no_other_stream(rig, monkeypatch):
    monkeypatch.setattr(store, "PATIENCE_SECONDS", 100)
    rig.a.script(Reply("one two").wait(5, gate := Gate()).stall(6), Reply("hi"))
    async with rig.open(stream=True) as stream:
        with locked(rig):
            waiting = asyncio.create_task(rig.post())
            await rig.a.received(2)
            while not rig.server.gateway.store.failing_since:
                await asyncio.sleep(0.01)
            gate.open()
            await read_until(stream, b"two")
            assert not waiting.done()
        assert (await waiting).status == 200
        assert [row["outcome"] for row in rig.rows] == ["completed"]


def run(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def overwrite_from(path, start):
    path.write_bytes(path.read_bytes()[:start].ljust(path.stat().st_size, b"?"))


@pytest.mark.parametrize(
    ("spoil", "message", "commands"),
    [
        (lambda path: run(path, "PRAGMA user_version = 99"), "format 99", ["usage", "serve"]),
        (lambda path: run(path, "PRAGMA user_version = 0"), "another program's", ["usage", "serve"]),
        (lambda path: run(path, "DROP TABLE spend"), "no such table", ["usage", "serve"]),
        (lambda path: overwrite_from(path, 0), "not a database", ["usage", "serve"]),
        (lambda path: overwrite_from(path, 4096), "malformed", ["usage"]),
    ],
)
def test_a_file_that_cannot_be_used_is_named_and_left_alone(tmp_path, spoil, message, commands):
    (config := tmp_path / "gateway.toml").write_text(EXAMPLE)
    store.connect(tmp_path / "hopspec-state").close()
    spoil(path := tmp_path / "hopspec-state" / store.FILE)
    before, env = path.read_bytes(), dict.fromkeys(("GATEWAY_KEY", "PRIMARY_KEY", "SPARE_KEY"), "key")
    for command in commands:
        result = CliRunner().invoke(main, [command, "--config", str(config)], env=env)
        assert (result.exit_code, message in result.output, str(path) in result.output) == (2, True, True)
    assert path.read_bytes() == before
