"""Gateways that read or write server-sent events wrongly."""

import json
import re

import aiohttp
from aiohttp import web

from hopspec_wire import items
from tests.zoo.base import TERMINAL, EditsEvents, Gateway, Refusal, event_of, frame_of
from tests.zoo.keeper import fault
from tests.zoo.legal import AlwaysStreams, EditsReplies, RelaysBytes
from tests.zoo.rewriters import encoded

DELIVERED, BYTES, COPES = "reply/delivered", "transparent/reply-unchanged", "reply/odd-upstream-survived"


@fault("sse-event-line-dropped", "stream/event-line", "sse/framing/no-space")
class WritesOnlyData(EditsEvents):
    def rewrite(self, turn, frame):
        return b"data: %b\n\n" % encoded(event_of(frame))


class ReadsByPattern(EditsEvents):
    """Has an SSE reader of its own, whose `pattern` finds each event's data, and only one upstream."""

    features = ("auth", "model-mapping")

    async def frames(self, turn, reply):
        async for read, _ in reply.content.iter_chunks():
            for data in re.findall(self.pattern, read, re.MULTILINE):
                if event := event_of(b"data:" + data):
                    yield frame_of(event)


@fault("sse-data-only-ignored", DELIVERED, "sse/framing/data-only")
class GoesByTheEventLine(ReadsByPattern):
    pattern = rb"^event:.*\ndata:(.*)"


@fault("sse-space-required", DELIVERED, "sse/framing/no-space")
class WantsASpace(ReadsByPattern):
    pattern = rb"^data: (.*)"


@fault("sse-multiline-data-broken", DELIVERED, "sse/framing/multi-line")
class ParsesEachLine(ReadsByPattern):
    pattern = rb"^data:(.*)"


@fault("sse-reads-taken-for-frames", DELIVERED, "sse/split-line-ends")
class ParsesEachRead(ReadsByPattern):
    pattern = rb"^data:(.*)\r?\n\r?\n"


@fault("sse-unicode-line-breaks", "stream/deltas-join", "json/reply-values/stream")
class SplitsAtAnyLineBreak(EditsEvents):
    def rewrite(self, turn, frame):
        broken = "delta" in event_of(frame) and len(frame.decode().splitlines()) > 3
        return b"" if broken else frame


@fault("sse-line-ends-normalised", BYTES, "sse/crlf", "sse/split-line-ends/crlf")
class WritesLineFeeds(Gateway):
    def rewrite(self, turn, frame):
        return frame.replace(b"\r\n", b"\n")


@fault("sse-crlf-unparsed", "sse/crlf-ends-a-frame", "sse/crlf")
class WaitsForTwoLineFeeds(Gateway):
    target = {"patience": 0.5}

    async def frames(self, turn, reply):
        while frame := await reply.content.readuntil(b"\n\n"):
            for part in re.findall(rb".+?(?:\r?\n\r?\n|\Z)", frame, re.DOTALL):
                yield part


@fault("sse-comments-dropped", BYTES, "sse/framing/comments", "sse/other-fields")
class KeepsOnlyEventAndData(Gateway):
    def rewrite(self, turn, frame):
        lines = [line for line in frame.splitlines() if line.startswith((b"event:", b"data:"))]
        return b"\n".join(lines) + b"\n\n" if lines else b""


@fault("sse-empty-frame-emitted", "stream/no-empty-frame", "sse/framing/comments")
class ReframesComments(EditsEvents):
    def rewrite(self, turn, frame):
        return super().rewrite(turn, frame) if event_of(frame) else b"data: \n\n"


@fault("sse-done-marker-swallowed", BYTES, "sse/framing/done-marker")
class SwallowsDone(Gateway):
    def rewrite(self, turn, frame):
        return b"" if frame.startswith(b"data: [DONE]") else frame


@fault("sse-done-marker-added", BYTES, "sse/framing/no-space")
class AddsDone(Gateway):
    def rewrite(self, turn, frame):
        return frame + b"data: [DONE]\n\n" * (event_of(frame).get("type") in TERMINAL)


@fault("sse-ending-found-in-text", "reply/ending-kept", "sse/lookalike-text")
class SearchesForDone(Gateway):
    async def frames(self, turn, reply):
        async for frame in super().frames(turn, reply):
            if b"[DONE]" in frame:
                return
            yield frame


