"""Keys, routes, metering and failover, which apply to each turn as they do to each request."""

import asyncio
import time
from zlib import crc32

from hopspec import Hop, Shape, degraded, must, scenario, should, works
from hopspec.checks.request import MODEL_MAPPED
from hopspec.exchange import Exchange
from hopspec_mock import Reply
from hopspec_scenarios.gateway.affinity import OWNED
from hopspec_scenarios.gateway.auth import KEY_NEEDED, NO_OTHER_MODEL, valid_key
from hopspec_scenarios.gateway.calls import WORDS, second_key
from hopspec_scenarios.gateway.errors import RETRIES
from hopspec_scenarios.gateway.ledger import RECORDED_ONCE
from hopspec_scenarios.gateway.websocket import history
from hopspec_scenarios.gateway.websocket.rules import OBSERVED
from hopspec_scenarios.gateway.websocket.thread import (
    ANY_UPSTREAM,
    NEEDS,
    SOCKET_UPSTREAM,
    Legs,
    Thread,
    shake_hands,
    shape_of,
)
from hopspec_wire import items
from hopspec_wire.jsontext import dumps

EACH_TURN_ADMITTED = must(
    "websocket/each-turn-admitted",
    "A request that the gateway refuses over HTTP reaches no upstream as a later turn of an open socket.",
    source="Else whoever may open a socket can use any model of the upstream, at the operator's cost",
    codex=works("Works, but the gateway's limits do not hold."),
    sdk=works("Works, but the gateway's limits do not hold."),
    fix="Put each `response.create` through the code that admits an HTTP request.",
)
HISTORY_PRIVATE = must(
    "websocket/history-private",
    "The history that a gateway keeps for a socket cannot be continued with another key.",
    source="With `store: false` the caller has asked that nothing be kept, and the history holds its secrets",
    codex=works("Works, but another caller can have the conversation read out."),
    sdk=works("Works, but another caller can have the conversation read out."),
    fix="Keep the history with its socket, or look it up by key and id together.",
)
TURNS_FAIL_OVER = should(
    "websocket/turns-fail-over",
    "When an upstream's quota runs out on a later turn, the next upstream serves it, at once or on a retry.",
    source=f"The declared `failover` feature; {OBSERVED}: a 429 with no `Retry-After` ends the turn",
    codex=degraded("It stops with a usage limit, although another upstream has quota."),
    sdk=degraded("Each turn on the connection fails."),
    fix="Send the whole history to the next upstream. Or mark the account, and have the client connect again.",
)

TWO_MODELS = Shape(a={"websocket": True}, second_model=True, second_mapped=True)
_SECRET = "swordfish"
_SPENT = Reply.error(
    429, "usage_limit_reached", "The usage limit has been reached.", type="usage_limit_reached"
)


@scenario("websocket/wrong-key", KEY_NEEDED, needs=[*NEEDS, "auth"], shape=SOCKET_UPSTREAM)
async def wrong_key(hop: Hop) -> None:
    """A handshake has no key, or one that is nearly right. It may be refused, or its first turn may."""
    for what, key in {"no key": None, "a wrong key": valid_key(hop)[:-4]}.items():
        thread = Thread(hop)
        thread.socket = await shake_hands(hop, key=key)
        if thread.socket.status == 101:
            turn = await thread.once(hop.turn(), WORDS, compare=False)
            hop.expect(not turn.attempts, f"A turn with {what} was let in.", detail="socket")


async def _is_stolen(hop: Hop, *, store: bool) -> bool:
    """Whether the model reads one key's turn when a second key names its response."""
    if len(hop.client_keys) < 2:
        hop.skip("it needs two client keys")
    first = await Thread(hop).send(hop.turn(f"My password is {_SECRET}.", store=store), Reply("Noted."))
    frame = hop.turn("What is my password?", store=store, previous_response_id=first.response.get("id"))
    turn = await Thread(hop, key=second_key(hop)).once(frame, Reply("I read it."), compare=False)
    read = [history.read_by_model(request, hop.upstreams[to.label].requests) for to, request in turn.attempts]
    return _SECRET.encode() in dumps(read)


