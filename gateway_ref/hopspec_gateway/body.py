"""A request body that is edited in place, so that every byte left alone arrives as it was sent.

Parsing and re-encoding is how gateways round big numbers, sort keys and lose unknown fields. Here only
the top level is indexed, and a value is parsed when somebody asks for it.
"""

import codecs
import json
import re
from collections.abc import Mapping
from itertools import chain
from typing import Any, Self

import msgspec

from hopspec_gateway.bounds import (
    MAX_DEPTH,
    MAX_ELEMENTS,
    MAX_FIELDS,
    MAX_VALUES,
    check_count,
    check_shape,
    too_deep,
)
from hopspec_gateway.errors import Refusal
from hopspec_wire.jsontext import Json, dumps, loads
from hopspec_wire.sse import BOM

# Parsers differ over which of two equal keys wins, and Go's ignores case. Where the gateway decides by
# a field, the upstream must not be able to read another value from the same bytes.
_DECISIVE = frozenset({"model", "stream", "input", "tools", "previous_response_id"})
_SURELY_SHALLOW = 2 * (MAX_DEPTH - 3)  # Bytes, for a value in an item of a list: a level takes two.

_STRING = rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"'
_KEY = re.compile(rb"[ \t\r\n]*[{,][ \t\r\n]*(%b)[ \t\r\n]*:[ \t\r\n]*" % _STRING)
_END = re.compile(rb"[ \t\r\n]*}[ \t\r\n]*")
_QUOTE = ord('"')
_EDGE = 1 << 16  # The instructions before `input`, and the tools after it, are usually shorter.
_INPUT_START = re.compile(rb'"input": ?(?=\[)')
_INPUT_END = re.compile(rb'\](?=, ?"(?:model|stream|tools|tool_choice|include|instructions)"|}$)')
_top_level = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_list = msgspec.json.Decoder(list[msgspec.Raw]).decode
_list_of_objects = msgspec.json.Decoder(list[dict[str, msgspec.Raw]]).decode
_skip_value = json.JSONDecoder(parse_int=len, parse_float=len).raw_decode

Shallow = dict[str, msgspec.Raw]  # An object whose values are still JSON text.
Pieces = list[bytes | memoryview]
Field = tuple[str, int, int, int]  # Its name, where its key starts, and where its value starts and ends.


