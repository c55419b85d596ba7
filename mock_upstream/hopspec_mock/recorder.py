"""Relays requests to a real upstream, and records its replies."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from itertools import chain
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp import web
from yarl import URL

from hopspec_mock.control import is_from_a_page
from hopspec_mock.journal import MAX_REQUEST_BYTES, Request
from hopspec_mock.recording import Recording, Take
from hopspec_wire import items

MAX_REPLY_BYTES = 64 << 20
_PER_HOP = {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "content-length"}
_NOT_SENT_ON = _PER_HOP | {"host", "accept-encoding", "expect", "proxy-authorization"}
_NOT_RELAYED = _PER_HOP | {"content-encoding"}  # Replies are decoded, so that the script can be read.


class Recorder:
    def __init__(self, url: str, recording: Recording, key: str | None, log: Callable[[str], None]) -> None:
        self._url, self._recording, self._key, self._log = URL(url), recording, key, log
        recording.credentials.learn([("key", key or ""), *self._url.query.items()])
        recording.credentials.learn_opaque(self._url.path)

    @asynccontextmanager
    async def serving(self, host: str, port: int) -> AsyncIterator[int]:
        """Yields the port. Clients call `/v1` on it."""
        self._session = aiohttp.ClientSession(
            timeout=aiohttp.ClientTimeout(sock_connect=30),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("user-agent", "content-type", "accept"),
            # Not `trust_env`, which would also send a password from ~/.netrc.
            proxy=None if proxy_bypass(self._url.host or "") else getproxies().get(self._url.scheme),
        )
        logger = logging.Logger(__name__, logging.WARNING)
        logger.addFilter(self._tell_fault)
        server = web.Server(
            self._relay, handler_cancellation=True, auto_decompress=False, access_log=None, logger=logger
        )
        runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, host, port).start()
            yield runner.addresses[0][1]
        finally:
            await runner.cleanup()
            await self._session.close()

    async def _relay(self, incoming: web.BaseRequest) -> web.StreamResponse:
        if "websocket" in incoming.headers.get("upgrade", "").lower():
            return _refusal(426, "WebSocket is not recorded; use HTTP.")
        if not incoming.rel_url.raw_path.startswith("/v1/") or "/.." in incoming.path:
            return _refusal(404, "The recorder serves only paths under /v1/.")
        body = await incoming.clone(client_max_size=MAX_REQUEST_BYTES).read()
        request = Request(incoming.method, incoming.raw_path, [*chain(*incoming.raw_headers)], body)
        if self._key and is_from_a_page(request):
            return _refusal(403, "A web page may not spend the recorder's key.")
        take = self._recording.begin(request)
        try:
            answered = await self._send(request, incoming.rel_url)
        except (aiohttp.ClientError, TimeoutError) as error:
            problem = f"the upstream did not answer ({type(error).__name__})"
            self._tell(request, f"{problem}; not recorded")
            return _refusal(502, f"The recorder says: {problem}.")
        take.reached("before-headers")
        try:
            async with answered:
                return await _copy(answered, incoming, take)
        finally:
            self._tell(request, f"{take.status}, {len(take.body)} bytes")
            try:
                self._recording.save(take)
            except OSError as error:
                self._log(f"cannot write {self._recording.path}: {error.strerror}; it will be tried again")

    def _tell(self, request: Request, outcome: str) -> None:
        self._log(f"{request.method} {self._recording.credentials.masked_text(request.path)}: {outcome}")

    def _tell_fault(self, record: logging.LogRecord) -> bool:
        """In place of aiohttp's traceback, which quotes a malformed header with its key."""
        cause = record.exc_info[0].__name__ if record.exc_info and record.exc_info[0] else record.msg
        self._log(f"a request failed ({cause}); not recorded")
        return False

    async def _send(self, request: Request, target: URL) -> aiohttp.ClientResponse:
        headers = [(name, value) for name, value in request.headers if name.lower() not in _NOT_SENT_ON]
        if self._key:
            headers = [pair for pair in headers if pair[0].lower() not in ("authorization", "x-api-key")]
            is_anthropic = request.path.endswith("/messages")
            headers.append(
                ("x-api-key", self._key) if is_anthropic else ("authorization", f"Bearer {self._key}")
            )
        path = self._url.raw_path.rstrip("/") + target.raw_path.removeprefix("/v1")
        query = "&".join(filter(None, [self._url.raw_query_string, target.raw_query_string]))
        url = URL(f"{self._url.origin()}{path}{'?' if query else ''}{query}", encoded=True)
        data = request.raw_body or None
        return await self._session.request(
            request.method, url, headers=headers, data=data, allow_redirects=False
        )


async def _copy(
    answered: aiohttp.ClientResponse, incoming: web.BaseRequest, take: Take
) -> web.StreamResponse:
    pairs = ((name.decode(), value.decode(errors="replace")) for name, value in answered.raw_headers)
    take.status, take.headers = (
        answered.status,
        [pair for pair in pairs if pair[0].lower() not in _NOT_RELAYED],
    )
    outgoing = web.StreamResponse(status=take.status, headers=take.headers)
    try:
        await outgoing.prepare(incoming)
        async for data in answered.content.iter_any():
            take.reached(len(take.body))
            take.body += data
            if len(take.body) > MAX_REPLY_BYTES:
                raise aiohttp.ClientPayloadError("the reply is too large to record")
            await outgoing.write(data)
    except (ConnectionResetError, asyncio.CancelledError):
        pass  # The client has what it wanted: Codex hangs up at `response.completed`.
    except aiohttp.ClientError:
        take.cut = {"at": "end", "how": "close"}
        if incoming.transport:
            incoming.transport.close()
    return outgoing


def _refusal(status: int, message: str) -> web.Response:
    return web.json_response(items.error(message), status=status)
