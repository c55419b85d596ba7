"""The fields of a response object and of its items, wherever one appears."""

from collections.abc import Iterator, Sequence
from typing import Literal

from hopspec.checks.stream import response_rules as rules
from hopspec.checks.stream.fields import NULL, Kinds, fault, kind_of, objects, quoted, string
from hopspec.checks.stream.findings import Findings
from hopspec.requirements import Effect, breaks, degraded, works
from hopspec_wire.events import CALLS, PARTS
from hopspec_wire.items import ID_PREFIXES
from hopspec_wire.jsontext import Json

# Codex reads an item when it is done. The SDK returns the one in the final output.
View = Literal["added", "done", "final"]
UNREAD = works("Does not read this part of the reply.")

_TWICE = breaks("Accepts both copies: a message is shown twice, and a command runs twice.")
_ENVELOPE: dict[str, Kinds] = {
    "object": (str,),
    "created_at": (int, float),
    "status": (str,),
    "model": (str,),
    "parallel_tool_calls": (bool,),
    "tool_choice": (str, dict),
    "tools": (list,),
    "output": (list,),  # These two come last: where they matter more, a stricter rule replaces this one.
    "id": (str,),
}
_STATUSES = ("queued", "in_progress", "completed", "incomplete", "failed", "cancelled")
_ALLOWED = {"object": ("response",), "status": _STATUSES}
_TEXT, _MAYBE_TEXT = (str,), (str, NULL)
# Codex drops an item in which one of these has another type.
_ESSENTIAL: dict[str, dict[str, Kinds]] = {
    "message": {"role": _TEXT, "content": (list,)},
    "function_call": {"call_id": _TEXT, "name": _TEXT, "arguments": _TEXT, "namespace": _MAYBE_TEXT},
    "custom_tool_call": {"call_id": _TEXT, "name": _TEXT, "input": _TEXT, "namespace": _MAYBE_TEXT},
    "reasoning": {"summary": (list,), "content": (list, NULL), "encrypted_content": _MAYBE_TEXT},
    "compaction": {"encrypted_content": _TEXT},
}
_TYPED = {kind: {"id": _MAYBE_TEXT, "status": _MAYBE_TEXT, **own} for kind, own in _ESSENTIAL.items()}
_PARTS_OF = {
    ("message", "content"): ("output_text", "refusal"),
    ("reasoning", "summary"): ("summary_text",),
    ("reasoning", "content"): ("reasoning_text",),
}
_OTHER_ROLES = ("user", "system", "developer")
_ALSO_REQUIRED = {"message": ("id", "status"), "reasoning": ("id",), "compaction": ("id",)}
_NOT_THE_ANSWER = ("id", "status", "role", "namespace", "content.annotations", "content.logprobs")


def check_envelope(response: Json, found: Findings, *, excluded: bool = False) -> None:
    """A response that was put together by hand lacks many fields at once, which is one fault."""
    problems = {
        field: problem
        for field in _ENVELOPE
        if (problem := _envelope_fault(response, field)) and not (excluded and field == "tools")
    }
    if problems:
        first, said = next(iter(problems)), "; ".join(f"`{field}` {text}" for field, text in problems.items())
        found.note(rules.RESPONSE_FIELDS, f"In the response, {said}.", first, field=first)
    if isinstance(created := response.get("created_at"), float) and created % 1:
        found.note(rules.WHOLE_SECONDS, f"`created_at` is {created}.", field="created_at")


