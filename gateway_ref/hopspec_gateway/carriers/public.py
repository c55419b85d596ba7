"""A Responses upstream that knows only the public API.

What has no meaning for the model is left out. Anything else that is not public is refused by name, since
an upstream that ignores it answers 200 with the wrong thing.
"""

from hopspec_gateway.body import Body, array, text_in
from hopspec_gateway.carriers.base import Attempt, Carrier
from hopspec_gateway.errors import CannotCarry
from hopspec_gateway.headers import words
from hopspec_gateway.ledger import label
from hopspec_gateway.reply import Reply

_FIELDS = words(
    "background context_management conversation include input instructions max_output_tokens max_tool_calls "
    "metadata model moderation parallel_tool_calls previous_response_id prompt prompt_cache_key "
    "prompt_cache_options prompt_cache_retention reasoning safety_identifier service_tier store stream "
    "stream_options temperature text tool_choice tools top_logprobs top_p truncation user"
)
_CALLS = words(
    "function_call custom_tool_call computer_call local_shell_call shell_call apply_patch_call clock_call "
    "program video_metadata_call video_read_call"
)
_ITEMS = (
    _CALLS
    | {f"{call}_output" for call in _CALLS}
    | words(
        "message reasoning compaction item_reference additional_tools configuration_update tool_search_call "
        "tool_search_output web_search_call file_search_call image_generation_call code_interpreter_call "
        "mcp_call mcp_list_tools mcp_approval_request mcp_approval_response reasoning_deadline "
        "current_time_reminder"
    )
)
_TELEMETRY = "client_metadata"
_ITEM_TELEMETRY = "internal_chat_message_metadata_passthrough"
NEEDS_NATIVE = "it needs a channel with native passthrough."


class Public(Carrier):
    async def send(self, attempt: Attempt) -> Reply:
        return await attempt.post("responses", _public_form(attempt.body))


def _public_form(body: Body) -> Body:
    for name in body.spans:
        if name not in _FIELDS and name != _TELEMETRY:
            raise CannotCarry(name, f"the public API does not define it, so {NEEDS_NATIVE}")
    changes: dict[str, bytes | None] = {_TELEMETRY: None} if _TELEMETRY in body else {}
    items = body.objects("input")
    for position, item in enumerate(items):
        if (kind := text_in(item, "type") or "message") not in _ITEMS:
            raise CannotCarry(f"input[{position}]", f"it is a `{label(kind)}` item, and {NEEDS_NATIVE}")
    if any(_ITEM_TELEMETRY in item for item in items):
        changes["input"] = array(
            [
                Body(raw).edited({_ITEM_TELEMETRY: None}) if _ITEM_TELEMETRY in item else raw
                for item, raw in zip(items, body.elements("input"), strict=True)
            ]
        )
    return Body(body.edited(changes)) if changes else body
