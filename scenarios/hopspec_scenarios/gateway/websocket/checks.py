"""The general checks of a handshake, of a turn, and of an HTTP request that may go upstream over a socket."""

import re
from collections.abc import Iterator
from dataclasses import replace

from hopspec import Hop
from hopspec.checks import headers, outcome
from hopspec.checks.exchange import Setting, check_exchange
from hopspec.checks.request import FORM_KEPT, ITEMS_KEPT
from hopspec.checks.stream import CREATED_FIRST, check_stream
from hopspec.exchange import Exchange
from hopspec.requirements import Requirement
from hopspec.results import Violation
from hopspec.text import one_line
from hopspec_scenarios.gateway.websocket import history, rules
from hopspec_scenarios.gateway.websocket.as_http import ENVELOPE, AsHttp, telling_attempts
from hopspec_scenarios.gateway.websocket.turns import RESEND_CODES, Turn
from hopspec_wire import sse
from hopspec_wire.jsontext import dumps

_IN_INPUT = re.compile(r"\$\.input(?:\[(\d+)\])?(.*)")


def check_secrets(exchange: Exchange, setting: Setting) -> Iterator[Violation]:
    keys = setting.client_keys if "auth" in setting.features else ()
    yield from headers.check_secrets(exchange, setting.lane, keys)


def check_handshake(exchange: Exchange, setting: Setting) -> Iterator[Violation]:
    """Of a socket that should have opened."""
    yield from check_secrets(exchange, setting)
    if exchange.status != 101 and exchange.end != "hung-up":
        yield Violation.of(
            rules.OPENS, f"The handshake got {exchange.summary()}.", detail=str(exchange.status)
        )


def check_carried(hop: Hop, exchange: Exchange, setting: Setting) -> Iterator[Violation]:
    """Between transports nothing keeps its bytes, so every profile is held to meaning alone."""
    turn = exchange if isinstance(exchange, Turn) else None
    if turn and (unread := list(_check_messages(turn))):
        yield from (*unread, *check_secrets(turn, setting))
    elif turn and turn.is_warm_up:
        yield from _check_warm_up(turn, setting)
    else:
        yield from _check_envelopes(exchange)
        yield from _check_as_http(hop, exchange, setting)


def _check_as_http(hop: Hop, exchange: Exchange, setting: Setting) -> Iterator[Violation]:
    waived = set()
    if any(attempt.request.method == "WS" for attempt in exchange.attempts):
        waived |= {headers.SESSION_KEPT.id}  # A pooled socket has no one session's headers.
    found = check_exchange(AsHttp(hop, exchange), replace(setting, transparent=False))
    if isinstance(exchange, Turn):
        waived |= {headers.METADATA_KEPT.id, *_excused_opening(exchange)}
        if exchange.error.get("code") in RESEND_CODES:  # Codex retries these, whatever their status.
            waived |= {outcome.FAILURE_SHOWS.id, outcome.WAIT_HINT_KEPT.id}
        found = list(_naming_history(exchange, found))
    yield from (violation for violation in found if violation.requirement not in waived)


def _excused_opening(turn: Turn) -> list[str]:
    """On a socket, keep-alives and metadata may come first: nothing there is built up from the first event."""
    kinds = (str(event.get("type")) for event in turn.events)
    public = (kind for kind in kinds if kind.startswith("response.") and kind != "response.metadata")
    return [CREATED_FIRST.id] if next(public, "response.created") == "response.created" else []


def _naming_history(turn: Turn, found: list[Violation]) -> Iterator[Violation]:
    """However many items of the history are lost or repeated, that is one fault, and it is the socket's."""
    earlier = len(history.before(turn))
    for violation in found:
        place = _IN_INPUT.fullmatch(violation.where)
        is_old = place and int(place[1] or 0) < earlier
        if place and not place[2] and not turn.is_first and violation.expected == "(absent)":
            yield _restated(violation, rules.NOTHING_PADDED, "The model read an item too many")
        elif place and is_old and (not place[2] or violation.requirement == ITEMS_KEPT.id):
            yield _restated(violation, rules.HISTORY_KEPT, "The model did not read the history as it was")
        elif not (is_old and violation.requirement == FORM_KEPT.id):
            yield violation


def _restated(violation: Violation, requirement: Requirement, start: str) -> Violation:
    message = f"{start}: {violation.message[0].lower()}{violation.message[1:]}"
    evidence = {name: getattr(violation, name) for name in ("where", "expected", "actual")}
    return Violation.of(requirement, message, **evidence)


def _check_messages(turn: Turn) -> Iterator[Violation]:
    """What keeps a client from reading the turn at all."""
    texts = (frame.data or b"" for frame in sse.frames(turn.body) if frame.json() is None)
    if turn.end == "undecodable":
        yield Violation.of(rules.TEXT_MESSAGES, "The client got a binary message.", detail="binary")
    elif (text := next(texts, None)) is not None:
        message = "The client got a message that is not one JSON object."
        yield Violation.of(rules.TEXT_MESSAGES, message, detail="text", actual=one_line(text))
    elif turn.end == "timeout" and (errors := turn.of_type("error")) and not turn.refusal:
        message = "The client got an `error` event with no `status`, and nothing ended the turn."
        yield Violation.of(rules.ERROR_HAS_STATUS, message, actual=one_line(dumps(errors[0])))


def _check_envelopes(exchange: Exchange) -> Iterator[Violation]:
    for _, request in exchange.attempts:
        if request.method == "WS":
            if request.json and request.json.get("type") != "response.create":
                message = "A message to the upstream is no `response.create`."
                yield Violation.of(rules.ENVELOPE_ADDED, message, where="$.type")
            continue
        left = [key for key in ENVELOPE if key in request.json] + ["Upgrade"] * bool(
            request.header("upgrade")
        )
        for name in left:
            yield Violation.of(
                rules.ENVELOPE_REMOVED, f"`{name}` reached the upstream over HTTP.", detail=name
            )


def _check_warm_up(turn: Turn, setting: Setting) -> Iterator[Violation]:
    """It is best effort to Codex, and only the id of its response is read."""
    yield from check_secrets(turn, setting)
    sent = [attempt.request for attempt in telling_attempts(turn)]
    if paid := [each for each in sent if each.method != "WS" or each.json.get("generate") is not False]:
        how = "over HTTP" if paid[0].method != "WS" else "without `generate: false`"
        yield Violation.of(rules.WARM_UP_IS_FREE, f"The warm-up went to the upstream {how}.")
    elif not turn.completed or not isinstance(turn.response.get("id"), str):
        yield Violation.of(
            rules.WARM_UP_ANSWERED, f"The warm-up got {turn.summary()}, and no id to continue."
        )
    elif unreadable := [v for v in check_stream(turn.body) if v.clients["codex"].verdict == "breaks"]:
        message = f"Codex cannot read the answer to the warm-up. {unreadable[0].message}"
        yield Violation.of(rules.WARM_UP_ANSWERED, message, detail="unreadable", actual=unreadable[0].actual)
