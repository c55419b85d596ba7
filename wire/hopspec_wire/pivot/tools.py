"""Every kind of client-run tool as a plain function, and each call restored to the kind that was declared."""

from typing import NamedTuple

from hopspec_wire.catalog import Catalog, CatalogError, Tool
from hopspec_wire.jsontext import Json
from hopspec_wire.pivot.fields import Fields, Untranslatable
from hopspec_wire.pivot.names import fit

RAW_INPUT = "input"
_RAW_SCHEMA = {
    "type": "object",
    "properties": {RAW_INPUT: {"type": "string", "description": "The tool's whole input, as raw text."}},
    "required": [RAW_INPUT],
    "additionalProperties": False,
}


class Function(NamedTuple):
    name: str
    description: str
    parameters: Json
    strict: bool


class Toolbox:
    """`functions` and `declared` are both keyed by the flat name that the upstream sees."""

    def __init__(self, request: Json, omitted: set[str], expendable: frozenset[str] = frozenset()) -> None:
        try:
            self._catalog = Catalog(request)
        except CatalogError as error:
            raise Untranslatable(error.param, str(error).removeprefix(f"{error.param}: ")) from None
        self.functions: dict[str, Function] = {}
        self.declared: dict[str, Tool] = {}
        self._flat: dict[tuple[str, str], str] = {}
        self._introduced: set[str | None] = {None}
        self._omitted = omitted
        for tool in self._catalog.conflicts:
            if self._catalog.tools[tool.key].namespace != tool.namespace:
                raise Untranslatable(tool.param, f"another tool is also named `{tool.key}`")
            omitted.add("tools.redeclared")
        # Tools outside any namespace choose first, so they keep their names.
        for tool in sorted(self._catalog.tools.values(), key=lambda tool: tool.namespace is not None):
            self._add(tool)
        for tool in self._catalog.others:
            if tool.kind == "tool_search" and tool.spec.get("execution") == "client":
                self._add(tool)
            elif tool.kind in expendable or _is_optional(tool):
                omitted.add(f"tools.{tool.kind}")
            else:
                raise Untranslatable(tool.param, f"a `{tool.kind}` tool needs a Responses upstream")

    def find(self, name: str, namespace: str | None = None) -> str | None:
        """The flat name of a declared function or custom tool."""
        tool = self._catalog.find(name, namespace)
        return self._flat[tool.kind, tool.key] if tool else None

    def name_of(self, name: str, namespace: str | None) -> str:
        """The flat name for a call in the history, whose tool may no longer be declared."""
        return self.find(name, namespace) or fit(_joined(name, namespace), self.functions)

    @property
    def search(self) -> str:
        return self._flat.get(("tool_search", "tool_search"), "tool_search")

    def _add(self, tool: Tool) -> None:
        spec = Fields(tool.spec, tool.param, self._omitted)
        name = fit(_joined(tool.name, tool.namespace), self.functions)
        notes = [self._introduction(tool.namespace), spec.get("description", str)]
        if tool.kind == "custom":
            notes.append(_raw_input_note(spec.child("format")))
            parameters: Json = _RAW_SCHEMA
        else:
            parameters = spec.get("parameters", dict) or {"type": "object", "properties": {}}
        description = "\n\n".join(filter(None, notes))
        self.functions[name] = Function(name, description, parameters, bool(spec.get("strict", bool)))
        self.declared[name], self._flat[tool.kind, tool.key] = tool, name
        spec.skip("type", "name", "execution", "defer_loading")
        spec.omit_rest()

    def _introduction(self, namespace: str | None) -> str | None:
        """A namespace's description, given once, with its first tool."""
        if namespace in self._introduced:
            return None
        self._introduced.add(namespace)
        about = self._catalog.namespaces[str(namespace)].get("description")
        return f"About all `{namespace}` tools: {about}" if about else None


def _joined(name: str, namespace: str | None) -> str:
    # Codex's prompts call the tools of its default namespace by their bare names.
    return name if namespace in (None, "", "functions") else f"{str(namespace).replace('.', '__')}__{name}"


def _is_optional(tool: Tool) -> bool:
    """Hosted tools that the request does not rely on.

    A hosted tool search has nothing to find, as deferred tools are declared at once. Codex offers its web
    search, which it marks with `external_web_access`, on every request whatever the task.
    """
    return tool.kind == "tool_search" or (tool.kind == "web_search" and "external_web_access" in tool.spec)


def _raw_input_note(format: Fields) -> str:
    note = f"Put the raw text for this tool in the `{RAW_INPUT}` argument."
    if format.get("type", str) != "grammar":
        return note
    syntax, definition = format.need("syntax", str), format.need("definition", str)
    return f"{note} It must match this {syntax} grammar:\n{definition}"
