"""Tries a model's channels in turn, until one gives an answer that no other could better."""

import math

from hopspec_gateway.affinity import Affinity, Claims
from hopspec_gateway.answer import Answer
from hopspec_gateway.call import Call, Sink
from hopspec_gateway.carriers.base import Attempt
from hopspec_gateway.carriers.public import NEEDS_NATIVE
from hopspec_gateway.errors import CannotCarry, Refusal, Resting, UpstreamFailure
from hopspec_gateway.fronts import Pivot, untranslated
from hopspec_gateway.leg import Leg
from hopspec_gateway.routing import Pool, Route, Target
from hopspec_wire.jsontext import Json


class Failover:
    def __init__(self, affinity: Affinity, call: Call, sink: Sink, attempts: list[Json]) -> None:
        self.leg: Leg | None = None  # The latest to have called its upstream. The caller closes it.
        self.legs: list[Leg] = []  # All that have.
        self._affinity = affinity
        self._call = call
        self._sink = sink
        self._attempts = attempts
        self._pivot: Pivot | CannotCarry | None = None
        # What the client is told if no channel succeeds, the most telling first.
        self._error: tuple[Leg, Answer] | None = None
        self._failure: UpstreamFailure | None = None
        self._resting: list[Route] = []
        self._unfit: list[CannotCarry] = []

    async def choose(self, pool: Pool) -> tuple[Leg, Answer]:
        targets, claims = self._candidates(pool)
        for target in targets:
            record: Json = {"channel": target.route.channel.name, "model": target.model, "outcome": "skipped"}
            self._attempts.append(record)
            try:
                if chosen := await self._try(self._leg(target, claims, record), target is targets[-1]):
                    return chosen
            except CannotCarry as refusal:
                record["error"] = refusal.code
                self._unfit.append(refusal)
            except UpstreamFailure as failure:
                self._failure = failure.with_traceback(None)  # Its frames may hold a large reply.
            if self.leg:
                await self.leg.close()
            if record.get("final"):
                break
        if self._error:
            self.leg = self._error[0]
            return self._error
        raise self._failure or self._all_resting() or self._unfit[0]

    def _candidates(self, pool: Pool) -> tuple[list[Target], Claims]:
        call = self._call
        if call.protocol.name != "responses" and not all(map(self._speaks_alike, pool.targets)):
            try:
                self._pivot = Pivot(call, self._sink)
                call = self._pivot.call
            except CannotCarry as refusal:
                self._pivot = refusal
        claims = self._affinity.claims(call, pool)
        return claims.arrange(pool.ordered()), claims

    def _speaks_alike(self, target: Target) -> bool:
        """Whether a Chat or Anthropic request can go to this channel as it is."""
        channel = target.route.channel
        return channel.protocol == self._call.protocol.name != "responses" and not channel.tool_bridge

    def _leg(self, target: Target, claims: Claims, record: Json) -> Leg:
        route, call, sink, pivot = target.route, self._call, self._sink, self._pivot
        if self._speaks_alike(target):
            body = untranslated(call, record) if pivot else call.body
            return Leg(Attempt(call, target, body, call.stream, record), sink)
        if isinstance(pivot, CannotCarry):
            raise pivot
        if pivot:
            call, sink = pivot.call, pivot
        if call.endpoint != "responses" and not route.channel.is_native("responses"):
            raise CannotCarry(f"/v1/{call.endpoint}", NEEDS_NATIVE)
        body = claims.body_for(route, call.body)
        if pivot:
            body = pivot.front.body_for(route.channel, body, record)
        return Leg(Attempt(call, target, body, call.stream, record, claims.foreign_turn(route)), sink)

    async def _try(self, leg: Leg, last: bool) -> tuple[Leg, Answer] | None:
        if not leg.route.breaker.enter(leg):
            leg.attempt.record["error"] = "breaker_open"
            self._resting.append(leg.route)
            return None
        earlier, self.leg = self.leg, leg
        self.legs.append(leg)
        try:
            answer = await leg.open(last)
        except CannotCarry:
            self.leg = earlier
            self.legs.pop()
            await leg.close()
            raise
        if answer.meter.has_output or not answer.meter.outcome or not answer.channel_failed:
            return leg, answer
        leg.settle(answer)
        self._error = leg, answer
        return None

    def _all_resting(self) -> Refusal | None:
        if not self._resting:
            return None
        route = min(self._resting, key=lambda route: route.breaker.wait)
        return Resting(math.ceil(route.breaker.wait) or 1, route.limit)
