"""What the API lets a request and a reply hold. Every host name here is reserved, so none resolves."""

from hopspec import traffic
from hopspec_wire import items
from hopspec_wire.jsontext import Json

PNG = (
    "data:image/png;base64,"
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
)

# Each of these is lost to some decoder, normaliser, line splitter or sanitiser.
UNICODE = (
    "caf\u00e9 cafe\u0301 \u212b \ufb01 \uff21 \u6f22\u5b57 \u05e9\u05dc\u05d5\u05dd \U0001f600 "
    "\U0001f469\u200d\U0001f4bb \u201cquoted\u201d \u00a0\u200b\u202e\ufeff\ufffd "
    "line\u2028para\u2029next\u0085end"
)
CONTROLS = "nul\x00 bell\x07 tab\t vt\x0b ff\x0c fs\x1c esc\x1b[31mred\x1b[0m del\x7f crlf\r\n cr\r lf\n\n\n"
MARKUP = (
    r"""  <script>alert("x")</script> &amp; <think>hm</think> <|endoftext|> {{name}} ${HOME} $1 \1 %s %41+ """
    r"""C:\new\table \u0041 \" \\ </ ann@example.com 4111 1111 1111 1111 password=hunter2  """
)
# Code is full of strings that look like credentials, and a filter meant for error messages masks them.
KEYLIKE = f"sk-{'Example0' * 6} task-{'0123456789abcdef' * 2} AKIA{'EXAMPLE2' * 2} Bearer {'example0' * 4} "
TEXT = f"{MARKUP}{KEYLIKE}{UNICODE}{CONTROLS}"
NUMBERS = {
    "past_double": 2**53 + 1,
    "negative": -(2**63) + 1,
    "unsigned": 2**64 - 1,
    "past_64_bits": 10**25 + 1,
    "round": 10**6,
    "whole_fraction": 2.0,
    "seventeen_digits": 0.1 + 0.2,
    "tiny": 1.5e-12,
    "timestamp": 1_700_000_000.123456,
    "digits_as_text": ["007", "1e5", "9007199254740993", "true", "null", "2027-01-02T03:04:05.000Z"],
}
FALSY: Json = {
    "no": False,
    "zero": 0,
    "null": None,
    "text": "",
    "list": [],
    "object": {},
    "in_list": [None, 0, "", {}],
}
KEYS = {"z": 1, "10": 2, "2": 3, "camelCase": 4, "A": 5, "a": 6, "": 7, "a.b": 8, "$ref": 9, "__proto__": 10}
VALUES = {"text": TEXT, "numbers": NUMBERS, "falsy": FALSY, "keys": KEYS}

CITATION = {
    "type": "url_citation",
    "url": "https://birds.invalid/?a=1&b=2",
    "title": "Herons",
    "start_index": 0,
    "end_index": 4,
}
LOGPROBS = [{"token": "Grey", "bytes": [71, 114, 101, 121], "logprob": -0.000012, "top_logprobs": []}]
ITEM_METADATA: Json = {
    "internal_chat_message_metadata_passthrough": {
        "turn_id": "turn-1",
        "create_time": 1_700_000_000.5,
        "content_item_kinds": ["user.text"],
        "content_item_metadata": [{"provenance": {"type": "harness", "hook": False}}],
    }
}
PARTS: list[Json] = [
    {"type": "input_text", "text": "Compare these.", "prompt_cache_breakpoint": {"mode": "explicit"}},
    {"type": "input_text", "text": "Be brief."},
    {"type": "input_image", "image_url": PNG, "detail": "original"},
    {"type": "input_image", "image_url": "https://files.invalid/a%20b.png?x=1&y=2", "detail": "low"},
    {"type": "input_image", "file_id": "file-image", "detail": "auto"},
    {"type": "input_file", "filename": "a.pdf", "file_data": "data:application/pdf;base64,JVBERi0+Pj4/Pz8="},
    {"type": "input_file", "file_url": "https://files.invalid/b.pdf"},
    {"type": "input_audio", "audio_url": "data:audio/wav;base64,UklGRg==", "format": {"type": "audio/wav"}},
    {"type": "input_video_reference", "execution": "client", "video_id": "video-1"},
]

