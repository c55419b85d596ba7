"""One TCP connection: parses requests, and writes replies with their faults."""

import asyncio
import contextlib
import fcntl
import socket
import struct
import sys
from collections import deque
from collections.abc import Coroutine
from typing import TYPE_CHECKING, cast

import httptools

from hopspec_mock import delivery
from hopspec_mock.answer import Answer
from hopspec_mock.delivery import Layout, Steps, Write
from hopspec_mock.journal import MAX_REQUEST_BYTES, WRITING, End, RawHeaders, Request
from hopspec_mock.reply import Action
from hopspec_mock.upstream import Upstream
from hopspec_wire import items
from hopspec_wire.jsontext import dumps

if TYPE_CHECKING:
    from hopspec_mock.server import MockServer
    from hopspec_mock.websocket import Session

_SIOCOUTQNSD = 0x894B  # Linux: the bytes in a socket's queue that have not been sent.


class Connection(asyncio.BufferedProtocol):
    def __init__(self, server: "MockServer", number: int, buffer: memoryview) -> None:
        self.server = server
        self.number = number
        self.upstream: Upstream | None = None  # Whose reply or WebSocket is open.
        self._buffer = buffer
        self._parser = httptools.HttpRequestParser(self)
        self._target = b""
        self._headers: RawHeaders = []
        self._body: list[bytes] = []
        self._size = 0
        self._waiting: deque[tuple[Request, bool]] = deque()
        self._request: Request | None = None
        self._task: asyncio.Task[None] | None = None
        self._drained: asyncio.Future[None] | None = None
        self._session: Session | None = None
        self._resets_on_reuse = False

    @property
    def is_idle(self) -> bool:
        return self._request is None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.transport.set_write_buffer_limits(0)  # Pause as soon as the socket leaves a byte untaken.
        self._socket = transport.get_extra_info("socket")
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.server.connections.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self.server.connections.discard(self)
        self._abandon("hung-up")
        del self._parser  # It refers back to this object.

    def eof_received(self) -> None:
        if self._request:
            self.transport.abort()  # A plain close would wait for the peer to read what is buffered.

    def pause_writing(self) -> None:
        self._drained = asyncio.get_running_loop().create_future()

    def resume_writing(self) -> None:
        if self._drained and not self._drained.done():
            self._drained.set_result(None)
        self._drained = None

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        if self._resets_on_reuse:
            return self.reset()
        self._size += nbytes
        if self._size > MAX_REQUEST_BYTES:
            return self._refuse(413, f"The request is larger than {MAX_REQUEST_BYTES} bytes.")
        if self._session:
            for message in self._session.receive(bytes(self._buffer[:nbytes])):
                self._waiting.append((message, True))
        else:
            self._parse(self._buffer[:nbytes])
        return self._serve_waiting()

    def _parse(self, data: memoryview) -> None:
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade:
            pass  # The request is complete, and is answered like any other.
        except httptools.HttpParserError as error:
            self._refuse(400, f"This is not HTTP/1.1: {error}.")

    def on_url(self, url: bytes) -> None:
        self._target += url

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers += (name, value)
        if value == b"100-continue" and not self._request:
            self.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, body: bytes) -> None:
        self._body.append(body)

    def on_message_complete(self) -> None:
        method, target = self._parser.get_method().decode(), self._target.decode("latin-1")
        request = Request(method, target, self._headers, b"".join(self._body), self.number)
        self._waiting.append((request, self._parser.should_keep_alive()))
        self._target, self._headers, self._body = b"", [], []

    def _refuse(self, status: int, message: str) -> None:
        body = dumps(items.error(message))
        headers = [("content-type", "application/json"), ("content-length", str(len(body)))]
        if not self._request and not self._session:
            self.transport.write(delivery.head_of(status, [*headers, ("connection", "close")]) + body)
        self.transport.close()

    def _serve_waiting(self) -> None:
        while self._waiting and not self._request and not self.transport.is_closing():
            self._size = 0
            self._serve(*self._waiting.popleft())

    def _serve(self, request: Request, keep_alive: bool) -> None:
        if self._session:
            answer = self._session.upstream.answer(request)
            if self.server.on_answer:
                self.server.on_answer(request, answer)
            return self._begin(request, self._deliver(request, self._session.lay_out(answer, request)))
        upstream = self.upstream = self.server.route(request)
        if upstream is None:
            return self._begin(request, self._control(request, keep_alive))
        answer = upstream.answer(request)
        reply = answer.reply
        if self.server.on_answer:
            self.server.on_answer(request, answer)
        if reply.status == 101:
            from hopspec_mock.websocket import Session

            self._session = Session(upstream, request, self.transport)
            return self._begin(request, self._deliver(request, self._session.accept(answer)))
        is_simple = reply.is_plain and not reply.headers and not answer.encoding and reply.status == 200
        if is_simple and keep_alive and request.method == "POST" and len(answer.body) <= delivery.MAX_WRITE:
            self._write_at_once(request, answer)
        else:
            layout = upstream.lay_out(answer, request)
            layout = layout._replace(keeps_alive=keep_alive and layout.keeps_alive)
            self._begin(request, self._deliver(request, layout))
        return None

    def _write_at_once(self, request: Request, answer: Answer) -> None:
        """The usual case needs no task and no layout."""
        sent, body = request.sent, answer.body
        if answer.is_stream:
            headers = delivery.headers_of(answer, None)
            wire = b"".join((delivery.head_of(200, headers), delivery.chunk(body), delivery.LAST_CHUNK))
        else:
            headers = delivery.headers_of(answer, len(body))
            wire = delivery.head_of(200, headers) + body
        # Noted first: a test in another thread may look as soon as it has the reply.
        sent.status, sent.headers, sent.pieces, sent.taken = 200, headers, [body], len(wire)
        with WRITING:
            self.transport.write(wire)
            if not self._drained and not self.transport.is_closing():
                self.upstream = None
                return request.finish("complete")
        sent.taken -= self.transport.get_write_buffer_size()
        return self._begin(request, self._deliver(request, Layout([Write(b"")], True)))

    def _begin(self, request: Request, work: Coroutine[None, None, None]) -> None:
        self._request = request
        self._task = asyncio.get_running_loop().create_task(work)

    async def _control(self, request: Request, keep_alive: bool) -> None:
        from hopspec_mock import control

        answer = await control.answer(self.server, request, self.transport.get_extra_info("peername")[0])
        await self._deliver(request, Layout(delivery.lay_out(answer, request).steps, keep_alive))

    async def _deliver(self, request: Request, layout: Layout) -> None:
        end = await self._play(layout.steps, request)
        if end == "reset" or layout.resets == "at-once":
            await self._flushed()
        request.finish(end)
        self._request = self._task = None
        if not self._session:
            self.upstream = None
        if end == "reset" or layout.resets == "at-once":
            self.reset()
        elif end == "close" or not layout.keeps_alive:
            self.transport.close()
        else:
            self._resets_on_reuse = layout.resets == "on-reuse"
            self._serve_waiting()

    async def _play(self, steps: Steps, request: Request) -> End:
        """Send until the steps end or one cuts the reply, and say which."""
        for step, following in zip(steps, [*steps[1:], None], strict=True):
            if isinstance(step, Write):
                await self._send(step, request, _ending(following))
            elif step.cut:
                return step.cut
            else:
                await step.delay()
        return "complete"

    async def _send(self, write: Write, request: Request, ending: End | None) -> None:
        sent, before = request.sent, self.transport.get_write_buffer_size()
        if write.head:
            sent.status, sent.headers = write.head
        sent.pieces.append(write.plain)
        with WRITING:
            self.transport.write(write.wire)
            untaken = self.transport.get_write_buffer_size()
            sent.taken += before + len(write.wire) - untaken
            if ending and not untaken and not self.transport.is_closing():
                return request.finish(ending)
        if self.transport.is_closing():
            await asyncio.Event().wait()  # `connection_lost` is on its way, and cancels this.
        if self._drained:
            await self._drained
            sent.taken += untaken
        return None

    async def _flushed(self) -> None:
        """A reset throws away what the kernel has not sent yet, and no event says when it has."""
        if sys.platform == "linux":
            while struct.unpack("i", fcntl.ioctl(self._socket.fileno(), _SIOCOUTQNSD, bytes(4)))[0]:
                await asyncio.sleep(0.002)

    def reset(self) -> None:
        self._abandon("reset")
        with contextlib.suppress(OSError):  # The peer may have gone already.
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.transport.abort()

    def close(self) -> None:
        """End the connection: rudely only if a reply is open."""
        if self._request:
            self.reset()
        else:
            self.transport.abort()

    def _abandon(self, end: End) -> None:
        if self._request:
            self._request.finish(end)
        if self._task:
            self._task.cancel()
        self._request = self._task = None


def _ending(following: Write | Action | None) -> End | None:
    """How a reply has ended once a write is done, if its peer can tell from that write alone."""
    if following is None:
        return "complete"
    return "end" if isinstance(following, Action) and following.cut == "end" else None
