"""Collects violations, so that each root cause is reported once and its consequences not at all."""

import re
from collections.abc import Iterable

from hopspec.checks.stream import response_rules, stream_rules
from hopspec.requirements import Effect, Requirement
from hopspec.results import Violation, worst
from hopspec.text import around, one_line
from hopspec_wire.jsontext import dumps

MAX_CAUSES = 200
ANY_EVENT = "*"
# A field that is missing everywhere breaks a MUST in one event and a SHOULD in the next.
_STRONGER = {
    response_rules.ITEM_FIELDS.id: response_rules.ITEM_USABLE.id,
    response_rules.RESPONSE_FIELDS.id: response_rules.RESPONSE_ID.id,
    stream_rules.EVENT_FIELDS.id: stream_rules.EVENT_PAYLOAD.id,
}


class Findings:
    """`line` and `raw` are those of the frame being read: every violation is placed there."""

    def __init__(self) -> None:
        self.line = 1
        self.raw = b""
        self.anchor = ""  # The id of the item in question, where the frame holds several.
        self._causes: dict[tuple[str, str], Violation] = {}
        self._spoiled: dict[str, Violation] = {}

    def note(
        self,
        requirement: Requirement,
        message: str,
        detail: str = "",
        *,
        codex: Effect | None = None,
        sdk: Effect | None = None,
        field: str = "",
        offset: int | None = None,
        texts: tuple[str, str] | None = None,
        unless_spoiled: Iterable[str] = (),
    ) -> Violation:
        """Record a violation, or add its effects to the earlier one that it repeats or follows from.

        The excerpt is `texts` (expected and actual), or the frame around `offset` or the key `field`.
        `unless_spoiled` names the event types whose loss would explain this violation.
        """
        usual = requirement.clients
        effects = {"codex": codex or usual["codex"], "openai-python": sdk or usual["openai-python"]}
        key = (requirement.id, detail)
        earlier = self._root(unless_spoiled) or self._causes.get(key)
        if earlier:
            worsen(earlier, effects)
            return earlier
        line, excerpt = self._place(field, offset)
        expected, actual = texts or ("", excerpt)
        violation = Violation.of(
            requirement, message, detail=detail, line=line, expected=expected, actual=actual, clients=effects
        )
        violation.where = field
        if len(self._causes) < MAX_CAUSES:
            self._causes[key] = violation
        return violation

    def spoil(self, kinds: Iterable[str], root: Violation) -> None:
        """`root` made events of these types unreadable, so their absence is not a second fault."""
        for kind in kinds:
            self._spoiled.setdefault(kind, root)

    def has(self, requirement: Requirement, *, detail: str | None = None) -> bool:
        if detail is not None:
            return (requirement.id, detail) in self._causes
        return any(id == requirement.id for id, _ in self._causes)

    def fold(self, root: Violation, requirement: Requirement, detail: str = "") -> None:
        """A violation that was recorded on its own has turned out to follow from `root`."""
        if consequence := self.withdraw(requirement, detail):
            worsen(root, consequence.clients)

    def withdraw(self, requirement: Requirement, detail: str = "") -> Violation | None:
        return self._causes.pop((requirement.id, detail), None)

    def violations(self) -> list[Violation]:
        found = [
            v for (id, detail), v in self._causes.items() if (_STRONGER.get(id), detail) not in self._causes
        ]
        return sorted(found, key=lambda violation: violation.line or 0)

    def _root(self, kinds: Iterable[str]) -> Violation | None:
        for kind in kinds:
            if root := self._spoiled.get(kind) or self._spoiled.get(ANY_EVENT):
                return root
        return None

    def _place(self, field: str, offset: int | None) -> tuple[int, str]:
        """The line of the body that shows the fault, and an excerpt of it."""
        raw = self.raw
        if offset is None:
            offset = _find_field(raw, self.anchor, field)
        start = max(raw.rfind(b"\n", 0, offset), raw.rfind(b"\r", 0, offset)) + 1
        text = next(iter(raw[start : offset + 1000].splitlines()), b"")
        excerpt = around(text, offset - start, 25, 95) if offset - start > 60 else one_line(text, 120)
        return self.line + count_lines(raw[:start]), excerpt or "(nothing)"


def worsen(violation: Violation, effects: dict[str, Effect]) -> None:
    """Keep the graver effect on each client."""
    for client, effect in effects.items():
        known = violation.clients[client].verdict
        if worst((known, effect.verdict)) != known:
            violation.clients[client] = effect


def _find_field(raw: bytes, anchor: str, path: str) -> int:
    """The offset of the deepest key of a dotted path that is there, or else of the data."""
    data = re.search(rb"(?:^|(?<=[\r\n]))data", raw)
    offset = data.start() if data else len(raw) - len(raw.lstrip())
    if anchor and (named := raw.find(dumps(anchor), offset)) > 0:
        offset = max(offset, raw.rfind(b'{"type"', offset, named), raw.rfind(b'{"id"', offset, named))
    for key in re.findall(r"[a-z_]+", path):
        offset = max(offset, raw.find(dumps(key), offset))
    return offset


def count_lines(data: bytes) -> int:
    feeds = data.count(b"\n")
    return feeds + data.count(b"\r") - data.count(b"\r\n") if b"\r" in data else feeds
