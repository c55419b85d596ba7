"""An Anthropic upstream's reply, as Responses events."""

from typing import Any

import msgspec
from msgspec import Struct

from hopspec_wire import items
from hopspec_wire.jsontext import Json, dumps, loads
from hopspec_wire.pivot.assemble import OpenCall, Reader
from hopspec_wire.pivot.prompt import Outbound
from hopspec_wire.pivot.seal import seal

_INCOMPLETE = {
    "max_tokens": "max_output_tokens",
    "model_context_window_exceeded": "max_output_tokens",
    "refusal": "content_filter",
}


class _Block(Struct):
    """A content block, or a delta of a block or of the message."""

    type: str = ""
    text: str | None = None
    thinking: str | None = None
    signature: str | None = None
    data: str = ""
    id: str | None = None
    name: str = ""
    input: Json | None = None
    partial_json: str | None = None
    stop_reason: str | None = None


class _Message(Struct):
    content: list[_Block] | None = None
    stop_reason: str | None = None
    usage: Json | None = None
    error: Any = None


class _Event(Struct):
    type: str = ""
    index: int = 0
    message: _Message | None = None
    content_block: _Block | None = None
    delta: _Block | None = None
    usage: Json | None = None
    error: Any = None


class StreamReader(Reader):
    """A block's end comes before the stop reason, so an item that may have been cut stays open until then."""

    BLANK_STATE = seal("thinking", "")

    def __init__(self, sent: Outbound) -> None:
        super().__init__(sent)
        self._counts: dict[str, int] = {}
        self._tool_uses: dict[int, tuple[OpenCall, Json | None]] = {}
        self._stopped: OpenCall | None = None
        self._signature = ""

    def _read_frame(self, data: bytes) -> None:
        event = msgspec.convert(loads(data), _Event)
        if event.type == "content_block_delta" and event.delta:
            self._add(event.index, event.delta)
        elif event.type == "content_block_start" and event.content_block:
            self._start(event.index, event.content_block)
        elif event.type == "content_block_stop":
            self._stop(event.index)
            self._close_whole_calls()
        elif event.type == "message_start" and event.message:
            self._count(event.message.usage)
        elif event.type == "message_delta":
            self._reason = (event.delta and event.delta.stop_reason) or self._reason
            self._count(event.usage)
        elif event.type == "message_stop":
            self._read_end()
        elif event.error:
            self._fail(event.error)

    def _read_whole(self, reply: object) -> None:
        message = msgspec.convert(reply, _Message)
        if message.error:
            self._fail(message.error)
            return
        if message.content is None:
            raise ValueError("it has no `content`")
        self._reason = message.stop_reason or "end_turn"
        self._count(message.usage)
        for index, block in enumerate(message.content):
            self._start(index, block)
            self._stop(index)

    def _read_end(self) -> None:
        if self._reason == "schema_enforcement_failed":
            self._fail("the upstream could not keep to the output schema")
        elif self._reason == "pause_turn":
            self._end(end_turn=False)
        else:
            self._end(_INCOMPLETE.get(self._reason or ""))

    def _start(self, index: int, block: _Block) -> None:
        if self._stopped and not self._stopped.closed:
            self._close_call(self._stopped, "completed")
        if block.type == "tool_use":
            self._tool_uses[index] = self._open_call(block.id, block.name), block.input
        elif block.type == "redacted_thinking":
            self._keep_state(seal("redacted_thinking", block.data))
        elif block.type in ("text", "thinking"):
            self._add(index, block)
        else:
            raise ValueError(f"a `{block.type}` block cannot be translated")

    def _add(self, index: int, block: _Block) -> None:
        if block.text:
            self._say("output_text", block.text)
        elif block.thinking:
            self._say("summary_text", block.thinking)
        elif block.partial_json:
            if index not in self._tool_uses:
                raise ValueError(f"block {index} has arguments, but is no tool call")
            self._add_arguments(self._tool_uses[index][0], block.partial_json)
        if block.signature:
            self._signature += block.signature

    def _stop(self, index: int) -> None:
        if self._signature:
            self._keep_state(seal("thinking", self._signature))
            self._signature = ""
        if index in self._tool_uses:
            call, whole = self._tool_uses[index]
            if whole and not call.pieces:
                self._add_arguments(call, dumps(whole).decode())
            self._stopped = call
        elif self._prose_is("reasoning"):
            self._close_prose()

    def _count(self, usage: Json | None) -> None:
        """Counts are running totals. Anthropic's input leaves the cache out, and OpenAI's includes it."""
        if not usage:
            return
        details = usage.get("output_tokens_details")
        given = usage | (details if isinstance(details, dict) else {})
        self._counts |= {
            name: int(count) for name, count in given.items() if isinstance(count, int | float) and count
        }
        count = self._counts.get
        cached, written = count("cache_read_input_tokens", 0), count("cache_creation_input_tokens", 0)
        self.usage = items.usage(
            count("input_tokens", 0) + cached + written,
            count("output_tokens", 0),
            cached=cached,
            cache_write=written,
            reasoning=count("thinking_tokens", 0),
        )
