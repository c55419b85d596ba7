"""`/v1/responses` over a WebSocket. Each `response.create` becomes a Call, as an HTTP request does."""

import asyncio
from contextlib import suppress

from aiohttp import WSCloseCode, WSMsgType, web
from multidict import CIMultiDict

from hopspec_gateway.body import Body
from hopspec_gateway.call import Call
from hopspec_gateway.carriers.websocket import Link, SocketTurn
from hopspec_gateway.clients.http import too_large
from hopspec_gateway.clients.socket_sink import SocketSink
from hopspec_gateway.clients.transcript import Transcripts
from hopspec_gateway.errors import Refusal
from hopspec_gateway.exchange import Exchange, refuse_unread
from hopspec_gateway.gateway import Gateway
from hopspec_gateway.headers import TURN_STATE
from hopspec_gateway.protocols.responses import Responses
from hopspec_gateway.reply import Headers

# Headers that change from turn to turn, by the key of `client_metadata` that stands in for each.
_TURN_HEADERS = {name: name for name in (TURN_STATE, "x-codex-turn-metadata", "x-codex-window-id")} | {
    "ws_request_header_x_openai_internal_codex_responses_lite": "x-openai-internal-codex-responses-lite"
}
_WAITING_TURNS = 4


class Connection:
    def __init__(self, gateway: Gateway, transcripts: Transcripts, request: web.BaseRequest) -> None:
        """Raises Refusal, while the answer can still be an HTTP status."""
        if not gateway.config.websocket:  # On 426, and on no other status, Codex turns to HTTP at once.
            raise Refusal(426, "websocket_disabled", "WebSocket is off on this gateway. Use POST.")
        self._key = gateway.admission.identify(request.headers)
        self._gateway = gateway
        self._transcripts = transcripts
        self._request = request
        self._links: dict[str, Link | None] = {}
        self._frames: asyncio.Queue[bytes | None] = asyncio.Queue(_WAITING_TURNS)
        self._socket = web.WebSocketResponse(
            max_msg_size=gateway.config.max_body_bytes + 1, compress=False, timeout=1
        )
        if not self._socket.can_prepare(request):
            raise Refusal(400, "invalid_upgrade", "This is not a valid WebSocket handshake.")

    async def serve(self) -> web.WebSocketResponse:
        """One turn at a time. The socket is read meanwhile, to answer pings and to notice a close."""
        await self._socket.prepare(self._request)
        turns = asyncio.create_task(self._take_turns())
        tasks = [turns, asyncio.create_task(self._read()), asyncio.create_task(self._end_on_drain())]
        try:
            await asyncio.wait(tasks[:2], return_when=asyncio.FIRST_COMPLETED)
        finally:
            await asyncio.shield(self._close(tasks))
        return self._socket

    async def _read(self) -> None:
        async for message in self._socket:
            if message.type is WSMsgType.ERROR:
                return
            await self._frames.put(message.data.encode() if message.type is WSMsgType.TEXT else b"")

    async def _end_on_drain(self) -> None:
        await self._gateway.draining.wait()
        await self._frames.put(None)

    async def _take_turns(self) -> None:
        with suppress(ConnectionError):
            while not self._gateway.draining.is_set() and (frame := await self._frames.get()) is not None:
                await self._turn(frame)

    async def _turn(self, frame: bytes) -> None:
        sink = SocketSink(self._socket, own_events=not self._key.public_events_only)
        try:
            call = self._call(frame)
        except Refusal as refusal:
            await refuse_unread(self._gateway, self._key, "responses", sink, refusal)
            return
        pool = self._gateway.pools.get(call.model)
        with sink.kept_alive(pool.keepalive if pool else 60):
            await Exchange(self._gateway, call, sink).run()
        if sink.finished:
            with suppress(Refusal):  # With too many items it is forgotten, as with too many bytes.
                self._transcripts.keep(self, call.body, *sink.finished)
        elif call.socket and call.socket.frame.get("previous_response_id"):
            self._transcripts.forget(self)  # As Open Responses asks: a failed continuation evicts its base.

    def _call(self, text: bytes) -> Call:
        if not text:
            raise Refusal(400, "invalid_json", "Send each request as one JSON text message.")
        frame = Body(text)
        if frame.get("type") != "response.create":
            raise Refusal(400, "unsupported_value", "Only `response.create` is supported.", "type")
        if frame.get("stream_id") is not None:
            message = "A socket carries one response at a time. Open another for parallel work."
            raise Refusal(400, "unsupported_parameter", message, "stream_id")
        envelope = {"type": None, "generate": None, "stream": b"true"}
        body = frame.edited(envelope | self._transcripts.restore(self, frame))
        if len(body) > (limit := self._gateway.config.max_body_bytes):
            raise too_large(limit)
        turn = SocketTurn(frame, self._request.headers, self._links)
        query = self._request.rel_url.raw_query_string
        return Call(Responses, "responses", self._key, Body(body), self._http_headers(frame), query, turn)

    def _http_headers(self, frame: Body) -> Headers:
        """The headers that the same turn would have had over HTTP."""
        headers = CIMultiDict(self._request.headers)
        betas = [beta.strip() for value in headers.popall("openai-beta", []) for beta in value.split(",")]
        if others := [beta for beta in betas if not beta.startswith("responses_websockets")]:
            headers["openai-beta"] = ", ".join(others)
        headers["Accept"] = "text/event-stream"
        metadata = frame.get("client_metadata")
        for key, name in _TURN_HEADERS.items() if isinstance(metadata, dict) else ():
            if isinstance(value := metadata.get(key), str) and value.isprintable():
                headers[name] = value
        return headers

    async def _close(self, tasks: list[asyncio.Task[None]]) -> None:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        self._transcripts.forget(self)
        for link in filter(None, self._links.values()):
            await link.close()
        await self._socket.close(code=WSCloseCode.GOING_AWAY)
