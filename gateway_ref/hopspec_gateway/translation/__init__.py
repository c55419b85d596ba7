"""Chat and Anthropic on either side of the gateway. The codecs are in `hopspec_wire`; this is their I/O."""

from hopspec_gateway.translation.client import Translated as front
from hopspec_gateway.translation.client import without_foreign_thinking
from hopspec_gateway.translation.upstream import Translating as carrier

__all__ = ["carrier", "front", "without_foreign_thinking"]
