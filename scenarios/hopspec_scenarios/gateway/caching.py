"""What a prompt cache needs from one turn to the next: the same upstream, session and prefix."""

from itertools import pairwise

from hopspec import Hop, degraded, must, scenario, should
from hopspec.checks.headers import SESSION_HEADERS
from hopspec_mock import Reply, Request
from hopspec_scenarios.gateway.calls import WORDS
from hopspec_wire import items
from hopspec_wire.jsontext import dumps

_FULL_PRICE = degraded("Each turn pays the full price for the whole history.")
SESSION_STABLE = must(
    "caching/session-stable",
    "A session id or cache key that the gateway derives is the same on each turn of a conversation.",
    source="OpenAI's prompt caching guide: the key routes a request to its cache",
    codex=_FULL_PRICE,
    sdk=_FULL_PRICE,
    fix="Derive it from the client's session or `prompt_cache_key`, never from a random number or the time.",
)
PREFIX_STABLE = must(
    "caching/prefix-stable",
    "When the client only adds to its history, each prompt that the upstream gets extends the one before.",
    source="OpenAI's prompt caching guide: only an exact prefix is cached",
    codex=_FULL_PRICE,
    sdk=_FULL_PRICE,
    fix="Leave developer messages where they are, keep the order of tools and keys, and insert nothing that varies.",
)
ONE_UPSTREAM = must(
    "caching/one-upstream",
    "While no upstream fails, all turns of a conversation go to the same one.",
    source="The declared `affinity` feature; each account has a cache of its own",
    codex=_FULL_PRICE,
    sdk=_FULL_PRICE,
    fix="Choose the upstream by the session header or `prompt_cache_key`.",
)
STAYS_MOVED = should(
    "caching/stays-after-failover",
    "A conversation that a fallback has served stays there while the fallback is healthy.",
    source="Its cache is there",
    codex=degraded("The next turn pays the full price for the whole history."),
    sdk=degraded("The next turn pays the full price for the whole history."),
    fix="Remember for each session which upstream last served it, and try that one first.",
)


def _hints(request: Request) -> dict[str, object]:
    return {name: request.header(name) for name in SESSION_HEADERS} | {
        "prompt_cache_key": request.json.get("prompt_cache_key")
    }


@scenario("caching/derived-session", SESSION_STABLE, cases={"from-key": True, "from-header": False})
async def derived_session(hop: Hop, from_key: bool) -> None:
    """The client names its conversation in one way only. The gateway may derive the other, or not."""
    named = {"prompt_cache_key": hop.session} if from_key else {}
    headers = {} if from_key else {"session-id": hop.session}
    hints = []
    for text in ("One.", "Two.", "Three."):
        exchange = await hop.send({"input": text} | named, WORDS, client="sdk", headers=headers)
        hints.append(_hints(exchange.forwarded))
    for name, first in hints[0].items():
        other = next((later[name] for later in hints if later[name] != first), first)
        message = f"`{name}` changed between two turns."
        hop.expect(other == first, message, detail=name, where=name, expected=str(first), actual=str(other))


def _prompt(request: Request) -> list[bytes]:
    """The parts of a prompt in the order in which a model reads them. Item ids are not among them."""
    history = [{key: item[key] for key in sorted(item.keys() - {"id"})} for item in request.items()]
    return [dumps(part) for part in (request.json.get("instructions"), request.json.get("tools"), *history)]


@scenario("caching/prefix", PREFIX_STABLE)
async def prefix(hop: Hop) -> None:
    """A conversation grows for three turns, and gains a developer message on the way."""
    thread, prompts = hop.conversation(), []
    for new in (
        ["One."],
        [items.input_message("The sandbox is now read-only.", "developer"), "Two."],
        ["Three."],
    ):
        exchange = await hop.send(thread.turn(*new), WORDS)
        thread.replay(exchange.items())
        prompts.append(_prompt(exchange.forwarded))
    for number, (earlier, later) in enumerate(pairwise(prompts), 2):
        hop.require(
            later[: len(earlier)] == earlier, f"The prompt of turn {number} does not extend the last one."
        )


@scenario("caching/one-upstream", ONE_UPSTREAM, needs=["affinity", "failover"])
async def one_upstream(hop: Hop) -> None:
    """Five turns share a session and a cache key, and hold no other state."""
    served = [(await hop.send(hop.turn(f"Question {n}."), WORDS)).route[-1].upper() for n in range(5)]
    hop.expect(len(set(served)) == 1, f"The turns went to the upstreams {', '.join(served)}.")


@scenario("caching/after-failover", STAYS_MOVED, needs=["affinity", "failover"], disrupts=True)
async def after_failover(hop: Hop) -> None:
    """A conversation begins while the first upstream is down, and goes on when it is back."""
    if "b" not in (await hop.send(hop.turn("One."), a=Reply.error(503))).route:
        hop.block("upstream B was never called")
    exchange = await hop.send(hop.turn("One.", "Two."), WORDS)
    hop.expect(exchange.route == "b", "The second turn left the upstream that had served the first.")
