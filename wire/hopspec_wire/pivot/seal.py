"""Marks one vendor's opaque reasoning state when it travels in another protocol's field.

A vendor refuses a whole request that holds state it did not issue. The mark says whose state it is, so it
goes back there and nowhere else, and the gateway stores nothing.
"""

import re
from typing import Literal

from hopspec_wire.pivot.fields import Untranslatable

Origin = Literal["responses", "chat", "thinking", "redacted_thinking"]
MARK, VERSION = "hopspec.", "1"
_SEALED = re.compile(re.escape(MARK) + r"(\d+)\.(\w+):")


def seal(origin: Origin, state: str) -> str:
    return f"{MARK}{VERSION}.{origin}:{state}"


def unseal(text: str, param: str) -> tuple[str | None, str]:
    """The origin, or None for state that has no mark, and the state itself."""
    mark = _SEALED.match(text)
    if not mark:
        return None, text
    if mark[1] != VERSION:
        raise Untranslatable(param, f"written in format {mark[1]}; this hopspec reads format {VERSION}")
    return mark[2], text[mark.end() :]
