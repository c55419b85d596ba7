"""A scripted reply: immutable data that says what to answer, to which request, and what goes wrong."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, NamedTuple, Self, TypedDict, Unpack

from hopspec_mock.waiting import Gate
from hopspec_wire import codings, items
from hopspec_wire.jsontext import Json

Event = Json | bytes
How = Literal["reset", "close", "end"]
Headers = Mapping[str, str | None] | Iterable[tuple[str, str | None]]
HEAD_POSITIONS = ("before-headers", "in-headers")
SIMULATED: Any = ...  # Stands for an option that was not given, where None has a meaning.


class ScriptError(ValueError):
    """A script is wrong, or the requests did not fit it."""


class Byte(NamedTuple):
    """After this many bytes of the body. A negative number counts from its end."""

    offset: int


class Inside(NamedTuple):
    """Halfway through the frame of an event, given by number or type."""

    event: int | str


Position = int | str | Byte | Inside


class Action(NamedTuple):
    at: Position
    cut: How | None = None
    gate: Gate | None = None
    seconds: float | None = None  # With none of the three, it stalls until the peer hangs up.
    code: int = 1000  # Of the close frame, where a WebSocket is cut by an `end`.

    async def delay(self) -> None:
        if self.seconds is None:
            await (self.gate or Gate()).pass_through()
        else:
            await asyncio.sleep(self.seconds)


class Insert(NamedTuple):
    at: Position
    event: Event


class Drop(NamedTuple):
    event: int | str


class Split(NamedTuple):
    offsets: tuple[int, ...]
    every: int | None
    character: bool
    pause: float


class Match(NamedTuple):
    path: str | None = None
    model: str | None = None
    header: str | Mapping[str, str] | tuple[str, str] | None = None
    item: str | None = None
    text: str | None = None
    method: str | None = None


class Framing(NamedTuple):
    newline: str = "\n"
    event_line: bool = True
    multiline: bool = False
    space: bool = True
    comments: bool = False
    done: bool | None = None  # By default only Chat Completions ends with `[DONE]`.
    bom: bool = False
    ids: bool = False


class Options(TypedDict, total=False):
    stream: bool | None
    usage: Json | None
    ending: Literal["completed", "incomplete", "failed"]
    response: Json
    deltas: int | None
    headers: Headers
    status: int
    json: Any
    body: bytes | None
    events: Sequence[Event] | None
    encoding: str | None
    validate: bool


def require(condition: object, message: str) -> None:
    if not condition:
        raise ScriptError(message)


@dataclass(frozen=True, slots=True, init=False, repr=False, eq=False)
class Reply:
    """`output` is strings, each a message, and items. With none, the simulator supplies the content."""

    output: tuple[Json, ...] = ()
    stream: bool | None = None
    usage: Json | None = SIMULATED
    ending: str | None = None
    response: Json | None = None
    deltas: int | None = None
    headers: tuple[tuple[str, str | None], ...] = ()
    status: int = 200
    json: Any = SIMULATED
    body: bytes | None = None
    events: Sequence[Event] | None = None
    encoding: str | None = None
    validate: bool = False

    problem: Json | None = None
    match: Match | None = None
    count: int | None = 1
    edits: tuple[Insert | Drop | Callable[[list[Any]], Iterable[Event]], ...] = ()
    style: Framing | None = None
    actions: tuple[Action, ...] = ()
    interval: float | None = None
    splits: tuple[Split, ...] = ()
    length_error: int = 0
    claimed_encoding: str | None = None
    resets: Literal["at-once", "on-reuse"] | None = None
    is_plain: bool = True  # Nothing looks inside the body or interrupts it, so it can go in one write.

    def __init__(self, *output: str | Json, **options: Unpack[Options]) -> None:
        for name in options.keys() - Options.__annotations__.keys():
            raise ScriptError(f"unknown option `{name}`; there are {', '.join(Options.__annotations__)}")
        require(all(isinstance(each, str | dict) for each in output), "output is strings and item dicts")
        given = options.get("headers") or ()
        pairs = given.items() if isinstance(given, Mapping) else given
        said = tuple(items.message(each) if isinstance(each, str) else each for each in output)
        headers = tuple((name, None if value is None else str(value)) for name, value in pairs)
        self._set({**_DEFAULTS, **options, "output": said, "headers": headers})
        self._check()

    def _check(self) -> None:
        bodies = [
            bool(self.output),
            self.json is not SIMULATED,
            self.body is not None,
            self.events is not None,
        ]
        require(sum(bodies) <= 1, "give only one of output, json, body and events")
        require(self.ending in (None, "completed", "incomplete", "failed"), f"unknown ending {self.ending!r}")
        require(self.encoding in (None, *codings.CODINGS), f"encoding is one of {', '.join(codings.CODINGS)}")
        require(100 <= self.status <= 999, "a status has three digits")
        require(self.deltas is None or self.deltas > 0, "deltas must be at least 1")
        for name, value in self.headers:
            line = f"{name}{value}"
            require("\r" not in line and "\n" not in line, f"header {name!r} holds a line break")

    def __repr__(self) -> str:
        given = ((name, getattr(self, name)) for name in _DEFAULTS if name != "is_plain")
        shown = (f"{name}={value!r:.200}" for name, value in given if value != _DEFAULTS[name])
        return f"Reply({', '.join(shown)})"

    def _set(self, values: Mapping[str, object]) -> None:
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def _with(self, **changes: object) -> Self:
        changed = object.__new__(type(self))
        changed._set({name: getattr(self, name) for name in _DEFAULTS} | changes)
        return changed

    def _faulty(self, **changes: object) -> Self:
        return self._with(is_plain=False, **changes)

    @classmethod
    def error(
        cls,
        status: int,
        code: str | None = None,
        message: str | None = None,
        retry_after: float | str | None = None,
        *,
        type: str | None = None,
        param: str | None = None,
        **options: Any,
    ) -> Self:
        """An HTTP error in the envelope of the protocol that was called."""
        reply = cls(status=status, **options)
        waits = () if retry_after is None else (("retry-after", str(retry_after)),)
        return reply._with(
            problem=error_body(status, code, message, type, param), headers=reply.headers + waits
        )

    def when(
        self,
        *,
        path: str | None = None,
        model: str | None = None,
        header: str | Mapping[str, str] | tuple[str, str] | None = None,
        item: str | None = None,
        text: str | None = None,
        method: str | None = None,
    ) -> Self:
        """Answer only a request whose path ends so, with this model, header, item type, text and method."""
        given = Match(path, model, header, item, text, method)._asdict()
        kept = self.match or Match()
        return self._with(match=kept._replace(**{k: v for k, v in given.items() if v is not None}))

    def times(self, n: int) -> Self:
        require(n > 0, "times must be at least 1")
        return self._with(count=n)

    def always(self) -> Self:
        return self._with(count=None)

    def insert(self, at: Position, event: Event) -> Self:
        """Add an event or raw bytes. The events are numbered afresh."""
        require(at not in HEAD_POSITIONS, f"nothing can be inserted {at}")
        return self._faulty(edits=(*self.edits, Insert(at, event)))

    def drop(self, event: int | str) -> Self:
        """Leave out the Nth event, or every event of a type. The rest are numbered afresh."""
        return self._faulty(edits=(*self.edits, Drop(event)))

    def edit(self, change: Callable[[list[Any]], Iterable[Event]]) -> Self:
        """Send what `change` makes of a copy of the events."""
        return self._faulty(edits=(*self.edits, change))

    def framing(self, **style: Any) -> Self:
        """Frame the events in another way. See `Framing` for the choices."""
        for name in style.keys() - set(Framing._fields):
            raise ScriptError(f"unknown framing `{name}`; there are {', '.join(Framing._fields)}")
        require(style.get("newline", "\n") in ("\n", "\r\n", "\r"), r'newline is "\n", "\r\n" or "\r"')
        return self._faulty(style=(self.style or Framing())._replace(**style))

    def wait(self, at: Position, gate: Gate) -> Self:
        return self._act(Action(at, gate=gate))

    def stall(self, at: Position, seconds: float | None = None) -> Self:
        """Send nothing for a time, or until the peer hangs up."""
        return self.stalls([(at, seconds)])

    def stalls(self, gaps: Iterable[tuple[Position, float | None]]) -> Self:
        """Many stalls at once, each a position and a time. A recording has one for most events."""
        actions = [Action(at, seconds=seconds) for at, seconds in gaps]
        require(
            all(action.seconds is None or action.seconds >= 0 for action in actions),
            "a stall cannot be negative",
        )
        return self._act(*actions)

    def cut(self, at: Position, how: How = "reset", *, code: int = 1000) -> Self:
        """Stop with a TCP `reset`, a `close` in mid-body, or a clean but early `end` of the body.

        On a WebSocket, the `end` is a close frame with this `code`.
        """
        require(1000 <= code <= 4999, "a close code is from 1000 to 4999")
        require(how in ("reset", "close", "end"), f"a cut is a reset, close or end, not {how!r}")
        require(how != "end" or at not in HEAD_POSITIONS, f"a body cannot end {at}; use close or reset")
        return self._act(Action(at, cut=how, code=code))

    def _act(self, *actions: Action) -> Self:
        known = (*HEAD_POSITIONS, "after-headers")
        for at in (action.at for action in actions):
            if not isinstance(at, Position):
                raise ScriptError(f"{at!r} is not a position")
            if isinstance(at, str) and "header" in at.lower() and at not in known:
                raise ScriptError(f"{at!r} is not one of {', '.join(known)}")
        return self._faulty(actions=(*self.actions, *actions))

    def pace(self, seconds: float) -> Self:
        """Leave this long between events."""
        require(seconds >= 0, "a pace cannot be negative")
        return self._faulty(interval=seconds)

    def split(
        self, *offsets: int, every: int | None = None, character: bool = False, pause: float | None = None
    ) -> Self:
        """Begin a new TCP write at byte offsets, every N bytes, or inside each non-ASCII character."""
        require(offsets or every or character, "say where to split: offsets, every or character")
        require(every is None or every > 0, "every must be at least 1")
        if pause is None:
            pause = 0 if every else 0.002  # Without a pause, a busy peer reads two writes as one.
        return self._faulty(splits=(*self.splits, Split(offsets, every, character, pause)))

    def wrong_length(self, by: int) -> Self:
        """Declare a `content-length` that is `by` bytes too long, or too short if negative, then close."""
        require(by, "a length that is wrong by 0 is right")
        return self._faulty(length_error=by)

    def wrong_encoding(self, claimed: str = "gzip") -> Self:
        """Declare a `content-encoding` that the body is not in."""
        return self._faulty(claimed_encoding=claimed)

    def then_reset(self, *, on_reuse: bool = False) -> Self:
        """Reset the kept-alive socket after the whole reply: at once, or when the peer next uses it."""
        return self._faulty(resets="on-reuse" if on_reuse else "at-once")


_DEFAULTS = {field.name: field.default for field in fields(Reply)}
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def error_body(
    status: int,
    code: str | None = None,
    message: str | None = None,
    type: str | None = None,
    param: str | None = None,
) -> Json:
    usual = "server_error" if status >= 500 else _ERROR_TYPES.get(status, "invalid_request_error")
    message = message or f"The mock upstream was told to answer {status}."
    return items.error(message, code, type=type or usual, param=param)
