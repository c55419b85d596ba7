"""What reaches the client."""

import asyncio
import gc
import json
import random
import weakref

import pytest

from hopspec_gateway import stream
from hopspec_gateway.headers import words
from hopspec_gateway.http_reply import HttpReply
from hopspec_mock import Byte, Gate, Inside, Reply
from hopspec_wire import items, sse
from tests.gateway.rig import failing, read_until

USAGE = items.usage(100, 20, cached=40, reasoning=5)
HELLO = Reply("héllo 世界 🙂", usage=USAGE)
DELTA = "response.output_text.delta"


@pytest.mark.parametrize(
    "reply",
    [
        HELLO,
        HELLO.split(every=97),
        HELLO.framing(newline="\r\n").split(every=131),
        HELLO.framing(newline="\r"),
        HELLO.framing(event_line=False, space=False, done=True),
        HELLO.framing(multiline=True, comments=True, ids=True, bom=True),
        HELLO.insert(4, {"type": "response.new", "response": 5}).insert(5, b"data: {not json\n\n"),
        HELLO.insert(4, b"data: [DONE]\n\n").pace(0.001),
        HELLO.insert(4, {"type": "big", "text": "x" * (3 << 20)}),
        HELLO.cut("end"),
        Reply("hi", usage=USAGE, encoding="gzip"),
        Reply("hi", usage=USAGE, headers={"content-type": "text/plain"}),
    ],
)
async def test_bytes_are_relayed_unchanged_and_metered(rig, reply):
    rig.a.script(reply)
    got = await rig.stream()
    request = rig.a.requests[0]
    assert sse.events(got.body)[-1]["type"] == "response.completed"
    assert "content-encoding" not in got.headers
    assert got.headers["content-type"].startswith("text/event-stream")
    assert got.body == request.sent.body or reply.encoding
    (row,) = rig.rows
    assert (row["outcome"], row["input_tokens"], row["cached_tokens"]) == ("completed", 100, 40)


@pytest.mark.parametrize("how", ["reset", "close", "end"])
@pytest.mark.parametrize("at", [5, Inside(6)])
async def test_a_cut_stream_ends_in_one_well_formed_failure(rig, how, at):
    gate = Gate()
    rig.a.script(HELLO.wait(5, gate).cut(at, how))
    async with rig.open(stream=True) as reply:
        body = await read_until(reply, DELTA.encode())
        gate.open()
        frames = sse.frames(body + await reply.content.read())
    events = [frame.json() for frame in frames]
    assert [event["sequence_number"] for event in events] == list(range(6))
    assert (events[-1]["type"], events[-1]["response"]["error"]["code"]) == (
        "response.failed",
        "server_error",
    )
    assert events[-1]["response"]["id"] == events[0]["response"]["id"]
    assert (rig.calls, rig.rows[0]["outcome"], rig.rows[0]["input_tokens"]) == ((1, 0), "failed", None)


@pytest.mark.parametrize("missing", [1, 2])
async def test_a_last_frame_with_no_blank_line_is_closed(rig, missing):
    rig.a.script(HELLO.cut(Byte(-missing), "end"))
    got = await rig.stream()
    assert got.body == rig.a.requests[0].sent.body + b"\n" * missing
    assert rig.rows[0]["output_tokens"] == 20


async def test_the_failure_comes_before_an_early_done(rig):
    rig.a.script(HELLO.drop("response.completed").framing(done=True))
    *_, failed, done = sse.frames((await rig.stream()).body)
    assert (failed.event, done.data) == (b"response.failed", b"[DONE]")


@pytest.mark.parametrize("nested", [False, True])
async def test_an_error_event_is_repeated_where_codex_reads_it(rig, nested):
    error = {"code": "context_length_exceeded", "message": f"Too long for {rig.a.key}."}
    event = {"type": "error"} | ({"error": error} if nested else error)
    rig.a.script(HELLO.insert(5, event).cut(6, "end"))
    got = await rig.stream()
    assert got.response["error"] == error | {"message": "Too long for [redacted]."}
    assert rig.a.key.encode() not in got.body


async def test_keepalives_are_events_and_fall_between_frames(rig):
    await rig.start(both={"timeouts": {"keepalive": 0.02}})
    gate = Gate()
    rig.a.script(HELLO.wait(Inside(5), gate))
    async with rig.open(stream=True) as reply:
        body = await read_until(reply, b"keepalive")
        gate.open()
        body += await reply.content.read()
    assert body.replace(sse.encode({"type": "keepalive"}), b"") == rig.a.requests[0].sent.body


