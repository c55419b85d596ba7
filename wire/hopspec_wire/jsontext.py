"""JSON in and out, as clients really write it."""

import json
from typing import Any

import msgspec

Json = dict[str, Any]

_decode = msgspec.json.Decoder().decode
_encode = msgspec.json.Encoder().encode


def loads(text: bytes | str) -> Any:
    """Parse JSON, or raise ValueError. A lone surrogate escape, which JavaScript writes, is kept."""
    try:
        try:
            return _decode(text)
        except (msgspec.DecodeError, UnicodeError):
            return json.loads(text if isinstance(text, str) else text.decode(), parse_constant=_refuse)
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None


def dumps(value: object) -> bytes:
    """Compact UTF-8 JSON. Text with a lone surrogate has no UTF-8 form, so it is escaped."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return json.dumps(value, separators=(",", ":")).encode()


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")
