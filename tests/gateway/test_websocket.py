import asyncio
from contextlib import asynccontextmanager

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from hopspec_gateway.body import Body
from hopspec_gateway.clients.transcript import Transcripts
from hopspec_gateway.errors import Refusal
from hopspec_mock import Gate, Reply
from hopspec_wire import events, items
from tests.gateway.rig import OTHER_KEY, failing

HELLO, AGAIN = items.input_message("hello"), items.input_message("again")
TOOLS = {"type": "additional_tools", "role": "developer", "tools": [{"type": "function", "name": "f"}]}
SOCKETS = {"websocket": True}
either_upstream = pytest.mark.parametrize("channel", [{}, SOCKETS], ids=["http", "websocket"])


def frame(*input, **fields):
    return {"type": "response.create", "model": "alias", "store": False, "input": [*input], **fields}


async def rest(socket):
    seen = [await socket.receive_json()]
    while seen[-1]["type"] not in (*events.TERMINAL, "error"):
        seen.append(await socket.receive_json())
    return seen


async def turn(socket, *input, after=None, **fields):
    """The last event of one turn, which continues the response of the event `after`."""
    await socket.send_json(
        frame(*input, **fields, **{"previous_response_id": after["response"]["id"]} if after else {})
    )
    return (await rest(socket))[-1]


def output(event):
    return event["response"]["output"]


@pytest.mark.parametrize(
    ("options", "key", "status"), [({"websocket": False}, OTHER_KEY, 426), ({}, "wrong", 401)]
)
async def test_a_refused_handshake(rig, options, key, status):
    await rig.start(**options)
    with pytest.raises(aiohttp.WSServerHandshakeError) as caught:
        await rig.socket(key)
    assert caught.value.status == status


async def test_an_http_upstream_gets_the_whole_history_and_no_envelope(rig):
    rig.a.script(Reply(items.function_call("f"), headers={"x-codex-turn-state": "state"}))
    async with rig.socket(headers={"openai-beta": "responses_websockets=2026-02-06"}) as socket:
        warm = await turn(socket, TOOLS, generate=False)
        assert (warm["type"], output(warm), rig.calls) == ("response.completed", [], (0, 0))
        await socket.send_json(frame(HELLO, previous_response_id=warm["response"]["id"]))
        _, metadata, *_, called = await rest(socket)
        result = items.tool_output(output(called)[0], "42")
        lite = {"ws_request_header_x_openai_internal_codex_responses_lite": "true"}
        await turn(socket, result, after=called, client_metadata=metadata["headers"] | lite)
    request = rig.a.requests[1]
    assert request.json["input"] == [TOOLS, HELLO, *output(called), result]
    assert request.json.keys() == {"model", "store", "input", "client_metadata", "stream"}
    names = ("x-codex-turn-state", "x-openai-internal-codex-responses-lite", "openai-beta", "upgrade")
    assert [request.header(name) for name in names] == ["state", "true", None, None]


async def test_a_compaction_replaces_the_history(rig):
    async with rig.socket() as socket:
        compacted = await turn(socket, TOOLS, HELLO, {"type": "compaction_trigger"})
        await turn(socket, AGAIN, after=compacted)
    assert rig.a.requests[1].json["input"] == [TOOLS, *output(compacted), AGAIN]


async def test_a_websocket_upstream_gets_each_frame_as_it_came(rig):
    await rig.start(both=SOCKETS)
    async with rig.socket() as socket:
        warm = await turn(socket, TOOLS, generate=False)
        first = await turn(socket, HELLO, after=warm)
        second = await turn(socket, AGAIN, after=first)
    turns = [request for request in rig.a.requests if request.method == "WS"]
    assert second["type"] == "response.completed"
    assert len({request.connection for request in turns}) == 1
    assert turns[-1].json == frame(AGAIN, model="real-a", previous_response_id=first["response"]["id"])


@pytest.mark.parametrize(
    "trouble",
    [
        [Reply("one").cut("end")],
        [Reply("one"), Reply("lost").cut("before-headers")],
        [Reply("one"), Reply.error(400, "previous_response_not_found")],
        [Reply("one"), Reply.error(400, "websocket_connection_limit_reached")],
    ],
)
async def test_a_lost_upstream_socket_is_replaced_and_given_the_history(rig, trouble):
    await rig.start(both=SOCKETS)
    rig.a.script(*trouble)
    async with rig.socket() as socket:
        first = await turn(socket, HELLO)
        assert (await turn(socket, AGAIN, after=first))["type"] == "response.completed"
    assert rig.a.requests[-1].json == frame(HELLO, *output(first), AGAIN, model="real-a", stream=True)
    assert not rig.b.requests


@either_upstream
async def test_a_later_turn_fails_over_with_its_history(rig, channel):
    await rig.start(both=channel)
    rig.a.script(Reply("one"), Reply.error(429, type="usage_limit_reached"))
    async with rig.socket() as socket:
        first = await turn(socket, HELLO)
        assert (await turn(socket, AGAIN, after=first))["type"] == "response.completed"
    assert rig.b.requests[-1].json["input"] == [HELLO, *output(first), AGAIN]


