"""Restates an exchange that used a socket, on either side, as the HTTP exchange that means the same.

The general checks can then judge it, whichever way the gateway chose to carry the history.
"""

from dataclasses import replace

from hopspec import Hop
from hopspec.client import Headers
from hopspec.exchange import Attempt, Exchange
from hopspec.plan import Endpoint
from hopspec_mock import Request
from hopspec_mock.delivery import head_of
from hopspec_scenarios.gateway.websocket import history
from hopspec_scenarios.gateway.websocket.turns import RESEND_CODES, Turn, status_of
from hopspec_wire.jsontext import Json, dumps

ENVELOPE = ("type", "generate")
_CODING = "content-encoding"
_STREAM = [("content-type", "text/event-stream")]


class AsHttp(Exchange):
    """A copy of a finished exchange, in which each request stands by itself."""

    def __init__(self, hop: Hop, exchange: Exchange) -> None:
        vars(self).update(vars(exchange))
        self._original, meant, model = exchange, [], hop.model
        if isinstance(exchange, Turn):
            meant, model = history.meant_by(exchange), str(exchange.frame.get("model"))
            self._restate(exchange, meant)
        attempts = []
        for to, request in telling_attempts(exchange):
            plain = replace(to, extras={}, model=hop.lane.mapped(model, to))
            attempts.append(Attempt(plain, _restated(hop, to, request, meant)))
        self._journal = lambda _: attempts

    def summary(self) -> str:
        return self._original.summary()

    def _restate(self, turn: Turn, meant: list[Json]) -> None:
        self.method, self.headers = "POST", _STREAM
        self.request_headers = [pair for pair in turn.request_headers if pair[0] != "openai-beta"]
        if turn.frame:
            self.request_body = _standing_alone(turn.frame, meant, streamed=True)
        if refusal := turn.refusal:
            self.status, self.headers = status_of(refusal), _headers_in(refusal)
            self.events, self.times, self._received = [], [], bytearray(dumps(refusal))


def telling_attempts(exchange: Exchange) -> list[Attempt]:
    """Leaves out a gateway's own warm-ups, and refusals that it or the client answered by starting over."""
    attempts, turn = exchange.attempts, exchange if isinstance(exchange, Turn) else None
    if not (turn and turn.is_warm_up):
        attempts = [attempt for attempt in attempts if attempt.request.json.get("generate") is not False]
    last = [] if turn and turn.asks_to_resend else attempts[-1:]
    return [attempt for attempt in attempts if attempt in last or not _is_stale(attempt.request)]


def _is_stale(request: Request) -> bool:
    return request.sent.status == 400 and any(code.encode() in request.sent.body for code in RESEND_CODES)


def _restated(hop: Hop, to: Endpoint, real: Request, meant: list[Json]) -> Request:
    """A request whose id the upstream could not find was refused, so its history is not held against it."""
    body, on_socket = real.body, real.method == "WS"
    if real.json:
        read = history.read_by_model(real, hop.upstreams[to.label].requests)
        body = _standing_alone(real.json, meant if read is None else read, streamed=on_socket)
    headers = [text.encode("latin-1") for pair in real.headers if pair[0].lower() != _CODING for text in pair]
    request = Request("POST" if on_socket else real.method, real.target, headers, body)
    request.path, request.received_at, request.unreadable = real.path, real.received_at, real.unreadable
    if on_socket:
        _restate_answer(real, request)
    else:
        request.sent = real.sent
    return request


def _restate_answer(real: Request, request: Request) -> None:
    sent = request.sent
    sent.status, sent.pieces = real.sent.status, [history.body_sent(real)]
    if sent.status:
        refusals = [] if sent.status == 200 else history.events_sent(real)
        sent.head = head_of(sent.status, _headers_in(refusals[0]) if refusals else _STREAM)
    if real.sent.end != "open":
        # A close frame ends the connection, where HTTP's last chunk ends only the reply.
        request.finish("close" if real.sent.end == "end" else real.sent.end)


def _headers_in(error: Json) -> Headers:
    headers = error.get("headers")
    return [(name, str(value)) for name, value in headers.items()] if isinstance(headers, dict) else []


def _standing_alone(request: Json, whole: list[Json], *, streamed: bool) -> bytes:
    fields = {key: value for key, value in request.items() if key not in (*ENVELOPE, "previous_response_id")}
    return dumps(fields | {"input": whole} | ({"stream": True} if streamed else {}))
