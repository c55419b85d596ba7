"""TOML settings checked against a msgspec type, with errors that name the key."""

import difflib
import re
import tomllib
from typing import Any, TypeVar

import msgspec
import msgspec.inspect

T = TypeVar("T")
_UNKNOWN = re.compile(r"Object contains unknown field `(?P<key>.*?)`(?: - at `\$(?P<path>.*)`)?$", re.DOTALL)


def parse(content: bytes, shape: type[T]) -> T:
    """Raises ValueError. Structs in `shape` should forbid unknown fields."""
    try:
        return convert(tomllib.loads(content.decode("utf-8-sig")), shape)
    except UnicodeDecodeError as error:
        raise ValueError(f"not UTF-8 text (byte {error.start}); save it as UTF-8") from None
    except RecursionError:
        raise ValueError("nested too deeply") from None


def convert(data: object, shape: type[T]) -> T:
    try:
        return msgspec.convert(data, shape)
    except msgspec.ValidationError as error:
        unknown = _UNKNOWN.match(str(error))
        if not unknown:
            raise ValueError(str(error).replace("`$.", "`")) from None
        path = unknown["path"] or ""
        place = f" in `{path.lstrip('.')}`" if path else ""
        raise ValueError(
            f"unknown key `{unknown['key']}`{place}{suggestion(unknown['key'], _keys_at(shape, path))}"
        ) from None


def suggestion(word: str, choices: list[str]) -> str:
    """The end of an error message: the nearest right word, or else all of them if they are few."""
    near = difflib.get_close_matches(word.lower(), choices, n=1)
    if near:
        return f"; did you mean `{near[0]}`?"
    return f"; expected one of: {', '.join(choices)}" if len(choices) <= 40 else ""


def _keys_at(shape: type[Any], path: str) -> list[str]:
    fields = _fields(msgspec.inspect.type_info(shape))
    for name in re.findall(r"\.(\w+)", path):
        fields = _fields(fields[name]) if name in fields else {}
    return list(fields)


def _fields(info: Any) -> dict[str, Any]:
    """The fields of the struct that `info` is or holds."""
    if hasattr(info, "fields"):
        return {field.encode_name: field.type for field in info.fields}
    held = [getattr(info, name) for name in ("item_type", "value_type", "type") if hasattr(info, name)]
    return {
        key: kind for inner in [*held, *getattr(info, "types", ())] for key, kind in _fields(inner).items()
    }
