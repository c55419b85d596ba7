"""Makes a value that fits a JSON Schema, from what the prompt mentions where it can."""

import math
import re
from typing import Any
from urllib.parse import unquote

from hopspec_mock.simulator import sentences
from hopspec_wire.jsontext import Json

MAX_VALUES = 20_000
FULL_DEPTH = 4  # Below this, only what the schema demands is made, so that a recursive one ends.
_QUOTED = re.compile(r'"([^"\n]+)"|`([^`]+)`|(?<!\w)\'([^\'\n]+)\'(?!\w)')
_PROPER = re.compile(r"(?<=[a-z,] )[A-Z]\w*(?:-\w+)*")
_FORMATS = {
    "date": "2026-01-01",
    "date-time": "2026-01-01T00:00:00Z",
    "duration": "PT1S",
    "email": "someone@example.com",
    "hostname": "example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "time": "00:00:00Z",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}
_IMPLIED = {"properties": "object", "required": "object", "items": "array", "minimum": "number"}


def literals(prompt: str) -> list[str]:
    """What a prompt offers as values: quoted text, or else proper names."""
    return ["".join(found) for found in _QUOTED.findall(prompt)] or _PROPER.findall(prompt)


class Instances:
    def __init__(self, root: Json, prompt: str) -> None:
        self._root, self._prompt = root, prompt
        self._literals = literals(prompt)
        self._made = 0

    def make(self, schema: Any, variant: int = 0, name: str = "", depth: int = 0) -> Any:
        """Each `variant` makes other choices. `name` is the property that the value is for."""
        self._made += 1
        if self._made > MAX_VALUES:
            raise ValueError(f"it needs more than {MAX_VALUES} values")
        schema = self._flattened(schema, variant, depth)
        if "const" in schema:
            return schema["const"]
        if choices := schema.get("enum"):
            mentioned = [each for each in choices if re.search(rf"\b{re.escape(str(each))}\b", self._prompt)]
            return _pick(mentioned or choices, variant)
        match _type_of(schema, depth):
            case "object":
                return self._object(schema, variant, depth + 1)
            case "array":
                return self._array(schema, variant, name, depth + 1)
            case "integer" | "number" as kind:
                return self._number(schema, variant, name, whole=kind == "integer")
            case "boolean":
                return variant % 2 == 0
            case "null":
                return None
        return self._string(schema, variant, name)

    def _flattened(self, schema: Any, variant: int, depth: int) -> Json:
        """One schema with no reference or combinator: a branch is chosen, and the parts are merged."""
        if not isinstance(schema, dict):
            return {}
        parts = [*schema.get("allOf", ()), *([self._target(schema["$ref"])] if "$ref" in schema else ())]
        for branches in filter(None, (schema.get("anyOf"), schema.get("oneOf"))):
            is_deep = depth > FULL_DEPTH
            parts.append(min(branches, key=_weight) if is_deep else _pick(branches, variant))
        merged = {
            key: value for key, value in schema.items() if key not in ("allOf", "anyOf", "oneOf", "$ref")
        }
        for part in (self._flattened(part, variant, depth) for part in parts):
            properties = merged.get("properties", {})
            both = {
                key: {"allOf": [properties.get(key), own]} for key, own in part.get("properties", {}).items()
            }
            required = [*merged.get("required", ()), *part.get("required", ())]
            merged |= part | (
                {"properties": properties | both, "required": required} if both or required else {}
            )
        return merged

    def _target(self, reference: str) -> Any:
        found: Any = self._root
        for step in unquote(reference).split("/")[1:]:
            found = found[
                int(step) if isinstance(found, list) else step.replace("~1", "/").replace("~0", "~")
            ]
        return found

    def _object(self, schema: Json, variant: int, depth: int) -> Json:
        properties, required = schema.get("properties", {}), schema.get("required")
        names = dict.fromkeys(required or (properties if depth == 1 else ()))
        spare = [*properties, *(f"key{n}" for n in range(min(schema.get("minProperties", 0), MAX_VALUES)))]
        while len(names) < schema.get("minProperties", 0):
            names[spare.pop(0)] = None
        other = schema.get("additionalProperties")
        ordered = [
            *(name for name in properties if name in names),
            *(n for n in names if n not in properties),
        ]
        return {name: self.make(properties.get(name, other), variant, name, depth) for name in ordered}

    def _array(self, schema: Json, variant: int, name: str, depth: int) -> list[Any]:
        each = schema.get("items")
        first = schema.get("prefixItems") or (each if isinstance(each, list) else [])
        first = [*first, *([schema["contains"]] if "contains" in schema else ())]
        count: int = max(schema.get("minItems", 0), len(first), int(depth <= FULL_DEPTH))
        count = min(count, int(schema.get("maxItems", count)))
        return [
            self.make(first[n] if n < len(first) else each, variant + n, name, depth) for n in range(count)
        ]

    def _given(self, name: str, value: str) -> str | None:
        """The value that the prompt puts after a property's name."""
        found = re.search(rf"\b{re.escape(name)}\b[\"`]?\s*(?:is|=|:|set to|of|to)?\s*{value}", self._prompt)
        return found[1] if found and name else None

    def _number(self, schema: Json, variant: int, name: str, whole: bool) -> float:
        step = schema.get("multipleOf", 1)
        low = max(schema.get("minimum", -math.inf), _beyond(schema.get("exclusiveMinimum"), math.inf))
        high = min(schema.get("maximum", math.inf), _beyond(schema.get("exclusiveMaximum"), -math.inf))
        wanted = int(self._given(name, r"(-?\d{1,15})") or 1) + variant * step
        value = math.ceil(min(max(wanted, low), high) / step) * step
        value = value - step if value > high else value
        return float(low + high) / 2 if value < low and not whole else value

    def _string(self, schema: Json, variant: int, name: str) -> str:
        low, high = min(schema.get("minLength", 0), sentences.MAX_LENGTH), schema.get("maxLength")
        if pattern := schema.get("pattern"):
            made = [
                sentences.of_regex(pattern, n, variant) for n in dict.fromkeys([1, *range(min(low, 64)), low])
            ]
            return next((text for text in made if low <= len(text) <= (high or len(text))), made[0])
        if schema.get("format") in _FORMATS:
            return _FORMATS[schema["format"]]
        given = None if variant else self._given(name, r"[\"'`]([^\"'`\n]*)")
        offered = self._literals[variant] if variant < len(self._literals) else None
        return (given or offered or f"{variant or ''}example").ljust(low, "x")[:high]


def _beyond(bound: object, toward: float) -> float:
    """The first number past an exclusive bound."""
    return math.nextafter(bound, toward) if type(bound) in (int, float) else -toward  # type: ignore[arg-type]


def _pick(choices: list[Any], variant: int) -> Any:
    return choices[variant % len(choices)]


def _weight(schema: object) -> int:
    """Roughly how much a branch holds. A reference may hold itself."""
    return len(text := str(schema)) + 1000 * text.count("$ref")


def _type_of(schema: Json, depth: int) -> object:
    kind = schema.get("type") or next((kind for key, kind in _IMPLIED.items() if key in schema), "string")
    if isinstance(kind, list):
        return "null" if "null" in kind and depth > FULL_DEPTH else min(kind, key=lambda each: each == "null")
    return kind
