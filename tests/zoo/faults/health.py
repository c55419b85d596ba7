import asyncio
import time
from collections import Counter, defaultdict
from contextlib import asynccontextmanager

import aiohttp

from tests.zoo.base import Gateway, Refusal
from tests.zoo.keeper import fault

NO_PENALTY = "health/no-penalty"


class Breaks(Gateway):
    """Takes an upstream out of use after five requests that `counts`."""

    threshold = 5

    def __init__(self, plan):
        super().__init__(plan)
        self.failures = Counter()

    def candidates(self, turn):
        return [each for each in super().candidates(turn) if self.failures[each["url"]] < self.threshold]

    def fails_over(self, turn, reply):
        self.failures[turn.upstream["url"]] += self.counts_status(reply.status)
        return super().fails_over(turn, reply)

    def counts_status(self, status):
        return status >= 500


@fault("fo-client-errors-trip-breaker", NO_PENALTY, "health/after/client-errors")
class CountsEveryError(Breaks):
    def counts_status(self, status):
        return status >= 400


@fault("term-incomplete-trips-breaker", NO_PENALTY, "health/after/incomplete")
class CountsIncomplete(Breaks):
    async def ended(self, turn):
        self.failures[turn.upstream["url"]] += turn.events[-1]["type"] != "response.completed"
        return await super().ended(turn)


@fault("cancel-trips-breaker", NO_PENALTY, "health/after/hang-ups*")
class CountsHangUps(Breaks):
    async def relay(self, turn, reply):
        try:
            return await super().relay(turn, reply)
        except (asyncio.CancelledError, ConnectionError):
            self.failures[turn.upstream["url"]] += 1
            raise


@fault("cancel-leaks-a-slot", NO_PENALTY, "health/after/hang-ups")
class ReleasesOnSuccessOnly(Gateway):
    target = {"patience": 1}

    def __init__(self, plan):
        super().__init__(plan)
        self.slots = defaultdict(lambda: asyncio.Semaphore(8))

    async def forward(self, turn):
        await self.slots[turn.body["model"]].acquire()
        response = await super().forward(turn)
        self.slots[turn.body["model"]].release()
        return response


@fault("fo-cooldown-excessive", "health/recovers", "health/one-failure")
class NeverForgives(Breaks):
    threshold = 1

    def counts_status(self, status):
        return status >= 404


@fault("fo-cooldown-as-told", "health/recovers", "health/day-long-wait")
class RestsForADay(Gateway):
    def __init__(self, plan):
        super().__init__(plan)
        self.resting = {}

    @asynccontextmanager
    async def send(self, turn):
        async with super().send(turn) as reply:
            self.resting[turn.upstream["url"]] = time.time() + int(reply.headers.get("retry-after", 0))
            yield reply

    def candidates(self, turn):
        waits = [self.resting.get(each["url"], 0) - time.time() for each in super().candidates(turn)]
        if min(waits) > 0:
            raise Refusal(503, "Every upstream is resting.", headers={"retry-after": str(int(min(waits)))})
        return super().candidates(turn)


@fault("fo-stale-socket-not-retried", "health/stale-connection", "health/stale-connection")
class TrustsItsPool(Gateway):
    features = ("auth", "model-mapping")

    def new_session(self):
        return aiohttp.ClientSession()


@fault("fo-open-breaker-refuses", "failover/before-output", "health/long-outage")
class StopsAtAnOpenBreaker(Breaks):
    def candidates(self, turn):
        if len(super().candidates(turn)) < len(turn.route["upstreams"]):
            raise Refusal(503, "The circuit is open.")
        return super().candidates(turn)
