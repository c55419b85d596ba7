"""Tools: what is declared, what is called, and what goes back."""

from itertools import zip_longest

from hopspec import Hop, scenario, traffic
from hopspec.checks.reply_meaning import OUTPUT_KEPT
from hopspec.checks.request import ITEMS_KEPT, TOOLS_KEPT
from hopspec.traffic import function_tool, namespace
from hopspec_mock import Reply
from hopspec_scenarios.gateway import samples
from hopspec_wire import items
from hopspec_wire.jsontext import Json

PATCH = '*** Begin Patch\n*** Add File: hello.txt\n+hi \\n {"a": 1}  \n*** End Patch\n'
CHOICES: list[str | Json] = [
    "required",
    "none",
    {"type": "function", "name": "exec_command"},
    {"type": "custom", "name": "apply_patch"},
    {"type": "allowed_tools", "mode": "required", "tools": [{"type": "function", "name": "exec_command"}]},
    {"type": "web_search"},
]
SCHEMA: Json = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "title": "Booking",
    "type": "object",
    "properties": {
        "name": {"type": "string", "pattern": r"^\p{L}[\w .'-]*$", "minLength": 1, "examples": ["Ann"]},
        "when": {"type": ["string", "null"], "format": "date-time", "default": None},
        "seat": {"$ref": "#/$defs/seat", "description": "Where."},
        "size": {"anyOf": [{"type": "integer", "exclusiveMinimum": 0}, {"type": "null"}]},
        "kind": {"oneOf": [{"const": "a"}, {"enum": [3, 1, 2]}], "x-vendor": True},
        "note": {"type": "string", "encrypted": True},
        "tags": {"type": "array", "items": True, "uniqueItems": True},
        **{name: {"type": "string"} for name in ("type", "id", "strict", "api_key", "cache_control")},
    },
    "required": ["when", "name"],
    "additionalProperties": {"type": "string"},
    "$defs": {"seat": {"type": "object", "properties": {"next": {"$ref": "#/$defs/seat"}}}},
}
ARGUMENTS = ['{ "z" : 1.0,\n  "a": "\\u00e9\\/", "n": 9007199254740993 }', '{"cmd": "unfinished', ""]


@scenario("tools/every-type", TOOLS_KEPT)
async def every_type(hop: Hop) -> None:
    """The types of tool that the SDK knows, with their options, and with each shape that an option can have."""
    await hop.send(hop.turn(tools=samples.TOOLS), Reply("Ready."))
    await hop.send({"input": "Ready?", "tools": samples.TOOLS}, Reply("Ready."), client="sdk")


@scenario("tools/unknown-type", TOOLS_KEPT)
async def unknown_type(hop: Hop) -> None:
    """A type of tool, and a field of a function, that do not exist yet."""
    future = {"type": "future_tool", "reach": {"far": True}}
    known = traffic.EXEC_COMMAND | {"future_limit": 3}
    await hop.send(hop.turn(tools=[future, known, namespace("more", future | {"name": "far"}, known)]))


@scenario("tools/schemas", TOOLS_KEPT)
async def schemas(hop: Hop) -> None:
    """Schemas are not simplified, inlined, completed or made strict, for a tool or for the output."""
    tools = [
        {"type": "function", "name": "book", "parameters": SCHEMA, "output_schema": SCHEMA},
        {"type": "function", "name": "no_properties", "parameters": {"type": "object", "properties": {}}},
        {"type": "function", "name": "empty_schema", "parameters": {}, "description": ""},
        {"type": "function", "name": "no_schema"},
    ]
    output = {
        "type": "json_schema",
        "name": "booking",
        "description": "A seat.",
        "strict": False,
        "schema": SCHEMA,
    }
    await hop.send(hop.turn(tools=tools, text={"format": output}), Reply("{}"))


@scenario("tools/choice", TOOLS_KEPT)
async def choice(hop: Hop) -> None:
    """Each form of `tool_choice`, with `parallel_tool_calls: false`. The tools stay, also under `none`."""
    for chosen in CHOICES:
        await hop.send(hop.turn(tool_choice=chosen, parallel_tool_calls=False), Reply("As you wish."))


@scenario("tools/many", TOOLS_KEPT)
async def many(hop: Hop) -> None:
    """More than 128 tools, as MCP servers bring, with long names and descriptions, in no sorted order."""
    tools = [{"type": "function", "name": f"mcp__Files-{n * 7 % 140}__read"} for n in range(140)]
    long = function_tool("r" * 64, "Reads a file, and says so at length. " * 300)
    await hop.send(hop.turn(tools=[*tools, long, namespace("mcp__" + "n" * 50, long)]), Reply("Ready."))


