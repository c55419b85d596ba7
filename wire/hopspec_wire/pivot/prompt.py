"""A Responses request, read once for whichever protocol it leaves in."""

from typing import NamedTuple

from hopspec_wire.catalog import Tool
from hopspec_wire.jsontext import Json
from hopspec_wire.pivot.fields import Fields, Untranslatable
from hopspec_wire.pivot.names import CallIds
from hopspec_wire.pivot.options import Options
from hopspec_wire.pivot.tools import Toolbox
from hopspec_wire.pivot.turns import History


class Outbound(NamedTuple):
    """A request as the upstream gets it, with what is needed to read the reply."""

    body: Json
    omitted: list[str]
    request: Json  # The Responses request that it was made from.
    declared: dict[str, Tool]


class Inbound(NamedTuple):
    """A client's request as a Responses request. Fields with no Responses equivalent keep their own names."""

    request: Json
    omitted: list[str]


class Prompt:
    """What both protocols can say. `rest` holds the top-level fields that are left to the codec."""

    def __init__(self, request: Json, options: Options, *, plain_ids: bool) -> None:
        self._request = request
        self.rest = rest = Fields(request)
        rest.omit(*options.omit)
        self._toolbox = Toolbox(rest.unread, rest.omitted, options.omit)
        rest.skip("tools", "additional_tools")
        history = History(rest, self._toolbox, CallIds(plain=plain_ids))
        self.turns = history.turns
        self.functions = list(self._toolbox.functions.values())
        self.choice: str | None = None  # auto, none or required
        self.forced: str | None = None
        self._choose()
        self.parallel = rest.get("parallel_tool_calls", bool)
        self.reasoning, self.text = rest.child("reasoning"), rest.child("text")
        self.cache = rest.child("prompt_cache_options")
        for update in history.updates:
            self.reasoning.unread |= update.child("reasoning").unread
            self.text.unread |= update.child("text").unread
        self._drop_hints()

    def outbound(self, body: Json, protocol: str) -> Outbound:
        """Refuses whatever the codec has not read."""
        self.reasoning.defaults(mode="standard")
        self.reasoning.omit("summary", "generate_summary", "context")
        self.cache.defaults(prewarm=False)
        self.cache.omit("comparison_response_id")
        for fields in (self.rest, self.reasoning, self.text, self.cache):
            fields.refuse_rest(protocol)
        return Outbound(body, sorted(self.rest.omitted), self._request, self._toolbox.declared)

    def _drop_hints(self) -> None:
        rest = self.rest
        rest.defaults(store=False, background=False, truncation="disabled", top_logprobs=0)
        if "message.output_text.logprobs" in (rest.get("include", list) or ()):
            raise Untranslatable("include", "log probabilities cannot be translated")
        # `max_tool_calls` counts hosted tools only. Without `truncation`, an overflow is an error.
        rest.omit("client_metadata", "metadata", "store", "stream_options", "truncation", "max_tool_calls")

    def _choose(self) -> None:
        if isinstance(self.rest.unread.get("tool_choice", ""), str):
            self.choice = self.rest.get("tool_choice", str)
        elif (choice := self.rest.child("tool_choice")).unread.get("type") == "allowed_tools":
            allowed = {self._named(tool) for tool in choice.each("tools")}
            self.functions = [function for function in self.functions if function.name in allowed]
            self.choice = choice.get("mode", str)
        else:
            self.choice, self.forced = "required", self._named(choice)
        if self.choice not in (None, "auto", "none", "required"):
            raise self.rest.unknown("tool_choice", self.choice)
        if self.choice == "required" and not self.functions:
            raise Untranslatable("tool_choice", "a call is required, but the upstream can be offered no tool")

    def _named(self, choice: Fields) -> str:
        kind = choice.need("type", str)
        if kind not in ("function", "custom"):
            raise choice.unknown("type", kind)
        name = choice.need("name", str)
        flat = self._toolbox.find(name, choice.get("namespace", str))
        if flat is None:
            raise Untranslatable(choice.param("name"), f"no tool is named `{name}`")
        return flat
