"""Unwraps a custom tool's raw text from the JSON arguments of the function that stood in for it."""

import re

from hopspec_wire.jsontext import loads
from hopspec_wire.pivot.tools import RAW_INPUT

_OPENING = re.compile(rf'\s*\{{\s*"{RAW_INPUT}"\s*:\s*"')
_MAX_OPENING = 256
# Whole characters of a JSON string. The first half of a surrogate pair waits until it is known what follows.
_WHOLE = re.compile(
    r'(?:[^"\\]++|\\[^u]|\\u(?![dD][89abAB])[0-9a-fA-F]{4}'
    r"|\\u[dD][89abAB][0-9a-fA-F]{2}(?:\\u[dD][c-fC-F][0-9a-fA-F]{2}|(?=[^\\]|\\[^u]|\\u[0-9a-fA-F]{4})))*+",
    re.DOTALL,
)
_ESCAPE = re.compile(r'(?:\\u[0-9a-fA-F]{4})+|\\["\\/bfnrt]|\\.', re.DOTALL)


class RawInput:
    """Gives the text as it arrives when the arguments begin as they should, and otherwise at the end."""

    def __init__(self) -> None:
        self._held = ""
        self._inside = False

    def feed(self, piece: str) -> str:
        self._held += piece
        if not self._inside:
            if not (opening := _OPENING.match(self._held, 0, _MAX_OPENING)):
                return ""
            self._inside, self._held = True, self._held[opening.end() :]
        whole = _WHOLE.match(self._held)
        text, self._held = (whole[0], self._held[whole.end() :]) if whole else ("", self._held)
        return _ESCAPE.sub(_unescape, text)

    def finish(self) -> str:
        if self._inside:
            # Unless the string was closed, what is held is an escape that was cut or malformed.
            return "" if self._held.startswith('"') else self._held
        try:
            value = loads(self._held)
        except ValueError:
            return self._held
        if isinstance(value, dict):  # A model may pick its own name for the one argument.
            value = value.get(RAW_INPUT, next(iter(value.values())) if len(value) == 1 else None)
        return value if isinstance(value, str) else self._held


def _unescape(escape: re.Match[str]) -> str:
    try:
        return str(loads(f'"{escape[0]}"'))
    except ValueError:  # Such as `\d` in a regular expression, which the model meant as it stands.
        return escape[0]
