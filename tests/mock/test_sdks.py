import json
from typing import get_args

import anthropic
import openai
import pytest
from openai.types.chat import ChatCompletionChunk
from openai.types.responses import CompactedResponse, Response, ResponseStreamEvent
from syrupy.extensions.single_file import SingleFileSnapshotExtension
from websockets.exceptions import ConnectionClosedError, ConnectionClosedOK, InvalidStatus
from websockets.sync.client import connect

from hopspec_mock import Inside, Reply
from hopspec_wire import items, sse
from tests.mock import raw

EVENT_TYPES = {
    get_args(kind.model_fields["type"].annotation)[0]: kind
    for kind in get_args(get_args(ResponseStreamEvent)[0])
}
EVERYTHING = Reply(
    items.reasoning("Think.", content=[{"type": "reasoning_text", "text": "Hm."}]),
    items.message("Déjà vu", phase="commentary"),
    items.message("", content=[{"type": "refusal", "refusal": "No."}]),
    items.function_call("f", {"a": 1}, namespace="n"),
    items.custom_tool_call("g", "x"),
    items.compaction(),
)
TOOL_TURN = Reply(items.reasoning("Think."), "On it.", items.function_call("f", {"a": 1}))
USER = {"role": "user", "content": "hi"}
VERSION = {"anthropic-version": "2023-06-01"}
SEARCHES = [{"type": "tool_search"}, {"type": "function", "name": "f", "defer_loading": True}]


@pytest.mark.parametrize(
    ("reply", "fields"),
    [
        (EVERYTHING, {}),
        (Reply(ending="failed"), {}),
        (Reply(), {"input": "a long story", "max_output_tokens": 16, "reasoning": {"summary": "auto"}}),
        (Reply(), {"tools": [{"type": "tool_search", "execution": "client"}], "tool_choice": "required"}),
        (Reply(), {"tools": SEARCHES, "tool_choice": "required"}),
        (Reply(), {"tools": [{"type": "web_search"}], "tool_choice": "required"}),
    ],
)
def test_every_event_validates_against_the_sdk(post, upstream, reply, fields):
    upstream.script(reply.times(2))
    events = sse.events(post(stream=True, **fields).content)
    assert len(events) > 3
    for event in events:
        EVENT_TYPES[event["type"]].model_validate(event, strict=True)
    Response.model_validate(post(**fields).json(), strict=True)


def test_the_openai_sdk(sdk, upstream):
    assert sdk.responses.create(model="m", input="say one").output_text == "one"
    events = sdk.responses.create(model="m", input="say two", stream=True)
    assert [event.delta for event in events if event.type == "response.output_text.delta"] == ["two"]
    upstream.script(EVERYTHING)
    with sdk.responses.stream(model="m", input="hi") as stream:
        assert stream.get_final_response().output_text == "Déjà vu"
    compacted = sdk.responses.compact(model="m", input="hi")
    assert isinstance(compacted, CompactedResponse) and compacted.output[-1].encrypted_content
    assert [model.id for model in sdk.models.list()] == ["mock-model"]


async def test_the_async_openai_sdk(upstream):
    upstream.script(Reply("a b").split(every=50).always())
    async with openai.AsyncOpenAI(base_url=upstream.base_url, api_key="key") as client:
        events = [event async for event in await client.responses.create(model="m", input="hi", stream=True)]
        async with client.responses.stream(model="m", input="hi") as stream:
            assert (await stream.get_final_response()).output_text == events[-1].response.output_text == "a b"


def test_chat_completions(sdk, upstream):
    upstream.script(TOOL_TURN)
    with sdk.chat.completions.stream(
        model="m", messages=[USER], stream_options={"include_usage": True}
    ) as stream:
        message = stream.get_final_completion().choices[0].message
    for chunk in sse.events(upstream.requests[0].sent.body):
        ChatCompletionChunk.model_validate(chunk, strict=True)
    (call,) = message.tool_calls
    assert (message.content, message.reasoning_content, call.function.arguments) == (
        "On it.",
        "Think.",
        '{"a":1}',
    )
    asked = {"role": "assistant", "tool_calls": [call.model_dump(include={"id", "type", "function"})]}
    history = [USER, asked, {"role": "tool", "tool_call_id": call.id, "content": "42"}]
    assert "42" in sdk.chat.completions.create(model="m", messages=history).choices[0].message.content
    with pytest.raises(openai.BadRequestError, match=call.id):
        sdk.chat.completions.create(model="m", messages=[USER, asked, USER, history[2]])


