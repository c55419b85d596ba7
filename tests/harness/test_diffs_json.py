import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hopspec.checks.jsondiff import differences, parse, parse_object

VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=2), inner, max_size=4),
    max_leaves=12,
)


def found(before, after):
    return [(d.kind, d.where) for d in differences(parse(before.encode()), parse(after.encode()))]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ('{"a": "\\u00e9\\/", "b": 1e2}', '{"a":"é/","b":100.0}', []),
        ("[1]", "[true]", [("type", "$[0]")]),
        ('{"a":0}', '{"a":false}', [("type", "$.a")]),
        ('{"a":100}', '{"a":100.0}', [("type", "$.a")]),
        ('{"a":1.0}', '{"a":1}', [("spelling", "$.a")]),
        ('{"a":0.10000000000000000001}', '{"a":0.1}', [("spelling", "$.a")]),
        ('{"a":0.30000000000000004}', '{"a":0.3}', [("changed", "$.a")]),
        ("[9007199254740993]", "[9007199254740992]", [("changed", "$[0]")]),
        ("[1.5]", '["1.5"]', [("type", "$[0]")]),
        ('{"a":null}', "{}", [("missing", "$.a")]),
        ("{}", '{"a":null}', [("added", "$.a")]),
        ('{"a":{}}', '{"a":[]}', [("type", "$.a")]),
        ('{"a":1,"b":2}', '{"b":2,"a":1}', [("order", "$")]),
        ('{"a":1}', '{"a":2,"a":1}', [("duplicate", "$.a")]),
        ('{"a":2,"a":1}', '{"a":2,"a":1}', []),
        ("[1,2,3]", "[3,1,2]", [("moved", "$")]),
        ("[1,2,3,4]", "[1,3,4]", [("missing", "$[1]")]),
        ("[1,1,1]", "[1,1]", [("missing", "$[2]")]),
        (
            '[{"type":"a"},{"type":"b","x":1},{"type":"c"}]',
            '[{"type":"b","x":2},{"type":"c"}]',
            [("missing", "$[0]"), ("changed", "$[1].x")],
        ),
    ],
)
def test_each_change_is_one_difference(before, after, expected):
    assert found(before, after) == expected


@settings(derandomize=True, max_examples=60, deadline=None)
@given(VALUES, VALUES)
def test_values_differ_exactly_when_their_text_does(one, other):
    assert found(json.dumps(one), json.dumps(one, indent=1, ensure_ascii=False)) == []
    before, after = (json.dumps(value).replace("-0.0", "0.0") for value in (one, other))
    assert bool(found(before, after)) == (before != after)


@pytest.mark.parametrize(
    "text", [b"", b"[]", b'{"a":NaN}', b'{"a":"\xff"}', b'{"a":' + b"[" * 10**5, b"{}{}"]
)
def test_what_is_no_json_object_is_not_parsed(text):
    assert parse_object(text) is None


def test_a_difference_names_the_item_and_shows_the_place():
    before, after = ({"input": [{"role": "user", "content": "x" * 500 + end}]} for end in ("a\x1b", "b"))
    (difference,) = differences(before, after)
    assert difference.sentence() == "`input[message].content` was changed"
    evidence = difference.evidence()
    assert evidence["where"] == "$.input[0].content"
    assert evidence["expected"].endswith('xa\\u001b"')
    assert evidence["actual"].endswith('xb"')
    assert len(evidence["actual"]) < 110
