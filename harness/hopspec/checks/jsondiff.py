"""An exact JSON diff. `==` on parsed JSON takes `true` for `1`, rounds numbers and hides duplicate keys."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from decimal import Decimal
from difflib import SequenceMatcher
from typing import Any, Literal, NamedTuple

from hopspec.text import around, first_difference, one_line

Kind = Literal["missing", "added", "changed", "type", "order", "moved", "duplicate", "spelling"]
_DATA = frozenset(
    {"parameters", "schema", "input_schema", "output_schema", "metadata", "client_metadata", "arguments"}
)


class _Absent:
    def __repr__(self) -> str:
        return "(absent)"


ABSENT: Any = _Absent()


class Entry(NamedTuple):
    """A step into a list. `kind` is the entry's `type`, which names it across requests."""

    position: int
    kind: str


Path = tuple[str | Entry, ...]


class _Repeating(dict[str, Any]):
    """An object in which a key came more than once."""

    repeated: list[str]


class Difference(NamedTuple):
    kind: Kind
    path: Path
    expected: Any
    actual: Any

    @property
    def keys(self) -> list[str]:
        return [step for step in self.path if isinstance(step, str)]

    @property
    def key(self) -> str:
        """The last step if it is a key, else empty."""
        return self.path[-1] if self.path and isinstance(self.path[-1], str) else ""

    @property
    def is_data(self) -> bool:
        """Whether it lies in a schema or a user's own values, where no key or null is the protocol's."""
        return not _DATA.isdisjoint(self.keys[:-1] if self.key else self.keys)

    @property
    def where(self) -> str:
        return "$" + "".join(f".{s}" if isinstance(s, str) else f"[{s.position}]" for s in self.path)

    def label(self, depth: int | None = None) -> str:
        """The path with types in place of positions, as in `input[reasoning].summary`."""
        steps = self.path[:depth]
        return one_line(
            "".join(f".{s}" if isinstance(s, str) else f"[{s.kind}]" for s in steps).lstrip("."), 80
        )

    def evidence(self) -> dict[str, str]:
        expected, actual = show(self.expected), show(self.actual)
        offset = first_difference(expected, actual)
        return {
            "where": one_line(self.where),
            "expected": around(expected, offset),
            "actual": around(actual, offset),
        }

    def sentence(self) -> str:
        name = f"`{self.label() or '$'}`"
        if self.kind == "type":
            return f"{name} changed from {_type_name(self.expected)} to {_type_name(self.actual)}"
        return {
            "missing": f"{name} was dropped",
            "added": f"{name} was added",
            "changed": f"{name} was changed",
            "order": f"the keys of {name} were reordered",
            "moved": f"the entries of {name} were reordered",
            "duplicate": f"{name} appears twice",
            "spelling": f"the number {name} was rewritten",
        }[self.kind]


def parse(text: bytes) -> Any:
    """JSON with nothing lost: fractions are `Decimal`. Raises ValueError."""
    try:
        return _decode(text.decode())
    except (RecursionError, ArithmeticError) as error:
        raise ValueError(str(error)) from None


def parse_object(text: bytes | None) -> dict[str, Any] | None:
    try:
        value = parse(text or b"")
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) == len(pairs):
        return found
    repeating = _Repeating(found)
    repeating.repeated = [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]
    return repeating


_decode = json.JSONDecoder(object_pairs_hook=_object, parse_float=Decimal, parse_constant=_refuse).decode


def show(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{show(key)}:{show(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(show, value)) + "]"
    return (
        str(value) if value is ABSENT or isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False)
    )


def differences(expected: Any, actual: Any, path: Path = ()) -> Iterator[Difference]:
    if isinstance(expected, dict) and isinstance(actual, dict):
        yield from _objects(expected, actual, path)
    elif isinstance(expected, list) and isinstance(actual, list):
        yield from _lists(expected, actual, path)
    elif type(expected) is type(actual) and expected == actual:
        return
    elif isinstance(expected, Decimal) and type(actual) in (int, Decimal):
        # A reader of doubles cannot tell 1.0 from 1, nor see digits past the seventeenth.
        same = float(expected) == float(Decimal(actual))
        yield Difference("spelling" if same else "changed", path, expected, actual)
    else:
        yield Difference("changed" if type(expected) is type(actual) else "type", path, expected, actual)


def _objects(expected: dict[str, Any], actual: dict[str, Any], path: Path) -> Iterator[Difference]:
    for key, value in expected.items():
        if key in actual:
            yield from differences(value, actual[key], (*path, key))
        else:
            yield Difference("missing", (*path, key), value, ABSENT)
    yield from (
        Difference("added", (*path, key), ABSENT, actual[key]) for key in actual if key not in expected
    )
    for key in getattr(actual, "repeated", ()):
        if key not in getattr(expected, "repeated", ()):
            yield Difference("duplicate", (*path, key), expected.get(key, ABSENT), actual[key])
    before, after = [key for key in expected if key in actual], [key for key in actual if key in expected]
    if before != after:
        yield Difference("order", path, before, after)


def _lists(expected: list[Any], actual: list[Any], path: Path) -> Iterator[Difference]:
    pairs: list[tuple[int | None, int | None]] = [(index, index) for index in range(len(expected))]
    if expected != actual:
        if len(expected) == len(actual) and Counter(map(_print, expected)) == Counter(map(_print, actual)):
            yield Difference("moved", path, expected, actual)
            return
        pairs = list(_align(expected, actual, range(len(expected)), range(len(actual)), [_print, _sort]))
    for left, right in pairs:
        if left is not None and right is not None:
            yield from differences(expected[left], actual[right], (*path, Entry(left, _kind(expected[left]))))
        elif left is not None:
            yield Difference("missing", (*path, Entry(left, _kind(expected[left]))), expected[left], ABSENT)
        elif right is not None:
            yield Difference("added", (*path, Entry(right, _kind(actual[right]))), ABSENT, actual[right])


def _align(
    expected: list[Any], actual: list[Any], left: range, right: range, keys: list[Callable[[Any], str]]
) -> Iterator[tuple[int | None, int | None]]:
    """Pair equal entries, then entries of one sort, so that one lost entry is one difference."""
    if not keys or not left or not right:
        common = min(len(left), len(right))
        yield from zip(left, right, strict=False)
        yield from ((index, None) for index in left[common:])
        yield from ((None, index) for index in right[common:])
        return
    matcher = SequenceMatcher(None, [keys[0](expected[i]) for i in left], [keys[0](actual[i]) for i in right])
    for tag, i, j, k, m in matcher.get_opcodes():
        yield from _align(expected, actual, left[i:j], right[k:m], [] if tag == "equal" else keys[1:])


def _print(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=float)


def _sort(value: Any) -> str:
    return str([value.get(key) for key in ("type", "role", "name")]) if isinstance(value, dict) else ""


def _kind(value: Any) -> str:
    kind = value.get("type", "message" if "role" in value else "") if isinstance(value, dict) else ""
    return kind if isinstance(kind, str) else ""


def _type_name(value: Any) -> str:
    names = {bool: "a boolean", int: "an integer", str: "a string", list: "a list", type(None): "null"}
    return "an object" if isinstance(value, dict) else names.get(type(value), "a fraction")
