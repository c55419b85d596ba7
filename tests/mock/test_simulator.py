import base64
import json
import re
import struct
import zlib

import jsonschema
import lark
import pytest

from hopspec_mock import Page, Reply
from hopspec_wire import items

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"type": "function", "name": "weather", "parameters": CITY}
CLOCK = {"type": "function", "name": "clock"}
FACT = items.input_message("The code word is heron-7. Keep it in mind.")
QUESTION = items.input_message("What is the code word? Reply with it only.")
TRIGGER = {"type": "compaction_trigger"}


def said(reply):
    return items.text_of(reply.json()["output"][-1]["content"])


def refusal(reply):
    assert reply.status_code == 400, reply.text
    return reply.json()["error"]


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("hi", "Hello from the mock upstream."),
        ("Say pong.", "pong"),
        ("Reply with the single word PONG and nothing else.", "PONG"),
        ('Answer with "two words" please', "two words"),
        ("Reply with exactly: naïve ☃", "naïve ☃"),
        ("Count from 1 to 4.", "1 2 3 4"),
    ],
)
def test_what_it_says(post, prompt, expected):
    assert said(post(input=prompt)) == expected


def test_it_sees_an_image(post):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header, pixels = struct.pack(">IIBBBBB", 1, 2, 8, 2, 0, 0, 0), zlib.compress(b"\0\0\0\xff" * 2)
    png = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    part = {"type": "input_image", "image_url": "data:image/png;base64," + base64.b64encode(png).decode()}
    assert said(post(input=[{"role": "user", "content": [part]}])) == "The image is blue, 1 by 2 pixels."


def test_max_output_tokens(post):
    response = post(input="Write a long story.", max_output_tokens=16, reasoning={"effort": "low"}).json()
    assert (response["status"], response["incomplete_details"]) == (
        "incomplete",
        {"reason": "max_output_tokens"},
    )
    assert (response["usage"]["output_tokens"], response["output"][1]["status"]) == (16, "incomplete")
    assert response["usage"]["output_tokens_details"]["reasoning_tokens"] == 8


@pytest.mark.parametrize(
    ("fields", "calls"),
    [
        ({}, []),
        ({"tool_choice": "none"}, []),
        ({"tool_choice": "required"}, ["weather"]),
        ({"tool_choice": {"type": "function", "name": "clock"}}, ["clock"]),
        ({"tool_choice": {"type": "allowed_tools", "mode": "required", "tools": [CLOCK]}}, ["clock"]),
        ({"tool_choice": "required", "input": "Use weather and clock."}, ["weather", "clock"]),
        (
            {"tool_choice": "required", "input": "Use weather and clock.", "parallel_tool_calls": False},
            ["weather"],
        ),
        ({"tool_choice": "required", "input": "Get both Paris and Rome."}, ["weather", "weather"]),
    ],
)
def test_it_calls_what_tool_choice_demands(post, fields, calls):
    output = post(tools=[WEATHER, CLOCK], **fields).json()["output"]
    assert [item["name"] for item in output if item["type"] == "function_call"] == calls


@pytest.mark.parametrize("entry", ["tools", "additional_tools", "item"])
def test_a_namespaced_round_trip(post, entry):
    tools = [{"type": "namespace", "name": "sky", "description": "", "tools": [WEATHER]}]
    history = [{"type": "additional_tools", "role": "developer", "tools": tools}] if entry == "item" else []
    history.append(items.input_message("How is it in Oslo?"))
    declared = {} if entry == "item" else {entry: tools}
    (call,) = post(input=history, tool_choice="required", **declared).json()["output"]
    assert (call["namespace"], call["name"], call["arguments"]) == ("sky", "weather", '{"city":"Oslo"}')
    assert "sleet" in said(post(input=[*history, call, items.tool_output(call, "sleet")], **declared))


def test_tool_search(post):
    search = {"type": "tool_search", "execution": "client"}
    (call,) = post(tools=[search], tool_choice="required").json()["output"]
    found = {
        "type": "tool_search_output",
        "call_id": call["call_id"],
        "tools": [WEATHER | {"defer_loading": True}],
    }
    assert (
        post(tools=[search], tool_choice="required", input=[call, found]).json()["output"][0]["name"]
        == "weather"
    )
    served = post(tools=[{"type": "tool_search"}, *found["tools"]], tool_choice="required").json()["output"]
    assert [item["type"] for item in served] == ["tool_search_call", "tool_search_output", "function_call"]


