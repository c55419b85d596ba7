"""One TCP connection: takes its requests in turn, and writes each reply with its faults."""

import asyncio
import contextlib
import fcntl
import socket
import struct
import sys
from collections import deque
from typing import TYPE_CHECKING, cast

import httptools

from hopspec_mock import delivery
from hopspec_mock.answer import Answer
from hopspec_mock.delivery import Layout, Write
from hopspec_mock.journal import MAX_REQUEST_BYTES, WRITING, End, Request
from hopspec_mock.reader import Reader
from hopspec_mock.reply import Action
from hopspec_mock.upstream import Upstream
from hopspec_wire import items
from hopspec_wire.jsontext import dumps

if TYPE_CHECKING:
    from hopspec_mock.server import MockServer
    from hopspec_mock.websocket import Session

MAX_HEAD_BYTES = 1 << 20
MAX_QUEUED_REQUESTS = 1000
_SIOCOUTQNSD = 0x894B  # Linux: the bytes in a socket's queue that have not been sent.
_FLUSH_POLL = 0.002
_WRITTEN = Layout([], True)


class Connection(asyncio.BufferedProtocol):
    """A reply is played from callbacks, not by a task, which halves the cost of a paced event."""

    def __init__(self, server: "MockServer", number: int, buffer: memoryview) -> None:
        self.server = server
        self.upstream: Upstream | None = None  # Whose reply or WebSocket is open.
        self._buffer = buffer
        self.number = number
        self._reader = Reader(number)
        self._waiting = self._reader.waiting
        self._size = 0
        self._session: Session | None = None
        self._request: Request | None = None  # The one being answered.
        self._layout = _WRITTEN
        self._steps: deque[Write | Action] = deque()
        self._pending: asyncio.TimerHandle | asyncio.Task[None] | None = None
        self._untaken = 0
        self._resets_on_reuse = self._is_refused = False

    @property
    def is_idle(self) -> bool:
        return self._request is None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._loop = asyncio.get_running_loop()
        self.transport = cast(asyncio.Transport, transport)
        self.transport.set_write_buffer_limits(0)  # So `resume_writing` means that every byte was taken.
        self._socket = transport.get_extra_info("socket")
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.server.connections.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self.server.connections.discard(self)
        self._abandon("hung-up")
        if self._session:
            self._session.lost()

    def eof_received(self) -> None:
        if self._request:
            self.transport.abort()  # A plain close would wait for the peer to read what is buffered.

    def resume_writing(self) -> None:
        if self._request and self._untaken:
            self._request.sent.taken += self._untaken
            self._untaken = 0
            self._after(0)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        if self._resets_on_reuse:
            return self._reset()
        if self._is_refused:
            return None
        self._size += nbytes
        if self._size > MAX_REQUEST_BYTES or len(self._waiting) > MAX_QUEUED_REQUESTS:
            return self._refuse_size()
        if self._session:
            self._waiting += ((each, True) for each in self._session.receive(bytes(self._buffer[:nbytes])))
        else:
            try:
                self._reader.feed(self._buffer[:nbytes])
            except httptools.HttpParserError as error:
                self._serve_waiting()  # What came whole before the fault is answered and journalled.
                return self._refuse(400, f"This is not HTTP/1.1: {error}.")
            if not self._waiting and not self._reader.has_body:
                return self._check_head()
        return self._serve_waiting()

    def _check_head(self) -> None:
        """Act on what has come of a request whose body has not begun."""
        if self._size > MAX_HEAD_BYTES:
            self._refuse(431, f"The request's head is larger than {MAX_HEAD_BYTES} bytes.")
        elif float(self._reader.header(b"content-length") or 0) > MAX_REQUEST_BYTES:
            self._refuse_size()
        elif self._reader.header(b"expect") == b"100-continue" and not self._request:
            self.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def _refuse_size(self) -> None:
        self._refuse(413, f"The request is larger than {MAX_REQUEST_BYTES} bytes.")

    def _refuse(self, status: int, message: str) -> None:
        if self._request or self._session or self.transport.is_closing():
            return self.transport.close()
        body = dumps(items.error(message))
        headers = [("content-type", "application/json"), ("content-length", str(len(body)))]
        self.transport.write(delivery.head_of(status, [*headers, ("connection", "close")]) + body)
        # To close while the peer is still sending would reset it, and lose the answer (RFC 9112, 9.6).
        self._is_refused = True
        try:
            self.transport.write_eof()
        except OSError:  # The peer has gone already.
            self.transport.abort()

    def _serve_waiting(self) -> None:
        while self._waiting and not self._request and not self.transport.is_closing():
            request, keep_alive = self._waiting.popleft()
            self._request, self._size = request, 0
            upstream = self.upstream = self.upstream if self._session else self.server.route(request)
            if upstream:
                self._serve(upstream, request, keep_alive)
            else:
                self._pending = self._loop.create_task(self._control(request, keep_alive))

    def _serve(self, upstream: Upstream, request: Request, keep_alive: bool) -> None:
        answer = upstream.answer(request)
        reply = answer.reply
        if self.server.on_answer:
            self.server.on_answer(request, answer)
        is_simple = reply.is_plain and not reply.headers and not answer.encoding and reply.status == 200
        if is_simple and keep_alive and request.method == "POST" and len(answer.body) <= delivery.MAX_WRITE:
            self._write_at_once(request, answer)
        elif self._session:
            self._play(self._session.lay_out(answer, request), keep_alive)
        elif reply.status == 101 and request.method == "GET":
            from hopspec_mock.websocket import Session

            self._session = Session(upstream, request, self.transport)
            self._play(self._session.accept(answer), True)
        else:
            self._play(upstream.lay_out(answer, request), keep_alive)

    async def _control(self, request: Request, keep_alive: bool) -> None:
        from hopspec_mock import control

        answer = await control.answer(self.server, request, self.transport.get_extra_info("peername")[0])
        self._play(delivery.lay_out(answer, request), keep_alive)
        self._serve_waiting()

    def _write_at_once(self, request: Request, answer: Answer) -> None:
        """The usual case needs no layout."""
        sent = request.sent
        sent.head, wire = delivery.in_one_write(answer)
        sent.status, self._layout = 200, _WRITTEN
        with WRITING:
            if self._write(request, wire, answer.body):
                request.finish("complete")
                self._request = self.upstream = None

    def _write(self, request: Request, wire: bytes, plain: bytes) -> bool:
        """Whether the socket took it all. If not, `resume_writing` or `connection_lost` comes next."""
        sent, transport = request.sent, self.transport
        sent.pieces.append(plain)
        transport.write(wire)
        if transport.is_closing():
            return False
        self._untaken = transport.get_write_buffer_size()
        sent.taken += len(wire) - self._untaken
        return not self._untaken

    def _play(self, layout: Layout, keep_alive: bool) -> None:
        self._layout = layout if keep_alive else layout._replace(keeps_alive=False)
        self._steps = deque(layout.steps)
        self._advance()

    def _advance(self) -> None:
        """Take steps until one has to wait, or the reply is over."""
        if not (request := self._request):
            return None
        with WRITING:
            while self._steps:
                step = self._steps.popleft()
                if not isinstance(step, Write):
                    return self._act(step, request)
                if step.head:
                    request.sent.status, request.sent.head = step.head
                if not self._write(request, step.wire, step.plain):
                    return None
            return self._end(request, "complete")

    def _act(self, action: Action, request: Request) -> None:
        if action.cut:
            self._end(request, action.cut)
        elif action.seconds is not None:
            self._after(action.seconds)
        elif action.gate:
            self._pending = self._loop.create_task(self._pass_gate(action))

    def _after(self, seconds: float) -> None:
        self._pending = self._loop.call_later(seconds, self._resume)

    async def _pass_gate(self, action: Action) -> None:
        await action.delay()
        self._resume()

    def _resume(self) -> None:
        self._advance()
        self._serve_waiting()

    def _end(self, request: Request, end: End) -> None:
        resets = end == "reset" or self._layout.resets == "at-once"
        if resets and self._unsent():  # A reset would throw those bytes away, and no event says when they go.
            self._pending = self._loop.call_later(_FLUSH_POLL, self._end, request, end)
            return
        request.finish(end)
        self._request = self._pending = None
        self._steps.clear()
        self._resets_on_reuse = self._layout.resets == "on-reuse"
        if not self._session:
            self.upstream = None
        if resets:
            self._reset()
        elif end == "close" or not self._layout.keeps_alive:
            self.transport.close()

    def _unsent(self) -> bool:
        return sys.platform == "linux" and any(fcntl.ioctl(self._socket.fileno(), _SIOCOUTQNSD, bytes(4)))

    def _reset(self) -> None:
        self._abandon("reset")
        with contextlib.suppress(OSError):  # The peer may have gone already.
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.transport.abort()

    def close(self) -> None:
        """End the connection: rudely only if a reply is open."""
        if self._request:
            self._reset()
        else:
            self.transport.abort()

    def _abandon(self, end: End) -> None:
        if self._request:
            self._request.finish(end)
        if self._pending:
            self._pending.cancel()
        self._request = self._pending = None
        self._steps.clear()
