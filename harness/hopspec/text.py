"""Others' bytes, made fit to show: no keys, no control characters, and not too long."""

import re
from collections.abc import Iterable
from typing import TypeVar

import msgspec

T = TypeVar("T")
_UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b-\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]"
)
SECRET_NAME = re.compile(r"auth|key|token|secret|cookie|signature|password", re.IGNORECASE)
_FRAGMENT = 12
_OURS = {"id", "outcome", "requirement", "level", "verdict"}  # Fields that hold only hopspec's own words.


def printable(text: str) -> str:
    """Escapes what a terminal would obey or hide. Tabs and line feeds stay."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(data: bytes | str, limit: int = 200) -> str:
    text = data[: limit * 4].decode(errors="backslashreplace") if isinstance(data, bytes) else data
    return printable(text[:limit]).replace("\n", "\\n") + ("…" if len(text) > limit else "")


def first_difference(left: bytes | str, right: bytes | str) -> int:
    """The length of the common start."""
    low, high = 0, min(len(left), len(right))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if left[low:middle] == right[low:middle] else (low, middle - 1)
    return low


def around(data: bytes | str, offset: int, before: int = 40, after: int = 60) -> str:
    """One line of context for the byte or character at `offset`."""
    start = max(offset - before, 0)
    ending = "…" if offset + after < len(data) else ""
    return ("…" if start else "") + one_line(data[start : offset + after], before + after + 1) + ending


def shorten(body: bytes, limit: int = 24_000) -> str:
    if len(body) > limit:
        body = b"%b\n[%d bytes left out]\n%b" % (body[: limit // 2], len(body) - limit, body[-limit // 2 :])
    return body.decode(errors="backslashreplace")


class Redactor:
    """Removes keys from text, also where an excerpt has cut one short."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._secrets = sorted({secret for secret in secrets if secret}, key=len, reverse=True)

    def text(self, text: str) -> str:
        for secret in (secret for secret in self._secrets if secret in text):
            # A placeholder such as "x" is removed only where it stands alone.
            pattern = re.escape(secret) if len(secret) >= 8 else rf"(?<![\w-]){re.escape(secret)}(?![\w-])"
            text = re.sub(pattern, "[key]", text)
        for secret in self._secrets:
            if secret[:_FRAGMENT] in text or secret[-_FRAGMENT:] in text:
                for size in range(len(secret) - 1, _FRAGMENT - 1, -1):
                    text = text.replace(secret[:size], "[key]").replace(secret[-size:], "[key]")
        return text

    def struct(self, value: T) -> T:
        """A copy with no key, and no character that JSON cannot hold, in any of its strings."""
        return msgspec.convert(self._walk(msgspec.to_builtins(value)), type(value))

    def _walk(self, value: object) -> object:
        if isinstance(value, dict):
            return {key: item if key in _OURS else self._walk(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._walk(item) for item in value]
        return (
            self.text(value).encode(errors="backslashreplace").decode() if isinstance(value, str) else value
        )
