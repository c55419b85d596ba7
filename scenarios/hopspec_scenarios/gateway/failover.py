"""Failover: each kind of failure, at each point of a reply, on each route."""

from hopspec import Hop, Shape, breaks, degraded, must, scenario, should, works
from hopspec.checks.outcome import CLIENT_ERROR_KEPT, CUT_SHOWS, FAILURE_SHOWS, NO_SPLICE
from hopspec.exchange import Exchange
from hopspec_mock import Byte, Inside, Reply
from hopspec_scenarios.gateway.calls import DELTA, STREAM, WORDS, Call, by_call, failing_at_once, new_thread
from hopspec_scenarios.gateway.sizes import screenshots
from hopspec_wire import items

FAILS_OVER = must(
    "failover/before-output",
    "When an upstream refuses the connection or answers 429 or 5xx, the next one serves the request.",
    source="The declared `failover` feature",
    codex=breaks("The turn fails although a healthy upstream was there."),
    sdk=breaks("The call raises although a healthy upstream was there."),
    fix="Try the next upstream on connection errors, 429 and 5xx, on every route, streamed or not.",
)
IN_ORDER = must(
    "failover/priority-order",
    "While the first upstream is healthy, it serves every new conversation.",
    source="The plan lists upstreams in priority order; a fallback often costs more",
    codex=degraded("Turns are paid for at the fallback."),
    sdk=degraded("Calls are paid for at the fallback."),
    fix="Begin each request at the top of the list, and call one upstream at a time.",
)
OVERLOAD_FAILS_OVER = should(
    "failover/overload-in-stream",
    "When a stream fails for lack of capacity before it has any output, the next upstream serves the request.",
    source="Codex 0.177.4, observed: `server_is_overloaded` in `response.failed` is fatal",
    codex=works("As with no gateway: the turn fails although a healthy upstream was there."),
    sdk=works("As with no gateway: the response fails although a healthy upstream was there."),
    fix="Hold `response.created` and `response.in_progress` back until the event after them.",
)
NOT_REPEATED = should(
    "failover/not-on-client-error",
    "A request that an upstream refused as wrong (400, 413, 422) is not sent again.",
    source="RFC 9110, section 15.5.1",
    codex=degraded("The refusal comes later, and counts against every account."),
    sdk=degraded("The refusal comes later, and counts against every account."),
    fix="Fail over on connection errors, 429 and 5xx. Relay a client error at once.",
)

BAD_GATEWAY = Reply(status=502, body=b"<h1>502 Bad Gateway</h1>", headers={"content-type": "text/html"})
LIMITED = Reply.error(429, "rate_limit_exceeded")
OVERFLOW = Reply.error(400, "context_length_exceeded", "The input exceeds the context window.", param="input")


def expect_failover(hop: Hop, exchange: Exchange) -> None:
    message = f"Upstream B was never asked, and the client got {exchange.summary()}."
    hop.expect("b" in exchange.route, message)


@scenario("failover/priority-order", IN_ORDER, needs=["failover"])
async def priority_order(hop: Hop) -> None:
    """Six conversations begin while both upstreams are healthy."""
    for number in range(1, 7):
        exchange = await hop.send(new_thread(hop, f"Question {number}."), WORDS)
        hop.require("b" not in exchange.route, f"Conversation {number} went to upstream B.")


@scenario("failover/before-stream", FAILS_OVER, needs=["failover"], disrupts=True)
async def before_stream(hop: Hop) -> None:
    """The first upstream answers 503. Retrying it before going to the second is legal."""
    expect_failover(hop, await STREAM.send(hop, a=Reply.error(503)))


STATUSES = {
    "stream-429": LIMITED,
    "stream-429-with-wait": Reply.error(429, "rate_limit_exceeded", retry_after=1),
    "stream-429-with-date": Reply.error(
        429, "rate_limit_exceeded", retry_after="Fri, 01 Jan 2021 00:00:00 GMT"
    ),
    "stream-429-quota": Reply.error(429, "insufficient_quota", type="insufficient_quota"),
    "stream-500": Reply.error(500),
    "stream-502-page": BAD_GATEWAY,
    "stream-504-empty": Reply(status=504, body=b""),
    "json-429": LIMITED,
    "json-500": Reply.error(500),
    "compact-429": LIMITED,
    "compact-503": Reply.error(503),
    "search-429": LIMITED,
    "search-502-page": BAD_GATEWAY,
}


@by_call("failover/status", FAILS_OVER, STATUSES, needs=["failover"], disrupts=True)
async def status(hop: Hop, call: Call, failure: Reply) -> None:
    """The first upstream answers with an error that is not the request's fault. Retrying it first is legal."""
    expect_failover(hop, await call.send(hop, a=failure))


@by_call("failover/refused", FAILS_OVER, needs=["failover"], shape=Shape(refused=True), disrupts=True)
async def refused(hop: Hop, call: Call) -> None:
    """The first upstream's port refuses connections."""
    exchange = await call.send(hop, may_refuse=True)
    if exchange.status in (404, 405):  # The route is missing, which is another fault.
        exchange.terms.may_refuse = False
    else:
        expect_failover(hop, exchange)


@scenario("failover/no-session", FAILS_OVER, needs=["failover"], disrupts=True)
async def no_session(hop: Hop) -> None:
    """An SDK call with no cache key and no session meets a 429."""
    expect_failover(hop, await hop.send({"input": "Say hello.", "stream": True}, a=LIMITED, client="sdk"))


