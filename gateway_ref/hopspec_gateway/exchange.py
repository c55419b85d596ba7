"""One request from admission to the ledger: try each channel until one answers, then deliver.

Nothing reaches the client during `_choose`, and no other channel is tried after it. That is the whole of
the rule against spliced streams.
"""

import asyncio
import math
import sqlite3
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from multidict import CIMultiDict

from hopspec_gateway import fronts, log
from hopspec_gateway.affinity import Claims
from hopspec_gateway.answer import Answer, not_a_reply, receive
from hopspec_gateway.call import Call, Sink
from hopspec_gateway.carriers.base import Attempt
from hopspec_gateway.carriers.native import Native
from hopspec_gateway.carriers.public import NEEDS_NATIVE
from hopspec_gateway.carriers.websocket import warm_up
from hopspec_gateway.config import Key
from hopspec_gateway.errors import CannotCarry, Refusal, UpstreamFailure, internal_error, too_deep
from hopspec_gateway.keepalive import Keepalive
from hopspec_gateway.ledger import Row, label
from hopspec_gateway.protocols.base import Usage
from hopspec_gateway.reply import Reply
from hopspec_gateway.routing import Target
from hopspec_gateway.stream import Stream
from hopspec_wire.jsontext import Json, dumps

if TYPE_CHECKING:
    from hopspec_gateway.gateway import Gateway

_NATIVE = Native()


@dataclass(slots=True)
class _Try:
    attempt: Attempt
    sink: Sink
    answer: Answer | None = None

    async def close(self) -> None:
        if self.answer and self.answer.stream:
            await self.answer.stream.close()
        await self.attempt.close()


