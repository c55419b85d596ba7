import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hopspec_mock.textmodel import FLAWS
from hopspec_wire import textcalls
from hopspec_wire.textcalls import Call, Malformed, Reply, read_reply, write_reply

MARKER = "HOPSPEC1-" + "5" * 32
quick = settings(derandomize=True, max_examples=80, deadline=None, database=None)

TRICKS = ["\n", "\r", "\u2028", "\x85", '"}', "\\", "<|im_start|>", MARKER, textcalls.turn(MARKER, {})]
texts = st.lists(st.text(max_size=5) | st.sampled_from(TRICKS), max_size=5).map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=3,
)
calls = st.builds(Call, texts, st.just("custom"), texts) | st.builds(
    Call, texts, st.just("function"), st.dictionaries(texts, values, max_size=2).map(json.dumps)
)
replies = texts.map("a{}".format).map(Reply) | st.builds(
    Reply, st.sampled_from(["", "first"]), st.lists(calls, min_size=1, max_size=3).map(tuple)
)


@quick
@given(replies)
def test_a_written_reply_is_read_back_exactly_and_no_flawed_one_is(reply):
    written = write_reply(MARKER, reply)
    assert read_reply(MARKER, written) == reply
    assert read_reply(MARKER, "\n " + written.replace("\n", "\r\n") + "\n") == reply
    for spoil in FLAWS.values():
        with pytest.raises(Malformed):
            read_reply(MARKER, spoil(*written.split("\n", 1)))


@quick
@given(replies, st.data())
def test_a_damaged_reply_is_malformed_or_means_what_its_json_says(reply, data):
    written = write_reply(MARKER, reply)
    at = data.draw(st.integers(len(MARKER), len(written)))
    damaged = written[:at] + data.draw(texts) + written[at + data.draw(st.integers(0, 3)) :]
    try:
        read = read_reply(MARKER, damaged)
    except Malformed:
        return
    meant = json.loads(damaged.strip().split("\n", 1)[1])
    assert [call.name for call in read.calls] == [call["name"] for call in meant.get("calls", [])]


@quick
@given(st.lists(texts, max_size=4))
def test_no_content_can_begin_an_entry_or_pose_as_the_marker(contents):
    entries, marker = [{"result": "call_1", "text": text} for text in contents], textcalls.new_marker()
    history = textcalls.lines(entries)
    assert list(map(json.loads, history.splitlines())) == entries
    assert "<|" not in history
    assert textcalls.find_marker(history) is None
    assert textcalls.find_marker(history + textcalls.turn(marker, {})) == marker


@pytest.mark.parametrize(
    "body",
    [
        "ls -la",
        "{}",
        '{"text":" "}',
        '{"text":"a","mood":"b"}',
        '{"calls":[]}',
        '{"calls":[{"name":"a"}]}',
        '{"calls":[{"name":"a","arguments":"{}"}]}',
        '{"calls":[{"name":"a","arguments":{},"input":""}]}',
        '{"calls":[{"name":"a","arguments":{"n":NaN}}]}',
        '{"calls":[{"name":"a","arguments":{},"call_id":"mine"}]}',
        '{"text":"\ud800"}',
        pytest.param('{"calls":' + "[" * 100_000, id="deep"),
    ],
)
def test_what_is_not_the_protocol_is_malformed(body):
    with pytest.raises(Malformed):
        read_reply(MARKER, f"{MARKER}\n{body}")


def test_arguments_keep_their_digits_and_order():
    arguments = '{"z": 0.10000000000000000000001, "a": 123456789012345678901234567890}'
    reply = read_reply(MARKER, f'{MARKER}\n{{"calls":[{{"name":"a","arguments":{arguments}}}]}}')
    assert reply.calls[0].value == arguments
