"""Turns a reply and the simulator's content into a status, headers and body bytes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from hopspec_mock import frames, streams
from hopspec_mock.journal import Request
from hopspec_mock.reply import SIMULATED, Event, Framing, Reply, error_body
from hopspec_mock.streams import Generation
from hopspec_wire import sse
from hopspec_wire.jsontext import Json, dumps

if TYPE_CHECKING:
    from hopspec_mock.simulator.vendor import Vendor

JSON = "application/json"
EVENT_STREAM = "text/event-stream; charset=utf-8"
Content = Generation | list[Json] | Json  # A response, another protocol's events, or a document.


class Answer(msgspec.Struct, gc=False):
    reply: Reply
    request_id: str
    content_type: str
    body: bytes
    frames: list[bytes] | None = None  # A stream's frames, when the reply has positions among them.
    encoding: str | None = None

    @property
    def is_stream(self) -> bool:
        return self.content_type is EVENT_STREAM


def is_streamed(request: Request, reply: Reply) -> bool:
    if reply.stream is not None:
        return reply.stream
    return request.json.get("stream") is True or request.method == "WS"


def render(request: Request, reply: Reply, vendor: "Vendor", token: str) -> Answer:
    """`token` is this exchange's part of every id."""
    request_id = f"req_{token}"
    if reply.events is not None:
        return _stream(request, reply, request_id, reply.events)
    if reply.body is not None:
        if _is_raw_stream(request, reply):
            return _stream(request, reply, request_id, sse.split(reply.body), exact=True)
        return _document(reply, request_id, reply.body)
    if reply.json is not SIMULATED:
        return _document(reply, request_id, dumps(reply.json))
    if reply.problem or (reply.status >= 300 and not reply.output):
        problem = vendor.envelope(request, reply.status, reply.problem or error_body(reply.status))
        return _document(reply, request_id, dumps(problem))
    content = vendor.serve(request, reply, token)
    if isinstance(content, list):
        return _stream(request, reply, request_id, content)
    if isinstance(content, dict):
        return _document(reply, request_id, dumps(content))
    if not is_streamed(request, reply):
        return _document(reply, request_id, content.encoded)
    if reply.edits or reply.style or request.method == "WS":
        return _stream(request, reply, request_id, streams.events_of(content, reply.deltas))
    body = streams.stream_of(content, reply.deltas)
    return Answer(reply, request_id, EVENT_STREAM, body, None if reply.is_plain else sse.split(body))


def _is_raw_stream(request: Request, reply: Reply) -> bool:
    for name, value in reply.headers:
        if name.lower() == "content-type" and value:
            return "event-stream" in value
    return is_streamed(request, reply) and reply.status < 300


def _document(reply: Reply, request_id: str, body: bytes) -> Answer:
    if reply.edits:
        (body,) = frames.spliced([body], reply, is_stream=False)
    return Answer(reply, request_id, JSON, body)


def _stream(
    request: Request, reply: Reply, request_id: str, events: Sequence[Event], exact: bool = False
) -> Answer:
    events = frames.edited(events, reply)
    if request.method == "WS":
        parts = [event if isinstance(event, bytes) else dumps(event) for event in events]
    else:
        ends_with_done = not exact and request.path.endswith("/chat/completions") and not _has_done(events)
        parts = frames.framed(events, reply.style or Framing(), done=ends_with_done)
    parts = frames.spliced(parts, reply, is_stream=True)
    return Answer(reply, request_id, EVENT_STREAM, b"".join(parts), parts)


def _has_done(events: Sequence[Event]) -> bool:
    return any(isinstance(event, bytes) and sse.DONE in event for event in events)
