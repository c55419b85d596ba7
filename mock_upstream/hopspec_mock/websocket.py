"""Responses over WebSocket: each `response.create` message is a request, and each event a message."""

import asyncio
from collections.abc import Iterator
from itertools import accumulate

from wsproto.connection import Connection, ConnectionState, ConnectionType
from wsproto.events import BytesMessage, CloseConnection, Ping, Pong, TextMessage
from wsproto.frame_protocol import CloseReason
from wsproto.utilities import generate_accept_token

from hopspec_mock import delivery
from hopspec_mock.answer import Answer
from hopspec_mock.delivery import Layout, Steps, Write
from hopspec_mock.journal import Request
from hopspec_mock.reply import Action, Reply
from hopspec_mock.upstream import Upstream
from hopspec_mock.waiting import Signal
from hopspec_wire.jsontext import dumps, loads

_FINAL, _TEXT = 0x80, 0x01


class Session:
    def __init__(self, upstream: Upstream, handshake: Request, transport: asyncio.Transport) -> None:
        self.upstream = upstream
        self._handshake = handshake
        self._transport = transport
        self._protocol = Connection(ConnectionType.SERVER)
        self._fragments: list[bytes] = []
        self._loop = asyncio.get_running_loop()
        self._pongs = 0
        self._is_lost = False
        self._changed = Signal()
        upstream.sockets.append(self)

    async def ping(self) -> bool:
        """Send a ping. True once it is answered, and False if the socket closes first."""
        before = self._pongs
        self._loop.call_soon_threadsafe(self._send, Ping())
        await self._changed.until(lambda: self._pongs > before or self._is_lost)
        return self._pongs > before

    async def close(self, code: int = 1000) -> None:
        """Send a close frame, serve nothing more, and wait for the peer to hang up."""
        self._loop.call_soon_threadsafe(self._send, CloseConnection(code))
        await self._changed.until(lambda: self._is_lost)

    def lost(self) -> None:
        self._is_lost = True
        self.upstream.sockets.remove(self)
        self._changed.notify()

    def _send(self, event: Ping | CloseConnection) -> None:
        if self._protocol.state is ConnectionState.OPEN and not self._transport.is_closing():
            self._transport.write(self._protocol.send(event))
            if isinstance(event, CloseConnection):
                self._transport.write_eof()

    def accept(self, answer: Answer) -> Layout:
        key = (self._handshake.header("sec-websocket-key") or "").encode("latin-1")
        headers = [
            ("upgrade", "websocket"),
            ("connection", "upgrade"),
            ("sec-websocket-accept", generate_accept_token(key).decode()),
            *((name, value) for name, value in answer.reply.headers if value is not None),
        ]
        before = [action for _, action in delivery.timeline(answer)]
        head = delivery.head_of(101, headers)
        return Layout([*before, Write(head, head=(101, head))], True)

    def receive(self, data: bytes) -> Iterator[Request]:
        if self._protocol.state is not ConnectionState.OPEN:
            return
        self._protocol.receive_data(data)
        for event in self._protocol.events():
            if isinstance(event, TextMessage):
                self._fragments.append(event.data.encode())
                if event.message_finished:
                    yield self._request()
            elif isinstance(event, Ping) and self.upstream.pongs:
                self._transport.write(self._protocol.send(event.response()))
            elif isinstance(event, Pong):
                self._pongs += 1
                self._changed.notify()
            elif isinstance(event, CloseConnection | BytesMessage):
                code = event.code if isinstance(event, CloseConnection) else CloseReason.UNSUPPORTED_DATA
                self._transport.write(self._protocol.send(CloseConnection(code)))
                self._transport.close()
                return

    def _request(self) -> Request:
        handshake, body = self._handshake, b"".join(self._fragments)
        self._fragments.clear()
        request = Request("WS", handshake.target, handshake.raw_headers, body, handshake.connection)
        request.path = handshake.path
        return request

    def lay_out(self, answer: Answer, request: Request) -> Layout:
        try:
            return self._lay_out(answer)
        except Exception as error:
            return self._lay_out(self.upstream.blame_script(request, error))

    def _lay_out(self, answer: Answer) -> Layout:
        if answer.frames is None:
            answer.body = _as_message(answer)
            answer.frames = [answer.body]
        ends = set(accumulate(map(len, answer.frames)))
        # A boundary is marked by a pause of no length, so that no piece spans two messages.
        actions = sorted(
            [*((end, _BOUNDARY) for end in ends), *delivery.timeline(answer)], key=lambda a: a[0]
        )
        steps: Steps = []
        offset, starts, head = 0, True, (answer.reply.status, b"")
        for part in delivery.interleave(answer.body, actions):
            if isinstance(part, bytes):
                offset += len(part)
                steps.append(Write(_frame(part, starts, offset in ends), part, head))
                starts = offset in ends
            elif part.cut == "end":
                steps += [Write(_frame(part.code.to_bytes(2), True, True, opcode=0x08)), part]
                return Layout(delivery.joined(steps), False)
            elif part is not _BOUNDARY:
                steps.append(part)
        return Layout(delivery.joined(steps), True, answer.reply.resets)


_BOUNDARY = Action(0, seconds=0)


def _as_message(answer: Answer) -> bytes:
    """A socket has no status line, so an HTTP error travels as an event."""
    reply: Reply = answer.reply
    if reply.status < 300 or reply.body is not None:
        return answer.body
    problem = loads(answer.body)
    headers = {"headers": dict(reply.headers)} if reply.headers else {}
    fields = problem if isinstance(problem, dict) else {"error": problem}
    return dumps({"type": "error", "status": reply.status, **fields, **headers})


def _frame(payload: bytes, starts: bool, ends: bool, opcode: int = _TEXT) -> bytes:
    """Framed here, since wsproto rightly will not send half a character or invalid text."""
    first, size = (_FINAL if ends else 0) | (opcode if starts else 0), len(payload)
    if size < 126:
        return bytes([first, size]) + payload
    marker, width = (126, 2) if size < 1 << 16 else (127, 8)
    return bytes([first, marker]) + size.to_bytes(width) + payload
