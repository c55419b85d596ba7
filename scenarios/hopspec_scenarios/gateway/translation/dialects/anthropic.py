"""Anthropic Messages, after the anthropic SDK's types."""

import json
from itertools import groupby

from hopspec_scenarios.gateway.translation.dialects.model import (
    FAILURE,
    NAME,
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
    parsed,
    parts,
    pieces,
    string,
)
from hopspec_wire import sse
from hopspec_wire.jsontext import Json

PROTOCOL, PATH = "anthropic", "messages"
SIGNATURE = "EqQBCkgIBxABGAIiQH9zaWduZWQrYnkvdGhlK3ZlbmRvcg=="
_REASONS: dict[Ending, str] = {
    "end": "end_turn",
    "calls": "tool_use",
    "length": "max_tokens",
    "filter": "refusal",
}
_ENDINGS = {reason: ending for ending, reason in _REASONS.items()}
_CHOICES = {"auto": "auto", "none": "none", "required": "any"}
_DELTAS = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "signature_delta": ("thinking", "signature"),
    "input_json_delta": ("tool_use", "partial_json"),
}
_OTHER_BLOCKS = ("document", "redacted_thinking", "search_result")


def request(ask: Ask) -> Json:
    messages: list[Json] = []
    for step in ask.steps:
        if isinstance(step, Verbatim):
            messages += step.entries
            continue
        role = step.role if isinstance(step, Text) else "assistant" if isinstance(step, Call) else "user"
        if not messages or messages[-1]["role"] != role:
            messages.append({"role": role, "content": []})
        messages[-1]["content"].append(_block(step))
    choice: Json = (
        {"type": _CHOICES[ask.choice]} if ask.choice in _CHOICES else {"type": "tool", "name": ask.choice}
    )
    optional = {
        "system": ask.system,
        "tools": [
            {"name": t.name, "description": t.description, "input_schema": t.schema} for t in ask.tools
        ],
        "tool_choice": ask.choice and choice | ({"disable_parallel_tool_use": True} if ask.one_call else {}),
        "output_config": ask.schema and {"format": {"type": "json_schema", "schema": ask.schema}},
        "thinking": ask.think and {"type": "enabled", "budget_tokens": 6000},
        "stream": ask.stream,
    }
    body = {"max_tokens": ask.limit or 8000, "messages": messages}
    return body | {name: value for name, value in optional.items() if value} | ask.extra


def _block(step: Step) -> Json:
    match step:
        case Text(text):
            return {"type": "text", "text": text}
        case Thought(text, state):
            return {"type": "thinking", "thinking": text, "signature": state or SIGNATURE}
        case Call(id, name, arguments):
            given = parsed(arguments)
            return {
                "type": "tool_use",
                "id": id,
                "name": name,
                "input": given if isinstance(given, dict) else {},
            }
        case Result(id, text, image, failed):
            content = [_block(Text(text)), _block(Image(image))] if image else text
            block: Json = {"type": "tool_result", "tool_use_id": id, "content": content}
            return block | {"is_error": True} if failed else block
        case Image(url):
            head, _, data = url.partition(";base64,")
            source = {"type": "base64", "media_type": head.removeprefix("data:"), "data": data}
            return {"type": "image", "source": source if data else {"type": "url", "url": url}}


def read_stream(stream: bytes) -> Got:
    """Builds the message as the SDK does: it goes by the `event:` line, and finds a block by its position."""
    message: Json = {"content": [], "usage": {}}
    defects: dict[str, str] = {}
    started = False
    for frame in sse.frames(stream):
        kind, event = (frame.event or b"").decode(errors="replace"), frame.json()
        if event and not kind and event.get("type") not in (None, "ping"):
            defects.setdefault("event-line", "an event has no `event:` line, so the SDK skips it")
            kind = string(event, "type")
        if kind == "error":
            message["error"] = event or frame.data
        elif event and kind.startswith(("message_", "content_block_")):
            if started == (kind == "message_start"):
                defects.setdefault("start", "the stream does not begin with exactly one `message_start`")
            started = True
            if defect := _accumulate(message, kind, event):
                defects.setdefault("block", defect)
    got = read_whole(message)
    got.defects = defects | got.defects
    return got