@either_upstream
async def test_errors_leave_the_socket_usable_and_every_turn_is_checked_and_booked(rig, channel):
    await rig.start(both=channel, key={"models": ["alias", "reversed"]})
    rig.a.script(Reply.error(400, "bad"), Reply(events=failing("invalid_prompt")), Reply("a b").cut(5, "end"))
    async with rig.socket() as socket:
        assert [(await turn(socket, HELLO))[field] for field in ("status", "type", "type")] == [
            400,
            *["response.failed"] * 2,
        ]
        assert (await turn(socket, HELLO, model="only-b"))["status"] == 403
        assert (await turn(socket, HELLO, type="response.steer"))["error"]["param"] == "type"
        assert (await turn(socket, HELLO, previous_response_id="resp_x"))["error"][
            "code"
        ] == "previous_response_not_found"
        for send, bad in ((socket.send_str, "{"), (socket.send_bytes, b"{}")):
            await send(bad)
            assert (await socket.receive_json())["error"]["code"] == "invalid_json"
        assert (await turn(socket, HELLO, model="reversed"))["type"] == "response.completed"
    assert [row["outcome"] for row in rig.rows] == ["failed"] * 3 + ["refused"] * 5 + ["completed"]
    assert (rig.rows[-1]["model"], rig.b.requests[-1].json["model"]) == ("reversed", "real-b")


async def test_a_failed_continuation_evicts_the_response_that_it_continued(rig):
    rig.a.script(Reply("one"), Reply.error(400, "bad"))
    async with rig.socket() as socket:
        first = await turn(socket, HELLO)
        codes = [(await turn(socket, AGAIN, after=first))["error"]["code"] for _ in range(2)]
    assert codes == ["bad", "previous_response_not_found"]


async def test_another_key_cannot_continue_a_response(rig):
    async with rig.socket() as mine, rig.socket(OTHER_KEY) as theirs:
        first = await turn(mine, HELLO, store=True)
        stolen = await turn(theirs, AGAIN, after=first, store=True)
    assert (stolen["error"]["code"], rig.calls) == ("previous_response_not_found", (1, 0))


@either_upstream
async def test_silence_gets_keepalive_events_and_a_close_cancels(rig, channel):
    await rig.start(both=channel | {"timeouts": {"keepalive": 0.02}})
    gate = Gate()
    rig.a.script(Reply("late").wait("before-headers", gate))
    async with rig.socket() as socket:
        await socket.send_json(frame(HELLO))
        assert await socket.receive_json() == {"type": "keepalive"}
        await gate.reached()
    await rig.a.requests[-1].finished()
    await rig.idle()
    assert [row["outcome"] for row in rig.rows] == ["cancelled"]


async def test_an_http_client_reaches_a_websocket_upstream(rig):
    await rig.start(both=SOCKETS, members="a")
    rig.a.script(Reply("one"), Reply("two"), Reply.error(429, "slow_down", retry_after=3))
    streamed, whole, refused = await rig.stream(), await rig.post(), await rig.stream()
    assert streamed.body.startswith(b"event: response.created\ndata: {")
    assert (streamed.types[-1], whole.json["status"]) == ("response.completed", "completed")
    assert (refused.status, refused.headers["retry-after"], refused.error["code"]) == (429, "3", "slow_down")


async def test_an_upstream_that_declines_the_socket_is_asked_over_http(rig):
    await rig.start(both=SOCKETS)
    rig.a.websocket = False
    async with rig.socket() as socket:
        warm = await turn(socket, TOOLS, generate=False)
        assert (await turn(socket, HELLO, after=warm))["type"] == "response.completed"
    assert [request.method for request in rig.a.requests] == ["GET", "POST"]


async def test_a_redirected_handshake_is_not_followed(rig):
    await rig.start(both=SOCKETS, members="a")
    rig.a.script(
        Reply(status=307, body=b"", headers={"location": "/b/v1/responses"}).when(path="/responses").always()
    )
    assert ((await rig.stream()).error["code"], rig.calls[1]) == ("upstream_redirect", 0)


async def test_draining_closes_an_idle_socket_and_lets_a_turn_finish(rig):
    await rig.start(drain_seconds=60)
    gate = Gate()
    rig.a.script(Reply("late").wait(5, gate))
    async with rig.socket() as idle, rig.socket() as busy:
        await busy.send_json(frame(HELLO))
        await gate.reached()
        stopping = asyncio.create_task(rig.stop())
        assert (await idle.receive()).data == aiohttp.WSCloseCode.GOING_AWAY
        gate.open()
        assert (await rest(busy))[-1]["type"] == "response.completed"
        await busy.receive()
        await stopping


def test_transcripts_are_bounded_for_one_socket_and_for_all():
    transcripts = Transcripts(max_bytes=400, max_total_bytes=700)

    def remembered(socket):
        try:
            return bool(transcripts.restore(socket, Body.of(frame(previous_response_id="id"))))
        except Refusal:
            return False

    for socket, size in enumerate([200, 200, 200, 400]):
        transcripts.keep(socket, Body.of({"input": "x" * size}), "id", [])
    assert [remembered(socket) for socket in range(4)] == [False, True, True, False]


@asynccontextmanager
async def upstream_with_small_sockets(rig):
    """An upstream that takes messages of 1 kB, pings between turns, and names its transport in each id."""
    pong = asyncio.Event()

    async def handle(request):
        if request.method == "POST":
            return web.json_response(items.response("resp_http", "m", status="completed"))
        socket = web.WebSocketResponse(max_msg_size=1000, autoping=False)
        await socket.prepare(request)
        async for message in socket:
            if message.type is aiohttp.WSMsgType.PONG:
                pong.set()
            elif message.type is aiohttp.WSMsgType.TEXT:
                await socket.send_json({"type": "response.completed", "response": {"id": "resp_socket"}})
                await socket.ping()
        return socket

    async with RawTestServer(handle) as server:
        await rig.start(a=SOCKETS | {"base_url": str(server.make_url("/v1"))})
        yield pong


async def test_an_idle_upstream_socket_answers_pings_and_a_large_turn_goes_over_http(rig):
    async with upstream_with_small_sockets(rig) as pong, rig.socket() as socket:
        small = await turn(socket, HELLO)
        await pong.wait()
        large = await turn(socket, items.input_message("x" * 2000))
    assert [event["response"]["id"] for event in (small, large)] == ["resp_socket", "resp_http"]
