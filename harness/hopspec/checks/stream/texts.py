"""The texts of one item as they stream: the parts of a message or of reasoning, or a call's arguments."""

import io

from hopspec.checks.stream import response_rules
from hopspec.checks.stream import stream_rules as rules
from hopspec.checks.stream.events import DONE, FILLINGS, LOOKED_UP, Filling
from hopspec.checks.stream.fields import fault, quoted, string
from hopspec.checks.stream.findings import Findings
from hopspec.requirements import works
from hopspec.results import Violation
from hopspec.text import around, first_difference
from hopspec_wire.events import PARTS, Streamed
from hopspec_wire.jsontext import Json

_PART_ADDED = "response.content_part.added"


class Text:
    __slots__ = ("deltas", "how", "initial", "said", "stages")

    def __init__(self, how: Streamed, initial: str) -> None:
        self.how = how
        self.initial = initial  # What the event that announced it already held.
        self.deltas = io.StringIO()
        self.stages: set[str] = set()
        self.said: str | None = None  # The whole text, as a done event last gave it.

    def joined(self) -> str:
        """JavaScript cuts text between the halves of a surrogate pair. Joined, they are one character."""
        text = self.deltas.getvalue()
        if text.isascii():
            return text
        return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


class Run:
    """Deltas of one text that follow a checked one, and have the same address and fields."""

    __slots__ = ("_address", "_part_index", "_write", "numbered")

    def __init__(self, event: Json, text: Text) -> None:
        self.numbered = event.get("sequence_number") is not None
        self._part_index = text.how.part_index
        self._address = _address(event, text.how.part_index)
        self._write = text.deltas.write

    def take(self, event: Json) -> bool:
        delta = event.get("delta")
        if type(delta) is not str or _address(event, self._part_index) != self._address:
            return False
        self._write(delta)
        return True


def _address(event: Json, part_index: str) -> tuple[object, ...]:
    """With the types, since 1, 1.0 and true are equal in Python."""
    get = event.get
    item, part = get("output_index"), get(part_index)
    return get("type"), get("item_id"), item, type(item), part, type(part), type(get("logprobs"))


