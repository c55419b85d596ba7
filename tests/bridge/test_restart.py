import asyncio
import contextlib
import json
import sys

import aiohttp
from click.testing import CliRunner

from hopspec_gateway.cli import main
from hopspec_mock import Reply
from hopspec_wire.items import input_message
from tests.bridge.rig import Client, configuration, says


@contextlib.asynccontextmanager
async def killed_afterwards(path):
    command = (sys.executable, "-m", "hopspec_gateway", "serve", "--config", path)
    process = await asyncio.create_subprocess_exec(*command, stderr=asyncio.subprocess.PIPE)
    try:
        yield Client(json.loads(await process.stderr.readline())["port"])
    finally:
        process.kill()
        await process.wait()


async def test_an_unknown_outcome_survives_a_kill_until_an_operator_resolves_it(upstream, tmp_path):
    path = tmp_path / "gateway.toml"
    path.write_text(configuration(0, upstream.base_url))

    def operator(*arguments):
        return CliRunner().invoke(main, ["bridge", *arguments, "--config", str(path)])

    assert "no tool-call store" in operator("list").output
    async with killed_afterwards(path) as client:
        sent, unsent, waiting = [await client.with_result(upstream) for _ in range(3)]
        upstream.script(Reply("a").stall(2).times(2))
        lost = asyncio.gather(client.ask(*sent), client.ask(*unsent), return_exceptions=True)
        await upstream.received(5)
        assert operator("list").output == "No result has an unknown outcome.\n"
    assert all(isinstance(error, aiohttp.ClientError) for error in await lost)
    sent_id, unsent_id = sent[1]["call_id"], unsent[1]["call_id"]

    async with killed_afterwards(path) as client:
        for history in (sent, unsent):
            assert (await client.ask(*history)).refusal == (409, "unknown_tool_outcome")
        listed = map(json.loads, operator("list", "--json").output.splitlines())
        assert {(row["call_id"], row["key"]) for row in listed} == {(sent_id, "one"), (unsent_id, "one")}
        assert operator("resolve", sent_id, "--as", "sent").exit_code == 0
        assert operator("resolve", sent_id, "--as", "unsent").exit_code == 2
        assert (await client.ask(*sent)).refusal == (409, "tool_result_replayed")
        assert len(upstream.requests) == 5

        assert operator("resolve", unsent_id, "--as", "unsent").exit_code == 0
        upstream.script(*[says("Snow.")] * 3)
        for history in ([*sent, input_message("Go on.")], unsent, waiting):
            assert (await client.ask(*history)).output
