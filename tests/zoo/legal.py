"""Gateways that are odd but legal. None of them may be accused."""

import asyncio
import json
import zlib

import aiohttp
from aiohttp import web

from tests.zoo.base import TERMINAL, EditsEvents, EditsRequests, Gateway, event_of, frame_of

OPENING = ("response.created", "response.in_progress")
TEXT_DELTA = "response.output_text.delta"


class RelaysBytes(Gateway):
    """Looks at no reply, and shows a cut by breaking the connection."""

    async def frames(self, turn, reply):
        async for chunk in reply.content.iter_any():
            yield chunk

    async def broken(self, turn):
        await asyncio.sleep(0)  # Lets what was written go out first.
        turn.request.transport.close()
        return turn.response

    async def ended(self, turn):
        await turn.response.write_eof()
        return turn.response


class Rechunks(Gateway):
    """Writes each frame in three pieces, wherever they fall, and adds headers both ways."""

    def request_headers(self, turn):
        headers = super().request_headers(turn)
        headers.extend({"via": "1.1 zoo", "x-forwarded-for": "192.0.2.1"})
        return headers

    def reply_headers(self, turn, reply):
        headers = super().reply_headers(turn, reply)
        headers.extend({"via": "1.1 zoo", "x-accel-buffering": "no", "x-zoo-trace": "1"})
        return headers

    async def emit(self, turn, reply, frame):
        third = len(frame) // 3
        for piece in (frame[:third], frame[third:-1], frame[-1:]):
            await super().emit(turn, reply, piece)
        turn.events += filter(None, [event_of(frame)])


class Reserialises(EditsRequests):
    """Writes the request again with ASCII escapes and `model` last. It relays whole frames, and closes a cut.

    JSON in place of a stream is a failed attempt.
    """

    async def relay(self, turn, reply):
        whole = reply.status == 200 and reply.content_type == "application/json" and reply.content_length
        if whole and turn.body.get("stream") is True:
            raise aiohttp.ClientPayloadError("no stream")
        return await super().relay(turn, reply)

    def edit(self, turn, body):
        body["model"] = body.pop("model")
        return body


class AddsKeepAlives(Gateway):
    """Puts a comment before the first frame, and a comment and an event after the next few."""

    def rewrite(self, turn, frame):
        if turn.response is None:
            return b": connected\n\n" + frame
        quiet = not 0 < len(turn.events) < 8 or any(event.get("type") in TERMINAL for event in turn.events)
        return frame if quiet else b": ping\n\n" + frame_of({"type": "keepalive"}) + frame


class RetriesOnce(Gateway):
    """Gives each upstream a second try before the next, unless it was told to wait."""

    def candidates(self, turn):
        turn.told_to_wait = False
        return [upstream for upstream in super().candidates(turn) for _ in range(2)]

    def send(self, turn):
        if turn.told_to_wait is turn.upstream:
            raise aiohttp.ClientError("still waiting")
        return super().send(turn)

    def fails_over(self, turn, reply):
        if reply.status in (401, 403, 429) or "retry-after" in reply.headers:
            turn.told_to_wait = turn.upstream
            if turn.upstream is super().candidates(turn)[-1]:
                return False
        return super().fails_over(turn, reply)


class HoldsBackTheOpening(Gateway):
    """Sends nothing before the first output, so that it can still fail over when an upstream is overloaded."""

    def overloaded(self, turn, event):
        error = event.get("response", event).get("error") or {}
        last = turn.upstream is self.candidates(turn)[-1]
        return not last and error.get("code") in ("server_is_overloaded", "rate_limit_exceeded")

    async def frames(self, turn, reply):
        held = []
        async for frame in super().frames(turn, reply):
            held.append(frame)
            if turn.response is None and self.overloaded(turn, event_of(frame)):
                raise aiohttp.ClientError("overloaded")
            if turn.response is not None or event_of(frame).get("type") not in OPENING:
                while held:
                    yield held.pop(0)
        for frame in held:
            yield frame


class RecodesBothWays(Gateway):
    """Writes the request again, indented and with no escape that it can avoid, and gzips streams frame by frame."""

    def request_body(self, turn):
        body = json.loads(turn.raw) | {"model": turn.upstream["model"]}
        return json.dumps(body, ensure_ascii=False, indent="\t").encode(errors="backslashreplace")

    def reply_headers(self, turn, reply):
        headers = super().reply_headers(turn, reply)
        if getattr(turn, "gzip", None):
            headers["content-encoding"] = "gzip"
        return headers

    def rewrite(self, turn, frame):
        if turn.response is None and "gzip" in turn.request.headers.get("accept-encoding", ""):
            turn.gzip = zlib.compressobj(1, wbits=31)
        gzip = getattr(turn, "gzip", None)
        return gzip.compress(self.hide(turn, frame)) + gzip.flush(zlib.Z_SYNC_FLUSH) if gzip else frame

    async def ended(self, turn):
        if not any(event.get("type") in TERMINAL for event in turn.events):
            await turn.response.write(self.rewrite(turn, frame_of(self.failure(turn))))
        await turn.response.write_eof(turn.gzip.flush() if getattr(turn, "gzip", None) else b"")
        return turn.response