class Texts:
    def __init__(self, found: Findings) -> None:
        self.root: Violation | None = None  # The first fault in the order of this item's events.
        self.dispute: Violation | None = None  # Set if the item was done with another text than it streamed.
        self.open: Text | None = None  # The text that has just had a delta, if more may follow.
        self._found = found
        self._added: Json = {}
        self._parts: list[object] = []  # A message's parts, as the SDK's accumulator has them.
        self._texts: dict[tuple[str, int], Text] = {}  # By holder and part index.
        self._closed = False
        self._differs = False

    def size(self) -> int:
        return sum(text.deltas.tell() for text in self._texts.values())

    def announce(self, added: Json) -> None:
        self._added = added
        self._parts[:0] = added["content"] if isinstance(added.get("content"), list) else []

    def fill(self, kind: str, event: Json) -> None:
        filling = FILLINGS[kind]
        text, payload = self._text(kind, event, filling), event.get(filling.payload)
        late = self._closed or (filling.stage == "delta" and bool(text.stages - {"part.added"}))
        self.open = text if filling.stage == "delta" and not late else None
        if filling.stage == "delta" and isinstance(payload, str):
            text.deltas.write(payload)
            if text.said is not None and not self._differs:
                self._compare(text, text.said, "its done event")
        elif filling.stage in text.stages:
            self._disorder(f"`{kind}` is sent twice.", kind)
        elif filling.stage != "delta":
            text.stages.add(filling.stage)
            whole = text_in(payload) if filling.payload == "part" else payload
            if isinstance(whole, str) and filling.stage != "part.added":
                self._compare(text, whole, f"`{kind}`")
                text.said = whole
        if late:
            self._disorder(
                f"`{kind}` comes after its {'item' if self._closed else 'text'} is done.", "after-done"
            )

    def close(self, done: Json) -> None:
        self._closed = True
        for (holder, position), text in self._texts.items():
            if (whole := _finished_text(done, text.how, holder, position)) is not None:
                self.dispute = self._compare(text, whole, "the finished item") or self.dispute
                text.said = whole
            self._check_closed(text)

    def _text(self, kind: str, event: Json, filling: Filling) -> Text:
        how, index = filling.how, event.get(filling.how.part_index)
        if kind == _PART_ADDED:
            self._parts.append(event.get("part"))
        if kind in LOOKED_UP and self._added.get("type") in ("message", "function_call"):
            self._follow_sdk(kind, index)
        position = index if type(index) is int else self._guess_position(filling)
        if (text := self._texts.get((how.holder, position))) is None:
            part = (
                event.get("part")
                if filling.stage == "part.added"
                else _part(self._added, how.holder, position)
            )
            initial = text_in(part) if how.holder else string(self._added, how.field)
            text = self._texts[how.holder, position] = Text(_how_of(event.get("part")) or how, initial or "")
        return text

    def _guess_position(self, filling: Filling) -> int:
        """An event with no index begins the next part, or belongs to the last."""
        last = next((at for holder, at in reversed(self._texts) if holder == filling.how.holder), -1)
        return last + 1 if filling.stage == "part.added" else max(last, 0)

    def _follow_sdk(self, kind: str, index: object) -> None:
        """The SDK appends each part and delta to its copy of the item, and raises where it cannot."""
        found, owner = self._found, self._added["type"]
        name, expected = ("content", list) if owner == "message" else ("arguments", str)
        if not isinstance(self._added.get(name), expected):
            message = f"The `{owner}` was added without `{name}`, which `{kind}` adds to."
            found.note(
                response_rules.ITEM_USABLE, message, f"{owner}.{name}", codex=works(), sdk=rules.RAISES
            )
        elif (
            owner == "message"
            and kind != _PART_ADDED
            and type(index) is int
            and (problem := self._unfit_part(kind, index))
        ):
            root = found.note(rules.PART_ADDED, f"`{kind}` {problem}.", unless_spoiled=[_PART_ADDED])
            self.root = self.root or root

    def _unfit_part(self, kind: str, index: int) -> str:
        if not 0 <= index < len(self._parts):
            return f"is for part {quoted(index)}, which was not added"
        part = self._parts[index]
        if not isinstance(part, dict) or part.get("type") != "output_text":
            return "is for a part that was not added as an `output_text`"
        problem = kind.endswith(".delta") and fault(part, "text", str)
        return f"is for a part that was added with a `text` that {problem}" if problem else ""

    def _check_closed(self, text: Text) -> None:
        due = {"done": f"{text.how.events}.done"} if text.deltas.tell() else {}
        if "part.added" in text.stages:
            due["part.done"] = f"{text.how.part_events}.done"
        for stage, kind in due.items():
            if stage not in text.stages:
                self._disorder(f"The item is done, but no `{kind}` has closed its text.", kind)

    def _compare(self, text: Text, whole: str, where: str) -> Violation | None:
        """Holds `whole` to what was streamed. A text may also come whole, with no deltas."""
        has_deltas, events = bool(text.deltas.tell()), text.how.events
        streamed = text.joined() if has_deltas else text.said
        if streamed is None or whole == text.initial + streamed:
            return None
        if streamed == whole:
            if has_deltas:
                self._found.note(rules.STARTS_EMPTY, "The deltas repeat text that was there from the start.")
            return None
        self._differs = True
        if self.root and self.root.requirement == rules.PART_ADDED.id:  # Its deltas went to another part.
            return self.root
        self.root = self._found.note(
            rules.TEXT_AGREES,
            f"The text in {where} differs from what was streamed.",
            events,
            texts=contrast(streamed, whole),
            unless_spoiled=[f"{events}.delta", f"{events}.done", f"{text.how.part_events}.done", DONE],
        )
        return self.root

    def _disorder(self, message: str, detail: str) -> None:
        """One event out of place shows in several ways, and the first is enough."""
        if not self.root:
            self.root = self._found.note(rules.EVENT_ORDER, message, detail, unless_spoiled=[detail])


def text_in(part: object) -> str | None:
    """The text of a part: empty if its type is unknown, and None if it is malformed."""
    if not isinstance(part, dict) or (kind := string(part, "type")) in ("", "text"):
        return None
    how = PARTS.get(kind)
    text = part.get(how.field) if how else ""
    return text if isinstance(text, str) else None


def contrast(expected: str, actual: str) -> tuple[str, str]:
    """Both texts around their first difference."""
    offset = first_difference(expected, actual)
    return around(expected, offset) or "(empty)", around(actual, offset) or "(empty)"


def _finished_text(done: Json, how: Streamed, holder: str, position: int) -> str | None:
    """None where there is nothing to compare. Reasoning may be streamed and then withheld."""
    if not holder:
        return done[how.field] if isinstance(done.get(how.field), str) else None
    parts = done.get(holder)
    if done.get("type") == "message" and isinstance(parts, list) and position >= len(parts):
        return ""
    return text_in(_part(done, holder, position))


def _how_of(part: object) -> Streamed | None:
    return PARTS.get(string(part, "type")) if isinstance(part, dict) else None


def _part(item: Json, holder: str, position: int) -> object:
    parts = item.get(holder)
    return parts[position] if isinstance(parts, list) and 0 <= position < len(parts) else None
