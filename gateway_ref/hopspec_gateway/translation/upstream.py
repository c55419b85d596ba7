"""Carries a Responses request to a Chat or Anthropic upstream."""

from hopspec_gateway.body import Body
from hopspec_gateway.carriers.base import Attempt, Carrier
from hopspec_gateway.config import Channel
from hopspec_gateway.reply import Reply
from hopspec_gateway.translation.codecs import CODECS, PATHS, carrying, note_omitted
from hopspec_gateway.translation.stream import TranslatedStream
from hopspec_wire import cache_hints
from hopspec_wire.jsontext import Json, dumps
from hopspec_wire.pivot.errors import read_error

_OVERLOADED = 529  # Anthropic's own status. OpenAI's clients know it as 503.


class Translating(Carrier):
    def __init__(self, channel: Channel) -> None:
        self._codec = CODECS[channel.protocol]
        self._channel = channel

    async def send(self, attempt: Attempt) -> Reply:
        with carrying():
            sent = self._codec.write_request(self._request(attempt), self._channel.translation)
        note_omitted(attempt.record, sent.omitted)
        reply = await attempt.post(PATHS[self._channel.protocol], Body.of(sent.body))
        if request_id := reply.headers.get("request-id"):
            reply.headers.setdefault("x-request-id", request_id)
        if reply.status >= 300:
            status = 503 if reply.status == _OVERLOADED else reply.status
            return Reply.of_json(read_error(status, await reply.whole()), status, reply.headers)

        reader, first = self._codec.StreamReader(sent), await reply.first()
        if not first.lstrip().startswith(b"{"):
            return TranslatedStream(reply, first, reader)
        reader.whole(await reply.whole(first))
        if error := reader.response["error"]:
            status = 400 if error["code"] in ("invalid_prompt", "context_length_exceeded") else 502
            return Reply.of_json(read_error(status, dumps(error)), status, reply.headers)
        return Reply.of_json(reader.response, headers=reply.headers)

    def _request(self, attempt: Attempt) -> Json:
        """Anthropic's cache hint is written by the codec, so the channel's mode is applied before it."""
        request = attempt.body.json()
        if self._channel.protocol != "anthropic":
            return request
        if attempt.cache_mode == "none":
            return {name: value for name, value in request.items() if name not in cache_hints.FIELDS}
        if attempt.call.conversation:
            request[cache_hints.KEY] = attempt.call.conversation
        return request
