"""Compares the `output` of the terminal event with the items that were streamed."""

from hopspec.checks.stream import stream_rules as rules
from hopspec.checks.stream.events import DONE
from hopspec.checks.stream.fields import objects, quoted, string
from hopspec.checks.stream.findings import Findings
from hopspec.checks.stream.items import ANSWERS, Item, Items
from hopspec.checks.stream.texts import contrast, text_in
from hopspec.requirements import breaks, degraded
from hopspec_wire.events import CALLS
from hopspec_wire.jsontext import Json

_LOSES_ITEM = degraded("Loses the item from its history.")
_OTHER_ITEM = degraded("The final response and the events disagree about the item.")


def check_final(items: Items, response: Json, found: Findings, *, completed: bool) -> None:
    """An incomplete response may leave items open, and may or may not list them."""
    output = objects(response, "output")
    listed = isinstance(response.get("output"), list)  # Without a list, the SDK uses the done items.
    positions = _match(items.all, output)
    for item in items.all:
        final = output[positions[item]] if item in positions else None
        if item.done is None:
            if completed:
                _never_done(item.kind, found, raises=item.added is not None and not _same(item, final))
        elif final is not None:
            _compare(item, item.done, final, found)
        elif listed:
            found.note(
                rules.FINAL_OUTPUT,
                f"The final `output` lacks a {quoted(item.kind)} item that was streamed.",
                "missing",
                field="output",
                sdk=None if item.kind in ANSWERS else degraded("The final response lacks the item."),
            )
    if completed:
        for position in set(range(len(output))) - set(positions.values()):
            _never_done(string(output[position], "type"), found, raises=False)
    if len(output) == len(positions) == len(items.all) and not found.has(rules.OUTPUT_INDEX):
        for item, position in positions.items():
            if item.index not in (position, None):
                message = f"The item with the index {quoted(item.index)} is `output[{position}]` at the end."
                found.note(rules.OUTPUT_POSITION, message, field="output")


def _match(items: list[Item], output: list[Json]) -> dict[Item, int]:
    """Each item's position in the final output: by id, else by call id, else by type and order."""
    positions: dict[Item, int] = {}
    for key in ("id", "call_id", "type"):
        free: dict[str, list[int]] = {}
        for position in sorted(set(range(len(output))) - set(positions.values()), reverse=True):
            free.setdefault(string(output[position], key), []).append(position)
        for item in items:
            value = string(item.done or item.added or {"id": item.id, "type": item.kind}, key)
            if item not in positions and (value or key == "type") and free.get(value):
                positions[item] = free[value].pop()
    return positions


def _same(item: Item, final: Json | None) -> bool:
    added = item.added or {}
    return final is not None and all(added.get(key) in (final.get(key), None) for key in ("id", "call_id"))


def _never_done(kind: str, found: Findings, *, raises: bool) -> None:
    found.note(
        rules.ITEM_DONE,
        f"The response completes, but a {quoted(kind)} item was never sent as done.",
        codex=None if kind in ANSWERS or not kind else _LOSES_ITEM,
        sdk=rules.RAISES if raises else None,
        unless_spoiled=[DONE],
    )


def _compare(item: Item, done: Json, final: Json, found: Findings) -> None:
    """Ciphertext is not compared: a server may encrypt the same reasoning twice."""
    is_call = item.kind in CALLS
    for name, before in _meaning(done).items():
        after = _meaning(final).get(name)
        if after is None or before is None or before == after:  # A missing field is reported as such.
            continue
        if item.disputed and name not in ("name", "call_id", "namespace", "type"):
            if item.kind in ANSWERS:
                codex = breaks("Keeps the finished item, which is the one that is wrong.")
                found.note(rules.TEXT_AGREES, "", codex=codex, unless_spoiled=["disorder", DONE])
            return
        harmless = item.kind not in ANSWERS or name == "call_id"
        found.note(
            rules.FINAL_OUTPUT,
            f"In the final `output`, the {name} of a {quoted(item.kind)} item differs from what was streamed.",
            name,
            texts=contrast(before, after),
            sdk=_OTHER_ITEM if harmless else None,
            unless_spoiled=[DONE, "response.completed"],
        )
        return
    before_id, after_id = done.get("id"), final.get("id")
    if before_id == after_id or before_id is None or found.has(rules.ITEM_IDENTITY):
        return
    message = (
        f"An item was done with the id {quoted(before_id)}, and has {quoted(after_id)} in the final `output`."
    )
    if is_call and done.get("call_id") == final.get("call_id"):
        found.note(rules.FINAL_OUTPUT, message, "id", field="output.id", sdk=rules.RAISES)
    elif after_id is not None:
        found.note(rules.ITEM_ID_STABLE, message, field="output.id")


def _meaning(item: Json) -> dict[str, str | None]:
    """What a client takes from an item. None stands for a field that is malformed."""
    kind = string(item, "type")
    meaning: dict[str, str | None] = {"type": kind or None}
    if how := CALLS.get(kind):
        meaning |= {name: string(item, name) or None for name in ("call_id", "name")}
        meaning["namespace"] = string(item, "namespace")
        meaning[how.field] = item[how.field] if isinstance(item.get(how.field), str) else None
    elif kind in ("message", "reasoning"):
        holder = "content" if kind == "message" else "summary"
        texts = [text_in(part) for part in objects(item, holder)]
        whole = isinstance(item.get(holder), list) and None not in texts
        meaning["text"] = "".join(filter(None, texts)) if whole else None
    return meaning
