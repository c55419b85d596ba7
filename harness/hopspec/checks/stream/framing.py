"""From bytes to events: what can be wrong with a frame before its event is understood."""

import json
import re

import msgspec

from hopspec.checks.stream import stream_rules as rules
from hopspec.checks.stream.events import DONE
from hopspec.checks.stream.fields import fault, is_deeper, kind_of, quoted, string
from hopspec.checks.stream.findings import ANY_EVENT, Findings, count_lines, worsen
from hopspec.checks.stream.items import ANSWERS
from hopspec.checks.stream.lifecycle import Lifecycle
from hopspec.requirements import breaks, degraded, works
from hopspec.results import Violation
from hopspec_wire import sse
from hopspec_wire.events import TERMINAL
from hopspec_wire.jsontext import Json, loads

_EVENT_TYPE = re.compile(rb"response\.[a-z_.]+")
_STRAY_LINE = re.compile(rb"(?:^|(?<=[\r\n]))(?!(?:data|event|id|retry)?(?::|[\r\n]|$))")
_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")
_LOSS_TO_CODEX = {DONE: breaks("Skips the event, and loses its item."), "response.completed": rules.RETRIES}
_MAX_DEPTH = 126  # Of an item or a response. With its event, that is as far as Codex parses.
_STOPPED = works("Has stopped reading by then.")


