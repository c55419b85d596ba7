"""Errors that the client must be able to act on, when no upstream serves the request."""

import time

from hopspec import Hop, Shape, breaks, degraded, must, scenario, should, works
from hopspec.checks.outcome import CLIENT_ERROR_KEPT, FAILURE_SHOWS, WAIT_HINT_KEPT
from hopspec.exchange import Exchange
from hopspec.hop import Options
from hopspec_mock import Reply
from hopspec_scenarios.gateway.calls import STREAM, WORDS, Call, by_call
from hopspec_scenarios.gateway.failover import BAD_GATEWAY, OVERFLOW

QUOTA_KEPT = must(
    "errors/quota-kept",
    "When every upstream's quota is used up, the client gets the 429 with its `type` and `resets_at`.",
    source="Codex 0.177.4, observed: it stops on `usage_limit_reached`, and shows when the quota returns",
    codex=breaks("It retries for nothing, or stops without saying why and until when."),
    sdk=degraded("The caller cannot tell a spent quota from a passing fault."),
    fix="Relay the last upstream's status and body.",
)
LIMIT_SHOWN = should(
    "errors/rate-limit-shown",
    "When every upstream answers 429, the client gets 429 and the rate-limit headers.",
    source="RFC 6585, section 4",
    codex=degraded("It retries as after an outage."),
    sdk=degraded("It does not raise `RateLimitError`, or the caller cannot read its limits."),
    fix="Relay the last upstream's status and headers.",
)
NO_REPLY_NAMED = should(
    "errors/no-reply-named",
    "A 200 that holds no reply, such as a web page or nothing, becomes an error status or a failed response.",
    source="A wrong base URL or a captive portal answers so",
    codex=works("As with no gateway: it reports a cut stream six times, with no word of the cause."),
    sdk=works("As with no gateway: a stream yields nothing and raises nothing."),
    fix="Look at the start of a 200 before relaying it. If it is neither JSON nor events, fail over or answer 502.",
)
RETRY_SERVED = should(
    "errors/retry-served",
    "A client's retry is treated as any other request, and not given the failure of its first try.",
    source="Codex 0.177.4 and openai-python 3.77.0, observed: after a 5xx both send the same request again",
    codex=degraded("A passing fault uses up all its retries."),
    sdk=degraded("A passing fault uses up all its retries."),
    fix="Store no failure under a request's id or body. Codex's `x-client-request-id` names the whole thread.",
)

RETRIES = 20  # Seconds for a gateway that backs off between its attempts.
LONG_ERROR = {
    "message": f"Invalid schema for „lookup“: {'{anyOf: [...]}, ' * 600}",
    "type": "invalid_request_error",
    "param": "tools[0].parameters",
    "code": "invalid_function_parameters",
    "details": {"depth": 11},
}
REFUSALS = {
    "stream-context-overflow": OVERFLOW,
    "stream-content-policy": Reply.error(400, "invalid_prompt", "The prompt was flagged."),
    "stream-413-page": Reply(status=413, body=b"<h1>Too large</h1>", headers={"content-type": "text/html"}),
    "json-long-message": Reply(status=400, json={"error": LONG_ERROR}),
}


@by_call("errors/refusal", CLIENT_ERROR_KEPT, REFUSALS)
async def refusal(hop: Hop, call: Call, reply: Reply) -> None:
    """Every upstream refuses the request. The message may gain a prefix."""
    await call.send(hop, reply)


OUTAGES = {
    "stream-503": Reply.error(503),
    "stream-no-answer": WORDS.cut("before-headers"),
    "json-502-page": BAD_GATEWAY,
    "compact-500": Reply.error(500),
    "search-no-answer": Reply().cut("before-headers", "close"),
}


@by_call("errors/outage", FAILURE_SHOWS, OUTAGES, disrupts=True)
async def outage(hop: Hop, call: Call, reply: Reply) -> None:
    """Every upstream fails, each time. Any error that the client may retry is legal."""
    await call.send(hop, reply, seconds=RETRIES)


