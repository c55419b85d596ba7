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
        self._tap: _Tap | None = None

    @property
    def exhausted(self) -> bool:
        return self._content.at_eof()

    async def read(self) -> bytes:
        self._start_waiting()
        try:
            return await self._content.readany()
        except (aiohttp.ClientError, HttpProcessingError, OSError, RuntimeError) as error:
            # aiohttp raises ahead of what it has buffered, which may hold the terminal event.
            if rest := self._content._read_nowait(-1):
                return rest
            raise failure(error) from error
        finally:
            self._deadline = self._first_deadline = None

    async def read_past(self, passed_on: Callable[[bytes], bool]) -> bytes:
        content, connection, kept = self._content, self._response.connection, b""

        def all_passed_on() -> bool:
            nonlocal kept
            while not content.exception():
                if not (kept := content.read_nowait()):
                    self._deadline = self._loop.time() + self._idle
                    return not content.is_eof()
                if not passed_on(kept):
                    return False
            kept = b""
            return False

        try:
            if connection and connection.transport and all_passed_on():
                self._start_waiting()
                self._tap = _Tap(connection.transport, all_passed_on)
                await self._tap.removed
        finally:
            self._deadline = None
            self._untap()
        return kept or await self.read()

    async def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._response.close()  # A connection whose reply was read to its end is back in the pool already.

    def _start_waiting(self) -> None:
        self._deadline = self._first_deadline or self._loop.time() + self._idle
        if self._timer is None and not self._content.is_eof():
            self._watch()

    def _watch(self) -> None:
        self._timer, now = None, self._loop.time()
        if self._deadline is None:
            return
        if now >= self._deadline:
            self._content.set_exception(TimeoutError())
            self._untap()
        else:
            self._timer = self._loop.call_at(min(self._deadline, now + self._idle), self._watch)

    def _untap(self) -> None:
        if tap := self._tap:
            self._tap = None
            tap.remove()


class _Tap(asyncio.Protocol):
    """Stands between a connection and aiohttp, and calls `after_read` until that returns False."""

    def __init__(self, transport: asyncio.Transport, after_read: Callable[[], bool]) -> None:
        self.removed = asyncio.get_running_loop().create_future()
        self._transport: asyncio.Transport | None = transport
        self._inner = cast(asyncio.Protocol, transport.get_protocol())
        self._after_read = after_read
        transport.set_protocol(self)

    def remove(self) -> None:
        if transport := self._transport:
            self._transport = None
            transport.set_protocol(self._inner)
        if not self.removed.done():
            self.removed.set_result(None)

    def data_received(self, data: bytes) -> None:
        self._inner.data_received(data)
        try:
            if not self.removed.done() and self._after_read():
                return
        except Exception as error:  # It belongs to the waiting task, not to the connection.
            self.removed.set_exception(error)
        self.remove()

    def eof_received(self) -> bool | None:
        self.remove()
        return self._inner.eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        self.remove()
        self._inner.connection_lost(exc)

    def pause_writing(self) -> None:
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._inner.resume_writing()
