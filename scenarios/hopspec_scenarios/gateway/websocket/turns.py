"""A handshake and a turn as exchanges through a gateway, so that they have attempts and transcripts."""

from typing import TYPE_CHECKING, Any

from hopspec import Hop, websocket
from hopspec.client import MAX_REPLY, Headers
from hopspec.exchange import Exchange, Terms
from hopspec_wire import sse
from hopspec_wire.jsontext import Json

if TYPE_CHECKING:
    from aiohttp import ClientWebSocketResponse

NOT_FOUND = "previous_response_not_found"
TOO_OLD = "websocket_connection_limit_reached"
RESEND_CODES = (NOT_FOUND, TOO_OLD)  # On these, Codex connects again and sends the whole history.
_HEEDED_CODES = (*RESEND_CODES, "context_length_exceeded")  # It acts on these with no status, too.


class Handshake(Exchange, websocket.Socket):
    """A `Socket` makes the call. `Exchange` adds only what the gateway asked upstream meanwhile."""

    def __init__(self, hop: Hop, headers: Headers) -> None:
        self.path, self.terms, self._journal = "/responses", Terms(may_refuse=True), hop.attempts_of
        websocket.Socket.__init__(self, hop.lane.base_url + self.path, headers, patience=hop.patience)


class Turn(Exchange, websocket.Turn):
    """`parent` is the turn of the same socket that this one continues."""

    def __init__(self, hop: Hop, socket: Handshake, message: bytes, terms: Terms, seconds: float) -> None:
        self.path, self.terms, self._journal = socket.path, terms, hop.attempts_of
        self.frame = sse.Frame(b"", message).json() or {}
        self.is_first = not socket.turns
        self.previous = self.frame.get("previous_response_id")
        named = (turn for turn in reversed(socket.turns) if turn.response.get("id") == self.previous)
        self.parent = next((turn for turn in named if self.previous and isinstance(turn, Turn)), None)
        websocket.Turn.__init__(self, socket, message, MAX_REPLY)
        self.patience += seconds
        socket.turns.append(self)

    @property
    def is_warm_up(self) -> bool:
        return self.frame.get("generate") is False

    @property
    def refusal(self) -> Json:
        """The `error` event on which Codex ends the turn; empty if there is none."""
        return next((event for event in self.of_type("error") if _is_heeded(event)), {})

    @property
    def asks_to_resend(self) -> bool:
        """Whether Codex would start over on another socket, which a gateway may have it do between turns."""
        closed = self.end == "cut" and not self.of_type("response.output_item.added")
        return not self.is_first and (closed or self.error.get("code") in RESEND_CODES)

    def summary(self) -> str:
        if self.refusal:
            return f"an `error` event with status {status_of(self.refusal)} ({self.error.get('code')})"
        return super().summary().removeprefix("HTTP 200 and ")

    async def _close_after_error(self, connection: "ClientWebSocketResponse[Any]") -> None:
        """Codex reads on after an `error` that it does not heed."""
        if self.refusal:
            await super()._close_after_error(connection)


def status_of(event: Json) -> int:
    """The status of an `error` event. Where only its code counts, that is a refusal's."""
    return _given_status(event) or 400


def _given_status(event: Json) -> int | None:
    statuses = (event.get("status"), event.get("status_code"))
    return next((status for status in statuses if type(status) is int and status >= 300), None)


def _is_heeded(event: Json) -> bool:
    error = event.get("error")
    return bool(_given_status(event)) or (isinstance(error, dict) and error.get("code") in _HEEDED_CODES)
