"""Builds a Responses stream from the pieces of a Chat or Anthropic reply."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import msgspec

from hopspec_wire import items
from hopspec_wire.events import EventBuilder
from hopspec_wire.jsontext import Json, loads
from hopspec_wire.pivot.errors import failure_of
from hopspec_wire.pivot.names import fit
from hopspec_wire.pivot.prompt import Outbound
from hopspec_wire.pivot.rawinput import RawInput

_ECHOED = ("instructions", "tools", "tool_choice", "parallel_tool_calls", "max_output_tokens", "metadata")
_BLANK_PARTS: dict[str, Json] = {
    "output_text": {"type": "output_text", "annotations": [], "logprobs": []},
    "refusal": {"type": "refusal"},
    "summary_text": {"type": "summary_text"},
}


@dataclass(slots=True)
class OpenCall:
    index: int
    kind: str
    raw: RawInput | None
    pieces: list[str] = field(default_factory=list)
    closed: bool = False

    def parsed(self) -> Json | None:
        """The arguments, once they are a whole JSON object."""
        try:
            value = loads("".join(self.pieces))
        except ValueError:
            return None
        return value if isinstance(value, dict) else None


class Reader(ABC):
    """Turns one upstream reply into Responses events. Exactly one terminal event comes, and nothing after it.

    A reply that is malformed or cut short ends in `response.failed`. Its unfinished items stay open, because
    Codex runs a call as soon as it is closed.
    """

    # For reasoning that came with no state. Without any, OpenAI looks for the item's id in its store and
    # refuses the request. With the mark, the item is known to be another upstream's, and is left out.
    BLANK_STATE: ClassVar[str]

    def __init__(self, sent: Outbound) -> None:
        request = sent.request
        echoed = {name: request[name] for name in _ECHOED if request.get(name) is not None}
        self._builder = EventBuilder(items.response(items.new_id("resp"), request.get("model", ""), **echoed))
        self._declared = sent.declared
        self._events = self._builder.start()
        self._prose: int | None = None  # The open message or reasoning item.
        self._part = ""
        self._calls: list[OpenCall] = []
        self._call_ids: set[str] = set()
        self._reason: str | None = None  # The protocol's own word for why the reply ended.
        self.usage: Json | None = None
        self.ended = False

    @property
    def response(self) -> Json:
        return self._builder.response

    @property
    def unfinished(self) -> bool:
        """Whether a stream that ended here would be a cut one."""
        return not (self.ended or self._reason)

    def feed(self, data: bytes | None) -> list[Json]:
        """The events for the data of one SSE frame."""
        if data and not self.ended:
            try:
                self._read_frame(data)
            except (ValueError, OverflowError, msgspec.MsgspecError) as error:
                self._fail(f"the upstream sent a malformed event: {error}")
            return self._drain()
        return []

    def finish(self) -> list[Json]:
        """The events still due when the upstream's stream has ended."""
        if self.unfinished:
            self._fail("the upstream's stream ended without saying why")
        elif not self.ended:
            self._read_end()
        return self._drain()

    def whole(self, body: bytes) -> list[Json]:
        """All the events for a reply that was not streamed."""
        try:
            self._read_whole(loads(body))
        except (ValueError, OverflowError, msgspec.MsgspecError) as error:
            self._fail(f"the upstream sent a malformed reply: {error}")
        return self.finish()

    @abstractmethod
    def _read_frame(self, data: bytes) -> None: ...

    @abstractmethod
    def _read_whole(self, reply: object) -> None: ...

    @abstractmethod
    def _read_end(self) -> None: ...

    def _drain(self) -> list[Json]:
        events, self._events = self._events, []
        return events

    def _say(self, part: str, piece: str) -> None:
        """Add to the `output_text`, `refusal` or `summary_text`, opening what is needed."""
        index = self._prose
        if index is None or part != self._part:
            index = self._open_prose("reasoning" if part == "summary_text" else "message")
            self._events += self._builder.part(index, _BLANK_PARTS[part])
            self._part = part
        self._events.append(self._builder.delta(index, piece))

    def _keep_state(self, state: str) -> None:
        """Set the `encrypted_content` of the open reasoning item, or of a new one."""
        self._builder.output[self._open_prose("reasoning")]["encrypted_content"] = state

    def _prose_is(self, kind: str) -> bool:
        return self._prose is not None and self._builder.output[self._prose]["type"] == kind

    def _open_prose(self, kind: str) -> int:
        if self._prose is None or not self._prose_is(kind):
            blank = items.reasoning() if kind == "reasoning" else items.message("", content=[])
            self._prose = self._open(blank)
        return self._prose

    def _open(self, item: Json) -> int:
        self._close_prose()
        self._close_whole_calls()
        self._events += self._builder.open({"id": items.new_id(items.ID_PREFIXES[item["type"]]), **item})
        return len(self._builder.output) - 1

    def _close_prose(self, status: str = "completed") -> None:
        if self._prose is not None:
            state = self._builder.output[self._prose].get("encrypted_content", self.BLANK_STATE)
            fields = {"status": status} if self._prose_is("message") else {"encrypted_content": state}
            self._events += self._builder.close(self._prose, **fields)
        self._prose, self._part = None, ""

    def _open_call(self, given_id: str | None, name: str) -> OpenCall:
        call_id = fit(given_id or items.new_id("call"), self._call_ids, plain=False)
        self._call_ids.add(call_id)
        tool = self._declared.get(name)
        if tool and tool.kind == "tool_search":
            item: Json = {"type": "tool_search_call", "execution": "client", "arguments": {}}
        elif tool:
            item = {"type": tool.call_type, "name": tool.name}
            item |= {"namespace": tool.namespace} if tool.namespace else {}
        else:  # The client tells the model that there is no such tool.
            item = {"type": "function_call", "name": name}
        index = self._open(item | {"call_id": call_id, "status": "completed"})
        call = OpenCall(index, item["type"], RawInput() if item["type"] == "custom_tool_call" else None)
        self._calls.append(call)
        return call

    def _add_arguments(self, call: OpenCall, piece: str) -> None:
        if call.closed:
            if piece.strip():
                raise ValueError("more arguments came for a call that was complete")
            return
        call.pieces.append(piece)
        text = call.raw.feed(piece) if call.raw else piece
        if text and call.kind != "tool_search_call":
            self._events.append(self._builder.delta(call.index, text))

    def _close_whole_calls(self) -> None:
        """Calls may be interleaved or cut by the token limit, so only whole arguments end one."""
        for call in [call for call in self._calls if call.parsed() is not None]:
            self._close_call(call, "completed")

    def _close_call(self, call: OpenCall, status: str) -> None:
        fields: Json = {"status": status}
        if call.kind == "tool_search_call":
            fields["arguments"] = call.parsed() or {}
        elif call.raw:
            if rest := call.raw.finish():
                self._events.append(self._builder.delta(call.index, rest))
        elif status == "completed" and not "".join(call.pieces).strip():
            self._add_arguments(call, "{}")
        self._events += self._builder.close(call.index, **fields)
        self._calls.remove(call)
        call.closed = True

    def _close_all(self, status: str = "completed") -> None:
        for call in list(self._calls):
            # Anthropic makes whole JSON of a call that was cut, if it does not stream it.
            may_be_cut = call.parsed() is None or call.index == len(self._builder.output) - 1
            self._close_call(call, status if may_be_cut else "completed")
        self._close_prose(status)

    def _end(self, incomplete: str | None = None, **fields: object) -> None:
        """`incomplete` is the reason, if the reply did not come to its natural end."""
        status = "incomplete" if incomplete else "completed"
        self._close_all(status)
        details = {"reason": incomplete} if incomplete else None
        self._events.append(
            self._builder.finish(status, usage=self.usage, incomplete_details=details, **fields)
        )
        self.ended = True

    def _fail(self, error: object) -> None:
        unfinished = {self._prose, *(call.index for call in self._calls)}
        output = [item for index, item in enumerate(self._builder.output) if index not in unfinished]
        failed = self._builder.finish("failed", output=output, usage=self.usage, error=failure_of(error))
        self._events.append(failed)
        self.ended = True
