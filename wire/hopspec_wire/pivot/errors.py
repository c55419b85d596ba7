"""An upstream's error, in whichever shape it came, as a Responses error."""

import re

from hopspec_wire import items
from hopspec_wire.jsontext import Json, loads

MAX_MESSAGE = 2000
# Codex compacts its history on this code alone, and other vendors say it only in words.
_TOO_LONG = re.compile(
    r"prompt is too long|maximum context length|exceeds? (the )?(\w+ )?context (size|window|length|limit)",
    re.I,
)
_NAMED = ("type", "code", "param")
_CODES = {"rate_limit_error": "rate_limit_exceeded", "billing_error": "insufficient_quota"}


def read_error(status: int, body: bytes) -> Json:
    """The body of an HTTP error."""
    try:
        value = loads(body)
    except ValueError:
        value = body.decode(errors="replace")
    return error_of(value or f"the upstream answered {status}", items.error_type(status))


def error_of(value: object, fallback_type: str = "server_error") -> Json:
    if isinstance(value, dict):
        value = value.get("error") or value.get("detail") or value
    found = value if isinstance(value, dict) else {}
    message = str(found.get("message") or value)[:MAX_MESSAGE]
    kind, code, param = (held if isinstance(held := found.get(name), str) else None for name in _NAMED)
    if type(status := found.get("code")) is int and 400 <= status < 600:  # As OpenRouter and vLLM write it.
        kind = "server_error" if status in (402, 408) else items.error_type(status)
    code = "context_length_exceeded" if _TOO_LONG.search(message) else code or _CODES.get(kind or "")
    return items.error(message, code, type=kind or fallback_type, param=param)


def failure_of(value: object) -> Json:
    """The `error` of a failed response. Its code decides whether Codex retries."""
    error = error_of(value)["error"]
    fallback = "invalid_prompt" if error["type"] == "invalid_request_error" else "server_error"
    return {"code": error["code"] or fallback, "message": error["message"]}
