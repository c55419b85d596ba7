"""SSE framing: every way in which an upstream may write a stream, and some in which it should not."""

import re

from hopspec import Hop, breaks, must, scenario
from hopspec.checks.outcome import DELIVERED
from hopspec.checks.reply_bytes import BYTES_KEPT
from hopspec.checks.reply_meaning import OUTPUT_KEPT
from hopspec.checks.stream.stream_rules import NO_EMPTY_FRAME
from hopspec_mock import Byte, Gate, Reply, Request
from hopspec_scenarios.gateway.oddities import COPES, finished, send_odd
from hopspec_wire import items, sse
from hopspec_wire.events import stream_of
from hopspec_wire.jsontext import Json, dumps

CRLF_READ = must(
    "sse/crlf-ends-a-frame",
    "A frame whose lines end in CRLF is relayed when it arrives, as one with LF is.",
    source="HTML standard, section 9.2.5; sse-starlette, which many vendors use, writes CRLF",
    codex=breaks("It shows nothing until the answer ends, and gives up on one that takes five minutes."),
    sdk=breaks("No event arrives until the answer ends."),
    fix="End a frame at a blank line, whether lines end in LF, CRLF or CR.",
)

DELTA = "response.output_text.delta"
ANSWER = Reply("One tw\u00f6 three.")
FRAMINGS = {
    "data-only": ANSWER.framing(event_line=False),
    "multi-line": ANSWER.framing(multiline=True),
    "no-space": ANSWER.framing(space=False),
    "comments": ANSWER.framing(comments=True).insert(DELTA, b": still thinking\n\n").insert(1, b":\n\n"),
    "done-marker": ANSWER.framing(done=True),
}
LOOKALIKES = (
    *("data: [DONE]\n\n", "[DONE]", "event: error\ndata: {}\n\n", ": ping", "response.completed"),
    *('{"type":"response.failed","error":{"code":"rate_limit_exceeded"}}', "error", "keepalive", "data: "),
    "insufficient_quota context_length_exceeded invalid_api_key server_is_overloaded usage_limit_reached",
    "Rate limit reached. 429 Too Many Requests. <html><title>502 Bad Gateway</title></html>",
)


@scenario("sse/framing", DELIVERED, cases=FRAMINGS)
async def framing(hop: Hop, reply: Reply) -> None:
    """A legal way to frame events that OpenAI does not use. `semantic` may frame them anew."""
    await hop.send(hop.turn(), reply)


@scenario("sse/other-fields", DELIVERED)
async def other_fields(hop: Hop) -> None:
    """Frames have `id` and `retry` lines, and name their event after the data."""

    def framed(events: list[Json]) -> list[bytes]:
        lines = b"id: %d\nretry: 3000\ndata: %b\nevent: %b\n\n"
        return [lines % (number, dumps(event), event["type"].encode()) for number, event in enumerate(events)]

    # After an `id` line the SDK trips over any comment, which a gateway is otherwise free to add.
    await hop.send(hop.turn(), ANSWER.edit(framed), waive=[NO_EMPTY_FRAME])


@scenario("sse/crlf", CRLF_READ)
async def crlf(hop: Hop) -> None:
    """Lines end in CRLF, and the upstream goes on only when the client has had some text."""
    gate = Gate()
    exchange = hop.open(hop.turn(), Reply("Word " * 60).framing(newline="\r\n").wait(-1, gate))
    await hop.within(gate.reached())
    waited = gate.arrivals and not await hop.within(exchange.until(DELTA, 60), min(hop.patience, 4))
    gate.open()
    await hop.finish(exchange)
    hop.expect(not waited, "The client had no text while the upstream held back only its last event.")


# What ends a line, and what opens an event's JSON. A false end of frame loses data that has several lines.
LINE_ENDS = {"lf": (b"\n", b"{"), "crlf": (b"\r\n", b"{"), "crlf-multi-line": (b"\r\n", b"{\ndata: ")}


@scenario("sse/split-line-ends", DELIVERED, cases=LINE_ENDS)
async def split_line_ends(hop: Hop, style: tuple[bytes, bytes]) -> None:
    """Writes end inside a field's name, after each CR, and after each LF, so also within the blank line."""
    output = [items.message("One.", id=f"msg_{hop.session}")]
    events = stream_of(finished(hop, output))
    newline, opening = style
    body = b"".join(sse.encode(event).replace(b"{", opening, 1) for event in events).replace(b"\n", newline)
    offsets = [found.end() for found in re.finditer(rb"[\r\n]|da(?=ta:)", body)]
    await hop.send(hop.turn(), Reply(body=body).split(*offsets[:-1]))


