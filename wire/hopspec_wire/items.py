"""Constructors for the objects of the Responses API. Extra keywords become extra fields."""

import os
import time
from typing import Any

from hopspec_wire.jsontext import Json, dumps

# OpenAI refuses a replayed item whose id has another type's prefix.
ID_PREFIXES = {
    "message": "msg",
    "reasoning": "rs",
    "function_call": "fc",
    "custom_tool_call": "ctc",
    "tool_search_call": "tsc",
    "web_search_call": "ws",
    "compaction": "cmp",
}
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def new_id(prefix: str) -> str:
    return f"{prefix}_{os.urandom(16).hex()}"


def message(text: str, **fields: Any) -> Json:
    """An assistant message."""
    part = {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
    return {"type": "message", "status": "completed", "role": "assistant", "content": [part], **fields}


def input_message(text: str, role: str = "user", **fields: Any) -> Json:
    return {"type": "message", "role": role, "content": [{"type": "input_text", "text": text}], **fields}


def reasoning(*summaries: str, **fields: Any) -> Json:
    summary = [{"type": "summary_text", "text": text} for text in summaries]
    return {"type": "reasoning", "summary": summary, **fields}


def function_call(name: str, arguments: str | Json = "{}", **fields: Any) -> Json:
    text = arguments if isinstance(arguments, str) else dumps(arguments).decode()
    return {"type": "function_call", "status": "completed", "name": name, "arguments": text, **fields}


def custom_tool_call(name: str, input: str, **fields: Any) -> Json:
    return {"type": "custom_tool_call", "status": "completed", "name": name, "input": input, **fields}


def tool_output(call: Json, output: str | list[Json], **fields: Any) -> Json:
    """The client's result for a function or custom call."""
    return {"type": f"{call['type']}_output", "call_id": call["call_id"], "output": output, **fields}


def compaction(**fields: Any) -> Json:
    return {"type": "compaction", **fields}


def usage(input: int, output: int, *, cached: int = 0, cache_write: int = 0, reasoning: int = 0) -> Json:
    """Whole usage. Codex fails a turn whose usage lacks any of these counts."""
    return {
        "input_tokens": input,
        "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": cache_write},
        "output_tokens": output,
        "output_tokens_details": {"reasoning_tokens": reasoning},
        "total_tokens": input + output,
    }


def response(id: str, model: str, **fields: Any) -> Json:
    """A response that has not begun, with every field that the SDK requires."""
    return {
        "id": id,
        "object": "response",
        "created_at": int(time.time()),
        "status": "in_progress",
        "error": None,
        "incomplete_details": None,
        "model": model,
        "output": [],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": None,
        **fields,
    }


def error(
    message: str, code: str | None = None, *, type: str = "invalid_request_error", param: str | None = None
) -> Json:
    """The body of an HTTP error."""
    return {"error": {"message": message, "type": type, "param": param, "code": code}}


def error_type(status: int) -> str:
    """The `type` of an HTTP error that has none of its own."""
    return "server_error" if status >= 500 else _ERROR_TYPES.get(status, "invalid_request_error")


def input_items(request: Json) -> list[Json]:
    """A request's input as typed items. The SDK also sends a bare string, and messages with no `type`."""
    given = request.get("input")
    if isinstance(given, str):
        return [input_message(given)]
    found = [item for item in given if isinstance(item, dict)] if isinstance(given, list) else []
    return [item if "type" in item or "role" not in item else {"type": "message", **item} for item in found]


def text_of(content: object) -> str:
    """The text of a message's content or a tool's output: a string, or a list of parts."""
    if isinstance(content, list):
        texts = (part.get("text") for part in content if isinstance(part, dict))
        return "".join(text for text in texts if isinstance(text, str))
    return content if isinstance(content, str) else ""
