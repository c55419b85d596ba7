"""An exchange through a gateway: the client's call, and each attempt that it caused upstream."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hopspec.client import Call, Headers
from hopspec.plan import Endpoint
from hopspec.requirements import Requirement
from hopspec.results import Leg, Message, Transcript
from hopspec.text import shorten
from hopspec_mock import Reply, Request

_PROGRESS = 4096  # Bytes in one wait.
# A list answers one attempt after another, and its last reply stays.
Answer = Reply | Callable[[Request], Reply] | Sequence[Reply]


class Attempt(NamedTuple):
    endpoint: Endpoint
    request: Request

    @property
    def label(self) -> str:
        return self.endpoint.label

    def leg(self) -> Leg:
        request, sent = self.request, self.request.sent
        asked = Message(f"{request.method} {request.target}", request.headers, shorten(request.body))
        start = f"HTTP {sent.status}" if sent.status else "no answer"
        answered = Message(
            start, list(sent.headers), shorten(sent.body), "" if sent.end == "complete" else sent.end
        )
        return Leg(f"upstream {self.label.upper()}", asked, answered)


@dataclass
class Terms:
    """What a scenario tells the mock and the general checks about one exchange."""

    answers: dict[str, Answer] = field(default_factory=dict)  # By upstream label.
    must_call: str = ""  # Labels of the upstreams without whose answer nothing is tested.
    marker: bytes = b""  # In the body; tells apart requests that are in flight together.
    may_refuse: bool = False
    may_change: Sequence[str] = ()
    waive: Sequence[Requirement] = ()
    compare: bool = True


class Exchange(Call):
    def __init__(
        self,
        method: str,
        base_url: str,
        path: str,
        headers: Headers,
        body: bytes,
        terms: Terms,
        journal: Callable[["Exchange"], list[Attempt]],
        **options: Any,
    ) -> None:
        super().__init__(method, base_url + path, headers, body, **options)
        self.path, self.terms, self._journal = path, terms, journal

    @property
    def attempts(self) -> list[Attempt]:
        """In the order in which they arrived upstream."""
        return self._journal(self)

    @property
    def route(self) -> str:
        """The upstreams that were called, such as "a", "ab" or "aab"."""
        return "".join(attempt.label for attempt in self.attempts)

    @property
    def forwarded(self) -> Request:
        """What the last upstream received."""
        return self.attempts[-1].request

    def _is_catching_up(self, before: int) -> bool:
        """A gateway that writes a long reply in tiny pieces is slow, not wrong. Keep-alives are too few to count."""
        sent = len(self.forwarded.sent.body) if self.attempts else 0
        return before + _PROGRESS <= len(self._received) < 2 * sent

    def transcript(self) -> Transcript:
        return Transcript(self.leg(), [attempt.leg() for attempt in self.attempts[:8]])