class Body:
    __slots__ = ("_fields", "_objects", "raw", "spans")
    spans: dict[str, tuple[int, int]]
    _objects: dict[int, list[Shallow]]  # By where the list starts.

    def __init__(self, raw: bytes) -> None:
        """Raises Refusal unless `raw` is one JSON object."""
        self.raw = raw = raw.removeprefix(BOM)
        self._objects = {}
        if vast := len(raw) > 2 * MAX_VALUES:
            check_shape(raw)
        try:
            if not raw.isascii():
                _check_utf8(raw)
            self._fields = self._index_around_input() or _index_quickly(raw) or _index(raw)
        except RecursionError:
            raise too_deep() from None
        except ValueError as error:
            raise Refusal(400, "invalid_json", f"The request is not a JSON object: {error}.") from None
        self._note_spans()
        if not vast:
            self._check_depth()

    @classmethod
    def of(cls, request: Json) -> Self:
        """What is encoded here is indexed as it is written, and needs no checking."""
        body, at = cls.__new__(cls), 1
        body._fields, body._objects = [], {}
        parts: list[bytes] = []
        for name, value in request.items():
            key, text = dumps(name) + b":", dumps(value)
            end = at + len(key) + len(text)
            body._fields.append((name, at, at + len(key), end))
            parts += (b",", key, text)
            at = end + 1
        body.raw = b"".join([b"{", *parts[1:], b"}"])
        body._note_spans()
        return body

    def __contains__(self, name: str) -> bool:
        return name in self.spans

    def get(self, name: str) -> Any:
        span = self.spans.get(name)
        return _parse(self.raw[span[0] : span[1]]) if span else None

    def text(self, name: str) -> str | None:
        """The field, if it is a string."""
        span = self.spans.get(name)
        return self.get(name) if span and self.raw.startswith(b'"', span[0]) else None

    def holds(self, name: str, text: bytes) -> bool:
        """Whether a field's JSON text contains `text`: a quick way to learn that it need not be parsed."""
        return self.raw.rfind(text, *self.spans.get(name, (0, 0))) >= 0

    def elements(self, name: str) -> list[bytes]:
        """The bytes of each element of a field, if it is a list."""
        start, end = self.spans.get(name, (0, 0))
        if not self.raw.startswith(b"[", start):
            return []
        try:
            found: list[Any] = _list(memoryview(self.raw)[start:end])
        except msgspec.DecodeError:  # A lone surrogate escape.
            found = list(map(dumps, self.get(name)))
        check_count(len(found), MAX_ELEMENTS, f"elements in `{name}`")
        return list(map(bytes, found))

    def objects(self, name: str) -> list[Shallow]:
        """Each element of a field, if it is a list. One that is not an object is empty."""
        start, end = self.spans.get(name, (0, 0))
        if not self.raw.startswith(b"[", start):
            return []
        found = self._plain_objects(start, end)
        if found is None:
            values = map(_parse, self.elements(name))
            return [_shallow(value) if isinstance(value, dict) else {} for value in values]
        check_count(len(found), MAX_ELEMENTS, f"elements in `{name}`")
        return found

    def json(self) -> Json:
        """The whole request, parsed anew for each caller."""
        request: Json = _parse(self.raw)
        return request

    def edited(self, changes: Mapping[str, bytes | None]) -> bytes:
        """The body with top-level fields set to JSON text, or removed for None. New ones go last."""
        return b"".join(self.pieces(changes))

    def pieces(self, changes: Mapping[str, bytes | None]) -> Pieces:
        """The same as `edited`, without a copy."""
        view, fields = memoryview(self.raw), self._fields
        closing = fields[-1][3] if fields else self.raw.rindex(b"}")
        parts: Pieces = [view[: fields[0][1] if fields else closing]]
        previous_end = 0
        for name, key, start, end in fields:
            value = changes.get(name, view[start:end])
            if value is not None:
                parts += (view[previous_end if len(parts) > 1 else key : start], value)
            previous_end = end
        for name, value in changes.items():
            if value is not None and name not in self.spans:
                parts += (b"," if len(parts) > 1 else b"", dumps(name), b":", value)
        return [*parts, view[closing:]]

    def release(self) -> None:
        """Give up the bytes, which a stream of many minutes has no more use for."""
        self.raw, self._fields, self.spans, self._objects = b"{}", [], {}, {}

    def _index_around_input(self) -> list[Field] | None:
        """Spares a long history one of its two readings, by guessing where it lies.

        The guess is right if that part is a list, and the rest is a request with a field in that place.
        """
        raw = self.raw
        opening = _INPUT_START.search(raw, 0, _EDGE) if len(raw) > 2 * _EDGE else None
        closing = opening and _INPUT_END.search(raw, len(raw) - _EDGE)
        if not (opening and closing):
            return None
        start, end = opening.end(), closing.end()
        around = _index_quickly(raw[:start] + b"[]" + raw[end:]) or []
        if not any(field[2] == start for field in around) or self._plain_objects(start, end) is None:
            return None

        def moved(at: int) -> int:
            return at if at <= start else at + end - start - 2

        return [(name, moved(key), moved(first), moved(last)) for name, key, first, last in around]

    def _plain_objects(self, start: int, end: int) -> list[Shallow] | None:
        if start not in self._objects:
            try:
                self._objects[start] = _list_of_objects(memoryview(self.raw)[start:end])
            except msgspec.DecodeError:
                return None
        return self._objects[start]

    def _check_depth(self) -> None:
        """Counting brackets is slow, so strings and values too short to be deep are passed over.

        Most of a large request is strings in the items of a list.
        """
        for _, _, start, end in self._fields:
            if end - start <= _SURELY_SHALLOW or self.raw.startswith(b'"', start):
                continue
            if (objects := self._plain_objects(start, end)) is None:
                check_shape(self.raw[start:end], level=1)
            for value in chain.from_iterable(map(dict.values, objects or ())):
                if len(value) > _SURELY_SHALLOW and memoryview(value)[0] != _QUOTE:
                    check_shape(bytes(value), level=3)

    def _note_spans(self) -> None:
        self.spans = {name: (start, end) for name, _, start, end in self._fields}
        folded = [name.casefold() for name, _, _, _ in self._fields]
        for name in _DECISIVE:
            if folded.count(name) > (name in self.spans):
                message = f"The request gives `{name}` more than once, or in another letter case."
                raise Refusal(400, "duplicate_field", message, name)


def array(elements: list[bytes]) -> bytes:
    return b"[%b]" % b",".join(elements)


def text_in(item: Shallow, name: str) -> str | None:
    """The value, if it is a string."""
    value = bytes(item.get(name, b""))
    return _parse(value) if value.startswith(b'"') else None


def _shallow(item: Json) -> Shallow:
    return {name: msgspec.Raw(dumps(value)) for name, value in item.items()}


def _check_utf8(raw: bytes) -> None:
    """In slices that stay in the cache: four times as fast as decoding a large body whole."""
    view, at = memoryview(raw), 0
    while at < len(raw):
        end = at + (1 << 15)
        at += codecs.utf_8_decode(view[at:end], "strict", end >= len(raw))[1]


def _parse(text: bytes) -> Any:
    try:
        return loads(text)
    except ValueError as error:
        raise Refusal(400, "invalid_json", f"The request cannot be read: {error}.") from None


def _index_quickly(raw: bytes) -> list[Field] | None:
    """Let msgspec check the values, then step from key to key by their lengths.

    It gives up on a lone surrogate escape, which msgspec refuses, and on a repeated key, which a dict hides.
    """
    try:
        values = _top_level(raw)
    except msgspec.DecodeError:
        return None
    check_count(len(values), MAX_FIELDS, "top-level fields")
    fields, at = [], 0
    for name, value in values.items():
        key = _KEY.match(raw, at)
        if not key or not raw.startswith(value, start := key.end()):
            return None
        at = start + len(value)
        fields.append((name, key.start(1), start, at))
    return fields if _END.fullmatch(raw, at) else None


def _index(raw: bytes) -> list[Field]:
    check_shape(raw)
    if not isinstance(loads(raw), dict):
        raise ValueError("it is another JSON value")
    text = raw.decode("latin-1")  # One character a byte, so that offsets carry over.
    fields, at = [], 0
    while key := _KEY.match(raw, at):
        _, at = _skip_value(text, key.end())
        fields.append((loads(key[1]), key.start(1), key.end(), at))
        check_count(len(fields), MAX_FIELDS, "top-level fields")
    return fields
