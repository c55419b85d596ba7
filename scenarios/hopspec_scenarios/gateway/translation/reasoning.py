"""Reasoning, and the state that a vendor wants back with it."""

import json
from dataclasses import replace

from hopspec.requirements import breaks, degraded, must, should
from hopspec_scenarios.gateway.translation import rules
from hopspec_scenarios.gateway.translation.dialects import responses
from hopspec_scenarios.gateway.translation.dialects.model import Answer, Ask, Asked, Text, Thought, Verbatim
from hopspec_scenarios.gateway.translation.samples import OSLO, QUESTION, WEATHER
from hopspec_scenarios.gateway.translation.talk import (
    FROM_ANTHROPIC,
    TO_ANTHROPIC,
    TO_CHAT,
    Talk,
    Turn,
    translating,
)
from hopspec_wire import items
from hopspec_wire.jsontext import Json

REASONING_RETURNS = must(
    "translation/reasoning-returns",
    "The reasoning of a tool turn goes back to the upstream as that upstream wrote it, with its signature.",
    source="Anthropic's guide to thinking with tools; DeepSeek's guide to `reasoning_content`; OpenAI's to reasoning",
    codex=breaks("The vendor refuses the turn after a tool call, or the model has forgotten its plan."),
    sdk=degraded("The same, unless the state is in the final `output` and the caller replays that."),
    fix="Carry the signature in `encrypted_content`, and ciphertext in `signature`, and undo that on the way back.",
)
FOREIGN_STATE = should(
    "translation/no-foreign-reasoning",
    "Reasoning state that another vendor issued is not presented to Anthropic as a signature.",
    source="Anthropic's guide to thinking: a signature is verified, and a wrong one refuses the request",
    codex=degraded("A thread that began on another model cannot be continued."),
    sdk=degraded("A history from another model is refused."),
    fix="Mark the signatures that you put in `encrypted_content`, and leave out reasoning without the mark.",
)


def _results(talk: Talk, turn: Turn) -> list[Json]:
    """The client's answer to the calls that it got, under the ids that it got."""
    if talk.direction.client is responses:
        return [
            {"type": "function_call_output", "call_id": call.id, "output": "Snow."} for call in turn.got.calls
        ]
    blocks = [{"type": "tool_result", "tool_use_id": call.id, "content": "Snow."} for call in turn.got.calls]
    return [{"role": "user", "content": blocks}]


@translating("reasoning-replayed", REASONING_RETURNS, [TO_CHAT, TO_ANTHROPIC, FROM_ANTHROPIC])
async def reasoning_replayed(talk: Talk) -> None:
    """A two-turn tool loop. The client replays what it got, so the gateway may wrap the state as it likes.

    Toward Responses the gateway may instead refer to a stored item or response, unless it said `store: false`.
    """
    thought = Thought(
        "First I need the weather.\n\nThen I can answer.", f"Ep8BCkYI{talk.hop.session[:8]}+/Qg=="
    )
    ask = Ask([QUESTION], tools=[WEATHER], think=True)
    first = await talk.turn(ask, Answer([thought, OSLO]))
    second = await talk.turn(
        replace(ask, steps=[QUESTION, Verbatim([*first.got.replay, *_results(talk, first)])])
    )
    heard, sent = second.heard.all(Thought), json.dumps(second.heard.body)
    if talk.direction == TO_CHAT:
        kept = any(each.text.split() == thought.text.split() for each in heard)
    elif talk.direction == TO_ANTHROPIC:
        kept = thought in heard
    else:
        stored = first.heard.body.get("store") is not False and ('"rs_7f3a' in sent or '"resp_7f3a' in sent)
        kept = stored or any(each.state == thought.state for each in heard)
    talk.expect(
        kept, "The upstream did not get its reasoning back.", expected=thought, actual=heard or "none"
    )


@translating("reasoning-from-elsewhere", FOREIGN_STATE, [TO_ANTHROPIC])
async def reasoning_from_elsewhere(talk: Talk) -> None:
    """A thread that began on OpenAI. Its reasoning may be left out or become text, but not a thinking block."""
    foreign = [
        items.reasoning("Check the sky.", id="rs_1", encrypted_content="gAAAAABvcGVuYWk"),
        items.reasoning("Look up.", id="rs_2"),
    ]
    steps: Asked = [QUESTION, Verbatim(foreign), Text("Snow.", "assistant"), Text("And tomorrow?")]
    turn = await talk.turn(Ask(steps, think=True), may_refuse=True)
    talk.expect(
        "gAAAAABvcGVuYWk" not in json.dumps(turn.heard.body), "OpenAI's ciphertext was sent to Anthropic."
    )


@translating("thinking-budget", rules.VALID_UPSTREAM, [TO_ANTHROPIC])
async def thinking_budget(talk: Talk) -> None:
    """High effort with no limit, then with a low one. Thinking may be adaptive, off, or have a budget that fits."""
    high = {"reasoning": {"effort": "high"}}
    await talk.turn(Ask(extra=high))
    await talk.turn(Ask(extra=high | {"max_output_tokens": 2000}), may_refuse=True)
