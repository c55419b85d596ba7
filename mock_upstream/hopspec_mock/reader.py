"""Cuts the bytes of a connection into HTTP requests."""

from collections import deque
from collections.abc import Callable

import httptools

from hopspec_mock.journal import RawHeaders, Request

_FRAMING = (b"content-length", b"transfer-encoding", b"connection")


class Reader:
    """`waiting` gets each whole request, and whether the connection may be used after it."""

    def __init__(self, connection: int, go_on: Callable[[], None]) -> None:
        """`go_on` is called when a peer waits for leave to send its body."""
        self.waiting: deque[tuple[Request, bool]] = deque()
        self._connection, self._go_on = connection, go_on
        self._parser = httptools.HttpRequestParser(self)
        self._target = b""
        self._headers: RawHeaders = []
        self._body: list[bytes] = []

    def feed(self, data: memoryview) -> None:
        """Raises `httptools.HttpParserError`."""
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            if self.waiting[-1][0].method != "GET":
                self._decline_upgrade(self.waiting.pop()[0])
                self.feed(data[upgrade.args[0] :])

    def _decline_upgrade(self, request: Request) -> None:
        """Java and curl offer h2c on a POST. The parser stops there, so a new one is led up to the body."""
        pairs = zip(request.raw_headers[::2], request.raw_headers[1::2], strict=True)
        framing = b"".join(b"%b: %b\r\n" % pair for pair in pairs if pair[0].lower() in _FRAMING)
        self._parser = httptools.HttpRequestParser(self)
        head = f"{request.method} {request.target} HTTP/1.1\r\n".encode("latin-1")
        self._parser.feed_data(head + framing + b"\r\n")
        if self._target:  # The body is still to come.
            self._headers = request.raw_headers
        else:
            self.waiting[-1] = request, self.waiting[-1][1]

    def on_url(self, url: bytes) -> None:
        self._target += url

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers += (name, value)
        if value == b"100-continue":
            self._go_on()

    def on_body(self, body: bytes) -> None:
        self._body.append(body)

    def on_message_complete(self) -> None:
        method, target = self._parser.get_method().decode(), self._target.decode("latin-1")
        request = Request(method, target, self._headers, b"".join(self._body), self._connection)
        self.waiting.append((request, self._parser.should_keep_alive()))
        self._target, self._headers, self._body = b"", [], []
