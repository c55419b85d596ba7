"""Makes a text that fits a regular expression or a Lark grammar."""

import re
import string
from re import _parser  # The standard library has no public regex parser.
from typing import Any

from hopspec_wire.grammar import compile_lark

MAX_LENGTH = 100_000
_ALPHABET = string.ascii_letters + string.digits + "_-. " + string.punctuation + "\n\t\r"
_PROPERTIES = {"Lu": "A-Z", "N": "0-9", "Nd": "0-9", "P": ".", "Z": " ", "Zs": " "}
_CATEGORIES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}
_PROPERTY = re.compile(r"(\[[^\]]*?)?\\p\{(\w+)\}")


def of_regex(pattern: str, repeats: int = 1, variant: int = 0) -> str:
    """`repeats` is how often a repetition is taken, as far as it allows. `variant` picks other choices."""
    portable = re.sub(r"\(\?<(?=\w)", "(?P<", pattern).replace(r"\z", r"\Z")
    while _PROPERTY.search(portable):
        portable = _PROPERTY.sub(_ascii_class, portable)
    return _RegexWalk(repeats, variant).text(_parser.parse(portable))


def _ascii_class(found: re.Match[str]) -> str:
    members = _PROPERTIES.get(found[2], "a-z")
    return found[1] + members if found[1] else f"[{members}]"


class _RegexWalk:
    def __init__(self, repeats: int, variant: int) -> None:
        self._repeats, self._variant = repeats, variant
        self._groups: dict[int, str] = {}

    def text(self, nodes: Any) -> str:
        return "".join(self._node(str(kind), value) for kind, value in nodes)

    def _node(self, kind: str, value: Any) -> str:
        match kind:
            case "LITERAL":
                return chr(value)
            case "ANY":
                return self._member([("NEGATE", None), ("LITERAL", ord("\n"))])
            case "NOT_LITERAL":
                return self._member([("NEGATE", None), ("LITERAL", value)])
            case "IN":
                return self._member([(str(kind), member) for kind, member in value])
            case "BRANCH":
                return self.text(value[1][self._variant % len(value[1])])
            case "SUBPATTERN":
                self._groups[value[0]] = self.text(value[3])
                return self._groups[value[0]]
            case "ATOMIC_GROUP":
                return self.text(value)
            case "GROUPREF":
                return self._groups.get(value, "")
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                once, count = self.text(value[2]), min(max(value[0], self._repeats), int(value[1]))
                if len(once) * count > MAX_LENGTH:
                    raise ValueError(f"a match is longer than {MAX_LENGTH} characters")
                return once * count
        return ""  # An anchor or a look-around takes no text.

    def _member(self, members: list[tuple[str, Any]]) -> str:
        negated = members[0][0] == "NEGATE"
        own = [
            chr(value if kind == "LITERAL" else value[0])
            for kind, value in members
            if kind in ("LITERAL", "RANGE")
        ]
        fitting = [
            character
            for character in dict.fromkeys([*_ALPHABET, *own, "é"])
            if any(_holds(kind, value, character) for kind, value in members) != negated
        ]
        return fitting[self._variant % len(fitting)] if fitting else ""


def _holds(kind: str, value: Any, character: str) -> bool:
    if kind == "CATEGORY":
        name = str(value)
        return bool(re.match(_CATEGORIES[name.rpartition("_")[2]], character)) != ("_NOT_" in name)
    if kind == "RANGE":
        return bool(value[0] <= ord(character) <= value[1])
    return kind == "LITERAL" and ord(character) == value


def of_lark(definition: str, variant: int = 0) -> str:
    """The shortest sentence that is not empty."""
    terminals, rules, ignored = compile_lark(definition)
    tokens = {each.name: of_regex(each.pattern.to_regexp(), 1, variant) for each in terminals}
    gap = next((tokens[name] for name in ignored if tokens[name].isspace()), "")
    shortest: dict[str, list[str]] = {name: [token] for name, token in tokens.items()}
    sentences: list[list[str]] = []
    improved = True
    while improved:
        improved = False
        for rule in rules:
            if all(symbol.name in shortest for symbol in rule.expansion):
                made = [token for symbol in rule.expansion for token in shortest[symbol.name]]
                name = rule.origin.name
                if name == "start" and made:
                    sentences.append(made)
                if len(made) < (len(shortest[name]) if name in shortest else MAX_LENGTH):
                    shortest[name], improved = made, True
    sentences.sort(key=len)
    return gap.join(sentences[0]) if sentences else ""
