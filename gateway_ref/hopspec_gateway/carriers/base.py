"""The upstream's side: how a channel carries a request, and what it is given to do so."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

from yarl import URL

from hopspec_gateway import headers, hints
from hopspec_gateway.body import Body, Pieces
from hopspec_gateway.call import Call
from hopspec_gateway.config import Channel
from hopspec_gateway.reply import GivenHeaders, Headers, Reply
from hopspec_wire import cache_hints
from hopspec_wire.jsontext import Json, dumps

if TYPE_CHECKING:
    from hopspec_gateway.routing import Target


class Carrier:
    """One for each channel."""

    async def start(self) -> None:
        """Called before the gateway listens."""

    async def stop(self) -> None:
        """Called once the last request has ended."""

    async def send(self, attempt: "Attempt") -> Reply:
        """Carry `attempt.body`, or raise CannotCarry before the upstream is called."""
        raise NotImplementedError


@dataclass(slots=True)
class Attempt:
    """One channel's try at a request. It starts from the original, whatever earlier attempts did."""

    call: Call
    target: "Target"
    body: Body
    stream: bool
    record: Json  # This attempt's entry in the ledger.
    foreign_turn: bool = False  # The request's turn state was issued by another upstream.
    replies: list[Reply] = field(default_factory=list)

    @property
    def channel(self) -> Channel:
        return self.target.route.channel

    @property
    def model(self) -> str:
        return self.target.model

    @property
    def final(self) -> bool:
        """Set by a carrier once the request has had an effect that must not happen twice."""
        return bool(self.record.get("final"))

    @final.setter
    def final(self, final: bool) -> None:
        self.record["final"] = final

    @property
    def cache_mode(self) -> cache_hints.Mode:
        return hints.configured_mode(self.call, self.target) or "auto"

    def asking(self, body: Body) -> Self:
        """The same attempt with another request, for a carrier that stands on another."""
        return replace(self, body=body, stream=body.get("stream") is True)

    def prepare(self, body: Body, extra: GivenHeaders = (), *, hinted: bool = True) -> tuple[Headers, Pieces]:
        """The headers and bytes for the upstream: model mapped, cache hint applied, credential swapped."""
        call, channel = self.call, self.channel
        sent = headers.for_upstream(call, channel)
        sent.update(extra)
        if self.foreign_turn:
            sent.popall(headers.TURN_STATE, None)
        if channel.protocol == "anthropic":
            sent.setdefault("anthropic-version", "2023-06-01")
        changes: dict[str, bytes | None] = {}
        if body.text("model") != self.model:
            changes["model"] = dumps(self.model)
        if hinted and (decision := hints.decide(call, self.target, body, sent)):
            changes |= hints.apply(decision, sent, self.record)
        return self.target.route.upstream.authorize(sent), body.pieces(changes)

    async def post(self, path: str, body: Body, headers: GivenHeaders = ()) -> Reply:
        """Send a request in the channel's own protocol. The reply is closed when the attempt ends."""
        reply = await self._post(path, body, *self.prepare(body, headers))
        if reply.status in (400, 422) and self.record.get("hint") == cache_hints.KEY:
            refusal = await reply.whole()
            if cache_hints.KEY.encode() not in refusal:
                return Reply.of_bytes(refusal, reply.status, reply.headers)
            # A strict upstream refuses the field. The client never sent it, so it must not suffer for it.
            self.record |= {"hint": None, "resent": "hint_refused"}
            return await self._post(path, body, *self.prepare(body, headers, hinted=False))
        return reply

    def url(self, path: str) -> URL:
        """The client's query goes along only to the path that the client called."""
        call = self.call
        query = call.query if path == call.endpoint else ""
        return self.target.route.upstream.url(
            path, query and headers.query_for_upstream(query, call.key.key or "")
        )

    async def _post(self, path: str, body: Body, sent: Headers, pieces: Pieces) -> Reply:
        limits = self.channel.timeouts
        if "json" not in sent.get("Content-Type", ""):
            sent["Content-Type"] = "application/json"
        sent["Accept-Encoding"] = "identity"  # A compressor holds events back.
        patience = limits.first_byte if body.get("stream") is True else limits.unary
        on_resend = None if self.final else self._note_resend
        reply = await self.target.route.upstream.post(self.url(path), sent, pieces, patience, on_resend)
        self.replies.append(reply)
        return reply

    def _note_resend(self) -> None:
        self.record["resent"] = "stale_connection"

    async def close(self) -> None:
        while self.replies:
            await self.replies.pop().close()
