"""One made-up exchange, as data: it can be drawn, shrunk, saved and played again."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

from hopspec.errors import UsageError
from hopspec.fuzzing.spelling import Spelling
from hopspec.hop import Hop
from hopspec_mock import Inside, Reply
from hopspec_wire import items, tomlfile
from hopspec_wire.jsontext import Json, dumps, loads

FORMAT = 1
EVENTS = 8  # Every reply here has more, so that a position up to this one is before its end.
_HOLD_BACK = 0.3
Position = Annotated[int, msgspec.Meta(ge=1, le=EVENTS)]


class Failure(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    """How one attempt goes wrong: a status, or a cut after or inside an event. With neither, before the head."""

    status: Annotated[int, msgspec.Meta(ge=400, le=599)] | None = None
    event: Position | None = None
    inside: bool = False
    how: Literal["reset", "close", "end"] = "reset"


class Case(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    stream: bool = True
    text: str = ""
    fields: Json = {}
    input: list[Json] = []
    spelling: Spelling | None = None
    model_last: bool = False
    answer: str = ""
    output: list[Json] = []
    events: list[tuple[Position, Json]] = []
    crlf: bool = False
    splits: list[Annotated[int, msgspec.Meta(ge=1)]] = []
    failures: list[Failure] = []  # Of the first attempts, whichever upstream they go to.

    async def play(self, hop: Hop) -> None:
        body = {
            "stream": self.stream,
            "input": [items.input_message(f"Say{self.text}"), *self.input],
            **self.fields,
        }
        body = body | {"model": hop.model} if self.model_last else {"model": hop.model} | body
        good = self._reply()
        replies = [self._failing(good, failure, hop) for failure in self.failures]
        await hop.send(
            (self.spelling or Spelling()).write(body),
            lambda _: replies.pop(0) if replies else good,
            client="sdk",
        )

    def _reply(self) -> Reply:
        reply = Reply(f"Yes{self.answer}", *self.output)
        if self.stream:
            for position, event in self.events:
                reply = reply.insert(position, event)
            reply = reply.framing(newline="\r\n" if self.crlf else "\n")
        return reply.split(*self.splits) if self.splits else reply

    def _failing(self, reply: Reply, failure: Failure, hop: Hop) -> Reply:
        if failure.status:
            return Reply.error(failure.status)
        if failure.event is None:
            return reply.cut("before-headers")
        if not self.stream:
            return reply.cut(Inside(1), "reset" if failure.how == "reset" else "close")
        reply = reply.wait(failure.event - 1 or "after-headers", hop.seen(failure.event - 1, _HOLD_BACK))
        return reply.cut(Inside(failure.event) if failure.inside else failure.event, failure.how)

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(msgspec.json.format(dumps({"format": FORMAT, "case": self})) + b"\n")

    @classmethod
    def load(cls, path: Path) -> "Case":
        try:
            saved = loads(path.read_text("utf-8-sig"))
            if not isinstance(saved, dict) or "case" not in saved:
                raise ValueError("this is not a file that `hopspec fuzz` saved")
            if saved.get("format") != FORMAT:
                raise ValueError(f"its format is {saved.get('format')!r}, and this release reads {FORMAT}")
            return tomlfile.convert(saved["case"], cls)
        except (OSError, ValueError) as error:
            raise UsageError(f"{path}: {getattr(error, 'strerror', error)}") from None
