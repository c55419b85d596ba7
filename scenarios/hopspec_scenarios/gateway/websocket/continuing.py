"""Warm-ups, and turns that name `previous_response_id` and hold only what is new."""

from hopspec import Hop, degraded, scenario, should
from hopspec.checks.outcome import CLIENT_ERROR_KEPT
from hopspec_mock import Reply
from hopspec_scenarios.gateway import samples
from hopspec_scenarios.gateway.websocket.rules import HISTORY_KEPT, NOTHING_PADDED, OBSERVED, WARM_UP_IS_FREE
from hopspec_scenarios.gateway.websocket.thread import ANY_UPSTREAM, NEEDS, Legs, Thread, shape_of
from hopspec_scenarios.gateway.websocket.turns import NOT_FOUND, Turn
from hopspec_wire import items

STAYS_OPEN = should(
    "websocket/stays-open",
    "A socket serves one turn after another, also after a turn that failed or was refused.",
    source="OpenAI's guide to WebSocket mode",
    codex=degraded("It connects again, and sends the whole history."),
    sdk=degraded("The next turn on the connection raises."),
    fix="End a turn with exactly one terminal or `error` event, and go on reading the socket.",
)
NOT_FOUND_NAMED = should(
    "websocket/not-found-named",
    "A turn whose `previous_response_id` cannot be continued gets the error code `previous_response_not_found`.",
    source=f"{OBSERVED}: on this code it sends the whole history, and any other 400 ends the turn",
    codex=degraded("A turn fails that it could have saved."),
    sdk=degraded("The caller cannot tell that it should send the history."),
    fix="Answer with status 400 and this code, and relay it when an upstream does.",
)

_CALL = items.function_call("exec_command", {"cmd": "ls"})


@scenario("websocket/tool-loop", HISTORY_KEPT, needs=NEEDS, cases=ANY_UPSTREAM, shape=shape_of)
async def tool_loop(hop: Hop, legs: Legs) -> None:
    """A warm-up, a turn that calls two tools, their results alone, and then a new message alone.

    The gateway may chain the id, expand the history, or answer `previous_response_not_found`.
    """
    thread = Thread(hop, legs)
    await thread.warm_up()
    calls = Reply(items.reasoning("Plan."), _CALL, items.custom_tool_call("apply_patch", "*** Begin Patch\n"))
    called = await thread.send(thread.turn("List the files."), calls)
    if called.completed:
        await thread.send(thread.turn(*samples.results_for(called.items())), Reply("One."))
        await thread.say("Thanks.")
    closed = [x for x in hop.exchanges if isinstance(x, Turn) and x.end == "cut" and x.asks_to_resend]
    hop.expect(not closed, "The socket closed after a turn that had completed.", STAYS_OPEN)


@scenario("websocket/warm-up", WARM_UP_IS_FREE, needs=NEEDS)
async def warm_up(hop: Hop) -> None:
    """The warm-up has no input at all. It may be answered by the gateway, or forwarded on a socket."""
    thread = Thread(hop, lite=True)
    await thread.warm_up(input=[])
    await thread.say("Say hello.")


@scenario("websocket/warm-up-context", HISTORY_KEPT, needs=NEEDS)
async def warm_up_context(hop: Hop) -> None:
    """Only the warm-up declares the tools. The turn after it resumes a thread from its compaction."""
    thread = Thread(hop, lite=True)
    await thread.warm_up()
    compacted = items.compaction(encrypted_content=f"gAAAAA{hop.session}")
    await thread.send(thread.turn("Fix the bug.", compacted, "Go on."), Reply("Done."))


@scenario("websocket/compaction", NOTHING_PADDED, needs=NEEDS)
async def compaction(hop: Hop) -> None:
    """The trigger comes alone. The turn after it names no response, and replaces the history."""
    thread = Thread(hop)
    await thread.say("Remember the heron.")
    compacted = await thread.send(thread.turn({"type": "compaction_trigger"}), Reply(items.compaction()))
    thread.conversation.history[1:] = compacted.items()
    await thread.say("Which bird?")


@scenario("websocket/two-threads", HISTORY_KEPT, needs=NEEDS, cases=ANY_UPSTREAM, shape=shape_of)
async def two_threads(hop: Hop, legs: Legs) -> None:
    """Two sockets with one key and one session, as an agent and its sub-agent have, take turns."""
    threads = {"heron": Thread(hop, legs), "wren": Thread(hop, legs)}
    for text in ("Remember the {}.", "What does a {} eat?"):
        for bird, thread in threads.items():
            await thread.say(text.format(bird), f"A {bird}.")


@scenario("websocket/earlier-response", NOTHING_PADDED, needs=NEEDS)
async def earlier_response(hop: Hop) -> None:
    """A turn continues the response before the latest. `previous_response_not_found` is legal."""
    thread = Thread(hop)
    first = await thread.say("Remember the heron.")
    await thread.say("Remember the wren.")
    if isinstance(first, Turn) and first.socket is thread.socket:
        new = {"input": [items.input_message("Which bird?")], "previous_response_id": first.response["id"]}
        _expect_named(
            hop, await thread.once(thread.turn() | new, Reply("The heron."), waive=[CLIENT_ERROR_KEPT])
        )


@scenario("websocket/unknown-response", NOT_FOUND_NAMED, needs=NEEDS)
async def unknown_response(hop: Hop) -> None:
    """A turn continues a response that nobody has. Closing the socket is legal too."""
    frame = hop.turn("Which bird?", previous_response_id=f"resp_{hop.session.replace('-', '')}")
    turn = await Thread(hop).once(frame, Reply("Which what?"), compare=False)
    hop.require(not turn.completed, "A turn was answered without the history that it named.", HISTORY_KEPT)
    _expect_named(hop, turn)


def _expect_named(hop: Hop, turn: Turn) -> None:
    named = turn.completed or turn.error.get("code") == NOT_FOUND or (turn.end == "cut" and not turn.error)
    hop.expect(named, f"The client got {turn.summary()}.", NOT_FOUND_NAMED)
