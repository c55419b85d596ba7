"""Routing, failover, headers and the ledger, where translation takes part."""

from pathlib import Path

import pytest

from hopspec_gateway import config
from hopspec_gateway.server import Server
from hopspec_mock import Reply
from hopspec_scenarios.gateway.translation.dialects import anthropic, chat, responses
from hopspec_scenarios.gateway.translation.dialects.model import Answer, Ask, Text, Thought, Tokens, Verbatim
from hopspec_wire.events import TERMINAL
from hopspec_wire.jsontext import dumps
from tests.gateway.rig import KEY
from tests.translation.support import answering

each_dialect = pytest.mark.parametrize("dialect", [chat, anthropic], ids=["chat", "anthropic"])


def speaking(dialect, **settings):
    return {"protocol": dialect.PROTOCOL, "native_passthrough": False, **settings}


@each_dialect
async def test_what_one_channel_cannot_carry_goes_to_the_next(rig, dialect):
    await rig.start(a=speaking(dialect))
    got = await rig.stream(input=[{"role": "user", "content": "hi"}, {"type": "compaction_trigger"}])
    assert (got.response["output"][0]["type"], rig.calls) == ("compaction", (0, 1))


@each_dialect
async def test_what_no_channel_can_carry_is_refused_by_name(rig, dialect):
    await rig.start(both=speaking(dialect))
    got = await rig.post(tools=[{"type": "file_search"}])
    assert (got.status, got.error["param"], rig.calls) == (400, "tools[0]", (0, 0))


async def test_stop_sequences_skip_a_responses_channel(rig):
    await rig.start(b=speaking(anthropic))
    rig.b.script(answering(anthropic, Text("ok")))
    got = await rig.post(
        "chat/completions", raw=b'{"model":"alias","stop":"x","messages":[{"role":"user","content":"hi"}]}'
    )
    assert (got.json["choices"][0]["message"]["content"], rig.calls) == ("ok", (0, 1))
    assert rig.b.requests[0].json["stop_sequences"] == ["x"]


@each_dialect
async def test_what_was_left_out_is_in_a_header_and_the_ledger(rig, dialect):
    await rig.start(a=speaking(dialect, translation={"omit": ["made_up"]}))
    rig.a.script(answering(dialect, Text("ok"), tokens=Tokens(100, 7, 60, 10)))
    got = await rig.stream(made_up=1, client_metadata={"a": "b"})
    assert got.headers["x-hopspec-omitted"].replace(" ", "") == "client_metadata,made_up"
    (row,) = rig.rows
    assert row["attempts"][0]["omitted"] == ["client_metadata", "made_up"]
    assert [row[f"{name}_tokens"] for name in ("input", "output", "cached", "cache_write")] == [
        100,
        7,
        60,
        10,
    ]


@each_dialect
@pytest.mark.parametrize("failure", ["status", "event", "cut", "page", "error-as-200"])
async def test_failover_crosses_protocols_from_the_original_request(rig, dialect, failure):
    await rig.start(a=speaking(dialect))
    opening, *_, error = dialect.events(Answer(ending="error"), {})
    replies = {
        "status": Reply.error(529),
        "event": Reply(events=[opening, error]),
        "cut": Reply(events=[opening]),
        "page": Reply(body=b"<html>Sign in</html>"),
        "error-as-200": Reply(json=error),
    }
    rig.a.script(replies[failure])
    body = responses.request(Ask(extra={"client_metadata": {"a": "b"}}))
    got = await rig.post(**body)
    assert (got.types.count("response.created"), got.types[-1], rig.calls) == (
        1,
        "response.completed",
        (1, 1),
    )
    assert rig.b.requests[0].json == {"model": "real-b", **body}


async def test_an_overflow_reaches_codex_under_the_code_that_it_knows(rig):
    await rig.start(a=speaking(anthropic))
    rig.a.script(Reply.error(400, message="prompt is too long: 300000 tokens > 200000 maximum"))
    got = await rig.stream()
    assert (got.status, got.error["code"], rig.calls) == (400, "context_length_exceeded", (1, 0))


