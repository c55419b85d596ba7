"""One channel's part in a request: from asking its breaker to letting go of its connection."""

import time
from decimal import Decimal

from hopspec_gateway.answer import Answer, receive
from hopspec_gateway.budget import Hold
from hopspec_gateway.call import Sink
from hopspec_gateway.carriers.base import Attempt
from hopspec_gateway.carriers.native import Native
from hopspec_gateway.carriers.websocket import warm_up
from hopspec_gateway.errors import CannotCarry, UpstreamFailure
from hopspec_gateway.ledger import cost, label
from hopspec_gateway.protocols.base import Usage
from hopspec_gateway.protocols.responses import usage_of
from hopspec_gateway.reply import Reply, not_a_reply, parse_object

_NATIVE = Native()
_MOST_OMITTED = 20


class Leg:
    def __init__(self, attempt: Attempt, sink: Sink) -> None:
        self.attempt = attempt
        self.sink = sink
        self.route = attempt.target.route
        self._answer: Answer | None = None
        self._spent = Usage()

    @property
    def usage(self) -> Usage:
        return self._answer.meter.usage if self._answer else self._spent

    def cost(self) -> Decimal | None:
        price = self.attempt.target.member.price
        return cost(self.usage, price) if price else None

    def estimate(self, hold: Hold) -> Decimal | None:
        """For work that the upstream did, or may have done, and gave no full account of."""
        answer, price = self._answer, self.attempt.target.member.price
        outcome = self.attempt.record["outcome"]
        if not price or (outcome in ("completed", "incomplete") and self.cost() is not None):
            return None
        if outcome in ("failed", "refused") and not (answer and answer.meter.has_output):
            return None
        return hold.unreported(self.usage, answer, price)

    async def open(self, last: bool) -> Answer:
        """Ask the upstream, and read until its answer can be judged. The client is sent nothing.

        The `last` channel's first events are not held back, since there is nothing to fail over to.
        """
        record, started = self.attempt.record, time.monotonic()
        record["outcome"] = None
        try:
            return await self._open(last)
        except CannotCarry as refusal:
            record |= {"outcome": "skipped", "error": refusal.code}
            raise
        except UpstreamFailure as failure:
            record |= {"outcome": "failed", "error": failure.code}
            self.route.breaker.failed(self)
            self.route.limit = None
            raise
        finally:
            record["ms"] = round((time.monotonic() - started) * 1000, 1)
            if omitted := record.get("omitted"):
                record["omitted"] = [label(path) for path in omitted[:_MOST_OMITTED]]
            if spent := record.pop("spent", None):  # By a carrier that has no reply to show for it.
                self._spent = usage_of(spent)

    def answering(self) -> None:
        if not self.attempt.record.get("local"):
            self.route.breaker.answering(self)

    def settle(self, answer: Answer) -> None:
        """Tell the breaker how it ended, once. A request's own error says nothing about the channel."""
        record, route = self.attempt.record, self.route
        if record["outcome"]:
            return
        record["outcome"] = answer.meter.outcome
        if code := answer.error_code:
            record["error"] = label(route.secrets.redact(code.encode(errors="replace")).decode())
        if answer.channel_failed:
            wait = answer.asked_wait
            error = parse_object(answer.body) if wait else None
            route.limit = (answer.status, error) if error else None
            route.breaker.failed(self, wait)
        elif answer.meter.outcome != "failed" and not record.get("local"):
            route.breaker.succeeded(self)

    async def close(self) -> None:
        self.route.breaker.leave(self)
        if self._answer and self._answer.stream:
            await self._answer.stream.close()
        await self.attempt.close()

    async def _open(self, last: bool) -> Answer:
        attempt, timeouts = self.attempt, self.route.channel.timeouts
        reply = await self._send()
        attempt.replies.append(reply)
        attempt.record["status"] = reply.status
        answer = self._answer = await receive(reply, attempt)
        if stream := answer.stream:
            await stream.open(0 if last else timeouts.hold, timeouts.keepalive)
            # With no event yet there is no stream to close, so a status can say it.
            if stream.cause and not answer.meter.begun:
                raise not_a_reply() if stream.cause.code == "upstream_disconnected" else stream.cause
        return answer

    async def _send(self) -> Reply:
        call = self.attempt.call
        if call.socket and call.socket.warm_up and not self.route.channel.websocket:
            return warm_up(self.attempt)
        return await (self.route.carrier if call.endpoint == "responses" else _NATIVE).send(self.attempt)
