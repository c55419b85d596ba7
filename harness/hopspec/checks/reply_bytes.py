"""The transparent profile's promise: the client gets the bytes that the upstream sent.

This module finds frames by itself, so that a fault in the shared SSE code cannot excuse a gateway.
"""

import json
import re
from collections.abc import Iterator

from hopspec.requirements import must, works
from hopspec.results import Violation
from hopspec.text import around, first_difference

BYTES_KEPT = must(
    "transparent/reply-unchanged",
    "A transparent gateway relays the reply's bytes unchanged. It may add keep-alives between frames, "
    "and close a cut stream with `response.failed`.",
    source="The declared profile",
    codex=works("Not affected by this change, but the declared profile is broken."),
    sdk=works("Not affected by this change, but the declared profile is broken."),
    fix='Relay the bytes as they arrive and parse only a copy, or declare `profile = "semantic"`.',
)

_FRAME = re.compile(rb"[\r\n]*+(?:[^\r\n]++(?>\r\n|\r|\n))++(?>\r\n|\r|\n)|.+", re.DOTALL)
_COMMENT = re.compile(rb":[^\r\n]*+(?>\r\n|\r|\n)")
_CLOSED = re.compile(rb"(?>\r\n|\r|\n){2}\Z")
KEEP_ALIVE = re.compile(r"keep.?alive|heart.?beat|(?<![a-z])ping|no.?op", re.IGNORECASE)


def whole_frames(stream: bytes) -> bytes:
    """The stream up to the end of its last whole frame."""
    last = _FRAME.findall(stream)[-1:]
    return stream if not last or _CLOSED.search(last[0][-4:]) else stream[: -len(last[0])]


def check_body(sent: bytes, received: bytes, *, whole: bool) -> Violation | None:
    """A reply that is no stream. Unless `whole`, the client may have only its start."""
    if received == sent or (not whole and sent.startswith(received)):
        return None
    offset = first_difference(sent, received)
    return _violation(sent, offset, received, offset)


def check_frames(sent: bytes, received: bytes, *, whole: bool) -> Violation | None:
    """A stream. Unless `whole`, the client may have only its start, and then a closing failure."""
    if received == sent:
        return None
    theirs = ours = 0
    for frame in _pieces(sent):
        while not received.startswith(frame, ours) and (added := _keep_alive(received, ours)):
            ours += added
        if not received.startswith(frame, ours):
            break
        theirs, ours = theirs + len(frame), ours + len(frame)
    common = first_difference(sent[theirs:], received[ours:])
    rests = [received[ours:], received[ours + common :]]
    if (theirs == len(sent) or not whole) and any(_is_ending(rest, whole) for rest in rests):
        return None
    return _violation(sent, theirs + common, received, ours + common)


def _pieces(stream: bytes) -> Iterator[bytes]:
    """What must arrive unbroken. A frame is whole at its last CR, so a keep-alive may come before the LF."""
    for frame in _FRAME.findall(stream):
        yield from (frame[:-1], b"\n") if frame.endswith(b"\n\r\n") else (frame,)


def _keep_alive(received: bytes, offset: int) -> int:
    """The length of the keep-alive that starts here, if one does."""
    if received.startswith((b"\n", b"\r"), offset):
        return 1
    if comment := _COMMENT.match(received, offset):
        return len(comment[0])
    frame = _FRAME.match(received, offset)
    return len(frame[0]) if frame and _is_keep_alive(_type(frame[0])) else 0


def _is_keep_alive(kind: str) -> bool:
    return kind in ("", "response.in_progress") or KEEP_ALIVE.search(kind) is not None


def _is_ending(rest: bytes, whole: bool) -> bool:
    closing = () if whole else ("error", "response.failed", "[DONE]")
    return all(kind in closing or _is_keep_alive(kind) for kind in map(_type, _FRAME.findall(rest)))


def _type(frame: bytes) -> str:
    """A frame's event type; empty for comments alone, and "?" for anything unreadable."""
    lines = [line for line in frame.splitlines() if line and not line.startswith(b":")]
    data = b"\n".join(line[5:] for line in lines if line.startswith(b"data:")).strip()
    if not lines or data == b"[DONE]":
        return data.decode()
    names = [line[6:].strip().decode("latin-1") for line in lines if line.startswith(b"event:")]
    try:
        event = json.loads(data)
        return str(event.get("type") or ("error" if "error" in event else "".join(names)) or "?")
    except (ValueError, AttributeError, RecursionError):
        return "?"


def _violation(sent: bytes, theirs: int, received: bytes, ours: int) -> Violation:
    before = min(theirs, ours, 40)
    return Violation.of(
        BYTES_KEPT,
        f"The reply differs from the upstream's at byte {ours}.",
        where=f"byte {ours}",
        line=received.count(b"\n", 0, ours) + 1,
        expected=around(sent, theirs, before) or "(nothing)",
        actual=around(received, ours, before) or "(nothing)",
    )