@scenario("failover/later-turn", FAILS_OVER, needs=["failover"], disrupts=True)
async def later_turn(hop: Hop) -> None:
    """The upstream that served a conversation is then rate-limited. The history holds nothing bound to it."""
    thread = hop.conversation()
    thread.replay([items.message((await hop.send(thread.turn("Count."), a=WORDS)).text)])
    expect_failover(hop, await hop.send(thread.turn("Again."), a=LIMITED))


@scenario("failover/whole-request", FAILS_OVER, needs=["failover"], disrupts=True)
async def whole_request(hop: Hop) -> None:
    """The second attempt carries all of a large compaction request, with the second upstream's key and model."""
    history = items.input_message("Zwölf Boxkämpfer 🥊 " * 12_000)
    body = hop.turn(history, {"type": "compaction_trigger"}, lite=True, service_tier="flex")
    path = "/responses?api-version=1"
    exchange = await hop.send(body, a=Reply.error(503), b=Reply(items.compaction()), path=path)
    expect_failover(hop, exchange)


@scenario("failover/large-request", FAILS_OVER, needs=["failover"], disrupts=True)
async def large_request(hop: Hop) -> None:
    """A request of 3 MiB, more than some proxies keep for a second attempt, meets a 503."""
    exchange = hop.open(hop.turn(screenshots(3)), a=Reply.error(503), may_refuse=True, seconds=20)
    await exchange.finish()
    if not exchange.attempts:
        hop.skip("the gateway takes no request of this size; see request/large-body")
    await hop.finish(exchange)
    expect_failover(hop, exchange)


@scenario("failover/compressed-request", FAILS_OVER, needs=["failover"], disrupts=True)
async def compressed_request(hop: Hop) -> None:
    """A request in zstd meets a 503. The second attempt may be compressed or not, with headers to match."""
    exchange = STREAM.open(hop, a=Reply.error(503), coding="zstd", may_refuse=True)
    await exchange.finish()
    if not exchange.attempts:
        hop.skip("the gateway takes no compressed request; see headers/compressed-request")
    await hop.finish(exchange)
    expect_failover(hop, exchange)


DROPS = {
    "stream-before-headers": WORDS.cut("before-headers"),
    "stream-in-headers": WORDS.cut("in-headers", "close"),
    "json-before-headers": WORDS.cut("before-headers", "close"),
    "compact-before-headers": Reply().cut("before-headers"),
    "search-before-headers": Reply().cut("before-headers"),
}


@by_call("failover/no-answer", FAILURE_SHOWS, DROPS, needs=["failover"], disrupts=True)
async def no_answer(hop: Hop, call: Call, failure: Reply) -> None:
    """The first upstream reads the request and drops the connection.

    It may have done the work, so an error is as legal as the second upstream's answer.
    """
    await call.send(hop, a=failure)


EARLY_CUTS = {
    "stream-after-headers": WORDS.cut("after-headers", "close"),
    "stream-in-first-frame": WORDS.cut(Inside(1), "close"),
    "json-after-headers": WORDS.cut("after-headers"),
    "json-in-body": WORDS.cut(Byte(-40), "close"),
    "compact-in-body": Reply().cut(Byte(-40), "close"),
    "search-in-body": Reply().cut(Byte(-40)),
}


@by_call("failover/early-cut", CUT_SHOWS, EARLY_CUTS, needs=["failover"], disrupts=True)
async def early_cut(hop: Hop, call: Call, failure: Reply) -> None:
    """The first upstream answers 200 and breaks off before anything whole has come.

    The second upstream's answer, an error and a broken connection are legal. Parts of both replies are not.
    """
    await call.send(hop, a=failure)


@scenario("failover/after-first-event", NO_SPLICE, needs=["failover"], disrupts=True)
async def after_first_event(hop: Hop) -> None:
    """The first upstream is cut once the client has text. `response.failed` and a broken connection are legal."""
    await STREAM.send(hop, a=WORDS.wait(DELTA, hop.seen(DELTA)).cut(DELTA))


@scenario("failover/after-opening", NO_SPLICE, needs=["failover"], disrupts=True)
async def after_opening(hop: Hop) -> None:
    """The first upstream is cut after `response.in_progress`. A gateway that held that back may fail over."""
    await STREAM.send(hop, a=WORDS.wait(2, hop.seen(2, grace=0.5)).cut(2, "close"))


@scenario("failover/overload-in-stream", OVERLOAD_FAILS_OVER, needs=["failover"], disrupts=True)
async def overload_in_stream(hop: Hop) -> None:
    """The first upstream sends `created`, `in_progress` and an overload as `response.failed`, all at once."""
    exchange = await STREAM.send(
        hop, a=failing_at_once("server_is_overloaded", "Our servers are overloaded.")
    )
    expect_failover(hop, exchange)


REFUSALS = {
    "stream-400": OVERFLOW,
    "stream-413": Reply.error(413, "request_too_large"),
    "json-422": Reply.error(422, "invalid_value", param="input"),
    "compact-400": OVERFLOW,
    "search-400": Reply.error(400, "invalid_value", param="commands"),
}


@by_call("failover/client-error", CLIENT_ERROR_KEPT, REFUSALS, needs=["failover"], disrupts=True)
async def client_error(hop: Hop, call: Call, refusal: Reply) -> None:
    """The first upstream refuses the request itself, while the second is down. The client needs the refusal."""
    exchange = await call.send(hop, a=refusal, b=Reply.error(503))
    count = len(exchange.attempts)
    hop.expect(count == 1, f"A request that was refused with {refusal.status} was sent again.", NOT_REPEATED)
