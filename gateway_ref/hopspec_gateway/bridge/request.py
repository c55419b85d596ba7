"""A client's request, read and checked, and what the text-only upstream is asked in its place."""

from hopspec_gateway.body import Body
from hopspec_gateway.bridge.declared import DECLARING_ITEMS
from hopspec_gateway.bridge.errors import unusable
from hopspec_gateway.bridge.history import RESULTS, History
from hopspec_gateway.bridge.limits import Limits
from hopspec_gateway.bridge.offer import Offer
from hopspec_wire import items, textcalls
from hopspec_wire.events import CALLS
from hopspec_wire.jsontext import Json

_TOOL_ITEMS = (*CALLS, *RESULTS, *DECLARING_ITEMS)
# Each needs a server that keeps the conversation, and this upstream sees only prompts.
_STATEFUL = ("previous_response_id", "conversation", "background", "store", "prompt", "context_management")
_ECHOED = ("tools", "tool_choice", "parallel_tool_calls", "text")
_SPENT = (*_ECHOED, "additional_tools", "max_tool_calls", "include", "input", "instructions")


def needs_bridge(request: Json) -> bool:
    declared = request.get("tools") or request.get("additional_tools")
    return bool(declared) or any(item.get("type") in _TOOL_ITEMS for item in items.input_items(request))


class BridgedRequest:
    """Raises Refusal for what can be told from the request alone."""

    def __init__(self, request: Json, limits: Limits) -> None:
        for name in _STATEFUL:
            if request.get(name):
                raise unusable(
                    "unsupported_request", name, "this model keeps no state; send the whole history"
                )
        self._request = request
        self.offer = Offer(request, limits)
        self.history = History(request, limits)
        if self.offer.unavailable and not self.offer.catalog.tools and not self.history.pairs:
            raise unusable(
                "invalid_tools", "tools", f"none is available: {', '.join(self.offer.unavailable)}"
            )
        self._conversation = textcalls.lines(self.history.entries)
        if len(self.offer.instructions) + len(self._conversation) > limits.prompt_chars:
            raise unusable(
                "tool_request_too_large", "input", f"the prompt is over {limits.prompt_chars} characters"
            )

    def for_upstream(self, marker: str, rejected: Json | None) -> Body:
        """Options that are not about tools stay, for the channel's own carrier to carry or refuse."""
        asked = {name: value for name, value in self._request.items() if name not in _SPENT}
        text = self._request.get("text")
        if isinstance(text, dict) and text.get("verbosity"):
            asked["text"] = {"verbosity": text["verbosity"]}
        closing = textcalls.lines([{"rejected": rejected}] if rejected else [])
        prompt = self._conversation + closing + textcalls.turn(marker, self.offer.terms())
        return Body.of(
            asked
            | {
                "store": False,
                "instructions": self.offer.instructions,
                "input": [items.input_message(prompt)],
            }
        )

    def response(self, model: str, **fields: object) -> Json:
        """The client's response, which says what was left out for the model."""
        given = self._request.get("metadata")
        left_out = {
            "hopspec_unavailable_tools": self.offer.unavailable,
            "hopspec_omitted_parts": self.history.omitted,
        }
        metadata = (given if isinstance(given, dict) else {}) | {
            name: ",".join(sorted(kinds)) for name, kinds in left_out.items() if kinds
        }
        echoed = {name: self._request[name] for name in _ECHOED if self._request.get(name) is not None}
        return items.response(items.new_id("resp"), model, **echoed, metadata=metadata, **fields)
