"""Builds the event stream of one response, from whole items or as their text arrives."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from hopspec_wire.jsontext import Json

TERMINAL = frozenset({"response.completed", "response.incomplete", "response.failed"})


class Streamed(NamedTuple):
    """How one kind of text is streamed."""

    events: str  # The stem of its `.delta` and `.done` events.
    field: str  # Where the text is, in the part or call and in the `.done` event.
    holder: str = ""  # The item's list that holds such parts. Calls have none.
    part_events: str = ""
    part_index: str = ""


_CONTENT = ("content", "response.content_part", "content_index")
_SUMMARY = ("summary", "response.reasoning_summary_part", "summary_index")
PARTS = {
    "output_text": Streamed("response.output_text", "text", *_CONTENT),
    "refusal": Streamed("response.refusal", "refusal", *_CONTENT),
    "reasoning_text": Streamed("response.reasoning_text", "text", *_CONTENT),
    "summary_text": Streamed("response.reasoning_summary_text", "text", *_SUMMARY),
}
CALLS = {
    "function_call": Streamed("response.function_call_arguments", "arguments"),
    "custom_tool_call": Streamed("response.custom_tool_call_input", "input"),
}
_HOLDERS = {"message": ("content",), "reasoning": ("summary", "content")}


class _Text(NamedTuple):
    how: Streamed
    owner: Json
    address: Json
    pieces: list[str]


class EventBuilder:
    """Numbers the events and keeps the items, so that every view of the response agrees.

    Items are addressed by output index, and several may be open at once. Events that were returned
    are never changed afterwards.
    """

    def __init__(self, response: Json) -> None:
        self.response = response
        self.output: list[Json] = []
        self.sequence = 0
        self._texts: dict[int, _Text] = {}

    def event(self, type: str, **fields: Any) -> Json:
        self.sequence += 1
        return {"type": type, "sequence_number": self.sequence - 1, **fields}

    def start(self) -> list[Json]:
        return [
            self.event(f"response.{stage}", response=self.response) for stage in ("created", "in_progress")
        ]

    def open(self, item: Json) -> list[Json]:
        """Announce `item` without its text. Its index is `len(self.output) - 1` afterwards."""
        index, item = len(self.output), dict(item)
        self.output.append(item)
        kind = item.get("type", "")
        holders = [holder for holder in _HOLDERS.get(kind, ()) if isinstance(item.get(holder), list)]
        blank: Json = {holder: [] for holder in holders}
        if (how := CALLS.get(kind)) and isinstance(item.get(how.field, ""), str):
            blank[how.field] = ""
            self._texts[index] = _Text(how, item, self._address(index), [])
        if "status" in item:
            blank["status"] = "in_progress"
        announced = item | blank
        item.update({holder: [] for holder in holders})
        return [self.event("response.output_item.added", output_index=index, item=announced)]

    def part(self, index: int, part: Json) -> list[Json]:
        """Close the item's open part, and begin this one without its text."""
        events, how, part = self._close_text(index), PARTS[part["type"]], dict(part)
        parts = self.output[index].setdefault(how.holder, [])
        address = self._address(index) | {how.part_index: len(parts)}
        parts.append(part)
        self._texts[index] = _Text(how, part, address, [])
        return [*events, self.event(f"{how.part_events}.added", **address, part=part | {how.field: ""})]

    def delta(self, index: int, piece: str) -> Json:
        text = self._texts[index]
        text.pieces.append(piece)
        return self._text_event(text, "delta", "delta", piece)

    def close(self, index: int, **fields: Any) -> list[Json]:
        """Finish an item. `fields` are those known only now, such as `encrypted_content`."""
        events, item = self._close_text(index), self.output[index]
        item.update(fields)
        return [*events, self.event("response.output_item.done", output_index=index, item=item)]

    def item(self, item: Json, split: Callable[[str], Iterable[str]] = lambda text: (text,)) -> list[Json]:
        """All the events of a finished item, its text cut into deltas by `split`."""
        events, index = self.open(item), len(self.output) - 1
        if call := self._texts.get(index):
            events += [self.delta(index, piece) for piece in split(item.get(call.how.field, "")) if piece]
        for holder in _HOLDERS.get(item.get("type", ""), ()):
            for part in item[holder] if isinstance(item.get(holder), list) else ():
                how = PARTS.get(part.get("type"))
                if how and how.holder == holder and isinstance(part.get(how.field), str):
                    events += self.part(index, part)
                    events += [self.delta(index, piece) for piece in split(part[how.field]) if piece]
                else:
                    self.output[index][holder].append(part)
        return events + self.close(index)

    def finish(self, status: str = "completed", **fields: Any) -> Json:
        """The terminal event. `status` is `completed`, `incomplete` or `failed`."""
        self.response = {**self.response, "status": status, "output": self.output, **fields}
        return self.event(f"response.{status}", response=self.response)

    def _address(self, index: int) -> Json:
        return {"item_id": self.output[index].get("id", ""), "output_index": index}

    def _text_event(self, text: _Text, stage: str, field: str, value: str) -> Json:
        event = self.event(f"{text.how.events}.{stage}", **text.address, **{field: value})
        if text.how.events == "response.output_text":
            event["logprobs"] = []
        return event

    def _close_text(self, index: int) -> list[Json]:
        text = self._texts.pop(index, None)
        if text is None:
            return []
        whole = text.owner[text.how.field] = "".join(text.pieces)
        events = [self._text_event(text, "done", text.how.field, whole)]
        if text.how.holder:
            events.append(self.event(f"{text.how.part_events}.done", **text.address, part=text.owner))
        return events


def stream_of(response: Json) -> list[Json]:
    """The events of a response that is already finished."""
    opening: Json = {
        "status": "in_progress",
        "output": [],
        "usage": None,
        "error": None,
        "incomplete_details": None,
    }
    builder = EventBuilder(response | opening)
    events = builder.start()
    for item in response.get("output") or ():
        events += builder.item(item)
    status = response.get("status", "")
    rest = {name: value for name, value in response.items() if name not in ("status", "output")}
    return [*events, builder.finish(status if f"response.{status}" in TERMINAL else "completed", **rest)]


def fold(events: Iterable[Json]) -> Json | None:
    """The response that a stream ends with, or None if it has no terminal event.

    Some upstreams leave the terminal event's `output` empty, so the finished items stand in for it.
    """
    done = []
    for event in events:
        kind = event.get("type")
        if kind == "response.output_item.done" and "item" in event:
            done.append(event["item"])
        elif isinstance(kind, str) and kind in TERMINAL and isinstance(event.get("response"), dict):
            final: Json = event["response"]
            return final if final.get("output") else final | {"output": done}
    return None
