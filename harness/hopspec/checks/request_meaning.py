"""Which changes to a request alter what it means. The `semantic` profile is held to these."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from hopspec.checks.jsondiff import Difference, Entry, differences
from hopspec_wire.jsontext import Json

Weight = Literal["form", "meaning", "injected", "wrapped"]

MAX_ID = 64
# Options that steer the model, each with the values that steer nothing.
_STEERING: dict[str, tuple[Any, ...]] = {
    "background": (False,),
    "instructions": ("",),
    "max_output_tokens": (),
    "max_tool_calls": (),
    "parallel_tool_calls": (True,),
    "previous_response_id": (),
    "reasoning": ({},),
    "service_tier": ("auto",),
    "stream": (False,),
    "temperature": (1,),
    "text": ({}, {"format": {"type": "text"}}),
    "tool_choice": ("auto",),
    "tools": ([],),
    "top_p": (1,),
    "truncation": ("disabled",),
}
_OPTIONAL = {"include", "tools", "instructions", "metadata", "client_metadata", "reasoning", "text"}
_REFERENCES = {"previous_response_id", "container", "container_id"}
# Items that an upstream takes without their id and status.
_SELF_CONTAINED = {
    *("message", "reasoning", "compaction", "compaction_trigger", "additional_tools", "configuration_update"),
    *("function_call", "function_call_output", "custom_tool_call", "custom_tool_call_output"),
    *("tool_search_call", "tool_search_output"),
}
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def weighed(
    sent: Json, received: Json, renamed: dict[str, str], *, streams: bool
) -> Iterator[tuple[Difference, Weight]]:
    """The differences that are more than another spelling. `renamed` maps the client's ids to the upstream's."""
    sent, received = _spelled_out(_restored(sent, renamed) if renamed else sent), _spelled_out(received)
    if _is_expanded(sent, received):
        del sent["previous_response_id"]
        del received["input"][: -len(sent["input"])]
    refolded = streams and sent.get("stream") != received.get("stream")
    # Where calls were lost and none was renamed, numbering them would make every later one differ.
    if not _call_ids(received) < _call_ids(sent):
        sent, received = _with_paired_calls(sent), _with_paired_calls(received)
    for found in differences(sent, received):
        if refolded and found.label(1) in ("stream", "stream_options"):
            continue
        if weight := _weigh(found, renamed):
            yield found, weight


def _is_expanded(sent: Json, received: Json) -> bool:
    """Whether a gateway that stores responses put the earlier items in place of `previous_response_id`."""
    before, after = sent.get("input"), received.get("input")
    grew = isinstance(before, list) and isinstance(after, list) and len(after) > len(before) > 0
    return grew and "previous_response_id" in sent and not received.get("previous_response_id")


def _weigh(found: Difference, renamed: dict[str, str]) -> Weight | None:
    if found.kind == "order":
        return "form" if found.key == "properties" else None
    if found.kind == "spelling" or _is_same(found):
        return None
    if found.kind == "duplicate":
        return "meaning"
    if found.is_data:
        return "form" if found.kind == "added" and found.label(1).endswith("metadata") else "meaning"
    if found.label(1) == "input" and found.key in ("id", "call_id", "status") and len(found.path) == 3:
        return _weigh_bookkeeping(found, renamed)
    if isinstance(found.actual, str) and renamed.get(found.actual) == found.expected:
        if found.key in _REFERENCES:
            return "wrapped"
        return "meaning" if found.key == "encrypted_content" else None
    if found.kind == "added":
        return _weigh_addition(found)
    return _weigh_omission(found) if found.kind == "missing" and found.key else "meaning"


def _is_same(found: Difference) -> bool:
    if found.kind == "changed" and isinstance(found.expected, str):
        return bool(_SURROGATE.sub("\ufffd", found.expected) == found.actual)  # Half a character is none.
    if found.kind == "type" and found.label() in ("temperature", "top_p"):
        return bool(found.expected == found.actual) and not isinstance(found.actual, bool)
    return found.kind == "moved" and found.label() == "include"


def _weigh_bookkeeping(found: Difference, renamed: dict[str, str]) -> Weight | None:
    entry, actual = found.path[1], found.actual
    kind = entry.kind if isinstance(entry, Entry) else ""
    if found.key != "status" and len(str(actual)) > MAX_ID >= len(str(found.expected)):
        return "wrapped"
    if kind == "item_reference" or found.key == "call_id":
        return "wrapped" if isinstance(actual, str) and actual in renamed else "meaning"
    if kind in _SELF_CONTAINED or found.kind == "added":
        return None
    return None if found.key == "id" and found.kind == "changed" else "meaning"


def _weigh_addition(found: Difference) -> Weight | None:
    top, value = found.label(1), found.actual
    if top == "prompt_cache_key" or _is_filler(found, value):
        return None
    if not found.key:
        return "form" if top == "include" else "meaning"
    if value is None or top not in _STEERING:
        return "form"
    if found.key == top:
        return "form" if value in _STEERING[top] else "injected"
    steers = found.label() in ("reasoning.effort", "tools[function].strict") and value is not False
    return "injected" if steers else "form"


def _weigh_omission(found: Difference) -> Weight | None:
    """A typed struct leaves out empty values, but an empty tool output or summary is still required."""
    if _is_filler(found, found.expected):
        return None
    empty = found.label() in _OPTIONAL and found.expected in ([], {}, "")
    return "form" if empty or found.expected is None else "meaning"


def _is_filler(found: Difference, value: object) -> bool:
    """Fields of replayed output that the model never reads."""
    if found.label() == "input[reasoning].content":
        return not value
    return found.label(1) == "input" and found.key in ("annotations", "logprobs")


def _restored(value: Any, renamed: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _restored(item, renamed) for key, item in value.items()}
    if isinstance(value, list):
        return [_restored(item, renamed) for item in value]
    return renamed.get(value, value) if isinstance(value, str) else value


def _spelled_out(request: Json) -> Json:
    """The long form of the SDK's short forms: a string for the input, or for a message's content."""
    if isinstance(request.get("input"), str):
        request["input"] = [{"role": "user", "content": request["input"]}]
    for item in _items(request):
        if "role" in item:
            item.setdefault("type", "message")
        if item.get("type") == "message" and isinstance(item.get("content"), str):
            kind = "output_text" if item.get("role") == "assistant" else "input_text"
            item["content"] = [{"type": kind, "text": item["content"]}]
    return request


def _call_ids(request: Json) -> set[str]:
    return {str(item["call_id"]) for item in _items(request) if "call_id" in item}


def _with_paired_calls(request: Json) -> Json:
    """A call id counts only by which items it pairs, unless its call is in an earlier response."""
    labels: dict[str, str] = {}
    for item in _items(request):
        call = item.get("call_id")
        if not isinstance(call, str) or len(call) > MAX_ID:
            continue
        if not str(item.get("type")).endswith("_output"):
            labels.setdefault(call, f"(call {len(labels) + 1})")
        item["call_id"] = labels.get(call, call)
    return request


def _items(request: Json) -> list[Json]:
    given = request.get("input")
    return [item for item in given if isinstance(item, dict)] if isinstance(given, list) else []
