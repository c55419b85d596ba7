"""Lays two HTTP messages side by side, with what differs marked. Nothing is parsed or re-encoded."""

import re
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from itertools import groupby, zip_longest
from typing import NamedTuple

from hopspec.results import Message, Transcript, Violation
from hopspec.text import printable

Cell = list[tuple[str, bool]]  # Pieces of text, each with whether it is marked.
_FRAME = re.compile(r".*?(?:\r?\n){2}|.+", re.DOTALL)
_TYPE = re.compile(r'"type"\s*:\s*"([^"]*)"')
_MEMBER = re.compile(r"[^,{}\[\]\n]+|.", re.DOTALL)
_WORD = re.compile(r"\w+|.", re.DOTALL)
_MOST_PAIRS = 500_000  # Beyond this, finding the smallest difference takes too long to be worth it.
_CONTEXT = 2
_LEFT_OUT = re.compile(r"\n\[\d+ bytes left out\]\n")


class Row(NamedTuple):
    left: Cell
    right: Cell
    skipped: int = 0  # In place of both cells: how many rows that are the same were left out.


class Pair(NamedTuple):
    left: str  # The titles of the two sides.
    right: str
    rows: list[Row]


def pairs_of(transcript: Transcript, violation: Violation) -> list[Pair]:
    """Each message beside what the gateway made of it. With no upstream, the request beside the reply."""
    client, attempts = transcript.client, transcript.upstream
    if not attempts:
        row = Row([(_whole(client.request), False)], _reply(client.response, violation))
        return [Pair("The client sent", "The client received", [row])]
    last = attempts[-1]
    requests = [
        Pair("The client sent", f"{leg.peer} received", compare(client.request, leg.request))
        for leg in attempts[-2:]
    ]
    replies = [
        Pair(f"{leg.peer} answered", "The client received", compare(leg.response, client.response))
        for leg in attempts[-2:]
        if leg is last or leg.response
    ]
    about_reply = violation.line is not None
    return replies + requests if about_reply else requests + replies


def compare(left: Message | None, right: Message | None) -> list[Row]:
    left, right = left or Message("(nothing)"), right or Message("(nothing)")
    headers = (
        sorted((f"{name}: {value}" for name, value in side.headers), key=str.lower) for side in (left, right)
    )
    frames = (_FRAME.findall(side.body) for side in (left, right))
    return [
        _row(left.start, right.start),
        *_aligned(*headers, key=lambda line: line.partition(":")[0].lower()),
        *_folded(list(_aligned(*frames, key=_frame_type))),
        *([_row(_ending(left), _ending(right))] if left.end or right.end else []),
    ]


def _frame_type(frame: str) -> str:
    found = _TYPE.search(frame)
    return found[1] if found else ""


def _aligned(*sides: list[str], key: Callable[[str], str]) -> Iterator[Row]:
    left, right = sides
    matcher = SequenceMatcher(None, list(map(key, left)), list(map(key, right)), autojunk=False)
    for _, i, j, k, m in matcher.get_opcodes():
        for one, other in zip_longest(left[i:j], right[k:m], fillvalue=""):
            yield _row(one, other)


def _folded(rows: list[Row]) -> Iterator[Row]:
    for same, group in groupby(rows, key=lambda row: row.left == row.right):
        run = list(group)
        if same and len(run) > 4 * _CONTEXT:
            run[_CONTEXT:-_CONTEXT] = [Row([], [], len(run) - 2 * _CONTEXT)]
        yield from run


def _row(left: str, right: str) -> Row:
    if left.endswith("\n\n") and right.endswith("\n\n"):  # A row of its own stands for the blank line.
        left, right = left[:-2], right[:-2]
    row = Row([], [])
    _mark(printable(left), printable(right), row, (_MEMBER, _WORD))
    return Row(_joined(row.left), _joined(row.right))


def _mark(left: str, right: str, row: Row, grains: tuple[re.Pattern[str], ...]) -> None:
    """Compares JSON members first, and then the words of those that differ."""
    one, other = (grains[0].findall(text) if grains and left != right else [] for text in (left, right))
    if not (one and other) or len(one) * len(other) > _MOST_PAIRS * (100 if grains[1:] else 1):
        row.left.append((left, left != right))
        row.right.append((right, left != right))
        return
    matcher = SequenceMatcher(None, one, other, autojunk=len(one) * len(other) > _MOST_PAIRS)
    for _, i, j, k, m in matcher.get_opcodes():
        _mark("".join(one[i:j]), "".join(other[k:m]), row, grains[1:])


def _joined(cell: Cell) -> Cell:
    runs = groupby((piece for piece in cell if piece[0]), key=lambda piece: piece[1])
    return [("".join(text for text, _ in run), marked) for marked, run in runs]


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
    lines = _LEFT_OUT.split(printable(message.body))[0].split("\n")
    if not violation.line or violation.line > len(lines):
        return [(whole, False)]
    start = len(printable(_head(message))) + sum(len(line) + 1 for line in lines[: violation.line - 1])
    end = start + len(lines[violation.line - 1])
    return [(whole[:start], False), (whole[start:end], True), (whole[end:], False)]
