"""Follows each output item from `added`, through its parts and deltas, to `done`."""

from dataclasses import dataclass, field

from hopspec.checks.stream import response_rules
from hopspec.checks.stream import stream_rules as rules
from hopspec.checks.stream.events import ADDED, DONE, FILLINGS, LOOKED_UP, Filling
from hopspec.checks.stream.fields import quoted, string
from hopspec.checks.stream.findings import Findings
from hopspec.checks.stream.shapes import check_item, check_unique
from hopspec.checks.stream.texts import Text, contrast, how_of, text_in
from hopspec.requirements import Effect, degraded, works
from hopspec_wire.events import CALLS
from hopspec_wire.jsontext import Json

ANSWERS = ("message", "compaction", "tool_search_call", *CALLS)  # The items that Codex acts on.


@dataclass(slots=True, eq=False)
class Item:
    index: int | None
    id: str
    kind: str
    added: Json | None = None
    done: Json | None = None
    texts: dict[tuple[str, int], Text] = field(default_factory=dict)  # By holder and part index.
    parts: int = 0  # How many content parts the SDK's copy of it has.
    disputed: bool = False  # It was done with another text than was streamed.
    overtaken: "tuple[Item, int] | None" = None  # A message that began while it was open, and its size then.

    def streamed(self) -> int:
        return sum(text.deltas.tell() for text in self.texts.values())


