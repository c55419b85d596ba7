"""Lays an answer out as writes and faults."""

import re
from collections.abc import Iterator
from itertools import accumulate, repeat
from typing import NamedTuple

import msgspec

from hopspec_mock.answer import EVENT_STREAM, JSON, Answer
from hopspec_mock.frames import offset_of
from hopspec_mock.journal import Request
from hopspec_mock.reply import Action, Reply, Split
from hopspec_wire.codings import Compressor

MAX_WRITE = 256 << 10
BEFORE_HEADERS, IN_HEADERS = -2, -1
LAST_CHUNK = b"0\r\n\r\n"
_HEAD_OFFSETS: dict[object, int] = {"before-headers": BEFORE_HEADERS, "in-headers": IN_HEADERS}
_LEAD_BYTE = re.compile(rb"[\xc2-\xf4]")

Pairs = list[tuple[str, str]]
Timeline = list[tuple[int, Action]]


class Write(msgspec.Struct, gc=False):
    wire: bytes
    plain: bytes = b""  # The body bytes that it carries.
    head: tuple[int, bytes] | None = None  # The status and the whole head, if it completes them.


Steps = list[Write | Action]


def timeline(answer: Answer) -> Timeline:
    """The reply's actions by body offset, up to its first cut."""
    reply, size = answer.reply, len(answer.body)
    placed = [
        (_HEAD_OFFSETS.get(action.at) or offset_of(action.at, answer.frames, size), action)
        for action in reply.actions
    ]
    if reply.interval is not None:
        ends = accumulate(map(len, answer.frames[:-1])) if answer.frames else [size // 2]
        placed += zip(ends, repeat(Action(0, seconds=reply.interval)))
    for split in reply.splits:
        placed += [(offset, Action(0, seconds=split.pause)) for offset in _split_offsets(split, answer.body)]
    placed.sort(key=lambda each: each[0])
    cuts = (n for n, (_, action) in enumerate(placed, 1) if action.cut)
    return placed[: next(cuts, None)]


def _split_offsets(split: Split, body: bytes) -> list[int]:
    offsets = [offset if offset >= 0 else len(body) + offset for offset in split.offsets]
    if split.every:
        offsets += range(split.every, len(body), split.every)
    if split.character:
        offsets += (lead.end() for lead in _LEAD_BYTE.finditer(body))
    return [offset for offset in offsets if 0 < offset < len(body)]


def interleave(body: bytes, actions: Timeline) -> Iterator[bytes | Action]:
    """The body in pieces with the actions between them. Nothing follows a cut."""
    start = 0
    for offset, action in [*actions, (len(body), None)]:
        for begin in range(start, offset, MAX_WRITE):
            yield body[begin : min(begin + MAX_WRITE, offset)]
        start = max(start, offset)
        if action:
            yield action
            if action.cut:
                return


def headers_of(answer: Answer, length: int | None) -> Pairs:
    """`length` is None for a chunked body."""
    headers = [
        ("content-type", answer.content_type),
        ("x-request-id", answer.request_id),
        ("transfer-encoding", "chunked") if length is None else ("content-length", str(length)),
    ]
    reply = answer.reply
    if coding := reply.claimed_encoding or answer.encoding:
        headers.append(("content-encoding", coding))
    if not reply.headers:
        return headers
    named = {name.lower() for name, _ in reply.headers}
    if named & {"content-length", "transfer-encoding"}:
        del headers[2]
    kept = [(name, value) for name, value in headers if name not in named]
    return kept + [(name, value) for name, value in reply.headers if value is not None]


def head_of(status: int, headers: Pairs) -> bytes:
    lines = "\r\n".join(map(": ".join, headers))
    return f"HTTP/1.1 {status} {'OK' if status == 200 else _reason(status)}\r\n{lines}\r\n\r\n".encode()


def _reason(status: int) -> str:
    from http import HTTPStatus  # Slow to import, and most tests never need it.

    try:
        return HTTPStatus(status).phrase
    except ValueError:
        return "Unknown"


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data) if data else b""


