"""YAML as another spelling of JSON: no value is guessed, and every fault has its line."""

import re
from typing import Any

import yaml
from yaml.composer import Composer
from yaml.constructor import ConstructorError, SafeConstructor
from yaml.cyaml import CParser  # type: ignore[attr-defined]
from yaml.resolver import Resolver

MAX_VALUES = 1_000_000  # Counted with aliases expanded. A longer text may have one for each character.
_TAG = "tag:yaml.org,2002:"
_SCALAR = re.compile(r"true|false|null|~|<<|[-+]?(0|[1-9]\d*)?(\.\d*)?(e[-+]\d+)?", re.IGNORECASE)
_JSON_TAGS = {_TAG + name for name in ("null", "bool", "int", "float", "str", "seq", "map", "merge")}


class _Loader(Composer, CParser, SafeConstructor, Resolver):
    """libyaml parses. Its own composer is left out, since deep nesting overflows the C stack."""

    def __init__(self, text: str) -> None:
        CParser.__init__(self, text)
        Composer.__init__(self)
        SafeConstructor.__init__(self)
        Resolver.__init__(self)

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        """YAML 1.1 would make `NO` false, `12:30` 750, `01234` 668 and `2026-01-01` a date."""
        if kind is yaml.ScalarNode and not _SCALAR.fullmatch(value):
            return f"{_TAG}str"
        return super().resolve(kind, value, implicit)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError):
            raise _fault(f"this is no {node.tag.removeprefix(_TAG)}", node) from None


def compose(text: str) -> yaml.Node | None:
    """Raises `yaml.YAMLError` and RecursionError."""
    return _Loader(text).get_single_node()


def load(text: str) -> Any:
    """Raises as `compose` does."""
    if (root := compose(text)) is None:
        return None
    _check(root, max(MAX_VALUES, len(text)))
    return _Loader("").construct_document(root)


def _check(root: yaml.Node, most: int) -> None:
    """YAML lets a repeated key replace the first, and aliases multiply without end."""
    pending, count = [root], 1
    while pending:
        if (node := pending.pop()).tag not in _JSON_TAGS:
            raise _fault(f"JSON has no {node.tag.replace(_TAG, '!!')}", node)
        if isinstance(node, yaml.CollectionNode):
            pending += _values(node) if isinstance(node, yaml.MappingNode) else node.value
            if (count := count + len(node.value)) > most:
                raise _fault(f"it holds more than {most} values", root)


def _values(mapping: yaml.MappingNode) -> list[yaml.Node]:
    """Also makes each key a string, whatever it looks like."""
    seen = set()
    for key, _ in mapping.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _fault("a key must be text", key)
        if key.value in seen:
            raise _fault(f"`{key.value}` is given twice", key)
        seen.add(key.value)
        key.tag = key.tag if key.value == "<<" else f"{_TAG}str"
    return [value for _, value in mapping.value]


def _fault(problem: str, node: yaml.Node) -> ConstructorError:
    return ConstructorError(problem=problem, problem_mark=node.start_mark)
