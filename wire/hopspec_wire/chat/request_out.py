"""A Responses request, for a Chat upstream."""

from hopspec_wire.jsontext import Json, loads
from hopspec_wire.pivot.fields import Fields, Untranslatable, present
from hopspec_wire.pivot.options import Options
from hopspec_wire.pivot.prompt import Outbound, Prompt
from hopspec_wire.pivot.seal import unseal
from hopspec_wire.pivot.tools import Function
from hopspec_wire.pivot.turns import Call, Part, Thought, Turn

_SAME_NAME = (
    *("model", "stream", "temperature", "top_p", "service_tier", "user", "safety_identifier", "moderation"),
    *("prompt_cache_key", "prompt_cache_retention"),
    *("stop", "seed", "frequency_penalty", "presence_penalty", "logit_bias"),
)


def write_request(request: Json, options: Options | None = None) -> Outbound:
    """Raises Untranslatable."""
    options = options or Options()
    prompt = Prompt(request, options, plain_ids=False)
    rest = prompt.rest
    body = rest.take(*_SAME_NAME)
    body["messages"] = [message for turn in prompt.turns for message in _messages(turn, rest)]
    body |= present(
        prompt_cache_options=prompt.cache.take("mode", "ttl"),
        stop=rest.get("stop_sequences", list),
        reasoning_effort=prompt.reasoning.get("effort", str),
        verbosity=prompt.text.get("verbosity", str),
        response_format=_format(prompt.text.child("format")),
        stream_options={"include_usage": True} if body.get("stream") else None,
        **{options.limit_field: rest.get("max_output_tokens", int)},
    )
    if prompt.functions:  # Without tools, upstreams refuse the fields that steer them.
        forced = prompt.forced and {"type": "function", "function": {"name": prompt.forced}}
        body["tools"] = [_tool(function) for function in prompt.functions]
        body |= present(tool_choice=forced or prompt.choice, parallel_tool_calls=prompt.parallel)
    return prompt.outbound(body, "Chat Completions")


def _tool(function: Function) -> Json:
    spec = present(
        name=function.name, description=function.description or None, strict=function.strict or None
    )
    return {"type": "function", "function": spec | {"parameters": function.parameters}}


def _format(format: Fields) -> Json | None:
    match kind := format.get("type", str):
        case None | "text":
            return None
        case "json_object":
            return {"type": kind}
        case "json_schema":
            return {"type": kind, "json_schema": format.unread}
    raise format.unknown("type", kind)


def _messages(turn: Turn, rest: Fields) -> list[Json]:
    if turn.role != "assistant":
        return [{"role": turn.role, "content": _content(turn.parts)}]
    message: Json = {"role": "assistant", "content": _content(turn.parts) or (None if turn.calls else "")}
    thoughts = [thought for thought in turn.content if isinstance(thought, Thought)]
    message |= present(
        reasoning_content="\n\n".join(thought.text for thought in thoughts if thought.text) or None,
        reasoning_details=[detail for thought in thoughts for detail in _details(thought, rest)],
        tool_calls=[_call(call) for call in turn.calls],
    )
    if not message["content"] and len(message) == 2:
        return []
    return [message, *_results(turn.calls)]


def _details(thought: Thought, rest: Fields) -> list[Json]:
    origin, state = unseal(thought.state or "", thought.param)
    if origin != "chat":
        if state:
            rest.note(thought.param)
        return []
    try:
        return list(loads(state))
    except (TypeError, ValueError):
        raise Untranslatable(thought.param, "it has been altered since the gateway wrote it") from None


def _call(call: Call) -> Json:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}


def _results(calls: list[Call]) -> list[Json]:
    """A tool message holds only text, so attachments follow the last one, in a user message."""
    messages: list[Json] = []
    attached: list[Part] = []
    for call in calls:
        texts = [part for part in call.result if part.kind == "text"]
        if others := [part for part in call.result if part.kind != "text"]:
            texts.append(Part("text", "The attachments are in the next user message.", call.param))
            attached += [Part("text", f"Attached to the result of {call.id}:", call.param), *others]
        messages.append({"role": "tool", "tool_call_id": call.id, "content": _content(texts)})
    return [*messages, {"role": "user", "content": _content(attached)}] if attached else messages


def _content(parts: list[Part]) -> str | list[Json]:
    """A plain string where that says it all, since many chat templates take nothing else."""
    if all(part.kind == "text" and not part.ends_prefix for part in parts):
        return "\n\n".join(part.value for part in parts)
    breakpoint = {"prompt_cache_breakpoint": {"mode": "explicit"}}
    return [_part(part) | (breakpoint if part.ends_prefix else {}) for part in parts]


def _part(part: Part) -> Json:
    if part.kind == "text":
        return {"type": "text", "text": part.value}
    if part.kind == "image":
        detail = "high" if part.label == "original" else part.label
        return {"type": "image_url", "image_url": present(url=part.value, detail=detail)}
    if part.value.startswith(("http:", "https:")):
        raise Untranslatable(f"{part.param}.file_url", "Chat Completions takes a file's data, not its URL")
    return {"type": "file", "file": present(file_data=part.value, filename=part.label)}
