"""Requests that are in flight together, or follow each other, neither mix nor block one another."""

import asyncio

from hopspec import Hop, breaks, degraded, must, scenario, should
from hopspec.checks.outcome import NO_FALSE_SUCCESS
from hopspec.client import new_session
from hopspec.exchange import Exchange
from hopspec.traffic import LITE_HEADER
from hopspec_mock import Gate, Inside, Reply
from hopspec_scenarios.gateway.calls import (
    DELTA,
    WORDS,
    Call,
    by_call,
    must_reach,
    new_thread,
    reaches,
    second_key,
)

ISOLATED = must(
    "concurrency/isolated",
    "Nothing of one request or its reply appears in another.",
    source="They may belong to different callers",
    codex=breaks("It gets another user's text, session or turn state."),
    sdk=breaks("It gets another user's text or headers."),
    fix="Keep buffers, decoders and header maps in the request's own scope, never on the gateway or the route.",
)
SIDE_BY_SIDE = must(
    "concurrency/not-blocked",
    "A stream that is waiting for its upstream does not hold up other requests.",
    source="A turn lasts minutes, and Codex runs sub-agents side by side",
    codex=breaks("It waits for other users' turns, and gives up after five minutes."),
    sdk=breaks("Calls wait for each other, and time out."),
    fix="Hold no lock across a reply, and make no blocking call on the event loop.",
)
MANY = should(
    "concurrency/many-streams",
    "A gateway carries 150 streams at once.",
    source="The pools of httpx and aiohttp hold 100 connections unless told otherwise",
    codex=degraded("With many users, turns wait for each other."),
    sdk=degraded("With many callers, calls wait for each other."),
    fix="Raise the connection limit of the HTTP client.",
)


FEW = 12


async def hold_streams(hop: Hop, count: int) -> dict[Exchange, Gate]:
    """Streams of two callers, each stopped in the middle of a frame."""
    held = {}
    for number in range(count):
        gate, marker = Gate(), f"Stream {number}."
        words = " ".join(f"{word}-{number}-ü" for word in ("one", "two", "three"))
        reply = Reply(words, headers={"x-ratelimit-remaining-requests": str(number)}).wait(Inside(6), gate)
        key = second_key(hop) if number % 2 else next(iter(hop.client_keys), None)
        held[hop.open(new_thread(hop, marker), reply, marker=marker, key=key, may_refuse=True)] = gate
    # While a full pool is held, every other scenario waits too, so it is let go before they give up.
    seconds = hop.patience if count <= FEW else hop.patience / 3
    for exchange, gate in held.items():
        if not await hop.within(reaches(exchange, gate, 3 * hop.patience), seconds):
            break
    return held


async def release(held: dict[Exchange, Gate]) -> None:
    """In another order than they began in."""
    for gate in reversed(held.values()):
        gate.open()
    await asyncio.gather(*(exchange.finish() for exchange in held))


@scenario("concurrency/streams", SIDE_BY_SIDE, cases={"a-dozen": FEW})
@scenario("concurrency/streams", MANY, cases={"many": 150}, slow=True)
async def side_by_side(hop: Hop, count: int) -> None:
    """Streams stop in mid-frame until all have begun. Refusing those past a limit is legal."""
    held = await hold_streams(hop, count)
    waiting = sum(not gate.arrivals and exchange.end == "open" for exchange, gate in held.items())
    if not any(gate.arrivals for gate in held.values()):
        hop.block("none of the requests reached an upstream")
    hop.expect(not waiting, f"{waiting} of {count} streams were kept waiting for the others.")
    await release(held)


@scenario("concurrency/failover", ISOLATED, needs=["failover"], disrupts=True)
async def failover(hop: Hop) -> None:
    """One request fails over while another streams from the first upstream, and a third has only just begun."""
    failing, streaming, starting = Gate(), Gate(), Gate()
    replies = {
        "Fail over.": (Reply.error(503).wait("before-headers", failing), failing),
        "Keep streaming.": (Reply("Alpha beta gamma.").wait(DELTA, streaming), streaming),
        "Start late.": (Reply("Uno dos tres.").wait("before-headers", starting), starting),
    }
    held = {}
    for marker, (reply, gate) in replies.items():
        held[exchange := hop.open(new_thread(hop, marker), a=reply, b=WORDS, marker=marker)] = gate
        await must_reach(hop, exchange, gate)
    for exchange, gate in held.items():
        gate.open()
        await hop.finish(exchange)


@scenario("concurrency/leftovers", ISOLATED)
async def leftovers(hop: Hop) -> None:
    """A rich request is followed, on the same connection, by another caller's bare one."""
    mark = hop.session
    async with new_session() as session:
        await hop.send(
            hop.turn(lite=True, service_tier="flex"),
            Reply("First.", headers={"x-codex-turn-state": mark, "x-codex-credits-balance": mark}),
            path=f"/responses?first={mark}",
            headers={"x-codex-parent-thread-id": mark},
            session=session,
        )
        bare = await hop.send(
            {"input": "Second."}, WORDS, client="sdk", key=second_key(hop), session=session, may_refuse=True
        )
    if not bare.attempts:  # The gateway may have closed the connection just as it was used again.
        bare = await hop.send({"input": "Second."}, WORDS, client="sdk", key=second_key(hop))
    request = bare.forwarded
    pairs = [("the URL", request.target), *request.headers, *bare.headers]
    left = [name for name, value in pairs if mark in value or name.lower() == LITE_HEADER]
    hop.expect(not left, f"The second exchange has {', '.join(left)} from the first.")


@by_call("concurrency/same-request", NO_FALSE_SUCCESS)
async def same_request(hop: Hop, call: Call) -> None:
    """The same bytes come twice, as when Codex retries, and then from another caller. Each gets its own answer."""
    for text in ("First.", "Second."):
        await call.send(hop, Reply(text))
    await call.send(hop, Reply("Third."), key=second_key(hop))
