"""JSON that every reader takes the same way: no repeated key, no NaN, no half of a surrogate pair."""

import json
from typing import Any

import msgspec

from hopspec_wire.jsontext import Json


def strict_loads(text: str) -> Any:
    """Raises ValueError. With a repeated key, a validator could check one value and a tool use another."""
    try:
        value = _decode(text)
        msgspec.json.decode(text)  # Refuses what `json` lets by: NaN, 1e999 and lone surrogates.
    except RecursionError:
        raise ValueError("nested too deeply") from None
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from None
    return value


def _unique(pairs: list[tuple[str, Any]]) -> Json:
    found: Json = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!r} is repeated")
        found[key] = value
    return found


_decode = json.JSONDecoder(object_pairs_hook=_unique).decode