class StreamCheck:
    """Checks one stream as its bytes arrive, in any split.

    `excluded` says that the request had Codex's exclude headers, so that deltas may lack
    `sequence_number` and responses `tools`.
    """

    def __init__(self, *, excluded: bool = False) -> None:
        self._found = Findings()
        self._lifecycle = Lifecycle(self._found, excluded)
        self._decoder = sse.Decoder()
        self._next_line = 1
        self._has_data = False
        self._has_id = False
        self._done_marker: tuple[int, bytes] | None = None
        self._ended_by_cr = False

    @property
    def held(self) -> int:
        """The size of the unfinished frame, for callers that set a limit."""
        return self._decoder.held

    def feed(self, chunk: bytes) -> None:
        for frame in self._decoder.feed(chunk):
            self._frame(frame)

    def finish(self, *, finished: bool = True) -> list[Violation]:
        """The violations, by line. `finished` is false for a stream that was cut or abandoned."""
        last = self._decoder.finish()
        if last and sse.is_closed(last.raw):
            self._frame(last)
        elif last and finished:
            self._unclosed(last)
        if finished:
            self._check_end()
        self._lifecycle.finish()
        return self._found.violations()

    def _frame(self, frame: sse.Frame) -> None:
        self._advance(frame)
        raw, found = frame.raw, self._found
        if not raw.isascii():
            self._check_encoding(frame)
        if frame.id:
            self._has_id = True
        if self._has_id and raw.startswith((b"\n", b"\r")):
            self._empty("A blank line too many follows an `id:` line.", "after-id", offset=0)
        if not frame.data:
            self._no_data(frame)
        elif frame.data.startswith(sse.DONE):
            self._has_data = True
            self._done_marker = self._done_marker or (found.line, raw)
            self._lifecycle.unheard = self._lifecycle.ended
        else:
            self._deliver(frame)

    def _deliver(self, frame: sse.Frame) -> None:
        was_open = not self._lifecycle.ended
        try:
            if (event := self._event(frame)) is None:
                return
            if self._done_marker and was_open:
                self._early_done_marker(*self._done_marker)
            self._lifecycle.event(event)
        except RecursionError:  # What could only just be parsed may be too deep to compare.
            self._unreadable(frame, ValueError("it is nested too deeply"))
        self._ended_by_cr = was_open and self._lifecycle.ended and frame.raw.endswith(b"\r")

    def _advance(self, frame: sse.Frame) -> None:
        self._found.line, self._found.raw = self._next_line, frame.raw
        self._next_line += count_lines(frame.raw)
        self._ended_by_cr = False  # Codex holds a frame that ends in CR only until the next byte comes.

    def _check_encoding(self, frame: sse.Frame) -> None:
        found, raw = self._found, frame.raw
        if found.line == 1 and raw.startswith(sse.BOM):
            hidden = raw.startswith(b"data", len(sse.BOM))  # The SDK takes the mark for part of the name.
            message = "The stream begins with a byte order mark."
            found.note(rules.NO_BOM, message, offset=0, sdk=rules.RAISES if hidden else None)
        try:
            raw.decode()
        except UnicodeDecodeError as error:
            root = found.note(
                rules.UTF8,
                f"The byte 0x{raw[error.start]:02x} is not valid UTF-8 here.",
                offset=error.start,
                codex=_STOPPED if self._lifecycle.ended else None,
                sdk=_STOPPED if self._lifecycle.unheard else None,
            )
            found.spoil(_types_in(raw), root)
            frame.data = frame.data and frame.data.decode(errors="replace").encode()

    def _no_data(self, frame: sse.Frame) -> None:
        if frame.data is not None:
            self._empty("A frame has an empty `data:` line.", "data")
        elif frame.event:
            self._empty("A frame has an `event:` line and no data.", "event")
        elif frame.retry and frame.retry.strip().isdigit():
            self._empty("A frame has a `retry:` line and no data.", "retry")
        elif self._has_id:
            self._empty("A frame without data comes with or after an `id:` line.", "after-id")
        elif stray := _STRAY_LINE.search(frame.raw.removeprefix(sse.BOM)):
            self._stray(stray.start())

    def _empty(self, message: str, detail: str, offset: int | None = None) -> None:
        if not self._lifecycle.unheard:
            root = self._found.note(rules.NO_EMPTY_FRAME, message, detail, offset=offset)
            self._found.spoil(_types_in(self._found.raw), root)

    def _stray(self, offset: int) -> None:
        """Text outside any field is often the other half of a frame that was broken in two."""
        if not self._found.has(rules.JSON_DATA):
            self._found.note(rules.STRAY_TEXT, "A line is not part of any event.", offset=offset)

    def _event(self, frame: sse.Frame) -> Json | None:
        self._has_data = True
        try:
            event = loads(frame.data or b"")
        except ValueError as error:
            if (event := self._python_json(frame, error)) is None:
                self._unreadable(frame, error)
                return None
        if not isinstance(event, dict):
            self._unreadable(frame, ValueError(f"it is {kind_of(event)}"))
            return None
        kind = event.get("type")
        if not isinstance(kind, str):
            return self._untyped(frame, event)
        if frame.event != kind.encode(errors="replace"):
            self._misnamed(frame, kind)
        if kind in _LOSS_TO_CODEX and _SURROGATE_ESCAPE.search(frame.raw):
            self._check_surrogates(event, kind)
        if kind in _LOSS_TO_CODEX and len(frame.raw) > 2 * _MAX_DEPTH:
            self._check_depth(event, kind, frame.raw)
        return event

    def _check_depth(self, event: Json, kind: str, raw: bytes) -> None:
        """Codex's parser has a limit on the fields that it keeps, and none on those that it skips."""
        field = "item" if kind == DONE else "response"
        if raw.count(b"{") + raw.count(b"[") > _MAX_DEPTH and is_deeper(event.get(field), _MAX_DEPTH):
            item = event[field]
            is_minor = kind == DONE and isinstance(item, dict) and item.get("type") not in ANSWERS
            codex = degraded("Skips the event, and loses its item.") if is_minor else _LOSS_TO_CODEX[kind]
            message = f"In `{kind}`, `{field}` is nested more than {_MAX_DEPTH} deep."
            self._found.note(rules.JSON_DATA, message, "depth", field=field, codex=codex, sdk=works())

    def _check_surrogates(self, event: Json, kind: str) -> None:
        """A delta may end in half a pair, but Codex cannot parse an event that it needs if that has one."""
        try:
            msgspec.json.encode(event)
        except UnicodeEncodeError:
            message = f"A string in `{kind}` has half of a surrogate pair."
            self._found.note(rules.UTF8, message, "surrogate", codex=_LOSS_TO_CODEX[kind], sdk=works())

    def _python_json(self, frame: sse.Frame, error: ValueError) -> Json | None:
        """Python writes and reads `NaN` and `-Infinity`, so only Codex loses an event that holds one."""
        if isinstance(error, json.JSONDecodeError):
            return None
        try:
            event = json.loads(frame.data or b"")
        except (ValueError, RecursionError):
            return None
        if not isinstance(event, dict):
            return None
        codex = _LOSS_TO_CODEX.get(string(event, "type"))
        self._found.note(rules.JSON_DATA, f"In the data, {error}.", "constant", codex=codex, sdk=works())
        return event

    def _unreadable(self, frame: sse.Frame, error: ValueError) -> None:
        if self._lifecycle.unheard:
            return
        reason, offset = str(error), None
        if isinstance(error, json.JSONDecodeError):
            reason = error.msg.lower().removesuffix(" at").removesuffix(" starting")
            line = error.doc.split("\n")[error.lineno - 1]
            offset = frame.raw.find(line.encode()) + len(line[: error.colno - 1].encode())
            if error.msg == "Extra data" and error.colno == 1:
                reason = "two events have no blank line between them"
        message = f"The data is not a JSON object: {reason}."
        root = self._found.note(rules.JSON_DATA, message, offset=offset if offset and offset > 0 else None)
        self._found.spoil(_types_in(frame.raw), root)

    def _untyped(self, frame: sse.Frame, event: Json) -> Json | None:
        if event.get("error"):  # The Chat Completions way to report an error in a stream.
            self._lifecycle.error(event)
            return None
        chat = ": it is a Chat Completions chunk" if "choices" in event else ""
        root = self._found.note(rules.EVENT_TYPE, f"An event's `type` {fault(event, 'type', str)}{chat}.")
        if not self._lifecycle.started:
            worsen(root, {"openai-python": rules.RAISES})
        self._found.spoil(_types_in(frame.event or b"") or [ANY_EVENT], root)
        return None

    def _misnamed(self, frame: sse.Frame, kind: str) -> None:
        if frame.event in (None, b"", b"message"):  # `message` is what a frame without the line is called.
            if kind.startswith("response.") and not self._found.has(rules.EVENT_LINE, detail=""):
                message = f"No `event:` line names the event {quoted(kind)}."
                self._found.note(rules.EVENT_LINE, message, unless_spoiled=[kind])
        elif kind.startswith("response.") or _EVENT_TYPE.match(frame.event or b""):
            name = quoted((frame.event or b"").decode(errors="replace"))
            message = f"The `event:` line says {name}, but the type is {quoted(kind)}."
            self._found.note(rules.EVENT_NAME, message, offset=max(frame.raw.find(b"event:"), 0))

    def _early_done_marker(self, line: int, raw: bytes) -> None:
        found, self._done_marker = self._found, None
        here = found.line, found.raw
        found.line, found.raw = line, raw
        found.note(rules.DONE_LAST, "`[DONE]` comes before the response has ended.")
        found.line, found.raw = here

    def _unclosed(self, frame: sse.Frame) -> None:
        """Clients drop a last frame that no blank line follows."""
        if self._lifecycle.ended:
            return
        self._advance(frame)
        if string(frame.json() or {}, "type") in TERMINAL:
            self._found.note(rules.LAST_FRAME, "No blank line follows the terminal event.")
            self._deliver(frame)
        elif frame.data is not None or frame.event:
            self._has_data = True
        elif stray := _STRAY_LINE.search(frame.raw):
            self._stray(stray.start())

    def _check_end(self) -> None:
        found = self._found
        if self._ended_by_cr:
            message = "The stream ends in a bare CR, after which Codex waits for a line feed."
            found.note(rules.LAST_FRAME, message, "cr", sdk=works())
        elif not self._has_data and (stray := found.withdraw(rules.STRAY_TEXT)):
            found.line, found.raw = stray.line or 1, b""
            found.note(rules.IS_SSE, "The body holds no event.", texts=("", stray.actual))
        elif not self._lifecycle.ended:
            self._lifecycle.unended()


def _types_in(raw: bytes) -> list[str]:
    """The types of the events that a damaged frame seems to have held."""
    return [name.decode() for name in _EVENT_TYPE.findall(raw, 0, 100_000)]


def check_stream(body: bytes, *, finished: bool = True, excluded: bool = False) -> list[Violation]:
    """The violations in a whole stream. See `StreamCheck` for the options."""
    check = StreamCheck(excluded=excluded)
    check.feed(body)
    return check.finish(finished=finished)
