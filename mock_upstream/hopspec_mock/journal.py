"""What was received and what was sent, byte for byte."""

import threading
import time
from collections import deque
from typing import Literal

from hopspec_mock.waiting import Signal
from hopspec_wire import codings
from hopspec_wire.items import input_items
from hopspec_wire.jsontext import Json, loads

MAX_REQUEST_BYTES = 128 << 20
MAX_JOURNAL_REQUESTS = 1000
MAX_JOURNAL_BYTES = 256 << 20

End = Literal["open", "complete", "reset", "close", "end", "hung-up"]
RawHeaders = list[bytes]  # Names and values in turn.
_UNJOURNALLED = Signal()
# Held from a reply's last write until its end is noted, so that a test in another thread that has read
# the whole reply never finds it open.
WRITING = threading.RLock()


class Sent:
    """A reply as far as it has been written."""

    __slots__ = ("_end", "head", "pieces", "status", "taken")

    def __init__(self) -> None:
        self.status: int | None = None
        self.head = b""
        self.pieces: list[bytes] = []
        self.taken = 0  # Bytes that the socket has accepted, head and chunk framing included.
        self._end: End = "open"

    @property
    def end(self) -> End:
        with WRITING:
            return self._end

    @property
    def headers(self) -> list[tuple[str, str]]:
        lines = (line.partition(": ") for line in self.head.decode().split("\r\n")[1:-2])
        return [(name, value) for name, _, value in lines]

    @property
    def body(self) -> bytes:
        """Before content coding and chunking."""
        return b"".join(self.pieces)

    def __repr__(self) -> str:
        return f"<Sent {self.status} {len(self.body)} bytes, {self.end}>"


class Request:
    """One HTTP request, or one WebSocket message, whose method is then `WS`."""

    __slots__ = (
        "_json",
        "_names",
        "body",
        "changed",
        "connection",
        "hung_up_at",
        "method",
        "path",
        "raw_body",
        "raw_headers",
        "received_at",
        "sent",
        "target",
        "unreadable",
        "version",
    )

    def __init__(
        self, method: str, target: str, headers: RawHeaders, raw_body: bytes, connection: int = 0
    ) -> None:
        self.method = method
        self.target = target
        self.version = "1.1"
        self.path = target.partition("?")[0]
        self.raw_headers = headers
        self.raw_body = self.body = raw_body
        self.connection = connection
        self.received_at = time.monotonic()
        self.hung_up_at: float | None = None
        self.sent = Sent()
        self.changed = _UNJOURNALLED
        self.unreadable: ValueError | None = None  # Why the body is not a JSON object.
        self._names = b"\n".join(headers[::2]).lower()
        if b"content-encoding" in self._names:
            try:
                self.body = codings.decompress(raw_body, self.header("content-encoding"), MAX_REQUEST_BYTES)
            except codings.CodingError as error:
                self.unreadable = error
        self._json: Json | None = self._parsed()

    @property
    def json(self) -> Json:
        """The body, or `{}` if it is not a JSON object."""
        parsed = self._json
        if parsed is None:
            parsed = self._json = self._parsed()
        return parsed

    def _parsed(self) -> Json:
        try:
            if isinstance(parsed := loads(self.body), dict):
                return parsed
            raise ValueError("expected a JSON object")
        except ValueError as error:
            self.unreadable = self.unreadable or ValueError(str(error))
            return {}

    @property
    def headers(self) -> list[tuple[str, str]]:
        """In their order and case, with duplicates."""
        texts = [each.decode("latin-1") for each in self.raw_headers]
        return list(zip(texts[::2], texts[1::2], strict=True))

    def header(self, name: str) -> str | None:
        """The first value of a header, whatever its case."""
        wanted = name.lower().encode()
        if wanted in self._names and wanted in (names := self._names.split(b"\n")):
            return self.raw_headers[2 * names.index(wanted) + 1].decode("latin-1")
        return None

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
        if self.sent._end == "open":
            if end == "hung-up":
                self.hung_up_at = time.monotonic()
            self.sent._end = end
            self.changed.notify()

    def __repr__(self) -> str:
        return f"<Request {self.method} {self.target} {len(self.raw_body)} bytes, {self.sent!r}>"


class Journal:
    """The latest requests. The oldest go when there are too many, or they and their replies are too big."""

    def __init__(self) -> None:
        self.requests: list[Request] = []
        self.dropped = 0
        self._sizes: deque[int] = deque()
        self._size = 0
        self._changed = Signal()

    def add(self, request: Request) -> None:
        request.changed = self._changed
        self.requests.append(request)

    def charge(self, request: Request, reply_size: int) -> None:
        """Count the bytes of the exchange that was just added, and make room for them."""
        request._json = None  # Only bytes are kept, since only they are counted.
        size, sizes = len(request.raw_body) + len(request.body) + reply_size, self._sizes
        sizes.append(size)
        self._size += size
        while len(sizes) > MAX_JOURNAL_REQUESTS or (self._size > MAX_JOURNAL_BYTES and len(sizes) > 1):
            self._size -= sizes.popleft()
            del self.requests[:1]
            self.dropped += 1
        self._changed.notify()

    def clear(self) -> None:
        self.requests.clear()
        self._sizes.clear()
        self.dropped = self._size = 0

    async def received(self, n: int) -> Request:
        """Wait until the nth request has had its answer chosen."""
        await self._changed.until(lambda: self.dropped + len(self._sizes) >= n)
        if n <= self.dropped:
            raise LookupError(f"request {n} is not in the journal, which begins at {self.dropped + 1}")
        return self.requests[n - 1 - self.dropped]
