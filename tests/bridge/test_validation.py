import itertools

import pytest
from jsonschema import Draft202012Validator
from jsonschema_specifications import REGISTRY
from lark import Lark, UnexpectedInput

from hopspec_wire import schemas
from hopspec_wire.catalog import Tool
from hopspec_wire.grammar import Grammar
from hopspec_wire.validation import Invalid, check_call, check_declaration

LETTER_KEYS = {"patternProperties": {r"^\p{L}$": {"const": 1}}, "additionalProperties": False}
DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def function(parameters):
    return Tool("function", "run", "box", {"parameters": parameters}, "tools[0]")


def custom(definition, syntax="lark"):
    format = {"type": "grammar", "syntax": syntax, "definition": definition}
    return Tool("custom", "run", "box", {"format": format}, "tools[0]")


def holding(schema, **more):
    return function({"type": "object", "properties": {"a": schema}, **more})


@pytest.mark.parametrize(
    ("tool", "good", "bad", "field"),
    [
        (holding({"type": "integer"}), '{"a":1}', '{"a":true}', "arguments.a"),
        (holding({"items": {"type": "string"}}), '{"a":["x"]}', '{"a":["x",2]}', "arguments.a[1]"),
        (holding({}, required=["a"]), '{"a":null}', "{}", "arguments"),
        (holding({"pattern": r"^\p{L}+$"}), '{"a":"é"}', '{"a":"1"}', "arguments.a"),
        (holding({"type": "string", "format": "email"}), '{"a":"no"}', '{"a":1}', "arguments.a"),
        (
            holding({"$ref": "#/$defs/n"}, **{"$defs": {"n": {"const": 1}}}),
            '{"a":1}',
            '{"a":2}',
            "arguments.a",
        ),
        (
            holding({"items": [{"const": 1}]}, **{"$schema": DRAFT_7}),
            '{"a":[1]}',
            '{"a":[2]}',
            "arguments.a[0]",
        ),
        (holding({"const": {"$ref": "other.json"}}), '{"a":{"$ref":"other.json"}}', '{"a":1}', "arguments.a"),
        (function({"properties": {"$ref": {"const": 1}}}), '{"$ref":1}', '{"$ref":2}', "arguments['$ref']"),
        (holding({"multipleOf": 0.01}), '{"a":19.99}', '{"a":19.995}', "arguments.a"),
        (holding({"pattern": "^[a$]+\\$$"}), '{"a":"a$$"}', r'{"a":"a$$\n"}', "arguments.a"),
        (holding({"pattern": r"^[^][\u{1F600}]$"}), r'{"a":"\n😀"}', '{"a":"a1"}', "arguments.a"),
        (function(LETTER_KEYS), '{"é":1}', '{"é":2}', "arguments['é']"),
        (function(LETTER_KEYS), '{"é":1}', '{"1":1}', "arguments"),
        (
            holding({"$ref": "#"}, **{"$schema": DRAFT_7, "propertyNames": {"pattern": r"\p{L}"}}),
            '{"a":{"é":1}}',
            '{"a":{"1":1}}',
            "arguments.a",
        ),
        (function(None), "{}", "[]", "arguments"),
        (function(None), '{"a":1}', '{"a":1,"a":2}', "arguments"),
        (function(None), '{"a":1e9}', '{"a":NaN}', "arguments"),
        (function(None), '{"a":1e9}', '{"a":1e999}', "arguments"),
        (function(None), r'{"a":"\ud83d\ude00"}', r'{"a":"\ud83d"}', "arguments"),
        (custom("[a-z]+", "regex"), "abc", "abc\n", "input"),
        (custom('start: ("+" /.*/ LF)+\n%import common.LF'), "+a\n+\n", "+a\nb\n", "input"),
    ],
)
def test_a_value_is_held_to_its_declaration(tool, good, bad, field):
    check_call(tool, good)
    with pytest.raises(Invalid) as caught:
        check_call(tool, bad)
    assert (caught.value.tool, caught.value.field) == ("box.run", field)


