import asyncio

import aiohttp
from aiohttp import web

from tests.zoo.base import Gateway, event_of, frame_of
from tests.zoo.careful import Timed
from tests.zoo.keeper import fault

LIVE, PATIENT = "timing/not-buffered", "timing/waits-for-upstream"
HURRIED = {"patience": 1}


@fault("time-stream-buffered", LIVE, "timing/live*")
@fault("time-ending-held", "timing/ending-not-held", "timing/ending-not-held")
class ReadsItAllFirst(Gateway):
    target = HURRIED

    async def frames(self, turn, reply):
        for frame in [frame async for frame in super().frames(turn, reply)]:
            yield frame


@fault("time-one-event-behind", LIVE, "timing/live/text")
class LooksOneAhead(Gateway):
    target = HURRIED

    async def frames(self, turn, reply):
        last = b""
        async for frame in super().frames(turn, reply):
            yield last
            last = frame
        yield last


def limited(**seconds):
    class Limited(Gateway):
        def post(self, turn):
            return super().post(turn, timeout=aiohttp.ClientTimeout(**seconds))

    return Limited


fault("time-idle-limit-too-short", PATIENT, "timing/slow-*/seconds")(limited(sock_read=2))
fault("time-total-deadline-cuts-stream", PATIENT, "timing/slow-*/a-minute")(limited(total=30))


@fault("cmp-slow-unary-timeout", PATIENT, "timeouts/unary")
class HasOneLimitForHeaders(Timed):
    def start_limit(self, turn):
        return self.limit(turn, "first_byte")


@fault("time-limit-is-a-total", PATIENT, "timing/no-total-limit")
class CountsFromTheStart(Timed):
    def post(self, turn):
        return super().post(turn, timeout=aiohttp.ClientTimeout(total=self.limit(turn, "idle")))


@fault("time-no-first-event-timeout", "timeouts/limit-ends-wait", "timeouts/no-answer", "timeouts/idle")
@fault("time-no-keepalive", "timeouts/keep-alive", "timeouts/keep-alive/configured")
@fault("time-no-keepalive-by-default", "timeouts/keep-alive", "timeouts/keep-alive/by-default")
class IgnoresItsLimits(Gateway):
    features, target = Timed.features, HURRIED


@fault("time-comment-keepalive-insufficient", "timeouts/keep-alive", "timeouts/keep-alive/configured")
class SendsComments(Timed):
    target = HURRIED

    def keep_alive(self, turn):
        return b": ping\n\n"


class Beats(Gateway):
    """Sends its head at once, and writes heartbeats from a task that knows nothing of the stream."""

    features = Timed.features
    heartbeat = b": ping\n\n"

    async def beat(self, turn):
        while True:
            await asyncio.sleep(0.2)
            if turn.response is None:
                turn.response = web.StreamResponse(headers={"content-type": "text/event-stream"})
                await turn.response.prepare(turn.request)
            await turn.response.write(self.heartbeat)

    async def forward(self, turn):
        if not turn.body.get("stream"):
            return await super().forward(turn)
        beating = asyncio.create_task(self.beat(turn))
        try:
            response = await super().forward(turn)
        finally:
            beating.cancel()
        return response if turn.response is None else turn.response


fault("time-heartbeat-commits-200", "errors/no-false-success", "timeouts/keep-alive-placed")(Beats)


@fault(
    "sse-heartbeat-inside-frame",
    "stream/json-data",
    "timeouts/keep-alive-placed",
    "timing/slow-stream/seconds",
)
class BeatsBetweenReads(Beats):
    async def frames(self, turn, reply):
        async for chunk in reply.content.iter_any():
            yield chunk

    async def ended(self, turn):
        return turn.response


@fault("sse-heartbeat-invalid-event", "stream/created-first", "timeouts/keep-alive-placed")
class BeatsWithALifecycleEvent(Beats):
    heartbeat = frame_of({"type": "response.in_progress"})


class Queues(Gateway):
    """Reads in one task and writes in another."""

    size = 0

    async def fill(self, queue, frames):
        async for frame in frames:
            if not queue.full() or not event_of(frame)["type"].endswith(".delta"):
                await queue.put(frame)
        await queue.put(None)

    async def frames(self, turn, reply):
        queue = asyncio.Queue(self.size)
        filling = asyncio.create_task(self.fill(queue, super().frames(turn, reply)))
        try:
            while frame := await queue.get():
                yield frame
        finally:
            filling.cancel()
            await asyncio.wait([filling])


fault("time-slow-reader-unbounded", "timing/backpressure", "timing/flood")(Queues)


@fault("time-slow-reader-loses-events", "reply/events-kept", "timing/slow-reader")
class DropsWhenFull(Queues):
    size = 8  # Well below what the sockets can buffer, which differs from run to run.
