"""Responses over WebSocket, from the client's side. A handshake and a turn are each read like a `Call`."""

import asyncio
from contextlib import suppress
from typing import Any

import aiohttp
from yarl import URL

from hopspec.client import MAX_REPLY, Call, Headers, new_session
from hopspec_wire import codings, sse
from hopspec_wire.events import TERMINAL
from hopspec_wire.jsontext import Json, dumps

BETA_HEADER = ("openai-beta", "responses_websockets=2026-02-06")
_AFTER_ERROR = 1  # Seconds for the `response.failed` that may follow an `error` in mid-response.


class _NotUpgraded(Exception):
    pass


class Socket(Call):
    """A connection, opened by `async with`. Unless `is_open`, it is the record of an HTTP reply.

    `url` is the http or https URL of `/responses`. `options` go to the socket's own session.
    """

    def __init__(
        self, url: str, headers: Headers, *, patience: float, limit: int = MAX_REPLY, **options: Any
    ) -> None:
        self.connection: aiohttp.ClientWebSocketResponse[Any] | None = None
        self.turns: list[Turn] = []
        self._session = new_session(middlewares=(self._stop_at_refusal,), **options)
        super().__init__("GET", url, headers, b"", patience=patience, limit=limit)

    async def __aenter__(self) -> "Socket":
        await self.finish()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def is_open(self) -> bool:
        return self.connection is not None and not self.connection.closed

    def begin(self, request: Json | bytes) -> "Turn":
        """Send a request as `response.create`, or bytes as they are. One turn may be open at a time."""
        message = request if isinstance(request, bytes) else dumps({"type": "response.create", **request})
        self.turns.append(Turn(self, message, self._limit))
        return self.turns[-1]

    async def turn(self, request: Json | bytes) -> "Turn":
        turn = self.begin(request)
        await turn.finish()
        return turn

    async def close(self) -> None:
        for call in (self, *self.turns):
            await call.hang_up()
        if self.connection:
            await self.connection.close()
        await self._session.close()

    async def _stop_at_refusal(
        self, request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """aiohttp would follow a redirect, and would discard the body of a refusal."""
        response = await handler(request)
        if response.status == 101:
            self.status = 101
            self.headers = [(str(name), value) for name, value in response.headers.items()]
            return response
        async with response:
            await self._read(response)
        raise _NotUpgraded

    async def _run(self, session: aiohttp.ClientSession | None, payload: bytes, chunked: bool) -> None:
        try:
            self.connection = await self._session.ws_connect(
                URL(self.url, encoded=True),
                headers=self.request_headers,
                max_msg_size=self._limit,
                timeout=aiohttp.ClientWSTimeout(ws_close=1),
            )
        except _NotUpgraded:
            return
        except aiohttp.ClientConnectorError as error:
            self._ended("unreachable", str(error))
        except (aiohttp.ClientError, codings.CodingError, OSError) as error:
            self._ended("cut", str(error) or type(error).__name__)
        self._ended("complete")


class Turn(Call):
    """One message and the events that answer it. `body` frames them as SSE, for the stream checks."""

    def __init__(self, socket: Socket, message: bytes, limit: int) -> None:
        self.socket = socket
        super().__init__(
            "WS", socket.url, socket.request_headers, message, patience=socket.patience, limit=limit
        )

    async def _run(self, session: aiohttp.ClientSession | None, payload: bytes, chunked: bool) -> None:
        connection = self.socket.connection
        if connection is None or connection.closed:
            self._ended("cut", "the socket is closed")
            return
        try:
            await connection.send_frame(payload, aiohttp.WSMsgType.TEXT)
            while self.end == "open":
                self._receive(await connection.receive())
                if self.events and self.events[-1].get("type") == "error":
                    await self._close_after_error(connection)
        except (aiohttp.ClientError, OSError) as error:
            self._ended("cut", str(error) or type(error).__name__)

    async def _close_after_error(self, connection: "aiohttp.ClientWebSocketResponse[Any]") -> None:
        if self.of_type("response.created"):
            with suppress(TimeoutError):
                self._receive(await asyncio.wait_for(connection.receive(), _AFTER_ERROR))
        elif type(status := self.events[-1].get("status")) is int:
            self.status = status  # The request was refused, and this is what HTTP would have said.
        self._ended("complete")

    def _receive(self, message: aiohttp.WSMessage) -> None:
        if message.type is aiohttp.WSMsgType.BINARY:
            self._ended("undecodable", "a binary message")
        elif message.type is aiohttp.WSMsgType.TEXT:
            self.status = 200
            self._take_text(message.data.encode())
        elif getattr(message.data, "code", None) == aiohttp.WSCloseCode.MESSAGE_TOO_BIG:
            self._ended("too-large", f"more than {self._limit} bytes")
        else:
            self._ended("cut", f"the socket closed ({message.data or 'no close frame'})")

    def _take_text(self, text: bytes) -> None:
        frame = sse.Frame(b"", text)
        kind = str((frame.json() or {}).get("type", ""))
        lines = [b"event: " + kind.encode()] if kind and kind.isprintable() else []
        self._received += b"\n".join([*lines, *(b"data: " + line for line in text.splitlines()), b"\n"])
        self._take([frame])
        if kind in TERMINAL:
            self._ended("complete")
        elif len(self._received) > self._limit:
            self._ended("too-large", f"more than {self._limit} bytes")