def _head_template(content_type: str) -> bytes:
    blank = Answer(Reply(), "%b", content_type, b"")
    return head_of(200, headers_of(blank, None if blank.is_stream else 0)).replace(
        b"length: 0", b"length: %d"
    )


_STREAM_HEAD, _JSON_HEAD = map(_head_template, (EVENT_STREAM, JSON))


def in_one_write(answer: Answer) -> tuple[bytes, bytes]:
    """The head and all the bytes of a reply that has no fault, coding, status or headers of its own."""
    body, request_id = answer.body, answer.request_id.encode()
    if answer.content_type is JSON:
        head = _JSON_HEAD % (request_id, len(body))
        return head, head + body
    head = _STREAM_HEAD % request_id
    return head, b"".join((head, chunk(body), LAST_CHUNK))


class Layout(NamedTuple):
    steps: Steps
    keeps_alive: bool
    resets: str | None = None


def lay_out(answer: Answer, request: Request, *, on_socket: bool = True) -> Layout:
    """An HTTP reply. Off a socket the head has no bytes and the body no chunk framing."""
    reply, actions = answer.reply, timeline(answer)
    body = _coded(answer, [each for each in actions if each[0] >= 0])
    whole = _coded(answer, []) if actions and actions[-1][1].cut else body
    length = sum(len(step.wire) for step in whole if isinstance(step, Write))
    # With a length, the peer could not tell that the end is early or still to come.
    open_ended = any(action.at == "end" or action.cut == "end" for action in reply.actions)
    chunked = (answer.is_stream or open_ended) and not reply.length_error
    headers = headers_of(answer, None if chunked else max(length + reply.length_error, 0))
    if request.version != "1.1":  # HTTP/1.0 has no chunks: a body with no length ends with the connection.
        headers = [(name, value) for name, value in headers if name != "transfer-encoding"]
    declared = {name.lower(): value for name, value in headers}
    chunked = "transfer-encoding" in declared
    if request.method == "HEAD" or reply.status in (204, 304):
        body = []
    elif chunked and on_socket:
        body = _chunked(body)
    whole_head = head_of(reply.status, headers)
    head = whole_head if on_socket else b""
    steps: Steps = [action for offset, action in actions if offset == BEFORE_HEADERS]
    if inside := [action for offset, action in actions if offset == IN_HEADERS]:
        steps += [Write(head[: len(head) // 2]), *inside]
        head = head[len(head) // 2 :]
    steps += [Write(head, head=(reply.status, whole_head)), *body]
    delimited = chunked or declared.get("content-length") == str(length)
    return Layout(
        joined(steps), delimited and declared.get("connection", "").lower() != "close", reply.resets
    )


def _coded(answer: Answer, actions: Timeline) -> Steps:
    compressor = Compressor(answer.encoding or "identity")
    steps: Steps = [
        Write(compressor.feed(part), part) if isinstance(part, bytes) else part
        for part in interleave(answer.body, actions)
    ]
    return _closed(steps, compressor.finish())


def _chunked(body: Steps) -> Steps:
    steps = [Write(chunk(step.wire), step.plain) if isinstance(step, Write) else step for step in body]
    return _closed(steps, LAST_CHUNK)


def _closed(steps: Steps, ending: bytes) -> Steps:
    """With the bytes that end a body, unless it is broken off."""
    if not steps or isinstance(last := steps[-1], Write) or not last.cut:
        return [*steps, Write(ending)]
    return [*steps[:-1], Write(ending), last] if last.cut == "end" else steps


def joined(steps: Steps) -> Steps:
    """Bytes that are due together go in one write."""
    joined: Steps = []
    for step in steps:
        last = joined[-1] if joined else None
        if (
            isinstance(step, Write)
            and isinstance(last, Write)
            and len(last.plain) + len(step.plain) <= MAX_WRITE
        ):
            joined[-1] = Write(last.wire + step.wire, last.plain + step.plain, last.head or step.head)
        else:
            joined.append(step)
    return joined
