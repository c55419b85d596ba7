"""An Anthropic client's request, as a Responses request."""

from hopspec_wire import items
from hopspec_wire.anthropic.request_out import BUDGETS
from hopspec_wire.jsontext import Json, dumps
from hopspec_wire.pivot.fields import Fields, Untranslatable, present
from hopspec_wire.pivot.names import CallIds, digest
from hopspec_wire.pivot.prompt import Inbound
from hopspec_wire.pivot.seal import seal, unseal

FAILED_RESULT = "The tool call failed:"
_CHOICES = {"auto": "auto", "none": "none", "any": "required"}


def read_request(body: Json) -> Inbound:
    """Raises Untranslatable."""
    rest = Fields(body)
    rest.defaults(stop_sequences=[], service_tier="auto", speed="standard")
    # A Responses upstream caches by itself. Context edits only trim what the client sends anyway.
    rest.omit("cache_control", "context_management", "diagnostics", "service_tier", "speed")
    output, choice = rest.child("output_config"), rest.child("tool_choice")
    history = _history(rest)
    request = {"store": False, "input": history} | present(
        max_output_tokens=rest.get("max_tokens", int),
        tools=[_tool(tool) for tool in rest.each("tools")],
        tool_choice=_choice(choice),
        parallel_tool_calls=False if choice.get("disable_parallel_tool_use", bool) else None,
        reasoning=_reasoning(rest.child("thinking"), output.get("effort", str)),
        text=present(format=_format(output.child("format"))),
        prompt_cache_key=_cache_key(rest.child("metadata"), history),
    )
    output.refuse_rest("the Responses API")
    for name in rest.unread.keys() & request.keys():
        raise rest.unknown(name, name)
    return Inbound(request | rest.unread, sorted(rest.omitted))


def _cache_key(metadata: Fields, history: list[Json]) -> str:
    """Anthropic has no cache key. A session is known by its user id, or else by how it began."""
    first = next((position for position, item in enumerate(history) if item.get("role") == "user"), 0)
    return digest(metadata.get("user_id", str) or dumps(history[: first + 1]).decode())[:32]


def _tool(tool: Fields) -> Json:
    if (kind := tool.get("type", str)) not in (None, "custom"):
        raise Untranslatable(tool.path, f"a `{kind}` tool needs an Anthropic upstream")
    declared: Json = {"type": "function", "name": tool.need("name", str), **tool.take("description")}
    # Responses is strict unless told otherwise, and Anthropic is not.
    declared |= {"parameters": tool.need("input_schema", dict), "strict": bool(tool.get("strict", bool))}
    tool.omit_rest()
    return declared


def _choice(choice: Fields) -> str | Json | None:
    kind = choice.get("type", str)
    if kind == "tool":
        return {"type": "function", "name": choice.need("name", str)}
    if kind and kind not in _CHOICES:
        raise choice.unknown("type", kind)
    return _CHOICES[kind] if kind else None


def _reasoning(thinking: Fields, effort: str | None) -> Json:
    kind, budget = thinking.get("type", str), thinking.get("budget_tokens", int)
    if kind == "disabled":
        return {"effort": "none"}
    if budget is not None and effort is None:
        effort = next((level for level in ("low", "medium") if budget <= BUDGETS[level]), "high")
    shown = kind is not None and thinking.get("display", str) != "omitted"
    return present(effort=effort or (kind and "medium"), summary="auto" if shown else None)


def _format(format: Fields) -> Json | None:
    if not format.unread:
        return None
    schema = format.need("schema", dict)
    return {"type": "json_schema", "name": "output", "schema": schema, "strict": _can_be_strict(schema)}


def _can_be_strict(schema: object) -> bool:
    """Anthropic enforces schemas with optional properties, which OpenAI's strict mode refuses."""
    if isinstance(schema, list):
        return all(map(_can_be_strict, schema))
    if not isinstance(schema, dict):
        return True
    if schema.get("type") == "object":
        required, properties = schema.get("required", []), schema.get("properties", {})
        listed = isinstance(required, list) and isinstance(properties, dict)
        if schema.get("additionalProperties") is not False or not listed or len(required) < len(properties):
            return False
    return all(map(_can_be_strict, schema.values()))


