"""What is carried, what is reported as omitted, and what is refused by name."""

import pytest

from hopspec_scenarios.gateway.translation.dialects.model import Call, Image, Result
from hopspec_wire import anthropic, chat, items
from hopspec_wire.pivot import native
from hopspec_wire.pivot.fields import Untranslatable
from hopspec_wire.pivot.options import Options
from hopspec_wire.pivot.seal import seal
from tests.translation.support import DIALECTS, PATCH, each_codec, function, namespace, request

HI = items.input_message("hi")
CALL = items.function_call("read", call_id="c1")
OUTPUT = items.tool_output(CALL, "ok")
PNG = "data:image/png;base64,AAAA"
PDF = "data:application/pdf;base64,AAAA"


def user(*parts):
    return {"role": "user", "content": list(parts)}


def client(*messages, **fields):
    return {
        "model": "m",
        "max_tokens": 99,
        "messages": list(messages) or [{"role": "user", "content": "hi"}],
        **fields,
    }


def to_responses(codec, body):
    return native.write_request(codec.read_request(body).request, Options()).request


@each_codec
@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"input": [HI, {"type": "compaction_trigger"}]}, "input[1]"),
        ({"input": [items.compaction(encrypted_content="x"), HI]}, "input[0]"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}]}, "input[0]"),
        ({"input": [HI, CALL]}, "input[1]"),
        ({"input": [HI, OUTPUT]}, "input[1].call_id"),
        ({"input": [user({"type": "input_image", "file_id": "f"})]}, "input[0].content[0].file_id"),
        ({"input": [HI, {"type": "configuration_update", "tools": {"remove": []}}]}, "input[1].tools"),
        (
            {"input": [HI, items.reasoning(encrypted_content="hopspec.2.chat:x")]},
            "input[1].encrypted_content",
        ),
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"background": True}, "background"),
        ({"made_up": 1}, "made_up"),
        ({"tools": [{"type": "web_search"}]}, "tools[0]"),
        ({"tools": [function("a"), {"type": "local_shell"}]}, "tools[1]"),
        ({"tools": [function("a.b"), namespace("a", function("b"))]}, "tools[1].tools[0]"),
        ({"tool_choice": {"type": "web_search"}}, "tool_choice.type"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"reasoning": {"mode": "pro"}}, "reasoning.mode"),
        ({"prompt_cache_options": {"prewarm": True}}, "prompt_cache_options.prewarm"),
        ({"include": ["message.output_text.logprobs"]}, "include"),
    ],
)
def test_what_changes_meaning_is_refused_by_name(codec, fields, param):
    with pytest.raises(Untranslatable) as refusal:
        codec.write_request(request() | fields)
    assert refusal.value.param == param


@pytest.mark.parametrize(
    ("codec", "fields", "param"),
    [
        (chat, {"stop": "x"}, "stop"),
        (chat, {"n": 2}, "n"),
        (chat, {"functions": [{"name": "a"}]}, "functions"),
        (chat, {"messages": [user({"type": "input_audio"})]}, "messages[0].content[0].type"),
        (anthropic, {"stop_sequences": ["x"]}, "stop_sequences"),
        (anthropic, {"tools": [{"type": "bash_20250124", "name": "bash"}]}, "tools[0]"),
        (
            anthropic,
            {"messages": [user({"type": "tool_result", "tool_use_id": "x"})]},
            "messages[0].content[0].tool_use_id",
        ),
    ],
)
def test_a_clients_field_is_refused_under_its_own_name(codec, fields, param):
    with pytest.raises(Untranslatable) as refusal:
        to_responses(codec, client(**fields))
    assert refusal.value.param == param


def test_stop_sequences_cross_between_chat_and_anthropic():
    assert anthropic.write_request(chat.read_request(client(stop="x")).request).body["stop_sequences"] == [
        "x"
    ]
    assert chat.write_request(anthropic.read_request(client(stop_sequences=["x"])).request).body["stop"] == [
        "x"
    ]


@each_codec
def test_what_is_left_out_is_reported(codec):
    history = [HI, items.message("a", phase="commentary"), {"type": "web_search_call", "id": "ws_1"}, HI]
    tools = [{"type": "web_search", "external_web_access": False}, {"type": "file_search"}]
    asked = request(history, tools=tools, client_metadata={"a": "b"}, made_up=1, tool_choice="auto")
    sent = codec.write_request(asked, Options(omit=frozenset({"made_up", "file_search"})))
    assert sent.omitted == [
        "client_metadata",
        "input.web_search_call",
        "input[].phase",
        "made_up",
        "tools.file_search",
        "tools.web_search",
    ]
    assert not sent.body.keys() & {"tools", "tool_choice"}


@each_codec
def test_codex_tools_become_functions(codec):
    grammar = {"type": "grammar", "syntax": "lark", "definition": "start: PATCH"}
    lite = [
        namespace("functions", PATCH | {"format": grammar}),
        namespace("clock", function("sleep"), description="Time"),
    ]
    search = {"type": "tool_search_call", "call_id": "s", "execution": "client", "arguments": {"query": "x"}}
    found = {"type": "tool_search_output", "call_id": "s", "tools": [namespace("goals", function("set"))]}
    patch = items.custom_tool_call("apply_patch", "a\nb", call_id="p", namespace="functions")
    history = [
        {"type": "additional_tools", "tools": lite},
        HI,
        search,
        found,
        patch,
        items.tool_output(patch, "ok"),
    ]
    sent = codec.write_request(request(history, tools=[{"type": "tool_search", "execution": "client"}]))
    heard = DIALECTS[codec].hear(sent.body)
    assert [tool.name for tool in heard.tools] == ["apply_patch", "clock__sleep", "goals__set", "tool_search"]
    assert "start: PATCH" in heard.tools[0].description
    assert "Time" in heard.tools[1].description
    assert [(call.name, call.arguments.replace(" ", "")) for call in heard.all(Call)] == [
        ("tool_search", '{"query":"x"}'),
        ("apply_patch", '{"input":"a\\nb"}'),
    ]
    assert "goals__set" in heard.all(Result)[0].text


