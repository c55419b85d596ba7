"""What the client is told. A Responses client's stream also passes through every stream check."""

import time
from collections.abc import Callable

from hopspec.checks.outcome import CLIENT_ERROR_KEPT
from hopspec.requirements import breaks, degraded, must, should
from hopspec_mock import Gate, Reply, Request
from hopspec_scenarios.gateway.translation import rules
from hopspec_scenarios.gateway.translation.compare import Finding
from hopspec_scenarios.gateway.translation.dialects import responses
from hopspec_scenarios.gateway.translation.dialects.model import (
    FAILURE,
    Answer,
    Answered,
    Ask,
    Call,
    Ending,
    Text,
    Thought,
    Tokens,
)
from hopspec_scenarios.gateway.translation.samples import CLOCK, LIMA, OSLO, WEATHER
from hopspec_scenarios.gateway.translation.talk import EVERY_WAY, INWARD, OUTWARD, TO_CHAT, Talk, translating

AS_IT_ARRIVES = must(
    "translation/streamed-as-it-arrives",
    "A translated stream reaches the client while the upstream is still writing it.",
    source="Codex 0.177.4, observed: it gives up on a stream that has no event for five minutes",
    codex=breaks("It shows nothing until the end, and a long answer runs into its idle limit."),
    sdk=degraded("The first token comes with the last."),
    fix="Translate event by event, and flush each.",
)
CAUSE_SHOWN = should(
    "translation/failure-explained",
    "The error that ends a translated stream has the upstream's message.",
    source="Codex 0.177.4 and both SDKs show that message to the user",
    codex=degraded("The user is not told why the turn failed."),
    sdk=degraded("The exception does not say why."),
    fix="Copy the upstream's message into the client protocol's error.",
)
USAGE_KEPT = must(
    "translation/usage-kept",
    "The client gets the upstream's input, output and cached token counts, in its own protocol's convention.",
    source="OpenAI counts cached tokens inside the input; Anthropic counts them beside it",
    codex=degraded("It compacts too early or too late, and reports a wrong spend."),
    sdk=degraded("Whoever bills by these counts charges the wrong sum."),
    fix="Ask a Chat stream for usage and wait for that chunk. Add or subtract the cache counts for Anthropic.",
)
USAGE_DETAILED = should(
    "translation/usage-detailed",
    "Cache-write and reasoning token counts are carried over.",
    source="The usage types of openai-python 3.77.0 and anthropic 2.25.0",
    codex=degraded("It reports none."),
    sdk=degraded("Cache writes, which cost more, look like plain input."),
    fix="Map `cache_write_tokens` to `cache_creation_input_tokens` and back, streamed or not.",
)

_WORDS = Text("Tomorrow brings snow to Oslo, and fog to Lima: 雪 and niebla. " * 4)
_NOON = Call("call_time3", CLOCK.name, "{}")
_MIXED: Answered = [
    Thought("The user wants two cities."),
    Text('Looking up "Oslo"\nand Lima… 🌦'),
    OSLO,
    LIMA,
    _NOON,
]


@translating("mixed-reply", rules.CALLS_DELIVERED, EVERY_WAY)
async def mixed_reply(talk: Talk) -> None:
    """Reasoning, text and three calls, one with no arguments: streamed, then whole. Reasoning may be left out."""
    for stream in (True, False):
        await talk.turn(Ask(tools=[WEATHER, CLOCK], think=True, stream=stream), Answer(_MIXED))


@translating("long-upstream-ids", rules.CALLS_DELIVERED, OUTWARD)
async def long_upstream_ids(talk: Talk) -> None:
    """The upstream's ids have 54 characters. Ids that are made from them must still fit in 64."""
    call = OSLO._replace(id="call_" + "5e" * 24 + "f")
    await talk.turn(Ask(tools=[WEATHER], think=True), Answer([*_MIXED[:2], call], id="7f3a" * 9))


@translating("interleaved-calls", rules.CALLS_DELIVERED, [TO_CHAT, *INWARD])
async def interleaved_calls(talk: Talk) -> None:
    """The pieces of two calls' arguments take turns. They may be passed on so, or one call after the other."""
    await talk.turn(Ask(tools=[WEATHER]), Answer([OSLO, LIMA], interleaved=True))


@translating("arguments-without-deltas", rules.CALLS_DELIVERED, [TO_CHAT, *INWARD])
async def arguments_without_deltas(talk: Talk) -> None:
    """The upstream gives a call's arguments all at once: in its first chunk, or only when it is done."""
    await talk.turn(Ask(tools=[WEATHER]), Answer([OSLO, LIMA], deltas=False))


