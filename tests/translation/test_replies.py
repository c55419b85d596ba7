"""The odd things that real upstreams send, and the shapes that the real SDKs demand."""

import pytest
from anthropic.types import Message, RawMessageStreamEvent
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response
from pydantic import TypeAdapter

from hopspec_scenarios.gateway.translation.dialects import responses
from hopspec_scenarios.gateway.translation.dialects.model import Answer, Call, Text, Thought
from hopspec_wire import anthropic, chat, events, items, sse
from hopspec_wire.jsontext import dumps
from hopspec_wire.pivot.errors import read_error
from hopspec_wire.pivot.seal import seal
from tests.translation.support import DIALECTS, PATCH, WITH_USAGE, each_codec, read, request, write

RICH = Answer(
    [
        Thought("first\n\nsecond"),
        Text("hello"),
        Call("a", "read", '{"x":1}'),
        Call("b", "read", '{"y":22222}'),
    ],
    interleaved=True,
)


def chunks(*deltas, finish="stop"):
    return [*({"choices": [{"delta": delta}]} for delta in deltas), {"choices": [{"finish_reason": finish}]}]


def piece(arguments=None, name=None, **fields):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]}


def test_every_shape_is_valid_for_the_sdks():
    stream, response = responses.events(RICH, {"store": False}), responses.whole(RICH, {"store": False})
    ChatCompletion.model_validate(chat.write_reply(response))
    Message.model_validate(anthropic.write_reply(response))
    for chunk in sse.events(write(chat, stream)):
        ChatCompletionChunk.model_validate(chunk)
    adapter = TypeAdapter(RawMessageStreamEvent)
    for event in sse.events(write(anthropic, stream)):
        adapter.validate_python(event)
    for codec, dialect in DIALECTS.items():
        Response.model_validate(read(codec, dialect.events(RICH, WITH_USAGE)))


def test_anthropic_blocks_never_overlap():
    indexes = [e["index"] for e in sse.events(write(anthropic, responses.events(RICH, {}))) if "index" in e]
    assert indexes == sorted(indexes)


@each_codec
def test_the_paragraphs_of_a_summary_stay_apart(codec):
    assert DIALECTS[codec].read_stream(write(codec, responses.events(RICH, {}))).thought == "first\n\nsecond"


@pytest.mark.parametrize(
    "deltas",
    [
        [piece('{"x":1}', "a", index=0, id="1"), piece("{}", "b", index=0, id="2")],
        [piece('{"x"', "a", id="1"), piece(":1}"), piece(None, "b", id="2")],
        [piece('{"x"', "a", index=0, id="1"), piece(":1}", "a", index=0, id="1"), piece("", "b", index=1)],
        [piece('{"x"', index=0, id="1"), piece(":1}", "a", index=0), piece("{}", "b", index=1, id="1")],
        [piece({"x": 1}, "a", index=0, id="1" * 200), piece("{}", "b", index=1, id="2"), piece(" ", index=0)],
    ],
    ids=["one-index", "no-index", "repeated-name", "late-name", "object-and-long-id"],
)
def test_chat_calls_are_told_apart_however_they_are_numbered(deltas):
    output = read(chat, chunks(*deltas))["output"]
    assert [(item["name"], item["arguments"]) for item in output] == [("a", '{"x":1}'), ("b", "{}")]


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ('{"patch": "a"}', "a"),
        ("*** Begin", "*** Begin"),
        ('{"why":"x","input":"a"}', "a"),
        ('{"input":"\\d\n"}', "\\d\n"),
    ],
)
def test_a_custom_call_survives_a_model_that_bends_the_wrapper(arguments, text):
    response = read(chat, chunks(piece(arguments, "apply_patch", id="1")), request(tools=[PATCH]))
    assert response["output"][0]["input"] == text


@each_codec
def test_a_call_cut_by_the_limit_is_marked_incomplete(codec):
    answer = Answer([Call("a", "read", "{}"), Call("b", "read", '{"x":')], ending="length")
    response = read(codec, DIALECTS[codec].events(answer, WITH_USAGE))
    reader = codec.StreamReader(codec.write_request(request()))
    reader.whole(dumps(DIALECTS[codec].whole(answer, {})))
    for each in (response, reader.response):
        assert (each["status"], each["output"][1]["status"]) == ("incomplete", "incomplete")


def test_fragments_of_reasoning_details_go_back_whole():
    fragments = [
        {"type": "reasoning.text", "index": 0} | part
        for part in ({"text": "a"}, {"text": "b"}, {"signature": "s"})
    ]
    deltas = [{"reasoning": part.get("text"), "reasoning_details": [part]} for part in fragments]
    output = read(chat, chunks(*deltas, {"content": "hi"}))["output"]
    message = chat.write_request(request(output)).body["messages"][0]
    assert message["reasoning_details"] == [
        {"type": "reasoning.text", "index": 0, "text": "ab", "signature": "s"}
    ]


def test_redacted_and_hidden_thinking_cross_both_ways():
    states = [seal("redacted_thinking", "data"), seal("thinking", "one"), seal("thinking", "two")]
    output = [items.reasoning(encrypted_content=state, id=f"rs_{n}") for n, state in enumerate(states)]
    stream = write(anthropic, events.stream_of(items.response("resp_1", "m", output=output)))
    assert [item["encrypted_content"] for item in read(anthropic, sse.events(stream))["output"]] == states


@pytest.mark.parametrize(
    ("codec", "upstream", "code"),
    [
        (chat, chunks({"content": "a"}, finish="error"), "server_error"),
        (chat, [*chunks({"content": "a"})[:1], b"[DONE]"], "server_error"),
        (chat, [b"{not json"], "server_error"),
        (chat, [{"error": {"message": "m", "code": "insufficient_quota"}}], "insufficient_quota"),
        (
            anthropic,
            [{"type": "error", "error": {"type": "overloaded_error", "message": "m"}}],
            "server_error",
        ),
        (
            anthropic,
            [{"type": "error", "error": {"type": "rate_limit_error", "message": "m"}}],
            "rate_limit_exceeded",
        ),
    ],
)
def test_a_failure_has_the_code_that_codex_acts_on(codec, upstream, code):
    assert read(codec, upstream)["error"]["code"] == code


@each_codec
@pytest.mark.parametrize(
    "error", [{"message": "boom", "code": "x"}, {"error": {"message": "boom"}}], ids=["flat", "nested"]
)
def test_an_error_event_reaches_the_client(codec, error):
    assert "boom" in DIALECTS[codec].read_stream(write(codec, [{"type": "error", **error}])).error


@pytest.mark.parametrize(
    ("body", "message", "code"),
    [
        (
            {"type": "error", "error": {"message": "prompt is too long: 9"}},
            "prompt is too long: 9",
            "context_length_exceeded",
        ),
        ({"error": {"message": "m", "code": 400}}, "m", None),
        ({"error": "m"}, "m", None),
        ({"detail": "m"}, "m", None),
        (b"<h1>m</h1>", "<h1>m</h1>", None),
        (b"", "the upstream answered 400", None),
    ],
)
def test_any_error_body_is_read(body, message, code):
    assert read_error(400, body if isinstance(body, bytes) else dumps(body)) == items.error(message, code)


@each_codec
def test_arguments_that_come_only_in_their_done_event_are_delivered(codec):
    stream = responses.events(Answer([Call("a", "read", '{"x":1}')], deltas=False), {})
    stream[-2]["item"]["arguments"] = ""
    assert DIALECTS[codec].read_stream(write(codec, stream)).calls == [Call("a", "read", '{"x":1}')]
