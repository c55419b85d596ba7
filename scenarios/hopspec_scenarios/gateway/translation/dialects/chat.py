"""Chat Completions, after the openai SDK's types."""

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
from hopspec_wire import sse
from hopspec_wire.jsontext import Json

PROTOCOL, PATH = "chat", "chat/completions"
_REASONS: dict[Ending, str] = {
    "end": "stop",
    "calls": "tool_calls",
    "length": "length",
    "filter": "content_filter",
}
_ENDINGS = {reason: ending for ending, reason in _REASONS.items()}
_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant", "tool": "tool"}
_ERROR = {"error": {"message": FAILURE, "type": "server_error", "param": None, "code": "server_error"}}


def request(ask: Ask) -> Json:
    messages: list[Json] = [{"role": "system", "content": ask.system}] if ask.system else []
    for step in ask.steps:
        _add_step(messages, step)
    named = {"type": "function", "function": {"name": ask.choice}}
    format = {"type": "json_schema", "json_schema": {"name": "report", "strict": True, "schema": ask.schema}}
    functions = [
        {"name": tool.name, "description": tool.description, "parameters": tool.schema} for tool in ask.tools
    ]
    optional = {
        "tools": [{"type": "function", "function": function} for function in functions],
        "tool_choice": ask.choice if ask.choice in (None, "auto", "none", "required") else named,
        "max_completion_tokens": ask.limit,
        "response_format": ask.schema and format,
        "reasoning_effort": ask.think and "medium",
        "stream": ask.stream,
        "stream_options": ask.stream and {"include_usage": True},
    }
    body = {"messages": messages} | {name: value for name, value in optional.items() if value}
    return body | ({"parallel_tool_calls": False} if ask.one_call else {}) | ask.extra


def _add_step(messages: list[Json], step: Step | Verbatim) -> None:
    match step:
        case Text(text, role):
            messages.append({"role": role, "content": text})
        case Image(url):
            image = {"type": "image_url", "image_url": {"url": url}}
            messages[-1]["content"] = [*parts(messages[-1]["content"]), image]
        case Call():
            if messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": None})
            messages[-1].setdefault("tool_calls", []).append(_call(step, step.arguments))
        case Result(id, text):
            messages.append({"role": "tool", "tool_call_id": id, "content": text})
        case Verbatim(entries):
            messages += entries


def _call(call: Call, arguments: str) -> Json:
    kind, field = ("custom", "input") if call.custom else ("function", "arguments")
    return {"id": call.id, "type": kind, kind: {"name": call.name, field: arguments}}


def _read_call(call: Json) -> Call:
    if call.get("type") == "custom":
        return Call(string(call, "id"), string(call, "custom", "name"), string(call, "custom", "input"), True)
    return Call(string(call, "id"), string(call, "function", "name"), string(call, "function", "arguments"))


def read_stream(stream: bytes) -> Got:
    """Joins the chunks as the SDK does: strings are appended, and calls are told apart by `index`."""
    message: Json = {"role": "assistant"}
    calls: dict[object, Json] = {}
    whole: Json = {"choices": [{"message": message}]}
    defects = {}
    for frame in sse.frames(stream):
        if frame.data == sse.DONE:
            break
        chunk = frame.json()
        if frame.data and chunk is None:
            defects["json"] = "a chunk is not a JSON object"
        whole |= {name: value for name in ("error", "usage") if (value := at(chunk, name))}
        for choice in objects(at(chunk, "choices")):
            if reason := choice.get("finish_reason"):
                whole["choices"][0]["finish_reason"] = reason
            for name in ("content", "reasoning_content"):
                if piece := string(choice, "delta", name):
                    message[name] = message.get(name, "") + piece
            for call in objects(at(choice, "delta", "tool_calls")):
                if not isinstance(call.get("index"), int):
                    defects["index"] = "a piece of a tool call has no `index`"
                _join_call(
                    calls.setdefault(str(call.get("index")), {"type": "function", "function": {}}), call
                )
    got = read_whole(whole | {"choices": [whole["choices"][0] | {"message": _with_calls(message, calls)}]})
    got.defects = defects | got.defects
    return got


def _with_calls(message: Json, calls: dict[object, Json]) -> Json:
    return message | {"tool_calls": list(calls.values())} if calls else message


def _join_call(call: Json, piece: Json) -> None:
    call["id"] = call.get("id") or piece.get("id")
    function = call["function"]
    function["name"] = function.get("name") or string(piece, "function", "name")
    function["arguments"] = function.get("arguments", "") + string(piece, "function", "arguments")


def read_whole(reply: Json) -> Got:
    choices = list(objects(reply.get("choices")))
    # Some gateways give the text and the calls a choice each. A client reads only the first.
    choice = choices[0] if choices else {}
    message = at(choice, "message") or {}
    got = Got(string(message, "content"), string(message, "reasoning_content"), replay=[message])
    got.calls = [_read_call(call) for call in objects(at(message, "tool_calls"))]
    if reason := string(choice, "finish_reason"):
        got.ending = _ENDINGS.get(reason, "error" if reason == "error" else "end")
    if error := reply.get("error"):
        got.ending, got.error = "error", str(error)
    if usage := reply.get("usage"):
        inputs = at(usage, "prompt_tokens_details")
        got.tokens = Tokens(
            number(usage, "prompt_tokens"),
            number(usage, "completion_tokens"),
            number(inputs, "cached_tokens"),
            number(inputs, "cache_write_tokens") or number(inputs, "cache_creation_tokens"),
            number(usage, "completion_tokens_details", "reasoning_tokens"),
        )
    if not all(call.id and call.name for call in got.calls):
        got.defects["call"] = "a tool call has no id or no name"
    return got


