"""The meter: it reads a reply on its way past, and never stands in that way."""

import re
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

from hopspec_gateway.errors import Refusal
from hopspec_gateway.reply import parse_object
from hopspec_wire import sse
from hopspec_wire.jsontext import Json

BYTES_A_TOKEN = 4
_EVENT_ENDS = (b"}\n\n", b"}\r\n\r\n")
_FAILURES = ("error", "response.failed")


class Usage(NamedTuple):
    """None is unknown. `input` includes the cached and cache-write tokens, `output` the reasoning ones."""

    input: int | None = None
    cached: int | None = None
    cache_write: int | None = None
    output: int | None = None
    reasoning: int | None = None


class Meter:
    """One subclass a protocol, one instance a reply."""

    name: ClassVar[str]
    # Once output has begun, only frames that hold one of these are parsed. Deltas pass unread.
    marks: ClassVar[tuple[bytes, ...]]
    delta_fields: ClassVar[bytes]  # A pattern for the names of the fields that hold streamed text.

    _marked: ClassVar[re.Pattern[bytes]]
    _deltas: ClassVar[re.Pattern[bytes]]

    def __init_subclass__(cls) -> None:
        cls._marked = re.compile(b"|".join(map(re.escape, cls.marks)))
        cls._deltas = re.compile(rb'"(?:%b)": ?"((?:[^"\\]++|\\.)++)' % cls.delta_fields)

    def __init__(self, asked_model: str, sent_model: str) -> None:
        self.asked_model = asked_model
        self.sent_model = sent_model
        self.begun = False  # An event has been seen.
        self.has_output = False  # So has one that is more than an announcement.
        self.outcome: str | None = None  # Set by the terminal event: completed, incomplete or failed.
        self.error: Json | None = None
        self.saw_error = False  # Somewhere in the stream, whatever its end.
        self.usage = Usage()
        self.delta_tokens: int | None = None  # A guess, made only if this is set to 0 first.
        self.issued: list[tuple[str, str]] = []  # State that only this upstream can take back, by kind.

    def observe(self, event: Json) -> None:
        raise NotImplementedError

    def observe_whole(self, reply: Json) -> None:
        raise NotImplementedError

    def keepalive(self) -> bytes:
        raise NotImplementedError

    def closing(self, cause: Refusal) -> bytes:
        """The frames that end a stream which stopped without its terminal event."""
        raise NotImplementedError

    @staticmethod
    def error_body(status: int, body: bytes) -> bytes:
        """An HTTP error in this protocol's shape, from one in OpenAI's."""
        return body

    def skims(self, chunk: bytes) -> bool:
        """Whether a chunk is a few whole events, with nothing in them for `feed` to find."""
        return len(chunk) < 4096 and chunk.endswith(_EVENT_ENDS) and not self._marked.search(chunk)

    def skimmed(self, chunk: bytes) -> None:
        """Such a chunk went to the client without `feed`."""
        self.count_deltas(chunk)

    def count_deltas(self, chunk: bytes) -> None:
        if self.delta_tokens is not None:
            self.delta_tokens += sum(len(text) // BYTES_A_TOKEN or 1 for text in self._deltas.findall(chunk))

    def feed(self, block: bytes) -> bytes:
        """Observe whole frames, and return them as the client should get them."""
        self.count_deltas(block)
        start = 0
        if not self.has_output:
            for raw in _each_frame(block):
                self._observe_frame(raw.removeprefix(sse.BOM))
                start += len(raw)
                if self.has_output:
                    break
        found = [(at, mark) for mark in self.marks if (at := block.find(mark, start)) >= 0]
        if found:
            for raw in _marked_frames(block, start, found):
                self._observe_frame(raw)
        return block

    def _observe_frame(self, raw: bytes) -> None:
        data = sse.parse(raw).data
        if not data:
            return
        if (event := parse_object(data)) is not None:
            self.begun = True
            self.saw_error = self.saw_error or bool(event.get("error")) or event.get("type") in _FAILURES
            if not self.outcome:
                self.observe(event)
                self.saw_error = self.saw_error or self.error is not None
        elif data.strip() == sse.DONE and not self.outcome:
            self.observe_done()

    def observe_done(self) -> None:
        """`[DONE]` ends only a Chat stream."""


def count(holder: Any, *path: str) -> int | None:
    """A token count, wherever an upstream put something else in its place."""
    for name in path:
        holder = holder.get(name) if isinstance(holder, dict) else None
    if isinstance(holder, float) and holder.is_integer():
        holder = int(holder)
    return holder if type(holder) is int and 0 <= holder < 1 << 48 else None


def error_of(holder: Json | None) -> Json:
    """The error object of a body or an event, whether nested, flat or a bare string."""
    error = (holder or {}).get("error") or holder or {}
    return error if isinstance(error, dict) else {"message": str(error)}


def _each_frame(block: bytes) -> Iterator[bytes]:
    if b"\r" in block:
        yield from sse.split(block)
        return
    start = 0
    while (end := block.find(b"\n\n", start)) >= 0:
        yield block[start : end + 2]
        start = end + 2


def _marked_frames(block: bytes, start: int, found: list[tuple[int, bytes]]) -> list[bytes]:
    """The frames from `start` on that hold a mark, given where each mark is first found."""
    if b"\r" in block:
        return [raw for raw in sse.split(block[start:]) if any(mark in raw for _, mark in found)]
    spans = set()
    for at, mark in found:
        while at >= 0:
            end = block.index(b"\n\n", at)
            spans.add((max(block.rfind(b"\n\n", start, at), start), end))
            at = block.find(mark, end)
    return [block[begin:end] for begin, end in sorted(spans)]
