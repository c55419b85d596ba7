"""Time limits and keep-alives, made short enough to test by the route's `timeouts` in the plan."""

import time

from hopspec import Hop, Shape, breaks, must, scenario, should, works
from hopspec.checks.outcome import DELIVERED
from hopspec.exchange import Exchange
from hopspec_mock import Gate, Inside, Reply
from hopspec_scenarios.gateway.calls import (
    COMPACT,
    DELTA,
    JSON,
    STREAM,
    WORDS,
    Call,
    by_call,
    is_stuck,
    must_reach,
    pinging,
)
from hopspec_scenarios.gateway.failover import FAILS_OVER, OVERFLOW, expect_failover
from hopspec_scenarios.gateway.timing import PATIENT, expect_patience

GIVES_UP = must(
    "timeouts/limit-ends-wait",
    "When an upstream is silent for longer than its limit, the client gets a failure or another upstream's answer.",
    source="The declared `timeouts` feature",
    codex=breaks("It waits for five minutes."),
    sdk=breaks("It waits for ten minutes."),
    fix="Limit the wait for the first byte of the body, not only for the headers, and the wait for each later one.",
)
KEEPS_ALIVE = should(
    "timeouts/keep-alive",
    "While an upstream is silent in mid-stream, the client gets a data event now and then.",
    source="Codex 0.177.4, observed: comments do not reset its idle timer; load balancers close a quiet connection",
    codex=works("As with no gateway: it abandons a turn that reasons for long, and pays for it again."),
    sdk=works("As with no gateway: a load balancer on the way may cut the stream."),
    fix='After `response.created`, send `{"type":"keepalive"}` between frames.',
)

NEEDS = ["timeouts"]


def limits(**seconds: float) -> Shape:
    return Shape(route={"timeouts": seconds})


SILENCES = {
    "stream-before-headers": WORDS.stall("before-headers"),
    "stream-after-headers": WORDS.stall("after-headers"),
    "json": WORDS.stall("before-headers"),
    "compact": Reply().stall("before-headers"),
}
QUICK_TO_START = limits(first_byte=1, unary=1)


async def expect_end(hop: Hop, exchange: Exchange) -> None:
    hop.require(not await is_stuck(hop, exchange), "The client was still waiting long after the limit.")


@by_call("timeouts/no-answer", GIVES_UP, SILENCES, needs=NEEDS, shape=QUICK_TO_START, disrupts=True)
async def no_answer(hop: Hop, call: Call, reply: Reply) -> None:
    """Every upstream takes the request and sends no reply."""
    await expect_end(hop, call.open(hop, reply, may_refuse=True))


@scenario("timeouts/failover", FAILS_OVER, needs=[*NEEDS, "failover"], shape=QUICK_TO_START, disrupts=True)
async def failover(hop: Hop) -> None:
    """The first upstream never sends the headers of its stream."""
    exchange = STREAM.open(hop, a=WORDS.stall("before-headers"), waive=[DELIVERED])
    await is_stuck(hop, exchange)
    expect_failover(hop, exchange)


@scenario("timeouts/idle", GIVES_UP, needs=NEEDS, shape=limits(idle=1), disrupts=True)
async def idle(hop: Hop) -> None:
    """The stream falls silent after some text. `response.failed` and a broken connection are legal."""
    await expect_end(hop, STREAM.open(hop, a=WORDS.stall(DELTA)))


@scenario("timeouts/unary", PATIENT, needs=NEEDS, shape=limits(first_byte=0.3, unary=600))
async def unary(hop: Hop) -> None:
    """A call that is not streamed has its first byte at the very end, so the limit for streams does not apply."""
    late = Reply().stall("before-headers", 1)
    await expect_patience(
        hop, 1, {"worked on a response": (JSON, late), "worked on a compaction": (COMPACT, late)}
    )


@scenario("timing/no-total-limit", PATIENT, needs=NEEDS, shape=limits(first_byte=3, idle=3))
async def no_total_limit(hop: Hop) -> None:
    """A stream outlasts both limits with comments alone, which show that the upstream is there."""
    exchange, longest = STREAM.open(hop, pinging(16, 0.25), waive=[DELIVERED]), 0.0
    for _ in range(16):
        before = time.monotonic()
        await exchange.until(lambda: False, 0.25)
        longest = max(longest, time.monotonic() - before)
    await hop.finish(exchange)
    if not exchange.completed and longest > 1:
        hop.skip("this machine is too busy for the upstream to keep its pace")
    hop.expect(exchange.completed, f"The upstream was never silent, and the client got {exchange.summary()}.")


EAGER = limits(keepalive=0.2)


@scenario("timeouts/keep-alive", KEEPS_ALIVE, needs=NEEDS, shape=EAGER, cases={"configured": 0})
@scenario("timeouts/keep-alive", KEEPS_ALIVE, cases={"by-default": 35}, slow=True)
async def keep_alive(hop: Hop, seconds: float) -> None:
    """The upstream is silent after some text, until the client has had an event of the gateway's."""
    gate = Gate()
    exchange = STREAM.open(hop, WORDS.wait(DELTA, gate))
    await must_reach(hop, exchange, gate)
    await exchange.until(DELTA)
    alive = await hop.within(exchange.until(lambda: _after_text(exchange), 1000), seconds + hop.patience)
    hop.expect(alive, f"The client got no event in {seconds + hop.patience:g} s of silence.")
    gate.open()
    await hop.finish(exchange)


def _after_text(exchange: Exchange) -> bool:
    return bool(exchange.of_type(DELTA)) and exchange.events[-1].get("type") != DELTA


@scenario("timeouts/keep-alive-placed", PATIENT, needs=NEEDS, shape=EAGER)
async def keep_alive_placed(hop: Hop) -> None:
    """Keep-alives fall due before the first event, inside a frame, and before a refusal, whose code must survive."""
    replies = {
        "sent no event": (STREAM, WORDS.stall("after-headers", 0.7)),
        "paused inside a frame": (STREAM, WORDS.stall(Inside(6), 0.7)),
        "held back a refusal": (STREAM, OVERFLOW.stall("before-headers", 0.7)),
    }
    await expect_patience(hop, 0.7, replies)
