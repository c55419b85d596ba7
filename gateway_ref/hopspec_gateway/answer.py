"""Reads a reply just far enough to know whether the client should get it or another channel be tried."""

import time
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from urllib.parse import quote

from hopspec_gateway.carriers.base import Attempt
from hopspec_gateway.errors import UpstreamFailure
from hopspec_gateway.headers import OMITTED, TURN_STATE, shown_model, words
from hopspec_gateway.protocols.base import Meter, count, error_of
from hopspec_gateway.reply import Headers, Reply, cut_short, not_a_reply, parse_object
from hopspec_gateway.stream import Stream
from hopspec_wire import events, sse
from hopspec_wire.jsontext import Json, dumps

_CHANNEL_STATUSES = frozenset({401, 402, 403, 408, 429})  # With 5xx: about the account, not the request.
_QUOTA_CODES = words(
    "insufficient_quota usage_limit_reached usage_not_included credit_balance_exhausted "
    "organization_spend_limit_exceeded project_spend_limit_exceeded"
)
_CHANNEL_CODES = _QUOTA_CODES | words(
    "server_error server_is_overloaded rate_limit_exceeded slow_down overloaded_error api_error "
    "rate_limit_error service_unavailable_error"
)
_REQUEST_CODES = words(
    "context_length_exceeded invalid_prompt content_filter content_policy_violation cyber_policy bio_policy "
    "misalignment_policy_violation"
)


@dataclass(slots=True)
class Answer:
    """A whole `body`, or else a `stream` that has been opened."""

    status: int
    headers: Headers
    meter: Meter
    body: bytes = b""
    stream: Stream | None = None

    @property
    def error_code(self) -> str | None:
        error = self.meter.error or {}
        code = error.get("code") or error.get("type")
        return str(code) if code else None

    @property
    def channel_failed(self) -> bool:
        """Whether it is an error that another channel could cure."""
        if self.meter.error is None and self.status < 400:
            return False
        code = self.error_code
        if code in _REQUEST_CODES:
            return False
        # Some relays put the status that they would have sent into a stream's error code.
        status = self.status if self.status >= 400 else count(self.meter.error, "code") or 0
        if 400 <= status < 600:
            return status >= 500 or status in _CHANNEL_STATUSES or code in _QUOTA_CODES
        if self.stream and self.stream.cause and not isinstance(self.stream.cause, UpstreamFailure):
            return False
        return code is None or code in _CHANNEL_CODES

    @property
    def asked_wait(self) -> float:
        """How long the upstream asked to be left alone."""
        if resets_at := count(self.meter.error, "resets_at"):
            return max(resets_at - time.time(), 0)
        hint = self.headers.get("Retry-After", "").strip() if self.status in (429, 503, 529) else ""
        if hint.replace(".", "", 1).isdecimal():
            return float(hint)
        with suppress(ValueError, OverflowError):
            return max(parsedate_to_datetime(hint).timestamp() - time.time(), 0)
        return 0


async def receive(reply: Reply, attempt: Attempt) -> Answer:
    """Raises UpstreamFailure for what is no reply at all. A streamed answer has yet to be opened."""
    call, secrets = attempt.call, attempt.target.route.secrets
    answer = Answer(reply.status, secrets.for_client(reply.headers), call.protocol(call.model, attempt.model))
    if call.key.spend_limit is not None:
        answer.meter.delta_tokens = 0
    _read_headers(answer)
    if omitted := attempt.record.get("omitted"):
        answer.headers[OMITTED] = quote(",".join(omitted), safe="[].,", errors="replace")[:1000]
    if reply.status >= 400:
        return _as_error(answer, secrets.redact(await reply.whole()))
    if not 200 <= reply.status < 300:
        raise UpstreamFailure(
            "upstream_redirect", "The upstream answered with a redirect, which is not followed."
        )

    # Upstreams mislabel their bodies, so the first byte decides.
    first = await reply.first()
    if first.lstrip().startswith(b"{"):
        body = await reply.whole(first)
    elif call.stream or call.protocol.name != "responses":
        return _as_stream(answer, Stream(reply, first, answer.meter, secrets))
    else:
        body = folded(await reply.whole(first))
    whole = parse_object(body)
    if whole is None:
        raise not_a_reply()
    is_reply = whole.keys() & {"status", "output", "choices", "content"}
    if whole.get("error") or not is_reply:
        body = secrets.redact(body)
    if whole.get("error") and not is_reply:  # An error that was sent as 200.
        _as_error(answer, body)
        answer.status = 400 if answer.error_code in _REQUEST_CODES else 502
        return answer
    if call.stream and call.endpoint == "responses":  # Codex takes plain JSON for a cut stream.
        return _as_stream(answer, Stream(reply, _unfolded(whole), answer.meter, secrets))
    answer.meter.observe_whole(whole)
    answer.body = body
    _label(answer.headers, "application/json")
    return answer


def _read_headers(answer: Answer) -> None:
    meter = answer.meter
    if reported := answer.headers.get("openai-model"):
        answer.headers["openai-model"] = shown_model(reported, meter.sent_model, meter.asked_model)
    if turn := answer.headers.get(TURN_STATE):
        meter.issued.append(("turn", turn))


def _as_error(answer: Answer, body: bytes) -> Answer:
    answer.body = body
    answer.meter.outcome, answer.meter.error = "failed", error_of(parse_object(body))
    return answer


def _as_stream(answer: Answer, stream: Stream) -> Answer:
    answer.stream = stream
    _label(answer.headers, "text/event-stream")
    return answer


def _label(headers: Headers, content_type: str) -> None:
    if content_type not in headers.get("Content-Type", "").lower():
        headers["Content-Type"] = content_type


def folded(stream: bytes) -> bytes:
    """The JSON reply for a client that did not ask for the stream which it got."""
    found = sse.events(stream)
    if response := events.fold(found):
        return dumps(response)
    for event in found:
        if event.get("type") == "error":
            return dumps({"error": error_of(event)})
    raise cut_short() if found else not_a_reply()


def _unfolded(response: Json) -> bytes:
    if response.get("status") in ("queued", "in_progress", "cancelled"):
        raise cut_short()
    if not isinstance(response.get("output"), list):
        raise not_a_reply()
    try:
        return b"".join(map(sse.encode, events.stream_of(response)))
    except (AttributeError, TypeError, ValueError):  # Its items are not items.
        raise not_a_reply() from None
