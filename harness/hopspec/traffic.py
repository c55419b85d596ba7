"""Requests shaped as Codex and the OpenAI SDK shape them."""

import copy
import uuid
from typing import Any

from hopspec_wire import items
from hopspec_wire.jsontext import Json, dumps

LITE_HEADER = "x-openai-internal-codex-responses-lite"
SDK_HEADERS = {
    "accept": "application/json",  # Also when it streams.
    "accept-encoding": "gzip, deflate",
    "content-type": "application/json",
    "user-agent": "OpenAI/Python 3.77.0",
    "x-stainless-lang": "python",
    "x-stainless-retry-count": "0",
}


def function_tool(name: str, description: str = "", /, **properties: Json) -> Json:
    """A function tool whose first property is required."""
    schema = {
        "type": "object",
        "properties": properties,
        "required": list(properties)[:1],
        "additionalProperties": False,
    }
    return {
        "type": "function",
        "name": name,
        "description": description,
        "strict": False,
        "parameters": schema,
    }


def custom_tool(name: str, description: str, definition: str, syntax: str = "lark") -> Json:
    grammar = {"type": "grammar", "syntax": syntax, "definition": definition}
    return {"type": "custom", "name": name, "description": description, "format": grammar}


def namespace(name: str, *tools: Json, description: str = "") -> Json:
    return {"type": "namespace", "name": name, "description": description, "tools": list(tools)}


EXEC_COMMAND = function_tool(
    "exec_command",
    "Runs a shell command.",
    cmd={"type": "string"},
    workdir={"type": "string"},
    login={"type": "boolean"},
)
APPLY_PATCH = custom_tool("apply_patch", "Edits files.", 'start: "*** Begin Patch\\n" /(.|\\n)+/\n')
TOOL_SEARCH = {
    "type": "tool_search",
    "execution": "client",
    "description": "Finds more tools.",
    "parameters": function_tool("", query={"type": "string"})["parameters"],
}
WEB_SEARCH = {"type": "web_search", "external_web_access": False}
CLASSIC_TOOLS = [EXEC_COMMAND, APPLY_PATCH, TOOL_SEARCH, WEB_SEARCH]
LITE_TOOLS = [
    namespace(
        "functions",
        custom_tool("exec", "Runs JavaScript that calls tools.", "start: /(.|\\n)+/\n"),
        function_tool("wait", "Waits for a running cell.", cell_id={"type": "string"}),
    ),
    namespace("clock", function_tool("sleep", "Waits.", duration_ms={"type": "number"}), description="Time."),
]


def codex_headers(session: str, *, lite: bool = False) -> dict[str, str]:
    metadata = {"session_id": session, "thread_id": session, "request_kind": "turn"}
    return {
        "accept": "text/event-stream",
        "accept-encoding": "zstd,gzip",
        "content-type": "application/json",
        "user-agent": "codex_exec/0.177.4 (Linux; x86_64) hopspec",
        "originator": "codex_exec",
        "session-id": session,
        "thread-id": session,
        "x-client-request-id": session,
        "x-codex-beta-features": "remote_compaction_v2",
        "x-codex-window-id": f"{session}:0",
        "x-codex-turn-metadata": dumps(metadata).decode(),
    } | ({LITE_HEADER: "true"} if lite else {})


def is_lite(body: Json) -> bool:
    first = items.input_items(body)[:1]
    return "tools" not in body and any(item.get("type") == "additional_tools" for item in first)


class Conversation:
    """A Codex thread: every request repeats the whole history. `lite` moves the tools into the input."""

    def __init__(self, *, lite: bool = False, tools: list[Json] | None = None, session: str = "") -> None:
        self.lite = lite
        self.session = session or str(uuid.uuid4())
        self.tools = (LITE_TOOLS if lite else CLASSIC_TOOLS) if tools is None else tools
        self.history = [items.input_message("You are a careful coding assistant.", "developer")]

    def replay(self, output: list[Json]) -> None:
        """Add the items that the client received, as Codex sends them back."""
        self.history += [
            {"content": None} | item if item.get("type") == "reasoning" else item for item in output
        ]

    def turn(self, *new: str | Json, **fields: Any) -> Json:
        """Add user messages or items, and give the next request, without `model`."""
        self.history += [items.input_message(item) if isinstance(item, str) else item for item in new]
        declared = (
            [{"type": "additional_tools", "role": "developer", "tools": self.tools}] if self.lite else []
        )
        request = {
            "stream": True,
            "input": declared + self.history,
            **({} if self.lite else {"tools": self.tools}),
            "tool_choice": "auto",
            "parallel_tool_calls": not self.lite,
            "reasoning": {"effort": "medium"} | ({"context": "all_turns"} if self.lite else {}),
            "store": False,
            "include": ["reasoning.encrypted_content"],
            "prompt_cache_key": self.session,
            "text": {"verbosity": "low"},
            "client_metadata": {"session_id": self.session, "thread_id": self.session},
        }
        return copy.deepcopy(request) | fields
