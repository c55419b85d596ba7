"""jsonschema's validators, corrected where Python reads a schema otherwise than its author does."""

import re
from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from typing import Any
from urllib.parse import urljoin

import regex
from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema_specifications import REGISTRY  # type: ignore[import-untyped]

from hopspec_wire.jsontext import Json, dumps, loads

_CODE_POINT = r"\\u\{(?P<code>[0-9a-fA-F]{1,6})\}"
_ESCAPE = re.compile(rf"{_CODE_POINT}|\\.", re.DOTALL)
_TOKEN = re.compile(r"\\.|\[\^\]|\[(?:\\.|[^\]\\])*\]|\$", re.DOTALL)
_IN_PYTHON = {"$": r"\Z", "[^]": r"[\s\S]"}  # Python's `$` also matches before a last line feed.


@lru_cache(maxsize=1024)
def pattern_of(expression: str) -> regex.Pattern[str]:
    """A schema's patterns are JavaScript's. `regex` has classes such as `\\p{L}`, which `re` lacks."""
    expression = _ESCAPE.sub(
        lambda found: rf"\U{found['code']:0>8}" if found["code"] else found[0], expression
    )
    return regex.compile(_TOKEN.sub(lambda found: _IN_PYTHON.get(found[0], found[0]), expression))


@lru_cache
def corrected(dialect: Any) -> Any:
    """The validator class for values. Leave out `$schema`, or a reference leads back to the stock class."""

    def additional(validator: Any, allowed: object, value: object, schema: Json) -> Any:
        patterns = schema.get("patternProperties")
        if patterns and isinstance(value, dict):
            matched = (name for name in value if any(pattern_of(each).search(name) for each in patterns))
            schema = {"properties": {*schema.get("properties", ()), *matched}}
        return dialect.VALIDATORS["additionalProperties"](validator, allowed, value, schema)

    keywords = {
        "additionalProperties": additional,
        "multipleOf": _multiple_of,
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
    }
    return validators.extend(dialect, keywords)  # type: ignore[no-untyped-call]


@lru_cache
def of_schemas(dialect: Any) -> Any:
    """The validator of a dialect's schemas.

    2020-12 looks each subschema up dynamically in seven vocabularies. Joined into one, they say the same
    many times faster.
    """
    meta = dialect.META_SCHEMA
    if dialect is not Draft202012Validator:
        return dialect(meta)
    parts = [meta, *(REGISTRY.contents(urljoin(meta["$id"], each["$ref"])) for each in meta["allOf"])]
    joined = {
        table: {name: rule for part in parts for name, rule in part.get(table, {}).items()}
        for table in ("properties", "$defs")
    }
    text = dumps(joined | {"type": meta["type"]}).replace(b'"$dynamicRef":"#meta"', b'"$ref":"#"')
    return dialect(loads(re.sub(rb'"meta/\w+#', b'"#', text)))


def _pattern(validator: Any, expression: str, value: object, schema: Json) -> Iterator[ValidationError]:
    if isinstance(value, str) and not pattern_of(expression).search(value):
        yield ValidationError(f"{value!r} does not match {expression!r}")


def _pattern_properties(
    validator: Any, patterns: Json, value: object, schema: Json
) -> Iterator[ValidationError]:
    if isinstance(value, dict):
        for expression, rule in patterns.items():
            for name in filter(pattern_of(expression).search, value):
                yield from validator.descend(value[name], rule, path=name)


def _multiple_of(validator: Any, step: float, value: object, schema: Json) -> Iterator[ValidationError]:
    """In decimal, as it was written: in binary, 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError(f"{value!r} is not a multiple of {step}")
