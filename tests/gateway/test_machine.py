"""Failures, cancels and recoveries in any order: no spliced stream, no stuck breaker, no lost row."""

import asyncio
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from hopspec_mock import Gate, Inside, Reply
from hopspec_wire import events
from tests.gateway.rig import failing, rigged

BEHAVIOURS = {
    "well": lambda reply, gate: reply,
    "500": lambda reply, gate: Reply.error(500),
    "429": lambda reply, gate: Reply.error(429, retry_after=30),
    "400": lambda reply, gate: Reply.error(400),
    "overloaded": lambda reply, gate: Reply(events=failing("server_is_overloaded")),
    "cut before": lambda reply, gate: reply.cut("before-headers"),
    "cut early": lambda reply, gate: reply.cut(2, "end"),
    "cut late": lambda reply, gate: reply.cut(Inside(6), "close"),
    "wait, then answer": lambda reply, gate: reply.wait("before-headers", gate),
    "wait, then cut": lambda reply, gate: reply.wait(5, gate).cut(5),
    "wait, then finish": lambda reply, gate: reply.wait(5, gate),
}
behaviours = st.sampled_from(list(BEHAVIOURS))


class Gateway(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.runner, self.stack = asyncio.Runner(), AsyncExitStack()
        self.now, self.asked, self.completed = 0, 0, 0
        self.waiting = []  # Requests that are held at a gate.
        self.runner.run(self._start())

    async def _start(self):
        folder = self.stack.enter_context(tempfile.TemporaryDirectory())
        self.rig = await self.stack.enter_async_context(rigged(Path(folder)))
        await self.rig.start(both={"breaker": {"failures": 2}}, b={"native_passthrough": False})
        for name in "ab":
            self.rig.breaker(name).clock = lambda: self.now

    @rule(a=behaviours, b=behaviours, native_only=st.booleans())
    def ask(self, a, b, native_only):
        self.runner.run(self._ask(a, b, **{"new_field": 1} if native_only else {}))

    async def _ask(self, a, b, **fields):
        self.asked += 1
        mark, gate = f"request {self.asked}.", Gate()
        for upstream, behaviour in ((self.rig.a, a), (self.rig.b, b)):
            reply = BEHAVIOURS[behaviour](Reply(" ".join(upstream.name * 4)), gate)
            upstream.script(reply.when(text=mark).always())
        request = asyncio.create_task(self.rig.stream(input=mark, **fields))
        held = asyncio.create_task(gate.reached())
        await asyncio.wait([request, held], return_when=asyncio.FIRST_COMPLETED)
        held.cancel()
        if request.done():
            return self._check(request.result())
        self.waiting.append((request, gate))
        return None

    @precondition(lambda self: self.waiting)
    @rule(position=st.integers(0, 3), cancel=st.booleans())
    def end_one(self, position, cancel):
        self.runner.run(self._end(*self.waiting.pop(position % len(self.waiting)), cancel))

    async def _end(self, request, gate, cancel):
        if not cancel:
            gate.open()
            self._check(await request)
            return
        handlers = set(self.rig.server.requests)
        request.cancel()
        await asyncio.wait(handlers, return_when=asyncio.FIRST_COMPLETED)

    @rule(seconds=st.sampled_from([5, 15, 61]))
    def pass_time(self, seconds):
        self.now += seconds

    def _check(self, got):
        if got.status != 200:
            assert got.error["code"] != "gateway_error"
            return None
        stream = got.events
        assert [event["type"] in events.TERMINAL for event in stream] == [False] * (len(stream) - 1) + [True]
        assert [event["sequence_number"] for event in stream] == list(range(len(stream)))
        assert len({event["response"]["id"] for event in stream if "response" in event}) == 1
        speakers = set("".join(event.get("delta", "") for event in stream)) - {" "}
        assert len(speakers) <= 1
        self.completed += stream[-1]["type"] == "response.completed"
        return speakers

    @invariant()
    def every_ended_request_has_one_row(self):
        outcomes = [row["outcome"] for row in self.rig.rows]
        assert (len(outcomes), outcomes.count("completed")) == (
            self.asked - len(self.waiting),
            self.completed,
        )

    def teardown(self):
        try:
            self.runner.run(self._recover())
        finally:
            self.runner.run(self.stack.aclose())
            self.runner.close()

    async def _recover(self):
        while self.waiting:
            await self._end(*self.waiting.pop(), cancel=True)
        self.now += 61
        assert await self._ask("well", "well") == {"a"}
        assert await self._ask("500", "well") == {"b"}


TestGateway = Gateway.TestCase
TestGateway.settings = settings(
    derandomize=True, max_examples=40, stateful_step_count=25, deadline=None, database=None
)
