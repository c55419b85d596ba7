"""A step of a script as plain data, the form that files and the control API use."""

import base64
from collections.abc import Callable
from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType

from hopspec_mock.reply import Byte, Event, How, Inside, Position, Reply, ScriptError, require
from hopspec_mock.steps import Responder
from hopspec_mock.textmodel import as_text
from hopspec_mock.waiting import Gate
from hopspec_wire import items
from hopspec_wire.jsontext import Json
from hopspec_wire.tomlfile import convert

GateByName = Callable[[str], Gate]
HeaderValue = str | int | float | None


class Shape(Struct, forbid_unknown_fields=True, kw_only=True):
    def given(self) -> Json:
        """The fields that were written."""
        values = ((name, getattr(self, name)) for name in self.__struct_fields__)
        return {name: value for name, value in values if value is not UNSET}


class Place(Shape):
    at: int | str | None = None
    byte: int | None = None
    inside: int | str | None = None

    @property
    def position(self) -> Position:
        byte = None if self.byte is None else Byte(self.byte)
        inside = None if self.inside is None else Inside(self.inside)
        given = [each for each in (self.at, byte, inside) if each is not None]
        require(len(given) == 1, "give exactly one of `at`, `byte` and `inside`")
        return given[0]


class Cut(Place):
    how: How = "reset"
    code: int = 1000


class Stall(Place):
    seconds: float | None = None


class Wait(Place, kw_only=True):
    gate: str


class Insertion(Place, kw_only=True):
    event: str | Json


class When(Shape):
    path: str | UnsetType = UNSET
    model: str | UnsetType = UNSET
    header: str | dict[str, str] | UnsetType = UNSET
    item: str | UnsetType = UNSET
    text: str | UnsetType = UNSET
    method: str | UnsetType = UNSET


class Error(Shape):
    status: int
    code: str | None = None
    message: str | None = None
    retry_after: int | float | str | None = None
    type: str | None = None
    param: str | None = None


class Style(Shape):
    newline: str | UnsetType = UNSET
    event_line: bool | UnsetType = UNSET
    multiline: bool | UnsetType = UNSET
    space: bool | UnsetType = UNSET
    comments: bool | UnsetType = UNSET
    done: bool | UnsetType = UNSET
    bom: bool | UnsetType = UNSET
    ids: bool | UnsetType = UNSET


class Splitting(Shape):
    offsets: tuple[int, ...] = ()
    every: int | None = None
    character: bool = False
    pause: float | None = None


class ShortItem(Shape):
    id: str | UnsetType = UNSET
    status: str | UnsetType = UNSET


class ShortMessage(ShortItem, kw_only=True):
    text: str
    phase: str | UnsetType = UNSET


class ShortReasoning(ShortItem, kw_only=True):
    reasoning: str | list[str] | None
    encrypted_content: str | UnsetType | None = UNSET


class ShortCall(ShortItem, kw_only=True):
    call: str
    call_id: str | UnsetType = UNSET
    namespace: str | UnsetType = UNSET


class ShortFunctionCall(ShortCall, kw_only=True):
    arguments: str | Json | UnsetType = UNSET


class ShortCustomCall(ShortCall, kw_only=True):
    input: str


class StepData(Shape):
    output: str | Json | list[str | Json] | UnsetType = UNSET
    error: int | Error | UnsetType = UNSET
    stream: bool | UnsetType = UNSET
    usage: Json | UnsetType | None = UNSET
    ending: Literal["completed", "incomplete", "failed"] | UnsetType = UNSET
    response: Json | UnsetType = UNSET
    deltas: int | UnsetType = UNSET
    headers: dict[str, HeaderValue] | list[tuple[str, HeaderValue]] | UnsetType = UNSET
    status: int | UnsetType = UNSET
    json: Any = UNSET
    body: str | Json | UnsetType = UNSET
    events: list[str | Json] | UnsetType = UNSET
    encoding: Literal["identity", "gzip", "deflate", "zstd"] | UnsetType = UNSET
    validate: bool | UnsetType = UNSET
    text_model: bool | str = False
    when: When | UnsetType = UNSET
    times: int | Literal["always"] | UnsetType = UNSET
    insert: Insertion | list[Insertion] | UnsetType = UNSET
    drop: int | str | list[int | str] | UnsetType = UNSET
    framing: Style | UnsetType = UNSET
    wait: Wait | list[Wait] | UnsetType = UNSET
    stall: int | str | Stall | list[Stall] | UnsetType = UNSET
    cut: int | str | Cut | UnsetType = UNSET
    pace: float | UnsetType = UNSET
    split: Splitting | UnsetType = UNSET
    wrong_length: int | UnsetType = UNSET
    wrong_encoding: str | UnsetType = UNSET
    then_reset: Literal["at-once", "on-reuse"] | UnsetType = UNSET
    timing: tuple[tuple[int | Literal["before-headers"], float], ...] | UnsetType = UNSET


