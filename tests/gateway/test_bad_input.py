"""Bytes that no well-behaved client or upstream sends."""

import asyncio
import gzip
import json
from contextlib import asynccontextmanager, suppress

import pytest

from hopspec_mock import Reply
from hopspec_wire import sse
from tests.gateway.rig import KEY, failing

HEAD = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
OUTPUT = sse.encode(failing("")[0]) + sse.encode({"type": "response.output_text.delta", "delta": "Hello"})


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


@asynccontextmanager
async def answering(rig, answer, **channel):
    """Puts an upstream that runs `answer(writer)` behind the gateway."""

    async def serve(reader, writer):
        await reader.readuntil(b"}")
        with suppress(ConnectionError):
            await answer(writer)
            await reader.read()
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        await rig.start(a={"base_url": url, **channel}, members="a")
        yield
        await rig.stop()


@pytest.mark.parametrize("protocol", ["responses", "chat"])
@pytest.mark.parametrize("filler", [b" ", b": %b\n\n" % (b"x" * 1000)], ids=["blanks", "comments"])
async def test_an_endless_preamble_is_given_up(rig, protocol, filler):
    async def answer(writer):
        writer.write(HEAD)
        while True:
            writer.write(chunk(filler * (50_000 // len(filler))))
            await writer.drain()
            await asyncio.sleep(0)

    async with answering(rig, answer, protocol=protocol):
        assert (await rig.stream()).error["code"] == "upstream_invalid_reply"


async def test_a_malformed_chunk_ends_the_stream_without_waiting_for_the_idle_limit(rig):
    begun = asyncio.Event()

    async def answer(writer):
        writer.write(HEAD + chunk(OUTPUT))
        await begun.wait()
        writer.write(b"zz\r\n")

    async with answering(rig, answer), rig.open(stream=True) as reply:
        begun.set()
        assert sse.events(await reply.read())[-1]["type"] == "response.failed"


async def test_a_terminal_event_just_before_the_connection_breaks_is_kept(rig):
    async def answer(writer):
        ending = {"type": "response.completed", "response": {"id": "resp_failing", "status": "completed"}}
        writer.write(HEAD + chunk(OUTPUT + sse.encode(ending)))
        writer.close()

    async with answering(rig, answer):
        assert (await rig.stream()).types[-1] == "response.completed"


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_control_character_in_a_reply_header_costs_only_that_header(rig, streamed):
    async def answer(writer):
        body = b'{"id": "resp_1", "status": "completed", "output": []}'
        writer.write(b"HTTP/1.1 200 OK\r\nX-Odd: a\x01b\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))

    async with answering(rig, answer):
        got = await rig.post(stream=streamed)
    assert (got.status, "X-Odd" in got.headers, b"completed" in got.body) == (200, False, True)


async def test_malformed_http_gets_a_json_error_that_quotes_no_key(rig, caplog):
    reader, writer = await asyncio.open_connection("127.0.0.1", rig.port)
    writer.write(f"POST /v1/responses HTTP/1.1\r\nHost: x\r\nAuthorization : Bearer {KEY}\r\n\r\n".encode())
    body = (await reader.read()).partition(b"\r\n\r\n")[2]
    writer.close()
    assert json.loads(body)["error"]["code"] == "invalid_http"
    assert KEY.encode() not in body
    caplog.clear()


async def test_a_flood_of_empty_gzip_members_is_refused(rig):
    got = await rig.post(raw=gzip.compress(b"") * 40_000, headers={"Content-Encoding": "gzip"})
    assert "too many members" in got.error["message"]


@pytest.mark.parametrize(("status", "field"), [(401, "error"), (200, "detail")])
async def test_no_secret_of_a_channel_reaches_the_client_or_the_ledger(rig, status, field):
    rig.a.key = "MARK/key+1"
    channel = {"base_url": f"{rig.a.base_url}?api-key=MARK-query", "headers": {"x-token": 'MARK"header'}}
    await rig.start(a=channel, members="a")
    quoted = {"code": rig.a.key, "message": 'MARK%2Fkey%2B1 MARK-query MARK"header'}
    rig.a.script(Reply(status=status, json={field: quoted}))
    got = await rig.post()
    assert got.body.count(b"[redacted]") == 4
    assert "MARK" not in f"{got} {rig.rows}"


async def test_a_client_key_in_the_wrong_place_goes_no_further(rig):
    await rig.post(headers={"X-Debug": f"key={KEY};"})
    await rig.post(model=KEY)
    assert KEY not in f"{rig.a.requests[0].headers} {rig.rows}"


@pytest.mark.parametrize(("code", "calls"), [(400, (1, 0)), (429, (1, 1)), (502, (1, 1))])
async def test_a_status_inside_a_chat_stream_decides_on_failover(rig, code, calls):
    await rig.start(a={"protocol": "chat", "timeouts": {"hold": 60}})
    rig.a.script(Reply(events=[{"error": {"code": code, "message": "No."}}]))
    await rig.stream()
    assert rig.calls == calls


async def test_an_infinite_count_from_a_chat_upstream_is_a_malformed_reply(rig):
    await rig.start(a={"protocol": "chat"}, members="a")
    rig.a.script(
        Reply(body=b'{"choices": [{"message": {"content": "hi"}}], "usage": {"prompt_tokens": 1e999}}')
    )
    assert (await rig.post()).status == 502


async def test_a_search_result_that_lists_no_tools_is_refused_by_name(rig):
    await rig.start(a={"protocol": "chat"}, members="a")
    history = [
        {"type": "tool_search_call", "call_id": "c"},
        {"type": "tool_search_output", "call_id": "c", "tools": {}},
    ]
    assert (await rig.post(input=history)).error["param"] == "input[1].tools"
