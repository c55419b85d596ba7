"""Compares meaning across a translator. Names, ids, grouping and spelling are the gateway's to choose."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from hopspec.requirements import Requirement
from hopspec_scenarios.gateway.translation import rules
from hopspec_scenarios.gateway.translation.dialects.model import (
    Answer,
    Ask,
    Call,
    Ending,
    Got,
    Heard,
    Image,
    Result,
    Text,
    Tool,
    at,
    parsed,
)

_ENDINGS = {
    "end": "a natural end",
    "calls": "a handoff to tools",
    "length": "the token limit",
    "filter": "a filter",
    "error": "an error",
    "cut": "no ending at all",
}
# What may stand for each ending. A reply that stopped early may be reported as any kind of trouble.
_FAITHFUL: dict[Ending, tuple[Ending, ...]] = {
    "end": ("end",),
    "calls": ("calls",),
    "length": ("length", "error"),
    "filter": ("filter", "length", "error"),
}


class Finding(NamedTuple):
    requirement: Requirement
    detail: str
    message: str
    expected: object = ""
    actual: object = ""


def offered(heard: Heard, tool: Tool) -> Tool | None:
    """The upstream's version of a tool: the one with its description or, as that may be reworded, its name."""
    described = (each for each in heard.tools if tool.description in each.description)
    named = (each for each in heard.tools if each.name == tool.name)
    split_up = (each for each in heard.tools if tool.schema is None and each.name.startswith(f"{tool.name}_"))
    return next(chain(described, named, split_up), None)


def declaration(ask: Ask, call: Call) -> Tool | None:
    return next((t for t in ask.tools if (t.name, t.namespace) == (call.name, call.namespace)), None)


def compare_request(ask: Ask, heard: Heard) -> Iterator[Finding]:
    for rule, objection in heard.objections.items():
        yield Finding(rules.VALID_UPSTREAM, rule, f"The vendor would refuse the request: {objection}.")
    yield from _compare_history(ask, heard)
    yield from _compare_tools(ask, heard)
    yield from _compare_settings(ask, heard)


def _compare_history(ask: Ask, heard: Heard) -> Iterator[Finding]:
    steps, position = heard.steps, 0
    instructions = [ask.system, *(s.text for s in ask.steps if isinstance(s, Text) and s.role == "developer")]
    for text in filter(None, instructions):
        if not any(text in each.text for each in heard.all(Text)):
            yield Finding(
                rules.HISTORY_KEPT, "instructions", "Instructions did not reach the upstream.", text
            )
    for step in ask.steps:
        if isinstance(step, Image) and step not in steps:
            yield Finding(rules.HISTORY_KEPT, "image", "An image did not reach the upstream.", step.url)
        elif isinstance(step, Call) or (isinstance(step, Text) and step.role != "developer"):
            places = [place for place, each in enumerate(steps) if _is_same(step, each)]
            kind = "text" if isinstance(step, Text) else "custom-call" if step.custom else "call"
            if not places:
                what = f"{step.role} message" if isinstance(step, Text) else "call"
                message = f"A {what} of the history did not reach the upstream as such."
                yield Finding(rules.HISTORY_KEPT, kind, message, step)
            elif places[-1] < position:
                yield Finding(
                    rules.HISTORY_KEPT, "order", "The history reached the upstream out of order.", step
                )
            else:
                position = places[-1]
    yield from _compare_results(ask, heard)


def _is_same(sent: Text | Call, received: object) -> bool:
    if isinstance(sent, Text):
        return isinstance(received, Text) and received.role == sent.role and sent.text in received.text
    if not isinstance(received, Call):
        return False
    value = parsed(received.arguments)
    if not sent.custom:
        return bool(value == parsed(sent.arguments))
    return sent.arguments in (received.arguments, *(value.values() if isinstance(value, dict) else ()))


def _compare_results(ask: Ask, heard: Heard) -> Iterator[Finding]:
    calls: dict[str, Call] = {}
    steps = heard.steps
    for step in ask.steps:
        if isinstance(step, Call):
            calls[step.id] = step
        if not isinstance(step, Result):
            continue
        sent = calls[step.id]
        found = [(place, each) for place, each in enumerate(steps) if _is_same(sent, each)]
        if not found or not isinstance(call := found[0][1], Call):
            continue
        results = (each for each in steps[found[0][0] :] if isinstance(each, Result) and each.id == call.id)
        result = next(results, None)
        if result is None or not _holds(result.text, step.text):
            yield Finding(
                rules.HISTORY_KEPT,
                "result",
                "A call does not have its own result upstream.",
                step.text,
                result,
            )
        elif step.image and step.image != result.image and Image(step.image) not in steps:
            yield Finding(
                rules.HISTORY_KEPT, "result-image", "A tool's image did not reach the upstream as an image."
            )
        tool = (declared := declaration(ask, sent)) and offered(heard, declared)
        if tool and tool.name != call.name:
            message = "A call in the history does not have the name under which its tool is offered."
            yield Finding(rules.HISTORY_KEPT, "call-name", message, tool.name, call.name)


