"""The same scripts with no socket, through respx: for httpx and httpx2 clients, under any host name."""

import asyncio
import contextlib
import importlib
import importlib.util
import math
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Iterator
from types import ModuleType
from typing import Self, Unpack

import httpx
import respx
from respx.models import AllMockedAssertionError

from hopspec_mock.delivery import Steps, Write
from hopspec_mock.journal import Request
from hopspec_mock.reply import Action
from hopspec_mock.simulator.vendor import MODELS, SCRIPTED_BY_DEFAULT
from hopspec_mock.upstream import Host, Settings, Upstream
from hopspec_mock.waiting import Gate

ANY_HOST = "upstream.invalid"


class RespxMock(Host):
    """While it is entered, no httpx or httpx2 request leaves the process.

    `router` is an ordinary respx router, asked first, for the calls that are not to a model.
    """

    def __init__(self) -> None:
        self.upstreams: dict[str, Upstream] = {}
        self.router = respx.MockRouter(assert_all_called=False)
        self._refusing_until = 0.0
        self._lock = threading.Lock()

    def upstream(self, host: str = "", **settings: Unpack[Settings]) -> Upstream:
        """The upstream for one host name. The default one answers for every other host."""
        host = host.lower()
        if host not in self.upstreams:
            self.upstreams[host] = Upstream("", f"https://{host or ANY_HOST}", seed=host)
        self.upstreams[host].configure(**settings)
        return self.upstreams[host]

    def refuse(self, seconds: float | None = None) -> None:
        """Refuse connections, for a time or until `accept`."""
        self._refusing_until = math.inf if seconds is None else time.monotonic() + seconds

    def accept(self) -> None:
        self._refusing_until = 0

    def __enter__(self) -> Self:
        cores = ["httpcore"]
        if importlib.util.find_spec("httpcore2"):  # The openai SDK's; plain respx lets its requests out.
            importlib.import_module("pytest_httpx2")
            cores.append("httpcore2")
        self._hooks = contextlib.ExitStack()
        for core in cores:
            self._hooks.enter_context(_Hook(self, core))
        return self

    def __exit__(self, *exception: object) -> None:
        self._hooks.close()

    def exchange(self, sent: httpx.Request, core: ModuleType) -> "_Exchange":
        if time.monotonic() < self._refusing_until:
            raise core.ConnectError("Connection refused")
        headers = [part for pair in sent.headers.raw for part in pair]
        request = Request(sent.method, sent.url.raw_path.decode(), headers, sent.content)
        # Vendors put the routes under any prefix: /v1, /api/v1, /openai, or none.
        routes = (
            path for path in (*SCRIPTED_BY_DEFAULT, MODELS) if request.path.endswith(path[len("/v1") :])
        )
        request.path = next(routes, "".join(request.path.rpartition("/v1/")[1:]))
        with self._lock:
            upstream = self.upstreams.get(sent.url.host) or self.upstream()
            steps = upstream.lay_out(upstream.answer(request), request, on_socket=False).steps
        return _Exchange(request, steps, core, sent.extensions.get("timeout", {}).get("read"))


class _Hook(respx.MockRouter):
    def __init__(self, mock: RespxMock, core: str) -> None:
        super().__init__(using=core, assert_all_called=False)
        self._mock, self._core = mock, importlib.import_module(core)

    def handler(self, request: httpx.Request) -> httpx.Response:
        with contextlib.suppress(AllMockedAssertionError):
            return self._mock.router.handler(request)
        exchange = self._mock.exchange(request, self._core)
        while action := exchange.action_before_head():
            exchange.hold(action)
        return exchange.response()

    async def async_handler(self, request: httpx.Request) -> httpx.Response:
        with contextlib.suppress(AllMockedAssertionError):
            return await self._mock.router.async_handler(request)
        exchange = self._mock.exchange(request, self._core)
        while action := exchange.action_before_head():
            await exchange.ahold(action)
        return exchange.response()


class _Exchange(httpx.SyncByteStream, httpx.AsyncByteStream):
    """Plays a reply's steps as the client reads, and raises what the client's own transport would."""

    def __init__(self, request: Request, steps: Steps, core: ModuleType, timeout: float | None) -> None:
        self._request, self._steps, self._core, self._timeout = request, deque(steps), core, timeout
        self._owed: int | None = None  # What is left of a declared length.

    def action_before_head(self) -> Action | None:
        while isinstance(step := self._steps[0], Action) or not step.head:
            self._steps.popleft()
            if isinstance(step, Action):
                return step
        self._request.sent.status, self._request.sent.head = step.head
        return None

    def response(self) -> httpx.Response:
        sent = self._request.sent
        response = httpx.Response(sent.status or 0, headers=sent.headers, stream=self)
        if (length := response.headers.get("content-length", "")).isdecimal():
            self._owed = int(length)
        return response

    def _rest(self) -> Iterator[bytes | Action]:
        for step in self._steps:
            yield self._taken(step) if isinstance(step, Write) else step
        self._request.finish("complete")
        if self._owed and self._request.method != "HEAD":
            raise self._core.RemoteProtocolError(
                "peer closed connection without sending complete message body"
            )

    def _taken(self, write: Write) -> bytes:
        self._request.sent.pieces.append(write.plain)
        self._request.sent.taken += len(write.wire)
        data = write.wire[: self._owed]
        if self._owed:
            self._owed -= len(data)
        return data

    def __iter__(self) -> Iterator[bytes]:
        for step in self._rest():
            if isinstance(step, Action):
                self.hold(step)
            elif step:
                yield step

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for step in self._rest():
            if isinstance(step, Action):
                await self.ahold(step)
            elif step:
                yield step

    def hold(self, action: Action) -> None:
        if action.cut:
            self._cut(action)
        elif action.seconds is not None and action.seconds <= (self._timeout or math.inf):
            time.sleep(action.seconds)
        elif not (action.gate or Gate()).block(self._timeout):
            raise self._timed_out()

    async def ahold(self, action: Action) -> None:
        if action.cut:
            return self._cut(action)
        try:
            await asyncio.wait_for(action.delay(), self._timeout)
        except TimeoutError:
            raise self._timed_out() from None
        except asyncio.CancelledError:
            self.close()
            raise

    def _cut(self, action: Action) -> None:
        self._request.finish(action.cut or "end")
        if action.cut == "reset":
            raise self._core.ReadError("Connection reset by peer")
        if action.cut == "close":
            raise self._core.RemoteProtocolError("peer closed connection before the reply was complete")

    def _timed_out(self) -> Exception:
        self.close()
        error: Exception = self._core.ReadTimeout("timed out")
        return error

    def close(self) -> None:
        self._request.finish("hung-up")

    async def aclose(self) -> None:
        self.close()