NODE = {"properties": {"next": {"anyOf": [{"$ref": "#/$defs/node"}, {"type": "null"}]}}, "required": ["next"]}


@pytest.mark.parametrize(
    "value",
    [
        {"type": "integer", "exclusiveMinimum": 10, "multipleOf": 7},
        {"type": "integer", "exclusiveMaximum": -3},
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        {"type": "string", "pattern": r"^[A-Z]{2}-\d+$", "minLength": 7},
        {"type": "string", "minLength": 12, "maxLength": 12},
        {"type": ["null", "boolean"]},
        {"enum": ["a", "b"], "not": {"const": "a"}},
        {"type": "array", "items": {"type": "string"}, "minItems": 3, "uniqueItems": True},
        {"type": "array", "prefixItems": [{"const": 1}, {"type": "object", "minProperties": 1}]},
        {"allOf": [CITY, {"properties": {"city": {"maxLength": 2}, "n": {"minimum": 5}}, "required": ["n"]}]},
        {"oneOf": [{"type": "number"}, {"type": "integer"}, {"type": "string"}]},
        {"$ref": "#/$defs/node"},
        {"type": "array", "items": {"$ref": "#"}},
    ],
)
def test_values_fit_their_schema(post, value):
    schema = {"type": "object", "properties": {"v": value}, "required": ["v"], "$defs": {"node": NODE}}
    (call,) = post(tools=[WEATHER | {"parameters": schema}], tool_choice="required").json()["output"]
    jsonschema.validate(json.loads(call["arguments"]), schema)
    text = said(post(text={"format": {"type": "json_schema", "name": "v", "schema": schema}}))
    jsonschema.validate(json.loads(text), schema)


def custom_input(post, syntax, definition, prompt="hi"):
    tool = {
        "type": "custom",
        "name": "f",
        "format": {"type": "grammar", "syntax": syntax, "definition": definition},
    }
    return post(tools=[tool], tool_choice="required", input=prompt).json()["output"][0]["input"]


@pytest.mark.parametrize("pattern", [r"^\d{4}-(a|b)+$", r"[^a-z\s]\W(x)\1", r"(?i)[α-ω]{2,}\.?"])  # noqa: RUF001
def test_input_fits_its_regex(post, pattern):
    assert re.fullmatch(pattern, custom_input(post, "regex", pattern))


def test_input_fits_its_grammar(post):
    grammar = 'start: "let" NAME "=" sum\nsum: sum "+" sum | "(" sum ")" | INT\nNAME: /[a-z]+/\n'
    grammar += "%import common.INT\n%import common.WS\n%ignore WS"
    assert lark.Lark(grammar).parse(custom_input(post, "lark", grammar))
    assert custom_input(post, "lark", grammar, 'Send "let x = 1+2".') == "let x = 1+2"


def test_it_never_sends_a_call_that_does_not_fit(post, upstream):
    assert post(tools=[WEATHER | {"parameters": {"not": {}}}], tool_choice="required").status_code == 500
    assert "cannot make a value" in str(upstream.errors[0])
    assert (
        refusal(post(tools=[WEATHER | {"parameters": {"type": 5}}], tool_choice="required"))["param"]
        == "tools[0]"
    )


def test_compaction_is_recalled(post):
    assert "heron-7" not in said(post(input=[QUESTION]))
    (compacted,) = post(input=[FACT, TRIGGER]).json()["output"]
    (twice,) = post(input=[compacted, TRIGGER]).json()["output"]
    legacy = post("/responses/compact", input=[FACT]).json()
    assert [item["type"] for item in legacy["output"]] == ["message", "compaction"]
    for item in (compacted, twice, legacy["output"][-1]):
        assert "heron-7" in said(post(input=[item, QUESTION]))


