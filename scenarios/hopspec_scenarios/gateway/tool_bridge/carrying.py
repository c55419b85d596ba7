"""What the client declares and sends reaches the model, and what the model means reaches the client."""

import json
from contextlib import suppress
from typing import NamedTuple

from hopspec import traffic
from hopspec.checks.stream import USAGE_REPORTED
from hopspec.hop import Hop
from hopspec.requirements import breaks, degraded, must, should
from hopspec_scenarios.gateway.tool_bridge.bridged import (
    MEMO,
    NOTE,
    OSLO,
    TOOLS,
    WEATHER,
    Bridged,
    bridge_scenario,
    calls_in,
    canary,
    described,
    prompts,
)
from hopspec_wire import items
from hopspec_wire.events import CALLS
from hopspec_wire.items import function_call, tool_output
from hopspec_wire.jsontext import Json

CALL_DELIVERED = must(
    "bridge/call-delivered",
    "A call that the model writes well reaches the client as that tool's kind of item, with its "
    "name, namespace and value, and a `call_id` of its own.",
    source="Codex dispatches on the item's type, name and namespace (observed with Codex 0.177.4).",
    codex=breaks("It answers `unsupported call`, aborts the tool, or runs it with other arguments."),
    sdk=breaks("The application gets no call, or another one than the model made."),
    fix="Look the tool up in the catalog, and build the item from its declaration and the unchanged value.",
)
MODEL_INFORMED = must(
    "bridge/model-informed",
    "The prompt holds every client tool, and the instructions, messages, calls and results.",
    source="The `tool-bridge` feature: a text-only model knows nothing but its prompt.",
    codex=breaks("The model says that it has no tools, or asks for the same call again."),
    sdk=breaks("The model answers without the tool or the result."),
    fix="Render tools from `tools`, namespaces and `additional_tools`, and outputs given as strings or parts.",
)
CONVERSATION_GOES_ON = must(
    "bridge/conversation-goes-on",
    "The requests of an ordinary Codex conversation are answered with the model's text.",
    source="Codex declares hosted tools, repeats its history, and sends it without tools to have it "
    "summarised (observed with Codex 0.177.4).",
    codex=breaks("The turn fails, and so does every later one in the thread."),
    sdk=breaks("It raises an API error."),
    fix="Leave hosted tools out, take finished calls as history whatever today's catalog is, and allow "
    "prompts of several megabytes.",
)
TOLERANT = should(
    "bridge/tolerant",
    "A null option counts as absent, and finished calls of another provider count as history.",
    source="The OpenAI SDK's request types, in which these options may be null.",
    codex=degraded("A thread that began on another model cannot go on."),
    sdk=degraded("A request that OpenAI accepts is refused."),
    fix="Read null as the default, and check only the calls whose results are new against the store.",
)
HONEST_USAGE = should(
    "bridge/usage-honest",
    "Usage is null when the upstream reports none, and is not less than what it does report.",
    source="The OpenAI SDK's `Response` type, in which `usage` may be null.",
    codex=degraded("It compacts by reported usage, so it compacts too late or never."),
    sdk=degraded("Costs are computed from invented counts."),
    fix="Pass the upstream's counts on, summed over a re-ask, and write null for none.",
)


class Case(NamedTuple):
    tools: list[Json]
    calls: list[Json]
    lite: bool = False
    stream: bool = True


_TWINS = [traffic.namespace(name, WEATHER, NOTE) for name in ("north", "south")]
_EXACT = function_call("weather", {"city": 'Tromsø "2"\n\\', "station": 2**53 + 1})
_CALLS = {
    "function": Case(TOOLS, [_EXACT]),
    "custom": Case(TOOLS, [MEMO]),
    "parallel": Case(TOOLS, [OSLO, MEMO, _EXACT]),
    "namespace": Case(_TWINS, [OSLO | {"namespace": "south"}]),
    "lite": Case(_TWINS, [MEMO | {"namespace": "south"}], lite=True),
    "not-streamed": Case(TOOLS, [OSLO], stream=False),
}


@bridge_scenario("tool-bridge/call", CALL_DELIVERED, cases=_CALLS)
async def call(hop: Hop, case: Case) -> None:
    """Arguments may be spelt and ordered anew, and text may stand beside the calls.

    `parallel_tool_calls` allows several calls and does not promise them, so the first alone will do.
    """
    bridge = Bridged(hop, case.tools, lite=case.lite)
    exchange = await bridge.send(bridge.thread.turn("Go.", stream=case.stream), bridge.model(*case.calls))
    hop.require(exchange.completed, f"the model wrote a good call, and the client got {exchange.summary()}")
    got, meant = calls_in(exchange), list(map(_meaning, case.calls))
    hop.expect(
        list(map(_meaning, got)) in (meant, meant[:1]),
        "the client got other calls than the model wrote",
        expected=described(case.calls),
        actual=described(got),
    )


def _meaning(call: Json) -> tuple[object, ...]:
    value = call.get(CALLS[call["type"]].field)
    if call["type"] == "function_call":
        with suppress(ValueError, TypeError):
            value = json.dumps(json.loads(value or ""), sort_keys=True)
    return call["type"], call.get("namespace") or None, call.get("name"), value


@bridge_scenario("tool-bridge/catalog", MODEL_INFORMED, cases={"classic": False, "lite": True})
async def catalog(hop: Hop, lite: bool) -> None:
    """Tools may be renamed and laid out in any way. Their descriptions, fields and grammars must be there."""
    words = {what: canary() for what in ("description", "parameter", "grammar", "namespaced description")}
    tools = [
        traffic.function_tool("first", words["description"], **{words["parameter"]: {"type": "string"}}),
        traffic.custom_tool("second", "Takes a word.", f'start: "{words["grammar"]}"'),
        traffic.namespace("group", traffic.function_tool("third", words["namespaced description"])),
    ]
    bridge = Bridged(hop, tools, lite=lite)
    prompt = prompts(await bridge.ask(bridge.model("Done.")))
    missing = [what for what, word in words.items() if word not in prompt]
    hop.expect(not missing, f"the prompt lacks a tool's {', '.join(missing)}")


