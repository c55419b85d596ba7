"""Events arrive as they are sent, a slow upstream is waited for, and a slow client loses nothing."""

import asyncio
import time
from collections.abc import Mapping
from typing import NamedTuple

from hopspec import Hop, breaks, degraded, must, scenario, should, works
from hopspec.checks.outcome import DELIVERED
from hopspec.exchange import Exchange
from hopspec.hop import Options
from hopspec_mock import Gate, Inside, Reply
from hopspec_scenarios.gateway.calls import (
    COMPACT,
    COMPLETED,
    DELTA,
    ITEM_DONE,
    JSON,
    SEARCH,
    STREAM,
    WORDS,
    Call,
    declared_calls,
    is_stuck,
    must_reach,
    pinging,
)
from hopspec_scenarios.gateway.failover import OVERFLOW
from hopspec_wire import items, sse
from hopspec_wire.jsontext import Json

LIVE = must(
    "timing/not-buffered",
    "Output reaches the client without waiting for what the upstream sends after it.",
    source="Codex 0.177.4, observed: it gives up on a stream that has no event for five minutes",
    codex=breaks("It shows nothing until the end, and abandons a long turn."),
    sdk=breaks("A stream yields nothing until the end."),
    fix="Write and flush each frame when it is whole. Turn off proxy buffering, and compression that buffers.",
)
ENDS_AT_ONCE = should(
    "timing/ending-not-held",
    "The terminal event reaches the client without waiting for the upstream to close its stream.",
    source="Codex 0.177.4, observed: it reads no further than `response.completed`",
    codex=degraded("Each turn lasts until the upstream closes."),
    sdk=degraded("The last event comes late."),
    fix="Relay the terminal event as any other.",
)
PATIENT = must(
    "timing/waits-for-upstream",
    "An upstream that is slow to begin, pauses, or streams for long is waited for.",
    source="Models reason in silence and compact for minutes; Codex waits 300 s, and the SDK 600 s",
    codex=breaks("Long turns and compactions fail each time, and are paid for each time."),
    sdk=breaks("Long calls fail, and are paid for."),
    fix="Set no total deadline, and raise the HTTP client's read limit (5 s in httpx, 60 s in nginx) to minutes.",
)
BOUNDED = should(
    "timing/backpressure",
    "While the client does not read, the gateway stops reading from the upstream.",
    source="A gateway that queues without limit can be run out of memory by one slow client",
    codex=works("Works, until the gateway runs out of memory."),
    sdk=works("Works, until the gateway runs out of memory."),
    fix="Wait for each write to drain before the next read, or end a stream whose queue passes a limit.",
)


class Live(NamedTuple):
    reply: Reply
    events: tuple[str, ...] = (DELTA, ITEM_DONE)  # Where the upstream waits, in the order of the stream.
    options: Options = {}  # noqa: RUF012


async def expect_live(hop: Hop, exchange: Exchange, gates: Mapping[str, Gate]) -> None:
    """At each gate, the upstream waits until the client has the event."""
    for event, gate in gates.items():
        await must_reach(hop, exchange, gate)
        stuck = await is_stuck(hop, exchange, event)
        gate.open()
        if not hop.expect(not stuck, f"The upstream sent `{event}` and waited, and the client never got it."):
            break
    for gate in gates.values():
        gate.open()
    await hop.finish(exchange)


STREAMS = {
    "text": Live(WORDS),
    "sdk": Live(WORDS, options={"client": "sdk"}),
    "reasoning": Live(
        Reply(items.reasoning("Let me think."), "Done."),
        ("response.reasoning_summary_text.delta", ITEM_DONE, DELTA),
    ),
    "function-call": Live(
        Reply(items.function_call("exec_command", {"cmd": "ls"}), "Done."), (ITEM_DONE, DELTA)
    ),
    "custom-call": Live(
        Reply(items.custom_tool_call("apply_patch", "*** Begin Patch\n"), "Done."), (ITEM_DONE, DELTA)
    ),
    "long": Live(Reply(items.reasoning("Let me think. " * 5000), "Done."), (DELTA,)),
}


@scenario("timing/live", LIVE, cases=STREAMS)
async def live(hop: Hop, case: Live) -> None:
    """The upstream waits for the client at the first text and at the first finished item, whatever came before.

    Opening events may be held back, and so may a tool call's deltas until the call is whole.
    """
    gates, reply = {event: Gate() for event in case.events}, case.reply
    for event, gate in gates.items():
        reply = reply.wait(event, gate)
    await expect_live(hop, STREAM.open(hop, reply, **case.options), gates)


@scenario("timing/live-compressed", LIVE)
async def live_compressed(hop: Hop) -> None:
    """The upstream compresses its stream, if the gateway offers a coding, and flushes each event."""
    for upstream in hop.upstreams.values():
        upstream.compress = True
    await live(hop, STREAMS["text"])


@scenario("timing/live-after-failover", LIVE, needs=["failover"], disrupts=True)
async def live_after_failover(hop: Hop) -> None:
    """The second upstream's stream is relayed as promptly as the first's."""
    gate = Gate()
    await expect_live(hop, STREAM.open(hop, a=Reply.error(503), b=WORDS.wait(DELTA, gate)), {DELTA: gate})


