"""Chat Completions."""

from hopspec_gateway.errors import Refusal
from hopspec_gateway.protocols.base import Meter, Usage, count, error_of
from hopspec_wire import sse
from hopspec_wire.jsontext import Json, dumps


class Chat(Meter):
    name = "chat"
    marks = (b'"prompt_tokens"', b'"error"', b'"finish_reason":"', b'"finish_reason": "', sse.DONE)
    delta_fields = b"content|reasoning_content|reasoning|arguments"

    _ending: str | None = None  # The usage chunk comes after the finish reason, so that is not yet the end.

    def observe(self, event: Json) -> None:
        if event.get("error"):
            self.outcome, self.error = "failed", error_of(event)
            return
        self.has_output = True
        choices = event.get("choices")
        for choice in choices if isinstance(choices, list) else ():
            if isinstance(choice, dict) and (reason := choice.get("finish_reason")):
                self._ending = "incomplete" if reason in ("length", "content_filter") else "completed"
        if usage := event.get("usage"):
            self.usage = Usage(
                count(usage, "prompt_tokens"),
                count(usage, "prompt_tokens_details", "cached_tokens"),
                count(usage, "prompt_tokens_details", "cache_write_tokens"),
                count(usage, "completion_tokens"),
                count(usage, "completion_tokens_details", "reasoning_tokens"),
            )

    def observe_done(self) -> None:
        self.outcome = self._ending or ("completed" if self.has_output else None)

    def observe_whole(self, reply: Json) -> None:
        self.observe(reply)
        self.outcome = self.outcome or self._ending or "completed"

    def keepalive(self) -> bytes:
        return b": keepalive\n\n"

    def closing(self, cause: Refusal) -> bytes:
        if self._ending:  # Not every upstream sends `[DONE]`.
            self.outcome = self._ending
            return b""
        self.outcome, self.error = "failed", error_of(cause.body())
        return b"data: %b\n\n" % dumps(cause.body())
