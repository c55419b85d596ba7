"""A small translating gateway, with a hook before and after each codec for the faulty ones to override."""

import json
from contextlib import aclosing

from aiohttp import web

from hopspec_wire import anthropic, chat
from hopspec_wire.pivot import native
from hopspec_wire.pivot.fields import Untranslatable
from hopspec_wire.pivot.options import Options
from tests.zoo.base import Gateway, Refusal, event_of, frame_of

CODECS = {"chat": chat, "anthropic": anthropic}
PATHS = {"responses": "/responses", "chat": "/chat/completions", "anthropic": "/messages"}


class Translator(Gateway):
    profile = "semantic"
    features = ("auth", "model-mapping", "failover", "translation")
    paths = tuple(PATHS.values())
    options = Options()

    def pivot_request(self, turn, request):
        """Edit the request in its Responses form, in place."""

    def upstream_request(self, turn, body):
        """Edit what the upstream gets, in place."""

    def upstream_event(self, turn, event):
        """The events to translate for one of the upstream's."""
        return [event]

    def pivot_event(self, turn, event):
        """The events to send on for one Responses event."""
        return [event]

    def client_event(self, turn, event):
        """The events that a Chat or Anthropic client gets for one."""
        return [event]

    def refusal(self, error):
        return Refusal(400, str(error))

    def url(self, turn):
        return turn.upstream["url"] + PATHS[turn.upstream["protocol"]]

    def request_body(self, turn):
        turn.client = next((CODECS.get(name) for name, path in PATHS.items() if path == turn.path), None)
        turn.vendor = CODECS.get(turn.upstream["protocol"])
        if not (turn.client or turn.vendor):
            return super().request_body(turn)
        request = json.loads(turn.raw) | {"model": turn.upstream["model"]}
        try:
            request = turn.client.read_request(request).request if turn.client else request
            self.pivot_request(turn, request)
            turn.sent = (turn.vendor or native).write_request(request, self.options)
        except Untranslatable as error:
            raise self.refusal(error) from None
        body = json.loads(json.dumps(turn.sent[0]))
        self.upstream_request(turn, body)
        return json.dumps(body).encode()

    async def relay(self, turn, reply):
        if reply.status != 200 or not (turn.client or turn.vendor):
            return await super().relay(turn, reply)
        turn.reader = turn.vendor and turn.vendor.StreamReader(turn.sent)
        turn.writer = turn.client and turn.client.StreamWriter(turn.body)
        if reply.content_type != "text/event-stream":
            return web.json_response(self.whole(turn, await reply.read()))
        turn.response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await turn.response.prepare(turn.request)
        async with aclosing(self.frames(turn, reply)) as frames:
            async for frame in frames:
                for event in self.upstream_event(turn, found) if (found := event_of(frame)) else ():
                    await self.write(
                        turn, turn.reader.feed(json.dumps(event).encode()) if turn.reader else [event]
                    )
        return await self.ended(turn)

    def whole(self, turn, body):
        last = (
            turn.reader.whole(body)[-1]
            if turn.reader
            else {"type": "response.completed", "response": json.loads(body)}
        )
        response = self.pivot_event(turn, last)[-1]["response"]
        return turn.client.write_reply(response) if turn.client else response

    async def write(self, turn, events):
        for event in events:
            for edited in self.pivot_event(turn, json.loads(json.dumps(event))):
                data = self.encode(turn, turn.writer.feed(edited)) if turn.writer else frame_of(edited)
                await turn.response.write(data)

    def encode(self, turn, events):
        return turn.writer.encode([edited for event in events for edited in self.client_event(turn, event)])

    async def ended(self, turn):
        if not (turn.client or turn.vendor):
            return await super().ended(turn)
        if turn.reader:
            await self.write(turn, turn.reader.finish())
        await turn.response.write_eof(self.encode(turn, turn.writer.finish()) if turn.writer else b"")
        return turn.response


def objects(value):
    """Every object in a JSON value, outermost first. Each may be edited before its inside is visited."""
    if isinstance(value, dict):
        yield value
    for inner in (
        list(value.values()) if isinstance(value, dict) else value if isinstance(value, list) else ()
    ):
        yield from objects(inner)


def typed(value, *kinds):
    return [each for each in objects(value) if each.get("type") in kinds]


def remove(value, *kinds):
    """Take the objects of these types out of every list."""
    for each in objects(value):
        for name, held in each.items():
            if isinstance(held, list):
                each[name] = [one for one in held if not (isinstance(one, dict) and one.get("type") in kinds)]