def _history(request: Fields) -> list[Json]:
    ids, history = CallIds(plain=False), []
    if system := [_part(block) for block in request.parts("system", "text")]:
        history.append({"type": "message", "role": "system", "content": system})
    if "messages" not in request.unread:
        request.need("messages", list)
    for message in request.each("messages"):
        role = message.need("role", str)
        if role not in ("user", "assistant", "system"):
            raise message.unknown("role", role)
        parts: list[Json] | None = None  # Those of the message item that the latest blocks went into.
        for block in message.parts("content", "text"):
            translated = _block(block, role, ids)
            if not translated["type"].startswith(("input_", "output_")):
                history.append(translated)
                parts = None
            elif parts:
                parts.append(translated)
            else:
                history.append({"type": "message", "role": role, "content": (parts := [translated])})
        message.omit_rest()
    return history


def _block(block: Fields, role: str, ids: CallIds) -> Json:
    """An item, or a part of a message."""
    match block.unread.get("type"), role:
        case "text", "assistant":
            translated = {"type": "output_text", "text": block.need("text", str), "annotations": []}
        case "thinking", "assistant":
            summary = filter(None, [block.need("thinking", str)])
            translated = items.reasoning(*summary, **present(encrypted_content=_state(block)))
        case "redacted_thinking", "assistant":
            translated = items.reasoning(encrypted_content=seal("redacted_thinking", block.need("data", str)))
        case "tool_use", "assistant":
            call_id = ids.call(block.need("id", str))
            translated = items.function_call(
                block.need("name", str), block.need("input", dict), call_id=call_id
            )
        case "tool_result", "user":
            translated = _result(block, ids)
        case _:
            return _part(block)
    block.skip("type")
    block.omit_rest()
    return translated


def _state(block: Fields) -> str | None:
    signature = block.get("signature", str) or ""
    origin, state = unseal(signature, block.param("signature"))
    return (state if origin == "responses" else signature and seal("thinking", signature)) or None


def _result(block: Fields, ids: CallIds) -> Json:
    call_id = ids.result(block.need("tool_use_id", str), block.param("tool_use_id"))
    parts = [_part(part) for part in block.parts("content", "text")]
    status = block.get("status", str)
    if status == "running":
        raise block.unknown("status", status)
    if (
        block.get("is_error", bool) or status == "failed"
    ):  # Responses has no such flag, so it is said in words.
        parts.insert(0, {"type": "input_text", "text": FAILED_RESULT})
    only_text = all(part["type"] == "input_text" for part in parts)
    output = "\n\n".join(part["text"] for part in parts) if only_text else parts
    return {"type": "function_call_output", "call_id": call_id, "output": output}


def _part(block: Fields) -> Json:
    match kind := block.need("type", str):
        case "text":
            part = {"type": "input_text", "text": block.need("text", str)}
        case "image":
            part = {"type": "input_image", "image_url": _url(block.child("source")), "detail": "auto"}
        case "document":
            part = _document(block.child("source"), block.get("title", str))
        case _:
            raise block.unknown("type", kind)
    block.omit_rest()
    return part


def _document(source: Fields, title: str | None) -> Json:
    if source.unread.get("type") == "text":
        return {"type": "input_text", "text": "\n\n".join(filter(None, [title, source.need("data", str)]))}
    url = _url(source)
    if url.startswith("data:"):
        return {"type": "input_file", "file_data": url, "filename": title or "document.pdf"}
    return {"type": "input_file", "file_url": url}


def _url(source: Fields) -> str:
    match kind := source.need("type", str):
        case "url":
            return source.need("url", str)
        case "base64":
            return f"data:{source.need('media_type', str)};base64,{source.need('data', str)}"
    raise source.unknown("type", kind)
