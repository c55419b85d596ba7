"""What a strict vendor refuses in a Responses request."""

from collections.abc import Container
from typing import TYPE_CHECKING, Any

from hopspec_mock.simulator import ciphertext
from hopspec_mock.simulator.refusal import Refusal
from hopspec_wire.catalog import Catalog, CatalogError
from hopspec_wire.items import ID_PREFIXES
from hopspec_wire.jsontext import Json

if TYPE_CHECKING:
    from hopspec_mock.upstream import Upstream

MIN_OUTPUT_TOKENS = 16
_NUMBER = (int, float)
_TYPES: dict[str, tuple[type, ...]] = {
    "background": (bool,),
    "context_management": (list,),
    "conversation": (str, dict),
    "include": (list,),
    "input": (str, list),
    "instructions": (str,),
    "max_output_tokens": (int,),
    "max_tool_calls": (int,),
    "metadata": (dict,),
    "model": (str,),
    "parallel_tool_calls": (bool,),
    "previous_response_id": (str,),
    "prompt": (dict,),
    "prompt_cache_key": (str,),
    "prompt_cache_options": (dict,),
    "prompt_cache_retention": (str,),
    "reasoning": (dict,),
    "safety_identifier": (str,),
    "service_tier": (str,),
    "store": (bool,),
    "stream": (bool,),
    "stream_options": (dict,),
    "temperature": _NUMBER,
    "text": (dict,),
    "tool_choice": (str, dict),
    "tools": (list,),
    "top_logprobs": (int,),
    "top_p": _NUMBER,
    "truncation": (str,),
    "user": (str,),
}
_CODEX_PARAMETERS = ("additional_tools", "client_metadata", "generate", "type")
_RANGES = {"temperature": (0, 2), "top_p": (0, 1), "max_output_tokens": (MIN_OUTPUT_TOKENS, float("inf"))}
_CALL_OF = {
    "function_call_output": "function_call",
    "custom_tool_call_output": "custom_tool_call",
    "tool_search_output": "tool_search_call",
}
_REQUIRED = {
    "message": ("role", "content"),
    "function_call": ("call_id", "name", "arguments"),
    "custom_tool_call": ("call_id", "name", "input"),
    "function_call_output": ("call_id", "output"),
    "custom_tool_call_output": ("call_id", "output"),
    "reasoning": ("summary",),
    "compaction": ("encrypted_content",),
}


def check(body: Json, earlier: list[Json], given: list[Json], upstream: "Upstream") -> None:
    """`earlier` is what `previous_response_id` stands for, and `given` is the request's own input."""
    _check_parameters(body)
    if upstream.refuse_unknown:
        refuse_unknown(body, (*_TYPES, *_CODEX_PARAMETERS))
    for position, item in enumerate(given):
        _check_item(item, f"input[{position}]", upstream.secret)
        if item.get("type") == "compaction_trigger" and position != len(given) - 1:
            raise Refusal(
                "A compaction_trigger must be the last item.", "invalid_value", f"input[{position}]"
            )
    _check_pairs(earlier + given)
    _check_tools(body, earlier + given)


def refuse_unknown(body: Json, known: Container[str]) -> None:
    for name in body:
        if name not in known:
            raise Refusal(f"Unknown parameter: '{name}'.", "unknown_parameter", name)


def missing(param: str) -> Refusal:
    return Refusal(f"Missing required parameter: '{param}'.", "missing_required_parameter", param)


def _check_parameters(body: Json) -> None:
    for name, value in body.items():
        if value is None or name not in _TYPES:
            continue
        if type(value) not in _TYPES[name]:
            raise Refusal(f"Invalid type for '{name}'.", "invalid_type", name)
        if name in _RANGES and not _RANGES[name][0] <= value <= _RANGES[name][1]:
            low, high = _RANGES[name]
            raise Refusal(f"Invalid '{name}': expected a value from {low} to {high}.", "invalid_value", name)
    given = body.get("input")
    if given is None and not body.get("previous_response_id") and not body.get("prompt"):
        raise missing("input")
    if isinstance(given, list) and not all(isinstance(item, dict) for item in given):
        raise Refusal("Invalid type for 'input': each item must be an object.", "invalid_type", "input")


def _check_item(item: Json, param: str, secret: bytes) -> None:
    kind: Any = item.get("type", "item_reference" if "id" in item else None)
    if not isinstance(kind, str):
        raise missing(f"{param}.type")
    for field in _REQUIRED.get(kind, ()):
        if item.get(field) is None:
            raise missing(f"{param}.{field}")
        if field in ("call_id", "name", "arguments", "input", "role") and not isinstance(item[field], str):
            raise Refusal(f"Invalid type for '{param}.{field}'.", "invalid_type", f"{param}.{field}")
    if kind == "message" and item["role"] not in ("user", "assistant", "system", "developer"):
        raise Refusal(f"Invalid value: '{item['role']}'.", "invalid_value", f"{param}.role")
    id, prefix = item.get("id"), ID_PREFIXES.get(kind)
    if id is not None and prefix and not str(id).startswith(prefix):
        message = f"Invalid '{param}.id': '{id}'. Expected an ID that begins with '{prefix}'."
        raise Refusal(message, "invalid_value", f"{param}.id")
    blob = item.get("encrypted_content") if kind in ("reasoning", "compaction") else None
    if blob is not None and ciphertext.unseal(secret, kind, id, blob) is None:
        message = f"The encrypted content for item {id or param} could not be verified."
        raise Refusal(message, "invalid_encrypted_content", f"{param}.encrypted_content")


def _check_pairs(history: list[Json]) -> None:
    unanswered: dict[tuple[object, str], None] = {}
    for item in history:
        kind, call_id = str(item.get("type")), str(item.get("call_id"))
        if item.get("execution") == "server":
            continue
        if kind in _CALL_OF.values():
            unanswered[kind, call_id] = None
        elif kind in _CALL_OF and unanswered.pop((_CALL_OF[kind], call_id), True):
            raise Refusal(f"No tool call found for {kind} with call_id {call_id}.", None, "input")
    for call, call_id in unanswered:
        raise Refusal(f"No tool output found for {call} {call_id}.", None, "input")


def _check_tools(body: Json, history: list[Json]) -> None:
    try:
        catalog = Catalog(body | {"input": history})
    except CatalogError as error:
        raise Refusal(f"Invalid {error}.", "invalid_value", error.param) from None
    choice = body.get("tool_choice")
    if isinstance(choice, str) and choice not in ("auto", "none", "required"):
        raise Refusal(f"Invalid value: '{choice}'.", "invalid_value", "tool_choice")
    if choice == "required" and not catalog.tools and not catalog.others:
        raise Refusal(
            "Tool choice 'required' must be specified with 'tools'.", "invalid_value", "tool_choice"
        )
    if isinstance(choice, dict) and choice.get("type") in ("function", "custom"):
        name = str(choice.get("name"))
        if not catalog.find(name, choice.get("namespace")) and all(
            t.name != name for t in catalog.tools.values()
        ):
            raise Refusal(f"Tool choice '{name}' not found in 'tools'.", "invalid_value", "tool_choice")