class KeyedError(ScriptError):
    """A fault in the value of one key of a step."""

    def __init__(self, key: str, cause: Exception) -> None:
        super().__init__(f"{cause} - at `{key}`")


_CHAINED: dict[str, Callable[[Reply, Any, GateByName], Reply]] = {
    "when": lambda reply, when, _: reply.when(**when.given()),
    "times": lambda reply, n, _: reply.always() if n == "always" else reply.times(n),
    "insert": lambda reply, insertion, _: reply.insert(insertion.position, _event(insertion.event)),
    "drop": lambda reply, event, _: reply.drop(event),
    "framing": lambda reply, style, _: reply.framing(**style.given()),
    "wait": lambda reply, wait, gate: reply.wait(wait.position, gate(wait.gate)),
    "stall": lambda reply, at, _: (
        reply.stall(at.position, at.seconds) if isinstance(at, Stall) else reply.stall(at)
    ),
    "cut": lambda reply, at, _: (
        reply.cut(at.position, at.how, code=at.code) if isinstance(at, Cut) else reply.cut(at)
    ),
    "pace": lambda reply, seconds, _: reply.pace(seconds),
    "split": lambda reply, s, _: reply.split(*s.offsets, every=s.every, character=s.character, pause=s.pause),
    "wrong_length": lambda reply, by, _: reply.wrong_length(by),
    "wrong_encoding": lambda reply, claimed, _: reply.wrong_encoding(claimed),
    "then_reset": lambda reply, when, _: reply.then_reset(on_reuse=when == "on-reuse"),
    "timing": lambda reply, gaps, _: reply.stalls(
        (Byte(at) if isinstance(at, int) else at, seconds) for at, seconds in gaps
    ),
}


def reply_from(data: object, gate: GateByName, timing: bool = True) -> Reply | Responder:
    """Keys that stand for methods apply in the order written. `timing`: keep recorded delays."""
    if isinstance(data, str):
        key, colon, rest = data.partition(":")
        is_key = colon and key in StepData.__struct_fields__ and not rest.startswith(" ")
        require(not is_key, f"put a plain space after `{key}:`, or it would be text to answer with")
        data = {"output": data}
    try:
        fields = convert(data, StepData).given()
    except ValueError as error:
        raise ScriptError(str(error)) from None
    assert isinstance(data, dict)
    text_model = fields.pop("text_model")
    reply = _content({name: value for name, value in fields.items() if name not in _CHAINED})
    for key in data:
        if key in _CHAINED and (timing or key != "timing"):
            try:
                for value in _listed(fields[key]):
                    reply = _CHAINED[key](reply, value, gate)
            except ValueError as error:
                raise KeyedError(key, error) from None
    return as_text(reply, None if text_model is True else text_model) if text_model else reply


def _content(options: Json) -> Reply:
    for key, read in (("output", _item), ("events", _event), ("body", _raw)):
        try:
            if key in options:
                options[key] = read(options[key]) if key == "body" else [*map(read, _listed(options[key]))]
        except ValueError as error:
            raise KeyedError(key, error) from None
    output, error_data = options.pop("output", ()), options.pop("error", None)
    if error_data is None:
        return Reply(*output, **options)
    require(not output and "status" not in options, "`error` goes with neither `output` nor `status`")
    problem = Error(status=error_data) if isinstance(error_data, int) else error_data
    return Reply.error(**problem.given(), **options)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _item(given: str | Json) -> str | Json:
    """An item with a `type` goes as it is. The others are short forms."""
    if isinstance(given, str) or "type" in given:
        return given
    if "call" in given and "input" in given:
        fields = convert(given, ShortCustomCall).given()
        return items.custom_tool_call(fields.pop("call"), **fields)
    if "call" in given:
        fields = convert(given, ShortFunctionCall).given()
        return items.function_call(fields.pop("call"), **fields)
    if "reasoning" in given:
        fields = convert(given, ShortReasoning).given()
        return items.reasoning(*_listed(fields.pop("reasoning") or []), **fields)
    require("text" in given, "an item needs one of `type`, `text`, `call` and `reasoning`")
    return items.message(**convert(given, ShortMessage).given())


def _event(given: str | Json) -> Event:
    return given if isinstance(given, dict) and list(given) != ["base64"] else _raw(given)


def _raw(given: str | Json) -> bytes:
    if isinstance(given, str):
        return given.encode()
    require(list(given) == ["base64"], "raw bytes are a string or {base64: ...}; for a JSON body use `json`")
    return base64.b64decode(str(given["base64"]), validate=True)
