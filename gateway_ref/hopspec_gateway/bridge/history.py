"""Reads a request's input into prompt entries, and pairs each call with its result."""

import json
from dataclasses import dataclass

from hopspec_gateway.bridge.errors import unusable
from hopspec_gateway.bridge.limits import Limits
from hopspec_wire.catalog import called_name
from hopspec_wire.events import CALLS
from hopspec_wire.items import input_items, text_of
from hopspec_wire.jsontext import Json, dumps
from hopspec_wire.strictjson import strict_loads

RESULTS = {f"{kind}_output": kind for kind in CALLS}
_ROLES = ("system", "developer", "user", "assistant")
_TEXT_FIELDS = {"input_text": "text", "output_text": "text", "text": "text", "refusal": "refusal"}
# What these stand for is kept by another server, or sealed by it. Leaving them out would lose it unseen.
_OPAQUE = ("item_reference", "compaction", "compaction_summary", "compaction_trigger")
_encode_sorted = json.JSONEncoder(sort_keys=True).encode


@dataclass(slots=True)
class Pair:
    """A call and its result, each in a form that spacing and key order do not change."""

    call_id: str
    kind: str
    param: str
    call: bytes
    result: bytes | None = None
    before_message: bool = False  # The client has said something since the result.


def call_entry(item: Json) -> Json:
    """A call as the prompt shows it."""
    field = CALLS[item["type"]].field
    try:
        value = strict_loads(item[field]) if field == "arguments" else item[field]
    except ValueError:  # Another provider's model wrote it, and the client has answered with an error.
        field, value = "unreadable_arguments", item[field]
    return {"call": item["call_id"], "name": called_name(item), field: value}


def canonical(entry: Json) -> bytes:
    return _encode_sorted(entry).encode()


class History:
    """Raises Refusal. Past calls are not held to today's catalog: a tool may have changed or gone."""

    def __init__(self, request: Json, limits: Limits) -> None:
        self.entries: list[Json] = []
        self.pairs: dict[str, Pair] = {}
        self.omitted: set[str] = set()  # Types of the parts of results that are not text.
        self.ends_in_message = False
        self._unheard: list[Pair] = []
        self._limits = limits
        items = _items(request)
        if request.get("instructions"):
            self.entries.append({"role": "system", "text": _text(request["instructions"], "instructions")})
        for position, item in enumerate(items):
            self._add(item, f"input[{position}]")
        for pair in self.pairs.values():
            if pair.result is None:
                raise unusable("missing_tool_result", pair.param, f"call {pair.call_id} has no result")

    def _add(self, item: Json, param: str) -> None:
        kind = item.get("type")
        if not isinstance(kind, str) or kind in _OPAQUE:
            raise unusable(
                "unsupported_input", param, f"a text-only model cannot take an item of type {kind!r}"
            )
        if kind == "message":
            self._message(item, param)
        elif kind in CALLS:
            self._call(item, param)
        elif kind in RESULTS:
            self._result(item, param)
        elif kind == "reasoning":
            if summary := text_of(item.get("summary")):
                self.entries.append({"thought": summary})
        elif kind != "additional_tools":
            hidden = ("id", "encrypted_content", "tools")
            self.entries.append({"item": {key: item[key] for key in item if key not in hidden}})

    def _message(self, item: Json, param: str) -> None:
        if item.get("role") not in _ROLES:
            raise unusable("invalid_input", f"{param}.role", f"expected one of {', '.join(_ROLES)}")
        self.entries.append({"role": item["role"], "text": _text(item.get("content"), f"{param}.content")})
        self.ends_in_message = item["role"] != "assistant"
        while self.ends_in_message and self._unheard:
            self._unheard.pop().before_message = True

    def _call(self, item: Json, param: str) -> None:
        for field in ("call_id", "name", CALLS[item["type"]].field):
            if not isinstance(item.get(field), str):
                raise unusable("invalid_tool_call", f"{param}.{field}", "expected a string")
        call_id, entry = item["call_id"], call_entry(item)
        if not (0 < len(call_id) <= 256 and call_id.isprintable()):
            raise unusable("invalid_tool_call", f"{param}.call_id", "expected 1 to 256 printable characters")
        if call_id in self.pairs:
            raise unusable("invalid_tool_call", f"{param}.call_id", f"{call_id} is used by two calls")
        if len(self.pairs) == self._limits.history_calls:
            raise unusable("too_many_tool_calls", "input", f"more than {len(self.pairs)} calls; compact it")
        self.pairs[call_id] = Pair(call_id, item["type"], param, canonical(entry))
        self.entries.append(entry)
        self.ends_in_message = False

    def _result(self, item: Json, param: str) -> None:
        call_id = item.get("call_id")
        pair = self.pairs.get(call_id) if isinstance(call_id, str) else None
        if pair is None or pair.kind != RESULTS[item["type"]]:
            raise unusable(
                "invalid_tool_result", param, f"no earlier {RESULTS[item['type']]} has this call_id"
            )
        if pair.result is not None:
            raise unusable("invalid_tool_result", param, f"call {pair.call_id} has two results")
        entry = {"result": call_id, "text": _text(item.get("output"), f"{param}.output", self.omitted)}
        pair.result = dumps(entry)
        self.entries.append(entry)
        self._unheard.append(pair)
        self.ends_in_message = False


def _items(request: Json) -> list[Json]:
    items, given = input_items(request), request.get("input")
    if not items or (isinstance(given, list) and len(given) != len(items)):
        raise unusable("invalid_input", "input", "expected a string, or a list of objects that is not empty")
    return items


def _text(content: object, param: str, omitted: set[str] | None = None) -> str:
    """With `omitted`, a part that is not text becomes a note.

    That is for results: Codex always offers `view_image`, and to refuse what it returns would end the
    conversation for good.
    """
    if isinstance(content, str):
        return content
    if not isinstance(content, list):
        raise unusable("invalid_input", param, "expected a string or a list of parts")
    texts = []
    for position, part in enumerate(content):
        kind = part.get("type") if isinstance(part, dict) else None
        if not isinstance(kind, str):
            raise unusable("invalid_input", f"{param}[{position}]", "expected an object with a `type`")
        if isinstance(text := part.get(_TEXT_FIELDS.get(kind, "")), str):
            texts.append(text)
        elif omitted is None or kind in _TEXT_FIELDS:
            raise unusable("unsupported_input", f"{param}[{position}]", "this model reads only text")
        else:
            omitted.add(kind)
            texts.append(f"[{kind} left out: you can read only text]")
    return "\n".join(texts)