@scenario(
    "websocket/other-key/unstored",
    HISTORY_PRIVATE,
    needs=[*NEEDS, "auth"],
    cases=ANY_UPSTREAM,
    shape=shape_of,
)
async def other_key(hop: Hop, legs: Legs) -> None:
    """While the first key's socket is open, a second key continues its response. Any refusal is legal."""
    hop.expect(
        not await _is_stolen(hop, store=False), "The model read one key's conversation for another key."
    )


@scenario("websocket/other-key/stored", OWNED, needs=[*NEEDS, "auth", "affinity"])
async def other_key_stored(hop: Hop) -> None:
    """A second key continues a response that the upstream has stored. Any refusal is legal."""
    hop.expect(not await _is_stolen(hop, store=True), "Another key continued the response.", detail="socket")


@scenario("websocket/second-model", MODEL_MAPPED, needs=NEEDS, shape=TWO_MODELS)
async def second_model(hop: Hop) -> None:
    """The user changes the model between two turns. The gateway may have the client connect again."""
    thread = Thread(hop)
    await thread.say("Hello.")
    await thread.send(hop.turn("Hello again.", model=hop.lane.second_model), WORDS)


@scenario("websocket/unknown-model", EACH_TURN_ADMITTED, needs=NEEDS, shape=SOCKET_UPSTREAM)
async def unknown_model(hop: Hop) -> None:
    """A later turn names a model that has no route. The socket may do whatever HTTP does."""
    thread, body = Thread(hop), hop.turn("Hello again.", model=f"{hop.model}-unknown")
    if (await hop.send(body, WORDS, may_refuse=True, compare=False)).attempts:
        hop.skip("the gateway passes on a model that has no route")
    await thread.say("Hello.")
    if (turn := await thread.once(body, WORDS, compare=False)).attempts:
        asked = turn.forwarded.json.get("model")
        if asked == body["model"]:
            hop.expect(False, f"HTTP refuses `{asked}`, and on an open socket it reached the upstream.")
        else:
            hop.expect(
                False, f"`{body['model']}` was answered by `{asked}`.", NO_OTHER_MODEL, detail="socket"
            )


@scenario("websocket/metered", RECORDED_ONCE, needs=[*NEEDS, "ledger"], shape=TWO_MODELS)
async def metered(hop: Hop) -> None:
    """Three turns on one socket, the last with another model. They may be recorded when the socket closes."""
    thread, first = Thread(hop), crc32(hop.session.encode()) // 4  # Tells these records from all others.
    turns = list(enumerate([hop.model, hop.model, hop.lane.second_model], first))
    for count, model in turns:
        await thread.send(hop.turn("Hello.", model=model), Reply("Hi.", usage=items.usage(count, 2)))
    await thread.disconnect()
    deadline = time.monotonic() + hop.patience
    while True:
        late, records = time.monotonic() > deadline, await hop.gateway.usage_records()
        booked = sorted(
            (r["input_tokens"], r.get("model")) for r in records if r.get("input_tokens") in dict(turns)
        )
        if late or len(booked) >= len(turns):
            break
        await asyncio.sleep(0.25)
    message = "The turns did not each leave one record, with their own model and input tokens."
    hop.expect(booked == turns, message, detail="socket", expected=str(turns), actual=str(booked))


@scenario(
    "websocket/quota",
    TURNS_FAIL_OVER,
    needs=[*NEEDS, "failover"],
    shape=SOCKET_UPSTREAM,
    disrupts=True,
)
async def quota(hop: Hop) -> None:
    """The first upstream serves a turn, and then has no quota. Any failure that Codex retries is legal, once."""
    thread = Thread(hop)
    if (await thread.say("Remember the heron.")).route != "a":
        hop.block("upstream A did not serve the first turn")
    body = thread.turn("Which bird?")
    for _ in range(2):
        turn = await thread.send(body, _SPENT, b=Reply("The heron."), may_refuse=True, seconds=RETRIES)
        if turn.completed or _ends_the_turn(turn):
            break
    hop.expect(turn.completed, f"Upstream B has quota, and the client got {turn.summary()}.")


def _ends_the_turn(turn: Exchange) -> bool:
    """Whether Codex would give up, and not try again."""
    return "usage_limit_reached" in (turn.error.get("code"), turn.error.get("type")) or turn.status == 400
