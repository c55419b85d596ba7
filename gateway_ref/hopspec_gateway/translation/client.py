"""Serves a Chat or Anthropic client from the Responses pivot."""

from hopspec_gateway.body import Body
from hopspec_gateway.call import Call
from hopspec_gateway.config import Channel
from hopspec_gateway.errors import UpstreamFailure
from hopspec_gateway.translation.codecs import CODECS, carrying, note_omitted
from hopspec_wire.jsontext import Json
from hopspec_wire.pivot import native


class Translated:
    """The `Front` of one call."""

    def __init__(self, call: Call) -> None:
        body = call.body.json()
        self._codec = CODECS[call.protocol.name]
        with carrying():
            self.request, self._omitted = self._codec.read_request(body)
        self._writer = self._codec.StreamWriter(body)
        self._keepalive = call.protocol(call.model, call.model).keepalive

    def body_for(self, channel: Channel, body: Body, record: Json) -> Body:
        """The pivot may hold fields such as `stop`, which only a Chat or Anthropic upstream can carry."""
        note_omitted(record, self._omitted)
        if channel.protocol != "responses":
            return body
        with carrying():
            request, omitted = native.write_request(body.json(), channel.translation)
        note_omitted(record, omitted)
        return Body.of(request)

    def event(self, event: Json) -> bytes:
        if event.get("type") == "keepalive":
            return self._keepalive()
        return self._writer.encode(self._writer.feed(event))

    def response(self, response: Json) -> Json:
        try:
            return self._codec.write_reply(response)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            message = f"The upstream's reply cannot be translated: {error}"
            raise UpstreamFailure("upstream_invalid_reply", message) from None
