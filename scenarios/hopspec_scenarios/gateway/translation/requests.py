"""What the upstream is asked."""

import json

from hopspec.requirements import breaks, degraded, must, should, works
from hopspec_scenarios.gateway.translation import rules
from hopspec_scenarios.gateway.translation.dialects.model import (
    Answer,
    Ask,
    Asked,
    Image,
    Result,
    Text,
    Tool,
    Verbatim,
    at,
)
from hopspec_scenarios.gateway.translation.samples import (
    CLOCK,
    LIMA,
    OSLO,
    QUESTION,
    RED_PIXEL,
    WEATHER,
    takes,
)
from hopspec_scenarios.gateway.translation.talk import (
    EVERY_WAY,
    FROM_ANTHROPIC,
    FROM_CHAT,
    INWARD,
    OUTWARD,
    TO_ANTHROPIC,
    TO_CHAT,
    Talk,
    Turn,
    translating,
)

ONE_MESSAGE = should(
    "translation/turn-in-one-message",
    "The text and the calls of one assistant turn are one Chat message.",
    source="Chat Completions returns them so; templates that demand alternating roles refuse two in a row",
    codex=degraded("Strict upstreams refuse the history. Others learn to stop after announcing a call."),
    sdk=degraded("Strict upstreams refuse the history."),
    fix="Merge neighbouring reasoning, assistant message and call items into one message.",
)
NOT_DROPPED = must(
    "translation/not-dropped-silently",
    "What the upstream's protocol cannot express is refused or provided by the gateway, not dropped.",
    source=rules.MEANING,
    codex=breaks("Compaction gets prose and fails, or the model has lost the compacted history."),
    sdk=breaks("HTTP 200, with an answer to another request than the one that was made."),
    fix="Skip channels that cannot carry the request. If none can, answer 400 and name the field.",
)
REFUSAL_NAMES = should(
    "translation/refusal-names-field",
    "A request that cannot be translated gets a 4xx status and an error that names what is in the way.",
    source="OpenAI API reference: `error.param`; Codex 0.177.4, observed: 5xx is retried up to 30 times",
    codex=degraded("It retries a hopeless request, or the user cannot tell what to change."),
    sdk=degraded("The caller cannot tell what to change."),
    fix="Answer 400, with the field or the item's type in the message.",
)
SCHEMA_ADAPTED = should(
    "translation/schema-adapted",
    "A tool schema that OpenAI is known to refuse is adapted, or refused with the tool named.",
    source="Public bug reports: OpenAI refuses a `pattern` with Unicode property escapes, which Anthropic takes",
    codex=works(),
    sdk=works(),
    fix="Move such a pattern into the description.",
)
CACHE_HINTED = should(
    "translation/cache-hint-carried",
    "A session that asks for prompt caching asks the upstream for it too, in the same way on every turn.",
    source="Anthropic caches only what has `cache_control`; OpenAI routes to a cache by `prompt_cache_key`",
    codex=degraded("Every turn pays the full price for the whole history."),
    sdk=degraded("Every call pays the full price."),
    fix="Toward Anthropic, mark the last block. Toward Responses, derive a key from the session.",
)


@translating("conversation", rules.HISTORY_KEPT, EVERY_WAY)
async def conversation(talk: Talk) -> None:
    """Instructions and several turns. Neighbouring texts may be merged, and instructions moved to the front."""
    steps = [Text('Remember "blåbær" 🫐\nand C:\\temp.'), Text("I will.", "assistant"), Text("Which berry?")]
    if talk.direction in OUTWARD:
        steps.insert(2, Text("From now on, be brief.", "developer"))
    await talk.turn(Ask(steps, system="You are a careful grocer."))


@translating("images", rules.HISTORY_KEPT, EVERY_WAY)
async def images(talk: Talk) -> None:
    """A picture in a message, then one in a tool's result. The second may move to a user message, or be refused."""
    await talk.turn(Ask([Text("What colour is this?"), Image(RED_PIXEL)]))
    if talk.direction != FROM_CHAT:
        steps: Asked = [QUESTION, OSLO, Result(OSLO.id, "See the map.", RED_PIXEL)]
        await talk.turn(Ask(steps, tools=[WEATHER]), may_refuse=True)


