"""What crosses between a socket and HTTP: events, sizes, and what HTTP says in headers."""

from hopspec import Hop, Shape, degraded, scenario, should, traffic, works
from hopspec.checks.reply_meaning import EVENTS_KEPT
from hopspec_mock import Gate, Reply
from hopspec_scenarios.gateway import samples
from hopspec_scenarios.gateway.calls import DELTA, WORDS, is_stuck, must_reach
from hopspec_scenarios.gateway.timing import LIVE, expect_live
from hopspec_scenarios.gateway.websocket.rules import TEXT_MESSAGES
from hopspec_scenarios.gateway.websocket.thread import (
    ANY_CLIENT,
    ANY_UPSTREAM,
    NEEDS,
    SOCKET_UPSTREAM,
    Legs,
    Thread,
    shape_of,
)
from hopspec_wire import items

KEEPS_ALIVE = should(
    "websocket/keep-alive",
    "While an upstream is silent, a client on a socket gets a text event now and then.",
    source="Codex's idle timer, of five minutes, is reset by events and not by pings",
    codex=works(
        "As with no gateway: it abandons a turn that waits or reasons for long, and pays for it again."
    ),
    sdk=works(),
    fix='Send `{"type":"keepalive"}`. A socket has no status to commit, so it may come before `response.created`.',
)
HEADERS_CARRIED = should(
    "websocket/headers-carried",
    "What a socket says in `client_metadata` and `response.metadata`, HTTP says in headers, and the reverse.",
    source="Codex 0.177.4, observed: on a socket, turn state and the lite flag travel in these",
    codex=degraded("The upstream loses its routing hint, or reads a lite request as a classic one."),
    sdk=works(),
    fix="Turn `x-codex-turn-state` into a `response.metadata` event, and `client_metadata` back into headers.",
)
SESSION_NAMED = should(
    "websocket/session-named",
    "A turn goes upstream with a `session-id` header, as the client's handshake had.",
    source="Codex 0.177.4, observed; upstreams route to the prompt cache by it",
    codex=degraded("Cache hits are lost."),
    sdk=works(),
    fix="Forward the end-to-end headers of the client's handshake.",
)
LARGE_MESSAGES = should(
    "websocket/large-messages",
    "Messages of several megabytes pass in both directions.",
    source="Libraries stop at 1 or 4 MiB by default, and one screenshot can be larger",
    codex=degraded("It uses up its retries on the socket before it turns to HTTP."),
    sdk=degraded("The connection closes in mid-turn."),
    fix="Raise the message limit of both sockets to the limit on a request's body.",
)

TURN_STATE = "x-codex-turn-state"
_LITE_FLAG = "ws_request_header_x_openai_internal_codex_responses_lite"
_MIB = 2**20


@scenario("websocket/live", LIVE, needs=NEEDS, cases=ANY_UPSTREAM, shape=shape_of)
async def live(hop: Hop, legs: Legs) -> None:
    """The upstream goes on only when the client has its first delta."""
    gate, thread = Gate(), Thread(hop, legs)
    await expect_live(hop, await thread.open(thread.turn("Count."), WORDS.wait(DELTA, gate)), {DELTA: gate})


@scenario("websocket/sse-framing", TEXT_MESSAGES, needs=NEEDS)
async def sse_framing(hop: Hop) -> None:
    """An HTTP upstream sends comments, data on several lines, and `[DONE]`, which would open the next turn."""
    thread = Thread(hop)
    reply = Reply("One.").framing(newline="\r\n", multiline=True, comments=True, done=True)
    for text in ("Count.", "Again."):
        await thread.send(thread.turn(text), reply)


@scenario("websocket/unknown-parts", EVENTS_KEPT, needs=NEEDS, cases=ANY_CLIENT, shape=SOCKET_UPSTREAM)
async def unknown_parts(hop: Hop, legs: Legs) -> None:
    """A field, an input item and an event that no gateway knows, and text that tests a parser."""
    thread, event = Thread(hop, legs), {"type": "response.future.progress", "note": samples.TEXT}
    body = thread.turn(samples.TEXT, {"type": "future_item", "note": "kept"}, future_field={"depth": 2})
    await thread.send(body, Reply(samples.TEXT, deltas=3).insert(2, event))


@scenario("websocket/large", LARGE_MESSAGES, needs=NEEDS, shape=SOCKET_UPSTREAM, disrupts=True)
async def large(hop: Hop) -> None:
    """A turn of over 4 MiB, answered with an event of over 1 MiB."""
    image = {"type": "input_image", "image_url": f"data:image/png;base64,{'A' * 4 * _MIB}"}
    reply = Reply("Seen.").insert(2, {"type": "response.future.picture", "picture": "A" * _MIB})
    frame = hop.turn(items.input_message("", content=[image]))
    turn = await Thread(hop).once(frame, reply, compare=False, seconds=hop.patience)
    hop.expect(turn.completed, f"The client got {turn.summary()}.")


@scenario("websocket/headers", HEADERS_CARRIED, needs=NEEDS)
async def headers(hop: Hop) -> None:
    """An HTTP upstream issues turn state to a lite turn. A gateway that reaches it over a socket passes."""
    thread, state = Thread(hop, lite=True), f"state-{hop.session}"
    metadata, moved = {_LITE_FLAG: "true"}, ["client_metadata"]
    reply = Reply("One.", headers={TURN_STATE: state})
    first = await thread.send(thread.turn("Count.", client_metadata=metadata), reply, may_change=moved)
    if first.forwarded.method == "WS" or not first.completed:
        return
    lite = first.forwarded.header(traffic.LITE_HEADER)
    hop.expect(lite, f"A lite turn went upstream without `{traffic.LITE_HEADER}`.", detail="lite")
    told = [event.get("headers") for event in first.of_type("response.metadata")]
    given = next((each[TURN_STATE] for each in told if isinstance(each, dict) and TURN_STATE in each), None)
    hop.require(given, "The upstream's turn state did not reach the client.", detail="state out")
    body = thread.turn("Go on.", client_metadata=metadata | {TURN_STATE: given})
    back = (await thread.send(body, WORDS, may_change=moved)).forwarded.header(TURN_STATE)
    hop.expect(back == state, "The turn state did not come back to the upstream.", detail="state back")


@scenario("websocket/session", SESSION_NAMED, needs=NEEDS, shape=SOCKET_UPSTREAM)
async def session(hop: Hop) -> None:
    """The gateway may derive another id from the client's."""
    forwarded = (await Thread(hop).say("Hello.")).forwarded
    named = forwarded.header("session-id") or forwarded.header("session_id")
    hop.expect(named, "The upstream got no `session-id`.", where="session-id")


@scenario(
    "websocket/keep-alive",
    KEEPS_ALIVE,
    needs=[*NEEDS, "timeouts"],
    shape=Shape(route={"timeouts": {"keepalive": 0.2}}),
)
async def keep_alive(hop: Hop) -> None:
    """The upstream is silent before `response.created`, until the client has had an event of the gateway's."""
    gate, thread = Gate(), Thread(hop)
    turn = await thread.open(thread.turn("Think."), WORDS.wait(0, gate))
    await must_reach(hop, turn, gate)
    silent = await is_stuck(hop, turn, lambda: turn.events)
    hop.expect(not silent, "The client got no event while the upstream was silent.")
    gate.open()
    await hop.finish(turn)
