"""Client cases: how one is declared, and the task that a client's test carries out for it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from inspect import cleandoc
from types import TracebackType
from typing import Any, ClassVar, Self, TypeVar

import pytest

from hopspec.errors import UsageError
from hopspec.scenarios import discover, matches, variants
from hopspec.testing.options import MARKER
from hopspec_mock import Request, Upstream
from hopspec_wire.jsontext import Json
from hopspec_wire.tomlfile import suggestion

Body = TypeVar("Body", bound=Callable[..., Iterator[None]])
FEATURES = ("tools", "conversation", "reasoning", "reasoning-text", "retries", "session", "websocket")


@dataclass(frozen=True)
class ClientCase:
    id: str
    doc: str
    needs: frozenset[str]
    play: Callable[["ClientTask"], Iterator[None]]


CASES: dict[str, ClientCase] = {}


class ClientTask:
    """Inside `with`, a test has its client ask `prompts`, and reports what the client made of the replies.

    An exception in the block counts as the client reporting a failure. Leaving the block gives the verdict.
    """

    api_key = "client-key"
    model = "mock-model"
    tool: ClassVar[Json] = {
        "type": "function",
        "name": "look_up",
        "description": "Look a bird up.",
        "parameters": {"type": "object", "properties": {"bird": {"type": "string"}}, "required": ["bird"]},
    }

    def __init__(self, case: ClientCase, upstream: Upstream) -> None:
        self.case, self.upstream, self.base_url = case, upstream, upstream.base_url
        self.prompts = ["Name a bird."]  # Of one conversation, in order.
        self.websocket = False  # Whether the client should try WebSocket first.
        self.answers: list[str] = []
        self.tool_calls: list[object] = []
        self.reasoning = ""
        self.error: Exception | None = None
        self._play = case.play(self)
        next(self._play)
        upstream.configure(websocket=self.websocket)

    def answer(self, text: str) -> None:
        """The client took this for the successful answer to a prompt."""
        self.answers.append(text)

    def call_tool(self, arguments: object) -> str:
        """The implementation of `tool`."""
        self.tool_calls.append(arguments)
        return "It wades."

    def show_reasoning(self, delta: str) -> None:
        """The client showed this piece of reasoning as it arrived."""
        self.reasoning += delta

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        __tracebackhide__ = True
        if not isinstance(error, Exception | None) or (error and not self.requests):
            return False  # The test itself is broken, or was interrupted.
        self.error = error
        self.expect(self.requests, "The client sent no request to `base_url`.")
        streams = all(request.json.get("stream") or request.method == "WS" for request in self.requests)
        self.expect(streams, "The client did not ask for a stream, and these cases are about streams.")
        next(self._play, None)
        return True

    @property
    def requests(self) -> list[Request]:
        """The turns, without model lists and handshakes."""
        turns = (request for request in self.upstream.requests if request.path.endswith("/responses"))
        return [turn for turn in turns if turn.method != "GET" and turn.json.get("generate") is not False]

    def expect(self, holds: object, message: str) -> None:
        __tracebackhide__ = True
        if not holds:
            raise AssertionError(f"{message}\n{self.case.id}: {self.case.doc}") from self.error

    def expect_answers(self, *texts: str) -> None:
        """The client succeeded, with exactly these answers."""
        __tracebackhide__ = True
        self.expect(self.error is None, f"The client raised {self.error!r:.300}.")
        shown = f"The client answered {self.answers!r:.300}, and the model said {list(texts)!r:.300}."
        self.expect(self.answers == list(texts), shown)


def client_case(
    id: str, *, needs: Iterable[str] = (), cases: Mapping[str, Any] | None = None
) -> Callable[[Body], Body]:
    """Declare a client case: a generator that scripts `task.upstream`, yields to the client, and judges.

    With `cases`, each becomes `id/name` and is passed as the second argument.
    """

    def register(body: Body) -> Body:
        for full_id, play, _ in variants(id, body, cases):
            if full_id in CASES:
                raise UsageError(f"two client cases have the id {full_id}")
            CASES[full_id] = ClientCase(full_id, cleandoc(body.__doc__ or ""), frozenset(needs), play)
        return body

    return register


def client_cases(
    *patterns: str, features: Sequence[str] = (), known_failures: Mapping[str, str] | None = None
) -> pytest.MarkDecorator:
    """Run a test once for each client case that a pattern matches, through the fixture `client_task`.

    A case that needs a feature which is not declared is skipped. A known failure is a strict xfail.
    """
    discover("client")
    known = list(dict.fromkeys([*FEATURES, *(name for case in CASES.values() for name in case.needs)]))
    for name in features:
        if name not in known:
            raise UsageError(f"unknown client feature `{name}`{suggestion(name, known)}")
    missing = {id: sorted(case.needs - set(features)) for id, case in CASES.items()}
    skips = {id: f"the client does not declare `{names[0]}`" for id, names in missing.items() if names}
    return parametrized("client_task", CASES, patterns, known_failures or {}, skips)


def parametrized(
    fixture: str,
    cases: Mapping[str, object],
    patterns: Sequence[str],
    known: Mapping[str, str],
    skips: Mapping[str, str],
) -> pytest.MarkDecorator:
    for pattern in [*patterns, *known]:
        if not any(matches(id, pattern) for id in cases):
            raise UsageError(f"no case matches `{pattern}`{suggestion(pattern, list(cases))}")
    params = []
    for id in sorted(id for id in cases if any(matches(id, pattern) for pattern in patterns or ["*"])):
        marks = [getattr(pytest.mark, MARKER), *[pytest.mark.skip(skips.get(id, ""))] * (id in skips)]
        reasons = (reason for key, reason in known.items() if matches(id, key))
        marks += [pytest.mark.xfail(reason=reason, strict=True, raises=AssertionError) for reason in reasons]
        params.append(pytest.param(cases[id], id=id, marks=marks))
    return pytest.mark.parametrize(fixture, params, indirect=True)
