import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hopspec_gateway.body import Body
from hopspec_gateway.errors import Refusal

NAMES = st.sampled_from(["a", "b", "model", 'q"', "é", "\ud83d"])
VALUES = st.recursive(
    st.none() | st.integers() | st.text('a"\\},:é\ud83d', max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=2),
    max_leaves=4,
)


@pytest.mark.parametrize(
    "template",
    [
        b'{"model":%b}',
        b' {\r\n\t"n" : 9007199254740993 , "f":1.0e0,"model"\n:\n%b , "z":{"model":"inner"} } \n',
        b'{"input":"\\"model\\":\\"x\\"","model":%b,"huge":1e999}',
        b'{"input":"cut \\ud83d \xc3\xa9","model":%b}',
        b'{"mod\\u0065l":%b}',
        b'{"x":1,"model":%b,"x":12}',
        b'{"x":12,"model":%b,"x":1}',
    ],
)
def test_only_the_model_value_changes(template):
    body = Body(template % b'"al\\u0069as"')
    assert body.text("model") == "alias"
    assert body.edited({"model": b'"real"'}) == template % b'"real"'


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.dictionaries(NAMES, VALUES),
    st.dictionaries(NAMES, st.none() | st.integers()),
    st.sampled_from([None, 1, "\t"]),
)
def test_edits_agree_with_a_dict(request_, changes, indent):
    encoded = {name: None if value is None else b"%d" % value for name, value in changes.items()}
    body = Body(json.dumps(request_, indent=indent).encode()) if indent else Body.of(request_)
    edited = body.edited(encoded)
    expected = [
        (name, value) for name, value in (request_ | changes).items() if changes.get(name, 0) is not None
    ]
    assert json.loads(edited, object_pairs_hook=list) == json.loads(
        json.dumps(dict(expected)), object_pairs_hook=list
    )


@pytest.mark.parametrize(
    ("raw", "code"),
    [
        (b'{"model":"a","model":"a"}', "duplicate_field"),
        (b'{"model":"a","mod\\u0065l":"b"}', "duplicate_field"),
        (b'{"model":"a","MODEL":"b"}', "duplicate_field"),
        (b'{"model":"a","Previous_Response_Id":"b"}', "duplicate_field"),
        (b'{"model":"a","x":"\\ud83d","model":"b"}', "duplicate_field"),
        (b"", "invalid_json"),
        (b"[]", "invalid_json"),
        (b'{"model":"a"} x', "invalid_json"),
        (b'{"model":"a",}', "invalid_json"),
        (b'{"model":"a","x":NaN}', "invalid_json"),
        (b'{"model":"a","x":"\xff"}', "invalid_json"),
        pytest.param(b'{"x":' + b"[" * 200_000 + b"]" * 200_000 + b"}", "invalid_json", id="deep"),
    ],
)
def test_refusals(raw, code):
    with pytest.raises(Refusal) as caught:
        Body(raw)
    assert (caught.value.status, caught.value.code) == (400, code)


def test_a_long_body_is_checked_for_utf_8_throughout():
    text = "世界".encode() * 30_000
    assert Body(b'{"x":"%b"}' % text).text("x") == "世界" * 30_000
    with pytest.raises(Refusal):
        Body(b'{"x":"%b"}' % text[:-1])
