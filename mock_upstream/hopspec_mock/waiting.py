"""Waiting across threads: the server's loop is often not the test's."""

import asyncio
import contextlib
import threading
from collections.abc import Callable


class Signal:
    """Wakes waiters on any loop, from any thread, to look at their condition again."""

    __slots__ = ("_waiters",)

    def __init__(self) -> None:
        self._waiters: set[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = set()

    def notify(self) -> None:
        if self._waiters:
            for loop, woken in self._waiters.copy():
                with contextlib.suppress(RuntimeError):  # The waiter's loop has closed.
                    loop.call_soon_threadsafe(woken.set)

    async def until(self, condition: Callable[[], object]) -> None:
        woken = asyncio.Event()
        waiter = (asyncio.get_running_loop(), woken)
        self._waiters.add(waiter)
        try:
            while not condition():
                await woken.wait()
                woken.clear()
        finally:
            self._waiters.discard(waiter)


class Gate:
    """Holds replies at a position until the test opens it. Once open, it stays open."""

    def __init__(self) -> None:
        self._opened = threading.Event()
        self.arrivals = 0
        self._changed = Signal()

    @property
    def is_open(self) -> bool:
        return self._opened.is_set()

    def open(self) -> None:
        self._opened.set()
        self._changed.notify()

    async def reached(self, n: int = 1) -> None:
        """Wait until `n` replies have come to the gate, with everything before it written."""
        await self._changed.until(lambda: self.arrivals >= n)

    async def pass_through(self) -> None:
        self._arrive()
        await self._changed.until(lambda: self.is_open)

    def block(self, timeout: float | None) -> bool:
        """`pass_through` for a thread. False if the time ran out."""
        self._arrive()
        return self._opened.wait(timeout)

    def _arrive(self) -> None:
        self.arrivals += 1
        self._changed.notify()
