"""What a conversation means, in terms that belong to no protocol."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

from hopspec_wire.jsontext import Json

T = TypeVar("T")
Ending = Literal["end", "calls", "length", "filter", "error", "cut"]
FAILURE = "The furnace went out"
NAME = re.compile(r"[A-Za-z0-9_-]+")


class Text(NamedTuple):
    text: str
    role: str = "user"


class Image(NamedTuple):
    url: str


class Thought(NamedTuple):
    text: str
    state: str = ""  # A signature or ciphertext.


class Call(NamedTuple):
    id: str
    name: str
    arguments: str
    custom: bool = False
    namespace: str | None = None


class Result(NamedTuple):
    id: str
    text: str
    image: str | None = None
    failed: bool = False


class Verbatim(NamedTuple):
    """Items or messages in the client's own protocol, such as the reply that it got before."""

    entries: list[Json]


Step = Text | Image | Thought | Call | Result
Asked = Sequence[Text | Image | Call | Result | Verbatim]
Answered = Sequence[Text | Thought | Call]


class Tool(NamedTuple):
    name: str
    description: str
    schema: Json | None  # None for a tool that takes raw text.
    namespace: str | None = None


class Tokens(NamedTuple):
    input: int  # Cached and cache-write tokens included.
    output: int
    cached: int = 0
    written: int = 0
    reasoning: int = 0


@dataclass(frozen=True)
class Ask:
    """A client's request. `choice` is `auto`, `none`, `required`, or a tool's name."""

    steps: Asked = (Text("What is the weather in Oslo?"),)
    system: str | None = None
    tools: Sequence[Tool] = ()
    choice: str | None = None
    one_call: bool = False
    limit: int | None = None
    schema: Json | None = None
    think: bool = False
    stream: bool = True
    lite: bool = False  # Responses only: the tools are declared in the input.
    extra: Json = field(default_factory=dict)


@dataclass
class Heard:
    """A request as its upstream understood it."""

    body: Json
    messages: list[list[Step]] = field(default_factory=list)
    tools: list[Tool] = field(default_factory=list)
    choice: str | None = None
    one_call: bool = False
    limit: object = None
    schema: object = None
    objections: dict[str, str] = field(default_factory=dict)  # Why the vendor would refuse it, by rule.

    @property
    def steps(self) -> list[Step]:
        return [step for message in self.messages for step in message]

    def all(self, kind: type[T]) -> list[T]:
        return [step for step in self.steps if isinstance(step, kind)]

    def refuse(self, rule: str, message: str) -> None:
        self.objections.setdefault(rule, message)

    def check_tool_names(self, longest: int) -> None:
        for name, count in Counter(tool.name for tool in self.tools).items():
            if not NAME.fullmatch(name) or len(name) > longest:
                self.refuse("tool-name", f"`{name}` is not up to {longest} letters, digits, `_` and `-`")
            if count > 1:
                self.refuse("tool-name-unique", f"{count} tools are named `{name}`")

    def check_call_ids_unique(self) -> None:
        for id, count in Counter(call.id for call in self.all(Call)).items():
            if count > 1:
                self.refuse("call-id-unique", f"{count} calls have the id `{id}`")

    def check_results_follow_calls(self, turns: Iterable[list[Step]]) -> None:
        """The rule of Chat and Anthropic: a turn's calls are all answered before anything else is said."""
        waiting: list[str] = []
        after: list[Step] = [Text("")]
        for turn in [*turns, after]:
            answered = [step.id for step in turn if isinstance(step, Result)]
            for id in answered:
                if id in waiting:
                    waiting.remove(id)
                else:
                    self.refuse("pairing", f"the result for `{id}` does not follow its call")
            if waiting and (len(answered) < len(turn) or not answered):
                self.refuse("pairing", f"the call `{waiting[0]}` is not directly followed by its result")
            waiting += [step.id for step in turn if isinstance(step, Call)]


@dataclass(frozen=True)
class Answer:
    """What an upstream is to reply."""

    steps: Answered = (Text("It is sunny in Oslo."),)
    ending: Ending = "end"  # With calls, `end` becomes the protocol's word for a handoff.
    tokens: Tokens = Tokens(31, 17)  # noqa: RUF009
    interleaved: bool = False  # The pieces of the calls' arguments take turns.
    deltas: bool = True  # False: arguments come only with the finished call.
    id: str = "7f3a"

    @property
    def calls(self) -> list[Call]:
        return [step for step in self.steps if isinstance(step, Call)]

    @property
    def stop(self) -> Ending:
        return "calls" if self.ending == "end" and self.calls else self.ending

    def argument_pieces(self) -> list[tuple[int, str]]:
        """Each piece with the number of its call, taking turns."""
        runs = [[(n, piece) for piece in pieces(call.arguments)] for n, call in enumerate(self.calls)]
        return [piece for turn in zip_longest(*runs) for piece in turn if piece]


@dataclass
class Got:
    """A reply as its client understood it."""

    text: str = ""
    thought: str = ""
    calls: list[Call] = field(default_factory=list)
    ending: Ending = "cut"
    error: str = ""
    tokens: Tokens | None = None
    replay: list[Json] = field(default_factory=list)  # What the client would add to its history.
    defects: dict[str, str] = field(default_factory=dict)  # Why the client's SDK would stumble, by rule.


class Dialect(Protocol):
    @property
    def PROTOCOL(self) -> str: ...

    @property
    def PATH(self) -> str: ...

    def request(self, ask: Ask) -> Json:
        """The client's side: the body, less its `model`."""

    def read_stream(self, stream: bytes) -> Got: ...

    def read_whole(self, reply: Json) -> Got: ...

    def hear(self, body: Json) -> Heard:
        """The upstream's side."""

    def events(self, answer: Answer, request: Json) -> list[Json]: ...

    def whole(self, answer: Answer, request: Json) -> Json: ...


def pieces(text: str) -> list[str]:
    """Short enough to split escapes and keys, as tokens do."""
    return [text[start : start + 7] for start in range(0, len(text), 7)]


def objects(value: object) -> Iterator[Json]:
    """The objects in what should be a list of them. A gateway may send anything."""
    return (each for each in value if isinstance(each, dict)) if isinstance(value, list) else iter(())


def at(value: Any, *path: str) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def string(value: object, *path: str) -> str:
    found = at(value, *path)
    return found if isinstance(found, str) else ""


def number(value: object, *path: str) -> int:
    found = at(value, *path)
    return int(found) if isinstance(found, int | float) else 0


def parts(content: object, text_type: str = "text") -> list[Json]:
    return [{"type": text_type, "text": content}] if isinstance(content, str) else list(objects(content))


def parsed(arguments: str) -> Any:
    """Arguments as a value, so that any spelling of the same JSON is equal. Broken ones stay text."""
    try:
        return json.loads(arguments)
    except ValueError:
        return arguments