def _accumulate(message: Json, kind: str, event: Json) -> str | None:
    blocks, index = message["content"], event.get("index")
    usage = at(event, "message", "usage") or event.get("usage")
    if isinstance(usage, dict):
        message["usage"] |= {name: count for name, count in usage.items() if count is not None}
    if kind == "message_delta":
        message["stop_reason"] = at(event, "delta", "stop_reason") or message.get("stop_reason")
    elif kind == "content_block_start":
        blocks += objects([event.get("content_block")])
        if index != len(blocks) - 1:
            return f"block {len(blocks) - 1} is started with the index {index}"
    elif kind == "content_block_delta" and (delta := _DELTAS.get(string(event, "delta", "type"))):
        if (
            not isinstance(index, int)
            or not 0 <= index < len(blocks)
            or blocks[index].get("type") != delta[0]
        ):
            return f"a `{event['delta']['type']}` is sent for block {index}, which is no `{delta[0]}` block"
        name = delta[1]
        before = (
            "" if name == "signature" else string(blocks[index], name)
        )  # A signature is not sent in pieces.
        blocks[index][name] = before + string(event, "delta", name)
    return None


def read_whole(reply: Json) -> Got:
    blocks = list(objects(reply.get("content")))
    got = Got("".join(string(b, "text") for b in blocks), "".join(string(b, "thinking") for b in blocks))
    for block in blocks:
        if block.get("type") == "tool_use":
            arguments = block.pop("partial_json", "") or json.dumps(block.get("input"))
            block["input"] = parsed(arguments)
            got.calls.append(Call(string(block, "id"), string(block, "name"), arguments))
    got.replay = [{"role": "assistant", "content": blocks}]
    if reason := string(reply, "stop_reason"):
        got.ending = _ENDINGS.get(reason, "length" if "window" in reason else "end")
    if error := reply.get("error"):
        got.ending, got.error = "error", str(error)
    if usage := reply.get("usage"):
        cached, written = (
            number(usage, "cache_read_input_tokens"),
            number(usage, "cache_creation_input_tokens"),
        )
        total = number(usage, "input_tokens") + cached + written
        thinking = number(usage, "output_tokens_details", "thinking_tokens")
        got.tokens = Tokens(total, number(usage, "output_tokens"), cached, written, thinking)
    if not all(call.id and call.name for call in got.calls):
        got.defects["call"] = "a `tool_use` block has no id or no name"
    return got


def hear(body: Json) -> Heard:
    heard = Heard(body, limit=body.get("max_tokens"))
    heard.messages.append([Text(string(part, "text"), "system") for part in parts(body.get("system"))])
    # Anthropic joins neighbouring messages of one role into a turn.
    for role, run in groupby(objects(body.get("messages")), lambda message: string(message, "role")):
        if role not in ("user", "assistant", "system"):
            heard.refuse("role", f"a message has the role {role!r}")
        blocks = [block for message in run for block in parts(message.get("content"))]
        steps = [step for block in blocks for step in _hear_block(heard, block, role)]
        results = [step for step in steps if isinstance(step, Result)]
        if steps[: len(results)] != results:
            heard.refuse("pairing", "a `tool_result` block comes after other content of its turn")
        heard.messages.append(steps)
    _hear_tools(heard, body)
    _hear_thinking(heard, body)
    heard.schema = at(body, "output_config", "format", "schema") or at(body, "output_format", "schema")
    heard.check_call_ids_unique()
    heard.check_results_follow_calls(heard.messages[1:])
    if not isinstance(heard.limit, int):
        heard.refuse("max-tokens", "`max_tokens` is missing")
    if (marks := json.dumps(body).count('"cache_control": {')) > 4:
        heard.refuse("cache-control", f"{marks} blocks have `cache_control`, and the limit is 4")
    return heard


def _hear_block(heard: Heard, block: Json, role: str) -> list[Step]:
    match kind := string(block, "type"):
        case "text":
            if not string(block, "text").strip():
                heard.refuse("empty-text", "a text block is blank")
            return [Text(string(block, "text"), role)]
        case "image":
            return [Image(_url(block))]
        case "thinking":
            if not string(block, "signature"):
                heard.refuse("signature", "a thinking block has no signature")
            return [Thought(string(block, "thinking"), string(block, "signature"))]
        case "tool_use":
            if not NAME.fullmatch(id := string(block, "id")):
                heard.refuse("call-id", f"the id `{id}` has characters besides letters, digits, `_` and `-`")
            if not isinstance(block.get("input"), dict):
                heard.refuse("input", "the `input` of a `tool_use` block is not an object")
            return [Call(id, string(block, "name"), json.dumps(block.get("input"), ensure_ascii=False))]
        case "tool_result":
            inner = parts(block.get("content"))
            image = next((_url(part) for part in inner if part.get("type") == "image"), None)
            text = "".join(string(part, "text") for part in inner)
            return [Result(string(block, "tool_use_id"), text, image, bool(block.get("is_error")))]
    if kind not in _OTHER_BLOCKS:
        heard.refuse("part-type", f"a block has the type `{kind}`")
    return []


