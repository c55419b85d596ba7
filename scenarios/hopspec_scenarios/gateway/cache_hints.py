"""Cache hints, by the mode that the plan gives an upstream, its model, and its protocol."""

from typing import NamedTuple

from hopspec import Hop, Shape, degraded, must, scenario
from hopspec.exchange import Exchange
from hopspec_mock import Reply, Request
from hopspec_wire.jsontext import Json

HINT_FOLLOWS_MODE = must(
    "cache-hints/follows-mode",
    "Each upstream gets the cache hint that its mode calls for, and the client's own hint wins over a derived one.",
    source="The declared `cache-hints` feature; OpenAI's key has at most 64 characters, and OpenRouter's id 256",
    codex=degraded("Cache hits are lost, or a strict upstream refuses the field."),
    sdk=degraded("Cache hits are lost, or a strict upstream refuses the field."),
    fix="For each attempt, start from the client's request: opt-out first, then the model's mode, then the upstream's.",
)

NEEDS = ["cache-hints"]
KEY, SESSION = "prompt_cache_key", "x-session-id"
OWN = {KEY: "mine", "prompt_cache_retention": "24h"}
LONG = "".join(f"{number:03}" for number in range(100))
NAMED = {"session-id": "conv-1"}


class Row(NamedTuple):
    """A request, and the hints that an upstream gets in the two modes that send any."""

    headers: dict[str, str]
    body: Json
    openai_key: Json
    openrouter_session: Json
    none: Json = {}  # noqa: RUF012


ROWS = {
    "a session": Row(NAMED, {}, {KEY: "conv-1"}, {SESSION: "conv-1"}),
    "no session": Row({}, {}, {}, {}),
    "a session and its own key": Row(NAMED, OWN, OWN, {SESSION: "conv-1"}),
    "only its own key": Row({}, {KEY: "mine"}, {KEY: "mine"}, {SESSION: "mine"}),
    "a session of 300 characters": Row({"session-id": LONG}, {}, {KEY: LONG[:64]}, {SESSION: LONG[:256]}),
    "its own `X-Session-ID`": Row(
        NAMED | {"X-Session-ID": "mine"},
        {},
        {KEY: "conv-1", SESSION: "mine"},
        {SESSION: "mine"},
        {SESSION: "mine"},
    ),
    "an opt-out": Row(NAMED | {"x-cache-retention": "none"}, OWN, {}, {}),
}


def hints_of(request: Request) -> Json:
    fields = {name: value for name, value in request.json.items() if name.startswith("prompt_cache_")}
    sessions = ", ".join(value for name, value in request.headers if name.lower() == SESSION)
    return fields | ({SESSION: sessions} if sessions else {})


async def send(hop: Hop, row: Row, first: Reply | None = None) -> Exchange:
    body = {"input": "Say hello.", **row.body}
    return await hop.send(
        body, a=first or Reply("Hi."), client="sdk", headers=row.headers, may_change=["prompt_cache_"]
    )


def expect_hints(hop: Hop, request: Request, what: str, mode: str) -> None:
    expected, actual = getattr(ROWS[what], mode.replace("-", "_")), hints_of(request)
    message = f"For a request with {what}, the upstream did not get the hints of the mode `{mode}`."
    hop.expect(actual == expected, message, detail=what, expected=str(expected), actual=str(actual))


class Setup(NamedTuple):
    upstream: Json  # Its keys in the plan.
    effective: str


MODES = ("openai-key", "openrouter-session", "none")
RESPONSES = {
    "auto": Setup({"cache_hints": "auto"}, "openai-key"),
    **{mode: Setup({"cache_hints": mode}, mode) for mode in MODES},
    "model-turns-on": Setup({"cache_hints": "none", "model_cache_hints": "auto"}, "openai-key"),
    "model-turns-off": Setup({"cache_hints": "openai-key", "model_cache_hints": "none"}, "none"),
}
# On Chat Completions `auto` goes by the host's name, and the mock's is neither OpenAI's nor OpenRouter's.
CHAT = {
    "auto": Setup({"protocol": "chat", "cache_hints": "auto"}, "none"),
    **{mode: Setup({"protocol": "chat", "cache_hints": mode}, mode) for mode in MODES[:2]},
}


def _shape(setup: Setup) -> Shape:
    return Shape(a=setup.upstream)


@scenario("cache-hints/responses", HINT_FOLLOWS_MODE, needs=NEEDS, cases=RESPONSES, shape=_shape)
@scenario("cache-hints/chat", HINT_FOLLOWS_MODE, needs=[*NEEDS, "translation"], cases=CHAT, shape=_shape)
async def modes(hop: Hop, setup: Setup) -> None:
    """Requests come with and without a session, a key and a header of their own, a long id, and an opt-out."""
    for what, row in ROWS.items():
        expect_hints(hop, (await send(hop, row)).forwarded, what, setup.effective)


MIXED = Shape(a={"cache_hints": "openrouter-session"}, b={"cache_hints": "openai-key"})


@scenario("cache-hints/failover", HINT_FOLLOWS_MODE, needs=[*NEEDS, "failover"], shape=MIXED, disrupts=True)
async def failover(hop: Hop) -> None:
    """The first upstream's mode removes the client's key and adds a header. The second's attempt shows neither."""
    what = "a session and its own key"
    for attempt in (await send(hop, ROWS[what], Reply.error(503))).attempts:
        expect_hints(hop, attempt.request, what, attempt.endpoint.extras["cache_hints"])
