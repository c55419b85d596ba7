"""Turns that are refused, fail or are cut short."""

from hopspec import Hop, breaks, must, scenario
from hopspec.checks.outcome import CUT_CLOSED, CUT_SHOWS, DELIVERED, WAIT_HINT_KEPT
from hopspec.checks.reply_bytes import KEEP_ALIVE
from hopspec.exchange import Exchange
from hopspec_mock import Gate, Reply
from hopspec_scenarios.gateway.calls import DELTA, WORDS, leave, must_reach
from hopspec_scenarios.gateway.cancel import CANCELS, ENDLESS, NOTICE
from hopspec_scenarios.gateway.errors import LIMIT_SHOWN, RETRIES
from hopspec_scenarios.gateway.failover import OVERFLOW
from hopspec_scenarios.gateway.websocket.continuing import STAYS_OPEN
from hopspec_scenarios.gateway.websocket.rules import ERROR_HAS_STATUS
from hopspec_scenarios.gateway.websocket.thread import (
    ANY_CLIENT,
    BRIDGES,
    EVERY_WAY,
    NEEDS,
    SOCKET_UPSTREAM,
    Legs,
    Thread,
    shape_of,
)
from hopspec_scenarios.gateway.websocket.turns import Turn
from hopspec_wire import sse

STATUS_RESTORED = must(
    "websocket/status-restored",
    "An `error` event with which an upstream's socket refuses a turn reaches an HTTP client as that status.",
    source="Codex 0.177.4, observed: over HTTP it ignores an `error` event",
    codex=breaks("It loses the message and the time to wait, and sends the turn six times."),
    sdk=breaks("It neither retries nor raises the exception of that status."),
    fix="Read the first event before you answer. Make its `status`, `headers` and `error` the HTTP reply.",
)

_BAD_VALUE = Reply.error(400, "unsupported_value", "This effort is not supported.", param="reasoning.effort")
_FLAGGED = {"error": {"code": "invalid_prompt", "message": "The prompt was flagged."}}


@scenario("websocket/upstream-closes", CUT_SHOWS, needs=NEEDS, cases=EVERY_WAY, shape=shape_of, disrupts=True)
async def upstream_closes(hop: Hop, legs: Legs) -> None:
    """After some text, the upstream ends its connection in good order, with no terminal event."""
    thread = Thread(hop, legs)
    reply = WORDS.wait(DELTA, hop.seen(DELTA)).cut(DELTA, "end" if legs.upstream else "close")
    exchange = await thread.send(thread.turn("Count."), reply)
    if legs.client and exchange.end == "cut" and "(1000)" in exchange.trouble and not exchange.error:
        message = "The upstream stopped in mid-turn, and the socket closed as after a normal end (1000)."
        hop.expect(False, message, CUT_CLOSED, detail="normal closure")


@scenario("websocket/refusal", ERROR_HAS_STATUS, needs=NEEDS, cases=ANY_CLIENT, shape=SOCKET_UPSTREAM)
async def refusal(hop: Hop, legs: Legs) -> None:
    """Every upstream refuses the turn with a 400. A status or `response.failed` may tell of it."""
    thread = Thread(hop, legs)
    _expect_status(hop, await thread.send(thread.turn("Think hard."), _BAD_VALUE))


@scenario("websocket/rate-limit", WAIT_HINT_KEPT, needs=NEEDS, cases=BRIDGES, shape=shape_of, disrupts=True)
async def rate_limit(hop: Hop, legs: Legs) -> None:
    """Every upstream answers 429 with `Retry-After`, which on a socket are fields of an `error` event.

    Waiting that long and trying again is legal.
    """
    thread, reply = Thread(hop, legs), Reply.error(429, "rate_limit_exceeded", retry_after=2)
    exchange = await thread.send(thread.turn("Hello."), reply, seconds=RETRIES)
    if _expect_status(hop, exchange):
        message = f"The client got {exchange.summary()}."
        hop.expect(not _is_in_stream(exchange), message, LIMIT_SHOWN, detail="in a stream")


def _is_in_stream(exchange: Exchange) -> bool:
    """Whether an HTTP client got a refusal under status 200, which no earlier keep-alive had fixed."""
    opening = next(iter(sse.frames(exchange.body)), None) if exchange.ok and exchange.error else None
    kind = str(((opening and opening.json()) or {}).get("type", "keepalive"))
    return not isinstance(exchange, Turn) and not KEEP_ALIVE.search(kind)


def _expect_status(hop: Hop, exchange: Exchange) -> bool:
    message = f"The upstream refused before any output, and the client got {exchange.summary()}."
    return hop.expect(exchange.terminal or not _is_in_stream(exchange), message, STATUS_RESTORED)


SETBACKS = {
    "failed": Reply("One", ending="failed", response=_FLAGGED),
    "incomplete": Reply("One", ending="incomplete"),
    "refused": OVERFLOW,
}


@scenario(
    "websocket/next-turn", STAYS_OPEN, needs=NEEDS, cases=SETBACKS, shape=SOCKET_UPSTREAM, disrupts=True
)
async def next_turn(hop: Hop, reply: Reply) -> None:
    """A turn does not complete. The client gets its ending, and starts afresh on the same socket."""
    thread = Thread(hop)
    await hop.finish(await thread.begin(hop.turn("Say it."), reply))
    turn = await thread.once(hop.turn("Say something else."), Reply("Gladly."), compare=False)
    hop.expect(turn.text == "Gladly.", f"The next turn got {turn.summary()}.")


@scenario("websocket/not-json", STAYS_OPEN, needs=NEEDS)
async def not_json(hop: Hop) -> None:
    """Between two turns comes a message that is no JSON. Any error is legal, also the upstream's."""
    thread = Thread(hop)
    await thread.say("Hello.")
    refused = await thread.once(b'{"type": "response.create", "input', _BAD_VALUE, compare=False)
    hop.require(refused.error, f"The message got {refused.summary()}.")
    turn = await thread.once(hop.turn("Hello again."), Reply("Hello."), compare=False)
    hop.expect(turn.completed, f"The next turn got {turn.summary()}.")


@scenario("websocket/client-leaves", CANCELS, needs=NEEDS)
async def client_leaves(hop: Hop) -> None:
    """The client closes its socket in mid-turn. An upstream's socket may be read to the end, to be used again."""
    gate, thread = Gate(), Thread(hop)
    turn = await thread.open(thread.turn("Go on and on."), ENDLESS.wait(DELTA, gate), waive=[DELIVERED])
    await must_reach(hop, turn, gate)
    await leave(turn, gate, DELTA)
    await thread.disconnect()
    gate.open()
    closed = turn.forwarded.method == "WS" or await hop.within(turn.forwarded.finished(), NOTICE)
    hop.expect(closed, f"The upstream's connection was still open {NOTICE} s after the client had left.")
