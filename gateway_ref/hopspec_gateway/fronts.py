"""Serves a Chat or Anthropic client from a channel of another protocol, by way of Responses."""

from dataclasses import replace

from hopspec_gateway.body import Body
from hopspec_gateway.call import Call, DirectSink, Front, Sink
from hopspec_gateway.protocols.base import error_of
from hopspec_gateway.protocols.responses import Responses
from hopspec_gateway.reply import Headers
from hopspec_wire import items, sse
from hopspec_wire.jsontext import Json, dumps, loads


def untranslated(call: Call, record: Json) -> Body:
    """The request for a channel of the client's own protocol, where others may have served earlier turns."""
    from hopspec_gateway import translation

    anthropic = call.protocol.name == "anthropic"
    return translation.without_foreign_thinking(call.body, record) if anthropic else call.body


class Pivot(DirectSink):
    """`call` is the client's request as a Responses call. As a Sink, it translates the answer back."""

    def __init__(self, call: Call, sink: Sink) -> None:
        """May raise CannotCarry."""
        from hopspec_gateway import translation

        self.front: Front = translation.front(call)
        body = self.front.body
        self.call = replace(
            call, protocol=Responses, endpoint="responses", body=body, query="", translated=True
        )
        self._sink = sink

    async def whole(self, status: int, headers: Headers, body: bytes) -> None:
        if status < 400:
            response = loads(body)
            if response.get("status") == "failed":  # Only Responses can say that with a 200.
                error = error_of({"error": response.get("error") or "The response failed."})
                status, body = (
                    502,
                    dumps(items.error(error.get("message", ""), error.get("code"), type="server_error")),
                )
            else:
                body = dumps(self.front.response(response))
        await self._sink.whole(status, headers, body)

    async def begin(self, status: int, headers: Headers) -> None:
        await self._sink.begin(status, headers)

    async def write(self, frames: bytes) -> None:
        if translated := self._translate(frames):
            await self._sink.write(translated)

    @property
    def ready(self) -> bool:
        return isinstance(self._sink, DirectSink) and self._sink.ready

    def put(self, frames: bytes) -> None:
        if isinstance(self._sink, DirectSink):
            self._sink.put(self._translate(frames))

    async def end(self, frames: bytes) -> None:
        await self._sink.end(self._translate(frames))

    def _translate(self, frames: bytes) -> bytes:
        return b"".join(map(self.front.event, sse.events(frames)))
