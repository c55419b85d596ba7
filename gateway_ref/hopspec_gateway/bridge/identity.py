"""Whose calls these are."""

from collections.abc import Iterable
from typing import NamedTuple

from hopspec_gateway.errors import Refusal
from hopspec_wire.jsontext import Json

# A thread outranks a session, which several threads may share.
_KINDS = {"thread": ("thread_id", "conversation_id"), "session": ("session_id",)}


class Scope(NamedTuple):
    """The gateway supplies `key` and `channel`. A client names only a conversation, among its own."""

    key: str
    channel: str
    conversation: str


def conversation(headers: Iterable[tuple[str, str]], request: Json) -> str:
    """The conversation that a request names, or "" if it names none."""
    metadata = request.get("client_metadata")
    given = [(name.lower().replace("-", "_"), value) for name, value in headers]
    given += metadata.items() if isinstance(metadata, dict) else ()
    for kind, names in _KINDS.items():
        found = [value for name, value in given if name in names and value not in (None, "")]
        if any(not isinstance(value, str) or value != found[0] for value in found):
            raise Refusal(
                400, "invalid_conversation", f"the request's {kind} ids must be one and the same string"
            )
        if found:
            return f"{kind}:{found[0]}"
    return ""
