"""The gateway's own usage records, read through the target's `usage` command."""

import asyncio
import time

from hopspec import Hop, must, scenario, works
from hopspec.exchange import Answer
from hopspec_mock import Byte, Gate, Reply, Request
from hopspec_scenarios.gateway.calls import (
    COMPLETED,
    DELTA,
    STREAM,
    Call,
    by_call,
    must_reach,
)
from hopspec_scenarios.gateway.headers import offers
from hopspec_scenarios.gateway.usage import COUNTED, TRUNCATED, USAGE
from hopspec_wire.jsontext import Json

_WRONG_BILL = works("Works, but the bill is wrong.")
RECORDED_ONCE = must(
    "ledger/one-record",
    "Each request that reaches an upstream leaves one usage record, however it is encoded and however it ends.",
    source="The declared `ledger` feature",
    codex=_WRONG_BILL,
    sdk=_WRONG_BILL,
    fix="Write the record in one place that every path runs through, cancellation included.",
)
COUNTS_RECORDED = must(
    "ledger/counts",
    "A record holds the upstream's token counts, or null where the upstream gave none.",
    source="The declared `ledger` feature; cached and reasoning tokens are parts of input and output",
    codex=_WRONG_BILL,
    sdk=_WRONG_BILL,
    fix="Read `usage` and its details from every terminal event, after decompressing and framing the stream.",
)
OUTCOME_RECORDED = must(
    "ledger/outcome",
    "A record's outcome is that of the response, not that of the HTTP status or of the connection.",
    source="The declared `ledger` feature",
    codex=_WRONG_BILL,
    sdk=_WRONG_BILL,
    fix="Classify by the terminal event. A client that leaves after it has had its answer.",
)

NEEDS = ["ledger"]
COUNTS = {
    "input_tokens": USAGE["input_tokens"],
    "output_tokens": USAGE["output_tokens"],
    **USAGE["input_tokens_details"],
    **USAGE["output_tokens_details"],
}
UNKNOWN = dict.fromkeys(COUNTS)


class Ledger:
    """The records that a scenario's own requests leave."""

    def __init__(self, hop: Hop, earlier: int) -> None:
        self._hop, self._earlier = hop, earlier

    @classmethod
    async def open(cls, hop: Hop) -> "Ledger":
        shared = hop.gateway.target.lanes is not None
        return cls(hop, len(await hop.usage_records()) if shared else 0)

    async def record(self) -> Json:
        """The one record, which a gateway may write some time after the reply."""
        hop, deadline = self._hop, time.monotonic() + self._hop.patience
        while True:
            late = time.monotonic() > deadline
            if (records := (await hop.usage_records())[self._earlier :]) or late:
                hop.require(len(records) == 1, f"One request left {len(records)} records.", RECORDED_ONCE)
                return records[0]
            await asyncio.sleep(0.25)

    def expect(self, record: Json, outcome: str, counts: Json) -> None:
        booked = record.get("outcome")
        self._hop.expect(booked == outcome, f"The outcome is `{booked}`, not `{outcome}`.", OUTCOME_RECORDED)
        wrong = [
            f"`{name}` is {record.get(name)}, not {n}" for name, n in counts.items() if record.get(name) != n
        ]
        self._hop.expect(not wrong, f"In the record, {'; '.join(wrong)}.", COUNTS_RECORDED)


def _compressed(request: Request) -> Reply:
    return Reply("One two.", usage=USAGE, encoding="gzip" if offers(request, "gzip") else None)


ANSWERS = {
    "stream": COUNTED,
    "stream-crlf-in-pieces": COUNTED.framing(newline="\r\n", event_line=False).split(-200, -3, -1),
    "stream-last-frame-open": COUNTED.cut(Byte(-2), "end"),
    "stream-compressed": _compressed,
    "json": COUNTED,
    "compact": Reply(usage=USAGE),
}


@by_call("ledger/completed", COUNTS_RECORDED, ANSWERS, needs=NEEDS)
async def completed(hop: Hop, call: Call, reply: Answer) -> None:
    """The record has the upstream's counts, whatever form the reply takes."""
    ledger = await Ledger.open(hop)
    await call.send(hop, reply)
    ledger.expect(await ledger.record(), "completed", COUNTS)


ENDINGS = {
    "incomplete": (TRUNCATED, "incomplete", COUNTS),
    "failed": (Reply("One", usage=USAGE, ending="failed"), "failed", COUNTS),
    "cut": (COUNTED.cut(-1, "close"), "failed", UNKNOWN),
    "no-usage": (Reply("One.", usage=None), "completed", UNKNOWN),
}


@scenario("ledger/ending", OUTCOME_RECORDED, needs=NEEDS, cases=ENDINGS, disrupts=True)
async def ending(hop: Hop, case: tuple[Reply, str, Json]) -> None:
    """A stream with status 200 ends in another way than usual."""
    ledger, (reply, outcome, counts) = await Ledger.open(hop), case
    await STREAM.send(hop, reply.wait(DELTA, hop.seen(DELTA)))
    ledger.expect(await ledger.record(), outcome, counts)


@scenario("ledger/compressed-request", RECORDED_ONCE, needs=NEEDS)
async def compressed_request(hop: Hop) -> None:
    """A zstd request is metered as a plain one is."""
    ledger = await Ledger.open(hop)
    if not (await STREAM.send(hop, COUNTED, coding="zstd", may_refuse=True)).attempts:
        hop.skip("the gateway does not take zstd requests")
    ledger.expect(await ledger.record(), "completed", COUNTS)


@scenario("ledger/failover", RECORDED_ONCE, needs=[*NEEDS, "failover"], disrupts=True)
async def failover(hop: Hop) -> None:
    """Two attempts are one request, and are billed once."""
    ledger = await Ledger.open(hop)
    if "b" not in (await STREAM.send(hop, a=Reply.error(503), b=COUNTED)).route:
        hop.block("upstream B was never called")
    ledger.expect(await ledger.record(), "completed", COUNTS)


async def _leave_at(hop: Hop, event: str) -> None:
    gate = Gate()
    exchange = STREAM.open(hop, COUNTED.wait(event, gate))
    await must_reach(hop, exchange, gate)
    await exchange.until(event)
    await exchange.hang_up()
    await hop.within(exchange.forwarded.finished(), 1)
    gate.open()


@scenario("ledger/hang-up", RECORDED_ONCE, needs=NEEDS)
async def hang_up(hop: Hop) -> None:
    """The client leaves in mid-stream. A gateway may also read on to the end, and bill the true counts."""
    ledger = await Ledger.open(hop)
    await _leave_at(hop, DELTA)
    record = await ledger.record()
    drained = record.get("output_tokens") == COUNTS["output_tokens"]
    outcome = "completed" if drained and record.get("outcome") == "completed" else "cancelled"
    ledger.expect(record, outcome, COUNTS if drained else UNKNOWN)


@scenario("ledger/hang-up-at-the-end", OUTCOME_RECORDED, needs=NEEDS)
async def hang_up_at_the_end(hop: Hop) -> None:
    """As Codex does, the client leaves at `response.completed`, before the upstream has closed its stream."""
    ledger = await Ledger.open(hop)
    await _leave_at(hop, COMPLETED)
    ledger.expect(await ledger.record(), "completed", COUNTS)
