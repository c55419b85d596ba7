"""How fast `hopspec lint` reads a large stream, and in how much memory."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from pathlib import Path

import click

from hopspec_wire import items, sse
from hopspec_wire.events import EventBuilder
from hopspec_wire.jsontext import Json

WORDS = ["The", " gateway", " relays", " each", " token", ",", " naïvely", " or", " not", ".\n"]
DELTA_BYTES, ITEM_BYTES = 225, 1550
# The number of deltas in an item, and the line end.
SHAPES = {
    "one long message": (10**9, b"\n"),
    "one long message, CRLF": (10**9, b"\r\n"),
    "messages of 200 deltas": (200, b"\n"),
    "messages of 5 deltas": (5, b"\n"),
}


def events(deltas: int, per_item: int) -> Iterator[Json]:
    builder = EventBuilder(items.response(items.new_id("resp"), "model"))
    yield from builder.start()
    for index, start in enumerate(range(0, deltas, per_item)):
        message = items.message("", id=items.new_id("msg"))
        yield from builder.open(message)
        yield from builder.part(index, message["content"][0])
        for word in islice(cycle(WORDS), min(per_item, deltas - start)):
            yield builder.delta(index, word)
        yield from builder.close(index)
    yield builder.finish(usage=items.usage(10, deltas))


def write(path: Path, megabytes: int, per_item: int, line_end: bytes) -> None:
    with path.open("wb") as file:
        for event in events(megabytes * 10**6 // (DELTA_BYTES + ITEM_BYTES // per_item), per_item):
            file.write(sse.encode(event).replace(b"\n", line_end))


def measure(path: Path) -> tuple[float, float]:
    """The CPU seconds and the peak megabytes of the whole command, start-up included."""
    process = subprocess.Popen(
        [sys.executable, "-m", "hopspec", "lint", "--strict", path], stdout=subprocess.DEVNULL
    )
    _, status, used = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"lint exited with {process.returncode} on a good stream")
    return used.ru_utime + used.ru_stime, used.ru_maxrss / (10**6 if sys.platform == "darwin" else 10**3)


@click.command()
@click.option("--megabytes", default=100)
def main(megabytes: int) -> None:
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as writer:
        path = Path(folder, "stream.sse")
        for name, shape in SHAPES.items():
            writer.submit(
                write, path, megabytes, *shape
            ).result()  # A child's peak memory starts at its parent's.
            size, (seconds, peak) = path.stat().st_size / 10**6, measure(path)
            print(
                f"{name:24} {size:4.0f} MB  {seconds:5.2f} s  {size / seconds:5.1f} MB/s  peak {peak:3.0f} MB"
            )


if __name__ == "__main__":
    main()
