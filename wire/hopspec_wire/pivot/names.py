"""Tool names and call ids that every protocol accepts."""

import hashlib
import re
from collections import defaultdict, deque
from collections.abc import Container

from hopspec_wire.pivot.fields import Untranslatable

MAX_LENGTH = 64
_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def fit(wanted: str, taken: Container[str], *, plain: bool = True) -> str:
    """`wanted` if it is short, free and (when `plain`) made of safe characters; else a stable stand-in."""
    stem = _UNSAFE.sub("_", wanted) if plain else wanted
    name, salt = stem, wanted
    while not name or len(name) > MAX_LENGTH or name in taken or (name == stem != wanted):
        salt = digest(salt)
        name = f"{stem[-(MAX_LENGTH - 9) :]}_{salt[:8]}"
    return name


class CallIds:
    """Pairs a history's results with its calls. Some vendors reuse ids across turns; others refuse that."""

    def __init__(self, *, plain: bool) -> None:
        self._plain = plain
        self._taken: set[str] = set()
        self._waiting: defaultdict[str, deque[str]] = defaultdict(deque)

    def call(self, given: str) -> str:
        wanted = f"{given}_{len(self._taken)}" if given in self._waiting else given
        unique = fit(wanted, self._taken, plain=self._plain)
        self._taken.add(unique)
        self._waiting[given].append(unique)
        return unique

    def result(self, given: str, param: str) -> str:
        if not self._waiting.get(given):
            raise Untranslatable(param, f"no earlier call with the id `{given}` is waiting for a result")
        return self._waiting[given].popleft()
