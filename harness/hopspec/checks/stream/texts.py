"""One streamed text: a part of a message or of reasoning, or the arguments of a call."""

import io

from hopspec.text import around, first_difference
from hopspec_wire.events import PARTS, Streamed
from hopspec_wire.jsontext import Json


class Text:
    __slots__ = ("announced", "deltas", "how", "initial", "said", "stages")

    def __init__(self, how: Streamed, initial: str = "", *, announced: bool) -> None:
        self.how = how
        self.initial = initial  # What the event that announced it already held.
        self.announced = announced
        self.deltas = io.StringIO(newline="")
        self.stages: set[str] = set()
        self.said: str | None = None  # The whole text, as a done event last gave it.

    def joined(self) -> str:
        """JavaScript cuts text between the halves of a surrogate pair. Joined, they are one character."""
        return self.deltas.getvalue().encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def text_in(part: object) -> str | None:
    """The text of a part of a known type."""
    if isinstance(part, dict) and (how := how_of(part)) and isinstance(text := part.get(how.field), str):
        return text
    return None


def how_of(part: Json) -> Streamed | None:
    kind = part.get("type")
    return PARTS.get(kind) if isinstance(kind, str) else None


def contrast(expected: str, actual: str) -> tuple[str, str]:
    """Both texts around their first difference."""
    offset = first_difference(expected, actual)
    return around(expected, offset) or '""', around(actual, offset) or '""'
