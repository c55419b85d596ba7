"""Which headers cross the gateway, and whether they describe the bytes that go with them."""

from hopspec import Hop, degraded, scenario, should, works
from hopspec.checks.headers import (
    COOKIES_STAY,
    ENCODING_ACCEPTED,
    HOP_BY_HOP,
    IDENTITY_KEPT,
    METADATA_KEPT,
    MODEL_HEADER,
    SESSION_HEADERS,
    SESSION_KEPT,
)
from hopspec.checks.outcome import ENCODING_TRUE
from hopspec_mock import Reply, Request
from hopspec_scenarios.gateway import samples
from hopspec_scenarios.gateway.calls import (
    JSON,
    STREAM,
    WORDS,
    Call,
    by_call,
    declared_calls,
    new_thread,
    second_key,
)
from hopspec_wire import items

READS_COMPRESSED = should(
    "headers/compressed-request",
    "A compressed request is decoded, or else refused with 415.",
    source="Codex 0.177.4, observed: with a ChatGPT login it sends zstd; RFC 9110, section 15.5.16",
    codex=degraded("With a ChatGPT login every turn fails, and the error blames the JSON."),
    sdk=works(),
    fix="Decode `Content-Encoding` within a size limit before reading `model`, and drop the header with it.",
)
TURN_STATE_KEPT = should(
    "headers/turn-state-kept",
    "`x-codex-turn-state` reaches the client, and comes back to the upstream that issued it.",
    source="Codex 0.177.4, observed: it repeats the value on the rest of that turn's requests",
    codex=degraded("The upstream cannot keep the turn on one server."),
    sdk=works(),
    fix="Relay the header both ways.",
)
TURN_STATE_ENDS = should(
    "headers/turn-state-ends",
    "The `x-codex-turn-state` of one turn is not added to the next.",
    source="Codex 0.177.4, observed: it drops the value when the turn ends",
    codex=degraded("The upstream takes a new turn for part of an old one."),
    sdk=works(),
    fix="Forward the header when the client sends it, and keep no copy.",
)

TURN_STATE = "x-codex-turn-state"


@scenario("headers/session", SESSION_KEPT)
async def session(hop: Hop) -> None:
    """Each spelling of the session header arrives, underscores included."""
    await STREAM.send(hop, headers=dict.fromkeys(SESSION_HEADERS, hop.session))


@scenario("headers/lite-flag", SESSION_KEPT)
async def lite_flag(hop: Hop) -> None:
    """A request with its tools in `input` keeps the header that says so."""
    await hop.send(hop.turn(lite=True), WORDS)


@scenario("headers/codex-identity", IDENTITY_KEPT)
async def codex_identity(hop: Hop) -> None:
    """The headers of Codex's built-in provider and of a sub-agent arrive, and so does a new one."""
    headers = {
        "version": "0.177.4",
        "x-openai-subagent": "review",
        "x-codex-parent-thread-id": hop.session,
        "x-codex-next-release": "a=1; b=2",
    }
    await STREAM.send(hop, headers=headers)


@by_call("headers/reply-metadata", METADATA_KEPT)
async def reply_metadata(hop: Hop, call: Call) -> None:
    """The upstream's request id and limits reach the client. The gateway may add values of its own."""
    headers = {
        "x-ratelimit-remaining-tokens": "149984",
        "x-ratelimit-reset-tokens": "6m0s",
        "x-codex-primary-used-percent": "12.5",
        "x-codex-credits-balance": "40",
    }
    await call.send(hop, Reply(headers=headers))


@scenario("headers/turn-state", TURN_STATE_KEPT)
async def turn_state(hop: Hop) -> None:
    """The upstream sets turn state, and the client repeats it until the turn ends. The gateway may wrap the value."""
    state = f"turn-{hop.session}"
    shown = (await STREAM.send(hop, Reply("One.", headers={TURN_STATE: state}))).header(TURN_STATE)
    if not hop.expect(shown, f"`{TURN_STATE}` did not reach the client."):
        return
    returned = (await STREAM.send(hop, headers={TURN_STATE: shown})).forwarded.header(TURN_STATE)
    message = f"`{TURN_STATE}` did not come back to the upstream as it was issued."
    actual = returned or "(absent)"
    hop.expect(returned == state, message, expected=state, actual=actual)
    later = await hop.send(hop.turn("Say hello.", items.message("One."), "Now another thing."), WORDS)
    reused = later.forwarded.header(TURN_STATE) == state
    hop.expect(not reused, f"The next turn was given the last one's `{TURN_STATE}`.", TURN_STATE_ENDS)


