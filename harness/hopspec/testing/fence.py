"""Stops the web requests that respx cannot see: those of aiohttp, requests, urllib and WebSocket clients."""

import socket
from collections.abc import Callable
from typing import Any

import pytest

_WEB_PORTS = ("80", "443", "http", "https")  # A test's database, on another port, stays within reach.
_LOCAL = (None, "", "localhost", "127.0.0.1", "::1", "0.0.0.0", "::")


def fence_in(monkeypatch: pytest.MonkeyPatch, note: Callable[[Exception], None]) -> None:
    """Refuse to look up a web host. `note` hears of it, since a client may swallow the error."""
    look_up = socket.getaddrinfo

    def fenced(host: str | bytes | None, port: Any, *rest: Any, **options: Any) -> Any:
        name = host.decode() if isinstance(host, bytes) else host
        if name in _LOCAL or str(port) not in _WEB_PORTS:
            return look_up(host, port, *rest, **options)
        message = f"a connection to {name}:{port} was stopped: `respx_upstream` serves only httpx and httpx2"
        note(ConnectionRefusedError(message))
        raise ConnectionRefusedError(message)

    monkeypatch.setattr(socket, "getaddrinfo", fenced)
    monkeypatch.setenv("no_proxy", "*")  # A proxy would look the name up on the client's behalf.
