"""One request from admission to the ledger.

Nothing reaches the client while a channel is being chosen, and no other is tried once one has been. That
is the whole of the rule against spliced streams.
"""

import asyncio
import sqlite3
import time
from contextlib import suppress

from multidict import CIMultiDict

from hopspec_gateway import log
from hopspec_gateway.answer import Answer
from hopspec_gateway.bounds import too_deep
from hopspec_gateway.budget import Hold
from hopspec_gateway.call import Call, DirectSink, Sink
from hopspec_gateway.config import Key
from hopspec_gateway.errors import Refusal, internal_error, ledger_unavailable, shutting_down
from hopspec_gateway.failover import Failover
from hopspec_gateway.gateway import Gateway
from hopspec_gateway.keepalive import Keepalive
from hopspec_gateway.ledger import Row, label
from hopspec_gateway.leg import Leg
from hopspec_gateway.public_events import PublicEvents
from hopspec_gateway.stream import Stream
from hopspec_wire.jsontext import dumps


class Exchange:
    def __init__(self, gateway: Gateway, call: Call, sink: Sink) -> None:
        self._gateway = gateway
        self._call = call
        self._sink = sink
        self._row = Row(call.key.name, call.endpoint, label(call.model) if call.model != call.key.key else "")
        if call.key.public_events_only and call.protocol.name == "responses":
            sink = PublicEvents(sink)
        self._failover = Failover(gateway.affinity, call, sink, self._row.attempts)
        self._begun: tuple[Sink, Stream] | None = None
        self._terminal_sent = False
        self._hold: Hold | None = None

    async def run(self) -> None:
        gateway, call = self._gateway, self._call
        if not await _can_book(gateway):  # Then nothing more is spent.
            await refuse(self._sink, ledger_unavailable())
            return
        try:
            pool = gateway.admission.admit(call.key, call.model)
            self._hold = gateway.budgets.hold(call, pool)
            await self._deliver(*await self._failover.choose(pool))
        except (asyncio.CancelledError, ConnectionError):
            if not self._gateway.out_of_time:
                self._book("cancelled")  # The client left, which counts against no channel.
                raise
            await self._refuse(shutting_down())
        except Exception as error:
            await self._refuse(_as_refusal(error))
        finally:
            if self._failover.leg:
                await self._failover.leg.close()

    async def _deliver(self, leg: Leg, answer: Answer) -> None:
        self._row.status, self._row.first_byte_ms = answer.status, self._row.elapsed_ms()
        if answer.meter.outcome != "failed":
            self._gateway.affinity.stick(leg.attempt.call, leg.route)
        if answer.stream:
            await self._relay(leg, answer, answer.stream)
        else:
            await self._finish(leg, answer)
            await leg.sink.whole(answer.status, answer.headers, answer.body)

    async def _relay(self, leg: Leg, answer: Answer, stream: Stream) -> None:
        sink = leg.sink
        await sink.begin(answer.status, answer.headers)
        self._begun = sink, stream
        frames, stream.held = stream.held, b""
        if not stream.over:
            leg.answering()
            frames = await self._until_terminal(leg, answer, stream, frames)
        await self._finish(leg, answer)
        if not stream.ended:
            await sink.write(frames)
            self._terminal_sent = True
            frames = await stream.rest()
        await sink.end(frames)

    async def _until_terminal(self, leg: Leg, answer: Answer, stream: Stream, frames: bytes) -> bytes:
        """Relay frames as they come, and return those that hold the terminal event."""
        sink, meter = leg.sink, answer.meter
        if not leg.attempt.call.socket:  # A socket's next turn continues this request.
            leg.attempt.call.body.release()
            leg.attempt.body.release()

        direct = sink if isinstance(sink, DirectSink) else None

        def offer(events: bytes) -> bool:
            if not (direct and direct.ready):
                return False
            direct.put(events)
            alive.last = time.monotonic()
            return True

        with Keepalive(leg.route.channel.timeouts.keepalive, lambda: sink.write(meter.keepalive())) as alive:
            while not stream.over:
                if meter.issued:
                    self._remember(leg, answer)
                    await self._gateway.store.committed()
                if b"data:" in frames:  # An upstream's comments do not reset Codex's idle timer.
                    alive.last = time.monotonic()
                if frames:
                    await sink.write(frames)
                frames = await stream.read(offer if direct else None)
        return frames

    def _remember(self, leg: Leg, answer: Answer) -> None:
        for kind, value in dict.fromkeys(answer.meter.issued):
            self._gateway.affinity.remember(leg.attempt.call, leg.route, kind, value)
        answer.meter.issued.clear()

    async def _finish(self, leg: Leg, answer: Answer) -> None:
        """Commit the row before the client sees the end: Codex hangs up on the terminal event itself."""
        leg.settle(answer)
        self._remember(leg, answer)
        self._book(answer.meter.outcome or "failed", leg.attempt.record.get("error"))
        await self._gateway.store.committed()

    def _book(self, outcome: str, error: str | None = None) -> None:
        """The row has the tokens of the attempt that the client got, and the cost of all attempts."""
        row, legs, hold = self._row, self._failover.legs, self._hold
        if row.outcome:
            return
        row.outcome, row.error = outcome, error
        if last := self._failover.leg:
            row.channel, row.upstream_model = last.route.channel.name, last.attempt.model
            row.count(last.usage)
            last.attempt.record["outcome"] = last.attempt.record["outcome"] or outcome
        costs = [amount for leg in legs if (amount := leg.cost()) is not None]
        estimates = [amount for leg in legs if hold and (amount := leg.estimate(hold))]
        self._gateway.ledger.book(row, costs, estimates)
        if hold:  # In line behind the commit, so that the amount is never missing from both.
            asyncio.get_running_loop().call_soon(self._gateway.budgets.release, hold)

    async def _refuse(self, refusal: Refusal) -> None:
        if not self._begun:
            self._row.status = refusal.status
        self._book("failed" if refusal.status >= 500 else "refused", refusal.code)
        with suppress(Refusal):  # The row waits for the file, but an error need not.
            await self._gateway.store.committed()
        if self._begun:
            sink, stream = self._begun
            await sink.end(b"" if self._terminal_sent else stream.meter.closing(refusal))
        else:
            await refuse(self._sink, refusal)


async def refuse(sink: Sink, refusal: Refusal) -> None:
    headers = CIMultiDict({"Content-Type": "application/json", **refusal.headers})
    await sink.whole(refusal.status, headers, dumps(refusal.body()))


async def refuse_unread(gateway: Gateway, key: Key, endpoint: str, sink: Sink, refusal: Refusal) -> None:
    """Book and refuse a request that could not be read far enough to make a Call."""
    if await _can_book(gateway):
        gateway.ledger.book(
            Row(key.name, endpoint, "", outcome="refused", status=refusal.status, error=refusal.code)
        )
        with suppress(Refusal):
            await gateway.store.committed()
    await refuse(sink, refusal)


async def _can_book(gateway: Gateway) -> bool:
    """While the ledger is failing, new requests wait for it, and add nothing to the writes that it holds."""
    if gateway.store.failing_since:
        with suppress(Refusal):
            await gateway.store.committed()
    return not gateway.store.failing_since


def _as_refusal(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, RecursionError):  # From JSON inside a string, such as a call's arguments.
        return too_deep()
    log.crash(error)
    return ledger_unavailable() if isinstance(error, sqlite3.Error) else internal_error()
