"""The history behind a WebSocket's `previous_response_id`.

Codex sends only the new items of a turn, although nothing was stored. Any upstream other than the socket
that gave the last response therefore needs the history put back.
"""

from typing import NamedTuple

from hopspec_gateway.affinity import previous_response_not_found
from hopspec_gateway.body import Body, array
from hopspec_gateway.reply import parse_object
from hopspec_wire import items
from hopspec_wire.jsontext import Json, dumps

MAX_TOTAL_BYTES = 512 << 20


class Transcript(NamedTuple):
    id: str
    items: list[bytes]
    stored_before: str | None  # The response that these items continue, which its upstream holds.
    size: int


class Transcripts:
    """The latest response of each socket. Past the limits it is forgotten, and Codex resends it."""

    def __init__(self, max_bytes: int, max_total_bytes: int = MAX_TOTAL_BYTES) -> None:
        self._max_bytes = max_bytes
        self._room = max_total_bytes
        self._latest: dict[object, Transcript] = {}

    def restore(self, socket: object, frame: Body) -> dict[str, bytes | None]:
        """The changes that make a frame stand by itself."""
        previous, known = frame.text("previous_response_id"), self._latest.get(socket)
        if known and previous == known.id:
            before = dumps(known.stored_before) if known.stored_before else None
            return {"input": array(known.items + _input(frame)), "previous_response_id": before}
        if previous and frame.get("store") is False:  # An upstream might ignore the id, and lose the context.
            raise previous_response_not_found()
        return {}

    def keep(self, socket: object, request: Body, id: str, output: list[Json]) -> None:
        self.forget(socket)
        history, before = _input(request), request.text("previous_response_id")
        if history and (parse_object(history[-1]) or {}).get("type") == "compaction_trigger":
            history.pop()
        if compacted := [at for at, item in enumerate(output) if item.get("type") == "compaction"]:
            history, before, output = (
                list(filter(_outlives_compaction, history)),
                None,
                output[compacted[-1] :],
            )
        history += map(dumps, output)
        if (size := sum(map(len, history))) <= self._max_bytes:
            self._latest[socket] = Transcript(id, history, before, size)
            self._room -= size
        while self._room < 0:
            self.forget(next(iter(self._latest)))

    def forget(self, socket: object) -> None:
        if known := self._latest.pop(socket, None):
            self._room += known.size


def _input(request: Body) -> list[bytes]:
    given = request.elements("input")
    text = None if given else request.text("input")
    return given if text is None else [dumps(items.input_message(text))]


def _outlives_compaction(raw: bytes) -> bool:
    """Instructions and tool declarations are not part of what is summarised."""
    item = parse_object(raw) or {}
    return item.get("type") == "additional_tools" or item.get("role") in ("developer", "system")