@scenario("sse/split-characters", OUTPUT_KEPT, cases={"stream": True, "json": False})
async def split_characters(hop: Hop, stream: bool) -> None:
    """Writes end inside characters of two, three and four bytes. The content type names no charset."""

    def answer(request: Request) -> Reply:
        label = "text/event-stream" if request.json.get("stream") else "application/json"
        reply = Reply("\u00e9\u4e16\U0001f426", deltas=1, headers={"content-type": label})
        return reply.split(character=True, pause=0.01)

    await hop.send(hop.turn(stream=stream), answer)


@scenario("sse/body-framing", DELIVERED)
async def body_framing(hop: Hop) -> None:
    """A stream has a `Content-Length`, as behind a buffering proxy, and a JSON reply comes in chunks."""
    body = b"".join(
        map(sse.encode, stream_of(finished(hop, [items.message("One.", id=f"msg_{hop.session}")])))
    )
    await hop.send(hop.turn(), Reply(body=body, headers={"content-length": str(len(body))}))
    await hop.send(
        {"input": "Say hello."}, Reply("Hello.", headers={"transfer-encoding": "chunked"}), client="sdk"
    )


@scenario("sse/lookalike-text", OUTPUT_KEPT)
async def lookalike_text(hop: Hop) -> None:
    """The answer is about streams, so its text looks like frames, endings and errors, streamed and not."""
    parts = [items.message(text)["content"][0] for text in LOOKALIKES]
    reply = Reply(items.message("", content=parts), "The end.", deltas=1)
    for stream in (True, False):
        await hop.send(hop.turn(stream=stream), reply)


@scenario("sse/unreadable-frames", COPES, disrupts=True)
async def unreadable_frames(hop: Hop) -> None:
    """Frames with empty data or broken JSON, which `transparent` must relay, and then JSON that is no event."""
    broken = ANSWER.insert(DELTA, b"data:\n\n").insert(DELTA, b'data: {"type":"response.fut\n\n')
    await (hop.send(hop.turn(), broken) if hop.transparent else send_odd(hop, hop.turn(), broken))
    await send_odd(hop, hop.turn(), ANSWER.insert(DELTA, b"data: [1]\n\n\n").insert(DELTA, b"data: {}\n\n"))


@scenario("sse/rare-framing", COPES, cases={"cr": {"newline": "\r"}, "bom": {"bom": True}}, disrupts=True)
async def rare_framing(hop: Hop, style: Json) -> None:
    """Lines that end in CR, or a byte order mark. The standard allows both, and Codex reads neither."""
    await send_odd(hop, hop.turn(), ANSWER.framing(event_line=False, **style))


@scenario("sse/last-frame-open", COPES, disrupts=True)
async def last_frame_open(hop: Hop) -> None:
    """The body ends cleanly right after the terminal event's data. Relaying that, or closing the frame, is best."""
    exchange = await send_odd(hop, hop.turn(), ANSWER.cut(Byte(-2), "end"))
    silent = exchange.ok and exchange.end == "complete" and not (exchange.terminal or exchange.error)
    hop.expect(
        not (hop.transparent and silent) or b"response.completed" in exchange.body,
        "The gateway kept back the bytes after the last blank line, and ended the stream without a word.",
        BYTES_KEPT,
    )


@scenario("sse/mislabelled", COPES, disrupts=True, cases={"json": "application/json", "none": None})
async def mislabelled(hop: Hop, label: str | None) -> None:
    """A stream under another content type, or none."""
    await send_odd(hop, hop.turn(), Reply("One two.", headers={"content-type": label}))


@scenario("sse/stream-flag-ignored", COPES, disrupts=True, cases={"streams": True, "never-streams": False})
async def stream_flag_ignored(hop: Hop, streams: bool) -> None:
    """The upstream answers in the form that was not asked for. `semantic` folds a stream; `transparent` need not.

    JSON in place of a stream may be relayed, made a stream, or answered with an error.
    """
    reply = Reply("One two.", stream=streams)
    exchange = await send_odd(hop, hop.turn(stream=not streams), reply, may_fail=not streams)
    if streams and exchange.ok and not hop.transparent:
        hop.expect(not exchange.events, "The client asked for one object, and got the upstream's stream.")
