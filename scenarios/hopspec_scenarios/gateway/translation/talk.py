"""One exchange through a translator, in any direction, held to the requirements in `rules`."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from hopspec.exchange import Exchange
from hopspec.hop import Hop
from hopspec.requirements import Requirement, works
from hopspec.scenarios import Body, Shape, scenario
from hopspec.text import one_line
from hopspec.trial import Stopped
from hopspec_mock import Reply, Request
from hopspec_scenarios.gateway.translation import rules
from hopspec_scenarios.gateway.translation.compare import (
    Finding,
    compare_reply,
    compare_request,
    declaration,
    offered,
)
from hopspec_scenarios.gateway.translation.dialects import anthropic, chat, responses
from hopspec_scenarios.gateway.translation.dialects.model import (
    FAILURE,
    Answer,
    Ask,
    Call,
    Dialect,
    Got,
    Heard,
    Tool,
    at,
)

_PLAIN_ANSWER = Answer()


class Direction(NamedTuple):
    client: Dialect
    upstream: Dialect

    @property
    def name(self) -> str:
        return f"{self.client.PROTOCOL}-to-{self.upstream.PROTOCOL}"

    @property
    def shape(self) -> Shape:
        return Shape() if self.upstream is responses else Shape(a={"protocol": self.upstream.PROTOCOL})


TO_CHAT, TO_ANTHROPIC = Direction(responses, chat), Direction(responses, anthropic)
FROM_CHAT, FROM_ANTHROPIC = Direction(chat, responses), Direction(anthropic, responses)
OUTWARD, INWARD = (TO_CHAT, TO_ANTHROPIC), (FROM_CHAT, FROM_ANTHROPIC)
EVERY_WAY = OUTWARD + INWARD


def translating(
    slug: str, requirement: Requirement, directions: Iterable[Direction], *, disrupts: bool = False
) -> Callable[[Body], Body]:
    """Declare `translation/SLUG/CLIENT-to-UPSTREAM` for each direction. The scenario is given a `Talk`."""

    def register(body: Body) -> Body:
        async def run(hop: Hop, direction: Direction) -> None:
            await body(Talk(hop, direction))

        run.__doc__ = body.__doc__
        cases = {direction.name: direction for direction in directions}
        scenario(
            f"translation/{slug}",
            requirement,
            needs=["translation"],
            cases=cases,
            shape=lambda case: case.shape,
            disrupts=disrupts,
        )(run)
        return body

    return register


class Turn(NamedTuple):
    exchange: Exchange
    heard: Heard
    got: Got

    @property
    def refused(self) -> bool:
        return not self.exchange.attempts


@dataclass
class Talk:
    hop: Hop
    direction: Direction

    async def turn(self, ask: Ask, answer: Answer = _PLAIN_ANSWER, *, may_refuse: bool = False) -> Turn:
        """A whole exchange. A request or a reply that does not get through ends the scenario."""
        turn = await self.finish(self.open(ask, self.upstream(ask, answer)), ask, may_refuse=may_refuse)
        if not turn.refused:
            self.judge_reply(turn, ask, answer)
        return turn

    def open(self, ask: Ask, reply: Callable[[Request], Reply], **options: Any) -> Exchange:
        client, headers = self.direction.client, {}
        if (
            client is anthropic
        ):  # Its SDK sends a key in either header, and gateways differ in which they read.
            headers = {"anthropic-version": "2023-06-01", "x-api-key": next(iter(self.hop.client_keys), None)}
        body = client.request(ask)
        return self.hop.open(
            body, reply, path=f"/{client.PATH}", client="sdk", headers=headers, may_refuse=True, **options
        )

    async def finish(self, exchange: Exchange, ask: Ask, *, may_refuse: bool = False) -> Turn:
        """Wait for the end, and judge what the upstream received."""
        await self.hop.within(exchange.until(lambda: False, 2 * self.hop.patience))  # Spares a busy gateway.
        await self.hop.finish(exchange)
        client, upstream = self.direction
        got = client.read_stream(exchange.body) if exchange.events else client.read_whole(exchange.json)
        if not exchange.ok or exchange.end == "cut":
            got.ending, got.error = "error", got.error or exchange.body.decode(errors="replace")
        if exchange.end == "timeout" and got.ending == "cut":
            self.hop.block(f"the reply did not end: the client got {exchange.summary()}")
        if not exchange.attempts:
            await self._judge_refusal(exchange, got, may_refuse)
            return Turn(exchange, Heard({}), got)
        if not exchange.forwarded.path.endswith(f"/{upstream.PATH}"):
            self.hop.block(
                f"the {upstream.PROTOCOL} upstream was called at {exchange.forwarded.path}, untranslated"
            )
        heard = upstream.hear(_body(exchange.forwarded))
        self.report(compare_request(ask, heard))
        return Turn(exchange, heard, got)

    async def _judge_refusal(self, exchange: Exchange, got: Got, may_refuse: bool) -> None:
        if exchange.status in (404, 405) and self.direction.client is not responses:
            self.hop.skip(f"the gateway does not serve {exchange.path}")
        if may_refuse and got.ending == "error" and exchange.status:
            return
        if not (await self.hop.probe()).attempts:
            self.hop.block(f"even a plain request fails: the client got {exchange.summary()}")
        self.expect(False, f"No upstream was asked. The client got {exchange.summary()}.", rules.SERVED)
        raise Stopped

    def judge_reply(self, turn: Turn, ask: Ask, answer: Answer) -> None:
        if _as_offered(ask, answer, turn.heard) is None:  # The model could not make the calls.
            if not self.hop.violations:
                self.hop.block("a custom tool is offered in a form that hopspec cannot fill in")
            raise Stopped
        if answer.ending == "end" and turn.got.ending == "error":
            message = f"The upstream answered, and the client got {turn.exchange.summary()}."
            self.report([Finding(rules.SERVED, "reply", message, actual=turn.got.error)])
            raise Stopped
        findings = list(compare_reply(answer, turn.got))
        if self.direction.client is responses and turn.got.ending == "cut":
            raise Stopped  # The stream checks say what is wrong with it.
        self.report(findings)

    def upstream(self, ask: Ask, answer: Answer) -> Callable[[Request], Reply]:
        """A vendor that streams if it is asked to, and calls tools as they were offered to it."""
        dialect = self.direction.upstream

        def reply(request: Request) -> Reply:
            body = _body(request)
            given = _as_offered(ask, answer, dialect.hear(body)) or _PLAIN_ANSWER
            given = replace(given, id=f"{answer.id}{self.hop.session[:8]}{len(self.hop.exchanges)}")
            failing = answer.ending in ("error", "cut")
            if body.get("stream"):
                streamed = Reply(events=dialect.events(given, body))
                return streamed.framing(done=False) if failing else streamed
            return Reply.error(500, message=FAILURE) if failing else Reply(json=dialect.whole(given, body))

        return reply

    def expect(
        self, holds: object, message: str, requirement: Requirement | None = None, **evidence: Any
    ) -> bool:
        """As `Hop.expect`, with the verdict kept off the clients that do not use this direction."""
        client = self.direction.client
        unaffected = (
            () if client is responses else ("codex",) if client is chat else ("codex", "openai-python")
        )
        clients: Mapping[str, Any] = dict.fromkeys(unaffected, works(f"It does not call /{client.PATH}."))
        shown = {name: one_line(str(evidence.pop(name, ""))) for name in ("expected", "actual")}
        last = len(self.hop.exchanges) - 1
        return self.hop.expect(
            holds, message, requirement, clients=clients, exchange=last, **shown, **evidence
        )

    def report(self, findings: Iterable[Finding]) -> None:
        """What many scenarios can show is marked as general, so that it is told once."""
        for requirement, detail, message, expected, actual in findings:
            cause = f"{self.direction.name} {detail}".rstrip()
            if all(
                (known.requirement, known.detail) != (requirement.id, cause) for known in self.hop.violations
            ):
                self.expect(
                    False, message, requirement, expected=expected, actual=actual, detail=cause, general=True
                )


def _body(request: Request) -> dict[str, Any]:
    return request.json if isinstance(request.json, dict) else {}


def _as_offered(ask: Ask, answer: Answer, heard: Heard) -> Answer | None:
    """The answer with its calls in the upstream's terms, or None if one cannot be made."""
    steps = list(answer.steps)
    for position, step in enumerate(steps):
        if isinstance(step, Call):
            tool = (declared := declaration(ask, step)) and offered(heard, declared)
            if not tool or not (call := _call_of(tool, step)):
                return None
            steps[position] = call
    return replace(answer, steps=steps)


def _call_of(tool: Tool, call: Call) -> Call | None:
    if not call.custom or tool.schema is None:
        return call._replace(name=tool.name, namespace=None)
    properties = at(tool.schema, "properties") or {}
    names = [
        name for name in at(tool.schema, "required") or properties if at(properties, name, "type") == "string"
    ]
    return Call(call.id, tool.name, json.dumps({names[0]: call.arguments})) if len(names) == 1 else None
