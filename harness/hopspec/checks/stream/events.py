"""The event types whose fields are known. Any other type is legal, and is not looked into."""

from typing import NamedTuple

from hopspec_wire.events import CALLS, PARTS, TERMINAL, Streamed

ADDED, DONE = "response.output_item.added", "response.output_item.done"
CREATED = "response.created"
SNAPSHOTS = frozenset({CREATED, "response.queued", "response.in_progress", *TERMINAL})
# The SDK's accumulator looks up the item of these events, and raises without it or without these fields.
LOOKED_UP = {
    "response.content_part.added": ("part",),
    "response.output_text.delta": ("content_index", "delta"),
    "response.output_text.done": ("content_index",),
    "response.function_call_arguments.delta": ("delta",),
}
NEEDED_BY_SDK = LOOKED_UP | dict.fromkeys(SNAPSHOTS, ("response",)) | {DONE: ("item",)}


class Filling(NamedTuple):
    """An event that fills an item."""

    stage: str  # `delta`, `done`, `part.added` or `part.done`.
    how: Streamed
    owners: tuple[str, ...]  # The types of item that it can belong to.
    payload: str


def _fillings() -> dict[str, Filling]:
    found = {}
    for name, how in (PARTS | CALLS).items():
        owner = name if name in CALLS else "message" if name in ("output_text", "refusal") else "reasoning"
        found[f"{how.events}.delta"] = Filling("delta", how, (owner,), "delta")
        found[f"{how.events}.done"] = Filling("done", how, (owner,), how.field)
        for stage in ("added", "done") if how.holder else ():
            found[f"{how.part_events}.{stage}"] = Filling(
                f"part.{stage}", how, ("message", "reasoning"), "part"
            )
    return found


def _fields() -> dict[str, dict[str, type]]:
    address: dict[str, type] = {"item_id": str, "output_index": int}
    found: dict[str, dict[str, type]] = {kind: {"response": dict} for kind in SNAPSHOTS}
    found[ADDED] = found[DONE] = {"output_index": int, "item": dict}
    for kind, filling in FILLINGS.items():
        found[kind] = address | {filling.payload: dict if filling.payload == "part" else str}
        if filling.how.part_index:
            found[kind][filling.how.part_index] = int
        if filling.how.events == "response.output_text" and filling.payload != "part":
            found[kind]["logprobs"] = list
    found["response.output_text.annotation.added"] = address | {"content_index": int, "annotation_index": int}
    found["response.compaction.compacting"] = address
    return found


FILLINGS = _fillings()
FIELDS = _fields()
