"""Lays two HTTP messages side by side, with what differs marked. Nothing is re-encoded."""

import re
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import groupby, takewhile, zip_longest
from operator import eq
from typing import NamedTuple

from hopspec.results import Message, Transcript, Violation
from hopspec.text import printable

Cell = list[tuple[str, bool]]  # Pieces of text, each with whether it is marked.
_FRAME = re.compile(r".*?(?:\r?\n){2}|.+", re.DOTALL)
_TYPE = re.compile(r'"type"\s*:\s*"([^"]*)"')
_MEMBER = re.compile(r"[^,{}\[\]\n]+|.", re.DOTALL)
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"?|[{}\[\],]', re.DOTALL)
_CONTEXT = 2
_ATTEMPTS = 2
_LEFT_OUT = re.compile(r"\n\[\d+ bytes left out\]\n")


class Row(NamedTuple):
    left: Cell
    right: Cell
    note: str = ""  # In place of both cells.
    focus: bool = False  # The violation is here.


class Pair(NamedTuple):
    left: str  # The titles of the two sides.
    right: str
    rows: list[Row]


def pairs_of(transcript: Transcript, violation: Violation) -> list[Pair]:
    """Each message beside what the gateway made of it. With no upstream, the request beside the reply."""
    client, attempts = transcript.client, transcript.upstream[-_ATTEMPTS:]
    if not attempts:
        row = Row([(_whole(client.request), False)], _reply(client.response, violation))
        return [Pair("The client sent", "The client received", [row])]
    name = next(iter(re.findall(r"[\w-]+", violation.where)), "") if violation.line is None else ""
    pairs = [
        *(
            Pair("The client sent", f"{leg.peer} received", compare(client.request, leg.request, name))
            for leg in attempts
        ),
        *(
            Pair(
                f"{leg.peer} answered",
                "The client received",
                compare(leg.response, client.response, name, violation.line),
            )
            for leg in attempts
        ),
    ]
    return sorted(pairs, key=lambda pair: not any(row.focus for row in pair.rows))


def compare(
    left: Message | None, right: Message | None, name: str = "", line: int | None = None
) -> list[Row]:
    """The focus is on the header or member `name` if it differs, or on a `line` of the right body."""
    left, right = left or Message("(nothing)"), right or Message("(nothing)")
    members = _members(left.body), _members(right.body)
    body = _by_name(*members, name) if all(members) else _folded(_by_event(left.body, right.body, line))
    return [
        _row(left.start, right.start),
        *_by_name(_headers(left), _headers(right), name.lower()),
        *([Row([], [], "body")] if left.body or right.body else []),
        *body,
        *([_row(_ending(left), _ending(right))] if left.end or right.end else []),
    ]


def _headers(message: Message) -> dict[str, str]:
    lines: dict[str, list[str]] = {}
    for name, value in message.headers:
        lines.setdefault(name.lower(), []).append(f"{name.lower()}: {value}")
    return {name: "\n".join(found) for name, found in lines.items()}


def _members(body: str) -> dict[str, str]:
    """The text of each top-level member of a JSON object, by key. Empty for any other body."""
    members: dict[str, str] = {}
    depth, start = 0, 1
    for token in _JSON_TOKEN.finditer(body if body.startswith("{") else ""):
        depth += (token[0] in "{[") - (token[0] in "}]")
        if (token[0], depth) in ((",", 1), ("}", 0)):
            text = body[start : token.start()].strip()
            key, start = text.partition(":")[0].strip('" '), token.end()
            members[key] = f"{members[key]},\n{text}" if key in members else text
    return members if depth == 0 and not body[start:].strip() else {}


def _by_name(left: dict[str, str], right: dict[str, str], focus: str) -> Iterator[Row]:
    for name in left | right:
        one, other = left.get(name, ""), right.get(name, "")
        yield _row(one, other, focus=name == focus and one != other)


def _by_event(left: str, right: str, line: int | None) -> Iterator[Row]:
    """Frames are paired by the type of their event."""
    one, other = _FRAME.findall(left), _FRAME.findall(right)
    remaining = line if line and line <= _sure_lines(right) else 0
    matcher = SequenceMatcher(None, list(map(_event_type, one)), list(map(_event_type, other)))
    for _, i, j, k, m in matcher.get_opcodes():
        for sent, received in zip_longest(one[i:j], other[k:m], fillvalue=""):
            lines = len(received.removesuffix("\n").split("\n")) if received else 0
            yield _row(sent, received, focus=0 < remaining <= lines)
            remaining -= lines


def _event_type(frame: str) -> str:
    found = _TYPE.search(frame)
    return found[1] if found else ""


def _sure_lines(body: str) -> int:
    """How many lines still have the numbers that they had before the body was shortened."""
    return _LEFT_OUT.split(body)[0].count("\n") + 1


def _folded(rows: Iterator[Row]) -> Iterator[Row]:
    for dull, group in groupby(rows, key=lambda row: row.left == row.right and not row.focus):
        run = list(group)
        if dull and len(run) > 4 * _CONTEXT:
            run[_CONTEXT:-_CONTEXT] = [Row([], [], f"{len(run) - 2 * _CONTEXT} identical events")]
        yield from run


def _row(left: str, right: str, focus: bool = False) -> Row:
    if all(side.endswith("\n\n") for side in (left, right) if side):  # The row's border stands for this.
        left, right = left[:-2], right[:-2]
    one, other = (_MEMBER.findall(printable(side)) for side in (left, right))
    start = _shared(one, other)
    end = _shared(one[start:][::-1], other[start:][::-1])
    return Row(_cell(one, other, start, end), _cell(other, one, start, end), focus=focus)


def _shared(one: list[str], other: list[str]) -> int:
    return sum(takewhile(bool, map(eq, one, other)))


def _cell(tokens: list[str], others: list[str], start: int, end: int) -> Cell:
    """Between the common start and end, marks what the other side lacks. If that is nothing, all has moved."""
    stop = len(tokens) - end
    spare = Counter(others[start : len(others) - end])
    moved = spare == Counter(tokens[start:stop])
    marks = []
    for position, token in enumerate(tokens):
        inside = start <= position < stop
        marks.append(inside and (moved or spare[token] <= 0))
        spare[token] -= inside
    runs = groupby(zip(tokens, marks, strict=True), key=lambda pair: pair[1])
    return [("".join(token for token, _ in run), marked) for marked, run in runs]


def _ending(message: Message) -> str:
    return f"({message.end})" if message.end else ""


def _head(message: Message) -> str:
    return "\n".join([message.start, *(f"{name}: {value}" for name, value in message.headers), "", ""])


def _whole(message: Message) -> str:
    return printable(_head(message) + message.body + (message.end and f"\n{_ending(message)}"))


def _reply(message: Message | None, violation: Violation) -> Cell:
    """The reply, with the line of the violation marked unless that part of the body was left out."""
    if message is None:
        return [("(nothing)", False)]
    whole = _whole(message)
    lines = printable(message.body).split("\n")
    if not violation.line or violation.line > _sure_lines(message.body):
        return [(whole, False)]
    start = len(printable(_head(message))) + sum(len(line) + 1 for line in lines[: violation.line - 1])
    end = start + len(lines[violation.line - 1])
    return [(whole[:start], False), (whole[start:end], True), (whole[end:], False)]
