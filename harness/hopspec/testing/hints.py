"""The cache-hint matrix for clients: a row's settings, and what must then be on the wire."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from types import TracebackType
from typing import Any, Literal, Self

import pytest

from hopspec.scenarios import discover
from hopspec.testing.clients import parametrized
from hopspec_mock import Request, Upstream
from hopspec_wire.jsontext import Json

_PATHS = {"responses": "/responses", "chat": "/chat/completions"}


@dataclass(kw_only=True)
class HintSettings:
    """How the client is set up for one request. None stands for a setting that is absent."""

    base_url: str
    api: Literal["responses", "chat"]
    mode: str | None = "auto"  # The provider's.
    model_mode: str | None = None
    prompt_caching: object = None  # The boolean setting that the modes replaced.
    retention: Literal["short", "long", "none"] = "short"
    session_id: str | None = "conv-1"
    explicit_cache_model: bool = False  # The model takes `prompt_cache_options.mode = "explicit"`.
    body: Json = field(default_factory=dict)  # Fields that the caller has put in the request.
    headers: dict[str, str] = field(default_factory=dict)  # Likewise.


@dataclass(frozen=True)
class Hints:
    """The cache fields of a request, and its `x-session-id` headers."""

    body: Json = field(default_factory=dict)
    sessions: tuple[Any, ...] = ()

    @classmethod
    def of(cls, request: Request) -> "Hints":
        body = {name: value for name, value in request.json.items() if name.startswith("prompt_cache_")}
        return cls(body, tuple(value for name, value in request.headers if name.lower() == "x-session-id"))

    def __str__(self) -> str:
        parts = [*self.body.items(), *(("x-session-id", value) for value in self.sessions)]
        return ", ".join(f"{name} = {value!r}" for name, value in parts) or "no hint"


@dataclass(frozen=True)
class HintCase:
    settings: HintSettings
    accepted: tuple[Hints, ...]
    may_refuse: bool = False  # The settings are wrong, so the client may raise.


HINT_CASES: dict[str, HintCase] = {}


class HintTask(HintSettings):
    """Inside `with`, a test has its client send one request under these settings."""

    api_key = "client-key"
    model = "mock-model"

    def __init__(self, case: HintCase, upstream: Upstream) -> None:
        super().__init__(**copy.deepcopy(vars(case.settings)))
        self._case, self._upstream = case, upstream
        upstream.validate = False  # Some rows send what a vendor would refuse.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        __tracebackhide__ = True
        sent = [request for request in self._upstream.requests if request.method == "POST"]
        if error and not (self._case.may_refuse and isinstance(error, Exception)):
            return False
        self._expect(sent or error, "The client sent no request through httpx.")
        for request in sent:
            self._expect(request.path.endswith(_PATHS[self.api]), f"The client called {request.target}.")
            wanted, found = " or ".join(map(str, self._case.accepted)), Hints.of(request)
            self._expect(found in self._case.accepted, f"Expected {wanted}, and the request has {found}.")
            for name, value in self._case.settings.body.items():
                is_kept = name.startswith("prompt_cache_") or request.json.get(name) == value
                self._expect(is_kept, f"The caller's `{name}` was changed.")
        given = self._case.settings
        self._expect(
            (self.body, self.headers) == (given.body, given.headers), "The caller's dict was changed."
        )
        return True

    def _expect(self, holds: object, message: str) -> None:
        __tracebackhide__ = True
        if not holds:
            given = self._case.settings
            shown = ", ".join(f"{each.name}={getattr(given, each.name)!r:.100}" for each in fields(given))
            raise AssertionError(f"{message}\nSettings: {shown}")


def cache_hint_cases(*patterns: str, known_failures: Mapping[str, str] | None = None) -> pytest.MarkDecorator:
    """Run a test once for each row that a pattern matches, through the fixture `cache_hint_task`."""
    discover("client")
    return parametrized("cache_hint_task", HINT_CASES, patterns, known_failures or {}, {})