_LOOKUP = traffic.function_tool("lookup", "Looks a word up.", word={"type": "string"})
_MCP = {"type": "mcp", "server_url": "https://tools.invalid/mcp", "require_approval": "never"}
TOOLS: list[Json] = [
    *traffic.CLASSIC_TOOLS[:3],
    _LOOKUP | {"strict": True, "defer_loading": True, "async": True, "allowed_callers": ["programmatic"]},
    {"type": "custom", "name": "note", "format": {"type": "text"}},
    traffic.custom_tool("date", "Takes a date.", r"^\d{4}-\d\d-\d\d$", "regex"),
    traffic.namespace("web", traffic.function_tool("run", "Searches."), description="The web."),
    {
        "type": "web_search",
        "external_web_access": False,
        "search_content_types": ["text", "image"],
        "filters": {"allowed_domains": ["birds.invalid"]},
        "user_location": {"type": "approximate", "country": "NZ"},
    },
    {
        "type": "file_search",
        "vector_store_ids": ["vs_birds"],
        "max_num_results": 3,
        "filters": {"type": "and", "filters": [{"type": "gte", "key": "year", "value": 2020}]},
        "ranking_options": {"score_threshold": 0.25},
    },
    {"type": "web_search_preview", "search_context_size": "low"},
    {"type": "code_interpreter", "container": {"type": "auto", "memory_limit": "4g"}},
    {"type": "image_generation", "model": "gpt-image-2", "partial_images": 0, "background": "transparent"},
    {"type": "computer_use_preview", "display_width": 1024, "display_height": 768, "environment": "linux"},
    {"type": "shell", "environment": {"type": "local"}},
    {"type": "video_read", "execution": "client"},
    *(
        {"type": kind}
        for kind in ("computer", "local_shell", "apply_patch", "clock", "programmatic_tool_calling")
    ),
    _MCP
    | {"server_label": "listed", "allowed_tools": ["read"], "headers": {"Authorization": "Bearer for-mcp"}},
    _MCP | {"server_label": "filtered", "allowed_tools": {"tool_names": ["read"], "read_only": True}},
    _MCP
    | {
        "server_label": "guarded",
        "authorization": "for-mcp",
        "require_approval": {"never": {"tool_names": ["read"]}},
    },
]