class HasALineBuffer(RelaysBytes):
    limit = 0

    async def frames(self, turn, reply):
        async for frame in Gateway.frames(self, turn, reply):
            if len(frame) > self.limit:
                raise aiohttp.ClientPayloadError("token too long")
            yield frame


@fault("sse-huge-line-aborts", DELIVERED, "sse/large-event", "sse/large-ending")
class HasTheDefaultScanner(HasALineBuffer):
    limit = 2**16


@fault("sse-line-limit-two-mib", DELIVERED, "sse/large-event")
class HasALargerScanner(HasALineBuffer):
    limit = 2 * 2**20


@fault("sse-line-limit-sixteen-mib", DELIVERED, "sse/huge-event")
class HasAHugeScanner(HasALineBuffer):
    limit = 16 * 2**20


@fault("reply-body-capped", DELIVERED, "reply/large")
class ReadsOneMebibyte(Gateway):
    def reply_body(self, turn, reply, body):
        return super().reply_body(turn, reply, body)[: 2**20]


@fault("sse-utf8-split-corrupted", "reply/items-kept", "sse/split-characters")
class DecodesEachChunk(Gateway):
    async def relay(self, turn, reply):
        reads = [read.decode(errors="replace") async for read, _ in reply.content.iter_chunks()]
        return web.Response(headers=self.reply_headers(turn, reply), body="".join(reads).encode())


class DropsTheRest(RelaysBytes):
    async def frames(self, turn, reply):
        for frame in re.findall(rb".+?\n\n", await reply.read(), re.DOTALL):
            yield frame


@fault("sse-unterminated-last-frame", BYTES, "sse/last-frame-open")
class NeverFlushes(DropsTheRest):
    pass


@fault("sse-rare-framing-lost", COPES, "sse/rare-framing/cr", "sse/last-frame-open")
class NeverFlushesAndSaysSo(DropsTheRest):
    profile = "semantic"


@fault("sse-bom-hides-first-frame", COPES, "sse/rare-framing/bom")
class ChecksTheFirstFrame(Gateway):
    def rewrite(self, turn, frame):
        if turn.response is None and not frame.startswith((b"event:", b"data:", b":")):
            raise Refusal(502, "The upstream sent no stream.")
        return frame


@fault("sse-bad-frame-fatal", "reply/ending-kept", "sse/unreadable-frames")
class TrustsEveryFrame(Gateway):
    def rewrite(self, turn, frame):
        if b"data:" in frame and not event_of(frame):
            raise aiohttp.ClientPayloadError("not JSON")
        return frame


@fault("sse-mislabelled-content-type", COPES, "sse/mislabelled")
class ParsesByTheLabel(Gateway):
    def reply_body(self, turn, reply, body):
        try:
            return encoded(json.loads(body))
        except ValueError:
            raise Refusal(502, "The upstream's reply is not JSON.") from None


@fault("sse-stream-stuffed-into-text", "reply/items-kept", "sse/mislabelled")
class TakesTheStreamForText(EditsReplies):
    def reply_body(self, turn, reply, body):
        stuffed = items.response("resp_1", "m", status="completed", output=[items.message(body.decode())])
        return encoded(stuffed) if body.startswith(b"event:") else body


@fault("sse-stream-flag-mismatch", COPES, "sse/stream-flag-ignored/streams")
class ExpectsTheFormItAskedFor(Gateway):
    async def relay(self, turn, reply):
        if (reply.content_type == "text/event-stream") != bool(turn.body.get("stream")):
            raise Refusal(502, "The upstream's reply cannot be read.")
        return await super().relay(turn, reply)


@fault("sse-stream-never-folded", "reply/mode-kept", "request/every-option/json")
class ForgetsToFold(AlwaysStreams):
    async def relay(self, turn, reply):
        frames = [frame_of(event_of(frame)) async for frame in self.frames(turn, reply)]
        return web.Response(headers=self.reply_headers(turn, reply), body=b"".join(frames))


@fault("reply-read-by-length", DELIVERED, "sse/body-framing")
class ReadsRepliesByLength(Gateway):
    def reply_body(self, turn, reply, body):
        return super().reply_body(turn, reply, body[: reply.content_length or 0])
