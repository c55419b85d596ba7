"""What the model may answer in one turn: the catalog, the tool choice and the format of its text."""

from hopspec_gateway.bridge.declared import HOSTED, declared_in
from hopspec_gateway.bridge.errors import unusable
from hopspec_gateway.bridge.limits import Limits
from hopspec_gateway.bridge.validator import by_digest
from hopspec_wire.catalog import Tool
from hopspec_wire.jsontext import Json
from hopspec_wire.textcalls import Call, Malformed, Reply


class Offer:
    """Raises Refusal for a catalog or a choice that cannot be honoured."""

    def __init__(self, request: Json, limits: Limits) -> None:
        self.catalog, self.unavailable, self.instructions, self._digests = declared_in(request, limits)
        self.format = _text_format(request.get("text"))
        self._mode, self._allowed, forced = self._choice(request.get("tool_choice"))
        parallel = request.get("parallel_tool_calls")
        if not isinstance(parallel, bool | None):
            raise unusable("invalid_tool_choice", "parallel_tool_calls", "expected true or false")
        self._most = 1 if forced or parallel is False else limits.reply_calls

    def declarations(self) -> dict[bytes, Tool]:
        return self._digests | by_digest([self.format] if self.format else [])

    def terms(self) -> Json:
        """What the prompt's last line tells the model."""
        terms: Json = {
            "answer_with": {"auto": "text or calls", "none": "text", "required": "calls"}[self._mode]
        }
        if self._mode != "none":
            terms["most_calls"] = self._most
        if self._allowed is not None:
            terms["only_tools"] = self._allowed
        if self.format:
            terms["text_must_hold_json_of_schema"] = self.format.spec["parameters"]
        return terms

    def match(self, reply: Reply) -> list[tuple[Tool, str]]:
        """Each call's tool and value. Raises Malformed if the reply is not one that was offered."""
        if self._mode == "required" and not reply.calls:
            raise Malformed("this turn must be answered with calls")
        if self._mode == "none" and reply.calls:
            raise Malformed("this turn must be answered with text")
        if len(reply.calls) > self._most:
            raise Malformed(f"at most {self._most} call(s) may be made in this turn")
        return [(self._tool(call), call.value) for call in reply.calls]

    def _tool(self, call: Call) -> Tool:
        tool = self.catalog.find(call.name)
        if tool is None:
            raise Malformed(f"there is no tool named {call.name[:300]!r}")
        if self._allowed is not None and tool.key not in self._allowed:
            raise Malformed(f"tool `{tool.key}` may not be called in this turn")
        if tool.kind != call.kind:
            raise Malformed(f"tool `{tool.key}` takes `{'input' if tool.kind == 'custom' else 'arguments'}`")
        return tool

    def _choice(self, choice: object) -> tuple[str, list[str] | None, bool]:
        """The mode, the tools that it is narrowed to, and whether one tool is forced."""
        if isinstance(choice, dict) and choice.get("type") == "allowed_tools":
            mode, tools = choice.get("mode"), choice.get("tools")
            if mode not in ("auto", "required") or not isinstance(tools, list) or not tools:
                raise unusable(
                    "invalid_tool_choice", "tool_choice", "expected a `mode` and a list of `tools`"
                )
            return mode, [self._chosen(each) for each in tools], False
        if isinstance(choice, dict):
            return "required", [self._chosen(choice)], True
        if choice not in (None, "auto", "none", "required"):
            raise unusable("invalid_tool_choice", "tool_choice", "expected auto, none, required or a tool")
        if choice == "required" and not self.catalog.tools:
            raise unusable("invalid_tool_choice", "tool_choice", "a call is required, but there is no tool")
        return (str(choice or "auto") if self.catalog.tools else "none"), None, False

    def _chosen(self, choice: object) -> str:
        fields = choice if isinstance(choice, dict) else {}
        kind, name, namespace = fields.get("type"), fields.get("name"), fields.get("namespace")
        if isinstance(kind, str) and HOSTED.fullmatch(kind):
            raise unusable("unknown_tool", "tool_choice", f"`{kind}` is not available on this model")
        if not isinstance(name, str) or not isinstance(namespace, str | None):
            raise unusable("invalid_tool_choice", "tool_choice", "expected a tool's `type` and `name`")
        tool = self.catalog.find(name, namespace)
        if tool is None:
            raise unusable("unknown_tool", "tool_choice", f"no tool named {name[:300]!r} is declared")
        if tool.kind != kind:
            raise unusable("invalid_tool_choice", "tool_choice", f"`{tool.key}` is a {tool.kind} tool")
        return tool.key


def _text_format(text: object) -> Tool | None:
    """A structured answer is checked as if it were the arguments of a function."""
    given = text.get("format") if isinstance(text, dict) else None
    if not isinstance(given, dict) or given.get("type") == "text":
        return None
    if given.get("type") not in ("json_schema", "json_object"):
        raise unusable("unsupported_request", "text.format", "expected text, json_schema or json_object")
    spec = {"parameters": given.get("schema") or {"type": "object"}}
    return Tool("function", "text.format", None, spec, "text.format")
