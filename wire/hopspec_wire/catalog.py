"""The tools that a request declares, from every place where one can be declared."""

from collections.abc import Iterator
from typing import NamedTuple

from hopspec_wire.items import input_items
from hopspec_wire.jsontext import Json

MAX_NAMESPACE_DEPTH = 8


class CatalogError(ValueError):
    def __init__(self, param: str, message: str) -> None:
        super().__init__(f"{param}: {message}")
        self.param, self.reason = param, message


class Tool(NamedTuple):
    """A function or custom tool. Nested namespaces are joined by dots."""

    kind: str
    name: str
    namespace: str | None
    spec: Json
    param: str  # Where it was declared, such as `input[0].tools[1].tools[0]`.

    @property
    def key(self) -> str:
        return f"{self.namespace}.{self.name}" if self.namespace else self.name

    @property
    def call_type(self) -> str:
        return "function_call" if self.kind == "function" else "custom_tool_call"


class Catalog:
    """`tools` by dotted key, the first declaration winning; `others` are hosted or unknown types."""

    def __init__(self, request: Json) -> None:
        self.tools: dict[str, Tool] = {}
        self.others: list[Tool] = []
        self.conflicts: list[Tool] = []
        self.namespaces: dict[str, Json] = {}
        for param, declared in _lists(request):
            self._add(declared, param, ())

    def find(self, name: str, namespace: str | None = None) -> Tool | None:
        """The tool that a call or a `tool_choice` names. The `functions` namespace may go unsaid."""
        if namespace:
            return self.tools.get(f"{namespace}.{name}")
        return self.tools.get(name) or self.tools.get(f"functions.{name}")

    def _add(self, declared: object, param: str, path: tuple[str, ...]) -> None:
        if not isinstance(declared, list):
            raise CatalogError(param, "expected a list of tools")
        if len(path) > MAX_NAMESPACE_DEPTH:
            raise CatalogError(param, f"namespaces are nested more than {MAX_NAMESPACE_DEPTH} deep")
        for position, spec in enumerate(declared):
            here = f"{param}[{position}]"
            if not isinstance(spec, dict) or not isinstance(kind := spec.get("type"), str):
                raise CatalogError(here, "expected an object with a `type`")
            name, namespace = spec.get("name"), ".".join(path) or None
            if kind not in ("function", "custom", "namespace"):
                self.others.append(Tool(kind, kind, namespace, spec, here))
            elif not isinstance(name, str) or not name:
                raise CatalogError(f"{here}.name", "expected a name")
            elif kind == "namespace":
                self.namespaces.setdefault(".".join((*path, name)), spec)
                self._add(spec.get("tools"), f"{here}.tools", (*path, name))
            else:
                tool = Tool(kind, name, namespace, spec, here)
                first = self.tools.setdefault(tool.key, tool)
                if (first.namespace, first.spec) != (namespace, spec):
                    self.conflicts.append(tool)


def called_name(call: Json) -> str:
    """The dotted name of the tool that a call item names."""
    return f"{call['namespace']}.{call['name']}" if call.get("namespace") else str(call["name"])


def _lists(request: Json) -> Iterator[tuple[str, object]]:
    for field in ("tools", "additional_tools"):
        if request.get(field) is not None:
            yield field, request[field]
    for position, item in enumerate(input_items(request)):
        if item.get("type") in ("additional_tools", "tool_search_output"):
            yield f"input[{position}].tools", item.get("tools") or []
