"""The whole conversation behind a request that names `previous_response_id`, on each side of the gateway."""

import json
from collections.abc import Sequence

from hopspec_mock import Request
from hopspec_scenarios.gateway.websocket.turns import Turn
from hopspec_wire import items, sse
from hopspec_wire.events import TERMINAL
from hopspec_wire.jsontext import Json


def events_sent(request: Request) -> list[Json]:
    """The JSON objects of an upstream's answer. Its journal holds a socket's messages end to end."""
    text, decode, at = request.sent.body.decode(errors="replace"), json.JSONDecoder().raw_decode, 0
    events = []
    try:
        while at < len(text):
            event, at = decode(text, at)
            events.append(event)
    except ValueError:
        pass  # It is SSE, or the gateway hung up in the middle of a message.
    return events


def body_sent(request: Request) -> bytes:
    """An upstream's answer, with a socket's events framed as SSE."""
    if request.method == "WS" and request.sent.status == 200:
        return b"".join(map(sse.encode, events_sent(request)))
    return request.sent.body


def response_sent(request: Request) -> Json:
    """The response that an upstream finished; empty if it finished none."""
    if request.sent.status != 200:
        return {}
    messages = events_sent(request) or sse.events(request.sent.body)
    endings = (message["response"] for message in messages if message.get("type") in TERMINAL)
    return next(endings, next((message for message in messages if message.get("object") == "response"), {}))


def read_by_model(request: Request, journal: Sequence[Request]) -> list[Json] | None:
    """The items of a request to an upstream, after those that it continues. None if it cannot continue them."""
    if (previous := request.json.get("previous_response_id")) is None:
        return _input(request.json)
    for earlier in reversed(journal):
        # With `store: false`, a response lives only on the socket that made it.
        at_hand = earlier.method == request.method == "WS" and earlier.connection == request.connection
        is_kept = at_hand or earlier.json.get("store") is not False
        if is_kept and (response := response_sent(earlier)).get("id") == previous:
            return [*(read_by_model(earlier, journal) or []), *response["output"], *_input(request.json)]
    return None


def meant_by(turn: Turn) -> list[Json]:
    """The items of a client's turn, after those that it continues."""
    return [*before(turn), *_input(turn.frame)]


def before(turn: Turn) -> list[Json]:
    """Output is taken as the upstream gave it, since what a gateway adds for the client need not go back."""
    if (parent := turn.parent) is None:
        return []
    answered = parent.attempts and not parent.is_warm_up
    return meant_by(parent) + (response_sent(parent.forwarded).get("output", []) if answered else [])


def _input(body: Json) -> list[Json]:
    given = body.get("input")
    return given if isinstance(given, list) else items.input_items(body)
