"""Compares the `output` of the terminal event with the items that were streamed."""

from hopspec.checks.stream import stream_rules as rules
from hopspec.checks.stream.events import DONE
from hopspec.checks.stream.fields import objects, quoted, string
from hopspec.checks.stream.findings import Findings, worsen
from hopspec.checks.stream.items import ANSWERS, Item, Items
from hopspec.checks.stream.texts import contrast, text_in
from hopspec.requirements import Effect, breaks, degraded, works
from hopspec_wire.events import CALLS
from hopspec_wire.jsontext import Json

_LOSES_ITEM = degraded("Loses the item from its history.")
_WRONG_ITEM = breaks("Keeps the finished item, which is the one that is wrong.")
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
                raises = item.added is not None and not _same(item, final)
                _never_done(item.kind, found, rules.RAISES if raises else None)
        elif final is not None:
            if final != item.done:
                _compare(item, item.done, final, found)
        elif listed:
            found.note(
                rules.FINAL_OUTPUT,
                f"The final `output` lacks a {quoted(item.kind)} item that was streamed.",
                "missing",
                field="output",
                sdk=None if item.kind in ANSWERS else degraded("The final response lacks the item."),
                unless_spoiled=["output"],
            )
    if completed:
        for position in set(range(len(output))) - set(positions.values()):
            _never_done(string(output[position], "type"), found, rules.NOT_STREAMED)
    if len(output) == len(positions) == len(items.all) and not found.has(rules.OUTPUT_INDEX):
        for item, position in positions.items():
            if isinstance(item.index, int) and item.index != position:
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


def _never_done(kind: str, found: Findings, sdk: Effect | None) -> None:
    found.note(
        rules.ITEM_DONE,
        f"The response completes, but a {quoted(kind)} item was never sent as done.",
        codex=None if kind in ANSWERS or not kind else _LOSES_ITEM,
        sdk=sdk,
        unless_spoiled=[DONE],
    )


def _compare(item: Item, done: Json, final: Json, found: Findings) -> None:
    """Ciphertext is not compared: a server may encrypt the same reasoning twice."""
    listed = _meaning(final)
    for name, before in _meaning(done).items():
        after = listed.get(name)
        if (
            before is not None and after is not None and before != after
        ):  # A malformed field has its own rule.
            _differs(item, name, before, after, found)
            return
    _check_ciphertext(done, final, found)
    before_id, after_id = done.get("id"), final.get("id")
    if before_id in (after_id, None):
        return
    message = f"An item was done with the id {quoted(before_id)}, and ends with {quoted(after_id)}."
    if item.kind in CALLS and done.get("call_id") == final.get("call_id"):
        found.note(
            rules.FINAL_OUTPUT, message, "id", field="output.id", sdk=rules.RAISES, unless_spoiled=["item.id"]
        )
    elif isinstance(after_id, str):
        found.note(rules.ITEM_ID_STABLE, message, field="output.id", unless_spoiled=["item.id"])


def _check_ciphertext(done: Json, final: Json, found: Findings) -> None:
    in_done, in_final = done.get("encrypted_content"), final.get("encrypted_content")
    if done.get("type") == "reasoning" and bool(in_done) != bool(in_final):
        found.note(
            rules.CIPHERTEXT_KEPT,
            f"The ciphertext is only in the {'finished item' if in_done else 'final `output`'}.",
            "final" if in_done else "done",
            field="output.encrypted_content" if in_final else "output",
            codex=works() if in_done else None,
            sdk=None if in_done else works(),
            unless_spoiled=["item.type"],
        )


def _differs(item: Item, name: str, before: str, after: str, found: Findings) -> None:
    """Two views that agree outvote the third. Codex has the finished item, and the SDK the final one."""
    is_text = name in ("text", "arguments", "input")
    outvoted = item.texts.dispute if is_text else (item.added or {}).get(name) == after
    matters = item.kind in ANSWERS and name != "call_id"
    codex = _WRONG_ITEM if outvoted and matters else rules.FINAL_OUTPUT.clients["codex"]
    if is_text and item.texts.dispute:
        worsen(item.texts.dispute, {"codex": codex})
        return
    found.note(
        rules.FINAL_OUTPUT,
        f"In the final `output`, the {name} of a {quoted(item.kind)} item differs from what was streamed.",
        name,
        texts=contrast(before, after),
        codex=codex,
        sdk=None if matters and not outvoted else _OTHER_ITEM,
        unless_spoiled=[DONE, "response.completed", f"item.{name}"],
    )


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
        texts = list(map(text_in, item[holder])) if isinstance(item.get(holder), list) else [None]
        meaning["text"] = None if None in texts else "".join(filter(None, texts))
    return meaning
