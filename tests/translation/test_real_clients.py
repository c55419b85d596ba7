"""Real Codex and the real SDKs, through the reference gateway, against upstreams of another protocol."""

import json

import anthropic
import openai
import pytest

from hopspec.codex import CLASSIC_MODEL, LITE_MODEL, Codex
from hopspec_scenarios.gateway.translation.dialects import responses
from hopspec_scenarios.gateway.translation.dialects.anthropic import SIGNATURE
from hopspec_scenarios.gateway.translation.dialects.model import Call, Result, Text, Thought
from tests.gateway.rig import KEY
from tests.translation.support import DIALECTS, answering, each_codec

PATCH = '*** Begin Patch\n*** Add File: hello.txt\n+"hi" \\ é\n*** End Patch\n'
CITY = {"type": "object", "properties": {"city": {"type": "string"}}}
LOOKUPS = [Call("call_1", "weather", '{"city":"Oslo"}'), Call("call_2", "weather", '{"city":"Lima"}')]
either_way = pytest.mark.parametrize("streamed", [True, False], ids=["streamed", "whole"])


async def run_codex(rig, dialect, model, *turns):
    groups = [{"model": model, "members": [{"channel": "a", "model": "real"}]}]
    await rig.start(a={"protocol": dialect.PROTOCOL, "native_passthrough": False}, groups=groups)
    rig.a.script(*(answering(dialect, *steps) for steps in turns), answering(dialect, Text("All done.")))
    with Codex(rig.url, model=model, key=KEY) as codex:
        run = await codex.arun("go")
        assert (run.errors, run.messages[-1:]) == ([], ["All done."])
        assert (codex.workspace / "hello.txt").read_text() == '"hi" \\ é\n'
    heard = [dialect.hear(request.json) for request in rig.a.requests]
    assert [each.objections for each in heard] == [{}] * len(heard)
    assert run.usage["output_tokens"] == 17 * len(heard)
    return heard[-1]


@each_codec
async def test_codex_searches_for_tools_runs_a_command_and_applies_a_patch(rig, codec):
    dialect = DIALECTS[codec]
    heard = await run_codex(
        rig,
        dialect,
        CLASSIC_MODEL,
        [Call("s", "tool_search", '{"query":"spawn agent"}')],
        [
            Thought("Plan."),
            Text("Running."),
            Call("c", "exec_command", '{"cmd":"echo tool-$((6*7))","login":false}'),
        ],
        [Call("p", "apply_patch", json.dumps({"input": PATCH}))],
    )
    assert "tool-42" in heard.all(Result)[1].text
    assert any(tool.name.endswith("__spawn_agent") for tool in heard.tools)
    assert heard.all(Thought) == [Thought("Plan.", SIGNATURE if dialect.PROTOCOL == "anthropic" else "")]


@each_codec
async def test_codex_works_in_its_lite_dialect(rig, codec):
    script = f"text(await tools.apply_patch({json.dumps(PATCH)}))"
    calls = [Call("e", "exec", json.dumps({"input": script})), Call("z", "clock__sleep", '{"duration_ms":1}')]
    heard = await run_codex(rig, DIALECTS[codec], LITE_MODEL, calls)
    assert "unsupported" not in heard.all(Result)[1].text


async def start_tool_loop(rig):
    await rig.start(members="a")
    first = answering(responses, Thought("One.\n\nTwo.", "gAAAA-state"), *LOOKUPS, interleaved=True)
    rig.a.script(first, answering(responses, Text("Both are sunny.")))


def check_tool_loop(rig):
    heard = responses.hear(rig.a.requests[1].json)
    assert heard.objections == {}
    assert heard.steps[2:] == [
        Thought("One.\n\nTwo.", "gAAAA-state"),
        *LOOKUPS,
        Result("call_1", "Sun in Oslo"),
        Result("call_2", "Sun in Lima"),
    ]
    assert [row["output_tokens"] for row in rig.rows] == [17, 17]


@either_way
async def test_the_anthropic_sdk_completes_a_tool_loop(rig, streamed):
    await start_tool_loop(rig)
    messages = [{"role": "user", "content": "Weather?"}]
    tools = [{"name": "weather", "input_schema": CITY}]
    options = {"model": "alias", "max_tokens": 999, "tools": tools, "thinking": {"type": "adaptive"}}

    async def turn():
        if not streamed:
            return await client.messages.create(messages=messages, **options)
        async with client.messages.stream(messages=messages, **options) as stream:
            return await stream.get_final_message()

    async with anthropic.AsyncAnthropic(
        base_url=rig.url.removesuffix("/v1"), api_key=KEY, max_retries=0
    ) as client:
        first = await turn()
        results = [
            {"type": "tool_result", "tool_use_id": use.id, "content": f"Sun in {use.input['city']}"}
            for use in first.content[1:]
        ]
        messages += [{"role": "assistant", "content": first.content}, {"role": "user", "content": results}]
        second = await turn()
    assert (first.stop_reason, second.stop_reason) == ("tool_use", "end_turn")
    assert (second.content[0].text, second.usage.input_tokens) == ("Both are sunny.", 31)
    check_tool_loop(rig)


@either_way
async def test_the_openai_sdks_chat_api_completes_a_tool_loop(rig, streamed):
    await start_tool_loop(rig)
    messages = [{"role": "user", "content": "Weather?"}]
    options = {
        "model": "alias",
        "tools": [{"type": "function", "function": {"name": "weather", "parameters": CITY}}],
    }

    async def turn():
        if not streamed:
            return (await client.chat.completions.create(messages=messages, **options)).choices[0]
        async with client.chat.completions.stream(messages=messages, **options) as stream:
            return (await stream.get_final_completion()).choices[0]

    async with openai.AsyncOpenAI(base_url=rig.url, api_key=KEY, max_retries=0) as client:
        first = await turn()
        messages.append(first.message)
        for call in first.message.tool_calls:
            city = json.loads(call.function.arguments)["city"]
            messages.append({"role": "tool", "tool_call_id": call.id, "content": f"Sun in {city}"})
        second = await turn()
    assert (first.finish_reason, second.finish_reason) == ("tool_calls", "stop")
    assert second.message.content == "Both are sunny."
    check_tool_loop(rig)