class Exchange:
    def __init__(self, gateway: "Gateway", call: Call, sink: Sink) -> None:
        self._gateway = gateway
        self._call = call
        self._sink = sink
        self._row = Row(call.key.name, call.endpoint, label(call.model))
        self._pivot: tuple[Call, Sink] | CannotCarry = call, sink
        self._current: _Try | None = None
        self._streaming: Stream | None = None

    async def run(self) -> None:
        try:
            try:
                await self._deliver(*await self._choose())
            except ConnectionError:
                raise
            except Exception as error:
                await self._refuse(_as_refusal(error))
        except (asyncio.CancelledError, ConnectionError):
            self._book("cancelled")  # The client left. That counts against no channel.
            raise
        finally:
            await self._let_go()

    async def _choose(self) -> tuple[_Try, Answer]:
        """The first answer that no other channel could better, or else the most telling failure."""
        targets, claims = self._candidates()
        failed: tuple[_Try, Answer] | None = None
        refusals: list[Refusal] = []
        resting: list[Target] = []
        for target in targets:
            record: Json = {"channel": target.route.channel.name, "model": target.model, "outcome": "skipped"}
            self._row.attempts.append(record)
            try:
                current = self._prepare(target, claims, record)
                if not target.route.breaker.enter(self):
                    record["error"] = "breaker_open"
                    resting.append(target)
                    continue
                self._current = current
                answer = await self._try(current)
                if answer.meter.has_output or not answer.meter.outcome or not answer.channel_failed:
                    return current, answer
                failed = current, answer
                self._settle(current, answer)
            except CannotCarry as refusal:
                record |= {"outcome": "skipped", "error": refusal.code}
                refusals.append(refusal)
            except UpstreamFailure as failure:
                record |= {"outcome": "failed", "error": failure.code}
                refusals.insert(0, failure)
                target.route.breaker.failed(self)
            await self._let_go()
            if record.get("final"):
                break
        if failed:
            return failed
        if refusals and (not resting or isinstance(refusals[0], UpstreamFailure)):
            raise refusals[0]
        return self._resting(min(resting, key=lambda target: target.route.breaker.wait))

    def _candidates(self) -> tuple[list[Target], Claims]:
        call, gateway = self._call, self._gateway
        pool = gateway.admission.admit(call.key, call.model)
        if call.protocol.name != "responses" and not all(map(self._speaks_client, pool.targets)):
            try:
                self._pivot = call, _ = fronts.pivot(call, self._sink)
            except CannotCarry as refusal:
                self._pivot = refusal
        claims = gateway.affinity.claims(call, pool)
        return claims.arrange(pool.ordered()), claims

    def _speaks_client(self, target: Target) -> bool:
        channel = target.route.channel
        return channel.protocol == self._call.protocol.name != "responses" and not channel.tool_bridge

    def _prepare(self, target: Target, claims: Claims, record: Json) -> _Try:
        route, call = target.route, self._call
        if self._speaks_client(target):
            return _Try(Attempt(call, target, call.body, call.stream, record), self._sink)
        if isinstance(self._pivot, CannotCarry):
            raise self._pivot
        call, sink = self._pivot
        if call.endpoint != "responses" and not (
            route.channel.native_passthrough and route.channel.protocol == "responses"
        ):
            raise CannotCarry(f"/v1/{call.endpoint}", NEEDS_NATIVE)
        body = claims.body_for(route, call.body)
        return _Try(Attempt(call, target, body, call.stream, record, claims.foreign_turn(route)), sink)

    async def _try(self, current: _Try) -> Answer:
        attempt = current.attempt
        call, record, route = attempt.call, attempt.record, attempt.target.route
        started, record["outcome"] = time.monotonic(), None
        try:
            if call.socket and call.socket.warm_up and not route.channel.websocket:
                reply: Reply = warm_up(attempt)
            else:
                reply = await (route.carrier if call.endpoint == "responses" else _NATIVE).send(attempt)
            attempt.replies.append(reply)
            record["status"] = reply.status
            answer = current.answer = await receive(reply, attempt)
            if stream := answer.stream:
                await stream.open(route.channel.timeouts.hold, route.channel.timeouts.keepalive)
                if stream.cause and not answer.meter.begun:  # There is no stream to speak of: use a status.
                    raise not_a_reply() if stream.cause.code == "upstream_disconnected" else stream.cause
            return answer
        finally:
            record["ms"] = round((time.monotonic() - started) * 1000, 1)

    def _resting(self, target: Target) -> tuple[_Try, Answer]:
        """Every channel is resting. Repeat the rate limit that one gave, since it names the reset time."""
        route = target.route
        wait = {"Retry-After": str(math.ceil(route.breaker.wait) or 1)}
        if not route.limit:
            raise Refusal(
                503, "no_channel_available", "Every upstream of this model is resting.", headers=wait
            )
        headers = CIMultiDict(route.limit.headers)
        if "Retry-After" in headers:
            headers.update(wait)
        attempt = Attempt(self._call, target, self._call.body, False, {"outcome": "skipped"})
        return _Try(attempt, self._sink), replace(route.limit, headers=headers)

    async def _deliver(self, chosen: _Try, answer: Answer) -> None:
        self._current, row = chosen, self._row
        chosen.answer = answer
        row.status, row.first_byte_ms = answer.status, row.elapsed_ms()
        if not answer.channel_failed:
            self._gateway.affinity.stick(chosen.attempt.call, chosen.attempt.target.route)
        await self._record(chosen, answer)
        if answer.stream:
            await self._relay(chosen, answer, answer.stream)
        else:
            await chosen.sink.whole(answer.status, answer.headers, answer.body)

    async def _relay(self, chosen: _Try, answer: Answer, stream: Stream) -> None:
        sink, meter, route = chosen.sink, answer.meter, chosen.attempt.target.route
        if not chosen.attempt.record.get("local"):
            route.breaker.answering(self)
        await sink.begin(answer.status, answer.headers)
        self._streaming = stream
        frames, stream.held = stream.held, b""
        if frames:
            await sink.write(frames)
        if not meter.outcome or self._row.outcome is None:
            keepalive = Keepalive(route.channel.timeouts.keepalive, lambda: sink.write(meter.keepalive()))
            try:
                frames = await stream.resume()
                while True:
                    if meter.issued or meter.outcome:
                        await self._record(chosen, answer)
                    if frames:
                        if b"data:" in frames:  # An upstream's comments do not reset Codex's idle timer.
                            keepalive.last = time.monotonic()
                        await sink.write(frames)
                    if self._row.outcome:
                        break
                    frames = await stream.read()
            finally:
                keepalive.stop()
        await sink.end(await stream.rest())

    async def _record(self, chosen: _Try, answer: Answer) -> None:
        """Store what the meter has seen, before the client sees it."""
        meter, attempt = answer.meter, chosen.attempt
        for kind, value in dict.fromkeys(meter.issued):
            self._gateway.affinity.remember(attempt.call, attempt.target.route, kind, value)
        meter.issued.clear()
        if meter.outcome:
            self._settle(chosen, answer)
            self._book(meter.outcome, answer.error_code)
        await self._gateway.store.committed()

    def _settle(self, current: _Try, answer: Answer) -> None:
        """Tell the breaker how an attempt ended, once."""
        record, route = current.attempt.record, current.attempt.target.route
        if record["outcome"]:
            return
        record["outcome"] = answer.meter.outcome
        if code := answer.error_code:
            record["error"] = label(code)
        if answer.channel_failed:
            wait = answer.asked_wait
            route.limit = answer if wait and not answer.stream else None
            route.breaker.failed(self, wait)
        elif answer.meter.outcome != "failed" and not record.get("local"):
            route.limit = None
            route.breaker.succeeded(self)

    def _book(self, outcome: str, error: str | None = None) -> None:
        row, current, usage, price = self._row, self._current, Usage(), None
        if row.outcome:
            return
        row.outcome, row.error = outcome, error and label(error)
        if current:
            target, record = current.attempt.target, current.attempt.record
            row.channel, row.upstream_model, price = (
                target.route.channel.name,
                target.model,
                target.member.price,
            )
            record["outcome"] = record["outcome"] or outcome
            usage = current.answer.meter.usage if current.answer else usage
        self._gateway.ledger.book(row, usage, price)

    async def _refuse(self, refusal: Refusal) -> None:
        self._row.status = self._row.status or refusal.status
        with suppress(sqlite3.Error):  # It is the cause of this refusal, and has been logged.
            self._book("failed" if refusal.status >= 500 else "refused", refusal.code)
            await self._gateway.store.committed()
        if self._streaming and self._current:
            await self._current.sink.end(self._streaming.meter.closing(refusal))
        else:
            await refuse(self._sink, refusal)

    async def _let_go(self) -> None:
        if current := self._current:
            self._current = None
            current.attempt.target.route.breaker.leave(self)
            await current.close()


async def refuse(sink: Sink, refusal: Refusal) -> None:
    headers = CIMultiDict({"Content-Type": "application/json", **refusal.headers})
    await sink.whole(refusal.status, headers, dumps(refusal.body()))


def _as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, RecursionError):
        return too_deep()
    log.crash(error)
    return internal_error()


async def refuse_unread(gateway: "Gateway", key: Key, endpoint: str, sink: Sink, refusal: Refusal) -> None:
    """Book and refuse a request that could not be read far enough to make a Call."""
    row = Row(key.name, endpoint, "", outcome="refused", status=refusal.status, error=refusal.code)
    gateway.ledger.book(row, Usage(), None)
    await gateway.store.committed()
    await refuse(sink, refusal)