def test_the_anthropic_sdk(upstream):
    upstream.script(TOOL_TURN)
    client = anthropic.Anthropic(base_url=upstream.root_url, api_key="key", max_retries=0)
    with client.messages.stream(model="m", max_tokens=99, messages=[USER]) as stream:
        thinking, text, call = stream.get_final_message().content
    assert (thinking.thinking, text.text, call.input) == ("Think.", "On it.", {"a": 1})

    def answer(*blocks):
        result = {"type": "tool_result", "tool_use_id": call.id, "content": "42"}
        history = [USER, {"role": "assistant", "content": blocks}, {"role": "user", "content": [result]}]
        return client.messages.create(model="m", max_tokens=99, messages=history).content[0].text

    assert "42" in answer(thinking, call)
    with pytest.raises(anthropic.BadRequestError, match="invalid signature"):
        answer(thinking.model_copy(update={"thinking": "Altered."}), call)
    upstream.script(Reply.error(529))
    with pytest.raises(anthropic.APIStatusError, match="overloaded_error"):
        answer(call)


USE = {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "f", "input": {}}]}


@pytest.mark.parametrize(
    ("path", "fields", "message"),
    [
        ("/chat/completions", {"tools": [{"type": "function", "function": {"name": "x" * 65}}]}, "pattern"),
        (
            "/chat/completions",
            {"messages": [{"role": "tool", "tool_call_id": "t", "content": ""}]},
            "no earlier call",
        ),
        ("/chat/completions", {"prompt_cache_key": "k"}, "Unknown parameter"),
        ("/chat/completions", {"messages": 5}, "messages"),
        ("/messages", {"max_tokens": None}, "max_tokens"),
        ("/messages", {"tools": [{"name": "a.b", "input_schema": {}}]}, "pattern"),
        ("/messages", {"messages": [USER, USE, USER]}, "none for t"),
        ("/messages", {"messages": [{"role": "user", "content": " "}]}, "non-whitespace"),
        ("/messages", {"thinking": {"type": "enabled", "budget_tokens": 2000}}, "below max_tokens"),
    ],
)
def test_what_chat_and_anthropic_vendors_refuse(post, upstream, path, fields, message):
    upstream.refuse_unknown = True
    reply = post(path, VERSION, **{"messages": [USER], "max_tokens": 99} | fields)
    assert reply.status_code == 400 and message in reply.json()["error"]["message"]
    upstream.validate = False
    assert post(path, **{"messages": [USER]} | fields).status_code == 200


TRANSCRIPTS = {
    "responses": ("/responses", EVERYTHING),
    "json": ("/responses", Reply("a", stream=False)),
    "framing": ("/responses", Reply("a").framing(newline="\r\n", comments=True, space=False, done=True)),
    "error": ("/responses", Reply.error(429, retry_after=1)),
    "chat": ("/chat/completions", TOOL_TURN),
    "anthropic": ("/messages", TOOL_TURN),
}


@pytest.mark.parametrize(("path", "reply"), TRANSCRIPTS.values(), ids=TRANSCRIPTS)
def test_golden_transcript(server, upstream, snapshot, path, reply):
    upstream.script(reply)
    received, _ = raw.exchange(server, raw.STREAM | {"messages": [USER]}, path=f"/v1{path}")
    assert received == snapshot(extension_class=SingleFileSnapshotExtension)


def socket_to(upstream):
    return connect(f"ws{upstream.base_url.removeprefix('http')}/responses", proxy=None)


def turn(socket, **fields):
    """The event that ends a turn."""
    socket.send(json.dumps({"type": "response.create", "model": "m", "input": "hi", "store": False} | fields))
    while (event := json.loads(socket.recv()))["type"] not in ("response.completed", "error"):
        pass
    return event


def test_websocket_warm_up_and_continuation(sdk, upstream):
    upstream.script(Reply("é" * 70_000, deltas=2).split(100, 40_001))
    with socket_to(upstream) as socket:
        warm = turn(socket, input="The code word is heron.", generate=False)["response"]
        assert warm["output"] == []
        assert turn(socket)["response"]["output"][0]["content"][0]["text"] == "é" * 70_000
        assert "heron" in str(turn(socket, input="What is the code word?", previous_response_id=warm["id"]))
        assert socket.ping().wait(30)
        with socket_to(upstream) as other:
            refused = turn(other, previous_response_id=warm["id"])
        assert turn(socket, previous_response_id=warm["id"], input=5)["error"]["param"] == "input"
        assert turn(socket, previous_response_id=warm["id"]) == refused
    assert (refused["status"], refused["error"]["code"]) == (400, "previous_response_not_found")
    with sdk.responses.connect() as connection:
        connection.response.create(model="m", input="say sdk")
        assert next(event for event in connection if event.type.endswith(".delta")).delta == "sdk"


@pytest.mark.parametrize(
    ("reply", "closed"),
    [(Reply().cut(Inside(2)), ConnectionClosedError), (Reply().cut(2, "end"), ConnectionClosedOK)],
)
def test_websocket_cuts(upstream, reply, closed):
    upstream.script(reply)
    with socket_to(upstream) as socket, pytest.raises(closed):
        turn(socket)


def test_websocket_can_be_refused(upstream):
    upstream.websocket = False
    with pytest.raises(InvalidStatus, match="426"):
        socket_to(upstream)
