import copy
import json

import openai
import pytest

from hopspec_gateway.bridge.output import disagreement, output_items
from hopspec_mock import Reply
from hopspec_mock.textmodel import as_text, prompt_of
from hopspec_wire import events, items, textcalls
from hopspec_wire.catalog import Catalog
from hopspec_wire.items import custom_tool_call, function_call, input_message, tool_output
from tests.bridge.rig import NOTE, OSLO, QUESTION, WEATHER, says

pytestmark = pytest.mark.asyncio(loop_scope="module")

NESTED = {"type": "namespace", "name": "a", "tools": [{"type": "namespace", "name": "b", "tools": [WEATHER]}]}
MEMO = custom_tool_call("note", "cold out")
FORCED = {"type": "function", "name": "weather"}
IMAGE = {"type": "input_image", "image_url": "data:image/png;base64,AAAA"}
PAST = OSLO | {"call_id": "toolu_1"}


async def test_the_sdk_goes_through_calls_results_and_text(client, upstream):
    upstream.script(says("Looking.", OSLO, MEMO), says("It snows."))
    async with openai.AsyncOpenAI(base_url=client.base_url, api_key="key-one") as sdk:
        asked = {"model": "alias", "tools": [WEATHER, NOTE]}
        async with sdk.responses.stream(input=[QUESTION], **asked) as stream:
            deltas = [event.delta async for event in stream if event.type.endswith(".delta")]
            remark, *calls = (await stream.get_final_response()).output
        assert (remark.phase, deltas) == ("commentary", ["Looking.", '{"city":"Oslo"}', "cold out"])
        results = [tool_output(call.to_dict(), "snow") for call in calls]
        final = await sdk.responses.create(input=[QUESTION, remark, *calls, *results], **asked)
    assert (final.output_text, final.model) == ("It snows.", "alias")
    last = upstream.requests[-1]
    assert "tools" not in last.json
    entries = list(map(json.loads, items.text_of(last.json["input"][0]["content"]).splitlines()))
    assert entries[2] == {"call": calls[0].call_id, "name": "weather", "arguments": {"city": "Oslo"}}
    assert entries[5] == {"result": calls[1].call_id, "text": "snow"}
    assert len({textcalls.find_marker(prompt_of(request)) for request in upstream.requests}) == 2


@pytest.mark.parametrize(
    ("input", "fields"),
    [
        ([], {"tools": [NESTED], "tool_choice": FORCED | {"namespace": "a.b"}}),
        ([], {"tools": None, "additional_tools": [NESTED], "tool_choice": None, "parallel_tool_calls": None}),
        ([{"type": "additional_tools", "role": "developer", "tools": [NESTED]}], {"tools": [NESTED]}),
    ],
)
async def test_a_namespaced_tool_is_found_wherever_it_is_declared(client, upstream, input, fields):
    upstream.script(says(OSLO | {"namespace": "a.b"}))
    [call] = (await client.ask(*input, QUESTION, **fields)).output
    assert (call["namespace"], call["name"]) == ("a.b", "weather")


async def test_hosted_tools_are_reported_to_the_client_and_the_model(client, upstream):
    upstream.script(says("ok"))
    answer = await client.ask(tools=[WEATHER, {"type": "web_search"}, {"type": "mcp"}], metadata={"a": "b"})
    assert answer.json["metadata"] == {"a": "b", "hopspec_unavailable_tools": "mcp,web_search"}
    assert '{"unavailable":["mcp","web_search"]}' in prompt_of(upstream.requests[0])


async def test_a_history_from_another_provider_goes_on_without_its_tools(client, upstream):
    upstream.script(says("A summary."))
    thought = items.reasoning("hmm", encrypted_content="SEALED")
    answer = await client.ask(
        QUESTION, thought, PAST, tool_output(PAST, [IMAGE]), input_message("Sum up."), tools=[]
    )
    assert answer.json["metadata"] == {"hopspec_omitted_parts": "input_image"}
    prompt = prompt_of(upstream.requests[0])
    assert "hmm" in prompt and "SEALED" not in prompt and "input_image left out" in prompt


async def test_a_request_without_tools_is_not_bridged(client, upstream):
    upstream.script(says("Plain."))
    assert items.text_of((await client.ask(tools=[])).output[0]["content"]) == "Plain."
    assert upstream.requests[0].json["input"] == [QUESTION]


