"""Failover from one protocol to another."""

from hopspec.hop import Hop
from hopspec.scenarios import Shape, scenario
from hopspec_mock import Reply
from hopspec_scenarios.gateway.translation import rules
from hopspec_scenarios.gateway.translation.dialects.model import Answer, Ask, Asked, Result
from hopspec_scenarios.gateway.translation.samples import OSLO, QUESTION, WEATHER
from hopspec_scenarios.gateway.translation.talk import TO_ANTHROPIC, TO_CHAT, Direction, Talk

_ORDERS = {"anthropic-then-chat": (TO_ANTHROPIC, TO_CHAT), "chat-then-anthropic": (TO_CHAT, TO_ANTHROPIC)}


@scenario(
    "translation/failover",
    rules.HISTORY_KEPT,
    needs=["translation", "failover"],
    cases=_ORDERS,
    shape=lambda order: Shape(a=order[0].shape.a, b=order[1].shape.a),
    disrupts=True,
)
async def failover(hop: Hop, order: tuple[Direction, Direction]) -> None:
    """The first upstream is down. The second speaks another protocol, and must get the client's whole request."""
    talk = Talk(hop, order[1])
    steps: Asked = [QUESTION, OSLO, Result(OSLO.id, "Snow in Oslo.")]
    ask = Ask(steps, system="You are a forecaster.", tools=[WEATHER], limit=1234)
    exchange = talk.open(ask, talk.upstream(ask, Answer()), a=Reply.error(503))
    await hop.finish(exchange)
    if "b" not in exchange.route:
        hop.block("the gateway did not fail over")
    talk.judge_reply(await talk.finish(exchange, ask), ask, Answer())
