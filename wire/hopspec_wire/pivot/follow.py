"""Follows a Responses stream for a client of another protocol.

Responses says everything up to four times: in deltas, in `.done` events, in the finished item and in the
final output. Upstreams leave out any of these. Here each piece of text comes out exactly once.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from hopspec_wire.events import CALLS, TERMINAL
from hopspec_wire.jsontext import Json
from hopspec_wire.pivot.errors import error_of
from hopspec_wire.pivot.fields import Untranslatable

PARAGRAPH = "\n\n"
# For each delta event: what it adds to, and the type of item that it belongs to.
_DELTAS = {
    "response.output_text.delta": ("text", "message"),
    "response.refusal.delta": ("refusal", "message"),
    "response.reasoning_summary_text.delta": ("thought", "reasoning"),
    "response.reasoning_text.delta": ("thought", "reasoning"),
    "response.function_call_arguments.delta": ("arguments", None),
    "response.custom_tool_call_input.delta": ("arguments", None),
}
# For the events that repeat a whole text: what it is, and the field that holds it.
_DONE = {f"{how.events}.done": ("arguments", how.field) for how in CALLS.values()} | {
    "response.output_text.done": ("text", "text")
}


@dataclass(slots=True, eq=False)
class Followed:
    item: Json
    sent: dict[str, int] = field(default_factory=dict)  # Characters so far, by channel.
    part: object = None
    closed: bool = False


def contents(item: Json) -> dict[str, str]:
    """What a finished item says, by channel: `text`, `refusal`, `thought` or `arguments`."""
    if call := CALLS.get(item["type"]):
        return {"arguments": item.get(call.field) or ("{}" if call.field == "arguments" else "")}
    parts = item.get("content") or []
    if item["type"] == "reasoning":
        texts = (part.get("text") for part in [*(item.get("summary") or []), *parts])
        return {"thought": PARAGRAPH.join(filter(None, texts))}
    if item["type"] == "message":
        return {name: "".join(part.get(name) or "" for part in parts) for name in ("text", "refusal")}
    return {}


def stop_of(response: Json, output: list[Json]) -> str:
    """Why a response ended: `length`, `filter`, `calls` or `end`."""
    if response.get("status") == "incomplete":
        reason = (response.get("incomplete_details") or {}).get("reason")
        return "filter" if reason == "content_filter" else "length"
    return "calls" if any(item["type"] in CALLS for item in output) else "end"


def counts(usage: Json) -> tuple[int, int, int, int, int]:
    """Input, output, cached, cache-write and reasoning tokens."""
    inputs, outputs = usage.get("input_tokens_details") or {}, usage.get("output_tokens_details") or {}
    return (
        int(usage.get("input_tokens") or 0),
        int(usage.get("output_tokens") or 0),
        int(inputs.get("cached_tokens") or 0),
        int(inputs.get("cache_write_tokens") or 0),
        int(outputs.get("reasoning_tokens") or 0),
    )


class Writer(ABC):
    """Turns Responses events into the client's. After `ended`, nothing more comes."""

    def __init__(self) -> None:
        self._events: list[Json] = []
        self._items: list[Followed] = []
        self._places: dict[object, Followed] = {}  # By output index, item id and call id.
        self._started = False
        self.ended = False
        self.failed = False

    def feed(self, event: Json) -> list[Json]:
        if not self.ended:
            try:
                self._follow(event)
            except Untranslatable as error:
                return self.fail(str(error))
            except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
                return self.fail(f"the upstream sent a malformed `{event.get('type')}` event")
        events, self._events = self._events, []
        return events

    def fail(self, error: object) -> list[Json]:
        """End the stream with the protocol's own error. `error` is a message or an error object."""
        if not self.ended:
            self._events.append(self._error(error_of(error)))
            self.ended = self.failed = True
        events, self._events = self._events, []
        return events

    def finish(self) -> list[Json]:
        """The events still due when the upstream's stream has ended."""
        return self.fail("the upstream's stream ended before the response was complete")

    @abstractmethod
    def encode(self, events: list[Json]) -> bytes:
        """What one call returned, as SSE."""

    @abstractmethod
    def _start(self, response: Json) -> None: ...

    @abstractmethod
    def _open(self, followed: Followed) -> None: ...

    @abstractmethod
    def _add(self, followed: Followed, channel: str, piece: str) -> None: ...

    @abstractmethod
    def _close(self, followed: Followed) -> None: ...

    @abstractmethod
    def _end(self, response: Json, output: list[Json]) -> None: ...

    @abstractmethod
    def _error(self, body: Json) -> Json: ...

    def _follow(self, event: Json) -> None:
        kind, response = event.get("type"), event.get("response") or {}
        if kind in ("error", "response.failed") or response.get("status") == "failed":
            error = response.get("error") if response else event.get("error") or event | {"type": None}
            self._events = self.fail(error or "the upstream failed")
            return
        if not self._started:
            self._started = True
            self._start(response)
        if kind in _DELTAS:
            self._delta(event, *_DELTAS[kind])
        elif kind in _DONE:
            self._done(event, *_DONE[kind])
        elif kind == "response.output_item.added":
            self._place(event.get("output_index"), event["item"])
        elif kind == "response.output_item.done":
            self._complete(self._place(event.get("output_index"), event["item"]), event["item"])
        elif kind in TERMINAL:
            self._conclude(response | {"status": "incomplete"} if kind == "response.incomplete" else response)

    def _find(self, index: object, *ids: object) -> Followed | None:
        """Ids come first, as some upstreams give every item the same index."""
        for key in ids:
            if key in self._places:
                return self._places[key]
        return self._places.get(index)

    def _place(self, index: object, item: Json) -> Followed:
        ids = [key for key in (item.get("call_id"), item.get("id")) if key]
        followed = self._find(index, *ids)
        by_index_alone = not any(key in self._places for key in ids)
        if followed is None or (by_index_alone and _is_another(followed, item)):
            followed = Followed(item)
            self._items.append(followed)
            self._open(followed)
        self._places |= dict.fromkeys([index, *ids], followed)
        return followed

    def _delta(self, event: Json, channel: str, item_type: str | None) -> None:
        index, item_id, piece = event.get("output_index"), event.get("item_id"), event["delta"]
        followed = self._find(index, item_id or index)
        if followed is None and item_type:
            followed = self._place(index, {"type": item_type, "id": item_id})
        if followed is None or followed.closed or not piece:  # An unannounced call comes whole, later.
            return
        if channel == "thought":
            part = (event["type"], event.get("summary_index"), event.get("content_index"))
            piece, followed.part = piece if followed.part in (None, part) else PARAGRAPH + piece, part
        self._pass_on(followed, channel, piece)

    def _done(self, event: Json, channel: str, name: str) -> None:
        index = event.get("output_index")
        followed = self._find(index, event.get("item_id") or index)
        if followed and not followed.closed and channel not in followed.sent and event.get(name):
            self._pass_on(followed, channel, event[name])

    def _pass_on(self, followed: Followed, channel: str, piece: str) -> None:
        followed.sent[channel] = followed.sent.get(channel, 0) + len(piece)
        self._add(followed, channel, piece)

    def _complete(self, followed: Followed, item: Json) -> None:
        if followed.closed:
            return
        for channel, whole in contents(item).items():
            if rest := whole[followed.sent.get(channel, 0) :]:
                self._add(followed, channel, rest)
        followed.item, followed.closed = item, True
        self._close(followed)

    def _conclude(self, response: Json) -> None:
        streamed = list(self._items)
        for index, item in enumerate(response.get("output") or ()):
            # The final output may rename what was streamed, so only items beyond that are new.
            known = self._find(index, item.get("call_id") or index, item.get("id") or index)
            if known and known.item["type"] == item["type"]:
                self._complete(known, item)
            elif index >= len(streamed):
                self._complete(self._place(index, item), item)
        for followed in self._items:
            if not followed.closed:
                followed.closed = True
                self._close(followed)
        self._end(response, [followed.item for followed in self._items])
        self.ended = True


def _is_another(followed: Followed, item: Json) -> bool:
    known = followed.item
    return followed.closed or (known["type"], known.get("call_id")) != (item["type"], item.get("call_id"))