def hear(body: Json) -> Heard:
    heard = Heard(body, one_call=body.get("parallel_tool_calls") is False)
    heard.messages = [_hear_message(heard, message) for message in objects(body.get("messages"))]
    heard.limit = body.get("max_completion_tokens") or body.get("max_tokens")
    heard.schema = at(body, "response_format", "json_schema", "schema")
    for tool in objects(body.get("tools")):
        kind = string(tool, "type")
        if kind not in ("function", "custom") or not string(tool, kind, "name"):
            heard.refuse(
                "tool-type", f"a tool of type `{kind}` is neither `function` nor `custom` in Chat's shape"
            )
            continue
        schema = at(tool, kind, "parameters") or {} if kind == "function" else None
        heard.tools.append(Tool(tool[kind]["name"], string(tool, kind, "description"), schema))
    _hear_choice(heard, body.get("tool_choice"))
    heard.check_tool_names(64)
    heard.check_results_follow_calls(heard.messages)
    return heard


def _hear_choice(heard: Heard, choice: object) -> None:
    kind = string(choice, "type")
    if kind == "allowed_tools" and at(choice, kind):
        allowed = {string(tool, string(tool, "type"), "name") for tool in objects(at(choice, kind, "tools"))}
        heard.tools = [tool for tool in heard.tools if tool.name in allowed]
        heard.choice = string(choice, kind, "mode")
    elif choice is not None:
        heard.choice = choice if choice in ("auto", "none", "required") else string(choice, kind, "name")
        if not heard.choice:
            heard.refuse("tool-choice", f"`tool_choice` is {choice!r}, which is not in Chat's shape")


def _hear_message(heard: Heard, message: Json) -> list[Step]:
    role = _ROLES.get(string(message, "role"), "")
    if not role:
        heard.refuse("role", f"a message has the role {message.get('role')!r}")
    steps: list[Step] = []
    if thought := string(message, "reasoning_content") or string(message, "reasoning"):
        steps.append(Thought(thought))
    for part in parts(message.get("content")):
        kind = string(part, "type")
        if kind == "text":
            steps.append(Text(string(part, "text"), role))
        elif kind == "image_url" and role == "user":
            steps.append(Image(string(part, "image_url", "url")))
        elif (kind, role) not in (("refusal", "assistant"), ("file", "user"), ("input_audio", "user")):
            heard.refuse("part-type", f"a {role} message holds a part of type `{kind}`")
    if role == "tool":
        return [
            Result(string(message, "tool_call_id"), "".join(s.text for s in steps if isinstance(s, Text)))
        ]
    return steps + [_read_call(call) for call in objects(message.get("tool_calls"))]


def events(answer: Answer, request: Json) -> list[Json]:
    deltas: list[Json] = [{"role": "assistant", "content": ""}]
    for step in answer.steps:
        if isinstance(step, Call):
            index = answer.calls.index(step)
            deltas.append(
                {"tool_calls": [{"index": index, **_call(step, "" if answer.deltas else step.arguments)}]}
            )
            if answer.deltas and not answer.interleaved:
                deltas += [_arguments(answer, index, piece) for piece in pieces(step.arguments)]
        else:
            name = "reasoning_content" if isinstance(step, Thought) else "content"
            deltas += [{name: piece} for piece in pieces(step.text)]
    if answer.interleaved:
        deltas += [_arguments(answer, index, piece) for index, piece in answer.argument_pieces()]
    envelope = _envelope(answer, request, "chat.completion.chunk")
    chunks = [
        envelope | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]} for delta in deltas
    ]
    if answer.stop not in _REASONS:
        return [*chunks, _ERROR] if answer.stop == "error" else chunks
    chunks.append(envelope | {"choices": [{"index": 0, "delta": {}, "finish_reason": _REASONS[answer.stop]}]})
    if at(request, "stream_options", "include_usage"):  # As with OpenAI, usage comes only when asked for.
        chunks.append(envelope | {"choices": [], "usage": _usage(answer.tokens)})
    return chunks


def _arguments(answer: Answer, index: int, piece: str) -> Json:
    body = {"custom": {"input": piece}} if answer.calls[index].custom else {"function": {"arguments": piece}}
    return {"tool_calls": [{"index": index, **body}]}


def whole(answer: Answer, request: Json) -> Json:
    text = "".join(step.text for step in answer.steps if isinstance(step, Text))
    message: Json = {"role": "assistant", "content": text or None, "refusal": None}
    if thought := "".join(step.text for step in answer.steps if isinstance(step, Thought)):
        message["reasoning_content"] = thought
    if answer.calls:
        message["tool_calls"] = [_call(call, call.arguments) for call in answer.calls]
    choice = {"index": 0, "message": message, "finish_reason": _REASONS[answer.stop], "logprobs": None}
    return _envelope(answer, request, "chat.completion") | {
        "choices": [choice],
        "usage": _usage(answer.tokens),
    }


def _envelope(answer: Answer, request: Json, kind: str) -> Json:
    return {
        "id": f"chatcmpl-{answer.id}",
        "object": kind,
        "created": 1790000000,
        "model": request.get("model"),
    }


def _usage(tokens: Tokens) -> Json:
    """Every count in the details is optional, and vendors leave out those that are zero."""
    inputs = {"audio_tokens": 0, "cached_tokens": tokens.cached, "cache_write_tokens": tokens.written}
    outputs = {"audio_tokens": 0, "reasoning_tokens": tokens.reasoning}
    inputs, outputs = (
        {name: n for name, n in each.items() if n or "audio" in name} for each in (inputs, outputs)
    )
    return {
        "prompt_tokens": tokens.input,
        "completion_tokens": tokens.output,
        "total_tokens": tokens.input + tokens.output,
        "prompt_tokens_details": inputs,
        "completion_tokens_details": outputs,
    }
