import asyncio
import gzip
import socket

import httpx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hopspec_mock import Byte, Gate, Inside, MockServer, Reply, ScriptError
from hopspec_wire import codings, items, sse
from tests.mock import raw

KEEP_ALIVE = {"headers": b""}


@pytest.mark.parametrize(
    ("how", "socket_end", "body_ended"),
    [("reset", "rst", False), ("close", "fin", False), ("end", "fin", True)],
)
def test_cut_after_an_event(server, upstream, how, socket_end, body_ended):
    upstream.script(Reply("a b").cut(3, how))
    reply, end = raw.exchange(server)
    body, sent = b"".join(raw.chunks(reply)), upstream.requests[0].sent
    assert (end, reply.endswith(b"\r\n0\r\n\r\n")) == (socket_end, body_ended)
    assert [event["sequence_number"] for event in sse.events(body)] == [0, 1, 2]
    assert (sent.body, sent.end, sent.taken) == (body, how, len(reply))


@pytest.mark.parametrize(
    ("at", "expected"),
    [
        ("after-headers", lambda frames: b""),
        ("response.output_text.delta", lambda frames: b"".join(frames[:5])),
        (-1, lambda frames: b"".join(frames[:-1])),
        (Byte(7), lambda frames: b"event: "),
        (Byte(-1), lambda frames: b"".join(frames)[:-1]),
        (Inside(2), lambda frames: frames[0] + frames[1][: len(frames[1]) // 2]),
        (Inside(-1), lambda frames: b"".join(frames[:-1]) + frames[-1][: len(frames[-1]) // 2]),
        ("end", b"".join),
    ],
)
def test_positions(server, at, expected):
    server.upstream("whole", seed="same").script(Reply("a b"))
    server.upstream("cut", seed="same").script(Reply("a b").cut(at))
    whole = b"".join(raw.chunks(raw.exchange(server, path="/whole/v1/responses")[0]))
    reply, end = raw.exchange(server, path="/cut/v1/responses")
    assert (b"".join(raw.chunks(reply)), end) == (expected(sse.split(whole)), "rst")


def test_cuts_in_the_head(server, upstream):
    upstream.script(Reply().cut("before-headers"), Reply().cut("in-headers", "close"))
    assert raw.exchange(server) == (b"", "rst")
    reply, end = raw.exchange(server)
    assert reply.startswith(b"HTTP/1.1 200") and b"\r\n\r\n" not in reply and end == "fin"
    assert [request.sent.status for request in upstream.requests] == [None, None]


def test_an_event_position_in_a_json_body_is_its_middle(server, upstream):
    upstream.script(Reply(json="12345678").cut(3, "close"), Reply(json="12345678").cut(3, "end"))
    assert raw.exchange(server, raw.PLAIN)[0].endswith(b'content-length: 10\r\n\r\n"1234')
    assert raw.chunks(raw.exchange(server, raw.PLAIN)[0]) == [b'"1234', b""]


def test_everything_before_a_reset_arrives(server, upstream):
    upstream.script(Reply(body=b"x" * 8_000_000, stream=False).cut(Byte(7_000_000)))
    reply, end = raw.exchange(server)
    assert (len(reply.partition(b"\r\n\r\n")[2]), end) == (7_000_000, "rst")


@pytest.mark.parametrize("at", [99, "response.no_such_event"])
def test_a_position_that_the_stream_lacks_is_an_error(post, upstream, at):
    upstream.script(Reply("a").cut(at))
    assert post(stream=True).status_code == 500
    assert str(at) in str(upstream.errors[0])


async def test_a_gate_holds_one_reply_and_no_other(server, upstream, post):
    gate = Gate()
    upstream.script(Reply("a b").wait(2, gate).cut(2))
    peer = raw.connect(server, raw.request())
    await gate.reached()
    held = upstream.requests[0].sent
    assert post().status_code == 200
    assert (held.end, len(sse.events(held.body))) == ("open", 2)
    gate.open()
    assert raw.drain(peer)[1] == "rst"


@pytest.mark.parametrize("at", ["before-headers", "in-headers", 2, "end"])
async def test_a_stall_lasts_until_the_peer_hangs_up(server, upstream, at):
    upstream.script(Reply("a").stall(at))
    with raw.connect(server, raw.request()):
        request = await upstream.received()
        assert request.hung_up_at is None
    await request.finished()
    assert request.sent.end == "hung-up" and request.hung_up_at >= request.received_at


async def test_a_slow_reader_holds_the_writer_back(server, upstream):
    size = 40_000_000
    upstream.script(Reply(body=b"x" * size, stream=False))
    with raw.connect(server, raw.request()) as peer:
        peer.recv(1)
    await upstream.requests[0].finished()
    sent = upstream.requests[0].sent
    assert sent.end == "hung-up" and 0 < sent.taken <= len(sent.body) + 200 < size


def test_pace_and_timed_stalls_write_each_event_apart(server, upstream):
    upstream.script(Reply("a b").pace(0.001), Reply("a b").stall(2, 0.001))
    assert [len(sse.events(chunk)) for chunk in raw.chunks(raw.exchange(server)[0])] == [1] * 10 + [0]
    assert [len(sse.events(chunk)) for chunk in raw.chunks(raw.exchange(server)[0])] == [2, 8, 0]


def test_a_character_split_between_writes(server, upstream):
    upstream.script(Reply(events=[{"type": "x", "text": "é"}]).split(character=True))
    first, second, _ = raw.chunks(raw.exchange(server)[0])
    assert (first[-1:], second[:1]) == (b"\xc3", b"\xa9")


def test_wrong_length_and_encoding(server, upstream, post):
    upstream.script(Reply(json=[1, 2]).wrong_length(3), Reply(json=[1, 2]).wrong_length(-2))
    for length in (b"8", b"3"):
        reply, end = raw.exchange(server, **KEEP_ALIVE)
        assert reply.endswith(b"content-length: %b\r\n\r\n[1,2]" % length) and end == "fin"
    upstream.script(Reply().wrong_encoding("gzip"))
    with pytest.raises(httpx.DecodingError):
        post()


def test_a_kept_alive_socket_is_reset(server, upstream):
    upstream.script(Reply(json="one").then_reset(), Reply(json="two").then_reset(on_reuse=True))
    reply, end = raw.exchange(server, **KEEP_ALIVE)
    assert reply.endswith(b'"one"') and end == "rst"
    peer = raw.connect(server, raw.request(**KEEP_ALIVE))
    raw.read_until(peer, b'"two"')
    peer.sendall(raw.request())
    assert raw.drain(peer) == (b"", "rst")
    assert [request.sent.end for request in upstream.requests] == ["complete", "complete"]


def test_refused_connections(http):
    with MockServer() as server:
        with pytest.raises(httpx.ConnectError):
            http.get(f"{server.refused_url}/models")
        assert http.get(f"{server.base_url}/models").status_code == 200
        server.refuse()
        with pytest.raises(httpx.ConnectError):
            http.get(f"{server.base_url}/models")
        server.accept()
        assert http.get(f"{server.base_url}/models").status_code == 200


def test_status_and_headers(post, upstream):
    pairs = [("Set-Cookie", "a"), ("set-cookie", "b"), ("X-Request-Id", None), ("content-type", "text/odd")]
    upstream.script(Reply.error(429, "slow_down", retry_after=2), Reply(headers=pairs), Reply(status=503))
    refused = post(stream=True)
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "2")
    assert refused.json()["error"]["code"] == "slow_down"
    assert post().headers.raw[1:] == [
        (b"Set-Cookie", b"a"),
        (b"set-cookie", b"b"),
        (b"content-type", b"text/odd"),
    ]
    assert post().json()["error"]["type"] == "server_error"


@pytest.mark.parametrize("coding", ["gzip", "zstd"])
def test_content_codings_both_ways(server, upstream, coding):
    upstream.compress = True
    packed = codings.compress(b'{"model":"m","input":"say packed","stream":true}', coding)
    headers = f"connection: close\r\nContent-Encoding: {coding}\r\naccept-encoding: br, {coding}\r\n"
    reply, _ = raw.exchange(server, packed, headers=headers.encode())
    body = codings.decompress(b"".join(raw.chunks(reply)), coding, 1 << 20)
    assert b'"text":"packed"' in body
    assert (upstream.requests[0].raw_body, upstream.requests[0].sent.body) == (packed, body)


def test_unreadable_requests_are_refused(server, upstream):
    def status(body, headers=b""):
        return int(raw.exchange(server, body, headers=b"connection: close\r\n" + headers)[0].split()[1])

    assert status(b"{") == status(b"[]") == status(b"[" * 100_000) == 400
    assert status(gzip.compress(b"{}")[:-3], b"content-encoding: gzip\r\n") == 400
    assert status(b"{}", b"content-encoding: br\r\n") == 415
    assert raw.drain(raw.connect(server, b"\x16\x03\x01 not http"))[0].startswith(b"HTTP/1.1 400")
    assert not upstream.errors


def test_insert_drop_and_edit(post, upstream):
    reply = Reply("a").insert(1, {"type": "odd"}).insert("odd", b": note\n\n").drop("response.in_progress")
    upstream.script(reply, Reply("a").edit(lambda events: events[::-1]), Reply("a").insert(Byte(3), b"\xff"))
    body = post(stream=True).content
    assert b'data: {"type":"odd","sequence_number":1}\n\n: note\n\nevent: response.output_item.added' in body
    assert [event["sequence_number"] for event in sse.events(body)] == list(range(9))
    assert sse.events(post(stream=True).content)[0]["sequence_number"] == 8
    assert post(stream=True).content.startswith(b"eve\xffnt: ")


@pytest.mark.parametrize(
    "build",
    [
        lambda: Reply("a", json={}),
        lambda: Reply(steam=True),
        lambda: Reply(headers={"a": "b\r\nc: d"}),
        lambda: Reply().cut("before-headers", "end"),
        lambda: Reply().cut("before_headers"),
        lambda: Reply().cut(1, "rst"),
        lambda: Reply().framing(crlf=True),
        lambda: Reply().times(0),
    ],
)
def test_a_wrong_reply_is_refused_at_once(build):
    with pytest.raises(ScriptError):
        build()


texts = st.text(max_size=30) | st.just('%d "%b" \0 \\u0000')
outputs = st.lists(
    texts | texts.map(items.reasoning) | texts.map(lambda text: items.custom_tool_call("f", text)),
    min_size=1,
    max_size=3,
)
framings = st.fixed_dictionaries(
    {"newline": st.sampled_from(["\n", "\r\n", "\r"])}
    | dict.fromkeys(["event_line", "multiline", "space", "comments", "done", "bom", "ids"], st.booleans())
)


@settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))
@given(outputs, st.none() | st.integers(1, 9), framings, st.sets(st.integers(1, 2000), max_size=8))
def test_any_split_of_any_stream_carries_the_same_events(server, output, deltas, framing, offsets):
    def chunks_of(reply):
        upstream = server.upstream()
        upstream.script(reply)
        chunks = raw.chunks(raw.exchange(server)[0])
        server.remove(upstream)
        return chunks

    reply = Reply(*output, deltas=deltas)
    whole = b"".join(chunks_of(reply))
    assert b"".join(chunks_of(reply.edit(list))) == whole  # Event by event, not from a template.
    decoder, pieces = sse.Decoder(), chunks_of(reply.framing(**framing).split(*offsets, every=997, pause=0))
    frames = [frame for piece in pieces for frame in decoder.feed(piece)] + [decoder.finish()]
    assert [event for frame in frames if frame and (event := frame.json())] == sse.events(whole)
    ends = {len(b"".join(pieces[:n])) for n in range(len(pieces))}
    assert {offset for offset in offsets if offset < max(ends)} <= ends


async def test_stopping_ends_open_replies():
    async with MockServer() as server:
        server.script(Reply().stall(1))
        peer = raw.connect(server, raw.request())
        request = await server.upstream().received()
    assert (request.sent.end, raw.drain(peer)[1]) == ("reset", "rst")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", server.port))
    await asyncio.sleep(0)
    assert asyncio.all_tasks() == {asyncio.current_task()}
