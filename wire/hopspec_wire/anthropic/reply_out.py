"""A Responses reply, for an Anthropic client."""

from hopspec_wire import items, sse
from hopspec_wire.anthropic.request_out import tool_input
from hopspec_wire.jsontext import Json
from hopspec_wire.pivot.fields import Untranslatable
from hopspec_wire.pivot.follow import Followed, Writer, contents, counts, stop_of
from hopspec_wire.pivot.seal import seal, unseal

_STOP = {"end": "end_turn", "calls": "tool_use", "length": "max_tokens", "filter": "refusal"}
_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
    529: "overloaded_error",
}
_STATUSES = {
    "invalid_prompt": 400,
    "context_length_exceeded": 400,
    "insufficient_quota": 402,
    "rate_limit_exceeded": 429,
    "server_is_overloaded": 529,
}
_DELTAS = {
    "text": ("text_delta", "text"),
    "refusal": ("text_delta", "text"),
    "thought": ("thinking_delta", "thinking"),
    "arguments": ("input_json_delta", "partial_json"),
}


def write_error(status: int, body: Json) -> Json:
    """A Responses error body in Anthropic's shape, where the type follows from the status."""
    error = body["error"]
    kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    # Anthropic's clients compact their history on these words.
    prefix = "prompt is too long: " if error.get("code") == "context_length_exceeded" else ""
    return {
        "type": "error",
        "error": {"type": kind, "message": prefix + error["message"].removeprefix(prefix)},
    }


def write_reply(response: Json) -> Json:
    """Raises Untranslatable for a call that is not a function's."""
    output = response.get("output") or []
    content = [block for item in output if (block := _block(item))]
    return _message(response) | {"content": content, "stop_reason": _stop_reason(response, output)}


class StreamWriter(Writer):
    """Blocks may not overlap, so an item that begins while another is open waits for its turn."""

    def __init__(self, request: Json) -> None:
        super().__init__()
        self._waiting: dict[Followed, list[tuple[str, str]]] = {}
        self._index = -1
        self._in_block = False

    def encode(self, events: list[Json]) -> bytes:
        return b"".join([sse.encode(event) for event in events])

    def _start(self, response: Json) -> None:
        self._events.append({"type": "message_start", "message": _message(response)})

    def _open(self, followed: Followed) -> None:
        if contents(followed.item):
            self._waiting[followed] = []
            self._advance()

    def _add(self, followed: Followed, channel: str, piece: str) -> None:
        if self._in_block and followed is next(iter(self._waiting)):
            self._send_piece(channel, piece)
        else:
            self._waiting[followed].append((channel, piece))
            self._advance()

    def _close(self, followed: Followed) -> None:
        self._advance()

    def _advance(self) -> None:
        while self._waiting:
            followed, pieces = next(iter(self._waiting.items()))
            item = followed.item
            if not self._in_block and (block := _opening(item, bool(pieces), followed.closed)):
                self._index, self._in_block = self._index + 1, True
                self._send("content_block_start", content_block=block)
            for channel, piece in pieces:
                self._send_piece(channel, piece)
            pieces.clear()
            if not followed.closed:
                return
            if self._in_block:
                self._stop_block(item)
            del self._waiting[followed]

    def _stop_block(self, item: Json) -> None:
        if item["type"] == "reasoning" and (signature := _thinking(item, "").get("signature")):
            self._send("content_block_delta", delta={"type": "signature_delta", "signature": signature})
        self._send("content_block_stop")
        self._in_block = False

    def _send_piece(self, channel: str, piece: str) -> None:
        kind, name = _DELTAS[channel]
        self._send("content_block_delta", delta={"type": kind, name: piece})

    def _send(self, kind: str, **fields: Json) -> None:
        self._events.append({"type": kind, "index": self._index, **fields})

    def _end(self, response: Json, output: list[Json]) -> None:
        delta = {"stop_reason": _stop_reason(response, output), "stop_sequence": None}
        self._events.append({"type": "message_delta", "delta": delta, "usage": _usage(response)})
        self._events.append({"type": "message_stop"})

    def _error(self, body: Json) -> Json:
        return write_error(_STATUSES.get(body["error"]["code"], 500), body)


def _opening(item: Json, has_text: bool, closed: bool) -> Json | None:
    """The empty block that begins an item, once it is known that the item has something to show."""
    if item["type"] == "message":
        return {"type": "text", "text": ""} if has_text else None
    if item["type"] != "reasoning":
        return _tool_use(item, {})
    if not has_text and not (closed and item.get("encrypted_content")):
        return None
    block = {} if has_text else _thinking(item, "")
    return block if "data" in block else {"type": "thinking", "thinking": "", "signature": ""}


def _block(item: Json) -> Json | None:
    said = contents(item)
    if "arguments" in said:
        return _tool_use(item, tool_input(said["arguments"]))
    text = "".join(said.values())
    if item["type"] == "reasoning" and (text or item.get("encrypted_content")):
        return _thinking(item, text)
    return {"type": "text", "text": text} if text else None


def _tool_use(item: Json, input: Json) -> Json:
    if item["type"] != "function_call":
        raise Untranslatable("output", f"Anthropic Messages has no equivalent of a `{item['type']}`")
    return {"type": "tool_use", "id": item["call_id"], "name": item["name"], "input": input}


def _thinking(item: Json, text: str) -> Json:
    """Anthropic's own state goes back as it came. Any other is marked, and travels as the signature."""
    ciphertext = item.get("encrypted_content") or ""
    origin, state = unseal(ciphertext, "encrypted_content")
    if origin == "redacted_thinking":
        return {"type": origin, "data": state}
    native = origin == "thinking" and unseal(state, "encrypted_content")[0] is None
    return {
        "type": "thinking",
        "thinking": text,
        "signature": state if native else seal("responses", ciphertext),
    }


def _message(response: Json) -> Json:
    return {
        "id": f"msg_{(response.get('id') or items.new_id('resp')).removeprefix('resp_')}",
        "type": "message",
        "role": "assistant",
        "model": response.get("model", ""),
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": _usage(response),
    }


def _stop_reason(response: Json, output: list[Json]) -> str:
    stop = stop_of(response, output)
    return (
        "refusal" if stop == "end" and any(contents(item).get("refusal") for item in output) else _STOP[stop]
    )


def _usage(response: Json) -> Json:
    total, output, cached, written, reasoning = counts(response.get("usage") or {})
    return {
        "input_tokens": max(total - cached - written, 0),
        "cache_read_input_tokens": cached,
        "cache_creation_input_tokens": written,
        "output_tokens": output,
        "output_tokens_details": {"thinking_tokens": reasoning},
    }
