"""Shows on standard error that a long run is moving. A short one shows nothing."""

import sys
import threading
import time
from types import TracebackType

import click

from hopspec.results import Result

_QUIET_SECONDS = 1.0
_REDRAW_SECONDS = 0.2
_LINE_SECONDS = 10.0
_BAR = 24


class Progress:
    """A thread does the drawing, so the clock runs on while every scenario is waiting."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._done = 0
        self._over = threading.Event()
        self._thread = threading.Thread(
            target=self._redraw if sys.stderr.isatty() else self._log, daemon=True
        )

    def __enter__(self) -> "Progress":
        self._began = time.monotonic()
        self._thread.start()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._over.set()
        self._thread.join()

    def __call__(self, result: Result) -> None:
        self._done += 1

    def _status(self) -> str:
        """No outcomes yet: a row that has failed may turn out to be known, or a repeat."""
        return f"{self._done}/{self._total} after {time.monotonic() - self._began:.0f} s"

    def _log(self) -> None:
        while not self._over.wait(_LINE_SECONDS):
            click.echo(f"hopspec: {self._status()}", err=True)

    def _redraw(self) -> None:
        if self._over.wait(_QUIET_SECONDS):
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        columns = BarColumn(_BAR), TextColumn("{task.description}")
        with Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
            task = bar.add_task("", total=self._total)
            while True:
                bar.update(task, completed=self._done, description=self._status(), refresh=True)
                if self._over.wait(_REDRAW_SECONDS):
                    return
