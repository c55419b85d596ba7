"""The tools of a request, checked and written out for the model."""

import re
from functools import lru_cache
from typing import NamedTuple

from hopspec_gateway.bridge.errors import unusable
from hopspec_gateway.bridge.limits import Limits
from hopspec_gateway.bridge.validator import by_digest
from hopspec_wire import textcalls
from hopspec_wire.catalog import Catalog, CatalogError, Tool
from hopspec_wire.items import input_items
from hopspec_wire.jsontext import Json, dumps, loads

DECLARING_ITEMS = ("additional_tools", "tool_search_output")
_LARGEST_REMEMBERED = 1 << 20
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,255}")
HOSTED = re.compile(
    r"(web_search(_preview)?|file_search|code_interpreter|mcp|image_generation|computer(_use_preview)?"
    r"|tool_search|(local_)?shell|apply_patch)(_\d{4}_\d\d_\d\d)?"
)


class Declared(NamedTuple):
    catalog: Catalog
    unavailable: list[str]
    instructions: str
    digests: dict[bytes, Tool]


def declared_in(request: Json, limits: Limits) -> Declared:
    """Raises Refusal. A client declares the same tools on every turn, so the latest are remembered."""
    items = [item if item.get("type") in DECLARING_ITEMS else {} for item in input_items(request)]
    while items and not items[-1]:  # The blanks before an item keep its position for error messages.
        items.pop()
    parts = {
        "tools": request.get("tools"),
        "additional_tools": request.get("additional_tools"),
        "input": items,
    }
    text = dumps(parts)
    if len(text) > _LARGEST_REMEMBERED:
        return _read(parts, limits)
    return _remembered(text, limits.tools, limits.declaration_bytes)


@lru_cache(maxsize=16)
def _remembered(text: bytes, tools: int, declaration_bytes: int) -> Declared:
    return _read(loads(text), Limits(tools=tools, declaration_bytes=declaration_bytes))


def _read(request: Json, limits: Limits) -> Declared:
    catalog = _catalog(request, limits)
    unavailable = sorted({tool.kind for tool in catalog.others})
    tools = catalog.tools.values()
    instructions = textcalls.instructions(list(map(_shown, tools)), unavailable)
    return Declared(catalog, unavailable, instructions, by_digest(tools))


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
        if tool.namespace or not HOSTED.fullmatch(tool.kind):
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
