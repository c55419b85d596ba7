"""What a test can do to an open WebSocket of the mock."""

import asyncio

import aiohttp
import pytest
from aiohttp import WSMsgType

from hopspec_mock import MockServer, Reply

TURN = {"type": "response.create", "model": "m", "input": "Hello."}


@pytest.fixture
async def connected():
    async with MockServer() as server, aiohttp.ClientSession() as session:
        upstream = server.upstream()
        async with session.ws_connect(f"{upstream.base_url}/responses", autoping=False) as socket:
            yield upstream, socket


@pytest.mark.parametrize(
    "step", [Reply().cut(0, "end", code=1009), {"cut": {"at": 0, "how": "end", "code": 1009}}]
)
async def test_a_cut_has_its_close_code(connected, step):
    upstream, socket = connected
    upstream.script(step)
    await socket.send_json(TURN)
    assert (await socket.receive())[:2] == (WSMsgType.CLOSE, 1009)


@pytest.mark.parametrize("answered", [True, False])
async def test_a_ping_tells_whether_it_was_answered(connected, answered):
    upstream, socket = connected
    pinging = asyncio.create_task(upstream.sockets[0].ping())
    assert (await socket.receive()).type is WSMsgType.PING
    await (socket.pong() if answered else socket.close())
    assert await pinging is answered


async def test_an_idle_socket_is_closed(connected):
    upstream, socket = connected
    message, _ = await asyncio.gather(socket.receive(), upstream.sockets[0].close(1001))
    assert message[:2] == (WSMsgType.CLOSE, 1001)
    assert upstream.sockets == []


@pytest.mark.parametrize(("pongs", "first"), [(True, WSMsgType.PONG), (False, WSMsgType.TEXT)])
async def test_pings_may_go_unanswered(connected, pongs, first):
    upstream, socket = connected
    upstream.pongs = pongs
    await socket.ping()
    await socket.send_json(TURN)
    assert (await socket.receive()).type is first