def check_ending(response: Json, ending: str, found: Findings, *, codex: Effect | None = None) -> None:
    """`ending` is `completed`, `incomplete` or `failed`, as the terminal event or the status has it."""
    error, details = (_object(response, field) for field in ("error", "incomplete_details"))
    status = response.get("status")
    if status in _STATUSES and status != ending and (status != "cancelled" or ending == "completed"):
        message = f"`response.{ending}` holds a response whose status is {quoted(status)}."
        found.note(rules.STATUS_AGREES, message, field="status", codex=codex)
    elif ending == "completed":
        for field, said in (("error", error.get("message")), ("incomplete_details", details.get("reason"))):
            if said:
                message = f"The response is completed, but its `{field}` says {quoted(said)}."
                found.note(rules.STATUS_AGREES, message, field=field, codex=codex)
    elif status != "cancelled":
        owner, name = (error, "error") if ending == "failed" else (details, "incomplete_details")
        if lacking := [
            f for f in (("code", "message") if ending == "failed" else ("reason",)) if not string(owner, f)
        ]:
            path = f"{name}.{lacking[0]}"
            message = f"The response is {ending}, but has no string in `{path}`."
            found.note(rules.ENDING_EXPLAINED, message, path, field=path, codex=codex)


def check_output(response: Json, found: Findings, *, whole: bool, sound: Sequence[Json] = ()) -> None:
    """`whole` is false where an item may have been cut short, and is held to no more than when added.

    `sound` are items in which no fault was found. A repeat of one, in its place, is not looked at again.
    """
    output = response.get("output")
    for position, item in enumerate(output) if isinstance(output, list) else ():
        if position < len(sound) and item == sound[position]:
            continue
        if isinstance(item, dict):
            found.anchor = string(item, "id")
            check_item(item, "final" if whole else "added", found)
            found.anchor = ""
        else:
            message = f"`output` holds {kind_of(item)}, not an item."
            root = found.note(rules.ITEM_USABLE, message, "output", field="output", codex=UNREAD)
            found.spoil(["output"], root)


def check_item(item: Json, view: View, found: Findings) -> None:
    kind = string(item, "type")
    if not kind:
        seeming = "reasoning" if "summary" in item else "item"
        _unusable(found, view, seeming, "type", fault(item, "type", str) or "is empty")
    if kind not in _ESSENTIAL:
        return
    for field, problem in _essential_faults(item, kind):
        if view != "added" or field != "encrypted_content":  # Ciphertext is known only at the end.
            _unusable(found, view, kind, field, problem)
    for field in _ALSO_REQUIRED.get(kind, ()):
        if problem := fault(item, field, str):
            _incomplete(found, kind, field, problem)
    if view == "added":
        return
    for part in objects(item, "content"):
        if (
            kind == "message"
            and part.get("type") == "output_text"
            and (problem := fault(part, "annotations", list))
        ):
            _incomplete(found, kind, "content.annotations", problem)
    if kind == "message" and item.get("phase") not in (None, "commentary", "final_answer"):
        message = f"A message's `phase` is {quoted(item['phase'])}."
        found.note(rules.PHASE, message, field="phase", codex=None if view == "done" else UNREAD)
    if view == "done" and kind == "message" and item.get("role") in _OTHER_ROLES:
        message = f"The answer is a message whose `role` is {quoted(item['role'])}."
        codex = breaks("Shows no answer, and no error.")
        found.note(rules.ITEM_USABLE, message, "message.role", field="role", codex=codex, sdk=works())
    _check_ids(item, kind, found)


def check_unique(item: Json, seen: dict[tuple[str, str], Json], found: Findings, *, streamed: bool) -> None:
    """`seen` has the earlier items by their ids. A call's output rightly repeats a `call_id`."""
    kind = string(item, "type")
    fields = ("call_id", "id") if kind in CALLS else ("id",)
    for field in fields:
        value = string(item, field)
        earlier = seen.setdefault((field, value), item)
        if value and earlier is not item:
            twice = _TWICE if kind != "reasoning" and alike(earlier, item) else None
            raises = (
                streamed and earlier.get("type") == kind and field == fields[0]
            )  # The SDK's key for an item.
            sdk = None if raises else degraded("Returns both items under one id, which OpenAI refuses.")
            message = f"Two items have the `{field}` {quoted(value)}."
            found.note(
                rules.IDS_UNIQUE, message, field, field=field, codex=twice if streamed else UNREAD, sdk=sdk
            )
            return


