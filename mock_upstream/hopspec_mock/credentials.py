"""Finds the credentials that pass through the recorder, and masks them wherever a reply repeats them."""

import base64
import contextlib
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote

MIN_SECRET = 8  # A shorter key, such as "x", is a placeholder, and masking it would spoil the text.
_PIECE = 16  # A key is looked for in pieces, since a reply may quote it cut short.
SENSITIVE = re.compile(
    r"auth|cookie|(?<!port)(?<!cache.)key|token(?!s)|secret|passw|credential|signature|jwt|account"
    r"|organization|project|(?:^|[-_])(?:sig|vk)$",
    re.IGNORECASE,
)
_OPAQUE = re.compile(r"(?<![A-Za-z0-9])(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{16,}")
_IDENTIFIER = re.compile(r"[-_]id$|^x-codex-|^trace", re.IGNORECASE)  # Replies repeat these, rightly.
_DELTA = re.compile(
    rb'"(?:delta|content|reasoning_content|arguments|text|thinking|partial_json)": ?"((?:[^"\\]|\\.)*+)"'
)


class Credentials:
    def __init__(self) -> None:
        self._pieces: set[bytes] = set()

    def learn(self, pairs: Iterable[tuple[str, str]]) -> None:
        """From a request's headers or query. Under an unknown name, what looks random counts."""
        for name, value in pairs:
            if SENSITIVE.search(name):
                self._add(_parts(value))
            elif not _IDENTIFIER.search(name):
                self.learn_opaque(value)

    def learn_opaque(self, text: str) -> None:
        """From a text that is mostly harmless, such as a path or a cookie with its attributes."""
        self._add(word for word in re.findall(r"[\w.+-]+", text) if _OPAQUE.search(word))

    def masked(self, data: bytes) -> bytes:
        """The length stays, so that offsets hold. A key that is spread over deltas is masked in each."""
        result = bytearray(self._starred(data))
        deltas = [found.span(1) for found in _DELTA.finditer(data)]
        joined, at = b"".join(data[start:end] for start, end in deltas), 0
        if (hidden := self._starred(joined)) != joined:
            for start, end in deltas:
                result[start:end] = hidden[at : (at := at + end - start)]
        return bytes(result)

    def masked_text(self, text: str) -> str:
        return self._starred(text.encode(errors="replace")).decode(errors="replace")

    def _starred(self, data: bytes) -> bytes:
        result = bytearray(data)
        for piece in self._pieces:
            at = -1
            while (at := data.find(piece, at + 1)) >= 0:
                result[at : at + len(piece)] = b"*" * len(piece)
        return bytes(result)

    def _add(self, secrets: Iterable[str]) -> None:
        for secret in (each.encode(errors="replace") for each in secrets if len(each) >= MIN_SECRET):
            for form in (secret, secret.replace(b"/", rb"\/"), quote(secret, safe="").encode()):
                self._pieces.add(form[-_PIECE:])
                self._pieces.update(
                    form[at : at + _PIECE] for at in range(0, len(form) - _PIECE, _PIECE // 4)
                )


def _parts(value: str) -> Iterator[str]:
    """The value and its words: what follows `Bearer`, each cookie, and what `Basic` encodes."""
    yield from (value, *re.split(r"[ ;=]+", value))
    scheme, _, encoded = value.partition(" ")
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            yield from base64.b64decode(encoded).decode().split(":", 1)
