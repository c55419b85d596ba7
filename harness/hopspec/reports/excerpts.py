"""The evidence of a violation as lines of fixed-width text."""

import re

from rich.cells import cell_len

from hopspec.results import Violation
from hopspec.text import first_difference, printable

_LABEL = len("expected  ")
_STAND_IN = re.compile(r"\([a-z ]+\)")


def flat(text: str) -> str:
    """Others' text, made to stay on its own line."""
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def excerpt_lines(violation: Violation, width: int = 200) -> list[tuple[str, str]]:
    """Labels and texts. With two sides, a caret stands under the first difference, which is kept in view."""
    expected, actual = flat(violation.expected), flat(violation.actual)
    if not (expected and actual):
        return [(label, text) for label, text in (("expected", expected), ("actual", actual)) if text]
    room, offset = max(width - _LABEL, 20), first_difference(expected, actual)
    if max(len(expected), len(actual)) > room:
        start = max(offset - room // 2, 0)
        expected, actual = (_window(text, start, room) for text in (expected, actual))
        offset -= start
    caret = [("", " " * cell_len(actual[:offset]) + "^")] if is_contrast(violation) else []
    return [("expected", expected), ("actual", actual), *caret]


def is_contrast(violation: Violation) -> bool:
    """Whether there are two texts to compare. `(absent)` and its like stand in for a text."""
    sides = violation.expected, violation.actual
    return sides[0] != sides[1] and all(side and not _STAND_IN.fullmatch(side) for side in sides)


def excerpt_text(violation: Violation) -> str:
    return "\n".join(label.ljust(_LABEL) + text for label, text in excerpt_lines(violation))


def _window(text: str, start: int, room: int) -> str:
    shown = "…" + text[start + 1 :] if start else text
    return shown if len(shown) <= room else shown[: room - 1] + "…"
