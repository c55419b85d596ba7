"""The events of a finished response."""

import functools
import re
from itertools import pairwise

import msgspec

from hopspec_wire import sse
from hopspec_wire.events import EventBuilder
from hopspec_wire.jsontext import Json, dumps

MAX_WORD_DELTAS = 64
_WORD = re.compile(r"\s*\S+|\s+")
_OPENING: Json = {
    "status": "in_progress",
    "output": [],
    "usage": None,
    "error": None,
    "incomplete_details": None,
}


class Generation(msgspec.Struct, gc=False):
    """A script may make `response` disagree with the items that are streamed, and with the last event."""

    response: Json
    output: list[Json]
    ending: str
    encoded: bytes = b""  # `response` as JSON.


@functools.lru_cache(maxsize=32)
def pieces(text: str, deltas: int | None) -> tuple[str, ...]:
    """The text in `deltas` even pieces. By default a short text goes word by word."""
    if deltas is None and len(text) < 4096 and len(words := _WORD.findall(text)) <= MAX_WORD_DELTAS:
        return tuple(words)
    count = min(deltas or MAX_WORD_DELTAS, len(text)) or 1
    return tuple(text[a:b] for a, b in pairwise(len(text) * n // count for n in range(count + 1)))


def events_of(generation: Generation, deltas: int | None) -> list[Json]:
    builder = EventBuilder(generation.response | _OPENING)
    events = builder.start()
    for item in generation.output:
        events += builder.item(item, lambda text: pieces(text, deltas))
    return [*events, builder.event(f"response.{generation.ending}", response=generation.response)]


def stream_of(generation: Generation, deltas: int | None) -> bytes:
    """The same bytes as encoding `events_of`, with each run of deltas made from a template."""
    builder = _RunBuilder(generation.response | _OPENING, deltas)
    events = builder.start()
    for item in generation.output:
        events += builder.item(item)
    events.append(builder.event(f"response.{generation.ending}", response=generation.response))
    return b"".join([_run(event, deltas) if "delta" in event else sse.encode(event) for event in events])


class _RunBuilder(EventBuilder):
    """Gives one delta for a whole text, and skips the sequence numbers that its pieces will take."""

    def __init__(self, response: Json, deltas: int | None) -> None:
        super().__init__(response)
        self._deltas = deltas

    def delta(self, index: int, piece: str) -> Json:
        event = super().delta(index, piece)
        self.sequence += len(pieces(piece, self._deltas)) - 1
        return event


def _run(whole: Json, deltas: int | None) -> bytes:
    template = sse.encode(whole | {"sequence_number": "%d", "item_id": "\0", "delta": "%b"})
    around_id = _around_id(template, whole["sequence_number"], whole["delta"], deltas)
    return dumps(whole["item_id"]).join(around_id)


@functools.lru_cache(maxsize=32)
def _around_id(template: bytes, first: int, text: str, deltas: int | None) -> list[bytes]:
    """A run's bytes, cut where the item id goes: that alone differs when a reply is repeated."""
    template = template.replace(b'"%d"', b"%d").replace(b'"%b"', b"%b").replace(b'"\\u0000"', b"\0")
    numbered = enumerate(pieces(text, deltas), first)
    return b"".join([template % (number, dumps(piece)) for number, piece in numbered]).split(b"\0")
