"""Puts a saved reply through the stream checks: a bare body, or one as `curl -i` saves it."""

import io
import os
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from hopspec.checks.stream import StreamCheck, check_response
from hopspec.errors import UsageError
from hopspec.results import Violation
from hopspec.text import Redactor, one_line
from hopspec_wire.codings import CodingError, Decompressor
from hopspec_wire.jsontext import Json, loads
from hopspec_wire.sse import BOM

MAX_FRAME = 256 * 2**20
_MAX_HEAD = 2**18
_CHUNK = 2**16
_HEAD = re.compile(rb"HTTP/\d(?:\.\d)? (\d{3})[^\n]*\n(?:[^\r\n][^\n]*\n)*\r?\n")
_CHUNK_SIZE = re.compile(rb"[0-9a-fA-F]{1,8}(?:;[^\r\n]*)?\r\n")
_CHUNKED = re.compile(rb"^transfer-encoding:.*chunked", re.IGNORECASE | re.MULTILINE)
_LABELLED_STREAM = re.compile(rb"^content-type:\s*text/event-stream", re.IGNORECASE | re.MULTILINE)
# Each begins with a literal, which is searched for many times faster than a choice or a look-behind.
_KEY_SHAPES = (
    re.compile(rb"(sk-(?<![A-Za-z]sk-)[\w-]{16,1000})"),
    re.compile(rb"Bearer ([\w.~+/=-]{16,1000})"),
)
_MAX_KEYS = 100
_MAGIC = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}


def lint(
    source: bytes | str | os.PathLike[str] | BinaryIO, *, finished: bool = True, excluded: bool = False
) -> list[Violation]:
    """The violations in a saved reply, given as its bytes, a path, or a file open in binary mode.

    Each violation's `line` is a line of the file. `finished=False` allows a stream that was cut
    short, and `excluded=True` what Codex's exclude headers let a server leave out. Raises
    `UsageError` for what cannot be judged, such as a missing file or an HTTP error.
    """
    if isinstance(source, bytes):
        return _lint(io.BytesIO(source), finished, excluded)
    try:
        if not isinstance(source, str | os.PathLike):
            return _lint(source, finished, excluded)
        with Path(source).open("rb") as file:
            return _lint(file, finished, excluded)
    except OSError as error:
        raise UsageError(f"the file cannot be read: {error.strerror}") from None


def _lint(file: BinaryIO, finished: bool, excluded: bool) -> list[Violation]:
    start, rest = _plain(iter(lambda: file.read(_CHUNK), b""))
    if not start.strip():
        raise UsageError("the file is empty")
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise UsageError("the file is in UTF-16, so these are not the bytes that were sent: use `curl -o`")
    head, status, start = _split_head(start)
    if _CHUNKED.search(head) and _CHUNK_SIZE.match(start):
        raise UsageError("the body still has its chunked transfer coding: save it without curl's `--raw`")
    start, rest = _plain(chain([start], rest))
    keys: set[str] = set()
    chunks = _noting_keys(chain([start], rest), keys)
    if refusal := _not_a_success(status, start):
        text = next(chunks).strip().decode(errors="backslashreplace")
        raise UsageError(f"{refusal}: {one_line(Redactor(keys).text(text))}")
    if start.removeprefix(BOM).lstrip().startswith((b"{", b"[")) and not _LABELLED_STREAM.search(head):
        violations = _whole(chunks, excluded)
    else:
        violations = _stream(chunks, finished, excluded)
    for violation in violations:
        violation.line = (violation.line or 1) + head.count(b"\n")
    return list(map(Redactor(keys).struct, violations)) if keys else violations


def _not_a_success(status: int | None, body: bytes) -> str | None:
    """An error body is a fault only under a 2xx status, so without a head it cannot be judged."""
    if status is not None:
        return None if 200 <= status < 300 else f"the file holds an HTTP {status} reply, not a response"
    document = _object_in(body)
    if document.keys() & {"error", "detail", "message"} and not document.keys() & {"id", "output"}:
        return "the file holds an error, not a response (`curl -i` would save its status)"
    return None


def _object_in(body: bytes) -> Json:
    try:
        return document if isinstance(document := loads(body.removeprefix(BOM)), dict) else {}
    except ValueError:
        return {}


def _noting_keys(chunks: Iterator[bytes], keys: set[str]) -> Iterator[bytes]:
    """No key is given to `lint`, so whatever has the shape of one is kept out of its findings."""
    tail = b""
    for chunk in chunks:
        text = tail + chunk
        for key in (key for shape in _KEY_SHAPES for key in shape.findall(text)):
            if len(keys) < _MAX_KEYS:
                keys.add(key.decode())
        tail = text[-1024:]
        yield chunk


def _plain(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """The start and the rest, decompressed if need be. After `curl --compressed` the header is untrue."""
    start = _gather(chunks)
    for magic, coding in _MAGIC.items():
        if start.startswith(magic):
            plain = _decompressed(chain([start], chunks), coding)
            return _gather(plain), plain
    return start, chunks


def _gather(chunks: Iterator[bytes]) -> bytes:
    start = b""
    while len(start) < _MAX_HEAD and (chunk := next(chunks, None)) is not None:
        start += chunk
    return start


def _split_head(start: bytes) -> tuple[bytes, int | None, bytes]:
    """curl saves the head of each `100 Continue`, proxy tunnel and redirect before the real one."""
    end, status = 0, None
    if start.startswith(BOM + b"HTTP/"):  # An editor's mark: the server did not send it.
        end = len(BOM)
    while found := _HEAD.match(start, end):
        end, status = found.end(), int(found[1])
    if start.startswith(b"HTTP/", end):
        raise UsageError("the HTTP head does not end in a blank line")
    return start[:end], status, start[end:]


def _decompressed(chunks: Iterator[bytes], coding: str) -> Iterator[bytes]:
    """In small steps, since a stream compresses to a hundredth of its size."""
    decompressor = Decompressor(coding, MAX_FRAME)
    try:
        for chunk in chunks:
            pieces = (chunk[at : at + 4096] for at in range(0, len(chunk), 4096))
            yield from filter(None, map(decompressor.feed, pieces))
    except CodingError as error:
        raise UsageError(str(error)) from None


def _stream(chunks: Iterator[bytes], finished: bool, excluded: bool) -> list[Violation]:
    check = StreamCheck(excluded=excluded)
    for chunk in chunks:
        check.feed(chunk)
        _bound(check.held)
    return check.finish(finished=finished)


def _whole(chunks: Iterator[bytes], excluded: bool) -> list[Violation]:
    body = bytearray()
    for chunk in chunks:
        body += chunk
        _bound(len(body))
    return check_response(bytes(body), excluded=excluded)


def _bound(size: int) -> None:
    if size > MAX_FRAME:
        raise UsageError(f"an event or a response is larger than {MAX_FRAME >> 20} MiB")