async def test_an_idle_stream_fails_but_a_long_one_does_not(rig):
    await rig.start(both={"timeouts": {"idle": 0.05}})
    rig.a.script(HELLO.stall(5))
    assert "silent" in (await rig.stream()).response["error"]["message"]
    await rig.start(both={"timeouts": {"idle": 0.5, "first_byte": 0.5}})
    rig.a.script(Reply("word " * 30).pace(0.02))
    assert (await rig.stream()).types[-1] == "response.completed"


async def test_an_upstream_that_never_closes_does_not_hold_the_client(rig, monkeypatch):
    monkeypatch.setattr(stream, "LINGER_SECONDS", 0.01)
    rig.a.script(HELLO.stall("end"))
    assert (await rig.stream()).types[-1] == "response.completed"


async def test_the_client_gets_the_form_that_it_asked_for(rig):
    def empty_output(events):
        return [*events[:-1], events[-1] | {"response": events[-1]["response"] | {"output": []}}]

    rig.a.script(Reply("one", stream=True).edit(empty_output), Reply("two", stream=False))
    folded = await rig.post()
    assert (folded.headers["content-type"], items.text_of(folded.json["output"][0]["content"])) == (
        "application/json",
        "one",
    )
    assert [event["delta"] for event in (await rig.stream()).events if event["type"] == DELTA] == ["two"]


@pytest.mark.parametrize(
    ("reported", "shown"), [("real-a", "alias"), ("real-a-2030", "alias"), ("other", "other")]
)
async def test_the_model_header_does_not_alarm_codex(rig, reported, shown):
    metadata = {"type": "response.metadata", "headers": {"OpenAI-Model": reported}}
    rig.a.script(Reply("hi", headers={"openai-model": reported}).insert(4, metadata))
    got = await rig.stream()
    assert (got.headers["openai-model"], got.events[4]["headers"]["OpenAI-Model"]) == (shown, shown)


async def test_secrets_are_taken_out_of_errors(rig):
    await rig.start(members="a")
    message = f"Key {rig.a.key} is wrong for {rig.a.base_url}"
    rig.a.script(
        Reply.error(401, "invalid_api_key", message), Reply(events=failing("invalid_prompt", message))
    )
    expected = "Key [redacted] is wrong for http://[redacted]/a/v1"
    assert (await rig.post()).error["message"] == expected
    assert (await rig.stream()).response["error"]["message"] == expected


@pytest.mark.parametrize(("streamed", "at"), [(True, 5), (True, "before-headers"), (False, "before-headers")])
async def test_a_cancel_closes_the_upstream_and_counts_against_nobody(rig, streamed, at):
    await rig.start(both={"breaker": {"failures": 1}})
    gate = Gate()
    rig.a.script(HELLO.wait(at, gate))
    request = asyncio.create_task(rig.post(stream=streamed))
    await gate.reached()
    request.cancel()
    await rig.a.requests[0].finished()
    await rig.idle()
    assert (rig.a.requests[0].sent.end, rig.calls, rig.breaker().state) == ("hung-up", (1, 0), "closed")
    assert [(row["outcome"], row["input_tokens"]) for row in rig.rows] == [("cancelled", None)]


async def test_hanging_up_on_the_terminal_event_is_a_success(rig):
    rig.a.script(HELLO.stall("end"))
    async with rig.open(stream=True) as reply:
        await read_until(reply, b"response.completed")
    await rig.idle()
    assert [(row["outcome"], row["output_tokens"]) for row in rig.rows] == [("completed", 20)]


async def test_a_client_that_stops_reading_stops_the_upstream(rig):
    filler = sse.encode({"type": "filler", "text": "x" * (64 << 10)})
    rig.a.script(HELLO.insert(4, filler * 1000))
    async with rig.open(stream=True) as reply:
        sent, taken = rig.a.requests[0].sent, -1
        while sent.taken != taken:  # Until nothing moves any more.
            taken = sent.taken
            for _ in range(200):
                await asyncio.sleep(0)
        assert taken < 40 << 20
        assert (await reply.read()).count(b"event: filler") == 1000


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(("protocol", "path"), [("chat", "chat/completions"), ("anthropic", "messages")])
async def test_chat_and_anthropic_pass_through_to_their_own_kind(rig, protocol, path, streamed):
    await rig.start(both={"protocol": protocol})
    rig.a.script(Reply.error(503))
    rig.b.script(HELLO)
    fields = {"messages": [{"role": "user", "content": "hi"}], "max_tokens": 99, "new": 1}
    fields |= {"stream": True, "stream_options": {"include_usage": True}} if streamed else {}
    got = await rig.post(path, **fields)
    assert got.body == rig.b.requests[0].sent.body
    assert rig.b.requests[0].json == {"model": "real-b", "input": "hello", **fields}
    assert [(row["outcome"], row["input_tokens"], row["cached_tokens"]) for row in rig.rows] == [
        ("completed", 100, 40)
    ]


