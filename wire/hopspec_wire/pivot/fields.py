"""Reads a request so that no field can vanish: each is carried, reported as omitted, or refused."""

import re
from typing import Any, TypeVar

from hopspec_wire.jsontext import Json

T = TypeVar("T")
_POSITION = re.compile(r"\[\d+\]")
_KINDS = {str: "a string", int: "a whole number", bool: "true or false", list: "a list", dict: "an object"}


class Untranslatable(ValueError):
    """The field `param` is malformed, or the other protocol cannot carry its meaning."""

    def __init__(self, param: str, reason: str) -> None:
        super().__init__(f"{param}: {reason}")
        self.param = param
        self.reason = reason


class Fields:
    """One object of a request. `unread` shrinks as it is read; `omitted` is shared with its children."""

    __slots__ = ("omitted", "path", "unread")

    def __init__(self, value: object, path: str = "", omitted: set[str] | None = None) -> None:
        if not isinstance(value, dict):
            raise Untranslatable(path or "body", "expected an object")
        self.unread: Json = value.copy()
        if None in value.values():  # Null means absent.
            self.unread = {name: held for name, held in value.items() if held is not None}
        self.path = path
        self.omitted = set() if omitted is None else omitted

    def param(self, name: str) -> str:
        return f"{self.path}.{name}" if self.path else name

    def get(self, name: str, kind: type[T]) -> T | None:
        value = self.unread.pop(name, None)
        if value is None or type(value) is kind:
            return value
        raise Untranslatable(self.param(name), f"expected {_KINDS[kind]}")

    def need(self, name: str, kind: type[T]) -> T:
        value = self.get(name, kind)
        if value is None:
            raise Untranslatable(self.param(name), f"expected {_KINDS[kind]}")
        return value

    def child(self, name: str) -> "Fields":
        """A nested object, which is empty if it is absent."""
        return Fields(self.unread.pop(name, {}), self.param(name), self.omitted)

    def each(self, name: str) -> list["Fields"]:
        path, values = self.param(name), self.get(name, list) or ()
        return [Fields(value, f"{path}[{position}]", self.omitted) for position, value in enumerate(values)]

    def parts(self, name: str, text_type: str) -> list["Fields"]:
        """Content, for which all three protocols also take a bare string."""
        if isinstance(self.unread.get(name), str):
            return [
                Fields({"type": text_type, "text": self.unread.pop(name)}, self.param(name), self.omitted)
            ]
        return self.each(name)

    def take(self, *names: str) -> Json:
        """Those of the fields that are present, unchanged."""
        return {name: self.unread.pop(name) for name in names if name in self.unread}

    def skip(self, *names: str) -> None:
        """Pass over fields that say nothing to the model, or that are read elsewhere."""
        for name in names:
            self.unread.pop(name, None)

    def defaults(self, **neutral: Any) -> None:
        """Pass over fields that ask for what would happen anyway."""
        self.skip(*(name for name, value in neutral.items() if self.unread.get(name) == value))

    def omit(self, *names: str) -> None:
        for name, value in self.take(*names).items():
            if value not in ("", [], {}):
                self.note(self.param(name))

    def note(self, param: str) -> None:
        """Report `param` as left out. Positions are dropped, so a long history is reported once."""
        self.omitted.add(_POSITION.sub("[]", param))

    def omit_rest(self) -> None:
        if self.unread:
            self.omit(*self.unread)

    def refuse_rest(self, protocol: str) -> None:
        for name in self.unread:
            raise Untranslatable(self.param(name), f"{protocol} has no equivalent")

    def unknown(self, name: str, value: object) -> Untranslatable:
        return Untranslatable(self.param(name), f"`{value}` cannot be translated")


def present(**fields: Any) -> Json:
    """The fields that have a value: what a client left out stays out."""
    return {name: value for name, value in fields.items() if value is not None and value not in ([], {})}
