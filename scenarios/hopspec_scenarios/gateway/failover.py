"""Failover and retries."""

from hopspec import Hop, breaks, must, scenario
from hopspec.checks.outcome import NO_SPLICE
from hopspec_mock import Reply

FAILS_OVER = must(
    "failover/before-output",
    "When an upstream fails before the client has anything, the next one serves the request.",
    source="The declared `failover` feature",
    codex=breaks("The turn fails although a healthy upstream was there."),
    sdk=breaks("The call raises although a healthy upstream was there."),
    fix="Try the next upstream on connection errors, 429 and 5xx, on streaming requests too.",
)
DELTA = "response.output_text.delta"


@scenario("failover/before-stream", FAILS_OVER, needs=["failover"], disrupts=True)
async def before_stream(hop: Hop) -> None:
    """The first upstream answers 503. Retrying it before going to the second is legal."""
    exchange = await hop.send(hop.turn(), a=Reply.error(503))
    hop.expect("b" in exchange.route, f"Upstream B was never asked, and the client got {exchange.summary()}.")


@scenario("failover/after-first-event", NO_SPLICE, needs=["failover"], disrupts=True)
async def after_first_event(hop: Hop) -> None:
    """The first upstream is cut once the client has text. `response.failed` and a broken connection are legal."""
    await hop.send(hop.turn(), a=Reply("One two three.").wait(DELTA, hop.seen(DELTA)).cut(DELTA))
