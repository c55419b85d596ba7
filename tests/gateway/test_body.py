import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hopspec_gateway.body import Body
from hopspec_gateway.bounds import MAX_DEPTH, MAX_VALUES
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


@pytest.mark.parametrize(
    ("template", "levels"),
    [
        (b'{"x":%b}', 1),
        (b'{"x":%b,"x":1}', 1),
        (b'{"input":[{"content":%b}]}', 3),
        (b'{"input":[{"a":"\\ud83d"},"]]]\\"]]",%b]}', 2),
        (b'{"input":[{"content":["%b",%%b]}]}' % (b"[" * 999), 4),
        (b'{"pad":"%b","x":%%b}' % (b"[" * 2 * MAX_VALUES), 1),
    ],
    ids=range(6),
)
def test_the_nesting_limit_is_exact(template, levels):
    room = MAX_DEPTH - levels
    Body(template % (b"[" * room + b"]" * room))
    with pytest.raises(Refusal, match=f"more than {MAX_DEPTH} levels"):
        Body(template % (b"[" * (room + 1) + b"]" * (room + 1)))


def test_a_flood_of_values_is_refused_unparsed():
    with pytest.raises(Refusal, match="values"):
        Body(b'{"x":[%b[]]}' % (b"[]," * MAX_VALUES))


PIECES = [b"", b" ", *rb"""" \ , { } [ ] : 1 \ud83d "model":"b", "x":1,""".split(), b"\xff"]


@pytest.mark.parametrize("padding", [1, 140_000])
@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 70), st.integers(0, 2), st.sampled_from(PIECES)), max_size=3))
def test_a_damaged_body_is_refused_or_spliced_as_a_plain_parser_reads_it(padding, damage):
    raw = b'{"x":12,"input":[{"~":0,"model":"\\"model\\":"}],"model":"a","y":{"z":[1,2]}}'
    for at, length, piece in damage:
        raw = raw[:at] + piece + raw[at + length :]
    raw = raw.replace(b"~", b"~" * padding)
    try:
        pairs = json.loads(raw.decode(), object_pairs_hook=tuple)
    except ValueError:
        pairs = None
    names = [name for name, _ in pairs] if isinstance(pairs, tuple) else None
    if names is None or names.count("model") > 1:
        with pytest.raises(Refusal):
            Body(raw)
    elif "model" in names:
        spliced = json.loads(Body(raw).edited({"model": b'"real"'}), object_pairs_hook=tuple)
        assert spliced == tuple((name, "real" if name == "model" else value) for name, value in pairs)


@pytest.mark.parametrize(
    "template",
    [
        b'{"input": [{"a": "%b"}], "model": %b, "tools": [{}]}',
        b'{"input":[{"a":"%b","b":[],"model":"inner"}],"model":%b}',
        b'{"x":{"input":[{"a":"%b"}],"model":"inner"},"model":%b}',
        b'{"input":[{"a":"%b"}] ,"model":%b,"tools":[{}]}',
    ],
)
def test_a_wrong_guess_at_where_a_long_input_ends_does_no_harm(template):
    padding = b"x" * 140_000
    body = Body(template % (padding, b'"alias"'))
    assert body.edited({"model": b'"real"'}) == template % (padding, b'"real"')
    assert list(body.spans) == list(body.json())
