"""Delivers one turn's answer to a WebSocket client: one event a text message."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from aiohttp import WSMsgType, web

from hopspec_gateway.headers import TURN_STATE
from hopspec_gateway.keepalive import Keepalive
from hopspec_gateway.protocols.base import error_of
from hopspec_gateway.protocols.responses import KEEPALIVE
from hopspec_gateway.reply import MAX_HELD_BYTES, Headers, parse_object
from hopspec_wire import events, sse
from hopspec_wire.jsontext import Json, dumps

_CLIENT_READS = (
    "x-codex-",
    "x-ratelimit-",
    "retry-after",
    "x-request-id",
    "openai-model",
    "x-reasoning-included",
)


class SocketSink:
    def __init__(self, socket: web.WebSocketResponse, own_events: bool) -> None:
        """`own_events` says whether the client can take events from outside the public API."""
        self._own_events = own_events
        self.finished: tuple[str, list[Json]] | None = None  # The id and output of a response to continue.
        self._socket = socket
        self._alive: Keepalive | None = None
        self._metadata: Json | None = None
        self._done: list[Json] = []
        self._done_bytes = 0
        self._ended = False

    @contextmanager
    def kept_alive(self, period: float) -> Iterator[None]:
        """Pings do not reset Codex's idle timer. With no status to commit, an event may go at any time."""
        with Keepalive(period, self._beat) as self._alive:
            yield

    async def whole(self, status: int, headers: Headers, body: bytes) -> None:
        """Only an error comes whole. The socket stays open."""
        error = error_of(parse_object(body)) or {"type": "server_error", "message": f"HTTP {status}"}
        await self._send(
            dumps({"type": "error", "status": status, "error": error, "headers": _read(headers)}), last=True
        )

    async def begin(self, status: int, headers: Headers) -> None:
        if TURN_STATE in headers and self._own_events:
            self._metadata = {"type": "response.metadata", "headers": _read(headers)}

    async def write(self, frames: bytes) -> None:
        for frame in sse.frames(frames):
            if frame.data and (event := frame.json()) is not None:
                kind = str(event.get("type"))
                if self._metadata and kind != "response.created":
                    metadata, self._metadata = self._metadata, None
                    await self._send(dumps(metadata))
                self._observe(kind, event, len(frame.data))
                await self._send(frame.data, last=kind in events.TERMINAL)

    async def end(self, frames: bytes) -> None:
        await self.write(frames)

    def _observe(self, kind: str, event: Json, size: int) -> None:
        """The terminal event repeats the items, not always alike. Like Codex, go by `output_item.done`."""
        item, response = event.get("item"), event.get("response")
        if kind == "response.output_item.done" and isinstance(item, dict):
            self._done_bytes += size
            if self._done_bytes <= MAX_HELD_BYTES:
                self._done.append(item)
        elif kind in ("response.completed", "response.incomplete") and isinstance(response, dict):
            id, output = response.get("id"), response.get("output")
            if isinstance(id, str) and self._done_bytes <= MAX_HELD_BYTES:
                listed = (
                    [item for item in output if isinstance(item, dict)] if isinstance(output, list) else []
                )
                self.finished = id, self._done or listed

    async def _beat(self) -> None:
        await (self._send(dumps(KEEPALIVE)) if self._own_events else self._socket.ping())

    async def _send(self, text: bytes, last: bool = False) -> None:
        """Nothing follows the last message: the client would read it as part of its next turn."""
        if self._ended:
            return
        self._ended = last
        if self._alive:
            self._alive.last = time.monotonic()
        await self._socket.send_frame(text, WSMsgType.TEXT)


def _read(headers: Headers) -> dict[str, str]:
    return {name.lower(): value for name, value in headers.items() if name.lower().startswith(_CLIENT_READS)}