@each_dialect
async def test_the_client_gets_the_form_it_asked_for_whichever_the_upstream_sends(rig, dialect):
    await rig.start(a=speaking(dialect))
    answer = Answer([Text("ok")])
    rig.a.script(Reply(json=dialect.whole(answer, {})), Reply(events=dialect.events(answer, {})))
    assert responses.read_stream((await rig.stream()).body).text == "ok"
    assert responses.read_whole((await rig.post()).json).text == "ok"


@pytest.mark.parametrize(("settings", "marked"), [({}, True), ({"cache_hints": "none"}, False)])
async def test_a_session_is_cached_on_anthropic_unless_hints_are_off(rig, settings, marked):
    await rig.start(a=speaking(anthropic, **settings))
    rig.a.script(answering(anthropic, Text("ok")))
    await rig.post(headers={"session-id": "s"})
    assert (b"cache_control" in rig.a.requests[0].body) == marked


@each_dialect
async def test_a_thread_moves_to_a_responses_upstream_without_the_others_reasoning(rig, dialect):
    await rig.start(a=speaking(dialect))
    rig.a.script(answering(dialect, Thought("Plan."), Text("ok")), Reply.error(503))
    output = (await rig.stream()).response["output"]
    await rig.stream(input=[*output, {"role": "user", "content": "more"}])
    assert [item.get("role") for item in rig.b.requests[0].json["input"]] == ["assistant", "user"]


async def test_an_anthropic_thread_moves_to_anthropic_without_the_others_thinking(rig):
    await rig.start(b=speaking(anthropic))
    rig.a.script(answering(responses, Thought("Plan."), Text("ok")), Reply.error(503))
    rig.b.script(answering(anthropic, Text("ok")))

    async def turn(*steps):
        body = {"model": "alias"} | anthropic.request(Ask(steps, stream=False))
        return anthropic.read_whole((await rig.post("messages", raw=dumps(body))).json)

    first = await turn(Text("hi"))
    await turn(Text("hi"), Verbatim(first.replay), Text("more"))
    assert first.thought == "Plan."
    assert rig.b.requests[0].json["messages"][1]["content"] == [{"type": "text", "text": "ok"}]


@pytest.mark.parametrize(
    ("client", "upstream"), [(responses, chat), (chat, responses), (anthropic, chat), (chat, anthropic)]
)
async def test_a_stream_that_trickles_in_at_any_byte_is_whole(rig, client, upstream):
    await rig.start(a=speaking(upstream), members="a")
    text = "Blåbær 🫐 " * 5
    rig.a.script(lambda request: answering(upstream, Text(text))(request).split(every=97, pause=0.001))
    got = await rig.post(client.PATH, raw=dumps({"model": "alias"} | client.request(Ask())))
    said = client.read_stream(got.body)
    assert (said.text, said.ending, said.tokens) == (text, "end", Tokens(31, 17))


async def test_a_websocket_client_continues_a_turn_over_a_chat_upstream(rig):
    await rig.start(a=speaking(chat), members="a")
    rig.a.script(answering(chat, Text("one")), answering(chat, Text("two")))
    previous = {}
    async with rig.socket() as socket:
        for text in ("a", "b"):
            await socket.send_json({"type": "response.create", "model": "alias", "input": text, **previous})
            while (event := await socket.receive_json())["type"] not in (*TERMINAL, "error"):
                pass
            previous = {"previous_response_id": event["response"]["id"]}
    assert [message["content"] for message in rig.a.requests[1].json["messages"]] == ["a", "one", "b"]


async def test_the_configuration_in_the_manual_fails_over_across_protocols(rig, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/translation.md").read_text()
    text = page.split("```toml\n")[1].split("```")[0].replace(":8080", ":0")
    text = text.replace("http://127.0.0.1:9001/v1", rig.a.base_url).replace(
        "http://127.0.0.1:9002/v1", rig.b.base_url
    )
    (tmp_path / "gateway.toml").write_text(text)
    monkeypatch.setenv("GATEWAY_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_API_KEY", rig.a.key)
    rig.b.key = None
    rig.a.script(Reply.error(529))
    rig.server = Server(config.load(tmp_path / "gateway.toml"))
    rig.url = f"http://127.0.0.1:{await rig.server.start()}/v1"
    assert ((await rig.stream(model="coder")).types[-1], rig.calls) == ("response.completed", (1, 1))
