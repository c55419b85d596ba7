"""An upstream's HTTP reply, read within the first-byte and idle limits."""

import asyncio
from collections.abc import Callable
from typing import cast

import aiohttp
from aiohttp.http import HttpProcessingError

from hopspec_gateway.errors import UpstreamFailure
from hopspec_gateway.reply import Reply, cut_short


def failure(error: Exception) -> UpstreamFailure:
    """Library errors spell out the upstream's address, so the client gets none of their text."""
    if isinstance(error, aiohttp.ClientSSLError):
        return UpstreamFailure("upstream_tls_error", "The upstream failed the TLS check.", sent=False)
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        return UpstreamFailure("upstream_unreachable", "The upstream could not be reached.", sent=False)
    if isinstance(error, TimeoutError):
        return UpstreamFailure("upstream_timeout", "The upstream was silent for too long.", 504)
    return cut_short()


class HttpReply(Reply):
    """One timer watches all reads. It is moved only when it fires, which keeps a read cheap."""

    def __init__(self, response: aiohttp.ClientResponse, deadline: float, idle: float) -> None:
        super().__init__(response.status, response.headers)
        self._response = response
        self._content = response.content
        self._loop = asyncio.get_running_loop()
        self._idle = idle
        self._first_deadline: float | None = deadline
        self._deadline: float | None = None  # None between reads: a slow client is not the upstream's fault.
        self._timer: asyncio.TimerHandle | None = None
        self._kept = b""  # Taken from aiohttp, and not yet read.
        self._passed_on: Callable[[bytes], bool] | None = None
        self._waiter: asyncio.Future[None] | None = None
        if not self._content.is_eof():
            self._follow(response.connection.transport if response.connection else None)

    @property
    def exhausted(self) -> bool:
        return not self._kept and self._content.at_eof()

    async def read(self) -> bytes:
        try:
            while not (chunk := self._kept or self._content.read_nowait()) and not self._content.is_eof():
                await self._wait()
        except (aiohttp.ClientError, HttpProcessingError, OSError) as error:
            raise failure(error) from error
        finally:
            self._kept = b""
            self._deadline = self._first_deadline = None
        return chunk

    async def read_past(self, passed_on: Callable[[bytes], bool]) -> bytes:
        self._passed_on = passed_on
        try:
            return await self.read()
        finally:
            self._passed_on = None

    async def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._response.close()  # A connection whose reply was read to its end is back in the pool already.

    def _follow(self, transport: asyncio.Transport | None) -> None:
        if transport is None:
            self._on_loss()
            return
        tap = _Tap(transport, self._on_data, self._on_loss)
        self._content.on_eof(tap.remove)  # The connection goes back to the pool.
        self._content.on_eof(self._wake)

    def _wait(self) -> asyncio.Future[None]:
        self._deadline = self._deadline or self._first_deadline or self._loop.time() + self._idle
        self._waiter = self._loop.create_future()
        if self._timer is None:
            self._watch()
        return self._waiter

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def _on_data(self) -> None:
        waiter = self._waiter
        if not waiter or waiter.done():
            return
        try:
            if self._passed_on:
                chunk = self._content.read_nowait()
                if not chunk or self._passed_on(chunk):
                    self._deadline = self._loop.time() + self._idle
                    return
                self._kept = chunk
        except Exception as error:  # It belongs to the waiting task, not to the connection.
            waiter.set_exception(error)
        self._wake()

    def _on_loss(self) -> None:
        """aiohttp is about to raise ahead of what it has buffered, which may hold the terminal event."""
        # All closed replies share one exception object, whose traceback would grow with each raise.
        if not self._content.exception():
            self._kept += self._content.read_nowait()
        self._loop.call_soon(self._after_loss)

    def _after_loss(self) -> None:
        # After a malformed chunk aiohttp closes the connection, and leaves the body neither ended nor failed.
        if not (self._content.is_eof() or self._content.exception()):
            self._content.set_exception(ConnectionResetError())
        self._wake()

    def _watch(self) -> None:
        self._timer, now = None, self._loop.time()
        if self._deadline is None:
            return
        if now >= self._deadline:
            self._content.set_exception(TimeoutError())
            self._wake()
        else:
            self._timer = self._loop.call_at(min(self._deadline, now + self._idle), self._watch)


class _Tap(asyncio.Protocol):
    """Stands between a connection and aiohttp, to say when data has come and before the connection is lost."""

    def __init__(
        self, transport: asyncio.Transport, on_data: Callable[[], None], on_loss: Callable[[], None]
    ) -> None:
        self._transport = transport
        self._inner = cast(asyncio.Protocol, transport.get_protocol())
        self._on_data = on_data
        self._on_loss = on_loss
        transport.set_protocol(self)

    def remove(self) -> None:
        if not self._transport.is_closing():
            self._transport.set_protocol(self._inner)

    def data_received(self, data: bytes) -> None:
        self._inner.data_received(data)
        self._on_data()

    def eof_received(self) -> bool | None:
        return self._inner.eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        self._on_loss()
        self._inner.connection_lost(exc)

    def pause_writing(self) -> None:
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._inner.resume_writing()
