"""The Responses API, which is also the pivot of every translation."""

import re
from typing import Any

from hopspec_gateway.errors import Refusal
from hopspec_gateway.headers import TURN_STATE, shown_model
from hopspec_gateway.protocols.base import Meter, Usage, count, error_of
from hopspec_wire import events, items, sse
from hopspec_wire.jsontext import Json, dumps

# Codex's idle timer counts only events, so a comment would not do. The SDK accepts this one after
# `response.created`. It has no number, since the upstream will use the next one itself.
KEEPALIVE = {"type": "keepalive"}
_ANNOUNCEMENTS = frozenset(
    {
        "response.created",
        "response.queued",
        "response.in_progress",
        "response.metadata",
        "codex.response.metadata",
        "codex.rate_limits",
        "keepalive",
        "error",
        "response.failed",
    }
)
_ITEM_STATE = (("encrypted_content", "ciphertext"), ("id", "item"), ("container_id", "container"))
_MODEL_HEADER = re.compile(rb'("(?:x-)?openai-model"\s*:\s*\[?\s*)"([^"\\]*)"', re.IGNORECASE)


def usage_of(usage: object) -> Usage:
    return Usage(
        count(usage, "input_tokens"),
        count(usage, "input_tokens_details", "cached_tokens"),
        count(usage, "input_tokens_details", "cache_write_tokens"),
        count(usage, "output_tokens"),
        count(usage, "output_tokens_details", "reasoning_tokens"),
    )


class Responses(Meter):
    name = "responses"
    marks = (b'"response"', b'"error"', b'"encrypted_content"', b'"headers"')
    delta_fields = b"delta"

    def __init__(self, asked_model: str, sent_model: str) -> None:
        super().__init__(asked_model, sent_model)
        self._response: Json | None = None
        self._numbered = b""  # The latest frames with a sequence number, parsed only if the stream is cut.
        self._saw_headers = False

    def skimmed(self, chunk: bytes) -> None:
        super().skimmed(chunk)
        if b"sequence_number" in chunk:
            self._numbered = chunk

    def feed(self, block: bytes) -> bytes:
        super().feed(block)
        if b"sequence_number" in block:
            self._numbered = block
        if self._saw_headers:
            self._saw_headers = False
            return _MODEL_HEADER.sub(self._unmap_model, block)
        return block

    def observe(self, event: Json) -> None:
        kind, response = str(event.get("type")), event.get("response")
        self.has_output = self.has_output or (kind not in _ANNOUNCEMENTS and not event.get("error"))
        self._observe_headers(event)
        self._observe_item(event.get("item"))
        if isinstance(response, dict):
            self._observe_response(response)
        if kind in events.TERMINAL:
            self._finish(kind.removeprefix("response."), response if isinstance(response, dict) else {})
        elif kind == "error" or ("type" not in event and event.get("error")):
            self.error = error_of(event)

    def observe_whole(self, reply: Json) -> None:
        self._observe_response(reply)
        self._observe_item({"encrypted_content": reply.get("encrypted_output")})  # From a search.
        if reply.get("error") and "status" not in reply:
            self._finish("failed", reply)
        else:
            self._finish("incomplete" if reply.get("status") == "incomplete" else "completed", reply)

    def keepalive(self) -> bytes:
        return sse.encode(KEEPALIVE) if self._response else b": keepalive\n\n"

    def closing(self, cause: Refusal) -> bytes:
        """Codex ignores an `error` event, so its code and message are repeated where Codex reads them."""
        given = self.error or {}
        kind = given.get("type") if given.get("type") != "error" else None
        code = given.get("code") or kind or ("server_error" if cause.status >= 500 else cause.code)
        error = {"code": str(code), "message": str(given.get("message") or cause.message)}
        self.outcome, self.error = "failed", given | error
        builder = events.EventBuilder(items.response(items.new_id("resp"), self.asked_model))
        numbers = [count(event, "sequence_number") for event in sse.events(self._numbered)]
        builder.sequence = max((number + 1 for number in numbers if number is not None), default=0)
        builder.response |= self._response or {}
        opening = [] if self.begun else builder.start()
        return b"".join(map(sse.encode, [*opening, builder.finish("failed", error=error)]))

    def _finish(self, outcome: str, response: Json) -> None:
        self.outcome = "failed" if response.get("status") == "failed" else outcome
        if self.outcome != "failed":
            self.error = None
        elif response.get("error") or self.error is None:
            self.error = error_of({"error": response["error"]} if response.get("error") else None)
        self.usage = usage_of(response.get("usage"))

    def _observe_response(self, response: Json) -> None:
        id = response.get("id")
        if isinstance(id, str) and id != (self._response or {}).get("id"):
            self.issued.append(("response", id))
        self._response = response
        self._observe_headers(response)
        if isinstance(output := response.get("output"), list):
            for item in output:
                self._observe_item(item)

    def _observe_item(self, item: Any) -> None:
        for field, kind in _ITEM_STATE if isinstance(item, dict) else ():
            if (value := item.get(field)) and isinstance(value, str):
                self.issued.append((kind, value))

    def _observe_headers(self, holder: Json) -> None:
        """Over a WebSocket, response headers travel inside events. Codex reads them over SSE too."""
        if isinstance(headers := holder.get("headers"), dict):
            self._saw_headers = True
            for name, value in headers.items():
                if name.lower() == TURN_STATE and isinstance(value, str):
                    self.issued.append(("turn", value))

    def _unmap_model(self, match: re.Match[bytes]) -> bytes:
        reported = match[2].decode(errors="replace")
        shown = shown_model(reported, self.sent_model, self.asked_model)
        return match[0] if shown == reported else match[1] + dumps(shown)
