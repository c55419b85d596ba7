"""A syrupy extension for streams. Text snapshots take CRLF for LF, so this one keeps and compares bytes."""

from collections.abc import Iterator
from difflib import unified_diff
from itertools import islice
from typing import Any

from syrupy.extensions.single_file import SingleFileSnapshotExtension

from hopspec.text import around, first_difference, one_line

_MOST_LINES = 60
_WIDTH = 400
_COMPARED = 2000  # Lines, from the first difference on. difflib is quadratic.
_CONTEXT = 2


class StreamSnapshotExtension(SingleFileSnapshotExtension):
    file_extension = "sse"

    def diff_lines(self, serialized_data: Any, snapshot_data: Any) -> Iterator[str]:
        return byte_diff(snapshot_data or b"", serialized_data or b"")


def byte_diff(expected: bytes, actual: bytes) -> Iterator[str]:
    """The first byte that differs, then the lines that differ, with their line ends written out."""
    offset = first_difference(expected, actual)
    whole_lines = sum(line.endswith((b"\n", b"\r")) for line in expected[:offset].splitlines(True))
    yield f"First difference at byte {offset}, in line {whole_lines + 1}:"
    yield f"  snapshot  {around(expected, offset)}"
    yield f"  received  {around(actual, offset)}"
    start = max(whole_lines - _CONTEXT, 0)
    sides = (data.splitlines(True)[start : start + _COMPARED] for data in (expected, actual))
    before, after = ([line.decode("latin-1") for line in side] for side in sides)
    changes = islice(unified_diff(before, after, n=_CONTEXT), 2, None)
    for line in islice(changes, _MOST_LINES):
        yield "..." if line.startswith("@@") else f"{line[0]} {_shown(line[1:].encode('latin-1'))}"
    if next(changes, None):
        yield "... and more"


def _shown(line: bytes) -> str:
    text = line.rstrip(b"\r\n")
    return one_line(text, _WIDTH) + one_line(line[len(text) :])