_SOURCE = {"type": "url", "url": "https://birds.invalid/"}
_CLICK = {"type": "click", "button": "left", "x": 0, "y": 12}
_RAN = {"stdout": "a.py\n", "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}
_FOUND = traffic.namespace("agents", _LOOKUP | {"defer_loading": True}, description="Found later.")
# By type: the id's prefix, and the fields beside `id`, `status` and, for a call or its output, `call_id`.
_HOSTED: dict[str, tuple[str, Json]] = {
    "web_search_call": ("ws", {"action": {"type": "search", "query": "heron", "sources": [_SOURCE]}}),
    "file_search_call": ("fs", {"queries": ["heron"], "results": [{"file_id": "file-1", "score": 0.75}]}),
    "code_interpreter_call": ("ci", {"code": "print(1)", "outputs": [{"type": "logs", "logs": "1\n"}]}),
    "image_generation_call": ("ig", {"result": PNG.partition(",")[2], "revised_prompt": "A heron."}),
    "mcp_list_tools": ("mcpl", {"server_label": "docs", "tools": [{"name": "read", "input_schema": {}}]}),
    "mcp_call": ("mcp", {"server_label": "docs", "name": "read", "arguments": "{}", "output": "A bird."}),
    "mcp_approval_request": ("mcpr", {"server_label": "docs", "name": "write", "arguments": "{}"}),
    "reasoning_deadline": ("rd", {"deadline": "2027-01-02T03:04:05Z", "reason": "turn_start"}),
    "current_time_reminder": ("ctr", {"current_time": "2027-01-02T03:04:05Z"}),
}
# By type of call: the id's prefix, the call's fields, and those of its output.
_PAIRED: dict[str, tuple[str, Json, Json]] = {
    "tool_search_call": (
        "tsc",
        {"execution": "client", "arguments": {"query": "agents", "limit": 8}},
        {"execution": "client", "tools": [_FOUND]},
    ),
    "computer_call": (
        "cu",
        {"action": _CLICK, "pending_safety_checks": [{"id": "check_1", "code": "risky"}]},
        {
            "output": {"type": "computer_screenshot", "image_url": PNG},
            "acknowledged_safety_checks": [{"id": "check_1"}],
        },
    ),
    "local_shell_call": (
        "lsh",
        {"action": {"type": "exec", "command": ["ls"], "env": {}}},
        {"output": "a.py"},
    ),
    "shell_call": ("sh", {"action": {"commands": ["ls"], "timeout_ms": 1000}}, {"output": [_RAN]}),
    "apply_patch_call": (
        "apc",
        {"operation": {"type": "update_file", "path": "a.py", "diff": "@@\n-a \n+b\n"}},
        {"output": "Done."},
    ),
    "clock_call": ("clk", {}, {"output": "03:04"}),
    "program": ("prg", {"code": "text(1)", "fingerprint": "f1"}, {"result": "1"}),
    "video_metadata_call": ("vm", {"execution": "client", "video_id": "video-1"}, {"output": "2 s"}),
    "video_read_call": (
        "vr",
        {"execution": "client", "start_seconds": 0.5, "end_seconds": 1.5, "modalities": ["frames"]},
        {"execution": "client", "output": "A heron lands."},
    ),
}


def hosted_item(kind: str, tag: str) -> Json:
    """What a tool that the upstream runs leaves in the output. `tag` makes the ids a lane's own."""
    prefix, fields = _HOSTED[kind]
    container = {"container_id": f"cntr_{tag}"} if kind == "code_interpreter_call" else {}
    return {"type": kind, "id": f"{prefix}_{tag}", "status": "completed", **fields, **container}


def rare_items(tag: str) -> list[Json]:
    """An item of each type that the SDK knows and that an ordinary turn does not hold."""
    found = [hosted_item(kind, tag) for kind in _HOSTED]
    for kind, (prefix, call, output) in _PAIRED.items():
        shared = {"call_id": f"call_{prefix}{tag}", "status": "completed"}
        answer = "tool_search_output" if kind == "tool_search_call" else f"{kind}_output"
        found.append({"type": kind, "id": f"{prefix}_{tag}", **shared, **call})
        found.append({"type": answer, "id": f"{prefix}o_{tag}", **shared, **output})
    return found


def cited_message(**fields: object) -> Json:
    message = items.message("Grey herons wade.", **fields)
    message["content"][0] |= {"annotations": [CITATION], "logprobs": LOGPROBS}
    return message


def used_tool(call_id: str, output: str | list[Json], arguments: str = '{"cmd": "ls"}') -> list[Json]:
    """A function call in the history, and its result."""
    call = items.function_call("exec_command", arguments, call_id=call_id)
    return [call, items.tool_output(call, output)]


def results_for(output: list[Json], result: str | list[Json] = "ok") -> list[Json]:
    """What a client answers to the function and custom calls among these items."""
    calls = [item for item in output if item.get("type") in ("function_call", "custom_tool_call")]
    return [items.tool_output(call, result) for call in calls if "call_id" in call]


def base64_text(size: int) -> str:
    return ("QUJD+/9z" * (size // 8 + 1))[: size // 4 * 4]
