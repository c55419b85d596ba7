"""The pivot as a Responses upstream gets it, when the client spoke another protocol."""

import re
from typing import Any

from hopspec_wire.jsontext import Json
from hopspec_wire.pivot.fields import Fields
from hopspec_wire.pivot.options import Options
from hopspec_wire.pivot.prompt import Inbound
from hopspec_wire.pivot.seal import unseal

_CARRIED = (
    *("model", "instructions", "input", "tools", "tool_choice", "parallel_tool_calls", "stream", "store"),
    *("max_output_tokens", "temperature", "top_p", "reasoning", "text", "metadata", "moderation"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"),
    *("service_tier", "user", "safety_identifier"),
)
_UNICODE_PROPERTY = re.compile(r"\\[pP]\{")


def write_request(request: Json, options: Options) -> Inbound:
    rest = Fields(request)
    rest.omit(*options.omit)
    body = rest.take(*_CARRIED)
    rest.refuse_rest("the Responses API")
    body["input"] = [item for item in request["input"] if not _is_foreign(item)]
    if len(body["input"]) < len(request["input"]):
        rest.note("input.reasoning")
    if "tools" in body:
        body["tools"] = [_portable(tool, rest) for tool in body["tools"]]
    # With nothing stored, only ciphertext keeps reasoning. Models that do not reason refuse the field.
    if "reasoning" in body or any(item["type"] == "reasoning" for item in body["input"]):
        body["include"] = ["reasoning.encrypted_content"]
    return Inbound(body, sorted(rest.omitted))


def _is_foreign(item: Json) -> bool:
    state = item.get("encrypted_content")
    return item["type"] == "reasoning" and (not state or unseal(state, "messages")[0] is not None)


def _portable(schema: Any, rest: Fields) -> Any:
    """OpenAI refuses patterns with Unicode property escapes, so the model is told of them in words."""
    if isinstance(schema, list):
        return [_portable(value, rest) for value in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {name: _portable(value, rest) for name, value in schema.items()}
    if isinstance(pattern := schema.get("pattern"), str) and _UNICODE_PROPERTY.search(pattern):
        del schema["pattern"]
        schema["description"] = f"{schema.get('description', '')} Must match the pattern {pattern}".lstrip()
        rest.note("tools[].pattern")
    return schema
