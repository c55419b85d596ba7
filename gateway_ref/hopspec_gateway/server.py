"""Listens, hands each request to its route, and drains on a signal."""

import asyncio
import logging
import re
import resource
import signal
from collections import Counter
from contextlib import suppress

from aiohttp import web
from multidict import CIMultiDict

from hopspec_gateway import log
from hopspec_gateway.clients import http, models, websocket
from hopspec_gateway.clients.transcript import Transcripts
from hopspec_gateway.config import Config
from hopspec_gateway.errors import Refusal, internal_error, ledger_unavailable, shutting_down
from hopspec_gateway.exchange import refuse
from hopspec_gateway.gateway import Gateway
from hopspec_gateway.ledger import label
from hopspec_gateway.protocols.anthropic import Anthropic
from hopspec_gateway.protocols.base import Meter
from hopspec_gateway.protocols.chat import Chat
from hopspec_gateway.protocols.responses import Responses
from hopspec_wire.jsontext import Json, dumps

ENDPOINTS: dict[str, type[Meter]] = {
    "responses": Responses,
    "responses/compact": Responses,
    "alpha/search": Responses,
    "chat/completions": Chat,
    "messages": Anthropic,
}


class _Listener(web.Server):
    def __call__(self) -> web.RequestHandler:
        return _Connection(
            self,
            loop=asyncio.get_running_loop(),
            auto_decompress=False,
            access_log=None,  # type: ignore[arg-type]
            max_line_size=1 << 16,
            max_field_size=1 << 16,
        )


class _Connection(web.RequestHandler):
    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        """aiohttp's own answer to a malformed request quotes the line, which may hold a key."""
        cause = re.match(r"[\w -]*", message or "")
        refusal = Refusal(status, "invalid_http", f"The request is not valid HTTP. {cause and cause[0]}.")
        body = dumps((refusal if status < 500 else internal_error()).body())
        response = super().handle_error(request, status, exc)
        assert isinstance(response, web.Response)
        response.body, response.content_type = body, "application/json"
        return response


class Server:
    def __init__(self, config: Config) -> None:
        self._address = config.address
        self.gateway = Gateway(config)
        self._transcripts = Transcripts(config.max_body_bytes)
        self.requests: set[asyncio.Task[object]] = set()

    async def start(self) -> int:
        """Listen, and return the port."""
        # With this, a client that leaves takes its upstream request with it.
        server = _Listener(self._handle, handler_cancellation=True)
        self._runner = web.ServerRunner(server, shutdown_timeout=1)
        await self._runner.setup()
        await self.gateway.start()
        self._site = web.TCPSite(self._runner, *self._address, backlog=4096)
        try:
            await self._site.start()
        except OSError as error:
            await self.gateway.stop()
            raise ValueError(
                f"`listen`: cannot listen on {self.gateway.config.listen}: {error.strerror}"
            ) from None
        port: int = self._runner.addresses[0][1]
        return port

    async def stop(self) -> None:
        """Take no new requests, and give those under way `drain_seconds` to finish."""
        await self._site.stop()
        self.gateway.draining.set()
        if self.requests:
            await asyncio.wait(self.requests, timeout=self.gateway.config.drain_seconds)
        self.cut_off()
        await self._runner.cleanup()
        await self.gateway.stop()

    def cut_off(self) -> None:
        """End each running request in an error, and book it."""
        if not self.gateway.out_of_time:
            self.gateway.out_of_time = True
            for request in self.requests:
                request.cancel()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        endpoint = request.path.removeprefix("/v1").strip("/")
        protocol = ENDPOINTS.get(endpoint, Responses)
        sink = http.HttpSink(request, protocol)
        task = asyncio.current_task()
        assert task
        self.requests.add(task)
        try:
            if self.gateway.draining.is_set():
                raise shutting_down()
            if request.method == "GET" and endpoint == "responses" and "upgrade" in request.headers:
                return await websocket.Connection(self.gateway, self._transcripts, request).serve()
            if request.method == "POST" and endpoint in ENDPOINTS:
                await http.serve(self.gateway, request, endpoint, sink, protocol)
            else:
                body = dumps(self._look_up(request, endpoint))
                await sink.whole(200, CIMultiDict({"Content-Type": "application/json"}), body)
        except Refusal as refusal:
            if self.gateway.config.log_requests:
                log.write("refused", status=refusal.status, error=refusal.code, peer=request.remote)
            await refuse(sink, refusal)
        except ConnectionError:  # The client has gone.
            return web.Response(status=499)
        finally:
            self.requests.discard(task)
        return sink.response

    def _look_up(self, request: web.BaseRequest, endpoint: str) -> Json:
        if request.method in ("GET", "HEAD"):
            if endpoint == "health":
                if self.gateway.store.failing_since:
                    raise ledger_unavailable()
                states = Counter(route.breaker.state for route in self.gateway.routes.values())
                return {"status": "ok", "breakers": states}
            if endpoint == "models":
                return models.listing(self.gateway, request)
            if endpoint.startswith("models/"):
                return models.entry(self.gateway, request, endpoint.removeprefix("models/"))
        if endpoint in ENDPOINTS:
            raise Refusal(405, "method_not_allowed", "Use POST.", headers={"Allow": "POST"})
        raise Refusal(404, "unknown_url", f"There is no route {request.method} {label(request.path)}.")


def _make_room() -> None:
    # Each stream takes two descriptors, and the usual soft limit is 1024.
    with suppress(ValueError, OSError):
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    # glibc maps and unmaps every block larger than the largest yet freed. Freeing this one spares each large
    # request its page faults, a quarter of its cost.
    bytes(16 << 20)


async def serve(config: Config) -> None:
    """Serve until SIGTERM or SIGINT, and drain until a second one. Raises ValueError if it cannot start."""
    _make_room()
    stopping = asyncio.Event()
    server = Server(config)

    def on_signal() -> None:
        if stopping.is_set():
            server.cut_off()
        stopping.set()

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, on_signal)
    log.write("listening", host=config.address[0], port=await server.start())
    log.flush()
    logging.basicConfig(handlers=[log.LibraryHandler()])
    await stopping.wait()
    log.write("draining")
    log.flush()
    await server.stop()
    log.write("stopped")
    log.flush()
