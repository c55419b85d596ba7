"""Words for JSON values, and the test of a field's type. `true` is not an integer, and neither is `1.0`."""

from itertools import chain
from typing import Any

from hopspec.text import one_line
from hopspec_wire.jsontext import Json

Kinds = tuple[type, ...]
NULL = type(None)
_NAMES = {
    str: "a string",
    int: "an integer",
    float: "a float",
    bool: "a boolean",
    list: "a list",
    dict: "an object",
    NULL: "null",
}


def fault(owner: Json, field: str, *kinds: type) -> str:
    """What is wrong with a field, as the end of a sentence. Empty if nothing is."""
    value = owner.get(field)
    if type(value) in kinds:
        return ""
    return f"is {kind_of(value)}, not {_NAMES[kinds[0]]}" if field in owner else "is missing"


def kind_of(value: object) -> str:
    return _NAMES[type(value)]


def string(owner: Json, field: str) -> str:
    """The field if it is a string, else the empty string."""
    value = owner.get(field)
    return value if isinstance(value, str) else ""


def objects(owner: Json, field: str) -> list[Json]:
    """The objects in a field that should be a list of them."""
    value = owner.get(field)
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def is_deeper(value: object, limit: int) -> bool:
    """Whether lists and objects are nested more than `limit` deep, `value` itself included."""
    level: list[Any] = [value]
    for _ in range(limit + 1):
        holders = [
            each.values() if type(each) is dict else each for each in level if type(each) in (dict, list)
        ]
        if not holders:
            return False
        level = list(chain.from_iterable(holders))
    return True


def quoted(value: object) -> str:
    if isinstance(value, str):
        return f'"{one_line(value, 80)}"'
    return str(value) if type(value) is int and abs(value) < 10**20 else kind_of(value)