@pytest.mark.parametrize(
    ("tool", "said"),
    [
        (function([]), "expected an object"),
        (holding({"type": "text"}), "parameters.properties.a.type"),
        (holding({"pattern": "("}), "missing \\)"),
        (holding({"$ref": "#/nowhere"}), "not in this schema"),
        (function({"$schema": "x://["}), "cannot be applied"),
        (function({"$schema": "urn:other"}), "unknown dialect"),
        (custom("(", "regex"), "format.definition"),
        (custom("x", "peg"), "format.syntax"),
        (custom(""), "format.definition"),
        (custom("start: missing"), "missing"),
        (custom('other: "a"'), "start"),
        (custom("start: NAME\n%import python.NAME"), "only `common`"),
    ],
)
def test_an_unusable_declaration_is_refused(tool, said):
    with pytest.raises(Invalid, match=said):
        check_declaration(tool)


@pytest.mark.parametrize("statement", ["%import words.WORD", "%import.words.WORD", "%import .common.WORD"])
def test_a_grammar_cannot_import_a_file(statement, tmp_path, monkeypatch):
    for name in ("words", "common"):
        (tmp_path / f"{name}.lark").write_text('WORD: "a"\n')
    monkeypatch.chdir(tmp_path)
    with pytest.raises(Invalid, match="only `common`"):
        check_declaration(custom(f"start: WORD\n{statement}"))


@pytest.mark.parametrize("keyword", ["$ref", "$dynamicRef"])
def test_a_schema_cannot_refer_to_a_file(keyword, tmp_path):
    (tmp_path / "schema.json").write_text("{}")
    with pytest.raises(Invalid, match="not in this schema"):
        check_declaration(holding({keyword: (tmp_path / "schema.json").as_uri()}))


def test_a_reference_hidden_in_data_is_not_followed_outside(tmp_path):
    (tmp_path / "schema.json").write_text("{}")
    tool = holding({"$ref": "#/default"}, default={"$ref": (tmp_path / "schema.json").as_uri()})
    with pytest.raises(Invalid, match="cannot be applied"):
        check_call(tool, '{"a":1}')


def test_a_schema_that_never_ends_is_an_error():
    with pytest.raises(Invalid, match="refers to itself"):
        check_call(function({"$ref": "#"}), "{}")


def test_a_mismatch_gives_its_line_and_a_long_value_is_cut():
    with pytest.raises(Invalid, match="line 3, at 'b'"):
        check_call(custom(r'start: ("a" "\n")+'), "a\na\nb")
    with pytest.raises(Invalid, match=r"^.{,400}is not of type 'integer'$"):
        check_call(holding({"type": "integer"}), '{"a":"%s"}' % ("x" * 10_000))


@pytest.mark.parametrize(
    "definition",
    [
        'start: "a" start "b" |',
        'start: x x "b"\nx: "a"? y\ny: " "*',
        'start: start start | "a" | /b+/',
        'start: ("a" | "ab")~1..2 "B"i\n%ignore " "',
        'start: list{"a"}? "b"?\nlist{x}: x ("b" x)*\n%import common.WS\n%ignore WS',
    ],
)
def test_the_recogniser_agrees_with_lark(definition):
    ours, theirs = Grammar(definition), Lark(definition, ambiguity="forest")

    def lark_accepts(text):
        try:
            theirs.parse(text)
        except UnexpectedInput:
            return False
        return True

    texts = ["".join(letters) for size in range(5) for letters in itertools.product("ab ", repeat=size)]
    accepted = [text for text in texts if ours.mismatch(text) is None]
    assert accepted and accepted == list(filter(lark_accepts, texts))


def test_a_fault_under_a_long_key_is_short():
    with pytest.raises(Invalid) as caught:
        check_call(function({"additionalProperties": {"const": 1}}), f'{{"{"k" * 100_000}":2}}')
    assert len(str(caught.value)) < 1000


def test_the_joined_metaschema_agrees_with_the_published_one():
    published, joined = (
        Draft202012Validator(Draft202012Validator.META_SCHEMA),
        schemas.of_schemas(Draft202012Validator),
    )
    keywords = {name for uri in REGISTRY if "2020-12" in uri for name in REGISTRY.contents(uri)["properties"]}
    assert len(keywords) > 50
    for keyword, value in itertools.product(
        keywords, [-1, "#!", ["a"], [{"type": 1}], {"type": 1}, {"a": {}}]
    ):
        assert joined.is_valid({"not": {keyword: value}}) == published.is_valid({"not": {keyword: value}})
