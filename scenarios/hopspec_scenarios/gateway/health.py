"""What earlier requests may do to later ones: breakers that count the wrong things, and pools that leak."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial

from hopspec import Hop, breaks, degraded, must, scenario, should
from hopspec.exchange import Exchange
from hopspec_mock import Gate, Reply, Request
from hopspec_scenarios.gateway.calls import COMPLETED, DELTA, WORDS, is_stuck, leave, new_thread
from hopspec_scenarios.gateway.failover import FAILS_OVER, OVERFLOW

STAYS_IN_USE = must(
    "health/no-penalty",
    "Refused requests, `incomplete` endings and clients that hang up do not take a healthy upstream out of use.",
    source="They say nothing of the upstream's health, and Codex hangs up at every `response.completed`",
    codex=breaks("One user's long prompts or interruptions stop everybody's turns."),
    sdk=breaks("One caller's mistakes make everybody's calls fail."),
    fix="Count only connection errors, 429 and 5xx against an upstream, and free its slot on every path.",
)
RECOVERS = should(
    "health/recovers",
    "An upstream that failed once is still tried when no other answers, and none is left out for over ten minutes.",
    source="Most failures pass in seconds",
    codex=degraded("Turns fail while a healthy upstream is idle."),
    sdk=degraded("Calls fail while a healthy upstream is idle."),
    fix="Open a breaker after several failures, cap its wait and any `Retry-After`, and then probe.",
)
RECONNECTS = should(
    "health/stale-connection",
    "A pooled connection that the upstream has closed does not cost the client its request.",
    source="RFC 9112, section 9.3.1",
    codex=degraded("It gets a 502 now and then, and retries."),
    sdk=degraded("It gets a 502 now and then, and retries."),
    fix="When a reused connection dies before any reply, send the request once more on a new one.",
)

ROUNDS = 10  # More than the usual threshold of a breaker, and as many as a small pool holds.
LONGEST_REST = 600


async def _answered(reply: Reply, hop: Hop, marker: str, b: Reply | None = None) -> Exchange:
    exchange = hop.open(new_thread(hop, marker), reply, b=b or reply, marker=marker, may_refuse=True)
    await is_stuck(hop, exchange)
    await exchange.hang_up()
    return exchange


async def _left(event: str, hop: Hop, marker: str) -> Exchange:
    gate = Gate()
    reply = Reply("One two.").wait(event, gate).stall(-1, 0.002)
    exchange = hop.open(new_thread(hop, marker), reply, marker=marker, may_refuse=True)
    await leave(exchange, gate, event)
    gate.open()
    return exchange


Round = Callable[[Hop, str], Awaitable[Exchange]]
HARMLESS: dict[str, Round] = {
    "client-errors": partial(_answered, OVERFLOW),
    "incomplete": partial(_answered, Reply("One", ending="incomplete")),
    "hang-ups": partial(_left, DELTA),
    "hang-ups-at-the-end": partial(_left, COMPLETED),
}


@scenario("health/after", STAYS_IN_USE, cases=HARMLESS, disrupts=True)
async def after(hop: Hop, harmless: Round) -> None:
    """Ten requests end in a way that is no fault of the upstream's. It must get each, and the one after them."""
    for done, one in enumerate([harmless] * ROUNDS + [partial(_answered, WORDS)]):
        exchange = await one(hop, f"Request {done + 1}.")
        if not exchange.route.startswith("a"):
            fate = "went to upstream B" if exchange.route else f"got {exchange.summary()}"
            if not done:
                hop.block(f"even the first request {fate}")
            hop.expect(False, f"After {done} such requests, the next one {fate}.")
            return


@scenario("health/long-outage", FAILS_OVER, needs=["failover"], disrupts=True)
async def long_outage(hop: Hop) -> None:
    """The first upstream stays down for long enough to open a breaker. The second serves every request."""
    if hop.gateway.target.lanes is not None and "reset" not in hop.gateway.hooks:
        hop.skip(
            "it would open a breaker on a route that other scenarios share, and there is no `reset` command"
        )
    for number in range(1, ROUNDS + 1):
        exchange = await _answered(Reply.error(503), hop, f"Request {number}.", b=WORDS)
        message = (
            f"Request {number} of the outage did not reach upstream B. The client got {exchange.summary()}."
        )
        if not hop.expect("b" in exchange.route, message):
            return


BLIPS = {"500": Reply.error(500), "404": Reply.error(404)}


@scenario("health/one-failure", RECOVERS, needs=["failover"], cases=BLIPS, disrupts=True)
async def one_failure(hop: Hop, blip: Reply) -> None:
    """The first upstream fails one attempt and recovers. Then the second is down. Either may be asked first."""
    await hop.send(new_thread(hop, "First."), a=[blip, WORDS])
    exchange = await hop.send(new_thread(hop, "Second."), WORDS, b=Reply.error(503), may_refuse=True)
    hop.expect("a" in exchange.route, f"Upstream A was not asked again. The client got {exchange.summary()}.")


@scenario("health/day-long-wait", RECOVERS, cases={"503": 503, "504": 504}, disrupts=True, slow=True)
async def day_long_wait(hop: Hop, status: int) -> None:
    """Every upstream asks once for a day's rest. Refusing requests for up to ten minutes is legal."""
    await hop.send(hop.turn(), Reply.error(status, retry_after=86_400), seconds=LONGEST_REST)
    deadline = time.monotonic() + LONGEST_REST + hop.patience
    while not (exchange := await hop.send(new_thread(hop, "And now?"), WORDS, may_refuse=True)).attempts:
        hint = exchange.header("retry-after") or ""
        hopeless = hint.isdecimal() and int(hint) > LONGEST_REST
        hop.require(not hopeless, f"One {status} took every upstream out of use for {hint} s.")
        hop.require(time.monotonic() < deadline, f"Ten minutes after one {status}, no upstream is asked.")
        await asyncio.sleep(5)


@scenario("health/stale-connection", RECONNECTS, disrupts=True)
async def stale_connection(hop: Hop) -> None:
    """A connection that has served a request is reset when it is used again. Failing over is legal too."""
    await hop.send({"input": "First."}, a=WORDS, client="sdk")
    pooled = {connection.number for connection in hop.gateway.mock.connections}

    def answer(request: Request) -> Reply:
        stale = request.connection in pooled
        pooled.clear()
        return WORDS.cut("before-headers") if stale else WORDS

    exchange = await hop.send({"input": "Second."}, a=answer, client="sdk")
    was_reset = exchange.attempts[0].request.sent.end == "reset"
    hop.expect(exchange.completed or not was_reset, f"The client got {exchange.summary()}.")
