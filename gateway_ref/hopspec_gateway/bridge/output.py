"""The response that the client gets, and a last check of it before any call is issued."""

from collections import defaultdict
from collections.abc import Sequence

from hopspec_gateway.errors import Refusal
from hopspec_gateway.protocols.base import count
from hopspec_wire import events, items
from hopspec_wire.catalog import Catalog, Tool
from hopspec_wire.jsontext import Json

_COUNTS = {
    "input": ("input_tokens",),
    "output": ("output_tokens",),
    "cached": ("input_tokens_details", "cached_tokens"),
    "cache_write": ("input_tokens_details", "cache_write_tokens"),
    "reasoning": ("output_tokens_details", "reasoning_tokens"),
}


def total_usage(responses: Sequence[Json]) -> Json | None:
    """Whole usage, since Codex fails on a part of one. None if the upstream reported none."""
    reported = [each["usage"] for each in responses if isinstance(each.get("usage"), dict)]
    if all(count(usage, *path) is None for usage in reported for path in _COUNTS.values()):
        return None
    return items.usage(
        **{name: sum(count(each, *path) or 0 for each in reported) for name, path in _COUNTS.items()}
    )


def output_items(text: str, calls: Sequence[tuple[Tool, str]]) -> list[Json]:
    output = [items.message(text, phase="commentary" if calls else "final_answer")] if text else []
    for tool, value in calls:
        build = items.function_call if tool.kind == "function" else items.custom_tool_call
        place = {"namespace": tool.namespace} if tool.namespace else {}
        output.append(build(tool.name, value, call_id=items.new_id("call"), **place))
    return [{"id": items.new_id(items.ID_PREFIXES[item["type"]]), **item} for item in output]


def checked_events(response: Json, catalog: Catalog) -> list[Json]:
    stream = events.stream_of(response)
    if problem := disagreement(stream, response, catalog):
        raise Refusal(500, "invalid_bridge_response", f"The bridge built a wrong response: {problem}.")
    return stream


def disagreement(stream: list[Json], response: Json, catalog: Catalog) -> str | None:
    """Codex runs what `output_item.done` says, while the store records what the response says."""
    if [event for event in stream if event["type"] in events.TERMINAL] != stream[-1:]:
        return "it does not end with its one terminal event"
    done = [event["item"] for event in stream if event["type"] == "response.output_item.done"]
    if not done == stream[-1]["response"]["output"] == response["output"]:
        return "its finished items differ from its output"
    deltas: dict[str, str] = defaultdict(str)
    for event in stream:
        if "delta" in event:
            deltas[event["item_id"]] += event["delta"]
    for call in (item for item in done if item["type"] in events.CALLS):
        tool = catalog.find(call["name"], call.get("namespace"))
        if not tool or (tool.call_type, tool.namespace) != (call["type"], call.get("namespace")):
            return f"`{call['name']}` is not in the catalog as it is called"
        if deltas[call["id"]] != call[events.CALLS[call["type"]].field]:
            return f"the deltas of `{call['name']}` differ from its value"
    return None
