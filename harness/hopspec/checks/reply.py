"""What the client received, against the successful reply that the last upstream sent."""

from collections.abc import Iterator
from dataclasses import dataclass

from hopspec.checks import outcome, reply_bytes
from hopspec.checks.jsondiff import parse_object
from hopspec.checks.reply_meaning import ENDING_KEPT, check_meaning
from hopspec.checks.said import Said
from hopspec.checks.stream import DONE_LAST, check_response, check_stream
from hopspec.client import header
from hopspec.exchange import Exchange
from hopspec.results import Violation
from hopspec.text import one_line
from hopspec_mock import Sent
from hopspec_wire import sse
from hopspec_wire.jsontext import Json

_FINAL_CODES = ("context_length_exceeded", "invalid_prompt", "cyber_policy")  # Codex does not retry these.


@dataclass
class Relay:
    """One upstream reply with a 2xx status, and what the client got of it."""

    exchange: Exchange
    sent: Sent
    transparent: bool
    renamed: dict[str, str]

    def __post_init__(self) -> None:
        self.path = self.exchange.path.partition("?")[0].rstrip("/")
        self.said = Said.read(self.sent.body)
        self.got = self.said if self.exchange.body == self.sent.body else Said.read(self.exchange.body)
        self.wants_stream = (parse_object(self.exchange.request_body) or {}).get("stream") is True

    def check(self, *, may_give_up: bool) -> Iterator[Violation]:
        """`may_give_up`: the route has time limits short enough for the scenario to reach."""
        if self.exchange.end == "hung-up":
            yield from self._check_start()
        elif self.said.ending and (self.said.streamed or self.sent.end == "complete"):
            yield from self._check_finished()
        elif self._was_abandoned() and not may_give_up:
            message = f"The upstream was still answering, and the client got {self.exchange.summary()}."
            yield Violation.of(outcome.DELIVERED, message, detail="abandoned")
        else:
            yield from self._check_cut()

    def _was_abandoned(self) -> bool:
        gave_up = self.sent.end in ("open", "hung-up") and self.exchange.end in ("complete", "cut")
        return gave_up and not self.exchange.completed and not self._error_event()

    def _error_event(self) -> Json:
        """The error of the upstream's `error` event, flat or nested."""
        events = sse.events(self.sent.body) if b'"error"' in self.sent.body else []
        event = next((event for event in events if event.get("type") == "error"), {})
        return event["error"] if isinstance(event.get("error"), dict) else event

    def _check_start(self) -> Iterator[Violation]:
        if self.transparent and self.exchange.ok and self.got.streamed == self.said.streamed:
            received = reply_bytes.whole_frames(self.exchange.body)
            yield from filter(None, [reply_bytes.check_frames(self.sent.body, received, whole=False)])

    def _check_finished(self) -> Iterator[Violation]:
        exchange, said, got = self.exchange, self.said, self.got
        as_asked = said.streamed == (exchange.forwarded.json.get("stream") is True)
        natural = as_asked and self._labelled(self.sent.headers, said)
        if not exchange.ok and not natural:
            return  # A reply in the wrong form may become an HTTP error.
        if not exchange.ok and said.ending == "failed":
            yield from self._check_failure_as_status()
            return
        ended = exchange.end == "complete" or (self.sent.end != "complete" and got.ending)
        if not exchange.ok or not ended or (not got.ending and not got.streamed):
            message = f"The upstream finished its reply, and the client got {exchange.summary()}."
            detail = exchange.end if exchange.ok else f"HTTP {exchange.status}"
            yield Violation.of(outcome.DELIVERED, message, detail=detail)
            return
        if natural and (got.streamed != self.wants_stream or not self._labelled(exchange.headers, got)):
            label = one_line(exchange.header("content-type") or "")
            form = f"{'a stream' if got.streamed else 'JSON'} labelled `{label}`"
            message = f"The client asked for {'a stream' if self.wants_stream else 'JSON'}, and got {form}."
            yield Violation.of(
                outcome.MODE_KEPT, message, detail="label" if got.streamed == self.wants_stream else ""
            )
        if got is said:
            return
        found = self._new_faults(exchange.body, finished=True)
        if got.ending:
            found += check_meaning(said, got, self.path, self.renamed if not self.transparent else {})
        if self.transparent and got.streamed == said.streamed and all(v.level != "MUST" for v in found):
            compare = reply_bytes.check_frames if said.streamed else reply_bytes.check_body
            found = (
                list(filter(None, [compare(self.sent.body, exchange.body, whole=self._is_whole())])) or found
            )
        yield from found

    def _is_whole(self) -> bool:
        """A last frame that the upstream never closed may be closed for the client, or given up on."""
        closed = not self.said.streamed or reply_bytes.whole_frames(self.sent.body) == self.sent.body
        return self.sent.end == "complete" and closed

    def _check_failure_as_status(self) -> Iterator[Violation]:
        """A failure before any output may become an HTTP error, which Codex must handle alike."""
        exchange, error = self.exchange, (self.said.response or {}).get("error")
        code = error.get("code") if isinstance(error, dict) else None
        if code in _FINAL_CODES and (exchange.status != 400 or exchange.error.get("code") != code):
            message = (
                f"The upstream's response failed with `{code}`, and the client got {exchange.summary()}."
            )
            yield Violation.of(ENDING_KEPT, message, detail="failed", expected=f"HTTP 400, {code}")

    def _check_cut(self) -> Iterator[Violation]:
        exchange, sent, error = self.exchange, self.sent, self._error_event()
        got = f"and the client got {exchange.summary()}"
        if exchange.completed and self.got is not self.said:
            yield Violation.of(outcome.NO_FALSE_SUCCESS, f"The upstream never finished its reply, {got}.")
        elif exchange.end == "timeout":
            if sent.end not in ("open", "hung-up"):
                yield Violation.of(outcome.CUT_SHOWS, f"The upstream's reply stopped, {got}.", detail="hangs")
        elif exchange.ok and error and str(error.get("code")).encode() not in exchange.body:
            message = f"The upstream sent an `error` event with the code `{error.get('code')}`, {got}."
            yield Violation.of(ENDING_KEPT, message, detail="error event", expected=str(error.get("code")))
        elif exchange.ok and exchange.end == "complete" and not self._tells_of_failure():
            message = f"The upstream's reply stopped early, {got}, ended cleanly."
            if sent.end not in ("complete", "end") or (self.said.streamed and not self.got.streamed):
                yield Violation.of(outcome.CUT_SHOWS, message)
            elif self.said.streamed:
                yield Violation.of(outcome.CUT_CLOSED, message)
        elif exchange.ok and self.said.streamed and self.got.streamed:
            yield from self._check_closing(upstream_explained=bool(error))

    def _tells_of_failure(self) -> bool:
        """A failure that is glued to half a frame counts: no client can take that for a success."""
        exchange = self.exchange
        if exchange.error or exchange.response.get("status") in ("failed", "incomplete"):
            return True
        return b"response.failed" in exchange.body and sse.is_closed(exchange.body)

    def _check_closing(self, *, upstream_explained: bool) -> Iterator[Violation]:
        exchange = self.exchange
        faults = self._closing_faults() if exchange.end == "complete" else []
        for fault in faults[:1]:
            message = f"The stream's ending is malformed. {fault.message}"
            yield Violation.of(
                outcome.CUT_CLOSED, message, detail="malformed", line=fault.line, actual=fault.actual
            )
        if (
            not faults
            and exchange.end == "complete"
            and self.got.ending != "failed"
            and not upstream_explained
        ):
            message = f"The upstream's reply stopped early, and the client got {exchange.summary()}."
            yield Violation.of(outcome.CUT_CLOSED, message, detail="not failed")
        if self.transparent:
            yield from filter(None, [reply_bytes.check_frames(self.sent.body, exchange.body, whole=False)])

    def _closing_faults(self) -> list[Violation]:
        """Those of the closing event and of the frame before it, which may be half a frame."""
        frames = sse.split(self.exchange.body)
        closing = next((n for n, frame in enumerate(frames) if b"response.failed" in frame), len(frames) - 1)
        start = sum(frame.count(b"\n") for frame in frames[: max(closing - 1, 0)])
        faults = [v for v in self._new_faults(self.exchange.body, finished=False) if (v.line or 0) > start]
        # The upstream's own `[DONE]` comes before any closing event, and a transparent gateway has to keep it.
        return [v for v in faults if v.requirement != DONE_LAST.id or sse.DONE not in self.sent.body]

    def _new_faults(self, body: bytes, *, finished: bool) -> list[Violation]:
        """What is wrong with the client's reply and was not already wrong with the upstream's."""
        if self.path != "/responses":
            return []
        faults = lifecycle(body, self.got.streamed, self.exchange, finished)
        if not faults:
            return []
        inherited = {
            v.requirement for v in lifecycle(self.sent.body, self.said.streamed, self.exchange, finished)
        }
        return [violation for violation in faults if violation.requirement not in inherited]

    @staticmethod
    def _labelled(headers: list[tuple[str, str]], said: Said) -> bool:
        return ("text/event-stream" if said.streamed else "json") in (
            header(headers, "content-type") or ""
        ).lower()


def lifecycle(body: bytes, streamed: bool, exchange: Exchange, finished: bool = True) -> list[Violation]:
    excluded = header(exchange.request_headers, "x-codex-exclude") is not None
    if streamed:
        return check_stream(body, finished=finished, excluded=excluded)
    return check_response(body, excluded=excluded)
