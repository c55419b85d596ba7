"""Whether the client's outcome follows from the upstreams': attempts, errors, and cut replies."""

from collections.abc import Iterator
from itertools import pairwise

from hopspec.checks.jsondiff import parse_object
from hopspec.checks.said import Said
from hopspec.client import header
from hopspec.exchange import Attempt, Exchange
from hopspec.requirements import breaks, degraded, must, should, works
from hopspec.results import Violation
from hopspec.text import one_line
from hopspec_mock import Sent

NO_SPLICE = must(
    "failover/no-splice",
    "Once the client has part of one upstream's reply, no other attempt is made for that request.",
    source="Codex 0.177.4 and openai-python 3.77.0, observed on two joined streams",
    codex=breaks("It accepts both answers as one turn, and runs the tool calls of both."),
    sdk=breaks("`responses.stream()` raises; a plain stream yields the text of two answers."),
    fix="Stop failing over at the first byte written to the client. End a cut stream with `response.failed`.",
)
ANSWERED_ONCE = must(
    "failover/no-repeat-after-answer",
    "A request that an upstream has answered, as `completed` or `incomplete`, is not sent again.",
    source="Each attempt is paid for; `incomplete` is a normal ending",
    codex=degraded("The turn is paid for twice."),
    sdk=degraded("The call is paid for twice."),
    fix="Retry only on failures, and count `response.incomplete` as an answer.",
)
NO_FALSE_SUCCESS = must(
    "errors/no-false-success",
    "The client is told of success only when an upstream finished the response.",
    source="Codex 0.177.4, observed: `response.completed` ends the turn with exit status 0",
    codex=breaks("It takes a cut or missing answer for the whole one, and does not retry."),
    sdk=breaks("It returns a response that looks complete and is not."),
    fix="Never write `response.completed` or a 200 body yourself. Pass the failure on.",
)
DELIVERED = must(
    "reply/delivered",
    "A reply that the upstream finished reaches the client whole, with its status, and then ends.",
    source="RFC 9110, section 7.6; RFC 9112, section 6",
    codex=breaks("It sends the turn again, which is paid for again, or waits for five minutes."),
    sdk=breaks("The call raises or hangs."),
    fix="Relay whatever the upstream sends, of any size and shape, and end the body when the upstream does.",
)
ENCODING_TRUE = must(
    "headers/encoding-true",
    "`Content-Encoding` describes the bytes that are sent.",
    source="RFC 9110, section 8.4",
    codex=breaks("It cannot read the reply, and sends the turn again."),
    sdk=breaks("The call raises a decoding error."),
    fix="If your HTTP client decompresses a reply, remove its `Content-Encoding` and `Content-Length`.",
)
MODE_KEPT = must(
    "reply/mode-kept",
    "`stream: true` is answered with `text/event-stream`, and any other request with one JSON body.",
    source="OpenAI API reference; the SDK sends `Accept: application/json` for both",
    codex=breaks("It finds no `response.completed`, and sends the turn six times."),
    sdk=breaks("It yields no events, or returns a string in place of a response."),
    fix="Go by the `stream` field of the body, and relay the upstream's `Content-Type`.",
)
CLIENT_ERROR_KEPT = must(
    "errors/client-error-kept",
    "An upstream's refusal of the request (400, 413, 422) reaches the client with its status, code and message.",
    source="Codex 0.177.4, observed: 400 is final and `context_length_exceeded` is acted on; 5xx is retried",
    codex=breaks("It sends a hopeless request up to 30 times, or does not learn that the context is full."),
    sdk=breaks("It raises the wrong exception, with the wrong `code`, after needless retries."),
    fix="Relay the status and body of a client error unchanged.",
)
ERROR_SHAPE = should(
    "errors/openai-shape",
    'An error of the gateway\'s own is JSON of the form `{"error": {"message": ...}}`.',
    source="OpenAI API reference",
    codex=degraded("It shows the raw body."),
    sdk=degraded("The exception has no `code` or `type`."),
    fix="Write errors as OpenAI does, with `message`, `type`, `param` and `code`.",
)
CUT_SHOWS = must(
    "errors/cut-shows",
    "When the upstream's connection breaks in mid-reply, the client gets `response.failed` or a broken connection.",
    source="openai-python 3.77.0, observed: a stream that ends cleanly with no terminal event raises nothing",
    codex=degraded("It retries, with no word of the cause."),
    sdk=breaks("`create(stream=True)` ends silently, so half an answer passes for the whole."),
    fix="End the stream with one `response.failed`, or close the connection without finishing the body.",
)
CUT_CLOSED = should(
    "errors/cut-closed-well",
    "A stream that stops early is closed with one well-formed `response.failed`: a frame of its own, with the "
    "response's id and the next sequence number.",
    source="Open Responses: a stream ends with a terminal event",
    codex=works("It retries, as after any failure."),
    sdk=works("As with no gateway: the caller is not told the cause."),
    fix="Relay whole frames only, and remember the response id and the last sequence number.",
)
FAILURE_SHOWS = must(
    "errors/failure-shows",
    "When the upstreams fail, the client gets a failure soon, and one that it may retry.",
    source="Codex 0.177.4 and openai-python 3.77.0, observed: both retry a 5xx, and neither retries a 400",
    codex=breaks("It waits for five minutes, or gives up on a turn that a retry would have saved."),
    sdk=breaks("The call hangs, yields nothing, or raises `BadRequestError` for a good request."),
    fix="After the last upstream, relay its error or answer 502.",
)
WAIT_HINT_KEPT = must(
    "errors/retry-after-kept",
    "When the upstreams answer 429 with `Retry-After`, the client gets a `Retry-After` too.",
    source="Codex 0.177.4, observed: a 429 is fatal unless it has this header",
    codex=breaks("The turn fails where a short wait would have saved it."),
    sdk=degraded("It retries too early, and uses up its attempts."),
    fix="Relay the headers of an error reply, as those of any other.",
)
WAITS_AS_TOLD = should(
    "failover/honours-retry-after",
    "An upstream that answered with `Retry-After` is not sent the same request before that time.",
    source="RFC 9110, section 10.2.3",
    codex=works("Works, but the account is limited for longer."),
    sdk=works("Works, but the account is limited for longer."),
    fix="Go to the next upstream, or wait as long as the header says.",
)
FEW_ATTEMPTS = should(
    "failover/few-attempts",
    "One request causes at most ten attempts.",
    source="An attempt that got no answer may have been run and billed, and Codex itself retries 30 times",
    codex=degraded("Its own retries multiply the gateway's."),
    sdk=degraded("Its own retries multiply the gateway's."),
    fix="Bound the attempts of a request, whatever kind of failure they meet.",
)

