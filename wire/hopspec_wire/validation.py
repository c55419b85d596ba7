"""Checks a tool's declaration, and a call's value against it: JSON Schema, regex and Lark.

Nothing is fetched or read from disk for a declaration. Time is not limited here, so a server runs these
checks in a process that it can end.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import regex
from jsonschema import Draft202012Validator, validators
from jsonschema.exceptions import best_match
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from hopspec_wire import schemas
from hopspec_wire.catalog import Tool
from hopspec_wire.grammar import Grammar
from hopspec_wire.jsontext import Json, dumps, loads
from hopspec_wire.strictjson import strict_loads

MAX_REASON = 300
Check = Callable[[str], None]


class Invalid(ValueError):
    """`field` is a path in the declaration (`parameters.type`) or the call (`arguments.cmd`, `input`)."""

    def __init__(self, field: str, reason: str, tool: str = "") -> None:
        field, reason = _shortened(field), _shortened(reason)
        super().__init__(f"tool `{tool}`: {field}: {reason}")
        self.tool, self.field, self.reason = tool, field, reason


def _shortened(text: str) -> str:
    """Both ends are kept: a reason quotes the value first, and says what is wrong last."""
    half = MAX_REASON // 2
    return text if len(text) <= MAX_REASON else f"{text[:half]} ... {text[-half:]}"


def check_declaration(tool: Tool) -> None:
    """Raises Invalid if the tool's schema or grammar cannot be used."""
    _run(tool, None)


def check_call(tool: Tool, value: str) -> None:
    """Raises Invalid unless `value`, a call's `arguments` or `input`, fits the tool."""
    _run(tool, value)


def _run(tool: Tool, value: str | None) -> None:
    field = "parameters" if tool.kind == "function" else "format"
    try:
        check = _compile(field, dumps(tool.spec.get(field)))
        if value is not None:
            check(value)
    except Invalid as error:
        raise Invalid(error.field, error.reason, tool.key) from None
    except RecursionError:
        raise Invalid(field, "nested too deeply, or refers to itself without end", tool.key) from None


@lru_cache(maxsize=512)
def _compile(field: str, text: bytes) -> Check:
    declared = loads(text)
    if not isinstance(declared, dict | None):
        raise Invalid(field, "expected an object")
    with _blaming(field):
        return (_schema_check if field == "parameters" else _format_check)(declared or {})


def _schema_check(schema: Json) -> Check:
    dialect = _dialect(schema)
    if fault := next(schemas.of_schemas(dialect).iter_errors(schema), None):
        raise Invalid("parameters" + fault.json_path[1:], fault.message)
    root = Resource.from_contents(schema, DRAFT202012)
    _check_parts(root, Registry().resolver_with_root(root))
    # Without a registry of our own, jsonschema would fetch an unknown reference.
    rules = {keyword: value for keyword, value in schema.items() if keyword != "$schema"}
    validator = schemas.corrected(dialect)(rules, registry=Registry())

    def check(text: str) -> None:
        arguments = _arguments(text)
        with _blaming("parameters"):  # A reference can lead to data that was never checked as a schema.
            error = best_match(validator.iter_errors(arguments))
        if error:
            raise Invalid("arguments" + error.json_path[1:], error.message)

    return check


def _arguments(text: str) -> Json:
    try:
        arguments = strict_loads(text)
    except ValueError as error:
        raise Invalid("arguments", f"not JSON: {error}") from None
    if not isinstance(arguments, dict):
        raise Invalid("arguments", "expected a JSON object")
    return arguments


def _dialect(schema: Json) -> Any:
    if "$schema" not in schema:
        return Draft202012Validator
    known = isinstance(schema["$schema"], str) and validators.validator_for(schema, default=None)  # type: ignore[arg-type]
    if not known:
        raise Invalid("parameters.$schema", f"unknown dialect {schema['$schema']!r}")
    return known


def _check_parts(resource: Resource[Any], resolver: Any) -> None:
    """Only schemas are visited, so a property or a default may be named `$ref`."""
    schema = resource.contents if isinstance(resource.contents, dict) else {}
    for keyword in ("$ref", "$dynamicRef", "$recursiveRef"):
        if keyword in schema:
            try:
                resolver.lookup(schema[keyword])
            except (Unresolvable, ValueError, TypeError, AttributeError):
                raise Invalid("parameters", f"{keyword} {schema[keyword]!r} is not in this schema") from None
    for expression in (schema.get("pattern", ""), *schema.get("patternProperties", ())):
        schemas.pattern_of(expression)
    for part in resource.subresources():
        _check_parts(part, resolver.in_subresource(part))


def _format_check(format: Json) -> Check:
    kind, syntax, definition = format.get("type", "text"), format.get("syntax"), format.get("definition")
    if kind == "text":
        return lambda text: None
    if kind != "grammar":
        raise Invalid("format.type", "expected `text` or `grammar`")
    if syntax not in ("regex", "lark"):
        raise Invalid("format.syntax", "expected `regex` or `lark`")
    if not isinstance(definition, str) or not definition:
        raise Invalid("format.definition", "expected a grammar")
    with _blaming("format.definition"):
        return _regex_check(definition) if syntax == "regex" else _lark_check(definition)


def _regex_check(definition: str) -> Check:
    pattern = regex.compile(definition)

    def check(text: str) -> None:
        if not pattern.fullmatch(text):
            raise Invalid("input", f"does not match the regex {definition!r} as a whole")

    return check


def _lark_check(definition: str) -> Check:
    grammar = Grammar(definition)

    def check(text: str) -> None:
        offset = grammar.mismatch(text)
        if offset == len(text):
            raise Invalid("input", "ends before the grammar is satisfied")
        if offset is not None:
            line = text.count("\n", 0, offset) + 1
            raise Invalid("input", f"does not fit the grammar in line {line}, at {text[offset:][:40]!r}")

    return check


@contextmanager
def _blaming(field: str) -> Iterator[None]:
    """The libraries report a bad declaration with many types, AssertionError among them."""
    try:
        yield
    except (Invalid, RecursionError, MemoryError):
        raise
    except Exception as error:
        reason = " ".join(str(error).split()) or type(error).__name__
        raise Invalid(field, f"cannot be applied: {reason}") from None
