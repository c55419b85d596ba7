"""Token counts, on the wire and in the gateway's records."""

from hopspec import Hop, scenario
from hopspec.checks.reply_meaning import USAGE_KEPT
from hopspec_mock import Reply
from hopspec_wire import items


@scenario("usage/cached-and-reasoning", USAGE_KEPT, cases={"stream": True, "json": False})
async def cached_and_reasoning(hop: Hop, stream: bool) -> None:
    """The client sees the upstream's cached and reasoning token counts."""
    await hop.send(
        hop.turn(stream=stream), Reply("Hi.", usage=items.usage(1200, 80, cached=1024, reasoning=64))
    )
