"""Cuts the bytes of a connection into HTTP requests."""

from collections import deque

import httptools

from hopspec_mock.journal import RawHeaders, Request

_FRAMING = (b"content-length", b"transfer-encoding", b"connection")


class Reader:
    """`waiting` gets each whole request, and whether the connection may be used after it."""

    def __init__(self, connection: int) -> None:
        self.waiting: deque[tuple[Request, bool]] = deque()
        self._connection = connection
        self._parser = httptools.HttpRequestParser(self)
        self._target = b""
        self._headers: RawHeaders = []
        self._body: list[bytes] = []

    @property
    def has_body(self) -> bool:
        """Whether the body of the unfinished request has begun."""
        return bool(self._body)

    def header(self, name: bytes) -> bytes:
        """A header of the unfinished request in lower case, or nothing if it has not come."""
        pairs = zip(self._headers[::2], self._headers[1::2], strict=True)
        return next((value.lower() for given, value in pairs if given.lower() == name), b"")

    def feed(self, data: memoryview) -> None:
        """Raises `httptools.HttpParserError`."""
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            if self.waiting[-1][0].method not in ("GET", "CONNECT"):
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

    def on_body(self, body: bytes) -> None:
        self._body.append(body)

    def on_message_complete(self) -> None:
        parser = self._parser
        method, target = parser.get_method().decode(), self._target.decode("latin-1")
        request = Request(method, target, self._headers, b"".join(self._body), self._connection)
        request.version = parser.get_http_version()
        self.waiting.append((request, parser.should_keep_alive() and request.version == "1.1"))
        self._target, self._headers, self._body = b"", [], []