@each_codec
def test_a_result_moves_up_to_its_call_and_keeps_its_image(codec):
    output = items.tool_output(CALL, [{"type": "input_image", "image_url": PNG}])
    heard = DIALECTS[codec].hear(codec.write_request(request([HI, CALL, HI, output])).body)
    assert heard.objections == {}
    assert PNG in [*(image.url for image in heard.all(Image)), heard.all(Result)[0].image]


@each_codec
def test_files_cross_both_ways(codec):
    part = {"type": "input_file", "file_data": PDF, "filename": "a.pdf"}
    assert to_responses(codec, codec.write_request(request([user(part)])).body)["input"][0]["content"] == [
        part
    ]


def test_a_configuration_update_overrides_the_request():
    update = {"type": "configuration_update", "reasoning": {"effort": "low"}}
    assert (
        chat.write_request(request([HI, update], reasoning={"effort": "high"})).body["reasoning_effort"]
        == "low"
    )


def test_broken_arguments_do_not_wedge_an_anthropic_session():
    body = anthropic.write_request(request([HI, CALL | {"arguments": '{"a'}, OUTPUT])).body
    assert body["messages"][1]["content"][0]["input"] == {"invalid_json": '{"a'}


SIGNED = items.reasoning("t", encrypted_content=seal("thinking", "sig"))


@pytest.mark.parametrize(
    ("mode", "fields", "thinking"),
    [
        ("adaptive", {}, {"type": "adaptive"}),
        ("adaptive", {"tools": [function("a")], "tool_choice": "required"}, None),
        ("adaptive", {"temperature": 0}, None),
        ("budget", {}, {"type": "enabled", "budget_tokens": 15000}),
        ("budget", {"max_output_tokens": 4000}, {"type": "enabled", "budget_tokens": 3000}),
        ("budget", {"max_output_tokens": 1000}, None),
        ("budget", {"input": [HI, CALL, OUTPUT]}, None),
        ("budget", {"input": [HI, SIGNED, CALL, OUTPUT]}, {"type": "enabled", "budget_tokens": 15000}),
        ("off", {}, None),
    ],
)
def test_thinking_is_asked_for_only_where_anthropic_allows_it(mode, fields, thinking):
    sent = anthropic.write_request(request(reasoning={"effort": "medium"}) | fields, Options(thinking=mode))
    assert sent.body.get("thinking") == thinking
    assert ("reasoning.effort" in sent.omitted) == (not thinking and "output_config" not in sent.body)


def test_reasoning_state_goes_only_to_the_kind_of_upstream_that_wrote_it():
    states = [
        "openai",
        seal("thinking", "sig"),
        seal("redacted_thinking", "data"),
        seal("chat", '[{"data":"d"}]'),
    ]
    asked = request(
        [HI, *(items.reasoning("t", encrypted_content=state) for state in states), items.message("a")]
    )
    assert anthropic.write_request(asked).body["messages"][1]["content"][:-1] == [
        {"type": "thinking", "thinking": "t", "signature": "sig"},
        {"type": "redacted_thinking", "data": "data"},
    ]
    assert chat.write_request(asked).body["messages"][1]["reasoning_details"] == [{"data": "d"}]
    kept = native.write_request(asked, Options()).request["input"]
    assert [item["encrypted_content"] for item in kept if item["type"] == "reasoning"] == ["openai"]


@each_codec
@pytest.mark.parametrize(
    "state", ["openai", seal("thinking", "sig"), seal("thinking", seal("responses", "chained"))]
)
def test_a_client_hands_back_the_state_that_it_was_given(codec, state):
    output = [items.reasoning("t", encrypted_content=state), items.message("a")]
    got = DIALECTS[codec].read_whole(codec.write_reply(items.response("resp_1", "m", output=output)))
    assert codec.read_request(client(*got.replay)).request["input"][0] == output[0]


def test_a_cache_hint_marks_the_instructions_and_the_last_block():
    assert "cache_control" not in str(anthropic.write_request(request(instructions="s")).body)
    body = anthropic.write_request(request(instructions="s", prompt_cache_retention="24h")).body
    mark = {"type": "ephemeral", "ttl": "1h"}
    assert body["system"][0]["cache_control"] == body["messages"][0]["content"][0]["cache_control"] == mark


def test_only_the_last_four_breakpoints_are_kept():
    part = {"type": "input_text", "text": "a", "prompt_cache_breakpoint": {"mode": "explicit"}}
    body = anthropic.write_request(
        request([user(*[part] * 6)], prompt_cache_options={"mode": "explicit"})
    ).body
    assert ["cache_control" in block for block in body["messages"][0]["content"]] == [False] * 2 + [True] * 4


def test_an_anthropic_session_keeps_one_cache_key():
    def key(*texts):
        return to_responses(anthropic, client(*({"role": "user", "content": text} for text in texts)))[
            "prompt_cache_key"
        ]

    assert key("a") == key("a", "b") != key("b")


def test_a_failed_tool_result_says_so():
    use = {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "a", "input": {}}]}
    result = user({"type": "tool_result", "tool_use_id": "c", "content": "no", "is_error": True})
    assert to_responses(anthropic, client(use, result))["input"][1]["output"] == "The tool call failed:\n\nno"
