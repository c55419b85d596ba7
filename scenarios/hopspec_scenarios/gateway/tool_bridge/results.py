"""A call belongs to whoever it was issued to, and its result goes to the model once.

OpenAI itself keeps no such record, and no client breaks without one, so these are warnings. A refusal is
anything that leaves the model unasked: an error, or the earlier answer given again.
"""

import asyncio
from collections.abc import Callable
from functools import partial

from hopspec.exchange import Exchange
from hopspec.hop import Hop
from hopspec.requirements import degraded, should, works
from hopspec_mock import Gate, Reply
from hopspec_scenarios.gateway.tool_bridge.bridged import TOOLS, Bridged, bridge_scenario
from hopspec_wire.items import tool_output
from hopspec_wire.jsontext import Json

BOUND = should(
    "bridge/call-bound",
    "A new result is taken only for a call as it was issued, from the same key and conversation.",
    source="The `tool-bridge` feature.",
    codex=works("Not affected, but another client can answer its calls."),
    sdk=works("Not affected, but another client can answer its calls."),
    fix="Store a digest of each call under the authenticated key and the conversation, and compare first.",
)
ONCE = should(
    "bridge/result-once",
    "A result that the model may have seen is not submitted again, changed or not.",
    source="The `tool-bridge` feature. Codex and the OpenAI SDK both retry a failed request by default.",
    codex=degraded("A retry pays for the turn twice, and can run the next command twice."),
    sdk=degraded("A retry pays for the turn twice."),
    fix="Reserve the result before asking the model, and keep it reserved if the outcome is unknown.",
)
NOT_BURNT = should(
    "bridge/result-kept",
    "A result that the model has not answered, because the request was refused, can still be sent.",
    source="The `tool-bridge` feature.",
    codex=degraded("The turn fails, although a retry would have worked."),
    sdk=degraded("The application must start the conversation again."),
    fix="Release the reservation when the upstream is not asked, or answers with an error.",
)


def _expect_unasked(hop: Hop, exchange: Exchange, what: str) -> None:
    hop.require(not exchange.attempts, f"{what} reached the model")


async def _expect_kept(hop: Hop, bridge: Bridged, request: Json) -> None:
    exchange = await bridge.send(request, bridge.model("It snows."))
    hop.expect(exchange.completed, f"the result was then answered with {exchange.summary()}", NOT_BURNT)


def _edited(request: Json, kinds: tuple[str, ...], **fields: str) -> Json:
    return request | {
        "input": [item | fields if item["type"] in kinds else item for item in request["input"]]
    }


_FORGERIES: dict[str, Callable[[Json], Json]] = {
    "arguments": partial(_edited, kinds=("function_call",), arguments='{"city":"Rome"}'),
    "name": partial(_edited, kinds=("function_call",), name="exec_command"),
    "call-id": partial(_edited, kinds=("function_call", "function_call_output"), call_id="call_never_issued"),
}


@bridge_scenario("tool-bridge/changed-call", BOUND, cases=_FORGERIES)
async def changed_call(hop: Hop, forge: Callable[[Json], Json]) -> None:
    """The call that comes with the result is not the one that was issued. The true one follows."""
    bridge = Bridged(hop)
    request = await bridge.with_result()
    _expect_unasked(
        hop, await bridge.send(forge(request), bridge.model("No.")), "a call that was never issued"
    )
    await _expect_kept(hop, bridge, request)


@bridge_scenario("tool-bridge/other-key", BOUND, needs=["tool-bridge", "auth"])
async def other_key(hop: Hop) -> None:
    """Another key sends the very same request, headers included. The owner follows."""
    bridge = Bridged(hop)
    request = await bridge.with_result()
    stolen = await bridge.send(request, bridge.model("No."), key=hop.client_keys[1])
    _expect_unasked(hop, stolen, "another key's result")
    await _expect_kept(hop, bridge, request)


@bridge_scenario("tool-bridge/other-conversation", BOUND)
async def other_conversation(hop: Hop) -> None:
    """The same key sends the result under other session and thread ids. The right thread follows."""
    bridge = Bridged(hop)
    request = await bridge.with_result()
    moved = hop.conversation(tools=TOOLS).turn(input=request["input"])
    _expect_unasked(hop, await bridge.send(moved, bridge.model("No.")), "another conversation's result")
    await _expect_kept(hop, bridge, request)


@bridge_scenario("tool-bridge/repeated-result", ONCE, cases={"same": "Snow.", "changed": "Sun."})
async def repeated_result(hop: Hop, second: str) -> None:
    """The model has answered the result, and the client sends one for the same call again."""
    bridge = Bridged(hop)
    request = bridge.thread.turn(tool_output(await bridge.issued(), "Snow."))
    if not (first := await bridge.send(request, bridge.model("It snows."))).completed:
        hop.block(f"the first result got {first.summary()}")
    again = _edited(request, ("function_call_output",), output=second)
    _expect_unasked(hop, await bridge.send(again, bridge.model("No.")), "a second result for one call")


@bridge_scenario("tool-bridge/concurrent-result", ONCE)
async def concurrent_result(hop: Hop) -> None:
    """The result comes again while the model is still writing. The second request may wait for the first."""
    bridge, gate = Bridged(hop), Gate()
    request = await bridge.with_result()
    held = partial(bridge.written, Reply("It snows.").wait("before-headers", gate))
    first = bridge.open(request, held)
    if not await hop.within(gate.reached()):
        hop.block(f"the result did not reach the model: {first.summary()}")
    second = bridge.open(request, bridge.model("No."))
    await second.until(lambda: second.status, 2)
    gate.open()
    await asyncio.gather(hop.finish(first), hop.finish(second))
    _expect_unasked(hop, second, "a result that the model was still answering")


@bridge_scenario("tool-bridge/unknown-outcome", ONCE, disrupts=True)
async def unknown_outcome(hop: Hop) -> None:
    """The upstream takes the result and hangs up. Neither the bridge nor the client's retry may resend it."""
    bridge = Bridged(hop)
    request = await bridge.with_result()
    lost = await bridge.send(request, Reply("It").cut("after-headers", "close"))
    if not lost.attempts:
        hop.block(f"the result did not reach the model: {lost.summary()}")
    hop.require(len(lost.attempts) == 1, f"the bridge submitted one result {len(lost.attempts)} times")
    _expect_unasked(hop, await bridge.send(request, bridge.model("No.")), "a result with an unknown outcome")


@bridge_scenario("tool-bridge/refused-upstream", NOT_BURNT, disrupts=True)
async def refused_upstream(hop: Hop) -> None:
    """The upstream answers 400, which opens no breaker and leaves no doubt. The client tries again."""
    bridge = Bridged(hop)
    request = await bridge.with_result()
    if not (refused := await bridge.send(request, Reply.error(400))).attempts:
        hop.block(f"the result did not reach the model: {refused.summary()}")
    await _expect_kept(hop, bridge, request)
