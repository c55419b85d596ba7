"""One request as the client made it, and the two interfaces of the client's side."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from multidict import MultiMapping

from hopspec_gateway.body import Body
from hopspec_gateway.config import Channel, Key
from hopspec_gateway.protocols.base import Meter
from hopspec_gateway.reply import Headers
from hopspec_wire.jsontext import Json

if TYPE_CHECKING:
    from hopspec_gateway.carriers.websocket import SocketTurn

SESSION_HEADERS = ("session-id", "session_id", "thread-id", "conversation_id", "x-session-id")


@dataclass(slots=True)
class Call:
    protocol: type[Meter]
    endpoint: str  # The path under /v1, such as `responses/compact`.
    key: Key
    body: Body
    headers: MultiMapping[str]
    query: str = ""
    socket: "SocketTurn | None" = None  # For a turn that came over a WebSocket.
    translated: bool = False  # The client spoke another protocol.
    model: str = field(init=False)
    stream: bool = field(init=False)
    stored: bool = field(init=False)
    conversation: str | None = field(init=False)

    def __post_init__(self) -> None:
        self.model = self.body.text("model") or ""
        self.stream = self.body.get("stream") is True
        self.stored = self.body.get("store") is not False
        self.conversation = self._conversation()

    def passes_through(self, channel: Channel) -> bool:
        return channel.is_native(self.protocol.name) and not self.translated

    def _conversation(self) -> str | None:
        for name in SESSION_HEADERS:
            if session := self.headers.get(name):
                return session
        # Codex's search request has no session header: its `id` is the session's.
        return self.body.text("id" if self.endpoint == "alpha/search" else "prompt_cache_key")


class Sink(Protocol):
    """Where the answer goes: either `whole`, or `begin`, any number of `write`, and `end`."""

    async def whole(self, status: int, headers: Headers, body: bytes) -> None: ...

    async def begin(self, status: int, headers: Headers) -> None: ...

    async def write(self, frames: bytes) -> None:
        """Takes whole SSE frames, and waits while the client is slow."""

    async def end(self, frames: bytes) -> None: ...


class DirectSink:
    """A Sink that can often take frames without a wait."""

    @property
    def ready(self) -> bool:
        raise NotImplementedError

    def put(self, frames: bytes) -> None:
        """Send whole frames at once. Only while `ready`."""
        raise NotImplementedError


class Front(Protocol):
    """A Chat or Anthropic request in Responses terms, and the way back for its answer."""

    @property
    def body(self) -> Body: ...

    def body_for(self, channel: Channel, body: Body, record: Json) -> Body:
        """The request as this channel should get it. May raise CannotCarry."""

    def event(self, event: Json) -> bytes: ...

    def response(self, response: Json) -> Json: ...
