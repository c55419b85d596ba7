"""A Chat upstream's reply, as Responses events."""

from typing import Any

import msgspec
from msgspec import Struct

from hopspec_wire import items, sse
from hopspec_wire.jsontext import Json, dumps, loads
from hopspec_wire.pivot.assemble import OpenCall, Reader
from hopspec_wire.pivot.prompt import Outbound
from hopspec_wire.pivot.seal import seal

_INCOMPLETE = {"length": "max_output_tokens", "model_length": "max_output_tokens"} | dict.fromkeys(
    ("content_filter", "sensitive"), "content_filter"
)
_FAILED = frozenset({"error", "abort", "network_error", "insufficient_system_resource"})


class _Function(Struct):
    name: str | None = None
    arguments: str | Json | None = None


class _Call(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None


class _Message(Struct):
    content: str | list[Json] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[Json] | None = None
    tool_calls: list[_Call] | None = None


class _Choice(Struct):
    delta: _Message | None = None
    message: _Message | None = None
    finish_reason: str | None = None


class _Details(Struct):
    cached_tokens: float | None = None
    cache_write_tokens: float | None = None
    reasoning_tokens: float | None = None


class _Usage(Struct):
    prompt_tokens: float | None = None
    completion_tokens: float | None = None
    prompt_cache_hit_tokens: float | None = None  # DeepSeek's name for cached tokens.
    prompt_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None


class _Chunk(Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


class StreamReader(Reader):
    """Usage comes after `finish_reason`, so the response ends only with the stream."""

    BLANK_STATE = seal("chat", "[]")

    def __init__(self, sent: Outbound) -> None:
        super().__init__(sent)
        self._latest: dict[int | None, tuple[str | None, OpenCall]] = {}
        self._unnamed: dict[int | None, list[_Call]] = {}
        self._details: list[Json] = []

    def _read_frame(self, data: bytes) -> None:
        if data.strip() != sse.DONE:
            self._read(msgspec.convert(loads(data), _Chunk))
        elif self._reason:  # Proxies also write `[DONE]` after a stream that was cut.
            self._read_end()

    def _read_whole(self, reply: object) -> None:
        chunk = msgspec.convert(reply, _Chunk)
        if not chunk.error and not (chunk.choices and chunk.choices[0].message):
            raise ValueError("it has no `choices[0].message`")
        self._reason = "stop"
        self._read(chunk)

    def _read_end(self) -> None:
        if self._reason in _FAILED:
            self._fail(f"the upstream stopped with the finish reason `{self._reason}`")
        elif self._unnamed and self._reason not in _INCOMPLETE:
            self._fail("the upstream sent a tool call with no name")
        else:
            self._keep_details()
            self._end(_INCOMPLETE.get(self._reason or ""))

    def _read(self, chunk: _Chunk) -> None:
        if chunk.usage:
            self.usage = _usage(chunk.usage) or self.usage
        if chunk.error:
            self._fail(chunk.error)
        elif chunk.choices:
            choice = chunk.choices[0]
            if message := choice.delta or choice.message:
                self._read_message(message, whole=choice.delta is None)
            self._reason = choice.finish_reason or self._reason

    def _read_message(self, message: _Message, *, whole: bool) -> None:
        if thought := message.reasoning_content or message.reasoning:
            self._say("summary_text", thought)
        for detail in message.reasoning_details or ():
            self._add_detail(detail)
        text = items.text_of(message.content)
        if self._details and (text or message.refusal or message.tool_calls):
            self._keep_details()
        if text:
            self._say("output_text", text)
        if message.refusal:
            self._say("refusal", message.refusal)
        for position, call in enumerate(message.tool_calls or ()):
            self._read_call(position if whole else call.index, call)

    def _read_call(self, index: int | None, call: _Call) -> None:
        """Some upstreams number every call 0, or not at all: there, a new id begins a new call."""
        name = call.function.name if call.function else None
        known_id, opened = self._latest.get(index, (None, None))
        fragments = [call]
        if opened is None or (name and call.id and call.id != known_id):
            fragments = self._unnamed.setdefault(index, [])
            fragments.append(call)
            if not name:
                return
            given_id = next((fragment.id for fragment in self._unnamed.pop(index) if fragment.id), None)
            opened = self._open_call(given_id, name)
            self._latest[index] = given_id, opened
        for fragment in fragments:
            if fragment.function and (piece := fragment.function.arguments):
                self._add_arguments(opened, piece if isinstance(piece, str) else dumps(piece).decode())

    def _add_detail(self, detail: Json) -> None:
        """Streamed `reasoning_details` come in fragments, and must go back whole."""
        last = self._details[-1] if self._details else {}
        if "data" in detail or not last or any(last.get(key) != detail.get(key) for key in ("type", "index")):
            self._details.append(detail)
            return
        for key, value in detail.items():
            if value:
                last[key] = f"{last.get(key) or ''}{value}" if key in ("text", "summary") else value

    def _keep_details(self) -> None:
        if self._details:
            self._keep_state(seal("chat", dumps(self._details).decode()))
            self._details = []


def _usage(usage: _Usage) -> Json | None:
    if usage.prompt_tokens is None and usage.completion_tokens is None:
        return None
    inputs, outputs = usage.prompt_tokens_details or _Details(), usage.completion_tokens_details or _Details()
    return items.usage(
        int(usage.prompt_tokens or 0),
        int(usage.completion_tokens or 0),
        cached=int(inputs.cached_tokens or usage.prompt_cache_hit_tokens or 0),
        cache_write=int(inputs.cache_write_tokens or 0),
        reasoning=int(outputs.reasoning_tokens or 0),
    )
