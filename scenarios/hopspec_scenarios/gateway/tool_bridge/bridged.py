"""A conversation through a bridge. The target's adapter writes the model's replies, in any protocol."""

import secrets
from functools import partial
from typing import Any, Unpack

from hopspec import traffic
from hopspec.exchange import Answer, Exchange
from hopspec.hop import Hop, Options
from hopspec.scenarios import Shape, scenario
from hopspec.text import one_line
from hopspec_mock import Reply, Request
from hopspec_mock.textmodel import Adapter, as_text, prompt_of
from hopspec_wire.catalog import called_name
from hopspec_wire.events import CALLS
from hopspec_wire.items import custom_tool_call, function_call, tool_output
from hopspec_wire.jsontext import Json

bridge_scenario = partial(scenario, needs=["tool-bridge"], shape=Shape(a={"tool_bridge": True}))

_FIELDS: Json = {"city": {"type": "string"}, "station": {"type": "integer"}, "unit": {"enum": ["C", "F"]}}
WEATHER = traffic.function_tool("weather", "Gives the weather.", **_FIELDS)
NOTE = traffic.custom_tool("note", "Files a note.", 'start: "BEGIN\\n" LINE+ "END"\nLINE: /\\+[^\\n]*\\n/\n')
TICKET = traffic.custom_tool("ticket", "Opens a ticket.", "[A-Z]+-[0-9]+", "regex")
TOOLS = [traffic.EXEC_COMMAND, WEATHER, NOTE, TICKET]
OSLO = function_call("weather", {"city": "Oslo"})
MEMO = custom_tool_call("note", 'BEGIN\n+"é" \\n </call>\n+\nEND')


def canary() -> str:
    """A word that no escaping changes."""
    return f"word{secrets.token_hex(8)}"


def calls_in(exchange: Exchange) -> list[Json]:
    return [item for item in exchange.items() if item.get("type") in tuple(CALLS)]


def described(calls: list[Json]) -> str:
    shown = (f"{c['type']} {called_name({'name': ''} | c)} {c.get(CALLS[c['type']].field)}" for c in calls)
    return one_line("; ".join(shown)) or "no call"


def prompts(exchange: Exchange) -> str:
    return "\n".join(prompt_of(attempt.request) for attempt in exchange.attempts)


class Bridged:
    def __init__(self, hop: Hop, tools: list[Json] = TOOLS, *, lite: bool = False) -> None:
        self._hop = hop
        self.thread = hop.conversation(tools=tools, lite=lite)
        self.adapter: Adapter = hop.gateway.bridge_adapter()

    def model(self, *output: str | Json, **options: Any) -> Answer:
        """A model that means `output`, and writes it well, however often it is asked."""
        return partial(self.written, Reply(*output, **options))

    def written(self, reply: Reply, request: Request) -> Reply:
        return as_text(reply, adapter=self.adapter)(request)

    def open(self, request: Json, model: Answer, **options: Unpack[Options]) -> Exchange:
        """A bridge may refuse by itself, so each scenario judges whether the model had to be asked."""
        usual: Options = {"may_refuse": True}
        return self._hop.open(request, model, **(usual | options))

    async def send(self, request: Json, model: Answer, **options: Unpack[Options]) -> Exchange:
        exchange = self.open(request, model, **options)
        await self._hop.finish(exchange)
        return exchange

    async def ask(self, model: Answer, **fields: Any) -> Exchange:
        """A turn in which the scenario is about what the model writes, so the model must be asked."""
        exchange = await self.send(self.thread.turn("Do the next step.", **fields), model)
        if not exchange.attempts:
            self._hop.block(f"the model was never asked; the client got {exchange.summary()}")
        return exchange

    async def issued(self, call: Json = OSLO) -> Json:
        """Have the bridge issue a call, and add it to the thread."""
        exchange = await self.ask(self.model(call))
        calls = calls_in(exchange)
        if len(calls) != 1 or not calls[0].get("call_id"):
            self._hop.block(f"the bridge issued {described(calls)} for one good call: {exchange.summary()}")
        self.thread.replay(exchange.items())
        return calls[0]

    async def with_result(self) -> Json:
        """The request that brings the result of a call which the bridge has just issued."""
        return self.thread.turn(tool_output(await self.issued(), "Snow."))
