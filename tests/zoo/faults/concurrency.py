import asyncio

from aiohttp import web

from tests.zoo.base import FRAME_END, Gateway
from tests.zoo.keeper import fault

ISOLATED = "concurrency/isolated"


@fault("conc-one-at-a-time", "concurrency/not-blocked", "concurrency/streams/a-dozen")
class HoldsALock(Gateway):
    target = {"patience": 1}

    async def forward(self, turn):
        async with turn.route.setdefault("lock", asyncio.Lock()):
            return await super().forward(turn)


@fault("conc-default-pool", "concurrency/many-streams", "concurrency/streams/many")
class KeepsTheDefaultPool(Gateway):
    async def forward(self, turn):
        async with turn.route.setdefault("pool", asyncio.Semaphore(100)):
            return await super().forward(turn)


@fault("conc-shared-buffer", "stream/json-data", "concurrency/streams/a-dozen")
class HasOneBufferARoute(Gateway):
    async def frames(self, turn, reply):
        held = turn.route.setdefault("held", bytearray())
        async for chunk in reply.content.iter_any():
            held += chunk
            while end := FRAME_END.search(held):
                frame = bytes(held[: end.end()])
                del held[: len(frame)]
                yield frame


@fault("conc-failure-closes-the-pool", "reply/delivered", "concurrency/failover")
class ResetsAFailedUpstream(Gateway):
    """Drops every connection to an upstream that has failed, also those in use."""

    def fails_over(self, turn, reply):
        replies = turn.upstream.setdefault("replies", [])
        replies.append(reply)
        for each in replies if reply.status >= 500 else ():
            each.close()
        return super().fails_over(turn, reply)


@fault("conc-request-headers-kept", ISOLATED, "concurrency/leftovers")
class UpdatesTheRoutesHeaders(Gateway):
    def request_headers(self, turn):
        headers = turn.upstream.setdefault("headers", {})
        headers.update(super().request_headers(turn))
        return headers


@fault("conc-reply-headers-kept", ISOLATED, "concurrency/leftovers")
class UpdatesTheRoutesReplyHeaders(Gateway):
    def reply_headers(self, turn, reply):
        headers = turn.route.setdefault("headers", {})
        headers.update(super().reply_headers(turn, reply))
        return headers


@fault("conc-response-cache", "errors/no-false-success", "concurrency/same-request")
class CachesReplies(Gateway):
    async def forward(self, turn):
        if cached := turn.route.get(turn.raw):
            return web.Response(**cached)
        return await super().forward(turn)

    async def relay(self, turn, reply):
        turn.route[turn.raw] = {"headers": self.reply_headers(turn, reply), "body": await reply.read()}
        return web.Response(**turn.route[turn.raw])
