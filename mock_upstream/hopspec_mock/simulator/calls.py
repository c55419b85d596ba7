"""The calls that `tool_choice` demands, each checked against its declaration."""

import contextlib
import re
from collections.abc import Iterator

from hopspec_mock.reply import ScriptError
from hopspec_mock.simulator import sentences
from hopspec_mock.simulator.instances import Instances, literals
from hopspec_mock.simulator.refusal import Refusal
from hopspec_wire import items
from hopspec_wire.catalog import Catalog, CatalogError, Tool
from hopspec_wire.jsontext import Json, dumps
from hopspec_wire.validation import Invalid, check_call, check_declaration

VARIANTS = 8
_SEVERAL = re.compile(r"\b(parallel|twice|both|each|two|at once)\b", re.IGNORECASE)


def demanded(body: Json, history: list[Json], prompt: str) -> list[Json]:
    choice = body["tool_choice"]
    try:
        catalog = Catalog(body | {"input": history})
    except CatalogError:
        return []
    tools = _allowed(choice, catalog)
    loaded = [tool for tool in tools if tool.kind in ("function", "custom")]
    if choice == "required" and all(item.get("type") != "tool_search_output" for item in history):
        loaded = [tool for tool in loaded if not tool.spec.get("defer_loading")]
    if not loaded:
        return _hosted(tools, prompt)
    planned = _planned(loaded, prompt, is_forced=isinstance(choice, dict) and "name" in choice)
    limit = 1 if body.get("parallel_tool_calls") is False else None
    return [_call(tool, prompt, variant) for tool, variant in planned[:limit]]


def _planned(tools: list[Tool], prompt: str, is_forced: bool) -> list[tuple[Tool, int]]:
    """Each tool that the prompt names, or else one tool: twice, if the prompt asks for several calls."""
    named = [tool for tool in tools if re.search(rf"\b{re.escape(tool.name)}\b", prompt)]
    named = [tool for tool in named if tool.namespace and tool.namespace in prompt] or named
    if len(named) > 1:
        return [(tool, 0) for tool in named]
    count = 2 if _SEVERAL.search(prompt) and not is_forced else 1
    return [((named or tools)[0], variant) for variant in range(count)]


def _allowed(choice: object, catalog: Catalog) -> list[Tool]:
    declared = [*catalog.tools.values(), *catalog.others]
    if not isinstance(choice, dict):
        return declared
    if choice.get("type") == "allowed_tools":
        listed = choice.get("tools") if choice.get("mode") == "required" else None
        named = listed if isinstance(listed, list) else ()
        return [tool for each in named for tool in _allowed(each, catalog)]
    if "name" not in choice:
        return [tool for tool in declared if tool.kind == choice.get("type")]
    if exact := catalog.find(str(choice["name"]), choice.get("namespace")):
        return [exact]
    return [tool for tool in declared if choice["name"] in (tool.name, tool.namespace)][:1]


def _hosted(tools: list[Tool], prompt: str) -> list[Json]:
    """A search for tools or of the web. No other hosted tool is simulated."""
    query = prompt[:200]
    for tool in tools:
        if tool.kind == "tool_search":
            call = {"type": "tool_search_call", "status": "completed", "arguments": {"query": query}}
            if tool.spec.get("execution") == "client":
                return [call | {"execution": "client"}]
            found = [each for each in tools if each.kind in ("function", "custom")][:1]
            served = {"execution": "server", "call_id": None, "status": "completed"}
            result = {"type": "tool_search_output", "id": "tso_0", "tools": [each.spec for each in found]}
            return [call | served, result | served, *(_call(each, prompt) for each in found)]
        if tool.kind.startswith("web_search"):
            call = {
                "type": "web_search_call",
                "status": "completed",
                "action": {"type": "search", "query": query},
            }
            return [call, items.message("The search is done.", phase="final_answer")]
    return []


def _call(tool: Tool, prompt: str, variant: int = 0) -> Json:
    value, namespace = fitting(tool, prompt, variant), {"namespace": tool.namespace} if tool.namespace else {}
    make = items.function_call if tool.kind == "function" else items.custom_tool_call
    return make(tool.name, value, **namespace)


def fitting(tool: Tool, prompt: str, variant: int = 0) -> str:
    """A call's `arguments` or `input`. The simulator would rather fail than send one that does not fit."""
    try:
        check_declaration(tool)
    except Invalid as error:
        raise Refusal(f"Invalid schema or grammar for {error}.", "invalid_value", tool.param) from None
    with contextlib.suppress(ValueError, LookupError, TypeError, ArithmeticError, RecursionError, re.error):
        for candidate in _candidates(tool, prompt, variant):
            with contextlib.suppress(Invalid):
                check_call(tool, candidate)
                return candidate
    raise ScriptError(f"the simulator cannot make a value that fits `{tool.key}`; script this reply")


def _candidates(tool: Tool, prompt: str, first: int) -> Iterator[str]:
    variants = range(first, first + VARIANTS)
    if tool.kind == "function":
        schema = {"type": "object"} | (tool.spec.get("parameters") or {})
        for source, variant in [(prompt, first), *(("", variant) for variant in variants)]:
            yield dumps(Instances(schema, source).make(schema, variant)).decode()
        return
    format = tool.spec.get("format") or {}
    yield from [text for text in literals(prompt) if text != tool.name][first:]
    if format.get("type") != "grammar":
        yield "example"
    elif format["syntax"] == "regex":
        yield from (sentences.of_regex(format["definition"], 1 + n - first, n) for n in variants)
    else:
        yield from (sentences.of_lark(format["definition"], n) for n in variants)
