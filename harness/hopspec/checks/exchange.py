"""Runs every general check on one exchange, so that faults nobody listed are caught too."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from hopspec.checks import headers, outcome
from hopspec.checks.reply import Relay, lifecycle
from hopspec.checks.request import ACCEPTED, check_request
from hopspec.exchange import Attempt, Exchange
from hopspec.plan import Lane
from hopspec.results import Violation


@dataclass
class Setting:
    """What the checks know about the lane, and what they learn from one exchange for the next."""

    lane: Lane
    transparent: bool
    features: frozenset[str]
    client_keys: Sequence[str]
    renamed: dict[str, str] = field(default_factory=dict)


def check_exchange(exchange: Exchange, setting: Setting) -> list[Violation]:
    waived = {requirement.id for requirement in exchange.terms.waive}
    return [violation for violation in _check(exchange, setting) if violation.requirement not in waived]


def _check(exchange: Exchange, setting: Setting) -> Iterator[Violation]:
    attempts = exchange.attempts
    yield from headers.check_secrets(
        exchange, setting.lane, setting.client_keys if "auth" in setting.features else ()
    )
    if not attempts:
        yield from _check_unserved(exchange)
        return
    for attempt in attempts:
        native = _is_native(exchange, attempt)
        yield from headers.check_request_headers(exchange, attempt, native=native)
        if native:
            yield from check_request(
                exchange, attempt, transparent=setting.transparent, renamed=setting.renamed
            )
    yield from outcome.check_own_error(exchange)
    yield from outcome.check_retries(exchange)
    yield from _check_answer(exchange, attempts[-1], setting)


def _check_unserved(exchange: Exchange) -> Iterator[Violation]:
    if exchange.terms.may_refuse or exchange.end == "hung-up":
        yield from outcome.check_own_error(exchange)
    elif exchange.completed:
        yield Violation.of(outcome.NO_FALSE_SUCCESS, "The client got an answer, but no upstream was asked.")
    else:
        detail = f"{exchange.path.partition('?')[0]} {exchange.status or exchange.end}"
        yield Violation.of(
            ACCEPTED, f"No upstream was asked. The client got {exchange.summary()}.", detail=detail
        )


def _check_answer(exchange: Exchange, last: Attempt, setting: Setting) -> Iterator[Violation]:
    native, sent = _is_native(exchange, last), last.request.sent
    if native and (repeated := outcome.check_attempts(exchange, transparent=setting.transparent)):
        yield repeated
        return
    yield from headers.check_reply_headers(exchange, last, native=native)
    if exchange.end == "undecodable":
        yield Violation.of(
            outcome.ENCODING_TRUE, f"The client could not decode the reply: {exchange.trouble}."
        )
    elif not 200 <= (sent.status or 0) < 300:
        if exchange.terms.compare and exchange.end != "hung-up":
            yield from outcome.check_error(exchange, transparent=setting.transparent and native)
    elif native and last.request.method != "WS":
        yield from Relay(exchange, sent, setting.transparent, setting.renamed).check(
            may_give_up="timeouts" in setting.lane.shape.route
        )
    elif _is_own_reply(exchange) and (sent.end == "complete" or exchange.completed):
        yield from lifecycle(exchange.body, bool(exchange.events), exchange)


def _is_own_reply(exchange: Exchange) -> bool:
    """Off a native route the gateway writes the reply itself, so all of it is the gateway's doing."""
    finished = exchange.ok and exchange.end == "complete"
    return finished and exchange.terms.compare and exchange.path == "/responses"


def _is_native(exchange: Exchange, attempt: Attempt) -> bool:
    """Whether client and upstream speak one protocol, so that the two sides can be compared."""
    extras = attempt.endpoint.extras
    path = exchange.path.partition("?")[0]
    same = extras.get("protocol", "responses") == "responses" and path not in (
        "/chat/completions",
        "/messages",
    )
    return same and exchange.terms.compare and not (extras.get("tool_bridge") or extras.get("websocket"))
