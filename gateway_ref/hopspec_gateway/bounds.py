"""The limits on a request's shape. They are the gateway's own, since a parser's differ by Python version."""

import re
from itertools import accumulate

from hopspec_gateway.errors import Refusal

MAX_DEPTH = 256
MAX_FIELDS = 1000
MAX_ELEMENTS = 200_000
MAX_VALUES = 2_000_000  # Parsed, each takes some fifty times its length in memory.

_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?', re.DOTALL)
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))


def check_count(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise Refusal(413, "request_too_large", f"The request has more than {limit} {what}.")


def check_shape(text: bytes, level: int = 0) -> None:
    """Refuse JSON that is too deep or has too many values, without parsing it. It stands inside `level` others."""
    if len(text) <= 2 * MAX_VALUES and level + text.count(b"[") + text.count(b"{") <= MAX_DEPTH:
        return
    between_strings = _STRING.split(text, 2 * MAX_VALUES + 2)
    check_count(len(between_strings) // 2, MAX_VALUES, "values")
    skeleton = b"".join(between_strings)
    check_count(sum(map(skeleton.count, (b",", b"[", b"{"))), MAX_VALUES, "values")
    steps = memoryview(skeleton.translate(_STEPS, _NOT_BRACKETS)).cast("b")
    if max(accumulate(steps[: 2 * MAX_VALUES], initial=level)) > MAX_DEPTH:
        raise too_deep()


def too_deep() -> Refusal:
    return Refusal(400, "invalid_json", f"The request is nested more than {MAX_DEPTH} levels deep.")