@scenario("errors/client-retry", RETRY_SERVED, cases={"codex": False, "sdk": True}, disrupts=True)
async def client_retry(hop: Hop, sdk: bool) -> None:
    """Every upstream answers 500 and recovers, and the client sends the same request again.

    A gateway that rests its upstreams may refuse the retry, as long as it refuses other requests too.
    """

    async def ask(text: str, reply: Reply, retries: int = 0) -> Exchange:
        body = {"input": f"{text} {hop.session}"} if sdk else hop.turn(text)
        options = (
            Options(client="sdk", headers={"x-stainless-retry-count": str(retries)}) if sdk else Options()
        )
        return await hop.send(body, reply, **(options | Options(may_refuse=True, seconds=RETRIES)))

    await ask("Say hello.", Reply.error(500))
    if not (await ask("Say hello.", WORDS, 1)).attempts and (await ask("Say goodbye.", WORDS)).completed:
        again = await ask("Say hello.", WORDS, 2)
        hop.expect(again.attempts, f"Another request was served, and the retry got {again.summary()}.")


@scenario("errors/all-refused", FAILURE_SHOWS, shape=Shape(all_refused=True), disrupts=True)
async def all_refused(hop: Hop) -> None:
    """Every upstream's port refuses connections. Any error that the client may retry is legal."""
    exchange = await STREAM.send(hop, may_refuse=True, seconds=RETRIES)
    silent = exchange.ok and exchange.end == "complete" and not exchange.error
    shown = not (silent or exchange.status == 400 or exchange.end == "timeout")
    hop.expect(shown, f"No upstream could be reached, and the client got {exchange.summary()}.")


LIMITS = {"x-ratelimit-remaining-requests": "0", "x-ratelimit-reset-requests": "2s"}


@by_call("errors/rate-limit", WAIT_HINT_KEPT, disrupts=True)
async def rate_limit(hop: Hop, call: Call) -> None:
    """Every upstream answers 429 with `Retry-After`. Waiting that long and trying again is legal."""
    reply = Reply.error(429, "rate_limit_exceeded", retry_after=2, headers=LIMITS)
    exchange = await call.send(hop, reply, seconds=RETRIES)
    message = f"The client got {exchange.summary()}."
    if not exchange.ok and hop.expect(exchange.status == 429, message, LIMIT_SHOWN, detail="status"):
        lost = [name for name in LIMITS if not exchange.header(name)]
        hop.expect(not lost, f"The 429 lacks {' and '.join(lost)}.", LIMIT_SHOWN, detail="headers")


@scenario("errors/quota", QUOTA_KEPT, disrupts=True)
async def quota(hop: Hop) -> None:
    """Every upstream's quota is used up. It returns in seconds, so that a gateway which waits for it can go on."""
    error = {"type": "usage_limit_reached", "message": "Limit reached.", "plan_type": "pro"}
    resets_at = int(time.time()) + 3
    reply = Reply(status=429, json={"error": error | {"resets_at": resets_at}})
    exchange = await STREAM.send(hop, reply, seconds=RETRIES)
    got = (exchange.status, exchange.error.get("type"), exchange.error.get("resets_at"))
    in_stream = exchange.ok and exchange.error  # After an early keep-alive, no status can say it.
    hop.expect(got == (429, error["type"], resets_at) or in_stream, f"The client got {exchange.summary()}.")


PAGE = Reply(body=b"<!doctype html><title>Sign in</title>", headers={"content-type": "text/html"})
NO_REPLIES = {"stream-page": PAGE, "json-page": PAGE, "stream-empty": WORDS.cut("after-headers", "end")}


@by_call("errors/no-reply", NO_REPLY_NAMED, NO_REPLIES, disrupts=True)
async def no_reply(hop: Hop, call: Call, reply: Reply) -> None:
    """Every upstream answers 200 with a web page, or with nothing."""
    exchange = await call.send(hop, reply, seconds=RETRIES)
    told = not exchange.ok or exchange.error or exchange.end != "complete"
    hop.expect(told, f"The client got {exchange.summary()}.")
