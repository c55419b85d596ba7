import json

import pytest

from hopspec.checks.reply_bytes import check_body, check_frames, whole_frames
from hopspec.checks.reply_meaning import check_meaning
from hopspec.checks.said import Said
from hopspec_wire import items, sse
from hopspec_wire.events import stream_of

ONE, TWO = b'event: a\ndata: {"type":"a"}\n\n', b'event: b\ndata: {"type":"b"}\n\n'
CRLF = ONE.replace(b"\n", b"\r\n")
PING, FAILED = b'data: {"type":"keepalive"}\n\n', b'data: {"type":"response.failed"}\n\n'
SEARCH = {"type": "tool_search_call", "id": "tsc_1", "arguments": {"id": "a", "filter": None}}
OUTPUT = [items.message("Hi.", id="msg_1"), items.function_call("f", id="fc_1", call_id="c1"), SEARCH]
RESPONSE = items.response("resp_1", "real", status="completed", output=OUTPUT, service_tier="flex")
RESPONSE |= {"usage": items.usage(9, 3, cached=4), "temperature": 1}
EVENTS = stream_of(RESPONSE)
NOTE = {"type": "response.note"}


@pytest.mark.parametrize(
    ("sent", "received", "whole"),
    [
        (ONE + TWO, b": hello\n\n" + ONE + PING + b"\n" + TWO + b": bye\n\n", True),
        (PING + ONE, PING + PING + ONE, True),
        (CRLF + CRLF, CRLF[:-1] + b": ping\n\n\n" + CRLF, True),
        (ONE + TWO, ONE + FAILED, False),
        (ONE + TWO[:12], ONE + FAILED, False),
        (ONE + TWO[:12], ONE + TWO[:12] + b"\n\n" + FAILED, False),
    ],
)
def test_keep_alives_and_a_closing_failure_are_no_change(sent, received, whole):
    assert check_frames(sent, received, whole=whole) is None


@pytest.mark.parametrize(
    ("sent", "received", "offset"),
    [
        (ONE + TWO, ONE, len(ONE)),
        (ONE + TWO, TWO + ONE, 7),
        (ONE, ONE + ONE, len(ONE)),
        (ONE, ONE + b"data: [DONE]\n\n", len(ONE)),
        (ONE, ONE + FAILED, len(ONE)),
        (ONE, ONE[:9] + b": ping\n" + ONE[9:], 9),
        (b": note\n\n" + ONE, ONE, 0),
        (CRLF, ONE, 8),
        (CRLF + CRLF, CRLF[:-1] + CRLF, len(CRLF) - 1),
    ],
)
def test_any_other_change_is_shown_at_its_byte(sent, received, offset):
    assert check_frames(sent, received, whole=True).where == f"byte {offset}"


def test_a_cut_stream_may_be_shorter_but_not_different():
    assert check_frames(ONE + TWO, TWO + FAILED, whole=False)
    assert check_body(b'{"a":1}', b'{"a"', whole=False) is None
    assert check_body(b'{"a":1}', b'{"a": 1}', whole=True).where == "byte 5"


@pytest.mark.parametrize("frame", [ONE, CRLF, ONE.replace(b"\n", b"\r")])
def test_whole_frames_end_at_the_last_blank_line(frame):
    assert whole_frames(frame * 2 + frame[:12]) == whole_frames(frame * 2) == frame * 2


def stream(events):
    return b"".join(map(sse.encode, events))


def broken(sent, got, renamed=None):
    found = check_meaning(Said.read(sent), Said.read(got), "/responses", {} if renamed is None else renamed)
    return sorted({violation.requirement for violation in found})


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('"model":"real"', '"model":"alias"', []),
        ('"temperature":1', '"temperature":1.0', []),
        (',"logprobs":[]', "", []),
        ('"error":null,', "", []),
        (',"cache_write_tokens":0', "", []),
        ('"name":"f"', '"name":"f","namespace":null', []),
        ('"name":"f"', '"name":"f","namespace":"f"', ["reply/items-kept"]),
        ('"text":"Hi."', '"text":"Hi"', ["reply/items-kept"]),
        ('"call_id":"c1"', '"call_id":""', ["reply/items-kept"]),
        (',"filter":null', "", ["reply/items-kept"]),
        ('"id":"a"', '"id":"b"', ["reply/items-kept"]),
        ('"cached_tokens":4', '"cached_tokens":0', ["reply/usage-kept"]),
        (',"service_tier":"flex"', "", ["reply/fields-kept"]),
        ('"tool_choice":"auto",', "", ["reply/extras-kept"]),
    ],
)
@pytest.mark.parametrize(
    "sent", [stream(EVENTS), json.dumps(RESPONSE, separators=(",", ":")).encode()], ids=["stream", "json"]
)
def test_a_change_to_the_response_is_weighed(sent, old, new, expected):
    assert old.encode() in sent
    assert broken(sent, sent.replace(old.encode(), new.encode())) == expected


def test_renamed_ids_are_remembered_for_the_next_request():
    renamed, sent = {}, stream(EVENTS)
    assert broken(sent, sent.replace(b"resp_1", b"resp_x").replace(b'"c1"', b'"cx"'), renamed) == []
    assert renamed == {"resp_x": "resp_1", "cx": "c1"}


def test_a_folded_stream_needs_the_streamed_items():
    hollow = RESPONSE | {"output": []}
    sent = stream([*EVENTS[:-1], EVENTS[-1] | {"response": hollow}])
    assert broken(sent, json.dumps(RESPONSE).encode()) == broken(sent, stream(EVENTS)) == []
    assert broken(sent, json.dumps(hollow).encode()) == ["reply/items-kept"]


def test_equal_events_may_be_renumbered():
    sent, got = (
        [*EVENTS[:2], *(NOTE | {"sequence_number": n} for n in numbers), *EVENTS[2:]]
        for numbers in ((2, 3), (3, 4))
    )
    assert broken(stream(sent), stream(got)) == []


@pytest.mark.parametrize(
    ("got", "expected"),
    [
        ([NOTE, *EVENTS], ["reply/extras-kept"]),
        ([{"type": "codex.note"}, *EVENTS], ["reply/events-kept"]),
        ([NOTE, NOTE, {"type": "codex.note"}, *EVENTS], ["reply/events-kept"]),
        ([{"type": "codex.note"}, *EVENTS[:-1], NOTE, EVENTS[-1]], ["reply/events-kept"]),
        ([{"type": "gateway.own"}, NOTE, {"type": "codex.note"}, *EVENTS], []),
    ],
)
def test_other_events_keep_their_number_and_place(got, expected):
    assert (
        broken(stream([NOTE, {"type": "codex.note"}, {"type": "keepalive"}, *EVENTS]), stream(got))
        == expected
    )


def test_deltas_may_be_cut_anew_but_keep_their_text_and_fields():
    def with_deltas(*deltas):
        return stream([*EVENTS[:4], *(EVENTS[4] | delta for delta in deltas), *EVENTS[5:]])

    sent = with_deltas({"delta": "H\ud83d", "mark": 1}, {"delta": "\ude00", "mark": 2})
    assert broken(sent, with_deltas({"delta": "H\U0001f600", "mark": 1})) == []
    assert broken(sent, with_deltas({"delta": "H\U0001f600"})) == ["reply/fields-kept"]
    assert broken(sent, with_deltas({"delta": "H", "mark": 1})) == ["reply/events-kept"]
