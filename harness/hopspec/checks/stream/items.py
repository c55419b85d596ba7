"""Tells which output item an event belongs to, and holds each item to one index and one identity."""

from dataclasses import dataclass

from hopspec.checks.stream import response_rules
from hopspec.checks.stream import stream_rules as rules
from hopspec.checks.stream.events import ADDED, FILLINGS, LOOKED_UP
from hopspec.checks.stream.fields import quoted, string
from hopspec.checks.stream.findings import Findings
from hopspec.checks.stream.shapes import alike, check_item, check_unique
from hopspec.checks.stream.texts import Texts
from hopspec.requirements import degraded, works
from hopspec_wire.events import CALLS
from hopspec_wire.jsontext import Json

ANSWERS = ("message", "compaction", "tool_search_call", *CALLS)  # The items that Codex acts on.
Index = int | str | None  # An index that was sent as a string is at fault, but still tells items apart.
_IDENTITY = ("type", "id", "call_id")


@dataclass(slots=True, eq=False)
class Item:
    index: Index
    id: str
    kind: str
    texts: Texts
    added: Json | None = None
    done: Json | None = None
    overtaken: "tuple[Item, int] | None" = None  # A message that began while it was open, and its size then.


class Items:
    def __init__(self, found: Findings) -> None:
        self.all: list[Item] = []
        self._found = found
        self._by_index: dict[Index, Item] = {}
        self._by_id: dict[str, Item] = {}
        self._ids: dict[tuple[str, str], Json] = {}
        self._reasoning: Item | None = None

    @property
    def sound(self) -> list[Json]:
        """The finished items, as long as the stream has shown no fault at all."""
        return [] if self._found.violations() else [item.done for item in self.all if item.done]

    def is_taken(self, event: Json) -> bool:
        item = self._by_index.get(_index(event))
        return item is not None and item.added is not None

    def answered(self) -> bool:
        return any(item.done is not None and item.kind in ANSWERS for item in self.all)

    def add(self, event: Json) -> None:
        added, index = event["item"], _index(event)
        id, kind = string(added, "id"), string(added, "type")
        check_item(added, "added", self._found)
        item = self._by_index.get(index)
        if (
            item
            and item.added is not None
            and (item.added == added or (item.done is None and id and item.id == id))
        ):
            self._misindexed(index, f"An item is added twice at index {quoted(index)}.", raises=True)
            return
        if item and item.added is not None:
            self._misindexed(index, f"A second item is added at index {quoted(index)}.", raises=True)
        if not item or item.added is not None or item.id not in (id, ""):
            item = self._new(index, id, kind)
        item.added, item.kind = added, kind
        item.texts.announce(added)
        if kind == "reasoning":
            self._reasoning = item
        elif kind == "message" and (earlier := self._reasoning) and not earlier.overtaken:
            earlier.overtaken = item, earlier.texts.size()

    def fill(self, kind: str, event: Json) -> Item:
        item = self._owner(kind, event)
        if item.added is None:
            message = f"`{kind}` comes before its item is added."
            sdk = None if kind in LOOKED_UP else works()
            item.texts.root = self._found.note(rules.ITEM_ADDED, message, sdk=sdk, unless_spoiled=[ADDED])
        item.texts.fill(kind, event)
        return item

    def close(self, event: Json) -> None:
        done, found = event["item"], self._found
        item = self._closing(event)
        if item.done is not None:
            codex = None if item.kind in ANSWERS else degraded("Keeps the item twice in its history.")
            sdk = rules.RAISES if item.added and item.done.get("id") != done.get("id") else None
            found.note(
                rules.ITEM_DONE_ONCE, f"A {quoted(item.kind)} item is done twice.", codex=codex, sdk=sdk
            )
            return
        check_item(done, "done", found)
        item.done, item.kind = done, item.kind or string(done, "type")
        if item.added is not None:
            self._check_identity(item.kind, item.added, done)
        check_unique(done, self._ids, found, streamed=True)
        if item.added is None and not item.texts.root:
            message = f"A {quoted(item.kind)} item is done without having been added."
            sdk = rules.NOT_STREAMED if item.kind == "message" else None
            found.note(rules.EVENT_ORDER, message, ADDED, sdk=sdk, unless_spoiled=[ADDED])
        item.texts.close(done)
        if item.overtaken and item.overtaken[0].texts.size() and item.overtaken[1] == item.texts.size():
            found.note(rules.REASONING_CLOSED, "Reasoning is closed only after the answer's text has begun.")

    def _new(self, index: Index, id: str, kind: str) -> Item:
        item = self._by_index[index] = Item(index, id, kind, Texts(self._found))
        self.all.append(item)
        if id:
            self._by_id[id] = item
        return item

    def _owner(self, kind: str, event: Json) -> Item:
        """The SDK finds an event's item by index. Where the id names another item, the index is wrong."""
        index, id, owners = _index(event), string(event, "item_id"), FILLINGS[kind].owners
        item = self._by_index.get(index)
        fits = item is not None and item.kind in (*owners, "")
        if item and fits and item.id == id:
            return item
        named = self._by_id.get(id) or (self._last_open(owners) if index is None and not item else None)
        if named and named is not item:
            message = f"`{kind}` has the index {quoted(index)}, but its item has {quoted(named.index)}."
            self._misindexed(index, message, raises=kind in LOOKED_UP and not (fits and item and item.added))
            return named
        if item is None or not (fits or named):
            return self._new(index, id, owners[0] if len(owners) == 1 else "")
        if not fits and kind in LOOKED_UP and FILLINGS[kind].stage != "part.added":
            self._found.note(rules.ITEM_IDENTITY, f"`{kind}` fills a {quoted(item.kind)} item.", "type")
        elif id and item.id and id != item.id and item.added is not None:
            message = f"`{kind}` has the `item_id` {quoted(id)}, but its item has {quoted(item.id)}."
            self._found.note(rules.ITEM_ID_STABLE, message, field="item_id")
        return item

    def _last_open(self, kinds: tuple[str, ...]) -> Item | None:
        last = self.all[-1] if self.all else None
        return last if last and last.done is None and last.kind in kinds else None

    def _closing(self, event: Json) -> Item:
        done, index = event["item"], _index(event)
        id = string(done, "id")
        item, named = self._by_index.get(index), self._by_id.get(id)
        taken = item is not None and item.added is not None
        if named and named is not item and not (item and item.id == id):
            if named.done in (None, done):
                message = f"An item is done at index {quoted(index)}, but began at {quoted(named.index)}."
                self._misindexed(index, message, raises=taken or named.done is not None)
                return named
        elif item and (item.done is None or _repeats(item.done, done)):
            return item
        if item and item.done is not None:
            self._misindexed(index, f"A second item is done at index {quoted(index)}.", raises=taken)
        elif item:
            return item
        return self._new(index, id, string(done, "type"))

    def _misindexed(self, index: Index, message: str, *, raises: bool) -> None:
        """A missing index has been reported as a missing field. It is graver where the SDK needs it."""
        found = self._found
        if index is not None and not found.has(rules.EVENT_FIELDS, detail="output_index"):
            found.note(rules.OUTPUT_INDEX, message, field="output_index", sdk=None if raises else works())
        elif raises:
            found.note(
                rules.EVENT_PAYLOAD, "An item's events have no integer `output_index`.", "output_index"
            )

    def _check_identity(self, kind: str, added: Json, done: Json) -> None:
        changed = [name for name in _IDENTITY if added.get(name) != done.get(name)]
        if kind in CALLS and added.get("id") is None and "id" in changed:
            changed.remove("id")  # A call may get its id late: the SDK knows it by its `call_id`.
        if not changed:
            return
        name, found = changed[0], self._found
        message = f"The `{name}` was {quoted(added.get(name))} when added, and is {quoted(done.get(name))}."
        root = found.note(rules.ITEM_IDENTITY, message, name, field=name)
        # An id that one event lacks or has wrong is also a missing field, and differs from the others.
        for requirement in (response_rules.ITEM_FIELDS, response_rules.ITEM_USABLE):
            found.fold(root, requirement, f"{kind}.{name}")
            found.fold(root, requirement, f"item.{name}")
        found.fold(root, rules.ITEM_ID_STABLE)
        found.spoil([f"item.{name}"], root)


def _repeats(earlier: Json, done: Json) -> bool:
    return alike(earlier, done) or all(earlier.get(key) == done.get(key) for key in _IDENTITY)


def _index(event: Json) -> Index:
    index = event.get("output_index")
    return index if type(index) is int or type(index) is str else None