@scenario("headers/openai-model", MODEL_HEADER, needs=["model-mapping"])
async def openai_model(hop: Hop) -> None:
    """The upstream names the model that it was asked for. The header may be rewritten or removed."""
    await STREAM.send(hop, lambda request: Reply("Hi.", headers={"openai-model": request.json.get("model")}))


async def on_every_path(hop: Hop, request: dict[str, str], reply: dict[str, str]) -> None:
    """Gateways have separate code for streams, whole bodies, each route and errors."""
    for call in declared_calls(hop):
        await call.send(hop, Reply(headers=reply), headers=request, may_refuse=call.path != "/responses")
    await STREAM.send(hop, Reply.error(400, headers=reply), headers=request)


@scenario("headers/hop-by-hop", HOP_BY_HOP)
async def hop_by_hop(hop: Hop) -> None:
    """Both sides send headers that are meant for the next hop only, one of them named in `Connection`."""
    both = {"connection": "keep-alive, X-One-Hop", "x-one-hop": "for-the-gateway", "keep-alive": "timeout=77"}
    request = both | {"proxy-authorization": "Basic cHJveHk6cGFzcw==", "te": "trailers, deflate;q=0.5"}
    await on_every_path(hop, request, both | {"proxy-authenticate": 'Basic realm="upstream"'})


@scenario("headers/cookies", COOKIES_STAY)
async def cookies(hop: Hop) -> None:
    """Both sides send cookies. The upstream's must not be kept and sent with another caller's request either."""
    await on_every_path(
        hop, {"cookie": "login=of-the-user"}, {"set-cookie": f"account={hop.session}; Path=/"}
    )
    later = await hop.send(new_thread(hop, "Who am I?"), WORDS, key=second_key(hop))
    kept = hop.session in (later.forwarded.header("cookie") or "")
    hop.expect(not kept, "A cookie that the upstream set went with another caller's request.", detail="jar")


@scenario("headers/compressed-request", READS_COMPRESSED, cases={"zstd": "zstd", "gzip": "gzip"})
async def compressed_request(hop: Hop, coding: str) -> None:
    """The body may reach the upstream compressed or not, with headers to match.

    It holds a test log, which fills several blocks and compresses well, though less than a hundredfold.
    """
    log = "".join(f"tests/test_birds.py::test_wades[{n}] PASSED\n" for n in range(4000))
    body = hop.turn("Run the tests.", *samples.used_tool("call_1", log))
    exchange = await hop.send(body, WORDS, coding=coding, may_refuse=True)
    hop.expect(exchange.attempts or exchange.status == 415, f"The client got {exchange.summary()}.")


def offers(request: Request, coding: str) -> bool:
    return coding in (request.header("accept-encoding") or "")


@scenario("headers/compressed-stream", ENCODING_TRUE, cases={"gzip": "gzip", "zstd": "zstd"})
async def compressed_stream(hop: Hop, coding: str) -> None:
    """The upstream compresses its stream if the gateway offers the coding. It may be relayed so, or decoded."""
    await STREAM.send(hop, lambda request: Reply("Hi.", encoding=coding if offers(request, coding) else None))


COMPRESSED = {
    "answer": Reply("word " * 200, encoding="gzip"),
    "refusal": Reply.error(400, "invalid_value", "No. " * 200, encoding="gzip"),
}


@scenario("headers/compressed-json", ENCODING_TRUE, cases=COMPRESSED)
async def compressed_json(hop: Hop, reply: Reply) -> None:
    """The upstream gzips its reply, asked or not. A gateway that did not ask may fail, but not mislabel it."""
    exchange = await JSON.send(hop, reply)
    exchange.terms.compare = offers(exchange.forwarded, "gzip")
    sent, got = exchange.forwarded.sent.body, exchange.body
    cut = got and len(got) < len(sent) and sent.startswith(got)
    hop.expect(not cut, "The decoded reply was cut at its compressed length.", detail="length")


@scenario("headers/no-coding-offered", ENCODING_ACCEPTED)
async def no_coding_offered(hop: Hop) -> None:
    """The client offers no coding, and the upstream compresses if the gateway offers one."""
    for upstream in hop.upstreams.values():
        upstream.compress = True
    for call in (STREAM, JSON):
        await call.send(hop, WORDS, headers={"accept-encoding": None})