_OPENING = ("response.created", "response.queued", "response.in_progress")
_REFUSALS = (400, 413, 422)
_MOST_ATTEMPTS = 10


def check_attempts(exchange: Exchange, *, transparent: bool) -> Violation | None:
    """An attempt that should not have been made, after which the reply cannot be compared with any one."""
    # A gateway that re-encodes may have sent opening events of its own, and can go on from them.
    shown = [
        when
        for event, when in zip(exchange.events, exchange.times, strict=True)
        if str(event.get("type")).startswith("response.") and (transparent or event["type"] not in _OPENING)
    ]
    starts = len(exchange.of_type("response.created"))
    for earlier, later in pairwise(exchange.attempts):
        names = f"upstream {earlier.label.upper()}", f"upstream {later.label.upper()}"
        if earlier.request.sent.status != 200:
            continue
        if (shown and shown[0] < later.request.received_at) or starts > 1:
            message = f"The client had events from {names[0]}, and the request was then sent to {names[1]}."
            return Violation.of(NO_SPLICE, message, actual=exchange.summary())
        if earlier.request.sent.end == "complete" and _answered(earlier):
            message = f"Although {names[0]} answered, the request was also sent to {names[1]}."
            return Violation.of(ANSWERED_ONCE, message)
    return None


def _answered(attempt: Attempt) -> bool:
    """A reply in another form than the one asked for may be taken for a failure."""
    said = Said.read(attempt.request.sent.body)
    as_asked = said.streamed == (attempt.request.json.get("stream") is True)
    return as_asked and said.ending in ("completed", "incomplete") and "output" in (said.response or {})


def check_retries(exchange: Exchange) -> Iterator[Violation]:
    attempts = exchange.attempts
    if len(attempts) > _MOST_ATTEMPTS:
        yield Violation.of(FEW_ATTEMPTS, f"One request caused {len(attempts)} attempts.")
    for earlier, later in pairwise(sorted(attempts, key=lambda attempt: attempt.label)):
        gap, asked = later.request.received_at - earlier.request.received_at, _wait_of(earlier.request.sent)
        if earlier.label == later.label and gap < asked * 0.9:
            message = f"Upstream {later.label.upper()} asked for {asked} s, and was called after {gap:.1f} s."
            yield Violation.of(WAITS_AS_TOLD, message)
            return