@scenario("timing/ending-not-held", ENDS_AT_ONCE)
async def ending_not_held(hop: Hop) -> None:
    """The upstream keeps its stream open until the client has `response.completed`."""
    gate = Gate()
    await expect_live(hop, STREAM.open(hop, WORDS.wait("end", gate)), {COMPLETED: gate})


async def expect_patience(hop: Hop, seconds: float, replies: Mapping[str, tuple[Call, Reply]]) -> None:
    """Runs the calls side by side. Each is named by what its upstream does."""
    exchanges = {
        what: call.open(hop, reply, what, marker=what, seconds=seconds, waive=[DELIVERED])
        for what, (call, reply) in replies.items()
        if call in declared_calls(hop)
    }
    await asyncio.gather(*(exchange.finish() for exchange in exchanges.values()))
    for what, exchange in exchanges.items():
        if exchange.attempts and replies[what][1].status == 200:
            served = exchange.completed and exchange.end == "complete"
            message = f"The upstream {what} for {seconds:g} s, and the client got {exchange.summary()}."
            hop.expect(served, message, detail=what, exchange=hop.exchanges.index(exchange))


# Just past the commonest limits that nobody chose: 5 s in httpx, and 30 s and 60 s in proxies.
SHORT_WAIT, LONG_WAIT = {"seconds": 5.3}, {"a-minute": 65}


@scenario("timing/slow-start", PATIENT, cases=SHORT_WAIT)
@scenario("timing/slow-start", PATIENT, cases=LONG_WAIT, slow=True)
async def slow_start(hop: Hop, seconds: float) -> None:
    """Every upstream is slow to begin, on each route. Keep-alives are legal, but no event before `created`."""
    late = Reply().stall("before-headers", seconds)
    replies = {
        "sent no headers": (STREAM, late),
        "sent no event": (STREAM, WORDS.stall("after-headers", seconds)),
        "worked on a response": (JSON, late),
        "worked on a compaction": (COMPACT, late),
        "worked on a search": (SEARCH, late),
        "held back a refusal": (STREAM, OVERFLOW.stall("before-headers", seconds)),
    }
    await expect_patience(hop, seconds, replies)


@scenario("timing/slow-stream", PATIENT, cases=SHORT_WAIT)
@scenario("timing/slow-stream", PATIENT, cases=LONG_WAIT, slow=True)
async def slow_stream(hop: Hop, seconds: float) -> None:
    """Streams pause, or go on steadily for long. Keep-alives are legal between frames, and not inside one."""
    replies = {
        "paused before any output": (STREAM, WORDS.stall(2, seconds)),
        "paused between deltas": (STREAM, WORDS.stall(DELTA, seconds)),
        "paused inside a frame": (STREAM, WORDS.stall(Inside(6), seconds)),
        "sent only comments": (STREAM, pinging(10, seconds / 10)),
        "streamed steadily": (STREAM, Reply("word " * 23, deltas=23).pace(seconds / 30)),
    }
    await expect_patience(hop, seconds, replies)


async def _let_it_read(hop: Hop) -> None:
    """No event says that a gateway has stopped reading. A busy one gets longer, and too short a time passes it."""
    deadline = time.monotonic() + 1.5
    for _ in range(8):
        await asyncio.sleep(0.03)
        await hop.gateway.ping(hop.lane)
        if time.monotonic() > deadline:
            return


async def stall_the_client(hop: Hop, reply: Reply, *, compare: bool) -> Exchange:
    """The client reads nothing. Returns when the upstream has sent all, or can send no more."""
    gate = Gate()
    gate.open()
    plain = {"accept-encoding": "identity"}  # Compressed, the stream would fit in the sockets' buffers.
    exchange = STREAM.open(hop, reply.wait(1, gate), headers=plain, compare=compare, seconds=20)
    exchange.pause()
    await must_reach(hop, exchange, gate)
    sent, taken = exchange.forwarded.sent, -1
    while sent.taken > taken:
        taken = sent.taken
        await _let_it_read(hop)
    return exchange


def _padded(events: list[Json]) -> list[Json]:
    """OpenAI pads deltas too. This makes the stream outgrow the sockets' buffers while its text stays short."""
    return [event | {"obfuscation": "x" * 6000} if event["type"] == DELTA else event for event in events]


@scenario("timing/slow-reader", DELIVERED)
async def slow_reader(hop: Hop) -> None:
    """The client stops reading while 1200 events and 7 MB arrive. It then gets them all."""
    text = " ".join(map(str, range(1200)))
    exchange = await stall_the_client(hop, Reply(text, deltas=1200).edit(_padded), compare=True)
    exchange.resume()
    await hop.finish(exchange)


@scenario("timing/flood", BOUNDED)
async def flood(hop: Hop) -> None:
    """The upstream has 60 MB to send to a client that reads nothing. Ending the stream is legal too."""
    reply = WORDS.edit(lambda events: events[:5] + [sse.encode(events[5] | {"delta": "x" * 60_000})] * 1000)
    exchange = await stall_the_client(hop, reply, compare=False)
    hop.expect(exchange.forwarded.sent.end != "complete", "The gateway took all 60 MB from the upstream.")
