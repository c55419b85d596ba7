"""The Responses API. The shape of its replies is left to the stream checks."""

import json
from collections.abc import Sequence
from itertools import groupby

from hopspec import traffic
from hopspec_scenarios.gateway.translation.dialects.model import (
    FAILURE,
    Answer,
    Ask,
    Call,
    Ending,
    Got,
    Heard,
    Image,
    Result,
    Step,
    Text,
    Thought,
    Tokens,
    Tool,
    Verbatim,
    at,
    number,
    objects,
    parts,
    pieces,
    string,
)
from hopspec_wire import items, sse
from hopspec_wire.events import TERMINAL, EventBuilder
from hopspec_wire.jsontext import Json

PROTOCOL, PATH = "responses", "responses"
_REASONS: dict[Ending, str] = {"length": "max_output_tokens", "filter": "content_filter"}
_CALLS = ("function_call", "custom_tool_call", "tool_search_call")


def request(ask: Ask) -> Json:
    history: list[Json] = []
    tools = declare(ask.tools)
    if ask.lite:
        history.append({"type": "additional_tools", "role": "developer", "tools": tools})
    for step in ask.steps:
        _add_step(history, step)
    named = {"type": "function", "name": ask.choice}
    optional = {
        "instructions": ask.system,
        "tools": not ask.lite and tools,
        "tool_choice": ask.choice if ask.choice in (None, "auto", "none", "required") else named,
        "max_output_tokens": ask.limit,
        "text": ask.schema
        and {"format": {"type": "json_schema", "name": "report", "strict": True, "schema": ask.schema}},
        "reasoning": ask.think and {"effort": "medium"},
        "include": ask.think and ["reasoning.encrypted_content"],
        "stream": ask.stream,
    }
    body = {"input": history, "store": False} | {name: value for name, value in optional.items() if value}
    return body | ({"parallel_tool_calls": False} if ask.one_call else {}) | ask.extra


def declare(tools: Sequence[Tool]) -> list[Json]:
    declared: list[Json] = []
    for name, run in groupby(tools, lambda tool: tool.namespace):
        specs = [_spec(tool) for tool in run]
        declared += [traffic.namespace(name, *specs)] if name else specs
    return declared


def _spec(tool: Tool) -> Json:
    if tool.schema is None:
        return traffic.custom_tool(tool.name, tool.description, "start: /(.|\\n)+/\n")
    return {
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "strict": False,
        "parameters": tool.schema,
    }


def _add_step(history: list[Json], step: Step | Verbatim) -> None:
    match step:
        case Text(text, role):
            history.append(items.message(text) if role == "assistant" else items.input_message(text, role))
        case Image(url):
            history[-1]["content"].append(_image(url))
        case Call():
            history.append(_call(step))
        case Result(id, text, image):
            call = next(item for item in reversed(history) if item.get("call_id") == id)
            output = [{"type": "input_text", "text": text}, _image(image)] if image else text
            history.append(items.tool_output(call, output))
        case Verbatim(entries):
            history += entries


def _image(url: str) -> Json:
    return {"type": "input_image", "image_url": url, "detail": "auto"}


def _call(call: Call) -> Json:
    make = items.custom_tool_call if call.custom else items.function_call
    return make(call.name, call.arguments, call_id=call.id) | (
        {"namespace": call.namespace} if call.namespace else {}
    )


def _read_call(item: Json) -> Call:
    custom = item.get("type") == "custom_tool_call"
    given = item.get("input" if custom else "arguments")
    arguments = given if isinstance(given, str) else json.dumps(given)
    return Call(
        string(item, "call_id"), string(item, "name"), arguments, custom, string(item, "namespace") or None
    )


def read_stream(stream: bytes) -> Got:
    """Codex goes by the finished items and the SDK by the final output. Either will do here."""
    events = sse.events(stream)
    done = [event.get("item") for event in events if event.get("type") == "response.output_item.done"]
    last = next((event for event in events if string(event, "type") in TERMINAL), {})
    response = next(objects([last.get("response")]), {})
    views = [read_whole(response | {"output": output}) for output in (done, response.get("output"))]
    got = max(views, key=lambda view: (bool(view.text) + len(view.calls), len(view.replay)))
    if last.get("type") == "response.incomplete" and got.ending not in _REASONS:
        got.ending = "length"
    elif last.get("type") == "response.completed" and got.ending == "cut":
        got.ending = "calls" if got.calls else "end"
    if errors := [e for e in events if e.get("type") in ("error", "response.failed") or e.get("error")]:
        got.ending, got.error = "error", str(errors)
    return got


def read_whole(reply: Json) -> Got:
    got = Got(replay=list(objects(reply.get("output"))))
    for item in got.replay:
        if item.get("type") == "message":
            got.text += items.text_of(item.get("content"))
        elif item.get("type") == "reasoning":
            got.thought += items.text_of(item.get("summary")) + items.text_of(item.get("content"))
        elif item.get("type") in _CALLS:
            got.calls.append(_read_call(item))
    status = reply.get("status")
    said = [part for item in got.replay for part in objects(item.get("content"))]
    if status == "completed" and any(part.get("type") == "refusal" for part in said):
        got.ending = "filter"
    elif status == "completed":
        got.ending = "calls" if got.calls else "end"
    elif status == "incomplete":
        got.ending = "filter" if at(reply, "incomplete_details", "reason") == "content_filter" else "length"
    elif status == "failed":
        got.ending, got.error = "error", str(reply.get("error"))
    if usage := reply.get("usage"):
        got.tokens = Tokens(
            number(usage, "input_tokens"),
            number(usage, "output_tokens"),
            number(usage, "input_tokens_details", "cached_tokens"),
            number(usage, "input_tokens_details", "cache_write_tokens"),
            number(usage, "output_tokens_details", "reasoning_tokens"),
        )
    return got


