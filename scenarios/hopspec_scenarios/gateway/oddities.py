"""For upstreams that write their replies in odd ways."""

from hopspec import Hop
from hopspec.checks.reply_meaning import OUTPUT_KEPT, check_meaning
from hopspec.checks.said import Said
from hopspec.exchange import Answer, Exchange
from hopspec.requirements import should, works
from hopspec_wire import items
from hopspec_wire.jsontext import Json

COPES = should(
    "reply/odd-upstream-survived",
    "An answer in an odd but readable form is relayed as it came, or repaired. It is not lost.",
    source="Vendors mislabel streams, ignore `stream` and frame events in rare ways",
    codex=works("As with no gateway: a turn fails that the gateway could have saved."),
    sdk=works("As with no gateway: a call fails that the gateway could have saved."),
    fix="Tell a stream by its bytes, read it as the SSE standard says, and relay what you cannot parse.",
)


def finished(hop: Hop, output: list[Json]) -> Json:
    """A completed response, for a scenario that writes the bytes itself."""
    model = hop.lane.endpoints[0].model or hop.model
    usage = items.usage(20, 5)
    return items.response(f"resp_{hop.session}", model, status="completed", output=output, usage=usage)


async def send_odd(hop: Hop, body: Json, reply: Answer, *, may_fail: bool = False) -> Exchange:
    """For a reply that clients could not use either. A failure that the client can see is only a warning.

    `may_fail`: an error serves the client no worse than the reply as it came, so it is legal.
    """
    exchange = await hop.send(body, reply, compare=False)
    sent = exchange.forwarded.sent.body
    if (exchange.ok and exchange.body == sent) or (may_fail and exchange.error):
        return exchange
    got = Said.read(exchange.body)
    message = f"The upstream's answer was readable, and the client got {exchange.summary()}."
    if hop.expect(exchange.ok and got.ending == "completed", message, COPES):
        # A wrong answer that passes for a good one is never excused.
        found = check_meaning(Said.read(sent), got, "/responses", {})
        hop.violations += [violation for violation in found if violation.requirement == OUTPUT_KEPT.id][:1]
    return exchange
