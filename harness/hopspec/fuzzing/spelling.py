"""The same JSON, written in different ways."""

import json
import re

import msgspec


class Spelling(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One of the ways in which the same JSON can be written."""

    ascii: bool = False
    spaces: bool = False
    indented: bool = False
    slashes: bool = False  # `\/`, as PHP writes it.
    escaped_keys: bool = False  # `"\u006dodel"`

    def write(self, value: object) -> bytes:
        separators = (" , ", " : ") if self.spaces else (",", ":")
        indent = "\t" if self.indented else None
        text = json.dumps(value, ensure_ascii=self.ascii, separators=separators, indent=indent)
        if self.slashes:
            text = text.replace("/", "\\/")
        if self.escaped_keys:
            text = re.sub(r'"(?:[^"\\]|\\.)*"( ?:)?', _escape_key, text)
        return text.encode()


def _escape_key(string: re.Match[str]) -> str:
    text = string[0]
    return f'"\\u{ord(text[1]):04x}{text[2:]}' if string[1] and "a" <= text[1] <= "z" else text
