import contextlib
import copy
import json
import re
import sys

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hopspec.checks import stream
from hopspec.checks.stream import StreamCheck, check_response, check_stream
from hopspec.requirements import Requirement
from hopspec_wire import items
from tests.stream.cases import DAMAGED, DONE, FAILURE, FLAT_ERROR, LEGAL, data_only, until
from tests.stream.streams import (
    CALL,
    GONE,
    MESSAGE,
    REASONING,
    at,
    body,
    edit,
    everywhere,
    good,
    insert,
    paths,
    put,
    renumber,
)

CASES = [
    pytest.param(cause, events, id=name) for cause, named in DAMAGED.items() for name, events in named.items()
]
CUT_SHORT = {"reason": "max_output_tokens"}
REFUSAL = MESSAGE | {"content": [{"type": "refusal", "refusal": "No."}]}
THOUGHT = REASONING | {"summary": [], "content": [{"type": "reasoning_text", "text": "Hm."}]}
PATCH = items.custom_tool_call("apply_patch", "*** Begin Patch", id="ctc_1", call_id="call_2")
RESULT = items.tool_output(CALL, "ok", id="fco_1")
COMPACTION = items.compaction(id="cmp_1", encrypted_content="x")


def causes(violations):
    return [violation.cause for violation in violations]


def ended(events, status, **fields):
    return renumber([*events, edit(status, "response.output", [], good(status=status, **fields))[-1]])


def split_surrogates():
    events = good(items.message("😀", id="msg_1"))
    first = at(events, "output_text.delta")
    events[first : first + 1] = [events[first] | {"delta": half} for half in ("\ud83d", "\ude00")]
    return b"".join(
        b"event: %b\ndata: %b\n\n" % (e["type"].encode(), json.dumps(e).encode()) for e in renumber(events)
    )


OTHER_ANSWERS = {
    "a failure with an item open": ended(until("output_text.done"), "failed", error=FAILURE, usage=None),
    "an error, then a failure": ended([*until("output_text.done"), FLAT_ERROR], "failed", error=FAILURE),
    "incomplete with an item open": ended(
        until("output_item.done"), "incomplete", incomplete_details=CUT_SHORT
    ),
    "incomplete with items done": good(status="incomplete", incomplete_details=CUT_SHORT),
    "a refusal": good(REFUSAL),
    "reasoning text": good(THOUGHT, MESSAGE),
    "a custom call": good(PATCH),
    "a call and its output": good(CALL, RESULT),
    "compaction": good(COMPACTION),
    "an empty message": good(items.message("", id="msg_1")),
    "several parts": good(MESSAGE | {"content": MESSAGE["content"] * 3}),
    "an unknown part": good(MESSAGE | {"content": [*MESSAGE["content"], {"type": "hologram"}]}),
    "separators in the text": good(items.message("a\r\nb\u2028c\x85\n\ndata: d", id="msg_1")),
    "a surrogate pair split between deltas": split_surrogates(),
    "a warm-up with no items": ended(good()[:2], "completed", usage=items.usage(0, 0)),
}


@pytest.mark.parametrize(("cause", "events"), CASES)
def test_a_damaged_stream_shows_its_one_cause(cause, events):
    found = check_stream(body(events))
    assert causes(found) == [cause]
    assert found[0].message and 1 <= found[0].line <= len(body(events).splitlines()) + 1
    assert found[0].actual
    if any(effect.verdict == "breaks" for effect in found[0].clients.values()):
        assert found[0].level == "MUST"


@pytest.mark.parametrize("name", LEGAL | OTHER_ANSWERS)
def test_a_legal_stream_is_not_accused(name):
    assert check_stream(body((LEGAL | OTHER_ANSWERS)[name])) == []


def test_every_requirement_can_be_broken():
    declared = {value.id for value in vars(stream).values() if isinstance(value, Requirement)}
    elsewhere = {stream.IS_JSON.id, stream.ENDING_EXPLAINED.id}
    assert declared - {cause.partition(":")[0] for cause in DAMAGED} == elsewhere


@pytest.mark.parametrize(
    ("status", "cause"), [("failed", "error.code"), ("incomplete", "incomplete_details.reason")]
)
def test_a_bad_ending_says_why(status, cause):
    assert causes(check_stream(body(good(status=status)))) == [f"response/ending-explained:{cause}"]


def test_a_failure_that_a_gateway_wrote_under_its_own_id_is_only_a_warning():
    [found] = check_stream(body(ended(until("output_text.done"), "failed", id="resp_9", error=FAILURE)))
    assert (found.cause, found.level) == ("response/fields:id", "SHOULD")


def test_independent_faults_are_all_reported_in_order():
    events = edit(
        "completed", "response.usage.total_tokens", events=insert("output_text.delta", b"data: {\n\n")
    )
    found = check_stream(body(edit("created", "response.model", events=events)))
    assert causes(found) == ["response/fields:model", "stream/json-data", "usage/counts:total_tokens"]


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_the_line_is_that_of_the_faulty_data(line_end):
    whole = body(edit("output_item.done#1", "item.phase", "last")).replace(b"\n", line_end)
    [found] = check_stream(whole)
    assert b'"phase":"last"' in whole.splitlines()[found.line - 1]
    assert '"phase":"last"' in found.actual


