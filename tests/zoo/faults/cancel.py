import asyncio
from contextlib import asynccontextmanager

from tests.zoo.base import Gateway
from tests.zoo.keeper import fault

CLOSED = "cancel/upstream-closed"


class Detached(Gateway):
    """Some requests run in a task of their own, which nothing cancels."""

    @classmethod
    @asynccontextmanager
    async def serve(cls, plan):
        async with super().serve(plan) as records:
            yield records
            left = [work for route in plan["routes"] for work in route.get("detached", ())]
            for work in left:
                work.cancel()
            await asyncio.gather(*left, return_exceptions=True)

    def is_detached(self, turn):
        return True

    async def forward(self, turn):
        if not self.is_detached(turn):
            return await super().forward(turn)
        work = asyncio.gather(super().forward(turn), return_exceptions=True)
        turn.route.setdefault("detached", []).append(work)  # Or it would be collected, and so end.
        (response,) = await asyncio.shield(work)
        return response


@fault("cancel-midstream-not-propagated", CLOSED, "cancel/mid-stream", "cancel/while-waiting/stream-*")
class ReadsOnForNobody(Detached):
    async def emit(self, turn, reply, frame):
        if turn.request.transport:
            await super().emit(turn, reply, frame)


@fault("cancel-non-streaming", CLOSED, "cancel/while-waiting/json", "cancel/while-waiting/compact")
class CancelsStreamsOnly(Detached):
    def is_detached(self, turn):
        return not turn.body.get("stream")


@fault("cancel-fails-over", "failover/no-splice", "cancel/mid-stream")
class BlamesTheUpstream(Detached):
    """A failed write to the client is caught with the upstream's errors."""

    async def broken(self, turn):
        turn.upstream = self.candidates(turn)[1]
        async with self.send(turn):
            return turn.response


@fault("cancel-hits-the-session", "reply/delivered", "cancel/spares-others")
class CancelsBySession(Gateway):
    def __init__(self, plan):
        super().__init__(plan)
        self.replies = {}

    async def relay(self, turn, reply):
        replies = self.replies.setdefault(turn.request.headers.get("session-id"), [])
        replies.append(reply)
        try:
            return await super().relay(turn, reply)
        except asyncio.CancelledError:
            for each in replies:
                each.close()
            raise