@bridge_scenario("tool-bridge/round-trip", MODEL_INFORMED)
async def round_trip(hop: Hop) -> None:
    """Function call, result, custom call, result in parts, text.

    A bridge that chains upstream turns by `previous_response_id` need not repeat what it has sent.
    """
    bridge = Bridged(hop)
    words = {what: canary() for what in ("message", "arguments", "first result", "input", "second result")}
    bridge.thread.turn(words["message"])
    first = await bridge.issued(function_call("weather", {"city": words["arguments"]}))
    note = items.custom_tool_call("note", f"BEGIN\n+{words['input']}\nEND")
    middle = await bridge.send(
        bridge.thread.turn(tool_output(first, words["first result"])), bridge.model(note)
    )
    hop.require(
        calls_in(middle), f"after a result the client got no call: {middle.summary()}", CALL_DELIVERED
    )
    second = calls_in(middle)[0]
    hop.require(
        second.get("call_id") not in (None, first["call_id"]), "a `call_id` is used twice", CALL_DELIVERED
    )
    parts = [{"type": "input_text", "text": text} for text in ("Filed:", words["second result"])]
    bridge.thread.replay(middle.items())
    words["instructions"] = canary()
    request = bridge.thread.turn(tool_output(second, parts), instructions=words["instructions"])
    last = await bridge.send(request, bridge.model("Done."))
    hop.require(last.attempts, f"a result was refused: {last.summary()}", CONVERSATION_GOES_ON)
    needed = ["second result"] if last.forwarded.json.get("previous_response_id") else list(words)
    missing = [what for what in needed if words[what] not in prompts(last)]
    hop.expect(not missing, f"the last prompt lacks the {', '.join(missing)}")


_ANSWER = 'Use "a\\b", é and <b>{"c": 1}</b>:\n\n```sh\nls\n```'


async def _expect_answer(hop: Hop, bridge: Bridged, request: Json) -> None:
    exchange = await bridge.send(request, bridge.model(_ANSWER))
    hop.require(exchange.completed, f"the client got {exchange.summary()}")
    text = exchange.text.strip()
    hop.expect(text == _ANSWER, "the answer is not the model's text", expected=_ANSWER, actual=text)


@bridge_scenario("tool-bridge/hosted-tools", CONVERSATION_GOES_ON)
async def hosted_tools(hop: Hop) -> None:
    """Codex's usual catalog, with `web_search` and `tool_search`. They may be left out or emulated."""
    bridge = Bridged(hop, traffic.CLASSIC_TOOLS)
    await _expect_answer(hop, bridge, bridge.thread.turn("Hello."))


@bridge_scenario("tool-bridge/next-turn", CONVERSATION_GOES_ON, cases={"same-tools": TOOLS, "no-tools": []})
async def next_turn(hop: Hop, tools: list[Json]) -> None:
    """A result that the model has answered is history. Codex asks for a summary with no tools declared."""
    bridge = Bridged(hop)
    answered = await bridge.send(await bridge.with_result(), bridge.model("It snows."))
    hop.require(answered.completed, f"the first result got {answered.summary()}")
    bridge.thread.replay(answered.items())
    await _expect_answer(hop, bridge, bridge.thread.turn("Sum this up.", tools=tools))


@bridge_scenario("tool-bridge/long-history", CONVERSATION_GOES_ON)
async def long_history(hop: Hop) -> None:
    """200 KB, about a fifth of what Codex lets a thread grow to."""
    bridge = Bridged(hop)
    await _expect_answer(hop, bridge, bridge.thread.turn(*["One more line of source code.\n" * 330] * 20))


@bridge_scenario("tool-bridge/null-options", TOLERANT)
async def null_options(hop: Hop) -> None:
    """Null stands where the SDK's types allow it."""
    bridge = Bridged(hop, [WEATHER | {"description": None, "strict": None, "parameters": None}])
    await _expect_answer(hop, bridge, bridge.thread.turn("Hello.", parallel_tool_calls=None))


@bridge_scenario("tool-bridge/foreign-history", TOLERANT)
async def foreign_history(hop: Hop) -> None:
    """The user has changed model in the middle of a thread."""
    bridge, past = Bridged(hop), OSLO | {"call_id": "call_elsewhere"}
    history = "Weather?", past, tool_output(past, "Snow."), items.message("It snows."), "Thanks."
    await _expect_answer(hop, bridge, bridge.thread.turn(*history))


@bridge_scenario(
    "tool-bridge/usage", HONEST_USAGE, cases={"none": None, "reported": items.usage(90_001, 702)}
)
async def usage(hop: Hop, reported: Json | None) -> None:
    """Absent counts as null."""
    bridge = Bridged(hop)
    model = bridge.model("Done.", usage=reported)
    exchange = await bridge.send(bridge.thread.turn("Go."), model, waive=[USAGE_REPORTED])
    if not exchange.completed:
        hop.block(f"a good answer became {exchange.summary()}")
    got = exchange.response.get("usage")
    if reported is None:
        hop.expect(got is None, "the upstream reported no usage, and the client got some", actual=str(got))
    else:
        total = got.get("total_tokens") if isinstance(got, dict) else None
        enough = isinstance(total, int) and total >= reported["total_tokens"]
        hop.expect(enough, f"the upstream reported {reported['total_tokens']} tokens, the client got {total}")