class DeclaresNothing(Gateway):
    """Has the one route, the one upstream, and no keys or model names of its own."""

    features = ()
    paths = ("/responses",)

    def authenticate(self, request):
        return ""


class EditsReplies(EditsEvents):
    """Makes one change to each event, and the same to a reply that is not streamed."""

    def change(self, turn, value):
        return value

    def events(self, turn, event):
        return [self.change(turn, event)]

    def failure(self, turn):
        return self.change(turn, super().failure(turn))

    def reply_body(self, turn, reply, body):
        body = super().reply_body(turn, reply, body)
        whole = event_of(b"data:" + body.replace(b"\n", b" ")) if reply.status == 200 else None
        return json.dumps(self.change(turn, whole)).encode() if whole else body


def with_strings(value, change, key=None):
    """`change(key, text)` replaces each string, but for those in a user's own data."""
    if isinstance(value, dict) and key not in ("arguments", "metadata", "parameters"):
        return {name: with_strings(item, change, name) for name, item in value.items()}
    if isinstance(value, list):
        return [with_strings(item, change, key) for item in value]
    return change(key, value) if isinstance(value, str) else value


class RenamesIds(EditsReplies, EditsRequests):
    """Marks each id and ciphertext as its own, and takes the mark off when one comes back."""

    mark = "_zoo"
    marked = ("id", "call_id", "item_id", "previous_response_id", "approval_request_id")
    marked += ("container", "container_id", "encrypted_content")

    def wrap(self, key, text):
        return text + self.mark if key in self.marked and text else text

    def unwrap(self, key, text):
        return text.removesuffix(self.mark) if key in self.marked else text

    def change(self, turn, value):
        return with_strings(value, self.wrap)

    def edit(self, turn, body):
        return with_strings(body, self.unwrap)


class Reencodes(EditsReplies, EditsRequests):
    """Spells everything its own way: long forms up; CRLF, its own numbers, its model name and `[DONE]` down."""

    def edit(self, turn, body):
        if isinstance(body.get("input"), str):
            part = {"type": "input_text", "text": body["input"]}
            body["input"] = [{"type": "message", "role": "user", "content": [part]}]
        return dict(sorted(body.items()))

    def change(self, turn, value):
        response = value.get("response", value)
        if "model" in response:
            response["model"] = turn.body["model"]
        if "sequence_number" in value:
            value["sequence_number"] = turn.number = getattr(turn, "number", 0) + 1
        return value

    def events(self, turn, event):
        text = event.get("delta") if event.get("type") == TEXT_DELTA else None
        halves = [event | {"delta": text[:1]}, event | {"delta": text[1:]}] if text and text[1:] else [event]
        return [self.change(turn, half) for half in halves]

    def rewrite(self, turn, frame):
        event = event_of(frame)
        done = b"data: [DONE]\n\n" if event.get("type") in TERMINAL else b""
        return (super().rewrite(turn, frame) + done).replace(b"\n", b"\r\n") if event else b""


class AlwaysStreams(EditsRequests):
    """Asks the upstream for a stream, and folds it for a client that wants one object."""

    profile = "semantic"

    def folds(self, turn):
        return turn.path == "/responses" and turn.body.get("stream") is not True

    def edit(self, turn, body):
        return body | {"stream": True} if self.folds(turn) else body

    def fold(self, events):
        final = next((event["response"] for event in events if event.get("type") in TERMINAL), None)
        done = [event["item"] for event in events if event.get("type") == "response.output_item.done"]
        return final and final | {"output": final.get("output") or done}

    async def relay(self, turn, reply):
        if not (self.folds(turn) and reply.status == 200 and reply.content_type == "text/event-stream"):
            return await super().relay(turn, reply)
        response = self.fold([event_of(frame) async for frame in self.frames(turn, reply)])
        if not response:
            raise aiohttp.ClientPayloadError("a stream with no ending")
        headers = self.reply_headers(turn, reply)
        del headers["content-type"]
        return web.json_response(body=self.hide(turn, json.dumps(response).encode()), headers=headers)


class KeepsHistory(EditsReplies, EditsRequests):
    """Stores each conversation, and sends the upstream its items in place of `previous_response_id`."""

    def __init__(self, plan):
        super().__init__(plan)
        self.histories = {}

    def edit(self, turn, body):
        given = body.get("input")
        turn.history = [{"role": "user", "content": given}] if isinstance(given, str) else given
        if earlier := self.histories.get((turn.key, body.get("previous_response_id"))):
            del body["previous_response_id"]
            body["input"] = turn.history = earlier + turn.history
        return body

    def change(self, turn, value):
        response = value.get("response", {}) if "type" in value else value
        if response.get("status") == "completed" and turn.body.get("store") is not False:
            self.histories[turn.key, response["id"]] = self.remembered(turn, response.get("output") or [])
        return value

    def remembered(self, turn, output):
        compacted = any(item.get("type") == "compaction" for item in output)
        return output if compacted else (turn.history or []) + output


LEGAL = [
    *(RelaysBytes, Rechunks, Reserialises, RecodesBothWays, AddsKeepAlives, RetriesOnce, HoldsBackTheOpening),
    *(DeclaresNothing, RenamesIds, Reencodes, AlwaysStreams, KeepsHistory),
]
