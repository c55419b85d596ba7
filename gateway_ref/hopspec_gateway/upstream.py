"""HTTP to one channel's upstream: its connection pool and its time limits. There is no total limit."""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any
from weakref import WeakSet

import aiohttp
from aiohttp.connector import Connection
from yarl import URL

from hopspec_gateway import headers
from hopspec_gateway.config import Channel
from hopspec_gateway.errors import UpstreamFailure
from hopspec_gateway.reply import Headers, Reply, cut_short

_reused: ContextVar[bool] = ContextVar("reused")


class Upstream:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._credentials = headers.credentials(channel)
        self._urls: dict[str, URL] = {}
        self._pool: aiohttp.ClientSession | None = None
        self._fresh: aiohttp.ClientSession | None = None

    @property
    def session(self) -> aiohttp.ClientSession:
        if self._pool is None:
            self._pool = self._new_session()
        return self._pool

    def url(self, path: str, query: str = "") -> URL:
        if path not in self._urls:
            base = URL(self._channel.base_url)
            self._urls[path] = base.with_path(f"{base.path.rstrip('/')}/{path}", keep_query=True)
        url = self._urls[path]
        return URL(f"{url}{'&' if url.query_string else '?'}{query}", encoded=True) if query else url

    def authorize(self, sent: Headers) -> Headers:
        sent.update(self._credentials)
        return sent

    async def post(
        self, url: URL, sent: Headers, body: bytes, patience: float, on_retry: Callable[[], None]
    ) -> Reply:
        """`patience` is how long the first byte of the reply's body may take."""
        deadline = asyncio.get_running_loop().time() + patience
        _reused.set(False)
        try:
            async with asyncio.timeout_at(deadline):
                try:
                    response = await self.session.post(url, headers=sent, data=body, allow_redirects=False)
                except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, ConnectionResetError):
                    if not _reused.get():
                        raise
                    # The upstream closed a pooled connection as we took it. The others may be as dead.
                    on_retry()
                    self._fresh = self._fresh or self._new_session(force_close=True)
                    response = await self._fresh.post(url, headers=sent, data=body, allow_redirects=False)
        except (aiohttp.ClientError, OSError) as error:
            raise failure(error) from error
        return _HttpReply(response, deadline, self._channel.timeouts.idle)

    async def close(self) -> None:
        for session in (self._pool, self._fresh):
            if session:
                await session.close()

    def _new_session(self, force_close: bool = False) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=_Pool(limit=0, force_close=force_close),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None, connect=self._channel.timeouts.connect),
            max_line_size=1 << 16,
            max_field_size=1 << 16,
        )


def failure(error: Exception) -> UpstreamFailure:
    """Library errors spell out the upstream's address, so the client gets none of their text."""
    if isinstance(error, aiohttp.ClientSSLError):
        return UpstreamFailure("upstream_tls_error", "The upstream failed the TLS check.", sent=False)
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        return UpstreamFailure("upstream_unreachable", "The upstream could not be reached.", sent=False)
    if isinstance(error, TimeoutError):
        return UpstreamFailure("upstream_timeout", "The upstream was silent for too long.", 504)
    return cut_short()


class _Pool(aiohttp.TCPConnector):
    """Tells the calling task whether its connection had been used before."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._used: WeakSet[Any] = WeakSet()

    async def connect(self, *args: Any, **options: Any) -> Connection:
        connection = await super().connect(*args, **options)
        if connection.protocol in self._used:
            _reused.set(True)
        else:
            self._used.add(connection.protocol)
        return connection


class _HttpReply(Reply):
    """One timer watches all reads, and is moved only when it fires: a timer a read would double their cost."""

    def __init__(self, response: aiohttp.ClientResponse, deadline: float, idle: float) -> None:
        super().__init__(response.status, response.headers)
        self._response = response
        self._content = response.content
        self._loop = asyncio.get_running_loop()
        self._idle = idle
        self._first_deadline: float | None = deadline
        self._deadline: float | None = None  # None between reads: a slow client is not the upstream's fault.
        self._timer: asyncio.TimerHandle | None = None

    async def read(self) -> bytes:
        self._deadline = self._first_deadline or self._loop.time() + self._idle
        if self._timer is None and not self._content.is_eof():
            self._watch()
        try:
            return await self._content.readany()
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            # aiohttp raises ahead of what it has buffered, which may hold the terminal event.
            if rest := self._content._read_nowait(-1):
                return rest
            raise failure(error) from error
        finally:
            self._deadline = self._first_deadline = None

    def _watch(self) -> None:
        self._timer, now = None, self._loop.time()
        if self._deadline is None:
            return
        if now >= self._deadline:
            self._content.set_exception(TimeoutError())
        else:
            self._timer = self._loop.call_at(min(self._deadline, now + self._idle), self._watch)

    async def close(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._response.close()  # A connection whose reply was read to its end is back in the pool already.
