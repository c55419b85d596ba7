"""Token counts on the wire."""

from hopspec import Hop
from hopspec.checks.reply_meaning import USAGE_KEPT
from hopspec_mock import Reply
from hopspec_scenarios.gateway.calls import Call, by_call
from hopspec_wire import items

USAGE = items.usage(1_200_345, 830, cached=1_024_000, cache_write=96_000, reasoning=640)
COUNTED = Reply("One two.", usage=USAGE)
TRUNCATED = Reply("One", usage=USAGE, ending="incomplete")


@by_call(
    "usage/cached-and-reasoning",
    USAGE_KEPT,
    {"stream": COUNTED, "json": COUNTED, "compact": Reply(usage=USAGE)},
)
async def cached_and_reasoning(hop: Hop, call: Call, reply: Reply) -> None:
    """The client sees the upstream's counts of cached, cache-write and reasoning tokens."""
    await call.send(hop, reply)


@by_call("usage/incomplete", USAGE_KEPT, {"stream": TRUNCATED, "json": TRUNCATED})
async def incomplete(hop: Hop, call: Call, reply: Reply) -> None:
    """A response that ran into its token limit is paid for too, and has its counts."""
    await call.send(hop, reply)
