"""What a strict Chat or Anthropic vendor refuses, in a request whose shape is known to be sound."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from hopspec_mock.journal import Request
from hopspec_mock.simulator import ciphertext
from hopspec_mock.simulator.refusal import Refusal
from hopspec_mock.simulator.validation import missing, refuse_unknown
from hopspec_wire.jsontext import Json
from hopspec_wire.pivot.names import digest

if TYPE_CHECKING:
    from hopspec_mock.upstream import Upstream

MIN_THINKING_BUDGET = 1024
MAX_CACHE_MARKS = 4
_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_CHAT_PARAMETERS = """frequency_penalty logit_bias logprobs max_completion_tokens max_tokens messages model n
    parallel_tool_calls presence_penalty reasoning_effort response_format seed stop stream stream_options
    temperature tool_choice tools top_logprobs top_p user"""
_ANTHROPIC_PARAMETERS = """cache_control context_management max_tokens messages metadata model output_config
    service_tier stop_sequences stream system temperature thinking tool_choice tools top_k top_p"""


def signature(secret: bytes, thinking: str) -> str:
    return ciphertext.seal(secret, "thinking", None, [digest(thinking)[:16]])


def _need(condition: object, param: str, message: str) -> None:
    if not condition:
        raise Refusal(f"{param}: {message}", "invalid_value", param)


def _check_names(names: list[str], param: str) -> None:
    for name in names:
        _need(_NAME.fullmatch(name), param, f"'{name}' does not match the pattern '^{_NAME.pattern}$'")


def _check_tools(names: list[str], choice: object, chosen: object) -> None:
    _check_names(names, "tools")
    _need(len(set(names)) == len(names), "tools", "tool names must be unique")
    _need(choice is None or names, "tool_choice", "is only allowed when tools are specified")
    _need(chosen is None or chosen in names, "tool_choice", f"there is no tool named '{chosen}'")


def _chat_name(wrapper: Json) -> str:
    return str(wrapper.get(wrapper.get("type") or "function", {}).get("name"))


def check_chat(request: Request, upstream: "Upstream") -> None:
    body, choice = request.json, request.json.get("tool_choice")
    if upstream.refuse_unknown:
        refuse_unknown(body, _CHAT_PARAMETERS.split())
    _need(body.get("messages"), "messages", "at least one message is required")
    _need(body.get("stream") or not body.get("stream_options"), "stream_options", "needs `stream`")
    is_named = isinstance(choice, dict) and choice.get("type") != "allowed_tools"
    chosen = _chat_name(body["tool_choice"]) if is_named else None
    _check_tools([_chat_name(tool) for tool in body.get("tools") or ()], choice, chosen)
    unanswered: list[str] = []
    for n, message in enumerate(body["messages"]):
        param, calls = f"messages[{n}]", message.get("tool_calls")
        if message["role"] == "tool":
            _need(
                message["tool_call_id"] in unanswered, param, "must answer a preceding message's tool_calls"
            )
            unanswered.remove(message["tool_call_id"])
            continue
        _check_answered(unanswered, param)
        _need(calls != [], f"{param}.tool_calls", "must not be empty")
        _need(calls or message.get("content") is not None, f"{param}.content", "is required")
        _check_names([_chat_name(call) for call in calls or ()], f"{param}.tool_calls")
        unanswered = [call["id"] for call in calls or ()]
    _check_answered(unanswered, "messages")


def _check_answered(unanswered: Iterable[str], param: str) -> None:
    ids = ", ".join(unanswered)
    _need(not ids, param, f"each tool call must be followed at once by its result; none for {ids}")


def check_anthropic(request: Request, upstream: "Upstream") -> None:
    body = request.json
    if upstream.refuse_unknown:
        refuse_unknown(body, _ANTHROPIC_PARAMETERS.split())
    _need(request.header("anthropic-version"), "anthropic-version", "the header is required")
    if body.get("max_tokens") is None:
        raise missing("max_tokens")
    _need(body.get("messages"), "messages", "at least one message is required")
    tools, choice, thinking = (
        body.get("tools") or [],
        body.get("tool_choice") or {},
        body.get("thinking") or {},
    )
    _check_tools([tool["name"] for tool in tools], choice or None, choice.get("name"))
    if thinking.get("type") == "enabled":
        fits = MIN_THINKING_BUDGET <= (thinking.get("budget_tokens") or 0) < body["max_tokens"]
        _need(fits, "thinking.budget_tokens", f"must be at least {MIN_THINKING_BUDGET} and below max_tokens")
        _need(choice.get("type") not in ("any", "tool"), "tool_choice", "cannot force a tool while thinking")
    blocks = [block for message in body["messages"] for block in _blocks(message.get("content"))]
    marks = sum(bool(each.get("cache_control")) for each in [*tools, *_blocks(body.get("system")), *blocks])
    _need(marks <= MAX_CACHE_MARKS, "cache_control", f"at most {MAX_CACHE_MARKS} blocks may have it")
    ids = [block["id"] for block in blocks if block["type"] == "tool_use"]
    _need(len(set(ids)) == len(ids), "messages", "tool_use ids must be unique")
    _check_turns(body["messages"], upstream.secret)


def _blocks(content: object) -> list[Json]:
    return content if isinstance(content, list) else [{"type": "text", "text": content}]


def _check_turns(messages: list[Json], secret: bytes) -> None:
    """Results come first in the turn after their calls. Messages of one role in a row are one turn."""
    unanswered: list[str] = []
    for n, message in enumerate(messages):
        _need(message["role"] != "system", f"messages.{n}.role", "use the top-level `system` parameter")
        _need(message.get("content"), f"messages.{n}.content", "must not be empty")
        if message["role"] == "assistant" and n and messages[n - 1]["role"] == "user":
            _check_answered(unanswered, f"messages.{n}")
        for position, block in enumerate(_blocks(message["content"])):
            param = f"messages.{n}.content.{position}"
            _check_block(block, param, secret)
            if block["type"] == "tool_result":
                _need(
                    block["tool_use_id"] in unanswered, param, "must answer a tool_use of the previous turn"
                )
                unanswered.remove(block["tool_use_id"])
            elif block["type"] == "tool_use":
                unanswered.append(block["id"])
            elif message["role"] == "user":
                _check_answered(unanswered, param)
    _check_answered(unanswered, "messages")


def _check_block(block: Json, param: str, secret: bytes) -> None:
    match block["type"]:
        case "text":
            _need(block["text"].strip(), param, "text content blocks must contain non-whitespace text")
        case "tool_use":
            _check_names([block["name"], block["id"]], param)
        case "thinking":
            _need(block.get("signature") == signature(secret, block["thinking"]), param, "invalid signature")
