"""The model list, in the shape that its reader expects."""

from aiohttp import web

from hopspec_gateway.config import Group
from hopspec_gateway.gateway import Gateway
from hopspec_wire.jsontext import Json

_INSTRUCTIONS = (
    "You are a coding agent working in the user's workspace. Use the tools you are given to inspect and "
    "change it, check your work, and report briefly what you did."
)


def listing(gateway: Gateway, request: web.BaseRequest) -> Json:
    key = gateway.admission.identify(request.headers)
    groups = [group for group in gateway.config.groups if key.allows(group.model)]
    if "client_version" in request.query:  # Codex, which takes the public shape for an empty catalogue.
        return {"models": [_codex_entry(group, rank) for rank, group in enumerate(groups)]}
    names = [group.model for group in groups]
    data = [_public_entry(request, name) for name in names]
    if _from_anthropic_client(request):
        first, last = (names[0], names[-1]) if names else (None, None)
        return {"data": data, "has_more": False, "first_id": first, "last_id": last}
    return {"object": "list", "data": data}


def entry(gateway: Gateway, request: web.BaseRequest, model: str) -> Json:
    gateway.admission.admit(gateway.admission.identify(request.headers), model)
    return _public_entry(request, model)


def _from_anthropic_client(request: web.BaseRequest) -> bool:
    return "anthropic-version" in request.headers or "authorization" not in request.headers


def _public_entry(request: web.BaseRequest, name: str) -> Json:
    if _from_anthropic_client(request):
        return {"type": "model", "id": name, "display_name": name, "created_at": "1970-01-01T00:00:00Z"}
    return {"id": name, "object": "model", "created": 0, "owned_by": "hopspec"}


def _codex_entry(group: Group, rank: int) -> Json:
    return {
        "slug": group.model,
        "display_name": group.model,
        "supported_reasoning_levels": [],
        "shell_type": "unified_exec",
        "visibility": "list",
        "supported_in_api": True,
        "priority": rank,
        "support_verbosity": False,
        "truncation_policy": {"mode": "tokens", "limit": 10000},
        "experimental_supported_tools": [],
        "apply_patch_tool_type": "freeform",
        "base_instructions": _INSTRUCTIONS,
        **group.codex,
    }
