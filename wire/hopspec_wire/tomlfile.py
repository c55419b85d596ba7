"""TOML settings checked against a msgspec type, with errors that name the key."""

import difflib
import re
import tomllib
from typing import Any, TypeVar

import msgspec
import msgspec.inspect

T = TypeVar("T")
MAX_BYTES = 16 * 2**20


def parse(content: bytes, shape: type[T]) -> T:
    """Raises ValueError. Structs in `shape` should forbid unknown fields."""
    if len(content) > MAX_BYTES:
        raise ValueError(f"larger than {MAX_BYTES // 2**20} MiB")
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
        raise ValueError(_explained(str(error), data, shape)) from None


def _explained(message: str, data: object, shape: type[Any]) -> str:
    problem, _, path = message.partition(" - at `$")
    name, types = path.strip(".`"), _types_at(shape, path)
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        keys = [field.encode_name for info in types for field in getattr(info, "fields", ())]
        return f"unknown key `{unknown[1]}`{f' in `{name}`' if name else ''}{suggestion(unknown[1], keys)}"
    if wrong := re.fullmatch(r"Invalid enum value '?(.*?)'?", problem, re.DOTALL):
        values = [str(value) for info in types for value in getattr(info, "values", ())]
        return f"unknown value `{wrong[1]}` in `{name}`{suggestion(wrong[1], values)}"
    table = data.get(name.removesuffix("[...]")) if isinstance(data, dict) else None
    if problem.startswith("Expected `str`") and isinstance(table, dict):  # msgspec does not say which entry.
        name = name.replace("[...]", next((f".{k}" for k, v in table.items() if not isinstance(v, str)), ""))
    return f"{problem} - at `{name}`" if name else problem


def suggestion(word: str, choices: list[str]) -> str:
    """The end of an error message: the nearest right word, or else all of them if they are few."""
    near = difflib.get_close_matches(word.lower(), choices, n=1)
    if near:
        return f"; did you mean `{near[0]}`?"
    return f"; expected one of: {', '.join(choices)}" if len(choices) <= 40 else ""


def _types_at(shape: type[Any], path: str) -> list[Any]:
    types = _within(msgspec.inspect.type_info(shape))
    for name in re.findall(r"\.(\w+)", path):
        fields = [
            field for info in types for field in getattr(info, "fields", ()) if field.encode_name == name
        ]
        types = [inner for field in fields for inner in _within(field.type)]
    return types


def _within(info: Any) -> list[Any]:
    """A type, and those that it holds as a list, table or union."""
    held = [getattr(info, name) for name in ("item_type", "value_type", "type") if hasattr(info, name)]
    return [info, *(inner for outer in [*held, *getattr(info, "types", ())] for inner in _within(outer))]