@translating("parallel-calls-replayed", rules.VALID_UPSTREAM, EVERY_WAY)
async def parallel_calls_replayed(talk: Talk) -> None:
    """Two calls, then their results in the other order. The ids may change if the pairs stay together."""
    steps: Asked = [QUESTION, OSLO, LIMA, Result(LIMA.id, "Fog in Lima."), Result(OSLO.id, "Snow in Oslo.")]
    await talk.turn(Ask([*steps, Text("And tomorrow?")], tools=[WEATHER]))


@translating("text-and-call-replayed", ONE_MESSAGE, [TO_CHAT])
async def text_and_call_replayed(talk: Talk) -> None:
    """Commentary and the call after it were one turn."""
    steps: Asked = [QUESTION, Text("Let me look.", "assistant"), OSLO, Result(OSLO.id, "Snow in Oslo.")]
    turn = await talk.turn(Ask(steps, tools=[WEATHER]))
    spoken = [m for m in turn.heard.body.get("messages") or () if at(m, "role") == "assistant"]
    talk.expect(len(spoken) < 2, f"One turn became {len(spoken)} assistant messages.")


@translating("call-ids", rules.VALID_UPSTREAM, [FROM_CHAT, TO_ANTHROPIC])
async def call_ids(talk: Talk) -> None:
    """A history from a vendor that uses `functions.NAME:0` for the first call of every turn."""
    id = "functions.get_weather:0"
    first: Asked = [QUESTION, OSLO._replace(id=id), Result(id, "Snow in Oslo.")]
    await talk.turn(Ask([*first, LIMA._replace(id=id), Result(id, "Fog in Lima.")], tools=[WEATHER]))


@translating("tool-choice", rules.SETTINGS_KEPT, EVERY_WAY)
async def tool_choice(talk: Talk) -> None:
    """One required call, a named tool, and no tool. The last two may also be said by offering fewer tools."""
    tools = [CLOCK, WEATHER]
    await talk.turn(Ask(tools=tools, choice="required", one_call=True), Answer([OSLO]))
    await talk.turn(Ask(tools=tools, choice=WEATHER.name), Answer([OSLO]))
    await talk.turn(Ask(tools=tools, choice="none"))


@translating("allowed-tools", rules.SETTINGS_KEPT, OUTWARD)
async def allowed_tools(talk: Talk) -> None:
    """`allowed_tools` may be kept, become a shorter list or a forced tool, or be refused."""
    declared = talk.direction.client.request(Ask(tools=[CLOCK, WEATHER]))["tools"]
    choice = {
        "type": "allowed_tools",
        "mode": "required",
        "tools": [{"type": "function", "name": WEATHER.name}],
    }
    ask = Ask(tools=[WEATHER], choice=WEATHER.name, extra={"tools": declared, "tool_choice": choice})
    await talk.turn(ask, Answer([OSLO]), may_refuse=True)


@translating("output-settings", rules.SETTINGS_KEPT, EVERY_WAY)
async def output_settings(talk: Talk) -> None:
    """A token limit, then a schema. The schema may become a format, a tool or part of the prompt, or be refused."""
    await talk.turn(Ask(limit=1234))
    ask = Ask(schema=takes("forecast_summary"))
    exchange = talk.open(ask, talk.upstream(ask, Answer([Text('{"forecast_summary": "Snow"}')])))
    await talk.finish(exchange, ask, may_refuse=True)


def _refused_well(talk: Talk, turn: Turn, *names: str) -> bool:
    """Whether the client was told of a refusal. If so, it is judged for how it was told."""
    if turn.refused:
        named = any(name in turn.got.error for name in names)
        message = f"The refusal is {turn.exchange.summary()}"
        talk.expect(named and turn.exchange.status < 500, message, REFUSAL_NAMES, expected=names[0])
    return turn.got.ending == "error"


async def _offer(talk: Talk, ask: Ask, answer: Answer | None = None) -> Turn:
    return await talk.finish(talk.open(ask, talk.upstream(ask, answer or Answer())), ask, may_refuse=True)


@translating("compaction", NOT_DROPPED, OUTWARD)
async def compaction(talk: Talk) -> None:
    """Only a Responses upstream can compact. The gateway may refuse, or make the one `compaction` item itself.

    It cannot read another's compaction, so a history that holds one must be refused.
    """
    turn = await _offer(talk, Ask([QUESTION, Verbatim([{"type": "compaction_trigger"}])]))
    if not _refused_well(talk, turn, "compaction", "input[1]", "input.1"):
        count = len(turn.exchange.items("compaction"))
        talk.expect(
            count == 1, f"`compaction_trigger` was answered with {count} compaction items.", detail="trigger"
        )
    turn = await _offer(
        talk, Ask([Verbatim([{"type": "compaction", "encrypted_content": "gAAAAABc3Vt"}]), QUESTION])
    )
    if not _refused_well(talk, turn, "compaction", "input[0]", "input.0"):
        talk.expect(
            False, "A compacted history was answered by an upstream that cannot read it.", detail="item"
        )


