"""The four calls that a client makes, and the waits that scenarios about failure and time share."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from functools import wraps
from typing import Any, NamedTuple, Unpack

from hopspec import Hop, scenario
from hopspec.exchange import Answer, Exchange
from hopspec.hop import Options
from hopspec.requirements import Requirement
from hopspec_mock import Gate, Reply
from hopspec_wire import items
from hopspec_wire.jsontext import Json

DELTA = "response.output_text.delta"
ITEM_DONE = "response.output_item.done"
COMPLETED = "response.completed"
WORDS = Reply("One two three four.")


class Call(NamedTuple):
    name: str
    path: str
    needs: tuple[str, ...] = ()

    def body(self, hop: Hop, text: str = "Say hello.") -> Json:
        if self.name == "search":
            commands = {"search_query": [{"q": text}]}
            return {"id": hop.session, "input": [items.input_message(text)], "commands": commands}
        if self.name == "compact":
            return {"input": [items.input_message(text)], "prompt_cache_key": hop.session}
        return hop.turn(text, stream=self.name == "stream")

    def open(
        self, hop: Hop, reply: Answer | None = None, text: str = "Say hello.", **options: Unpack[Options]
    ) -> Exchange:
        options["path"] = self.path
        return hop.open(self.body(hop, text), reply, **options)

    async def send(self, hop: Hop, reply: Answer | None = None, **options: Unpack[Options]) -> Exchange:
        exchange = self.open(hop, reply, **options)
        await hop.finish(exchange)
        return exchange


STREAM, JSON = Call("stream", "/responses"), Call("json", "/responses")
COMPACT, SEARCH = (
    Call("compact", "/responses/compact", ("compact",)),
    Call("search", "/alpha/search", ("search",)),
)
CALLS = {call.name: call for call in (STREAM, JSON, COMPACT, SEARCH)}
Body = Callable[..., Awaitable[None]]


def by_call(
    id: str,
    requirement: Requirement,
    cases: Mapping[str, Any] | None = None,
    *,
    needs: Iterable[str] = (),
    **options: Any,
) -> Callable[[Body], Body]:
    """Declare a scenario for each case, whose name begins with that of a call, as in `compact-429`.

    The function gets the call and the case's value. With no `cases` there is one for each call, and no value.
    """

    def register(body: Body) -> Body:
        @wraps(body)
        def run(hop: Hop, arguments: tuple[Any, ...]) -> Awaitable[None]:
            return body(hop, *arguments)

        for name in cases or CALLS:
            call = CALLS[name.partition("-")[0]]
            case = {name: (call, cases[name]) if cases else (call,)}
            scenario(id, requirement, needs=[*needs, *call.needs], cases=case, **options)(run)
        return body

    return register


def failing_at_once(code: str, message: str) -> Reply:
    """A stream of `created`, `in_progress` and `response.failed`, in one write."""
    response: Json = {"error": {"code": code, "message": message}, "output": [], "usage": None}
    reply = Reply("Never sent.", ending="failed", response=response)
    return reply.edit(lambda events: [*events[:2], events[-1] | {"sequence_number": 2}])


def pinging(count: int, every: float) -> Reply:
    """A stream that has nothing but comments to send after its first delta."""
    reply = WORDS
    for sent in range(count):
        reply = reply.insert(DELTA, b": ping\n\n").stall(5 + sent, every)
    return reply


def declared_calls(hop: Hop) -> list[Call]:
    return [call for call in CALLS.values() if hop.features.issuperset(call.needs)]


def new_thread(hop: Hop, text: str) -> Json:
    """A small request of another conversation, which no earlier one can have pinned to an upstream."""
    return hop.conversation(tools=[]).turn(text)


def second_key(hop: Hop) -> str | None:
    """Another caller's key, where there is one."""
    return hop.client_keys[-1] if hop.client_keys else None


async def reaches(exchange: Exchange, gate: Gate, seconds: float | None = None) -> bool:
    """Wait until an upstream is at the gate. False if the exchange ends or runs out of time first."""
    waits = [asyncio.create_task(gate.reached()), asyncio.create_task(exchange.until(lambda: False, seconds))]
    try:
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for wait in waits:
            wait.cancel()
    return gate.arrivals > 0


async def must_reach(hop: Hop, exchange: Exchange, gate: Gate) -> None:
    """As `reaches`, and the scenario ends if none is."""
    if not await reaches(exchange, gate):
        await hop.finish(exchange)
        hop.block(f"the upstream's reply did not get far enough: the client got {exchange.summary()}")


async def is_stuck(hop: Hop, exchange: Exchange, wanted: str | Callable[[], object] = lambda: False) -> bool:
    """Whether neither `wanted` nor the end of the reply comes, although the gateway is not busy."""
    return not await hop.within(exchange.until(wanted, 3 * hop.patience))


async def leave(exchange: Exchange, gate: Gate, after: str) -> None:
    """Hang up when the upstream is at the gate and the client has this event, unless that is held back."""
    if await reaches(exchange, gate):
        await exchange.until(after, 1)
    await exchange.hang_up()
