"""A script's changes to a list of events, their framing, and positions among the frames."""

import copy
import json
from collections.abc import Sequence
from itertools import accumulate

from hopspec_mock.reply import Byte, Drop, Event, Framing, Insert, Inside, Position, Reply, ScriptError
from hopspec_wire import sse
from hopspec_wire.jsontext import dumps, loads


def type_of(event: Event) -> object:
    if isinstance(event, bytes):
        frame = sse.parse(event)
        try:
            return loads(frame.data or event)["type"]
        except (ValueError, LookupError, TypeError):
            return (frame.event or frame.data or b"").decode(errors="replace")
    return event.get("type")


def count_before(at: int | str, events: Sequence[Event]) -> int:
    """How many events come before a position."""
    if isinstance(at, int):
        if abs(at) > len(events):
            raise ScriptError(f"there is no event {at}: the stream has {len(events)}")
        return at if at >= 0 else len(events) + at
    if at in ("after-headers", "end"):
        return len(events) if at == "end" else 0
    for number, event in enumerate(events, 1):
        if type_of(event) == at:
            return number
    types = ", ".join(dict.fromkeys(str(type_of(event)) for event in events))
    raise ScriptError(f"there is no `{at}` event: the stream has {types}")


def _index(event: int | str, events: Sequence[Event]) -> int:
    """Where one event is. -1 is the last."""
    before = count_before(event, events)
    if event == 0:
        raise ScriptError("events are numbered from 1")
    return before if isinstance(event, int) and event < 0 else before - 1


def offset_of(at: Position, frames: Sequence[bytes] | None, size: int) -> int:
    """A position as a count of body bytes. `frames` is None for a body that is not a stream."""
    if isinstance(at, Byte):
        return min(at.offset, size) if at.offset >= 0 else max(size + at.offset, 0)
    if at in ("after-headers", "end"):
        return size if at == "end" else 0
    if frames is None:
        return size // 2
    if isinstance(at, Inside):
        index = _index(at.event, frames)
        return sum(map(len, frames[:index])) + len(frames[index]) // 2
    return sum(map(len, frames[: count_before(at, frames)]))


def edited(events: Sequence[Event], reply: Reply) -> list[Event]:
    result = list(events)
    for edit in reply.edits:
        if isinstance(edit, Drop):
            index = _index(edit.event, result)
            kept = (each for n, each in enumerate(result) if n != index and type_of(each) != edit.event)
            result = _renumbered(list(kept))
        elif not isinstance(edit, Insert):
            result = list(edit([copy.deepcopy(event) for event in result]))
        elif isinstance(edit.at, int | str):
            event = edit.event
            if isinstance(event, dict) and any(map(_is_numbered, result)):
                event = event | {"sequence_number": 0}
            result.insert(count_before(edit.at, result), event)
            result = _renumbered(result)
    return result


def _is_numbered(event: Event) -> bool:
    return isinstance(event, dict) and "sequence_number" in event


def _renumbered(events: list[Event]) -> list[Event]:
    numbers = iter(range(len(events)))
    return [
        event | {"sequence_number": next(numbers)}
        if isinstance(event, dict) and _is_numbered(event)
        else event
        for event in events
    ]


def framed(events: Sequence[Event], style: Framing, done: bool) -> list[bytes]:
    frames = [
        event if isinstance(event, bytes) else _frame(event, n, style) for n, event in enumerate(events)
    ]
    if done if style.done is None else style.done:
        frames.append(_lines([(b"data", sse.DONE)], style))
    if style.bom and frames:
        frames[0] = sse.BOM + frames[0]
    return frames


def _frame(event: dict[str, object], number: int, style: Framing) -> bytes:
    fields = [(b"id", b"%d" % number)] if style.ids else []
    if style.comments:
        fields.append((b"", b"keep-alive"))
    if style.event_line and isinstance(kind := event.get("type"), str):
        fields.append((b"event", kind.encode()))
    data = dumps(event)
    if style.multiline:  # The error handler writes a lone surrogate as JSON escapes it.
        data = json.dumps(event, indent=1, ensure_ascii=False).encode(errors="backslashreplace")
    return _lines(fields + [(b"data", line) for line in data.split(b"\n")], style)


def _lines(fields: list[tuple[bytes, bytes]], style: Framing) -> bytes:
    colon, newline = b": " if style.space else b":", style.newline.encode()
    return b"".join(name + colon + value + newline for name, value in fields) + newline


def spliced(frames: list[bytes], reply: Reply, is_stream: bool) -> list[bytes]:
    """With the insertions that are placed by byte. In a body that is no stream, only raw bytes go in."""
    for edit in reply.edits:
        if not isinstance(edit, Insert) or not frames:
            continue
        if isinstance(edit.at, Byte | Inside) if is_stream else isinstance(edit.event, bytes):
            ends = list(accumulate(map(len, frames)))
            offset = offset_of(edit.at, frames if is_stream else None, ends[-1])
            index = next(n for n, end in enumerate(ends) if end >= offset)
            frame = frames[index]
            within = offset - ends[index] + len(frame)
            (added,) = framed([edit.event], (reply.style or Framing())._replace(done=False, bom=False), False)
            frames[index] = frame[:within] + added + frame[within:]
    return frames