@pytest.mark.parametrize(
    ("bad", "fields", "why"),
    [
        (Reply("rm -rf build"), {}, "marker"),
        (says(OSLO, flaw="fenced"), {}, "one JSON object"),
        (says(OSLO, function_call("weather", {"city": 5})), {}, "tool `weather`: arguments.city"),
        (says(custom_tool_call("note", "UPPER")), {}, "tool `note`: input"),
        (says(function_call("shell")), {}, "no tool named 'shell'"),
        (says(custom_tool_call("weather", "Oslo")), {}, "takes `arguments`"),
        (says(OSLO, function_call("weather", '{ "city": "Oslo" }')), {}, "twice"),
        (says(OSLO, MEMO), {"parallel_tool_calls": False}, "at most 1"),
        (says("No."), {"tool_choice": "required"}, "with calls"),
        (says(MEMO), {"tool_choice": FORCED}, "may not be called"),
        (
            says(MEMO),
            {"tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [FORCED]}},
            "may not",
        ),
        (says("{}"), {"text": {"format": {"type": "json_schema", "schema": {"required": ["a"]}}}}, "'a' is"),
    ],
)
async def test_a_bad_reply_is_asked_for_once_more(client, upstream, bad, fields, why):
    upstream.script(bad, says(OSLO), bad, bad)
    assert [call["name"] for call in (await client.ask(**fields)).output] == ["weather"]
    assert why in json.loads(prompt_of(upstream.requests[1]).splitlines()[-2])["rejected"]["why"]
    answer = await client.ask(**fields)
    assert (answer.refusal, len(upstream.requests)) == ((502, "invalid_tool_output"), 4)
    assert why in answer.json["error"]["message"]


async def test_no_call_is_issued_when_the_choice_is_none(client, upstream):
    upstream.script(as_text(Reply(OSLO).always()))
    assert (await client.ask(tool_choice="none")).refusal == (502, "invalid_tool_output")


async def test_a_reply_cut_by_the_token_limit_issues_nothing(client, upstream):
    upstream.script(says(OSLO, ending="incomplete"))
    response = (await client.ask()).json
    assert (response["status"], response["output"], len(upstream.requests)) == ("incomplete", [], 1)


async def test_usage_is_null_or_whole_and_counts_both_askings(client, upstream):
    partial = {"input_tokens": 10, "output_tokens": 2}
    upstream.script(
        says("a", usage=None), Reply("?", usage=partial), says("b", usage=items.usage(20, 3, cached=7))
    )
    assert (await client.ask()).json["usage"] is None
    assert (await client.ask()).json["usage"] == items.usage(30, 5, cached=7)


@pytest.mark.parametrize(
    ("code", "input", "fields"),
    [
        ("invalid_tools", [], {"tools": [WEATHER | {"name": "a b"}]}),
        ("invalid_tools", [], {"tools": "weather"}),
        ("invalid_tools", [], {"tools": [{"type": "web_search"}]}),
        ("conflicting_tools", [], {"tools": [NESTED, WEATHER | {"name": "a.b.weather"}]}),
        ("unsupported_tool", [], {"tools": [WEATHER, {"type": "telepathy"}]}),
        ("unsupported_tool", [], {"tools": [WEATHER | {"defer_loading": True}]}),
        ("unsupported_tool", [], {"tools": [WEATHER | {"allowed_callers": ["program"]}]}),
        ("too_many_tools", [], {"tools": [NOTE | {"name": f"t{n}"} for n in range(1025)]}),
        ("tool_too_large", [], {"tools": [WEATHER | {"description": "x" * (512 << 10)}]}),
        ("invalid_tool_payload", [], {"tools": [WEATHER | {"parameters": {"$ref": "other.json"}}]}),
        ("invalid_tool_choice", [], {"tool_choice": "always"}),
        ("invalid_tool_choice", [], {"tool_choice": FORCED | {"type": "custom"}}),
        ("unknown_tool", [], {"tool_choice": {"type": "web_search"}}),
        ("unknown_tool", [], {"tool_choice": FORCED | {"name": "other"}}),
        ("unsupported_request", [], {"store": True}),
        ("invalid_input", [5], {}),
        ("invalid_input", [input_message("hi", role="tool")], {}),
        ("unsupported_input", [{"role": "user", "content": [IMAGE]}], {}),
        ("unsupported_input", [items.compaction(encrypted_content="SEALED")], {}),
        ("invalid_tool_call", [PAST, PAST], {}),
        ("invalid_tool_call", [PAST | {"arguments": {}}], {}),
        ("invalid_tool_result", [tool_output(PAST, "a")], {}),
        ("invalid_tool_result", [PAST, tool_output(PAST, "a"), tool_output(PAST, "a")], {}),
        ("missing_tool_result", [PAST], {}),
    ],
)
async def test_what_cannot_be_bridged_is_refused_by_name(client, upstream, code, input, fields):
    assert (await client.ask(*input, **fields)).refusal == (422, code)
    assert not upstream.requests


async def test_the_last_check_sees_a_stream_that_disagrees():
    catalog = Catalog({"tools": [WEATHER]})
    output = output_items("", [(catalog.tools["weather"], "{}")])
    response = items.response("resp_1", "alias", status="completed", output=output)
    stream = events.stream_of(response)
    assert disagreement(stream, response, catalog) is None
    assert "catalog" in disagreement(stream, response, Catalog({"tools": [NOTE]}))
    assert "terminal" in disagreement(stream[:-1], response, catalog)
    assert "items differ" in disagreement([*stream[:-1], *stream[-2:]], response, catalog)
    changed = copy.deepcopy(stream)
    next(event for event in changed if "delta" in event)["delta"] = "[]"
    assert "deltas" in disagreement(changed, response, catalog)
