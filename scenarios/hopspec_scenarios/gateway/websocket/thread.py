"""What a WebSocket scenario holds: a client that uses a socket as Codex does, or one that stays on HTTP."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Unpack

from hopspec import Hop, Shape, traffic
from hopspec.exchange import Answer, Exchange, Terms
from hopspec.hop import Options
from hopspec.trial import Stopped
from hopspec.websocket import BETA_HEADER
from hopspec_mock import Reply, Request
from hopspec_scenarios.gateway.websocket import checks, history
from hopspec_scenarios.gateway.websocket.turns import NOT_FOUND, Handshake, Turn
from hopspec_wire import items
from hopspec_wire.jsontext import Json, dumps

NEEDS = ["websocket"]
SOCKET_UPSTREAM = Shape(a={"websocket": True})
_OF_A_BODY = {"accept": None, "accept-encoding": None, "content-type": None}


class Legs(NamedTuple):
    """Whether the client uses a socket, and whether the plan asks for one to the upstream."""

    client: bool
    upstream: bool


BOTH, TO_HTTP, FROM_HTTP = Legs(True, True), Legs(True, False), Legs(False, True)
ANY_UPSTREAM = {"http-upstream": TO_HTTP, "socket-upstream": BOTH}
ANY_CLIENT = {"http-client": FROM_HTTP, "socket-client": BOTH}
BRIDGES = {"http-client": FROM_HTTP, "http-upstream": TO_HTTP}
EVERY_WAY = ANY_UPSTREAM | {"http-client": FROM_HTTP}


def shape_of(legs: Legs) -> Shape:
    return SOCKET_UPSTREAM if legs.upstream else Shape()


async def shake_hands(hop: Hop, **options: Unpack[Options]) -> Handshake:
    """Try to open a socket, which is closed when the scenario ends."""
    headers = hop.headers({}, **options | {"headers": _OF_A_BODY})
    socket = Handshake(hop, headers if options.get("client") == "sdk" else [*headers, BETA_HEADER])
    hop.exchanges.append(socket)
    hop.checks[socket] = checks.check_secrets
    hop.cleanup.push_async_callback(socket.close)
    await socket.finish()
    return socket


class Thread:
    """A conversation. On a socket it sends only what is new, and starts over when the gateway asks for that."""

    def __init__(
        self, hop: Hop, legs: Legs = BOTH, *, lite: bool = False, **options: Unpack[Options]
    ) -> None:
        self.hop, self.on_socket = hop, legs.client
        self.socket: Handshake | None = None
        self.conversation = traffic.Conversation(lite=lite, session=hop.session)
        self._options = options
        self._latest: tuple[str, list[Json]] | None = None  # A response's id, and the items it stands for.

    def turn(self, *new: str | Json, **fields: Any) -> Json:
        """The next request, with the whole history."""
        return self.conversation.turn(*new, **fields)

    async def say(self, text: str, answer: str = "Noted.") -> Exchange:
        """An ordinary turn, which the rest of the scenario builds on."""
        exchange = await self.send(self.turn(text), Reply(answer))
        if not exchange.completed:
            raise Stopped  # The general checks say why.
        return exchange

    async def warm_up(self, **fields: Any) -> Exchange:
        return await self.send(self.turn(generate=False, **fields), may_refuse=True)

    async def send(self, body: Json, reply: Answer | None = None, **options: Unpack[Options]) -> Exchange:
        exchange = await self.open(body, reply, **options)
        await exchange.finish()
        if isinstance(exchange, Turn) and exchange.asks_to_resend:
            exchange.terms.may_refuse = True
            await self.disconnect()
            exchange = await self.open(body, reply, **options)
        await self.hop.finish(exchange)
        await self._note(body, exchange)
        return exchange

    async def open(self, body: Json, reply: Answer | None = None, **options: Unpack[Options]) -> Exchange:
        """Begin a turn, as `Hop.open` begins an exchange."""
        if self.on_socket:
            return await self.begin(body | self._increment(body), reply, **options)
        exchange = self.hop.open(body, reply, **self._options | options)
        self.hop.checks[exchange] = partial(checks.check_carried, self.hop)
        return exchange

    async def begin(
        self, frame: Json | bytes, reply: Answer | None = None, **options: Unpack[Options]
    ) -> Turn:
        """Send one message on the socket, with no regard to the conversation."""
        hop, socket = self.hop, self.socket or await self._connect()
        terms = _strictly(hop, hop.terms(reply or Reply(), **options))
        if isinstance(frame, dict):
            frame = dumps({"type": "response.create", "model": hop.model} | frame)
        turn = Turn(hop, socket, frame, terms, options.get("seconds", 0))
        hop.exchanges.append(turn)
        hop.checks[turn] = partial(checks.check_carried, hop)
        return turn

    async def once(
        self, frame: Json | bytes, reply: Answer | None = None, **options: Unpack[Options]
    ) -> Turn:
        """`begin`, and wait for the end. The gateway may refuse, and nothing is sent again."""
        turn = await self.begin(frame, reply, **options | {"may_refuse": True})
        await turn.finish()
        return turn

    async def disconnect(self) -> None:
        if self.socket:
            await self.socket.close()
        self.socket = self._latest = None

    async def _connect(self) -> Handshake:
        socket = self.socket = await shake_hands(self.hop, **self._options)
        if socket.status == 426 and not self.hop.lane.shape.a.get("websocket"):
            self.hop.skip("the gateway serves WebSocket only in front of a WebSocket upstream")
        self.hop.checks[socket] = checks.check_handshake
        if socket.status != 101:
            raise Stopped
        return socket

    def _increment(self, body: Json) -> Json:
        if self._latest is None:
            return {}
        (id, known), whole = self._latest, items.input_items(body)
        continues = whole[: len(known)] == known
        return {"previous_response_id": id, "input": whole[len(known) :]} if continues else {}

    async def _note(self, body: Json, exchange: Exchange) -> None:
        """Codex gives up a socket after any turn that did not complete."""
        if not exchange.completed or not isinstance(id := exchange.response.get("id"), str):
            await self.disconnect()
            return
        output = [] if body.get("generate") is False else exchange.items()
        self.conversation.history += output
        self._latest = id, [*items.input_items(body), *output]


def _strictly(hop: Hop, terms: Terms) -> Terms:
    """Has each upstream refuse a `previous_response_id` that it cannot continue, as a real one does."""

    def answer(label: str, given: Answer, request: Request) -> Reply:
        if history.read_by_model(request, hop.upstreams[label].requests) is None:
            return Reply.error(400, NOT_FOUND, "Previous response not found.", param="previous_response_id")
        assert not isinstance(given, Sequence)
        return given if isinstance(given, Reply) else given(request)

    terms.answers = {label: partial(answer, label, given) for label, given in terms.answers.items()}
    return terms
