"""The gateway's sockets to an upstream, which outlive a turn."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from hopspec import Hop, degraded, scenario, should
from hopspec.checks.outcome import CLIENT_ERROR_KEPT, DELIVERED
from hopspec_mock import Gate, Reply, Request
from hopspec_scenarios.gateway.calls import DELTA, leave, must_reach, reaches
from hopspec_scenarios.gateway.concurrency import ISOLATED
from hopspec_scenarios.gateway.timing import PATIENT
from hopspec_scenarios.gateway.websocket.rules import OBSERVED
from hopspec_scenarios.gateway.websocket.thread import (
    ANY_CLIENT,
    BOTH,
    FROM_HTTP,
    NEEDS,
    SOCKET_UPSTREAM,
    Legs,
    Thread,
)
from hopspec_scenarios.gateway.websocket.turns import NOT_FOUND, TOO_OLD
from hopspec_wire import items

SURVIVES = should(
    "websocket/survives-lost-socket",
    "When an upstream's socket or its state is lost between turns, the next turn is still served.",
    source=f"OpenAI closes a socket after 60 minutes, and what `store: false` kept goes with it; {OBSERVED}",
    codex=degraded("It retries after a failure that the gateway could have spared it, or fails the turn."),
    sdk=degraded("The request fails, although the upstream is healthy."),
    fix="Read idle sockets, to answer pings and to notice a close. On a new socket send the whole history, "
    "or have the client do so with `previous_response_not_found`.",
)

# How long a gateway is given to do what it need not do. No verdict depends on it.
_GRACE = 0.5
_LATE = "Late words of the first request."


async def _expect_own_answer(hop: Hop, legs: Legs, late: Gate) -> None:
    """The late events go out when the second request is upstream, or must be waiting for its socket."""
    thread, arrived = Thread(hop, legs), Gate()
    reply = Reply("The second answer.").wait(0, arrived)
    second = await thread.open(thread.turn("The second request."), reply, compare=False, may_refuse=True)
    await reaches(second, arrived, _GRACE)
    late.open()
    arrived.open()
    await second.finish()
    leaked = b"Late" in second.body or b"first request" in second.body
    hop.expect(not leaked, "The second request got events that the upstream sent for the first.")


@scenario("websocket/late-events", ISOLATED, needs=NEEDS, cases=ANY_CLIENT, shape=SOCKET_UPSTREAM)
async def late_events(hop: Hop, legs: Legs) -> None:
    """A client leaves in mid-turn, and the upstream sends the rest when the next one has asked.

    The gateway may close that socket, or read it to the end before it uses it again.
    """
    late, thread = Gate(), Thread(hop, legs)
    first = await thread.open(thread.turn("Go on."), Reply(_LATE).wait(DELTA, late), waive=[DELIVERED])
    await must_reach(hop, first, late)
    await leave(first, late, DELTA)
    await thread.disconnect()
    await _expect_own_answer(hop, legs, late)


@scenario("websocket/late-failure", ISOLATED, needs=NEEDS, shape=SOCKET_UPSTREAM, disrupts=True)
async def late_failure(hop: Hop) -> None:
    """A turn breaks off with an `error` event, and its `response.failed` comes when the next one has asked."""
    late, thread = Gate(), Thread(hop, FROM_HTTP)
    problem = {"code": "invalid_prompt", "message": _LATE}
    error = {"type": "error", "status": 400, **items.error("Flagged.", "invalid_prompt")}
    reply = Reply("One two.", ending="failed", response={"error": problem}).insert(-1, error).wait(-1, late)
    first = await thread.open(thread.turn("Go on."), reply, compare=False)
    await must_reach(hop, first, late)
    await first.until(lambda: False, _GRACE)
    await first.hang_up()
    await _expect_own_answer(hop, FROM_HTTP, late)


async def _ping_or_close(hop: Hop) -> None:
    """Closes each socket on which a ping goes unanswered."""
    for socket in hop.a.sockets.copy():
        if not await _soon(socket.ping()):
            await _soon(socket.close(1011))


async def _close(hop: Hop) -> None:
    await _soon(asyncio.gather(*(socket.close() for socket in hop.a.sockets)))


async def _soon(awaitable: Awaitable[object]) -> bool:
    try:
        await asyncio.wait_for(awaitable, _GRACE)
    except TimeoutError:
        return False
    return True


Loss = Callable[[Hop], Awaitable[None]]
LOSSES: dict[str, tuple[Legs, Loss]] = {
    "ping": (FROM_HTTP, _ping_or_close),
    "closed-http-client": (FROM_HTTP, _close),
    "closed-socket-client": (BOTH, _close),
}


@scenario("websocket/idle", SURVIVES, needs=NEEDS, cases=LOSSES, shape=SOCKET_UPSTREAM, disrupts=True)
async def idle(hop: Hop, case: tuple[Legs, Loss]) -> None:
    """Between two turns the upstream closes its socket, at once or for want of a pong.

    The gateway may connect again, or have a client on a socket start over.
    """
    legs, lose = case
    thread = Thread(hop, legs)
    await thread.say("Remember the heron.")
    await lose(hop)
    await hop.gateway.ping(hop.lane)  # However busy the gateway is, the close has now reached it.
    await _expect_served(hop, thread, lambda _: Reply("The heron."))


STALE = {"forgotten": NOT_FOUND, "too-old": TOO_OLD}


@scenario("websocket/stale", SURVIVES, needs=NEEDS, cases=STALE, shape=SOCKET_UPSTREAM, disrupts=True)
async def stale(hop: Hop, code: str) -> None:
    """The upstream refuses to go on with its socket. The gateway may start over, or relay the code."""
    thread = Thread(hop)
    first = (await thread.say("Remember the heron.")).forwarded

    def answer(request: Request) -> Reply:
        on_old = request.method == "WS" and request.connection == first.connection
        refuses = on_old and (code == TOO_OLD or request.json.get("previous_response_id"))
        return Reply.error(400, code, "Start over on a new connection.") if refuses else Reply("The heron.")

    await _expect_served(hop, thread, answer)


async def _expect_served(hop: Hop, thread: Thread, answer: Callable[[Request], Reply]) -> None:
    exchange = await thread.send(
        thread.turn("Which bird?"), answer, may_refuse=True, waive=[CLIENT_ERROR_KEPT]
    )
    hop.expect(exchange.completed, f"The next turn got {exchange.summary()}.")


async def slow_pongs(hop: Hop, seconds: float) -> None:
    """The upstream streams steadily, and answers no ping meanwhile."""
    hop.a.pongs = False
    thread, reply = Thread(hop), Reply("word " * 12, deltas=12).pace(seconds / 20)
    exchange = await thread.send(thread.turn("Count slowly."), reply, seconds=seconds, waive=[DELIVERED])
    hop.expect(exchange.completed, f"The upstream was never silent, and the client got {exchange.summary()}.")


no_pongs = partial(scenario, "websocket/no-pongs", PATIENT, needs=NEEDS, shape=SOCKET_UPSTREAM)
no_pongs(cases={"briefly": 2})(slow_pongs)
no_pongs(cases={"for-long": 50}, slow=True)(slow_pongs)
