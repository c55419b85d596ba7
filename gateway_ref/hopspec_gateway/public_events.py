"""For a client that fails on an event type which it does not know: only the public API's events."""

from hopspec_gateway.call import Sink
from hopspec_gateway.reply import Headers
from hopspec_wire import sse


class PublicEvents:
    """A Sink in front of another. What is left is renumbered, so that the filter leaves no gaps."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._sequence = 0

    async def whole(self, status: int, headers: Headers, body: bytes) -> None:
        await self._sink.whole(status, headers, body)

    async def begin(self, status: int, headers: Headers) -> None:
        await self._sink.begin(status, headers)

    async def write(self, frames: bytes) -> None:
        await self._sink.write(self._filter(frames) or b": keepalive\n\n")

    async def end(self, frames: bytes) -> None:
        await self._sink.end(self._filter(frames))

    def _filter(self, frames: bytes) -> bytes:
        kept = []
        for event in sse.events(frames):
            kind = str(event.get("type"))
            if kind == "error" or (kind.startswith("response.") and kind != "response.metadata"):
                kept.append(sse.encode(event | {"sequence_number": self._sequence}))
                self._sequence += 1
        return b"".join(kept)