def _holds(received: str, text: str) -> bool:
    """A result may be wrapped in JSON."""
    return text in received or json.dumps(text)[1:-1] in received


def _compare_tools(ask: Ask, heard: Heard) -> Iterator[Finding]:
    for tool in ask.tools if ask.choice in (None, "auto", "required") else ():
        theirs = offered(heard, tool)
        kind = (
            "additional_tools"
            if ask.lite
            else "namespace"
            if tool.namespace
            else "function"
            if tool.schema
            else "custom"
        )
        if theirs is None:
            names = ", ".join(each.name for each in heard.tools) or "no tools"
            yield Finding(
                rules.TOOLS_OFFERED, kind, f"The model is not offered `{tool.name}`.", tool.name, names
            )
        elif any(not at(theirs.schema, "properties", name) for name in at(tool.schema, "properties") or ()):
            message = f"`{tool.name}` is offered without its parameters."
            yield Finding(rules.TOOLS_OFFERED, "parameters", message, tool.schema, theirs.schema)


def _compare_settings(ask: Ask, heard: Heard) -> Iterator[Finding]:
    if ask.choice and not _chooses_alike(ask, heard):
        yield Finding(
            rules.SETTINGS_KEPT, "tool_choice", "The tool choice changed.", ask.choice, heard.choice
        )
    if ask.one_call and not heard.one_call:
        yield Finding(rules.SETTINGS_KEPT, "parallel", "The upstream is not told to make one call at a time.")
    if ask.limit and heard.limit != ask.limit:
        yield Finding(rules.SETTINGS_KEPT, "limit", "The output limit changed.", ask.limit, heard.limit)
    # A schema may become the upstream's format, a forced tool, or words in the prompt.
    if ask.schema and not all(name in json.dumps(heard.body) for name in ask.schema["properties"]):
        yield Finding(
            rules.SETTINGS_KEPT, "schema", "The output schema did not reach the upstream.", ask.schema
        )


def _chooses_alike(ask: Ask, heard: Heard) -> bool:
    if ask.choice == "none":
        return heard.choice == "none" or not heard.tools
    if ask.choice in ("auto", "required"):
        return (heard.choice or "auto") == ask.choice
    forced = offered(heard, next(tool for tool in ask.tools if tool.name == ask.choice))
    return bool(
        forced and (heard.choice == forced.name or (heard.choice, heard.tools) == ("required", [forced]))
    )


def compare_reply(answer: Answer, got: Got) -> Iterator[Finding]:
    """For a reply that the upstream brought to an end. `answer` names its calls as the client declared them."""
    for rule, defect in got.defects.items():
        yield Finding(rules.VALID_REPLY, rule, f"The client's SDK cannot use the reply: {defect}.")
    if got.ending not in _FAITHFUL[answer.stop]:
        message = (
            f"The reply ended with {_ENDINGS[answer.stop]}, and the client is told of {_ENDINGS[got.ending]}."
        )
        yield Finding(rules.ENDING_KEPT, answer.stop, message, actual=got.error)
    if answer.ending != "end":
        return
    for step in answer.steps:
        if isinstance(step, Text) and got.text.count(step.text.strip()) != 1:
            yield Finding(
                rules.TEXT_DELIVERED, "", "The client's text is not the upstream's.", step.text, got.text
            )
    yield from _compare_calls(answer.calls, got.calls)


def _compare_calls(sent: list[Call], received: list[Call]) -> Iterator[Finding]:
    pairs = [(call, next((each for each in received if _is_same(call, each)), None)) for call in sent]
    ids = Counter(call.id for call in received)
    if len(ids) != len(sent) or len(received) != len(sent) or not all(theirs for _, theirs in pairs):
        expected, actual = ([(call.id, call.arguments) for call in calls] for calls in (sent, received))
        yield Finding(
            rules.CALLS_DELIVERED, "", "The client's calls are not the upstream's.", expected, actual
        )
        return
    for call, theirs in pairs:
        if theirs and (theirs.custom != call.custom or (call.custom and theirs.arguments != call.arguments)):
            message = f"The call of `{call.name}` did not come back as the kind of call that was declared."
            yield Finding(rules.CALLS_RESTORED, "kind", message, call.arguments, theirs.arguments)
        elif theirs and _address(theirs) != _address(call):
            message = "A call did not come back under the name and namespace that were declared."
            yield Finding(rules.CALLS_RESTORED, "name", message, _address(call), _address(theirs))


def _address(call: Call) -> str:
    """Codex takes a call of its `functions` namespace with the field or without."""
    return f"name {call.name}, namespace {None if call.namespace == 'functions' else call.namespace}"
