"""Compaction: how a conversation that nears the context limit is condensed."""

from hopspec import Hop, scenario
from hopspec.checks.request import ACCEPTED, TRIGGER_KEPT


@scenario("compaction/trigger", TRIGGER_KEPT)
async def trigger(hop: Hop) -> None:
    """`compaction_trigger` goes in, and exactly one `compaction` item comes out."""
    exchange = await hop.send(hop.turn("Remember the word heron.", {"type": "compaction_trigger"}))
    hop.require(
        exchange.forwarded.items("compaction_trigger"),
        "The gateway removed the `compaction_trigger` item, so the upstream saw an ordinary turn. The client "
        f"got HTTP {exchange.status} with {len(exchange.items('compaction'))} `compaction` items, and no error.",
    )


@scenario("compaction/legacy", ACCEPTED, needs=["compact"])
async def legacy(hop: Hop) -> None:
    """`POST /responses/compact`, which the SDK and older Codex releases call."""
    await hop.send({"input": hop.turn("Remember the word heron.")["input"]}, path="/responses/compact")
