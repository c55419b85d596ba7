"""What becomes of the upstream's work when the client hangs up."""

from typing import Unpack

from hopspec import Hop, degraded, must, scenario, should
from hopspec.checks.outcome import DELIVERED
from hopspec.exchange import Attempt, Exchange
from hopspec.hop import Options
from hopspec_mock import Gate, Reply
from hopspec_mock.reply import Position
from hopspec_scenarios.gateway.calls import DELTA, STREAM, WORDS, Call, by_call, leave, must_reach

CANCELS = should(
    "cancel/upstream-closed",
    "When the client hangs up, the upstream's connection is closed.",
    source="Closing the connection is the only way to stop a generation, and Codex does so on each interruption",
    codex=degraded("An interrupted turn runs to its end, and is paid for."),
    sdk=degraded("A cancelled call runs to its end, and is paid for."),
    fix="Watch the client's connection also while waiting, and abort the upstream request when it closes.",
)
NOT_SENT_AGAIN = must(
    "cancel/not-sent-again",
    "A gateway that drops an attempt because the client has left does not begin another.",
    source="The new attempt is paid for, and nobody is there to read it",
    codex=degraded("Each interruption pays for a whole further turn."),
    sdk=degraded("Each cancelled call pays for a whole further one."),
    fix="Tell the client's hang-up from an upstream's failure, and let it end the retry loop.",
)

NOTICE = 3  # Seconds. Only a gateway that has already failed makes anybody wait this long.
ENDLESS = Reply("word " * 100, deltas=100).pace(0.04).stall(-1)


async def expect_closed(hop: Hop, exchange: Exchange, asked: list[Attempt]) -> None:
    """`asked` holds the attempts that were made before the client left."""
    closed = await hop.within(asked[-1].request.finished(), NOTICE)
    hop.expect(closed, f"The upstream's connection was still open {NOTICE} s after the client had left.")
    await hop.send({"input": "Who is next?"}, WORDS, client="sdk", may_refuse=True)
    again = closed and len(exchange.attempts) > len(asked)
    hop.expect(
        not again, "The request was sent again after the client had left.", NOT_SENT_AGAIN, general=True
    )


@scenario("cancel/mid-stream", CANCELS)
async def mid_stream(hop: Hop) -> None:
    """The client leaves after the first delta of a stream that goes on."""
    await _leave_mid_stream(hop)


@scenario("cancel/after-failover", CANCELS, needs=["failover"], disrupts=True)
async def after_failover(hop: Hop) -> None:
    """The first upstream answers 503, and the client leaves in the middle of the second's stream."""
    await _leave_mid_stream(hop, a=Reply.error(503))


async def _leave_mid_stream(hop: Hop, **options: Unpack[Options]) -> None:
    gate = Gate()
    options["marker"] = "Go on and on."
    exchange = STREAM.open(hop, ENDLESS.wait(DELTA, gate), options["marker"], **options)
    await must_reach(hop, exchange, gate)
    asked = exchange.attempts
    await leave(exchange, gate, DELTA)
    gate.open()
    await expect_closed(hop, exchange, asked)


SILENCES: dict[str, Position] = {
    "stream-before-headers": "before-headers",
    "stream-after-text": DELTA,
    "json": "before-headers",
    "compact": "before-headers",
}


@by_call("cancel/while-waiting", CANCELS, SILENCES)
async def while_waiting(hop: Hop, call: Call, at: Position) -> None:
    """The client leaves while the upstream is silent, so no failed write tells the gateway."""
    gate = Gate()
    exchange = call.open(hop, WORDS.wait(at, gate), "Think hard.", marker="Think hard.")
    await must_reach(hop, exchange, gate)
    asked = exchange.attempts
    await (leave(exchange, gate, DELTA) if at == DELTA else exchange.hang_up())
    await expect_closed(hop, exchange, asked)


@scenario("cancel/spares-others", DELIVERED)
async def spares_others(hop: Hop) -> None:
    """One of two streams of a session is cancelled. The other runs to its end."""
    stays, goes = Gate(), Gate()
    staying = STREAM.open(hop, WORDS.wait(DELTA, stays), "I stay.", marker="I stay.")
    await must_reach(hop, staying, stays)
    going = STREAM.open(hop, WORDS.wait(DELTA, goes), "I go.", marker="I go.")
    await leave(going, goes, DELTA)
    goes.open()
    if going.attempts:
        await hop.within(going.forwarded.finished())
    stays.open()
    await hop.finish(staying)
