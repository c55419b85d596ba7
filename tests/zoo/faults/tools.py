"""Gateways that know only function tools, or that tidy tools and calls."""

import json
from contextlib import suppress

from tests.zoo.base import Refusal
from tests.zoo.keeper import fault
from tests.zoo.legal import EditsReplies
from tests.zoo.rewriters import (
    EditsInput,
    EditsOutput,
    EditsTools,
    EditsValues,
    Rebuilds,
    kind_of,
    only,
    without,
)

OLD_TYPES = ("function", "custom", "web_search")


@fault("tool-type-rejected", "request/accepted", "tools/every-type", "tools/unknown-type")
class RefusesNewTypes(EditsTools):
    def tools(self, tools):
        if any(tool["type"] not in OLD_TYPES for tool in tools):
            raise Refusal(400, "Unknown tool type.")
        return tools


@fault("tool-type-silently-dropped", "request/tools-kept", "tools/every-type", "tools/unknown-type")
class SkipsNewTypes(EditsTools):
    def tools(self, tools):
        return [tool for tool in tools if tool["type"] in (*OLD_TYPES, "tool_search")]


@fault("tool-additional-tools-lost", "request/tools-kept", "tools/in-the-input")
class TakesToolsForAMessage(EditsInput):
    def item(self, item):
        is_tools = kind_of(item) == "additional_tools"
        return {"role": "developer", "content": json.dumps(item["tools"])} if is_tools else item


@fault("tool-choice-mangled", "request/tools-kept", "tools/choice")
class KnowsOnlyNamedChoices(Rebuilds):
    def edit(self, turn, body):
        choice = body.get("tool_choice")
        return body | {"tool_choice": only(choice, ("type", "name"))} if isinstance(choice, dict) else body


@fault("tool-parallel-flag-lost", "request/tools-kept", "tools/choice")
class OmitsAFalseFlag(Rebuilds):
    def edit(self, turn, body):
        return body if body.get("parallel_tool_calls") else without(body, "parallel_tool_calls")


@fault("tool-schema-sanitised", "request/tools-kept", "tools/schemas")
class CleansSchemas(EditsValues):
    def value(self, value):
        return without(value, "$schema", "examples", "pattern") if isinstance(value, dict) else value


@fault("tool-made-strict", "request/nothing-injected", "tools/schemas")
class MakesToolsStrict(EditsTools):
    def tools(self, tools):
        return [{"strict": True} | tool if tool["type"] == "function" else tool for tool in tools]


@fault("tool-list-capped", "request/tools-kept", "tools/many")
class KeepsTheFirst128(EditsTools):
    def tools(self, tools):
        return tools[:128]


@fault("tool-list-sorted", "request/tools-kept", "tools/many")
class SortsForTheCache(EditsTools):
    def tools(self, tools):
        return sorted(tools, key=lambda tool: tool.get("name", ""))


@fault("tool-namespaces-flattened", "request/tools-kept", "tools/namespaces")
class Flattens(EditsTools):
    def tools(self, tools):
        return [child for tool in tools for child in tool.get("tools", [tool])]


@fault("tool-injected-conflict", "request/tools-kept", "tools/namespaces")
class AddsImageGeneration(EditsTools):
    def tools(self, tools):
        return [*tools, {"type": "image_generation"}]


@fault("tool-call-output-fields-dropped", "reply/items-kept", "tools/calls")
class ModelsItsCalls(EditsOutput):
    def item(self, item):
        return without(item, "execution", "tools")


@fault("tool-namespace-not-restored-natively", "reply/items-kept", "tools/namespaces", "tools/calls")
class FoldsTheNamespaceIn(EditsOutput):
    def item(self, item):
        if "namespace" in item:
            item["name"] = f"{item.pop('namespace')}__{item['name']}"
        return item


@fault("tool-namespace-invented-natively", "reply/items-kept", "tools/namespaces", "tools/calls")
class SplitsEveryName(EditsOutput):
    def item(self, item):
        return (
            {"namespace": item["name"].split("__")[0]} | item if kind_of(item) == "custom_tool_call" else item
        )


@fault("tool-namespace-not-announced", "reply/extras-kept", "tools/namespaces")
class AnnouncesTooLittle(EditsReplies):
    def events(self, turn, event):
        added = event["type"] == "response.output_item.added"
        return [event | {"item": without(event["item"], "namespace")} if added else event]


@fault("tool-custom-returned-as-function-natively", "reply/items-kept", "tools/calls")
class WrapsCustomCalls(EditsOutput):
    def item(self, item):
        if kind_of(item) == "custom_tool_call":
            item |= {"type": "function_call", "arguments": json.dumps({"input": item.pop("input")})}
        return item


@fault("tool-custom-history-lost-natively", "request/items-kept", "tools/results", "conversation/tool-loop")
class ForgetsCustomCalls(EditsInput):
    def item(self, item):
        return None if kind_of(item).startswith("custom_tool_call") else item


def tidied(item):
    with suppress(KeyError, TypeError, ValueError):
        item["arguments"] = json.dumps(json.loads(item["arguments"]))
    return item


@fault("tool-arguments-reserialised", "reply/items-kept", "tools/arguments")
class TidiesCalls(EditsOutput):
    item = staticmethod(tidied)


@fault("tool-replayed-arguments-reserialised", "request/items-kept", "tools/arguments")
class TidiesReplayedCalls(EditsInput):
    item = staticmethod(tidied)


@fault("tool-result-parts-joined", "request/items-kept", "tools/results", "request/content-parts")
class JoinsResults(EditsInput):
    def item(self, item):
        if isinstance(item.get("output"), list):
            item["output"] = "\n".join(part.get("text", "") for part in item["output"])
        return item


@fault("tool-deltas-follow-the-last-call", "stream/deltas-join", "tools/interleaved-calls")
class HasOneOpenCall(EditsReplies):
    def events(self, turn, event):
        if event["type"] == "response.output_item.added":
            turn.open = {"item_id": event["item"]["id"], "output_index": event["output_index"]}
        return [event | turn.open if "delta" in event else event]