def hear(body: Json) -> Heard:
    heard = Heard(
        body, one_call=body.get("parallel_tool_calls") is False, limit=body.get("max_output_tokens")
    )
    heard.messages = [[Text(string(body, "instructions"), "system")]]
    heard.messages += [_hear_item(heard, item) for item in items.input_items(body)]
    heard.schema = at(body, "text", "format", "schema")
    for tool in objects(body.get("tools")):
        if tool.get("type") in (None, "function") and not (tool.get("type") and tool.get("name")):
            heard.refuse("tool-type", "a function tool does not have its `type` and `name` at the top level")
        heard.tools.append(
            Tool(string(tool, "name"), string(tool, "description"), tool.get("parameters") or {})
        )
    choice = body.get("tool_choice")
    heard.choice = choice if isinstance(choice, str) else string(choice, "name") or None
    if choice is not None and heard.choice not in (
        "auto",
        "none",
        "required",
        *(t.name for t in heard.tools),
    ):
        heard.refuse("tool-choice", f"`tool_choice` is {choice!r}, which is not in the Responses shape")
    heard.check_call_ids_unique()
    calls, results = {call.id for call in heard.all(Call)}, {result.id for result in heard.all(Result)}
    for id in sorted(calls ^ results):
        heard.refuse("pairing", f"`{id}` has a call or an output, but not both")
    for id in sorted(calls):
        if not 0 < len(id) <= 64:
            heard.refuse("call-id", f"a `call_id` has {len(id)} characters, and the limit is 64")
    return heard


def _hear_item(heard: Heard, item: Json) -> list[Step]:
    kind = string(item, "type")
    if kind in _CALLS:
        return [_read_call(item)]
    if kind == "reasoning":
        if not isinstance(item.get("summary"), list):
            heard.refuse("summary", "a reasoning item has no `summary`")
        return [Thought(items.text_of(item.get("summary")), string(item, "encrypted_content"))]
    role = string(item, "role").replace("developer", "system")
    steps: list[Step] = []
    for part in parts(item.get("content" if kind == "message" else "output"), "input_text"):
        if part.get("type") in ("input_text", "output_text"):
            steps.append(Text(string(part, "text"), role))
        elif part.get("type") == "input_image":
            steps.append(Image(string(part, "image_url")))
        elif part.get("type") not in ("input_file", "refusal"):
            heard.refuse("part-type", f"an item holds a part of type `{part.get('type')}`")
    if not kind.endswith("_output"):
        return steps
    image = next((step.url for step in steps if isinstance(step, Image)), None)
    return [Result(string(item, "call_id"), items.text_of(item.get("output")), image)]


def _items(answer: Answer, request: Json) -> list[Json]:
    output = []
    for position, step in enumerate(answer.steps):
        if isinstance(step, Thought):
            item = items.reasoning(*step.text.split("\n\n"))
            # Without being asked, OpenAI either stores the reasoning or sends it.
            if (
                "reasoning.encrypted_content" in (request.get("include") or ())
                or request.get("store") is False
            ):
                item["encrypted_content"] = step.state or f"gAAAAAB{answer.id}"
        else:
            item = _call(step) if isinstance(step, Call) else items.message(step.text)
        output.append({"id": f"{items.ID_PREFIXES[item['type']]}_{answer.id}{position}", **item})
    if answer.ending in _REASONS:
        output[-1]["status"] = "incomplete"
    return output


def events(answer: Answer, request: Json) -> list[Json]:
    builder = EventBuilder(items.response(f"resp_{answer.id}", string(request, "model")))
    events, opened = builder.start(), []
    for item in _items(answer, request):
        if answer.interleaved and item["type"] in _CALLS:
            events += builder.open(item)
            opened.append(len(builder.output) - 1)
        else:
            events += builder.item(item, pieces)
    if opened:
        events += [builder.delta(opened[n], piece) for n, piece in answer.argument_pieces()]
        events += [event for index in opened for event in builder.close(index)]
    if not answer.deltas:
        events = [event for event in events if not event["type"].endswith("arguments.delta")]
    if answer.ending in ("cut", "error"):
        while not events[-1]["type"].endswith(".delta"):
            events.pop()
    if answer.ending == "error":
        events.append(builder.finish("failed", output=[], error={"code": "server_error", "message": FAILURE}))
    elif answer.ending != "cut":
        events.append(builder.finish(**_ending(answer)))
    return [event | {"sequence_number": position} for position, event in enumerate(events)]


def whole(answer: Answer, request: Json) -> Json:
    output = _items(answer, request)
    return items.response(f"resp_{answer.id}", string(request, "model"), output=output, **_ending(answer))


def _ending(answer: Answer) -> Json:
    total, output, cached, written, reasoning = answer.tokens
    usage = items.usage(total, output, cached=cached, cache_write=written, reasoning=reasoning)
    if answer.ending in _REASONS:
        return {
            "status": "incomplete",
            "incomplete_details": {"reason": _REASONS[answer.ending]},
            "usage": usage,
        }
    return {"status": "completed", "usage": usage}
