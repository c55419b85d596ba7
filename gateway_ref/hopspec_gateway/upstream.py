"""HTTP to one channel's upstream: its connection pool and its time limits. There is no total limit."""

import asyncio
import ssl
from collections.abc import Awaitable, Callable
from contextlib import closing
from contextvars import ContextVar
from functools import cached_property
from itertools import groupby
from typing import Any
from weakref import WeakSet

import aiohttp
from aiohttp.abc import AbstractStreamWriter
from aiohttp.connector import Connection
from yarl import URL

from hopspec_gateway import headers
from hopspec_gateway.body import Pieces
from hopspec_gateway.config import Channel
from hopspec_gateway.http_reply import HttpReply, failure
from hopspec_gateway.reply import MAX_HELD_BYTES, Headers, Reply

_reused: ContextVar[bool] = ContextVar("reused")


class Declined(Exception):
    """The upstream answered a WebSocket handshake with an ordinary reply."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply


class Upstream:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._credentials = headers.credentials(channel)
        self._urls: dict[str, URL] = {}
        self._sessions: dict[str, aiohttp.ClientSession] = {}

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
        self, url: URL, sent: Headers, body: Pieces, patience: float, on_resend: Callable[[], None] | None
    ) -> Reply:
        """`patience` is how long the first byte of the reply's body may take.

        A pooled connection can be closed just as it is taken. The request is then sent once more, on a new
        one. With no `on_resend` it must not be sent twice, and gets a new connection from the start.
        """
        deadline = asyncio.get_running_loop().time() + patience
        _reused.set(False)
        try:
            async with asyncio.timeout_at(deadline):
                try:
                    response = await self._post("pooled" if on_resend else "fresh", url, sent, body)
                except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, ConnectionResetError):
                    if not (on_resend and _reused.get()):
                        raise
                    on_resend()
                    response = await self._post("fresh", url, sent, body)
        except (aiohttp.ClientError, OSError) as error:
            raise failure(error) from error
        return HttpReply(response, deadline, self._channel.timeouts.idle)

    async def connect(self, url: URL, sent: Headers) -> aiohttp.ClientWebSocketResponse:
        """Open a WebSocket. It sends no pings: a busy upstream's late pong is no reason to end a turn."""
        try:
            async with asyncio.timeout(self._channel.timeouts.first_byte):
                return await self._session("socket").ws_connect(
                    url, headers=sent, max_msg_size=MAX_HELD_BYTES
                )
        except (aiohttp.ClientError, OSError) as error:
            raise failure(error) from error

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()

    @cached_property
    def _tls(self) -> ssl.SSLContext | bool:
        """Made on first use, since reading the certificates is slow."""
        return ssl.create_default_context() if URL(self._channel.base_url).scheme == "https" else True

    def _post(self, use: str, url: URL, sent: Headers, body: Pieces) -> Awaitable[aiohttp.ClientResponse]:
        return self._session(use).post(url, headers=sent, data=_Payload(body), allow_redirects=False)

    def _session(self, use: str) -> aiohttp.ClientSession:
        if use not in self._sessions:
            self._sessions[use] = aiohttp.ClientSession(
                connector=_Pool(limit=0, force_close=use == "fresh", ssl=self._tls),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(total=None, connect=self._channel.timeouts.connect),
                middlewares=[_upgrade_or_decline] if use == "socket" else [],
                max_line_size=1 << 16,
                max_field_size=1 << 16,
            )
        return self._sessions[use]


async def _upgrade_or_decline(
    request: aiohttp.ClientRequest, handler: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Left to itself, aiohttp follows a redirected handshake and throws a refusal's body away."""
    response = await handler(request)
    if response.status == 101:
        return response
    with closing(response):
        raise Declined(
            Reply.of_bytes(await response.content.read(1 << 20), response.status, response.headers)
        )


class _Payload(aiohttp.Payload):
    """Joined only as it is written, so that a request which waits for its connection is not held twice."""

    def __init__(self, pieces: Pieces) -> None:
        super().__init__(pieces, content_type="application/json")
        self._size = sum(map(len, pieces))

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return b"".join(self._value).decode(encoding, errors)

    async def write(self, writer: AbstractStreamWriter) -> None:
        # Copying a large piece would cost more than writing it by itself.
        for large, run in groupby(self._value, lambda piece: len(piece) > 1 << 18):
            for piece in run if large else [b"".join(run)]:
                await writer.write(piece)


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