@pytest.mark.parametrize(("protocol", "path"), [("chat", "chat/completions"), ("anthropic", "messages")])
async def test_a_cut_chat_or_anthropic_stream_ends_in_its_own_error(rig, protocol, path):
    await rig.start(both={"protocol": protocol})
    rig.a.script(Reply("a b c d").cut(3, "end"))
    got = await rig.stream(path, messages=[{"role": "user", "content": "hi"}], max_tokens=99)
    assert "stopped" in got.events[-1]["error"]["message"]
    assert (rig.calls, rig.rows[0]["outcome"]) == ((1, 0), "failed")


async def test_a_strict_client_can_have_public_events_only(rig):
    await rig.start(key={"public_events_only": True})
    rig.a.script(
        HELLO.insert(0, {"type": "codex.rate_limits"}).insert(5, {"type": "keepalive", "sequence_number": 0})
    )
    events = (await rig.stream()).events
    assert len(events) == len(sse.events(rig.a.requests[0].sent.body)) - 2
    assert [event["sequence_number"] for event in events] == list(range(len(events)))


async def test_a_reply_header_that_is_not_utf_8_does_not_break_the_reply(rig):
    async def answer(reader, writer):
        await reader.readuntil(b"}")
        writer.write(b"HTTP/1.1 200 OK\r\nX-Odd: caf\xe9\r\nContent-Length: 2\r\n\r\n{}")
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        await rig.start(a={"base_url": f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"})
        assert (await rig.post()).body == b"{}"


@pytest.mark.parametrize("ending", ["end", "reset", "close", "stall", "cancel"])
async def test_deltas_that_arrive_one_by_one(rig, ending):
    """Each is sent only once the last has arrived, so that it takes the direct way through."""
    await rig.start(both={"timeouts": {"idle": 0.5}})
    gates, reply = [Gate() for _ in range(4)], Reply("a b c d e")
    for number, gate in enumerate(gates, 5):
        reply = reply.wait(number, gate)
    rig.a.script(reply.stall(8) if ending in ("stall", "cancel") else reply.cut(8, ending))
    async with rig.open(stream=True) as stream:
        body = b""
        for gate in gates:
            body += await read_until(stream, DELTA.encode())
            gate.open()
        assert body == rig.a.requests[0].sent.body
        if ending != "cancel":
            (failed,) = sse.events(await stream.content.read())
            assert (failed["type"], failed["sequence_number"]) == ("response.failed", 8)
    await rig.a.requests[0].finished()
    assert (await rig.stream()).types[-1] == "response.completed"


JUNK = [None, 5, -1, 1e30, "", "text", "\ud83d", [], [5], {}, {"id": [], "type": {}, "code": [1], "usage": 5}]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("path", ["responses", "chat/completions", "messages"])
async def test_no_shape_of_reply_crashes_the_gateway(rig, path, streamed):
    protocol = {"responses": "responses", "messages": "anthropic"}.get(path, "chat")
    await rig.start(members="a", both={"protocol": protocol, "breaker": {"failures": 10**6}})
    fields = sorted(
        words("id status output error usage headers item choices message delta content sequence_number")
    )
    kinds = [
        "response.created",
        "response.output_item.done",
        "response.completed",
        "response.failed",
        "error",
    ]
    choose = random.Random(path)

    def junk(depth):
        filled = {name: choose.choice(JUNK) for name in choose.sample(fields, 3)}
        if depth:
            filled |= {"response": junk(depth - 1), "output": [junk(depth - 1)]}
        return filled | {
            "type": choose.choice([*kinds, *kinds, "message", "reasoning", "function_call", *JUNK])
        }

    for _ in range(60):
        events = b"".join(b"data: %b\n\n" % json.dumps(junk(1)).encode() for _ in range(3))
        whole = json.dumps(junk(1)).encode()
        rig.a.script(choose.choice([Reply(body=events), Reply(body=whole), Reply(status=429, body=whole)]))
        assert (await rig.post(path, stream=streamed)).status in (200, 429, 502)
    assert len(rig.rows) == 60


async def test_a_cancelled_stream_leaves_nothing_behind(rig):
    rig.a.script(Reply("one two").stall(5))
    async with rig.open(stream=True) as reply:
        await read_until(reply, b"one")
        held = [weakref.ref(one) for one in gc.get_objects() if type(one) is HttpReply and not one.exhausted]
        reply.close()
    await rig.a.requests[0].finished()
    await rig.stop()
    gc.collect()
    assert held
    assert not any(reference() for reference in held)