@translating("stopped-early", rules.ENDING_KEPT, EVERY_WAY)
async def stopped_early(talk: Talk) -> None:
    """The token limit in the text, streamed and whole; then in a call; then a filter. An error will also do."""
    for stream in (True, False):
        await talk.turn(Ask(stream=stream), Answer([_WORDS], "length"))
    await talk.turn(Ask(tools=[WEATHER]), Answer([OSLO._replace(arguments='{"city": "Os')], "length"))
    await talk.turn(Ask(), Answer([_WORDS], "filter"))


def _pausing(talk: Talk, ask: Ask, answer: Answer, gate: Callable[[], Gate]) -> Callable[[Request], Reply]:
    """An upstream that waits at a gate before the last few events, once most of the text is out."""
    upstream = talk.upstream(ask, answer)

    def reply(request: Request) -> Reply:
        scripted = upstream(request)
        return scripted.wait(len(scripted.events) - 8 if scripted.events else "before-headers", gate())

    return reply


def _has_text(talk: Talk) -> bool:
    body = talk.hop.exchanges[-1].body
    return b"output_text.delta" in body or bool(talk.direction.client.read_stream(body).text)


@translating("incremental", AS_IT_ARRIVES, EVERY_WAY)
async def incremental(talk: Talk) -> None:
    """The upstream sends thirty deltas, and waits until the client has any of them."""
    ask, answer, gate = Ask(), Answer([_WORDS]), Gate()
    exchange = talk.open(ask, _pausing(talk, ask, answer, lambda: gate))
    arrived = await talk.hop.within(exchange.until(lambda: _has_text(talk), 3 * talk.hop.patience))
    gate.open()
    asked_at = min((attempt.request.received_at for attempt in exchange.attempts), default=float("inf"))
    if not arrived and exchange.end == "open" and time.monotonic() - asked_at < talk.hop.patience / 2:
        talk.hop.block("the gateway was too slow to call the upstream")
    talk.judge_reply(await talk.finish(exchange, ask), ask, answer)
    talk.expect(arrived, "The client had no text while the upstream was waiting.")


async def _fail(talk: Talk, ending: Ending) -> str:
    """The error that the client got, if it got one."""
    ask = Ask()
    upstream = _pausing(talk, ask, Answer([_WORDS], ending), lambda: talk.hop.seen(lambda _: _has_text(talk)))
    got = (await talk.finish(talk.open(ask, upstream), ask)).got
    # A Responses stream with no terminal event is for the stream checks to report.
    shown = got.ending in ("error", "length", "filter") or (
        got.ending == "cut" and talk.direction.client is responses
    )
    told = "just ends" if got.ending == "cut" else "ends as a success"
    talk.expect(
        shown, f"The upstream {'failed' if ending == 'error' else 'was cut'}, and the client's stream {told}."
    )
    return got.error


@translating("failure-in-stream", rules.FAILURE_SHOWN, EVERY_WAY, disrupts=True)
async def failure_in_stream(talk: Talk) -> None:
    """The upstream reports an error after some text. Any error, or an ending marked as early, will do."""
    if error := await _fail(talk, "error"):
        talk.expect(
            FAILURE in error, "The upstream's message is lost.", CAUSE_SHOWN, expected=FAILURE, actual=error
        )


@translating("cut-stream", rules.FAILURE_SHOWN, EVERY_WAY, disrupts=True)
async def cut_stream(talk: Talk) -> None:
    """The upstream's body ends cleanly in mid-text, with no ending of its protocol."""
    await _fail(talk, "cut")


@translating("upstream-refusal", CLIENT_ERROR_KEPT, EVERY_WAY, disrupts=True)
async def upstream_refusal(talk: Talk) -> None:
    """The upstream answers 400. The envelope may change, and the message may be added to."""
    refusal = Reply(
        status=400, json={"type": "error", "error": {"type": "invalid_request_error", "message": FAILURE}}
    )
    await talk.finish(talk.open(Ask(), lambda _: refusal), Ask())


@translating("usage", USAGE_KEPT, EVERY_WAY)
async def usage(talk: Talk) -> None:
    """A large cache hit and a cache write, streamed and whole. Reasoning counts are judged only without Anthropic."""
    sent = Tokens(9000, 700, cached=6400, written=1500, reasoning=300)
    for stream in (True, False):
        got = (await talk.turn(Ask(stream=stream), Answer(tokens=sent))).got.tokens or Tokens(0, 0)
        names = Tokens._fields[: 4 if "anthropic" in talk.direction.name else 5]
        wrong = [name for name in names if getattr(got, name) != getattr(sent, name)]
        for name in wrong[:1]:
            requirement = USAGE_DETAILED if name in ("written", "reasoning") else USAGE_KEPT
            message = f"The {'streamed' if stream else 'whole'} reply has other counts than the upstream's."
            talk.report([Finding(requirement, name, message, sent, got)])
