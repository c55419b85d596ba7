"""The listening socket, and the upstreams that share it."""

import asyncio
import socket
import threading
from collections.abc import Callable
from os import PathLike
from typing import Self, Unpack

from hopspec_mock.answer import Answer
from hopspec_mock.connection import Connection
from hopspec_mock.journal import Request
from hopspec_mock.upstream import CONTROL, Host, Settings, Upstream, check_name

_ACCEPT_PAUSE = 0.05
_WILDCARDS = {"0.0.0.0": "127.0.0.1", "": "127.0.0.1", "::": "::1"}


class MockServer(Host):
    """`async with` serves on the running loop, and `with` in a thread of its own.

    `control` turns on the HTTP control API under `/_mock/`.
    """

    def __init__(self, host: str = "127.0.0.1", port: int = 0, *, control: bool = False) -> None:
        self.host = host
        self.port = port
        self.control = control
        self.on_answer: Callable[[Request, Answer], None] | None = None
        self.upstreams: dict[str, Upstream] = {}
        self.connections: set[Connection] = set()
        self._nowhere = Upstream()
        self._nowhere.is_gone = True
        self._is_unused = True
        self._accepted = 0
        self._arriving: set[asyncio.Task[object]] = set()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._closed_port: socket.socket | None = None
        self._reopening: asyncio.TimerHandle | None = None

    @property
    def origin(self) -> str:
        return self._origin_at(self.port)

    def _origin_at(self, port: int) -> str:
        host = _WILDCARDS.get(self.host, self.host)
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    def upstream(self, name: str = "", **settings: Unpack[Settings]) -> Upstream:
        """The upstream under `/NAME/v1`, made if it is new, with these settings."""
        if name in self.upstreams:
            self.upstreams[name].configure(**settings)
        else:
            check_name(name)
            self.upstreams[name] = Upstream(name, self.origin, **settings)
            self._is_unused = False
        return self.upstreams[name]

    def remove(self, upstream: Upstream) -> None:
        """Stop serving an upstream, and reset its open replies."""
        if self.upstreams.get(upstream.name) is upstream:
            del self.upstreams[upstream.name]
        upstream.is_gone = True
        if any(connection.upstream is upstream for connection in self.connections.copy()):
            self._on_loop(lambda: self._close_connections(upstream))

    @property
    def stray(self) -> list[Request]:
        """The requests that matched no upstream."""
        return self._nowhere.requests

    def load(self, path: str | PathLike[str], *, timing: bool = True) -> None:
        """Apply a YAML or JSON script, which may hold several upstreams."""
        from hopspec_mock.scriptfile import read

        read(path).apply(self, timing=timing)

    @property
    def refused_url(self) -> str:
        """A base URL that refuses connections. Its port is held, so that nothing else can take it."""
        self._closed_port = self._closed_port or self._bind(0)
        return f"{self._origin_at(self._closed_port.getsockname()[1])}/v1"

    def refuse(self, seconds: float | None = None) -> None:
        """Close idle connections and refuse new ones, for a time or until `accept`."""

        def stop_listening() -> None:
            loop = asyncio.get_running_loop()
            self._stop_accepting()
            self._listener = self._bind(self.port)
            for connection in [each for each in self.connections if each.is_idle]:
                connection.close()
            self._reopening = None if seconds is None else loop.call_later(seconds, self._listen)

        self._on_loop(stop_listening)

    def accept(self) -> None:
        self._on_loop(self._listen)

    def route(self, request: Request) -> Upstream | None:
        """Whose request this is, with that prefix taken off its path. None stands for the control API."""
        name, _, rest = request.path[1:].partition("/")
        if name == "v1":
            return self.upstream() if self._is_unused else self.upstreams.get("", self._nowhere)
        if name and (upstream := self.upstreams.get(name)):
            request.path = f"/{rest}"
            return upstream
        return None if name == CONTROL and self.control else self._nowhere

    async def __aenter__(self) -> Self:
        self._open(asyncio.get_running_loop())
        self._listen()
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._stop_accepting()
        await asyncio.gather(*self._arriving, return_exceptions=True)
        self._close_connections(None)
        if self._closed_port:
            self._closed_port.close()
        while self.connections:
            await asyncio.sleep(0)
        self._loop = self._closed_port = None

    def __enter__(self) -> Self:
        loop = asyncio.new_event_loop()
        try:
            self._open(loop)
        except OSError:
            loop.close()
            raise
        self._listen()
        self._thread = threading.Thread(target=self._run, args=[loop], name="hopspec-mock", daemon=True)
        self._thread.start()
        return self

    def _run(self, loop: asyncio.AbstractEventLoop) -> None:
        loop.run_forever()
        loop.run_until_complete(self.__aexit__())
        loop.close()

    def __exit__(self, *exception: object) -> None:
        if self._loop:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()

    def _bind(self, port: int) -> socket.socket:
        bound = socket.socket(socket.AF_INET6 if ":" in self.host else socket.AF_INET)
        try:
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, bool(port))
            bound.bind((self.host, port))
        except OSError:
            bound.close()
            raise
        # Accepted sockets inherit this, which lets the port be bound again while they linger.
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
        bound.setblocking(False)
        return bound

    def _open(self, loop: asyncio.AbstractEventLoop) -> None:
        self._listener = self._bind(self.port)
        self._loop, self.port = loop, self._listener.getsockname()[1]
        self._buffer = memoryview(bytearray(256 << 10))  # Shared: each read is parsed before the next.
        for upstream in self.upstreams.values():
            upstream.origin = self.origin

    def _listen(self) -> None:
        assert self._loop
        self._listener.listen(1024)
        self._loop.add_reader(self._listener, self._accept)

    def _stop_accepting(self) -> None:
        if self._reopening:
            self._reopening.cancel()
        asyncio.get_running_loop().remove_reader(self._listener)
        self._listener.close()

    def _accept(self) -> None:
        try:
            accepted, _ = self._listener.accept()
        except (BlockingIOError, ConnectionAbortedError):
            return
        except OSError:  # No descriptor is free. The connection waits in the backlog until one is.
            asyncio.get_running_loop().remove_reader(self._listener)
            self._reopening = asyncio.get_running_loop().call_later(_ACCEPT_PAUSE, self._listen)
            return
        self._accepted += 1
        loop, connection = asyncio.get_running_loop(), Connection(self, self._accepted, self._buffer)
        task = loop.create_task(loop.connect_accepted_socket(lambda: connection, accepted))
        self._arriving.add(task)
        task.add_done_callback(self._arriving.discard)

    def _close_connections(self, upstream: Upstream | None) -> None:
        for connection in self.connections.copy():
            if upstream in (None, connection.upstream):
                connection.close()

    def _on_loop(self, work: Callable[[], None]) -> None:
        """Do `work` on the server's loop, and wait for it."""
        if self._loop is None:
            raise RuntimeError("the mock server is not running: use `with` or `async with`")
        if asyncio._get_running_loop() is self._loop:
            return work()

        async def on_loop() -> None:
            work()

        return asyncio.run_coroutine_threadsafe(on_loop(), self._loop).result()