@translating("unknown-previous-response", NOT_DROPPED, OUTWARD)
async def unknown_previous_response(talk: Talk) -> None:
    """A gateway may keep histories, but it has none under an id that it never issued."""
    turn = await _offer(talk, Ask(extra={"previous_response_id": "resp_0a1b2c3d4e5f"}))
    refused = _refused_well(
        talk, turn, "previous_response", "revious response", "response id", "resp_0a1b2c3d4e5f"
    )
    talk.expect(refused, "The request was answered without the history that `previous_response_id` names.")


@translating("unknown-tool", NOT_DROPPED, OUTWARD)
async def unknown_tool(talk: Talk) -> None:
    """`local_shell` may be offered as some tool, refused, or named as left out in a reply header."""
    declared = talk.direction.client.request(Ask(tools=[WEATHER]))["tools"]
    turn = await _offer(talk, Ask(extra={"tools": [*declared, {"type": "local_shell"}]}))
    if not _refused_well(talk, turn, "local_shell", "tools[1]", "tools.1"):
        reported = any("local_shell" in value for _, value in turn.exchange.headers)
        talk.expect(
            len(turn.heard.body.get("tools") or ()) > 1 or reported, "The `local_shell` tool vanished."
        )


@translating("stop-sequence", NOT_DROPPED, INWARD)
async def stop_sequence(talk: Talk) -> None:
    """Responses has no stop sequences. The gateway may refuse, cut the text itself, or let the vendor refuse."""
    name = "stop" if talk.direction == FROM_CHAT else "stop_sequences"
    turn = await _offer(talk, Ask(extra={name: ["HALT"]}), Answer([Text("Snow. HALT Secret.")]))
    if not _refused_well(talk, turn, "stop") and "HALT" not in json.dumps(turn.heard.body):
        talk.expect("Secret" not in turn.got.text, f"`{name}` was dropped.", actual=turn.got.text)


@translating("schema-dialect", SCHEMA_ADAPTED, [FROM_ANTHROPIC])
async def schema_dialect(talk: Talk) -> None:
    """A pattern with `\\p{L}` may be rewritten, moved or left out, or the request refused."""
    tool = Tool("name_city", "Names a city.", takes("city", pattern="^\\p{L}+$"))
    turn = await _offer(talk, Ask(tools=[tool]))
    if not _refused_well(talk, turn, tool.name, "tools[0]", "tools.0"):
        patterns = [str(at(each.schema, "properties", "city", "pattern")) for each in turn.heard.tools]
        talk.expect(not any("\\p{" in each for each in patterns), "The pattern reached OpenAI as it was.")


@translating("cache-key", CACHE_HINTED, [FROM_ANTHROPIC])
async def cache_key(talk: Talk) -> None:
    """Two turns of a session that marks its prefix get one `prompt_cache_key` or `user`, or breakpoints."""
    system = [{"type": "text", "text": "You are a forecaster.", "cache_control": {"type": "ephemeral"}}]
    extra = {"system": system, "metadata": {"user_id": f"user_0a1b_account__session_{talk.hop.session}"}}
    later = [QUESTION, Text("Snow.", "assistant"), Text("And tomorrow?")]
    bodies = [(await talk.turn(Ask(steps, extra=extra))).heard.body for steps in ([QUESTION], later)]
    first, second = (
        body.get("prompt_cache_key") or body.get("user") or "prompt_cache_breakpoint" in str(body)
        for body in bodies
    )
    message = "The session's cache key changed." if first else "The upstream got no cache key."
    talk.expect(first and first == second, message)


@translating("cache-marks", CACHE_HINTED, [TO_ANTHROPIC])
async def cache_marks(talk: Talk) -> None:
    """`prompt_cache_key` becomes `cache_control`, on the request or on any block."""
    ask = Ask(system="You are a forecaster. " * 600, extra={"prompt_cache_key": talk.hop.session})
    turn = await talk.turn(ask, may_refuse=True)
    message = "The cache key was refused." if turn.refused else "Nothing is marked for Anthropic's cache."
    talk.expect("cache_control" in json.dumps(turn.heard.body), message)
