"""A Chat or Anthropic upstream's stream, read as a Responses stream."""

from collections.abc import Callable

from hopspec_gateway.reply import (
    MAX_HELD_BYTES,
    MAX_PREAMBLE_BYTES,
    Reply,
    check_held,
    cut_short,
    not_a_reply,
)
from hopspec_wire import sse
from hopspec_wire.jsontext import Json
from hopspec_wire.pivot.assemble import Reader

_SMALL_CHUNK = 4096  # Larger ones are not translated inside the event loop's callback.


class TranslatedStream(Reply):
    def __init__(self, upstream: Reply, first: bytes, reader: Reader) -> None:
        super().__init__(200, upstream.headers)
        self.headers["Content-Type"] = "text/event-stream"
        self._upstream = upstream
        self._reader = reader
        self._decoder = sse.Decoder()
        self._begun = False
        self._size = 0
        self._due = self._translate(first)

    @property
    def exhausted(self) -> bool:
        return self._reader.ended and not self._due and self._upstream.exhausted

    async def read(self) -> bytes:
        check_held(self._size)  # The final event repeats the whole reply, so all of it is held.
        while not self._due:
            chunk = await self._upstream.read()
            if not chunk:
                return self._finish()
            self._due = self._translate(chunk)
            check_held(self._size)
            if self._size > MAX_PREAMBLE_BYTES and not (self._begun or self._decoder.held):
                raise not_a_reply()
        due, self._due = self._due, b""
        return due

    async def read_past(self, passed_on: Callable[[bytes], bool]) -> bytes:
        def relay(chunk: bytes) -> bool:
            if len(chunk) + self._decoder.held > _SMALL_CHUNK or self._size > MAX_HELD_BYTES:
                return False
            due = self._translate(chunk)
            self._due = b"" if not due or passed_on(due) else due
            return not self._due

        if not self._due:
            chunk = await self._upstream.read_past(relay)
            self._due = self._due or self._translate(chunk)  # Unless `relay` has translated it already.
        return await self.read()

    def _translate(self, chunk: bytes) -> bytes:
        self._size += len(chunk)
        events: list[Json] = []
        for frame in self._decoder.feed(chunk):
            events += self._reader.feed(frame.data)
        self._begun = self._begun or bool(events)
        return b"".join(map(sse.encode, events))

    def _finish(self) -> bytes:
        last = self._decoder.finish()  # A frame with no blank line after it counts if it is whole.
        events = self._reader.feed(last.data) if last and last.json() else []
        if self._reader.unfinished:
            raise cut_short() if self._begun else not_a_reply()
        return b"".join(map(sse.encode, events + self._reader.finish()))