def alike(one: Json, other: Json) -> bool:
    """Whether two items differ in nothing but their `id`."""
    return one | {"id": None} == other | {"id": None}


def _envelope_fault(response: Json, field: str) -> str:
    problem, allowed = fault(response, field, *_ENVELOPE[field]), _ALLOWED.get(field)
    return problem or (f"is {quoted(response[field])}" if allowed and response[field] not in allowed else "")


def _essential_faults(item: Json, kind: str) -> Iterator[tuple[str, str]]:
    for field, kinds in _TYPED[kind].items():
        value = item.get(field)
        if type(value) not in kinds:
            yield field, fault(item, field, *kinds)
        elif field in ("call_id", "name") and not value:
            yield field, "is empty"
        elif field == "role" and value not in ("assistant", *_OTHER_ROLES):
            yield field, f"is {quoted(value)}"
        elif isinstance(value, list):
            for part in value:
                if wrong := _part_fault(part, kind, field):
                    yield field + wrong[0], wrong[1]


def _part_fault(part: object, kind: str, holder: str) -> tuple[str, str] | None:
    if not isinstance(part, dict):
        return "", f"holds {kind_of(part)}, not a part"
    if problem := fault(part, "type", str):
        return ".type", problem
    if part["type"] == "text" and (kind, holder) != ("reasoning", "content"):
        return ".type", 'is "text", as in Chat Completions'
    how = PARTS.get(part["type"])
    if how and part["type"] not in _PARTS_OF[kind, holder]:
        return ".type", f"is {quoted(part['type'])}, which belongs elsewhere"
    if how and (problem := fault(part, how.field, str)):
        return f".{how.field}", problem
    for field in ("annotations", "logprobs") if part["type"] == "output_text" else ():
        if problem := fault(part, field, list, NULL):
            return f".{field}", problem
    return None


def _unusable(found: Findings, view: View, kind: str, field: str, problem: str) -> None:
    """Codex needs all of a finished item. From the final output, the SDK needs only the answer."""
    if view == "added" or (view == "final" and (kind == "reasoning" or field in _NOT_THE_ANSWER)):
        _incomplete(found, kind, field, problem)
        return
    codex: Effect | None = None
    if view == "final":
        codex = UNREAD
    elif kind == "reasoning":
        codex = degraded("Drops the item with its ciphertext, so the model loses its reasoning.")
    elif problem == "is empty" and field != "type":
        codex = breaks("Cannot run the call, or cannot pair it with its result.")
    sdk = rules.ITEM_FIELDS.clients["openai-python"] if view == "done" else None
    message = f"In a finished `{kind}`, `{field}` {problem}."
    found.note(rules.ITEM_USABLE, message, f"{kind}.{field}", field=field, codex=codex, sdk=sdk)


def _incomplete(found: Findings, kind: str, field: str, problem: str) -> None:
    found.note(rules.ITEM_FIELDS, f"In a `{kind}`, `{field}` {problem}.", f"{kind}.{field}", field=field)


def _check_ids(item: Json, kind: str, found: Findings) -> None:
    for field in ("id", "call_id"):
        if (length := len(string(item, field))) > rules.MAX_ID_LENGTH:
            message = f"The `{field}` of a `{kind}` has {length} characters."
            found.note(rules.ID_LENGTH, message, field, field=field)
    id, prefix = string(item, "id"), ID_PREFIXES[kind]
    if id and not id.startswith(prefix):
        message = f"A `{kind}` has the id {quoted(id)}, which does not begin with `{prefix}`."
        found.note(rules.ID_PREFIX, message, kind, field="id")


def _object(owner: Json, field: str) -> Json:
    value = owner.get(field)
    return value if isinstance(value, dict) else {}
