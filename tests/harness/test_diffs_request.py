import json

import pytest

from hopspec.checks.jsondiff import parse
from hopspec.checks.request import request_faults

HELLO = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Hi."}]}
CALL = {"type": "function_call", "id": "fc_1", "status": "completed", "call_id": "c1", "arguments": ""}
RESULT = {"type": "function_call_output", "call_id": "c1", "output": ""}
THOUGHT = {"type": "reasoning", "summary": [], "content": None, "encrypted_content": "g1"}
SEARCHED = {"type": "web_search_call", "id": "ws_1", "status": "completed"}
RENAMED = {"wrapped": "own"}


def broken(sent, received, **options):
    sent, received = (parse(json.dumps(body).encode()) for body in (sent, received))
    return [rule.id for _, rule in request_faults(sent, received, renamed=RENAMED, **options)]


def having(*items):
    return {"input": list(items)}


def less(item, *names):
    return {key: value for key, value in item.items() if key not in names}


def schema(**properties):
    return {"tools": [{"type": "function", "parameters": {"properties": properties}}]}


@pytest.mark.parametrize(
    ("sent", "received", "expected"),
    [
        ({"model": "m", "a": 1, "b": 2}, {"a": 1, "b": 2, "model": "m"}, []),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, ["transparent/request-unchanged"]),
        ({}, {"store": None}, ["transparent/request-unchanged"]),
        ({"temperature": 1.0}, {"temperature": 1}, ["request/form-kept"]),
        ({"input": "Hi."}, having(HELLO), ["request/items-kept"]),
        ({"stream": False}, {"stream": True}, ["request/fields-kept"]),
        (having(CALL), having(less(CALL, "id")), ["request/items-kept"]),
        (having(HELLO, {"type": "compaction_trigger"}), having(HELLO), ["compaction/trigger-kept"]),
        ({"prompt_cache_key": "k"}, {}, ["request/cache-hint-kept"]),
    ],
)
def test_a_transparent_gateway_changes_only_the_model(sent, received, expected):
    assert broken(sent, received, transparent=True) == expected


@pytest.mark.parametrize(
    ("sent", "received"),
    [
        ({"input": "Hi."}, having(HELLO)),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        ({"temperature": 1}, {"temperature": 1.0}),
        ({}, {"stream": True, "stream_options": {"include_obfuscation": False}}),
        ({}, {"prompt_cache_key": "derived"}),
        ({"include": ["a", "b"]}, {"include": ["b", "a"]}),
        ({"instructions": "cut \ud83d"}, {"instructions": "cut \ufffd"}),
        (having(CALL), having(less(CALL, "id", "status"))),
        (having(THOUGHT), having(less(THOUGHT, "content"))),
        (having(CALL, RESULT), having(CALL | {"call_id": "x"}, RESULT | {"call_id": "x"})),
        (having(THOUGHT | {"encrypted_content": "wrapped"}), having(THOUGHT | {"encrypted_content": "own"})),
        (having(SEARCHED | {"id": "wrapped"}), having(SEARCHED | {"id": "wrapped"})),
        ({"previous_response_id": "wrapped"}, {"previous_response_id": "own"}),
        ({"previous_response_id": "r"} | having(RESULT), having(HELLO, CALL, RESULT)),
    ],
)
def test_a_semantic_gateway_may_respell(sent, received):
    assert broken(sent, received, transparent=False) == []


@pytest.mark.parametrize(
    ("sent", "received", "expected"),
    [
        ({"user": None}, {}, "request/form-kept"),
        ({"tools": []}, {}, "request/form-kept"),
        ({}, {"truncation": "disabled"}, "request/form-kept"),
        ({"metadata": {}}, {"metadata": {"via": "gateway"}}, "request/form-kept"),
        ({"include": []}, {"include": ["reasoning.encrypted_content"]}, "request/form-kept"),
        (schema(a={}, b={}), schema(b={}, a={}), "request/form-kept"),
        ({}, {"truncation": "auto"}, "request/nothing-injected"),
        ({"reasoning": {}}, {"reasoning": {"effort": "low"}}, "request/nothing-injected"),
        ({"temperature": 0}, {}, "request/fields-kept"),
        ({"temperature": 1}, {"temperature": True}, "request/fields-kept"),
        ({"max_output_tokens": 16}, {"max_output_tokens": 16.0}, "request/fields-kept"),
        ({"stream": True, "stream_options": {"a": 1}}, {"stream": True}, "request/fields-kept"),
        (schema(a={"default": None}), schema(a={}), "request/tools-kept"),
        (schema(id={}), schema(), "request/tools-kept"),
        (schema(a={}), schema(a={"additionalProperties": False}), "request/tools-kept"),
        (having(RESULT), having(less(RESULT, "output")), "request/items-kept"),
        (having(THOUGHT), having(less(THOUGHT, "summary")), "request/items-kept"),
        (having(SEARCHED), having(less(SEARCHED, "id")), "request/items-kept"),
        (having(RESULT), having(RESULT | {"call_id": "x"}), "request/items-kept"),
        (having(CALL, RESULT), having(CALL | {"call_id": "x"}, RESULT), "request/items-kept"),
        (having(HELLO), having(HELLO | {"role": "system"}, HELLO), "request/items-kept"),
        (having(HELLO, THOUGHT), having(HELLO), "request/ciphertext-kept"),
        ({"previous_response_id": "r"} | having(HELLO), having(HELLO), "request/fields-kept"),
        ({"previous_response_id": "wrapped"}, {"previous_response_id": "wrapped"}, "request/ids-restored"),
        (having(CALL), having(CALL | {"id": "x" * 65}), "request/ids-restored"),
    ],
)
def test_a_semantic_gateway_loses_no_meaning(sent, received, expected):
    assert broken(sent, received, transparent=False) == [expected]


def test_only_a_route_that_streams_may_be_asked_to():
    assert broken({}, {"stream": True}, transparent=False, streams=False) == ["request/nothing-injected"]


def test_trimmed_history_is_reported_as_dropped_items_alone():
    steps = [item | {"call_id": f"c{n}"} for n in range(4) for item in (CALL, RESULT | {"output": str(n)})]
    sent, received = having(HELLO, *steps), having(*steps[4:])
    faults = request_faults(sent, received, transparent=False, renamed={})
    assert [(found.kind, found.where) for found, _ in faults] == [
        ("missing", f"$.input[{n}]") for n in range(5)
    ]
