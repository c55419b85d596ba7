"""Serves a Chat or Anthropic client from the Responses pivot."""

from hopspec_gateway.body import Body
from hopspec_gateway.call import Call
from hopspec_gateway.config import Channel
from hopspec_gateway.errors import UpstreamFailure
from hopspec_gateway.translation.codecs import CODECS, carrying, note_omitted
from hopspec_wire.jsontext import Json, dumps
from hopspec_wire.pivot import native
from hopspec_wire.pivot.seal import MARK


class Translated:
    """The `Front` of one call."""

    def __init__(self, call: Call) -> None:
        body = call.body.json()
        self._codec = CODECS[call.protocol.name]
        with carrying():
            self.request, self._omitted = self._codec.read_request(body)
        self.body = Body.of(self.request)
        self._writer = self._codec.StreamWriter(body)
        self._keepalive = call.protocol(call.model, call.model).keepalive

    def body_for(self, channel: Channel, body: Body, record: Json) -> Body:
        """The pivot may hold fields such as `stop`, which only a Chat or Anthropic upstream can carry."""
        note_omitted(record, self._omitted)
        if channel.protocol != "responses":
            return body
        pivot = self.request if body is self.body else body.json()
        with carrying():
            request, omitted = native.write_request(pivot, channel.translation)
        note_omitted(record, omitted)
        changes: dict[str, bytes | None] = dict.fromkeys(pivot.keys() - request.keys())
        changes |= {name: dumps(value) for name, value in request.items() if value != pivot.get(name)}
        return Body(body.edited(changes)) if changes else body

    def event(self, event: Json) -> bytes:
        if event.get("type") == "keepalive":
            return self._keepalive()
        return self._writer.encode(self._writer.feed(event))

    def response(self, response: Json) -> Json:
        try:
            return self._codec.write_reply(response)
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
            message = f"The upstream's reply cannot be translated: {error}"
            raise UpstreamFailure("upstream_invalid_reply", message) from None


def without_foreign_thinking(body: Body, record: Json) -> Body:
    """An Anthropic request for Anthropic itself, less the thinking that a translated channel wrote."""
    if not body.holds("messages", MARK.encode()):
        return body
    messages = body.get("messages")
    for message in messages if isinstance(messages, list) else ():
        blocks = message.get("content") if isinstance(message, dict) else None
        if isinstance(blocks, list) and any(map(_is_foreign, blocks)):
            message["content"] = [block for block in blocks if not _is_foreign(block)]
            note_omitted(record, ["messages[].content[].thinking"])
    return Body(body.edited({"messages": dumps(messages)}))


def _is_foreign(block: object) -> bool:
    return isinstance(block, dict) and str(block.get("signature")).startswith(MARK)
