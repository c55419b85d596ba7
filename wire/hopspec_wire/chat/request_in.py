"""A Chat client's request, as a Responses request."""

from hopspec_wire import items
from hopspec_wire.jsontext import Json, dumps
from hopspec_wire.pivot.fields import Fields, present
from hopspec_wire.pivot.names import CallIds
from hopspec_wire.pivot.prompt import Inbound
from hopspec_wire.pivot.seal import seal

# The `format` of a `reasoning_details` entry that holds a Responses item's `encrypted_content`.
RESPONSES_FORMAT = "openai-responses-v1"


def read_request(body: Json) -> Inbound:
    """Raises Untranslatable."""
    rest = Fields(body)
    rest.defaults(n=1, logprobs=False, frequency_penalty=0, presence_penalty=0, modalities=["text"])
    rest.defaults(stop=[], logit_bias={})
    rest.skip("stream_options")
    rest.omit("prediction")
    effort = rest.get("reasoning_effort", str)
    limits = [rest.get("max_completion_tokens", int), rest.get("max_tokens", int)]
    request = {"store": False, "input": _History(rest).items} | present(
        tools=[_tool(tool) for tool in rest.each("tools")],
        tool_choice=_choice(rest),
        max_output_tokens=next((limit for limit in limits if limit is not None), None),
        reasoning=present(effort=effort),
        text=present(format=_format(rest.child("response_format")), verbosity=rest.get("verbosity", str)),
    )
    for name in rest.unread.keys() & (request.keys() - {"store"}):
        raise rest.unknown(name, name)
    return Inbound(request | rest.unread, sorted(rest.omitted))


def _unwrapped(wrapper: Fields) -> tuple[str, Fields]:
    """Chat nests a tool, a call or a choice under the name of its type."""
    kind = wrapper.get("type", str) or "function"
    if kind not in ("function", "custom"):
        raise wrapper.unknown("type", kind)
    return kind, wrapper.child(kind)


def _tool(tool: Fields) -> Json:
    kind, spec = _unwrapped(tool)
    declared = {"type": kind, "name": spec.need("name", str), **spec.take("description")}
    if kind == "function":  # Responses is strict unless told otherwise, and Chat is not.
        declared["parameters"] = spec.get("parameters", dict) or {"type": "object", "properties": {}}
        declared["strict"] = bool(spec.get("strict", bool))
    elif (format := spec.child("format")).unread:
        declared["format"] = format.take("type") | format.child("grammar").unread
    spec.omit_rest()
    tool.omit_rest()
    return declared


def _choice(rest: Fields) -> str | Json | None:
    if isinstance(rest.unread.get("tool_choice", ""), str):
        return rest.get("tool_choice", str)
    choice = rest.child("tool_choice")
    if choice.unread.get("type") != "allowed_tools":
        return _named(choice)
    allowed = choice.child("allowed_tools")
    tools = [_named(tool) for tool in allowed.each("tools")]
    return {"type": "allowed_tools", "mode": allowed.need("mode", str), "tools": tools}


def _named(choice: Fields) -> Json:
    kind, spec = _unwrapped(choice)
    return {"type": kind, "name": spec.need("name", str)}


def _format(format: Fields) -> Json:
    return format.take("type") | format.child("json_schema").unread


class _History:
    def __init__(self, request: Fields) -> None:
        self.items: list[Json] = []
        self._ids = CallIds(plain=False)
        self._calls: dict[str, Json] = {}
        if "messages" not in request.unread:
            request.need("messages", list)
        for message in request.each("messages"):
            match role := message.need("role", str):
                case "system" | "developer" | "user":
                    self.items.append({"type": "message", "role": role, "content": _parts(message)})
                case "assistant":
                    self._assistant(message)
                case "tool":
                    self._result(message)
                case _:
                    raise message.unknown("role", role)
            for name in message.take("function_call", "audio"):
                raise message.unknown(name, name)
            message.omit_rest()

    def _assistant(self, message: Fields) -> None:
        self.items += _reasoning(message)
        parts = [_spoken(part) for part in message.parts("content", "text")]
        if refusal := message.get("refusal", str):
            parts.append({"type": "refusal", "refusal": refusal})
        if parts := [part for part in parts if part.get("text") != ""]:
            self.items.append({"type": "message", "role": "assistant", "content": parts})
        for call in message.each("tool_calls"):
            kind, spec = _unwrapped(call)
            call_id, name = self._ids.call(call.need("id", str)), spec.need("name", str)
            if kind == "function":
                item = items.function_call(name, spec.get("arguments", str) or "{}", call_id=call_id)
            else:
                item = items.custom_tool_call(name, spec.need("input", str), call_id=call_id)
            self._calls[call_id] = item
            self.items.append(item)

    def _result(self, message: Fields) -> None:
        call_id = self._ids.result(message.need("tool_call_id", str), message.param("tool_call_id"))
        text = message.unread.get("content", "")
        parts = _parts(message)
        message.skip("name")
        self.items.append(items.tool_output(self._calls[call_id], text if isinstance(text, str) else parts))


def _reasoning(message: Fields) -> list[Json]:
    texts = [message.get("reasoning_content", str), message.get("reasoning", str)]
    summary = [text for text in texts if text][:1]
    details = message.each("reasoning_details")
    if details and all(detail.unread.get("format") == RESPONSES_FORMAT for detail in details):
        return [
            items.reasoning(*filter(None, [detail.get("summary", str)]), encrypted_content=state)
            for detail in details
            if (state := detail.get("data", str))
        ]
    if details:
        state = seal("chat", dumps([detail.unread for detail in details]).decode())
        return [items.reasoning(*summary, encrypted_content=state)]
    return [items.reasoning(*summary)] if summary else []


def _spoken(part: Fields) -> Json:
    kind = part.need("type", str)
    if kind == "refusal":
        return {"type": kind, "refusal": part.need("refusal", str)}
    if kind != "text":
        raise part.unknown("type", kind)
    text = part.need("text", str)
    part.omit_rest()
    return {"type": "output_text", "text": text, "annotations": []}


def _parts(message: Fields) -> list[Json]:
    if isinstance(message.unread.get("content"), str):
        return [{"type": "input_text", "text": message.unread.pop("content")}]
    return [_part(part) for part in message.each("content")]


def _part(part: Fields) -> Json:
    match kind := part.need("type", str):
        case "text":
            translated = {"type": "input_text", "text": part.need("text", str)}
        case "image_url":
            image = part.child("image_url")
            url, detail = image.need("url", str), image.get("detail", str) or "auto"
            translated = {"type": "input_image", "image_url": url, "detail": detail}
        case "file":
            translated = {"type": "input_file", **part.child("file").take("file_data", "file_id", "filename")}
        case _:
            raise part.unknown("type", kind)
    translated |= part.take("prompt_cache_breakpoint")
    part.omit_rest()
    return translated
