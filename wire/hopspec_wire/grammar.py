"""Tells whether a text is a sentence of a Lark grammar.

Lark reads the grammar, but its parsers are not used. They refuse a terminal that can match nothing,
and Codex's `apply_patch` grammar has one. What follows is an Earley recogniser with the rule of Lark's
dynamic lexer: each terminal that is expected takes what its pattern matches there. It builds no tree,
and visits only the places where a terminal ends.
"""

import heapq
from collections import defaultdict
from typing import Any, NamedTuple

import regex
from lark.grammar import Rule
from lark.lexer import TerminalDef
from lark.load_grammar import load_grammar, stdlib_loader

# A rule with a dot in it, as an index into `Grammar._steps`, and the offset where the rule began.
Item = tuple[int, int]
Waiting = dict[str, list[Item]]  # Items that have read one more symbol, by that symbol.


class _Step(NamedTuple):
    rule: str
    expects: str | None  # None at the end of the rule.


def _only_common(base: object, path: str) -> Any:
    """Lark asks this loader first, and tries the disk only after an OSError."""
    if base is not None or path != "common.lark":
        raise ValueError("`%import` may name only `common`")
    return stdlib_loader(None, path)


def compile_lark(definition: str) -> tuple[list[TerminalDef], list[Rule], list[str]]:
    """A grammar's terminals, its rules in plain BNF, and the names of the terminals that it ignores."""
    loaded, _ = load_grammar(definition, "<grammar>", [_only_common], False)  # type: ignore[no-untyped-call]
    return loaded.compile(["start"], set())  # type: ignore[no-any-return]


class Grammar:
    """Raises whatever Lark or the regex compiler raise for a bad definition."""

    def __init__(self, definition: str) -> None:
        terminals, rules, ignored = compile_lark(definition)
        self._patterns = {each.name: regex.compile(each.pattern.to_regexp()) for each in terminals}
        self._ignored = [self._patterns[name] for name in ignored]
        self._steps: list[_Step] = []
        self._firsts: dict[str, list[int]] = {}
        for rule in rules:
            name = str(rule.origin.name)
            self._firsts.setdefault(name, []).append(len(self._steps))
            self._steps += [_Step(name, str(symbol.name)) for symbol in rule.expansion]
            self._steps.append(_Step(name, None))
        if "start" not in self._firsts:
            raise ValueError("there is no rule named `start`")
        self._accept = len(self._steps) + 1
        self._steps += [_Step("", "start"), _Step("", None)]

    def mismatch(self, text: str) -> int | None:
        """The offset at which `text` stops fitting, or None if it is a sentence."""
        waiting: dict[int, Waiting] = {}
        arrived: dict[int, set[Item]] = {0: {(self._accept - 1, 0)}}
        offsets, here = [0], 0
        while offsets:
            here = heapq.heappop(offsets)
            items = arrived.pop(here)
            ahead = self._expand(text, here, items, waiting)
            if here == len(text) and (self._accept, 0) in items:
                return None
            for end, moved in ahead.items():
                if end not in arrived:
                    heapq.heappush(offsets, end)
                arrived.setdefault(end, set()).update(moved)
        return here

    def _expand(
        self, text: str, here: int, items: set[Item], waiting: dict[int, Waiting]
    ) -> dict[int, list[Item]]:
        """Add to `items` all that follows at this offset. Returns the items that reach later offsets."""
        expected = waiting[here] = {}
        ahead: dict[int, list[Item]] = defaultdict(list)
        empty: set[str] = set()  # Symbols that have matched nothing here.
        todo = list(items)
        while todo:
            step, origin = todo.pop()
            rule, symbol = self._steps[step]
            if symbol is None:
                found = list(waiting[origin].get(rule, ()))
                if origin == here:
                    empty.add(rule)
            elif pattern := self._patterns.get(symbol):
                match = pattern.match(text, here)
                found = [(step + 1, origin)] if match else []
                if match and match.end() > here:
                    ahead[match.end()].append(found.pop())
            else:
                found = [] if symbol in expected else [(at, here) for at in self._firsts.get(symbol, ())]
                expected.setdefault(symbol, []).append((step + 1, origin))
                if symbol in empty:
                    found.append((step + 1, origin))
            for item in found:
                if item not in items:
                    items.add(item)
                    todo.append(item)
        for pattern in self._ignored:
            if (match := pattern.match(text, here)) and match.end() > here:
                ahead[match.end()] += [item for item in items if self._may_skip(item[0])]
        return ahead

    def _may_skip(self, step: int) -> bool:
        """Ignored text may stand before a terminal, and at the very end."""
        return step == self._accept or self._steps[step].expects in self._patterns
