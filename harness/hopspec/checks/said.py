"""A reply's meaning, whether it came as a stream or as one object."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hopspec.checks.jsondiff import parse_object
from hopspec.checks.reply_bytes import KEEP_ALIVE
from hopspec_wire import sse
from hopspec_wire.events import CALLS, PARTS, TERMINAL
from hopspec_wire.jsontext import Json

_TEXTS = {how.events for how in (*PARTS.values(), *CALLS.values())}
# The events that a gateway can write again from the finished items, and the fields that they all have.
_FRAMEWORK = {
    *TERMINAL,
    *("response.created", "response.queued", "response.in_progress", "error"),
    *(f"response.output_item.{stage}" for stage in ("added", "done")),
    *(f"{how.part_events}.{stage}" for how in PARTS.values() for stage in ("added", "done")),
    *(f"{stem}.{stage}" for stem in _TEXTS for stage in ("delta", "done")),
}
_PER_STREAM = ("sequence_number", "obfuscation")
_USUAL = {
    *_PER_STREAM,
    *("type", "response", "item", "part", "delta"),
    *("item_id", "output_index", "content_index", "summary_index"),
    *(how.field for how in (*PARTS.values(), *CALLS.values())),
}
_ANNOUNCED = ("name", "namespace", "phase", "execution")


class Other(NamedTuple):
    """An event outside the framework, and its place."""

    kind: str
    event: Json
    items_done: int

    @property
    def is_public(self) -> bool:
        return self.kind.startswith("response.")


@dataclass
class Said:
    streamed: bool
    response: Json | None = None  # None when a stream has no terminal event.
    ending: str = ""  # "completed", "incomplete", "failed", or empty.
    items: list[Any] = field(default_factory=list)
    deltas: dict[str, str] = field(default_factory=dict)  # All the text of each type of delta.
    fields: dict[str, set[str]] = field(default_factory=dict)  # The further fields of each framework event.
    others: list[Other] = field(default_factory=list)

    @classmethod
    def read(cls, body: bytes) -> "Said":
        if body.lstrip().startswith(b"{") and (whole := parse_object(body)) is not None:
            return cls(False, whole, str(whole.get("status", "completed")), _as_list(whole.get("output")))
        events = [event for frame in sse.frames(body) if (event := parse_object(frame.data)) is not None]
        said = cls(bool(events) or body.lstrip().startswith((b"event:", b"data:", b":")))
        pieces: dict[str, list[str]] = {}
        for event in events:
            said._take(str(event.get("type")), event, pieces)
            if said.ending:
                break
        said.deltas = {kind: _joined(texts) for kind, texts in pieces.items()}
        return said

    def _take(self, kind: str, event: Json, pieces: dict[str, list[str]]) -> None:
        if kind not in _FRAMEWORK:
            if not KEEP_ALIVE.search(kind):
                content = {name: value for name, value in event.items() if name not in _PER_STREAM}
                self.others.append(Other(kind, content, len(self.items)))
        elif kind != "error":
            self.fields.setdefault(kind, set()).update(_further_fields(kind, event))
        if kind in TERMINAL:
            response = event.get("response")
            self.ending = kind.removeprefix("response.")
            self.response = response if isinstance(response, dict) else {}
        elif kind == "response.output_item.done":
            self.items.append(event.get("item"))
        elif kind.removesuffix(".delta") in _TEXTS:
            pieces.setdefault(kind, []).append(str(event.get("delta")))

    @property
    def final(self) -> list[Any]:
        """The `output` of the finished response."""
        return _as_list((self.response or {}).get("output"))

    @property
    def output(self) -> list[Any]:
        """The final output or, where an upstream leaves that empty, the streamed items."""
        return self.final or self.items

    @property
    def envelope(self) -> Json:
        return {key: value for key, value in (self.response or {}).items() if key != "output"}


def _further_fields(kind: str, event: Json) -> list[str]:
    names = [name for name in event.keys() - _USUAL if event[name] not in (None, [], {})]
    if kind == "response.output_item.added" and isinstance(item := event.get("item"), dict):
        names += [f"item.{name}" for name in _ANNOUNCED if item.get(name)]
    return names


def _joined(texts: list[str]) -> str:
    """A surrogate pair may be split over two deltas."""
    return "".join(texts).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
