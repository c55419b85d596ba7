"""Where upstreams of one protocol differ."""

from typing import Annotated, Literal

from msgspec import Meta, Struct


class Options(Struct, frozen=True, forbid_unknown_fields=True):
    omit: frozenset[str] = frozenset()  # Top-level fields and hosted tool types to leave out, not refuse.
    limit_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"  # Chat
    max_tokens: Annotated[int, Meta(ge=1)] = 32000  # Anthropic, which demands one, if the request has none.
    thinking: Literal["adaptive", "budget", "off"] = "adaptive"  # Anthropic
