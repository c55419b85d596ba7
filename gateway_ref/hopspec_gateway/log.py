"""Structured logs: one JSON object a line on standard error."""

import asyncio
import logging
import sys
import time
import traceback
from contextlib import suppress

from hopspec_wire.jsontext import dumps

_pending: list[bytes] = []


def write(event: str, **fields: object) -> None:
    """Lines are gathered for a moment, so that a busy gateway does not pay for a write each."""
    if not _pending:
        asyncio.get_running_loop().call_later(0.05, flush)
    _pending.append(dumps({"event": event, "time": time.time(), **fields}))


def flush() -> None:
    lines = b"\n".join([*_pending, b""])
    _pending.clear()
    with suppress(OSError):  # A full disk or a closed pipe is no reason to stop serving.
        sys.stderr.write(lines.decode())
        sys.stderr.flush()


def crash(error: BaseException) -> None:
    """Where it happened, without the message, which could quote a request."""
    write("error", type=type(error).__name__, trace=traceback.format_tb(error.__traceback__))


class LibraryHandler(logging.Handler):
    """aiohttp quotes a malformed request in its exception, credentials and all."""

    def emit(self, record: logging.LogRecord) -> None:
        cause = record.exc_info[0].__name__ if record.exc_info and record.exc_info[0] else None
        message = record.getMessage().partition("\n")[0]  # asyncio adds the objects concerned below it.
        with suppress(RuntimeError):  # The event loop has closed.
            write("library", message=message, type=cause)
