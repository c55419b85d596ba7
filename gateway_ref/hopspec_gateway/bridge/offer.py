"""What the model may answer in one turn: the catalog, the tool choice and the format of its text."""

import re

from hopspec_gateway.bridge.errors import unusable
from hopspec_gateway.bridge.limits import Limits
from hopspec_wire import textcalls
from hopspec_wire.catalog import Catalog, CatalogError, Tool
from hopspec_wire.items import input_items
from hopspec_wire.jsontext import Json, dumps
from hopspec_wire.textcalls import Call, Malformed, Reply

_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,255}")
_HOSTED = re.compile(
    r"(web_search(_preview)?|file_search|code_interpreter|mcp|image_generation|computer(_use_preview)?"
    r"|tool_search|(local_)?shell|apply_patch)(_\d{4}_\d\d_\d\d)?"
)


class Offer:
    """Raises Refusal for a catalog or a choice that cannot be honoured."""

    def __init__(self, request: Json, limits: Limits) -> None:
        self.catalog = _catalog(request, limits)
        self.unavailable = sorted({tool.kind for tool in self.catalog.others})
        self.format = _text_format(request.get("text"))
        self._limits = limits
        self._mode, self._allowed, forced = self._choice(request.get("tool_choice"))
        parallel = request.get("parallel_tool_calls")
        if not isinstance(parallel, bool | None):
            raise unusable("invalid_tool_choice", "parallel_tool_calls", "expected true or false")
        self._most = 1 if forced or parallel is False else limits.reply_calls

    def declarations(self) -> list[Tool]:
        return [*self.catalog.tools.values(), *([self.format] if self.format else [])]

    def instructions(self) -> str:
        return textcalls.instructions(list(map(_shown, self.catalog.tools.values())), self.unavailable)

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
        if isinstance(kind, str) and _HOSTED.fullmatch(kind):
            raise unusable("unknown_tool", "tool_choice", f"`{kind}` is not available on this model")
        if not isinstance(name, str) or not isinstance(namespace, str | None):
            raise unusable("invalid_tool_choice", "tool_choice", "expected a tool's `type` and `name`")
        tool = self.catalog.find(name, namespace)
        if tool is None:
            raise unusable("unknown_tool", "tool_choice", f"no tool named {name[:300]!r} is declared")
        if tool.kind != kind:
            raise unusable("invalid_tool_choice", "tool_choice", f"`{tool.key}` is a {tool.kind} tool")
        return tool.key


def _catalog(request: Json, limits: Limits) -> Catalog:
    try:
        catalog = Catalog(request)
    except CatalogError as error:
        raise unusable("invalid_tools", error.param, error.reason) from None
    if len(catalog.tools) > limits.tools:
        raise unusable("too_many_tools", "tools", f"more than {limits.tools} tools are declared")
    for tool in catalog.conflicts:
        first = catalog.tools[tool.key].param
        raise unusable("conflicting_tools", tool.param, f"`{tool.key}` is declared differently at {first}")
    for tool in catalog.others:
        if tool.namespace or not _HOSTED.fullmatch(tool.kind):
            raise unusable("unsupported_tool", tool.param, f"type {tool.kind[:100]!r} cannot be bridged here")
    searches = enumerate(input_items(request))
    loaded = tuple(f"input[{at}]" for at, item in searches if item.get("type") == "tool_search_output")
    for tool in catalog.tools.values():
        _check(tool, tool.param.startswith(loaded), limits)
    return catalog


def _check(tool: Tool, loaded: bool, limits: Limits) -> None:
    if not _NAME.fullmatch(tool.key):
        raise unusable("invalid_tools", f"{tool.param}.name", "use at most 256 letters, digits and _ . -")
    for field, kind in (("description", str), ("strict", bool)):
        if not isinstance(tool.spec.get(field), kind | None):
            raise unusable("invalid_tools", f"{tool.param}.{field}", f"expected a {kind.__name__}")
    if tool.spec.get("defer_loading") and not loaded:
        raise unusable(
            "unsupported_tool", f"{tool.param}.defer_loading", "there is no tool search to load it"
        )
    if tool.spec.get("allowed_callers") not in (None, ["direct"]):
        raise unusable("unsupported_tool", f"{tool.param}.allowed_callers", "only direct calls are bridged")
    if len(dumps(tool.spec)) > limits.declaration_bytes:
        raise unusable("tool_too_large", tool.param, f"`{tool.key}` is over {limits.declaration_bytes} bytes")


def _shown(tool: Tool) -> Json:
    fields = ("description", "strict", "parameters") if tool.kind == "function" else ("description", "format")
    return {"name": tool.key, "kind": tool.kind} | {
        key: tool.spec[key] for key in fields if tool.spec.get(key)
    }


def _text_format(text: object) -> Tool | None:
    """A structured answer is checked as if it were the arguments of a function."""
    given = text.get("format") if isinstance(text, dict) else None
    if not isinstance(given, dict) or given.get("type") == "text":
        return None
    if given.get("type") not in ("json_schema", "json_object"):
        raise unusable("unsupported_request", "text.format", "expected text, json_schema or json_object")
    spec = {"parameters": given.get("schema") or {"type": "object"}}
    return Tool("function", "text.format", None, spec, "text.format")
