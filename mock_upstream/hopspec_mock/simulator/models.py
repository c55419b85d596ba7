"""`/models`, in the public shape and in the one that Codex wants."""

from hopspec_wire.jsontext import Json

CREATED = 1_767_225_600  # The simulator has no clock, so that its bytes are the same in every run.
MODELS = ["mock-model"]


def public_entry(name: str) -> Json:
    return {"id": name, "object": "model", "created": CREATED, "owned_by": "hopspec"}


def public_list(names: list[str]) -> Json:
    return {"object": "list", "data": [public_entry(name) for name in names]}


def codex_list(names: list[str]) -> Json:
    return {"models": [_codex_entry(name, priority) for priority, name in enumerate(names)]}


def _codex_entry(name: str, priority: int) -> Json:
    return {
        "slug": name,
        "display_name": name,
        "supported_reasoning_levels": [],
        "shell_type": "unified_exec",
        "visibility": "list",
        "supported_in_api": True,
        "priority": priority,
        "support_verbosity": False,
        "truncation_policy": {"mode": "tokens", "limit": 10_000},
        "experimental_supported_tools": [],
        "base_instructions": "You are a coding agent.",
        "apply_patch_tool_type": "freeform",
    }
