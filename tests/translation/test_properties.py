"""Meaning survives any conversation, any reply, any cut and any split."""

import copy
import json
from contextlib import suppress

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hopspec_scenarios.gateway.translation.dialects import responses
from hopspec_scenarios.gateway.translation.dialects.model import (
    Answer,
    Ask,
    Call,
    Image,
    Result,
    Text,
    Thought,
    Tokens,
    Tool,
    parsed,
)
from hopspec_wire import chat, sse
from hopspec_wire.jsontext import dumps
from hopspec_wire.pivot import native
from hopspec_wire.pivot.fields import Untranslatable
from hopspec_wire.pivot.options import Options
from hopspec_wire.pivot.rawinput import RawInput
from tests.translation.support import (
    DIALECTS,
    WITH_USAGE,
    each_codec,
    function,
    namespace,
    read,
    request,
    write,
)

quick = settings(
    derandomize=True, max_examples=50, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
words = st.text('ab "\\\n\u2028é😀', min_size=1, max_size=12).filter(str.strip)
arguments = st.dictionaries(words, words | st.integers() | st.booleans(), min_size=1, max_size=2).map(
    json.dumps
)
images = st.sampled_from(["data:image/png;base64,AAAA", "https://images.example/a.png"])
TOOLS = [Tool(name, f"About {name}", {"type": "object", "properties": {}}) for name in ("read", "write")]


@st.composite
def calls(draw, ids):
    chosen = draw(st.lists(ids, max_size=3, unique=True))
    return [Call(id, draw(st.sampled_from(TOOLS)).name, draw(arguments)) for id in chosen]


@st.composite
def conversations(draw):
    steps = []
    for _ in range(draw(st.integers(1, 3))):
        steps += [Text(draw(words)), *map(Image, draw(st.lists(images, max_size=1)))]
        made = draw(calls(st.sampled_from(["call_0", "functions.read:0", "c" * 90])))
        steps += [Text(draw(words), "assistant"), *made, *(Result(call.id, draw(words)) for call in made)]
    return Ask(
        steps,
        system=draw(st.none() | words),
        tools=TOOLS,
        choice=draw(st.sampled_from(["auto", "required", "write"])),
        one_call=draw(st.booleans()),
        limit=draw(st.integers(16, 9000)),
        schema=draw(st.sampled_from([None, {"type": "object", "properties": {}}])),
    )


@st.composite
def answers(draw):
    thoughts = [Thought(text) for text in draw(st.lists(words, max_size=1))]
    cached, written, plain = (draw(st.integers(least, 50)) for least in (0, 0, 1))
    return Answer(
        [*thoughts, Text(draw(words)), *draw(calls(st.sampled_from(["a", "b", "c"])))],
        ending=draw(st.sampled_from(["end", "length", "filter"])),
        tokens=Tokens(cached + written + plain, draw(st.integers(1, 50)), cached, written),
        interleaved=draw(st.booleans()),
    )


def meaning(heard):
    """A request up to the spelling of its JSON and the names of its call ids."""
    assert heard.objections == {}
    steps, latest = [], {}
    for step in heard.steps:
        if isinstance(step, Call):
            latest[step.id] = len(steps)
            steps.append((step.name, parsed(step.arguments)))
        elif isinstance(step, Result):
            steps.append((latest[step.id], step.text))
        elif step != Text("", "system"):
            steps.append(step)
    return steps, heard.tools, heard.choice, heard.one_call, heard.limit, heard.schema


def intended(ask):
    heard = responses.hear(responses.request(ask))
    heard.objections.clear()  # Ids that repeat or are too long are what the translation has to mend.
    return meaning(heard)


def says(got, answer):
    assert (got.defects, got.ending, got.tokens) == ({}, answer.stop, answer.tokens)
    assert got.text == "".join(step.text for step in answer.steps if isinstance(step, Text))
    assert got.thought.replace("\n", "") == "".join(
        s.text for s in answer.steps if isinstance(s, Thought)
    ).replace("\n", "")
    assert [(c.id, c.name, parsed(c.arguments)) for c in got.calls] == [
        (c.id, c.name, parsed(c.arguments)) for c in answer.calls
    ]


@each_codec
@quick
@given(ask=conversations())
def test_a_conversation_keeps_its_meaning_there_and_back(codec, ask):
    there = codec.write_request(responses.request(ask)).body
    back = native.write_request(codec.read_request(there).request, Options()).request
    assert meaning(DIALECTS[codec].hear(there)) == meaning(responses.hear(back)) == intended(ask)


@each_codec
@quick
@given(ask=conversations())
def test_a_clients_conversation_keeps_its_meaning_on_every_upstream(codec, ask):
    pivot = codec.read_request(DIALECTS[codec].request(ask)).request
    for upstream, dialect in DIALECTS.items():
        assert meaning(dialect.hear(upstream.write_request(pivot).body)) == intended(ask)


@each_codec
@quick
@given(answer=answers())
def test_an_upstreams_reply_keeps_its_meaning_and_passes_lint(codec, answer):
    says(responses.read_whole(read(codec, DIALECTS[codec].events(answer, WITH_USAGE))), answer)
    reader = codec.StreamReader(codec.write_request(request()))
    reader.whole(dumps(DIALECTS[codec].whole(answer, {})))
    says(responses.read_whole(reader.response), answer)


@each_codec
@quick
@given(
    answer=answers(),
    dropped=st.sets(st.sampled_from([".delta", "item.added", "item.done", "created"]), max_size=2),
)
def test_a_client_gets_each_piece_once_whatever_the_upstream_leaves_out(codec, answer, dropped):
    events = [event for event in responses.events(answer, {}) if not event["type"].endswith(tuple(dropped))]
    stream = write(codec, events)
    says(DIALECTS[codec].read_stream(stream), answer)
    says(DIALECTS[codec].read_whole(codec.write_reply(responses.whole(answer, {}))), answer)
    says(responses.read_whole(read(codec, [frame.data for frame in sse.frames(stream)])), answer)


@each_codec
@quick
@given(answer=answers(), share=st.floats(0, 1))
def test_a_stream_cut_anywhere_fails_and_finishes_no_half_call(codec, answer, share):
    events = DIALECTS[codec].events(answer, WITH_USAGE)[:-2]
    response = read(codec, events[: int(share * len(events))])
    assert response["status"] == "failed"
    assert all(isinstance(parsed(call.arguments), dict) for call in responses.read_whole(response).calls)
    events = responses.events(answer, {})[:-1]
    assert DIALECTS[codec].read_stream(write(codec, events[: int(share * len(events))])).ending == "error"


@quick
@given(text=st.text() | words, ascii=st.booleans(), size=st.integers(1, 9))
def test_raw_input_is_unwrapped_as_it_arrives(text, ascii, size):
    wrapped, raw = json.dumps({"input": text}, ensure_ascii=ascii), RawInput()
    pieces = [raw.feed(wrapped[start : start + size]) for start in range(0, len(wrapped), size)]
    assert ("".join(pieces), raw.finish()) == (text, "")
    assert all(piece.encode() is not None for piece in pieces)  # No half of a surrogate pair.


names = st.sampled_from(["a", "b", "a__b", "a b", "é", "functions", "x" * 64, "y" + "x" * 64, "tool_search"])


@each_codec
@quick
@given(tools=st.lists(st.tuples(st.none() | names, names), min_size=1, max_size=6, unique=True))
def test_every_tool_has_a_name_of_its_own_and_its_call_is_restored(codec, tools):
    declared = [function(name, description=f"#{n}#") for n, (_, name) in enumerate(tools)]
    asked = request(
        tools=[
            namespace(space, tool) if space else tool
            for (space, _), tool in zip(tools, declared, strict=True)
        ]
    )
    heard = DIALECTS[codec].hear(codec.write_request(asked).body)
    assert heard.objections == {}
    flat = {tool.description: tool.name for tool in heard.tools}
    answer = Answer([Call(f"c{n}", flat[f"#{n}#"], "{}") for n in range(len(tools))])
    response = read(codec, DIALECTS[codec].events(answer, WITH_USAGE), asked)
    assert [(item.get("namespace"), item["name"]) for item in response["output"]] == tools


def damaged(value):
    """Copies of a JSON value, each with one place replaced by something of another type."""
    places = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, inner in places:
        for replacement in (None, 7, "x", [[]], {"x": {}}, *damaged(inner)):
            changed = copy.copy(value)
            changed[key] = replacement
            yield changed


RICH = Ask(
    [
        Text("a"),
        Image("data:image/png;base64,AAAA"),
        Text("b", "assistant"),
        Call("c", "read", "{}"),
        Result("c", "d"),
    ],
    system="s",
    tools=TOOLS[:1],
    choice="read",
    one_call=True,
    limit=99,
    schema={"type": "object"},
    think=True,
)
ANSWER = Answer([Thought("a"), Text("b"), Call("c", "read", '{"a":1}')])


@each_codec
def test_a_malformed_request_raises_only_untranslatable(codec):
    refused = 0
    for body in damaged(responses.request(RICH) | {"prompt_cache_options": {"mode": "implicit"}}):
        try:
            codec.write_request(body)
        except Untranslatable:
            refused += 1
    assert refused > 100
    for body in damaged(DIALECTS[codec].request(RICH)):
        with suppress(Untranslatable):
            pivot = codec.read_request(body).request
            native.write_request(pivot, Options())
            chat.write_request(pivot)


@each_codec
def test_a_malformed_reply_still_ends_exactly_once(codec):
    sent = codec.write_request(request())
    for events in damaged(DIALECTS[codec].events(ANSWER, WITH_USAGE)):
        reader = codec.StreamReader(sent)
        out = [event for each in events for event in reader.feed(dumps(each))] + reader.finish()
        assert [event for event in out if "response" in event][2:] == out[-1:]
    for events in damaged(responses.events(Answer(ANSWER.steps[2:]), {})):
        if all(isinstance(event, dict) for event in events):
            assert DIALECTS[codec].read_stream(write(codec, events)).ending != "cut"