def test_ciphertext_is_bound_to_its_upstream_and_item(server, http, post, upstream):
    one, two = (post(reasoning={"effort": "low"}).json()["output"][0] for _ in range(2))
    blob = one["encrypted_content"]
    assert post(input=[one]).status_code == post(input=[one | {"id": None}]).status_code == 200
    for spoiled in (
        one | {"encrypted_content": blob[:20] + blob[20:].swapcase()},
        one | {"encrypted_content": blob + " "},
        one | {"encrypted_content": 5},
        two | {"encrypted_content": blob},
        items.compaction(encrypted_content=blob),
    ):
        assert refusal(post(input=[spoiled]))["code"] == "invalid_encrypted_content"
    foreign = http.post(f"{server.upstream('other').base_url}/responses", json={"model": "m", "input": [one]})
    assert refusal(foreign)["code"] == "invalid_encrypted_content"
    upstream.validate = False
    assert post(input=[two | {"encrypted_content": "made up"}]).status_code == 200


def test_previous_response_id(post, http, upstream):
    first = post(input=[FACT]).json()
    second = post(previous_response_id=first["id"]).json()["id"]
    assert "heron-7" in said(post(input=[QUESTION], previous_response_id=second))
    assert http.get(f"{upstream.base_url}/responses/{first['id']}").json() == first
    http.delete(f"{upstream.base_url}/responses/{first['id']}")
    for unknown in (first["id"], post(store=False).json()["id"]):
        assert refusal(post(previous_response_id=unknown))["code"] == "previous_response_not_found"


CALL = items.function_call("f", call_id="c")


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"model": None}, "model"),
        ({"input": None}, "input"),
        ({"input": [CALL]}, "input"),
        ({"input": [items.tool_output(CALL, "x")]}, "input"),
        ({"input": [CALL, items.tool_output(CALL, "x") | {"type": "custom_tool_call_output"}]}, "input"),
        ({"input": [CALL | {"arguments": {}}]}, "input[0].arguments"),
        ({"input": [CALL | {"id": "msg_1"}]}, "input[0].id"),
        ({"input": [TRIGGER, FACT]}, "input[0]"),
        ({"input": [{"role": "robot", "content": "x"}]}, "input[0].role"),
        ({"temperature": "hot"}, "temperature"),
        ({"max_output_tokens": 1}, "max_output_tokens"),
        ({"tools": [{"type": "function"}]}, "tools[0].name"),
        ({"tools": [CLOCK], "tool_choice": {"type": "function", "name": "other"}}, "tool_choice"),
    ],
)
def test_what_a_strict_vendor_refuses(post, fields, param):
    assert refusal(post(**fields))["param"] == param


def test_unknown_things_are_accepted_unless_refused(post, upstream):
    odd = {"input": [{"type": "new_item"}], "tools": [{"type": "new_tool"}], "new_field": 1}
    assert post(**odd).status_code == 200
    upstream.refuse_unknown = True
    assert refusal(post(**odd))["param"] == "new_field"


def test_the_prompt_cache(post):
    def cached(text, **fields):
        return post(input=text, **fields).json()["usage"]["input_tokens_details"]["cached_tokens"]

    long, session = "x" * 5000, {"headers": {"x-session-id": "s"}}
    assert [cached(long), cached(long)] == [0, 0]
    assert [cached(long, prompt_cache_key=key) for key in "aab"] == [0, 1152, 0]
    assert cached(long[:2500] + "y" * 2500, prompt_cache_key="a") == 640
    assert cached(long, prompt_cache_key="a", model="other") == 0
    assert [cached(long, **session), cached(long, **session)] == [0, 1152]


def test_search(post, upstream):
    upstream.pages = [
        Page("https://a.example/", "Otters", "They swim.\nThey eat fish."),
        Page("b", "Owls", ""),
    ]
    found = post("/alpha/search", commands={"search_query": [{"q": "otters"}]}).json()
    assert "They swim." in found["output"] and "Owls" not in found["output"]
    find = {"find": [{"ref_id": found["results"][0]["ref_id"], "pattern": "fish"}]}
    assert post("/alpha/search", commands=find).json()["output"].splitlines()[1:] == ["They eat fish."]
    upstream.script(Reply("scripted"))
    assert post("/alpha/search").json()["output"] == "scripted"


def test_models(http, post, upstream):
    upstream.models = ["a"]
    assert http.get(f"{upstream.base_url}/models").json()["data"][0]["id"] == "a"
    assert http.get(f"{upstream.base_url}/models?client_version=1").json()["models"][0]["slug"] == "a"
    assert (post(model="a").status_code, post().json()["error"]["code"]) == (200, "model_not_found")