def _wait_of(sent: Sent) -> int:
    hint = header(sent.headers, "retry-after") or ""
    return int(hint) if hint.isdecimal() and sent.status in (429, 503) else 0


def check_error(exchange: Exchange, *, transparent: bool) -> Iterator[Violation]:
    """The last attempt was refused or got no answer."""
    attempts = exchange.attempts
    last = attempts[-1].request.sent
    told = f"HTTP {last.status}" if last.status else "no answer"
    message = f"The upstream gave {told}, and the client got {exchange.summary()}."
    if exchange.completed or (exchange.ok and not exchange.events and exchange.end == "complete"):
        yield Violation.of(NO_FALSE_SUCCESS, message)
    elif refusal := _deciding_refusal(exchange):
        yield from _check_refusal(exchange, refusal, transparent)
    elif exchange.end == "timeout" and last.end not in ("open", "hung-up"):
        yield Violation.of(FAILURE_SHOWS, message, detail="hangs")
    elif exchange.ok and exchange.end == "complete" and not (exchange.error or exchange.terminal):
        yield Violation.of(FAILURE_SHOWS, message, detail="silent")
    elif exchange.status == 400 and all((each.request.sent.status or 500) >= 500 for each in attempts):
        yield Violation.of(FAILURE_SHOWS, message, detail="final")
    elif exchange.status >= 400 and all(_is_limited(each.request.sent) for each in attempts):
        yield from _check_wait_hint(exchange, last)


def _deciding_refusal(exchange: Exchange) -> Attempt | None:
    """A fallback's refusal may be particular to it, so the client may get the error that came before."""
    for attempt in exchange.attempts:
        sent = attempt.request.sent
        if sent.status in _REFUSALS and sent.end == "complete":
            return attempt
        if sent.status == exchange.status and not exchange.ok:
            break
    return None


def _is_limited(sent: Sent) -> bool:
    return sent.status == 429 and _wait_of(sent) > 0


def _check_wait_hint(exchange: Exchange, sent: Sent) -> Iterator[Violation]:
    if not exchange.header("retry-after"):
        message = f"The client got HTTP {exchange.status} with no `Retry-After`."
        evidence = {"where": "retry-after", "expected": str(_wait_of(sent)), "actual": "(absent)"}
        yield Violation.of(WAIT_HINT_KEPT, message, **evidence)


def _check_refusal(exchange: Exchange, attempt: Attempt, transparent: bool) -> Iterator[Violation]:
    sent = attempt.request.sent
    # After an early keep-alive the status is fixed at 200, and the error can only come as an event.
    if exchange.status != sent.status and not (exchange.ok and exchange.error):
        who = f"Upstream {attempt.label.upper()}"
        message = f"{who} refused with {sent.status}, and the client got {exchange.summary()}."
        evidence = {"expected": str(sent.status), "actual": str(exchange.status)}
        yield Violation.of(CLIENT_ERROR_KEPT, message, detail="status", **evidence)
        return
    error = (parse_object(sent.body) or {}).get("error")
    if not isinstance(error, dict):
        return
    names = list(error) if transparent and not exchange.ok else ["code", "message"]
    for name in names:
        before, after = error.get(name), exchange.error.get(name)
        quotes_key = attempt.endpoint.key and attempt.endpoint.key in str(before)
        wrapped = name == "message" and str(before) in str(after)
        if before is not None and before != after and not (quotes_key or wrapped):
            evidence = {"expected": one_line(str(before)), "actual": one_line(str(after))}
            message = f"The error's `{name}` is not the upstream's."
            yield Violation.of(CLIENT_ERROR_KEPT, message, detail=name, where=f"$.error.{name}", **evidence)


def check_own_error(exchange: Exchange) -> Iterator[Violation]:
    if exchange.status < 400 or exchange.end != "complete" or exchange.method == "HEAD":
        return
    relayed = exchange.body and any(each.request.sent.body == exchange.body for each in exchange.attempts)
    if not relayed and not isinstance(exchange.error.get("message"), str):
        message = f"The body of the gateway's own {exchange.status} has no `error.message`."
        yield Violation.of(ERROR_SHAPE, message, actual=one_line(exchange.body) or "(empty)")
