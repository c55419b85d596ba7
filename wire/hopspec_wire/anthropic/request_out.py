"""A Responses request, for an Anthropic upstream."""

import re

from hopspec_wire.jsontext import Json, loads
from hopspec_wire.pivot.fields import Fields, Untranslatable, present
from hopspec_wire.pivot.options import Options
from hopspec_wire.pivot.prompt import Outbound, Prompt
from hopspec_wire.pivot.seal import unseal
from hopspec_wire.pivot.tools import Function
from hopspec_wire.pivot.turns import Call, Part, Thought, Turn

BUDGETS = {"minimal": 1024, "low": 5000, "medium": 15000, "high": 30000, "xhigh": 30000, "max": 30000}
MAX_BREAKPOINTS = 4
_CHOICES = {None: "auto", "auto": "auto", "none": "none", "required": "any"}
_DATA_URL = re.compile(r"data:([^;,]+)[^,]*;base64,")


def write_request(request: Json, options: Options | None = None) -> Outbound:
    """Raises Untranslatable."""
    options = options or Options()
    prompt = Prompt(request, options, plain_ids=True)
    rest, blocks = prompt.rest, _Blocks(prompt.rest)
    for turn in prompt.turns:
        blocks.add(turn)
    if not blocks.messages:
        raise Untranslatable("input", "Anthropic Messages needs a message besides the instructions")
    _mark_cache(prompt, blocks)
    body = rest.take("model", "stream", "temperature", "top_p", "top_k", "stop_sequences")
    stop = rest.take("stop").get("stop")
    users = [rest.get("safety_identifier", str), rest.get("user", str)]
    limit = rest.get("max_output_tokens", int)
    body |= present(
        max_tokens=options.max_tokens if limit is None else limit,
        system=blocks.system,
        messages=blocks.messages,
        tools=[_tool(function) for function in prompt.functions],
        tool_choice=_choice(prompt),
        stop_sequences=[stop] if isinstance(stop, str) else stop,
        metadata=present(user_id=users[0] or users[1]),
        output_config=present(format=_format(prompt.text.child("format"))),
    )
    _think(body, prompt, options)
    rest.defaults(service_tier="auto")
    rest.omit("service_tier")
    prompt.text.omit("verbosity")
    return prompt.outbound(body, "Anthropic Messages")


class _Blocks:
    """Instructions gather in `system`, wherever they stood. `marked` blocks end a cached prefix."""

    def __init__(self, rest: Fields) -> None:
        self.system: list[Json] = []
        self.messages: list[Json] = []
        self.marked: list[Json] = []
        self._rest = rest

    def add(self, turn: Turn) -> None:
        blocks = self._content(turn.content)
        if turn.role == "system":
            self.system += blocks
            return
        self._append(turn.role, blocks + [_tool_use(call) for call in turn.calls])
        self._append("user", [self._result(call) for call in turn.calls])

    def _append(self, role: str, blocks: list[Json]) -> None:
        if self.messages and self.messages[-1]["role"] == role:
            self.messages[-1]["content"] += blocks
        elif blocks:
            self.messages.append({"role": role, "content": blocks})

    def _result(self, call: Call) -> Json:
        return {
            "type": "tool_result",
            "tool_use_id": call.id,
            **present(content=self._content([*call.result])),
        }

    def _content(self, content: list[Part | Thought]) -> list[Json]:
        blocks = (self._thinking(one) if isinstance(one, Thought) else self._part(one) for one in content)
        return [block for block in blocks if block]

    def _thinking(self, thought: Thought) -> Json | None:
        match unseal(thought.state or "", thought.param):
            case "thinking", signature:
                return {"type": "thinking", "thinking": thought.text, "signature": signature}
            case "redacted_thinking", data:
                return {"type": "redacted_thinking", "data": data}
        self._rest.note("input.reasoning")  # Anthropic refuses thinking it did not sign.
        return None

    def _part(self, part: Part) -> Json | None:
        if part.kind == "text" and (
            not part.value or part.value.isspace()
        ):  # Anthropic refuses a blank block.
            return None
        block: Json = {"type": "text", "text": part.value}
        if part.kind == "image":
            block = {"type": "image", "source": _source(part)}
            if part.label not in (None, "auto"):
                self._rest.note(f"{part.param}.detail")
        elif part.kind == "file":
            block = present(type="document", source=_source(part), title=part.label)
        if part.ends_prefix:
            self.marked.append(block)
        return block


