"""Anthropic Messages."""

from hopspec_gateway.errors import Refusal
from hopspec_gateway.protocols.base import Meter, Usage, count, error_of
from hopspec_gateway.reply import parse_object
from hopspec_wire import sse
from hopspec_wire.jsontext import Json, dumps


class Anthropic(Meter):
    name = "anthropic"
    marks = (b'"message_delta"', b'"message_stop"', b'"error"')
    delta_fields = b"text|thinking|partial_json"

    def __init__(self, asked_model: str, sent_model: str) -> None:
        super().__init__(asked_model, sent_model)
        self._counts: Json = {}
        self._ending = "completed"

    def observe(self, event: Json) -> None:
        kind = event.get("type")
        self.has_output = self.has_output or kind not in ("message_start", "ping", "error")
        if kind == "error":
            self.outcome, self.error = "failed", error_of(event)
        elif kind == "message_stop":
            self.outcome = self._ending
        for holder in (event, event.get("message"), event.get("delta")):
            if isinstance(holder, dict):
                self._observe_totals(holder)

    def observe_whole(self, reply: Json) -> None:
        self.observe(reply)
        self.outcome = self.outcome or self._ending

    def keepalive(self) -> bytes:
        return sse.encode({"type": "ping"})

    def closing(self, cause: Refusal) -> bytes:
        event = _error(cause.status, cause.body())
        self.outcome, self.error = "failed", event["error"]
        return sse.encode(event)

    @staticmethod
    def error_body(status: int, body: bytes) -> bytes:
        given = parse_object(body) or {}
        if given.get("type") == "error":
            return body
        return dumps(_error(status, given))

    def _observe_totals(self, holder: Json) -> None:
        if holder.get("stop_reason") in ("max_tokens", "model_context_window_exceeded"):
            self._ending = "incomplete"
        if isinstance(usage := holder.get("usage"), dict):
            self._counts |= {name: value for name, value in usage.items() if value is not None}
            plain, cached, written, output = (
                count(self._counts, f"{name}_tokens")
                for name in ("input", "cache_read_input", "cache_creation_input", "output")
            )
            # Anthropic counts cached tokens beside the input; the ledger, like OpenAI, within it.
            total = None if plain is None else plain + (cached or 0) + (written or 0)
            self.usage = Usage(total, cached, written, output)


def _error(status: int, body: Json) -> Json:
    from hopspec_wire.anthropic import write_error

    error = error_of(body)
    return write_error(status, {"error": error | {"message": str(error.get("message") or f"HTTP {status}")}})