@scenario("tools/namespaces", TOOLS_KEPT)
async def namespaces(hop: Hop) -> None:
    """One name in several namespaces and outside them. Each call keeps its own namespace, or has none."""
    read, spaces = function_tool("read", "Reads."), ("files", "mail", "image_gen")
    tools = [read, traffic.APPLY_PATCH, *(namespace(space, read) for space in spaces)]
    calls = [items.function_call("read", namespace=space) for space in spaces]
    plain = [items.function_call("read"), items.custom_tool_call("apply_patch", PATCH)]
    conversation = hop.conversation(tools=tools)
    output = (await hop.send(conversation.turn("Read them all."), Reply(*calls, *plain))).items()
    conversation.replay(output)
    await hop.send(conversation.turn(*samples.results_for(output)))


@scenario("tools/in-the-input", TOOLS_KEPT)
async def in_the_input(hop: Hop) -> None:
    """The lite dialect declares its tools in an `additional_tools` item, and can add more in mid-thread."""
    more = {"type": "additional_tools", "id": "at_2", "role": "developer", "tools": [traffic.APPLY_PATCH]}
    await hop.send(hop.turn(lite=True))
    await hop.send(hop.turn("Say hello.", items.message("Hello."), more, "Edit a file.", lite=True))


@scenario("tools/calls", OUTPUT_KEPT, cases={"stream": True, "json": False})
async def calls(hop: Hop, stream: bool) -> None:
    """Commentary, then a function call, a custom call, a tool search, and a call of a tool that was found."""
    output = [
        items.message("Working.", phase="commentary"),
        items.function_call("exec_command", '{"cmd": "echo tool-ok", "login": false}'),
        items.custom_tool_call("apply_patch", PATCH),
        *(item for item in samples.rare_items(hop.session) if item["type"].startswith("tool_search")),
        items.function_call("lookup", '{"word": "heron"}', namespace="agents", caller={"type": "direct"}),
    ]
    await hop.send(hop.turn(stream=stream), Reply(*output))


@scenario("tools/arguments", OUTPUT_KEPT)
async def arguments(hop: Hop) -> None:
    """`arguments` is the model's own text. It is not tidied or repaired, on the way out or on the way back."""
    conversation = hop.conversation()
    reply = Reply(*(items.function_call("exec_command", text) for text in ARGUMENTS), deltas=5)
    await hop.send(hop.turn(stream=False), reply)
    output = (await hop.send(conversation.turn("Run them."), reply)).items()
    conversation.replay(output)
    await hop.send(conversation.turn(*samples.results_for(output)))


@scenario("tools/interleaved-calls", OUTPUT_KEPT)
async def interleaved_calls(hop: Hop) -> None:
    """Three calls are open at once and their deltas alternate. Two are alike but for their ids."""

    def interleaved(events: list[Json]) -> list[Json]:
        lanes = [[event for event in events if event.get("output_index") == index] for index in range(3)]
        mixed = [event for round in zip_longest(*lanes) for event in round if event]
        return [e | {"sequence_number": n} for n, e in enumerate([*events[:2], *mixed, events[-1]])]

    output = [items.function_call("exec_command", {"cmd": command}) for command in ("ls -l", "pwd", "ls -l")]
    await hop.send(hop.turn(), Reply(*output, deltas=4).edit(interleaved))


@scenario("tools/results", ITEMS_KEPT)
async def results(hop: Hop) -> None:
    """A result is a string, which may be empty or look like JSON, or a list of parts. Call ids have any form."""
    texts = [{"type": "input_text", "text": "One."}, {"type": "input_text", "text": "Two."}]
    outputs: list[str | list[Json]] = ["", "null", '{"b": 1.0,  "a": [ ]}', [], texts[:1], texts]
    call_ids = ["call_1", "toolu_01A", "functions.exec_command:0", "fc_1|x", "7", "c" * 64]
    history = [item for pair in zip(call_ids, outputs, strict=True) for item in samples.used_tool(*pair)]
    patch = items.custom_tool_call("apply_patch", PATCH, call_id="call_2")
    await hop.send(hop.turn("Go.", *history, patch, items.tool_output(patch, "Done.")), Reply("Done."))


@scenario("tools/rich-results", ITEMS_KEPT, cases={"classic": False, "lite": True})
async def rich_results(hop: Hop, lite: bool) -> None:
    """A function and a custom tool each return text, an image and a file."""
    parts = [
        {"type": "input_text", "text": "The page."},
        {"type": "input_image", "image_url": samples.PNG, "detail": "high"},
        {"type": "input_file", "filename": "a.pdf", "file_data": "data:application/pdf;base64,JVBERi0="},
        {"type": "input_text", "text": "That is all."},
    ]
    custom = items.custom_tool_call("exec" if lite else "apply_patch", PATCH, call_id="call_2")
    history = [*samples.used_tool("call_1", parts), custom, items.tool_output(custom, parts)]
    await hop.send(hop.turn("Look.", *history, lite=lite), Reply("Seen."))