def _url(image: Json) -> str:
    if at(image, "source", "type") == "base64":
        return f"data:{string(image, 'source', 'media_type')};base64,{string(image, 'source', 'data')}"
    url = string(image, "source", "url")
    return "" if url.startswith("data:") else url  # Anthropic fetches a URL source, and refuses a data URL.


def _hear_tools(heard: Heard, body: Json) -> None:
    for tool in objects(body.get("tools")):
        kind = string(tool, "type")
        if kind[-8:].isdigit():  # Anthropic's own tools have a dated type.
            continue
        if kind not in ("", "custom") or at(tool, "input_schema", "type") != "object":
            heard.refuse("tool-type", f"the tool `{tool.get('name')}` has no object as its `input_schema`")
        else:
            heard.tools.append(Tool(string(tool, "name"), string(tool, "description"), tool["input_schema"]))
    heard.check_tool_names(128)
    choice = body.get("tool_choice")
    heard.one_call = at(choice, "disable_parallel_tool_use") is True
    words = {theirs: ours for ours, theirs in _CHOICES.items()}
    heard.choice = words.get(string(choice, "type")) or string(choice, "name") or None
    if choice is not None and not heard.choice:
        heard.refuse("tool-choice", f"`tool_choice` is {choice!r}, which is not in Anthropic's shape")


def _hear_thinking(heard: Heard, body: Json) -> None:
    if at(body, "thinking", "type") != "enabled":
        return
    budget, limit = number(body, "thinking", "budget_tokens"), number(body, "max_tokens")
    if not 1024 <= budget < limit:
        heard.refuse("budget", f"`budget_tokens` is {budget}: it must be at least 1024, and below {limit}")


def events(answer: Answer, request: Json) -> list[Json]:
    """Input counts come first, and the output count last."""
    opening = _message(answer, request) | {"usage": _usage(answer.tokens) | {"output_tokens": 1}}
    events: list[Json] = [{"type": "message_start", "message": opening}, {"type": "ping"}]
    for index, step in enumerate(answer.steps):
        block = {
            name: type(value)() if name in ("text", "thinking", "signature", "input") else value
            for name, value in _block(step).items()
        }
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in _deltas(step)]
        events.append({"type": "content_block_stop", "index": index})
    if answer.stop not in _REASONS:
        error = {"type": "error", "error": {"type": "api_error", "message": FAILURE}}
        return [*events[:-1], error] if answer.stop == "error" else events[:-1]
    delta = {"stop_reason": _REASONS[answer.stop], "stop_sequence": None}
    usage = {"output_tokens": answer.tokens.output}
    return [*events, {"type": "message_delta", "delta": delta, "usage": usage}, {"type": "message_stop"}]


def _deltas(step: Text | Thought | Call) -> list[Json]:
    if isinstance(step, Call):  # A call with no arguments has the empty piece alone.
        rest = [] if step.arguments == "{}" else pieces(step.arguments)
        return [{"type": "input_json_delta", "partial_json": piece} for piece in ["", *rest]]
    if isinstance(step, Text):
        return [{"type": "text_delta", "text": piece} for piece in pieces(step.text)]
    deltas: list[Json] = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(step.text)]
    return [*deltas, {"type": "signature_delta", "signature": step.state or SIGNATURE}]


def whole(answer: Answer, request: Json) -> Json:
    content = [_block(step) for step in answer.steps]
    return _message(answer, request) | {"content": content, "stop_reason": _REASONS[answer.stop]}


def _message(answer: Answer, request: Json) -> Json:
    return {
        "id": f"msg_{answer.id}",
        "type": "message",
        "role": "assistant",
        "model": request.get("model"),
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": _usage(answer.tokens),
    }


def _usage(tokens: Tokens) -> Json:
    return {
        "input_tokens": tokens.input - tokens.cached - tokens.written,
        "cache_read_input_tokens": tokens.cached,
        "cache_creation_input_tokens": tokens.written,
        "output_tokens": tokens.output,
    }