class Items:
    def __init__(self, found: Findings) -> None:
        self.all: list[Item] = []
        self._found = found
        self._by_index: dict[int | None, Item] = {}
        self._by_id: dict[str, Item] = {}
        self._ids: set[tuple[str, str]] = set()
        self._reasoning: Item | None = None

    def is_taken(self, event: Json) -> bool:
        item = self._by_index.get(_index(event))
        return item is not None and item.added is not None

    def answered(self) -> bool:
        return any(item.done is not None and item.kind in ANSWERS for item in self.all)

    def presume(self, output: list[Json]) -> None:
        """Items that `response.created` already holds count as added."""
        for index, item in enumerate(output):
            self.add({"output_index": index, "item": item})

    def add(self, event: Json) -> None:
        added, index = event["item"], _index(event)
        id, kind = string(added, "id"), string(added, "type")
        check_item(added, "added", self._found)
        item = self._by_index.get(index)
        if item and item.added is not None:
            again = item.added == added
            self._found.note(
                rules.OUTPUT_INDEX,
                f"An item is added twice at index {index}."
                if again
                else f"A second item is added at index {index}.",
                field="output_index",
                unless_spoiled=["output_index"],
            )
            if again:
                return
        if not item or item.added is not None or item.id not in (id, ""):
            item = self._new(index, id, kind)
        item.added, item.kind = added, kind
        content = added.get("content")
        item.parts = len(content) if isinstance(content, list) else 0
        if kind == "reasoning":
            self._reasoning = item
        elif kind == "message" and (earlier := self._reasoning) and not earlier.overtaken:
            earlier.overtaken = item, earlier.streamed()

    def fill(self, kind: str, event: Json) -> None:
        filling = FILLINGS[kind]
        item = self._owner(kind, event, filling)
        if item.done is not None:
            self._out_of_order(f"`{kind}` comes after its item is done.", "after-done")
        text = self._text(item, kind, event, filling)
        payload = event.get(filling.payload)
        if filling.stage == "delta":
            if text.stages and text.stages != {"part.added"}:
                self._out_of_order(f"`{kind}` comes after its text is done.", "after-done")
            if isinstance(payload, str):
                text.deltas.write(payload)
                if text.said is not None:
                    self._compare(text, text.said, "its done event")
            return
        if filling.stage in text.stages:
            self._out_of_order(f"`{kind}` is sent twice.", kind)
        text.stages.add(filling.stage)
        whole = payload if isinstance(payload, str) else text_in(payload)
        if whole is not None and filling.stage != "part.added":
            self._compare(text, whole, f"`{kind}`")
            text.said = whole

    def close(self, event: Json) -> None:
        done, found = event["item"], self._found
        check_item(done, "done", found)
        item = self._closing(event)
        if item.done is not None:
            codex = None if item.kind in ANSWERS else degraded("Keeps the item twice in its history.")
            found.note(rules.ITEM_DONE_ONCE, f"A {quoted(item.kind)} item is done twice.", codex=codex)
            return
        item.done, item.kind = done, string(done, "type") or item.kind
        check_unique(done, self._ids, found, streamed=True)
        if item.added is not None:
            self._check_identity(item.added, done)
        elif not item.texts:
            message = f"A {quoted(item.kind)} item is done without having been added."
            found.note(rules.EVENT_ORDER, message, ADDED, unless_spoiled=[ADDED])
        for (holder, position), text in item.texts.items():
            self._close_text(item, done, text, holder, position)
        if item.overtaken and item.overtaken[0].streamed() and item.overtaken[1] == item.streamed():
            found.note(rules.REASONING_CLOSED, "Reasoning is closed only after the answer's text has begun.")

    def _new(self, index: int | None, id: str, kind: str) -> Item:
        item = self._by_index[index] = Item(index, id, kind)
        self.all.append(item)
        if id:
            self._by_id[id] = item
        return item

    def _owner(self, kind: str, event: Json, filling: Filling) -> Item:
        """The SDK finds an event's item by index. Where the id names another item, the index is wrong."""
        index, id, found = _index(event), string(event, "item_id"), self._found
        item = self._by_index.get(index)
        fits = item is not None and (item.kind in filling.owners or not item.kind)
        if item and fits and item.id == id:
            return item
        named = self._by_id.get(id) or (None if item or index is not None else self._only_open(filling))
        if named and named is not item:
            raises = kind in LOOKED_UP and not (fits and item and item.added is not None)
            self._wrong_index(kind, index, named, None if raises else works())
            return named
        if item and (fits or named):
            if not fits and kind in LOOKED_UP and filling.stage != "part.added":
                found.note(rules.ITEM_IDENTITY, f"`{kind}` fills a {quoted(item.kind)} item.", "type")
            elif id and item.id and id != item.id and item.added is not None:
                message = f"`{kind}` has the `item_id` {quoted(id)}, but its item has {quoted(item.id)}."
                found.note(rules.ITEM_ID_STABLE, message, field="item_id")
            return item
        item = self._new(index, id, filling.owners[0] if len(filling.owners) == 1 else "")
        return item

    def _only_open(self, filling: Filling) -> Item | None:
        last = self.all[-1] if self.all else None
        return last if last and last.done is None and last.kind in filling.owners else None

    def _wrong_index(self, kind: str, index: int | None, item: Item, sdk: Effect | None) -> None:
        if index is None and sdk:
            return
        message = f"`{kind}` has the index {index}, but its item was added at {item.index}."
        self._found.note(
            rules.OUTPUT_INDEX, message, field="output_index", sdk=sdk, unless_spoiled=["output_index"]
        )

    def _text(self, item: Item, kind: str, event: Json, filling: Filling) -> Text:
        how, found = filling.how, self._found
        position = event.get(how.part_index)
        known = type(position) is int
        key = (how.holder, position if isinstance(position, int) else max(item.parts - 1, 0))
        if item.added is None:
            sdk = None if kind in LOOKED_UP else works()
            found.note(
                rules.ITEM_ADDED, f"`{kind}` comes before its item is added.", sdk=sdk, unless_spoiled=[ADDED]
            )
        elif kind in LOOKED_UP and item.kind in ("message", "function_call"):
            self._check_container(item, item.added, kind, filling, key[1] if known else None)
        if filling.stage == "part.added" and not known and item.kind == "message":
            key = (how.holder, max(item.parts - 1, 0))
        text = item.texts.get(key)
        if text is None:
            text = item.texts[key] = self._begin(item, event, filling, key[1])
        return text

    def _check_container(
        self, item: Item, added: Json, kind: str, filling: Filling, position: int | None
    ) -> None:
        """The SDK appends to what `added` held, and raises if there is nothing to append to."""
        name, expected = ("content", list) if item.kind == "message" else ("arguments", str)
        if not isinstance(added.get(name), expected):
            message = f"The `{item.kind}` was added without `{name}`, which `{kind}` adds to."
            detail = f"{item.kind}.{name}"
            self._found.note(response_rules.ITEM_USABLE, message, detail, codex=works(), sdk=rules.RAISES)
        elif filling.stage == "part.added":
            item.parts += 1
        elif position is not None and not 0 <= position < item.parts:
            message = f"`{kind}` is for part {quoted(position)}, but {item.parts or 'no'} parts were added."
            self._found.note(rules.PART_ADDED, message, unless_spoiled=["response.content_part.added"])

    def _begin(self, item: Item, event: Json, filling: Filling, position: int) -> Text:
        how, added = filling.how, item.added or {}
        if not how.holder:
            return Text(how, string(added, how.field), announced=True)
        part = event.get("part") if filling.stage == "part.added" else _part(added, how.holder, position)
        if isinstance(part, dict):
            return Text(how_of(part) or how, text_in(part) or "", announced=True)
        return Text(how, announced=False)

    def _closing(self, event: Json) -> Item:
        done, index = event["item"], _index(event)
        id, kind = string(done, "id"), string(done, "type")
        item, named = self._by_index.get(index), self._by_id.get(id)
        if named and named is not item and not (item and item.id == id):
            if named.done is None or named.done == done:
                clash = (item and item.added is not None) or named.done is not None
                self._wrong_index(DONE, index, named, None if clash else works())
                return named
        elif item and (item.done is None or _identity(item.done) == _identity(done)):
            return item
        if item:
            sdk = None if item.added is not None else works()
            message = f"A second item is done at index {index}."
            self._found.note(rules.OUTPUT_INDEX, message, sdk=sdk, unless_spoiled=["output_index", ADDED])
        return self._new(index, id, kind)

    def _check_identity(self, added: Json, done: Json) -> None:
        for name, before, after in zip(
            ("type", "id", "call_id"), _identity(added), _identity(done), strict=True
        ):
            if before != after and not (name == "id" and before is None and string(done, "type") in CALLS):
                message = (
                    f"The `{name}` was {quoted(before)} when the item was added, and is now {quoted(after)}."
                )
                self._found.note(rules.ITEM_IDENTITY, message, name, field=name)
                return

    def _close_text(self, item: Item, done: Json, text: Text, holder: str, position: int) -> None:
        how = text.how
        part = _part(done, holder, position) if holder else done
        whole = text_in(part) if holder else done.get(how.field)
        if whole is None and holder and isinstance(done.get(holder), list) and not done[holder]:
            whole = "" if item.kind == "message" else None  # Reasoning may be streamed and then withheld.
        if isinstance(whole, str):
            item.disputed |= not self._compare(text, whole, "the finished item")
        expected = {"done": f"{how.events}.done"} if text.deltas.tell() else {}
        if "part.added" in text.stages:
            expected["part.done"] = f"{how.part_events}.done"
        for stage, kind in expected.items():
            if stage not in text.stages:
                message = f"The item is done, but no `{kind}` has closed its text."
                self._found.note(rules.EVENT_ORDER, message, kind, unless_spoiled=[kind, "disorder"])
                return

    def _compare(self, text: Text, whole: str, where: str) -> bool:
        """Whether `whole` is what was streamed. A text may come whole, with no deltas."""
        streamed = text.joined() if text.deltas.tell() else text.said
        if streamed is None or text.initial + streamed == whole:
            return True
        if streamed == whole:
            if text.deltas.tell():
                self._found.note(rules.STARTS_EMPTY, "The deltas repeat text that was there from the start.")
            return True
        events = text.how.events
        root = self._found.note(
            rules.TEXT_AGREES,
            f"The text in {where} differs from what was streamed.",
            events,
            texts=contrast(streamed, whole),
            unless_spoiled=[f"{events}.delta", f"{events}.done", f"{text.how.part_events}.done", DONE],
        )
        self._found.spoil(["disorder"], root)
        return False

    def _out_of_order(self, message: str, detail: str) -> None:
        self._found.note(rules.EVENT_ORDER, message, detail, unless_spoiled=["disorder"])


def _index(event: Json) -> int | None:
    index = event.get("output_index")
    return index if type(index) is int else None


def _identity(item: Json) -> tuple[object, object, object]:
    return item.get("type"), item.get("id"), item.get("call_id")


def _part(item: Json, holder: str, position: int) -> object:
    parts = item.get(holder)
    return parts[position] if isinstance(parts, list) and 0 <= position < len(parts) else None