def _source(part: Part) -> Json:
    if part.value.startswith(("http:", "https:")):
        return {"type": "url", "url": part.value}
    head = _DATA_URL.match(part.value)
    if not head or (part.kind == "file" and head[1] != "application/pdf"):
        raise Untranslatable(
            part.param, "Anthropic Messages takes a web URL, or an image or PDF as a base64 data URL"
        )
    return {"type": "base64", "media_type": head[1], "data": part.value[head.end() :]}


def _tool_use(call: Call) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": tool_input(call.arguments)}


def tool_input(arguments: str) -> Json:
    """`input` must be an object. Broken arguments are shown as they were, so that the session goes on."""
    try:
        value = loads(arguments)
    except ValueError:
        value = None
    return value if isinstance(value, dict) else {"invalid_json": arguments}


def _tool(function: Function) -> Json:
    spec = present(
        name=function.name, description=function.description or None, strict=function.strict or None
    )
    return spec | {"input_schema": {"type": "object", **function.parameters}}


def _choice(prompt: Prompt) -> Json | None:
    if not prompt.functions or (prompt.choice is None and prompt.parallel is not False):
        return None
    choice: Json = (
        {"type": "tool", "name": prompt.forced} if prompt.forced else {"type": _CHOICES[prompt.choice]}
    )
    if prompt.parallel is False and prompt.choice != "none":
        choice["disable_parallel_tool_use"] = True
    return choice


def _format(format: Fields) -> Json | None:
    kind = format.get("type", str)
    if kind in (None, "text"):
        return None
    if kind != "json_schema":
        raise Untranslatable(format.path, f"Anthropic Messages has no `{kind}` format; send a JSON schema")
    schema = format.take("description") | format.need("schema", dict)
    return {"type": kind, "schema": schema}


def _mark_cache(prompt: Prompt, blocks: _Blocks) -> None:
    """Anthropic caches only what is marked, and a write costs extra: any cache hint asks for marks."""
    hints = prompt.rest.take("prompt_cache_key", "prompt_cache_retention") | prompt.cache.take("mode", "ttl")
    marked = blocks.marked
    if hints and hints.get("mode") != "explicit":
        last = [block for block in blocks.messages[-1]["content"] if "thinking" not in block["type"]]
        marked = [*marked, *blocks.system[-1:], *last[-1:]]
    long = hints.get("prompt_cache_retention") == "24h" or hints.get("ttl") == "12h"
    for block in marked[-MAX_BREAKPOINTS:]:
        block["cache_control"] = present(type="ephemeral", ttl="1h" if long else None)
    if len(marked) > MAX_BREAKPOINTS:
        prompt.rest.note("input[].content[].prompt_cache_breakpoint")


def _think(body: Json, prompt: Prompt, options: Options) -> None:
    effort = prompt.reasoning.get("effort", str)
    if effort is None:
        return
    if effort == "none":
        body["thinking"] = {"type": "disabled"}
        return
    if effort not in BUDGETS:
        raise prompt.reasoning.unknown("effort", effort)
    # Anthropic refuses thinking together with a forced call or with sampling settings.
    allowed = (
        prompt.choice != "required"
        and body.get("temperature", 1) == 1
        and not body.keys() & {"top_p", "top_k"}
    )
    budget = min(BUDGETS[effort], body["max_tokens"] * 3 // 4)
    if options.thinking == "adaptive":
        body.setdefault("output_config", {})["effort"] = "low" if effort == "minimal" else effort
        if allowed:
            display = "summarized" if prompt.reasoning.take("summary") else None
            body["thinking"] = present(type="adaptive", display=display)
    elif options.thinking == "budget" and allowed and budget >= BUDGETS["minimal"] and _may_resume(body):
        body["thinking"] = {"type": "enabled", "budget_tokens": budget}
    else:
        prompt.rest.note("reasoning.effort")


def _may_resume(body: Json) -> bool:
    """With a budget, a tool loop must have begun with thinking, as one begun elsewhere has not."""
    opening = None
    for message in reversed(body["messages"]):
        if message["role"] == "assistant":
            opening = message["content"][0]
        elif message["content"][0]["type"] != "tool_result":
            break
    return opening is None or "thinking" in opening["type"]