@pytest.mark.parametrize("field", ["sequence_number", "item_id", "output_index", "content_index", "logprobs"])
def test_a_fault_late_in_a_run_of_deltas_is_seen(field):
    assert check_stream(body(edit("output_text.delta#1", field, False)))


def test_an_unfinished_stream_is_legal_wherever_it_stops():
    whole = body([*good(), DONE])
    assert [size for size in range(0, len(whole), 23) if check_stream(whole[:size], finished=False)] == []


def test_an_unfinished_stream_is_still_judged():
    assert causes(check_stream(data_only(good()[:5]), finished=False)) == ["stream/event-line"]


def test_codex_may_exclude_numbers_of_deltas_and_tools():
    events = everywhere("tools")
    for event in events:
        if event["type"].endswith(".delta"):
            del event["sequence_number"]
    assert check_stream(body(events), excluded=True) == []
    assert causes(check_stream(body(events))) == ["response/fields:tools", "stream/sequence-number"]
    assert causes(check_stream(body(everywhere("sequence_number")), excluded=True)) == [
        "stream/sequence-number"
    ]


def test_the_split_of_the_bytes_makes_no_difference():
    size = 13
    for events in [*LEGAL.values(), *(events for named in DAMAGED.values() for events in named.values())]:
        whole, check = body(events), StreamCheck()
        for start in range(0, len(whole), size):
            check.feed(whole[start : start + size])
        assert [(v.cause, v.line) for v in check.finish()] == [(v.cause, v.line) for v in check_stream(whole)]


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        ("glow", 1, None),
        ("status", "in_progress", None),
        ("id", GONE, "response/id:id"),
        ("output", None, "response/json-object:output"),
        ("model", GONE, "response/fields:model"),
        ("error", FAILURE, "response/status"),
        ("output.2.arguments", {}, "response/item-usable:function_call.arguments"),
        ("output.0", CALL | {"id": "fc_2"}, "response/ids-unique:call_id"),
        ("usage", None, "usage/reported"),
        ("usage.total_tokens", True, "usage/counts:total_tokens"),
    ],
)
def test_a_whole_response_has_the_same_rules_and_spares_codex(path, value, cause):
    response = good()[-1]["response"]
    put(response, path, value)
    found = check_response(json.dumps(response).encode())
    assert causes(found) == ([cause] if cause else [])
    assert all(violation.clients["codex"].verdict == "works" for violation in found)


@pytest.mark.parametrize(
    "reply", [body(good()), b"", b"[]", b'{"choices":[]}', b'{"error":{}}', b"[" * 100_000]
)
def test_what_is_no_response_is_one_violation(reply):
    assert causes(check_response(reply)) == ["response/json-object"]


def test_nesting_at_the_limit_of_the_parser_crashes_nothing():
    events = good(MESSAGE | {"deep": "here"}, MESSAGE | {"deep": "here"})
    for depth in range(sys.getrecursionlimit() - 80, sys.getrecursionlimit()):
        deep = b"[" * depth + b"]" * depth
        assert check_stream(body(events).replace(b'"here"', deep))
        assert check_response(json.dumps(events[-1]["response"]).encode().replace(b'"here"', deep))


PLACES = [(n, path) for n, event in enumerate(good()) for path in paths(event)]
VALUES = st.sampled_from(
    [
        GONE,
        None,
        True,
        -1,
        0,
        1,
        10**400,
        1.5,
        1e308,
        "",
        "x",
        "\ud800",
        [],
        [None],
        [[]],
        [{}],
        {},
        {"type": []},
    ]
    + [event["type"] for event in good()]
    + [MESSAGE, CALL, REASONING, "message", "function_call", "reasoning", "error", "response.failed"]
)
EDITS = st.lists(st.tuples(st.sampled_from(PLACES), VALUES), max_size=12)
MOVES = st.lists(st.tuples(st.integers(0, 21), st.integers(0, 21)), max_size=4)
SPLICES = st.lists(
    st.tuples(
        st.integers(0, 6000), st.sampled_from([b"\n", b"\r", b"\n\n", b"\xff", b'"', b"\nid: 1\n", DONE])
    ),
    max_size=3,
)


def mangle(edits, moves, splices):
    events = good()
    for (n, path), value in edits:
        with contextlib.suppress(LookupError, TypeError):
            put(events[n], path, value if value is GONE else copy.deepcopy(value))
    response = json.dumps(events[-1].get("response")).encode()
    for source, target in moves:
        events[target] = events[source]
    whole = b"".join(b"data: %b\n\n" % json.dumps(event).encode() for event in events)
    for offset, extra in splices:
        whole = whole[:offset] + extra + whole[offset:]
    return whole, response


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(EDITS, MOVES, SPLICES)
def test_no_input_crashes_the_checks_or_gets_into_a_cause(edits, moves, splices):
    whole, response = mangle(edits, moves, splices)
    found = check_stream(whole) + check_response(response)
    assert all(re.fullmatch(r"[a-z_.-]*", violation.detail) and violation.message for violation in found)
    msgspec.json.encode(found)
