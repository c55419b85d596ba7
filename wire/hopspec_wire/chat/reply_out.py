"""A Responses reply, for a Chat client."""

import time

from hopspec_wire import items
from hopspec_wire.chat.request_in import RESPONSES_FORMAT
from hopspec_wire.events import CALLS
from hopspec_wire.jsontext import Json, dumps
from hopspec_wire.pivot.fields import present
from hopspec_wire.pivot.follow import PARAGRAPH, Followed, Writer, contents, counts, stop_of

_FINISH = {"end": "stop", "calls": "tool_calls", "length": "length", "filter": "content_filter"}
_FIELDS = {"text": "content", "refusal": "refusal", "thought": "reasoning_content"}
_CALL_SHAPES = {"function_call": ("function", "arguments"), "custom_tool_call": ("custom", "input")}


def write_error(status: int, body: Json) -> Json:
    """Chat and Responses share one error shape."""
    return body


def write_reply(response: Json) -> Json:
    output = response.get("output") or []
    said = [contents(item) for item in output]
    text, refusal, thought = (
        PARAGRAPH.join(filter(None, (one.get(name) for one in said))) for name in _FIELDS
    )
    sealed = [item for item in output if _is_sealed(item)]
    calls = [_call(item, contents(item)["arguments"]) for item in output if item["type"] in CALLS]
    message = {
        "role": "assistant",
        "content": text or (None if calls or refusal else ""),
        "refusal": refusal or None,
    }
    message |= present(
        reasoning_content=thought or None,
        reasoning_details=[_detail(index, item) for index, item in enumerate(sealed)],
        tool_calls=calls,
    )
    choice = {
        "index": 0,
        "message": message,
        "finish_reason": _FINISH[stop_of(response, output)],
        "logprobs": None,
    }
    return _envelope(response, "chat.completion") | {"choices": [choice], **present(usage=_usage(response))}


class StreamWriter(Writer):
    """`request` is the client's own, which says whether it wants a usage chunk."""

    def __init__(self, request: Json) -> None:
        super().__init__()
        options = request.get("stream_options")
        self._wants_usage = isinstance(options, dict) and bool(options.get("include_usage"))
        self._envelope: Json = {}
        self._calls: dict[Followed, int] = {}
        self._speakers: dict[str, Followed] = {}
        self._details = 0

    def encode(self, events: list[Json]) -> bytes:
        framed = b"".join([b"data: %b\n\n" % dumps(event) for event in events])
        return framed + b"data: [DONE]\n\n" if events and self.ended and not self.failed else framed

    def _send(self, delta: Json, finish_reason: str | None = None) -> None:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        self._events.append({**self._envelope, "choices": [choice]})

    def _start(self, response: Json) -> None:
        self._envelope = _envelope(response, "chat.completion.chunk")
        self._send({"role": "assistant", "content": ""})

    def _open(self, followed: Followed) -> None:
        if followed.item["type"] in CALLS:
            index = self._calls[followed] = len(self._calls)
            self._send({"tool_calls": [{"index": index, **_call(followed.item, "")}]})

    def _add(self, followed: Followed, channel: str, piece: str) -> None:
        if channel == "arguments":
            kind, name = _CALL_SHAPES[followed.item["type"]]
            self._send({"tool_calls": [{"index": self._calls[followed], kind: {name: piece}}]})
            return
        if self._speakers.setdefault(channel, followed) is not followed:
            self._speakers[channel], piece = followed, PARAGRAPH + piece
        self._send({_FIELDS[channel]: piece})

    def _close(self, followed: Followed) -> None:
        if _is_sealed(followed.item):
            self._send({"reasoning_details": [_detail(self._details, followed.item)]})
            self._details += 1

    def _end(self, response: Json, output: list[Json]) -> None:
        self._send({}, _FINISH[stop_of(response, output)])
        if self._wants_usage and (usage := _usage(response)):
            self._events.append({**self._envelope, "choices": [], "usage": usage})

    def _error(self, body: Json) -> Json:
        return body


def _envelope(response: Json, kind: str) -> Json:
    return {
        "id": f"chatcmpl-{(response.get('id') or items.new_id('resp')).removeprefix('resp_')}",
        "object": kind,
        "created": int(response.get("created_at") or time.time()),
        "model": response.get("model", ""),
    }


def _call(item: Json, text: str) -> Json:
    kind, name = _CALL_SHAPES[item["type"]]
    return {"id": item["call_id"], "type": kind, kind: {"name": item["name"], name: text}}


def _is_sealed(item: Json) -> bool:
    return item["type"] == "reasoning" and bool(item.get("encrypted_content"))


def _detail(index: int, item: Json) -> Json:
    """Chat has no field for reasoning state. This is OpenRouter's, which clients already send back."""
    return {
        "type": "reasoning.encrypted",
        "index": index,
        "format": RESPONSES_FORMAT,
        "data": item["encrypted_content"],
        "summary": contents(item)["thought"],
    }


def _usage(response: Json) -> Json | None:
    if not response.get("usage"):
        return None
    prompt, completion, cached, written, reasoning = counts(response["usage"])
    return {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "total_tokens": prompt + completion,
        "prompt_tokens_details": {"cached_tokens": cached, "cache_write_tokens": written},
        "completion_tokens_details": {"reasoning_tokens": reasoning},
    }
