"""What was received and what was sent, byte for byte."""

import time
from typing import Literal

from hopspec_mock.waiting import Signal
from hopspec_wire import codings
from hopspec_wire.items import input_items
from hopspec_wire.jsontext import Json, loads

MAX_REQUEST_BYTES = 128 << 20
MAX_JOURNAL_REQUESTS = 1000
MAX_JOURNAL_BYTES = 256 << 20

End = Literal["open", "complete", "reset", "close", "end", "hung-up"]
RawHeaders = list[tuple[bytes, bytes]]


class Sent:
    """A reply as far as it has been written."""

    __slots__ = ("end", "headers", "pieces", "status", "taken")

    def __init__(self) -> None:
        self.status: int | None = None
        self.headers: list[tuple[str, str]] = []
        self.pieces: list[bytes] = []
        self.taken = 0  # Bytes that the socket has accepted, head and chunk framing included.
        self.end: End = "open"

    @property
    def body(self) -> bytes:
        """Before content coding and chunking."""
        return b"".join(self.pieces)

    def __repr__(self) -> str:
        return f"<Sent {self.status} {len(self.body)} bytes, {self.end}>"


class Request:
    """One HTTP request, or one WebSocket message, whose method is then `WS`."""

    __slots__ = (
        "_first",
        "body",
        "changed",
        "connection",
        "hung_up_at",
        "json",
        "method",
        "path",
        "raw_body",
        "raw_headers",
        "received_at",
        "sent",
        "target",
        "unreadable",
    )

    def __init__(
        self, method: str, target: str, headers: RawHeaders, raw_body: bytes, connection: int = 0
    ) -> None:
        self.method = method
        self.target = target
        self.path = target.partition("?")[0]
        self.raw_body = self.body = raw_body
        self.connection = connection
        self.received_at = time.monotonic()
        self.hung_up_at: float | None = None
        self.sent = Sent()
        self.changed = Signal()
        self.json: Json = {}
        self.unreadable: ValueError | None = None  # Why the body is not a JSON object.
        self.raw_headers = headers
        self._first = {name.lower(): value for name, value in reversed(headers)}
        try:
            if b"content-encoding" in self._first:
                self.body = codings.decompress(raw_body, self.header("content-encoding"), MAX_REQUEST_BYTES)
            if not isinstance(parsed := loads(self.body), dict):
                raise ValueError("expected a JSON object")
            self.json = parsed
        except ValueError as error:
            self.unreadable = error.with_traceback(None)

    @property
    def headers(self) -> list[tuple[str, str]]:
        """In their order and case, with duplicates."""
        return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in self.raw_headers]

    def header(self, name: str) -> str | None:
        """The first value of a header, whatever its case."""
        value = self._first.get(name.lower().encode())
        return None if value is None else value.decode("latin-1")

    def items(self, type: str | None = None, *, call_id: str | None = None) -> list[Json]:
        """The input items, or those of one type or one call."""
        return [
            item
            for item in input_items(self.json)
            if type in (None, item.get("type")) and call_id in (None, item.get("call_id"))
        ]

    async def finished(self) -> None:
        """Wait until the reply is complete or cut, or the peer has hung up."""
        await self.changed.until(lambda: self.sent.end != "open")

    def finish(self, end: End) -> None:
        """Note how the reply ended. The first end stands."""
        if self.sent.end == "open":
            if end == "hung-up":
                self.hung_up_at = time.monotonic()
            self.sent.end = end
            self.changed.notify()

    def __repr__(self) -> str:
        return f"<Request {self.method} {self.target} {len(self.raw_body)} bytes, {self.sent!r}>"


class Journal:
    """The latest requests. The oldest go when there are too many, or they and their replies are too big."""

    def __init__(self) -> None:
        self.requests: list[Request] = []
        self.dropped = 0
        self._sizes: list[int] = []
        self._size = 0
        self._changed = Signal()

    def add(self, request: Request) -> None:
        self.requests.append(request)
        self._sizes.append(0)
        self._changed.notify()

    def charge(self, size: int) -> None:
        """Count the bytes of the latest exchange, and make room for them."""
        sizes = self._sizes
        sizes[-1:] = [size]
        self._size += size
        while len(sizes) > MAX_JOURNAL_REQUESTS or (self._size > MAX_JOURNAL_BYTES and len(sizes) > 1):
            self._size -= sizes.pop(0)
            del self.requests[:1]
            self.dropped += 1

    def clear(self) -> None:
        self.requests.clear()
        self._sizes.clear()
        self.dropped = self._size = 0

    async def received(self, n: int) -> Request:
        await self._changed.until(lambda: self.dropped + len(self.requests) >= n)
        if n <= self.dropped:
            raise LookupError(f"request {n} is not in the journal, which begins at {self.dropped + 1}")
        return self.requests[n - 1 - self.dropped]
