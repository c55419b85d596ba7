"""A Responses history regrouped as turns, the shape that Chat and Anthropic both demand.

All that the assistant did between two inputs is one turn, and each call holds its own result.
"""

from dataclasses import dataclass, field

from hopspec_wire.catalog import Catalog
from hopspec_wire.jsontext import dumps
from hopspec_wire.pivot.fields import Fields, Untranslatable
from hopspec_wire.pivot.names import CallIds
from hopspec_wire.pivot.tools import RAW_INPUT, Toolbox

_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}


@dataclass(slots=True)
class Part:
    kind: str  # text, image or file
    value: str  # The text, or a URL, which may be a data URL.
    param: str
    label: str | None = None  # An image's detail, or a file's name.
    ends_prefix: bool = False  # The client asked for a cache breakpoint here.


@dataclass(slots=True)
class Thought:
    text: str
    state: str | None
    param: str


@dataclass(slots=True)
class Call:
    id: str
    name: str
    arguments: str
    param: str
    result: list[Part] = field(default_factory=list)


@dataclass(slots=True)
class Turn:
    role: str  # system, user or assistant
    content: list[Part | Thought] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)

    @property
    def parts(self) -> list[Part]:
        return [part for part in self.content if isinstance(part, Part)]


class History:
    """`updates` are the `configuration_update` items, which override the request's own settings."""

    def __init__(self, request: Fields, toolbox: Toolbox, ids: CallIds) -> None:
        self.turns: list[Turn] = []
        self.updates: list[Fields] = []
        self._toolbox, self._ids = toolbox, ids
        self._unanswered: dict[str, Call] = {}
        self._answered = False
        if instructions := request.get("instructions", str):
            self._turn("system").content.append(Part("text", instructions, "instructions"))
        if isinstance(request.unread.get("input"), str):
            self._turn("user").content += _parts(request, "input")
        for item in request.each("input"):
            self._add(item)
            item.skip("id", "status", "role")
            item.omit_rest()
        for call in self._unanswered.values():
            raise Untranslatable(call.param, f"the call `{call.id}` has no output")

    def _add(self, item: Fields) -> None:
        match kind := item.get("type", str) or "message":
            case "message":
                self._message(item)
            case "reasoning":
                self._turn("assistant").content.append(_thought(item))
            case "function_call":
                self._call(item, self._name(item), item.need("arguments", str))
            case "custom_tool_call":
                self._call(item, self._name(item), dumps({RAW_INPUT: item.need("input", str)}).decode())
            case "function_call_output" | "custom_tool_call_output":
                if "output" not in item.unread:
                    raise Untranslatable(item.param("output"), "expected a string or a list")
                self._result(item, _parts(item, "output"))
            case "tool_search_call" | "tool_search_output":
                self._search(kind, item)
            case "additional_tools":
                item.skip("tools")
            case "configuration_update":
                self.updates.append(Fields(item.take("reasoning", "text"), item.path, item.omitted))
                item.skip("id")
                item.refuse_rest("the upstream's protocol")
            case "web_search_call":  # What the search found is in the message after it.
                self._leave_out(kind, item)
            case _:
                raise Untranslatable(item.path, f"a `{kind}` item needs a Responses upstream")

    def _turn(self, role: str) -> Turn:
        if self._answered or not self.turns or self.turns[-1].role != role:
            self.turns.append(Turn(role))
        self._answered = False
        return self.turns[-1]

    def _message(self, item: Fields) -> None:
        role, parts = item.need("role", str), _parts(item, "content")
        if role not in _ROLES:
            raise item.unknown("role", role)
        for part in parts:
            if part.kind != "text" and role != "user":
                raise Untranslatable(part.param, f"a {role} message can hold only text")
        if parts:
            self._turn(_ROLES[role]).content += parts

    def _name(self, item: Fields) -> str:
        return self._toolbox.name_of(item.need("name", str), item.get("namespace", str))

    def _call(self, item: Fields, name: str, arguments: str) -> None:
        call = Call(self._ids.call(item.need("call_id", str)), name, arguments or "{}", item.path)
        self._turn("assistant").calls.append(call)
        self._unanswered[call.id] = call

    def _result(self, item: Fields, parts: list[Part]) -> None:
        call_id = self._ids.result(item.need("call_id", str), item.param("call_id"))
        self._unanswered.pop(call_id).result = parts
        self._answered = True

    def _search(self, kind: str, item: Fields) -> None:
        if item.get("execution", str) == "server":
            self._leave_out(kind, item)
        elif kind == "tool_search_call":
            self._call(item, self._toolbox.search, dumps(item.get("arguments", dict) or {}).decode())
        else:
            found = Catalog({"tools": item.get("tools", list)}).tools.values()
            names = ", ".join(self._toolbox.name_of(tool.name, tool.namespace) for tool in found)
            text = f"These tools can now be called: {names}" if names else "No tools were found."
            self._result(item, [Part("text", text, item.path)])

    def _leave_out(self, kind: str, item: Fields) -> None:
        item.note(f"input.{kind}")
        item.unread.clear()


def _thought(item: Fields) -> Thought:
    summary, raw = item.each("summary"), item.each("content")
    text = "\n\n".join(part.need("text", str) for part in raw or summary)
    return Thought(text, item.get("encrypted_content", str), item.param("encrypted_content"))


def _parts(owner: Fields, name: str) -> list[Part]:
    if isinstance(owner.unread.get(name), str):
        return [Part("text", owner.unread.pop(name), owner.param(name))]
    return [_part(part) for part in owner.each(name)]


def _part(part: Fields) -> Part:
    kind, label = part.need("type", str), None
    if "file_id" in part.unread:
        raise Untranslatable(part.param("file_id"), "a stored file needs the upstream that stores it")
    if kind in ("input_text", "output_text", "refusal"):
        kind, value = "text", part.need("refusal" if kind == "refusal" else "text", str)
    elif kind == "input_image":
        kind, value, label = "image", part.need("image_url", str), part.get("detail", str)
    elif kind == "input_file":
        value = part.get("file_url", str) or part.need("file_data", str)
        kind, label = "file", part.get("filename", str)
    else:
        raise part.unknown("type", kind)
    ends_prefix = part.get("prompt_cache_breakpoint", dict) is not None
    part.omit_rest()
    return Part(kind, value, part.path, label, ends_prefix)
