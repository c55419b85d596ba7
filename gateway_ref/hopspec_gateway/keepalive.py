"""A sign of life for a client whose upstream is silent."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Self


class Keepalive:
    """Calls `beat` whenever `period` has passed since `last`, which its owner moves on with each event."""

    def __init__(self, period: float, beat: Callable[[], Awaitable[None]]) -> None:
        self._loop = asyncio.get_running_loop()
        self._period = period
        self._beat = beat
        self._stopped = False
        self._beating: asyncio.Task[None] | None = None
        self.last = self._loop.time()

    def __enter__(self) -> Self:
        self._timer = self._loop.call_later(self._period, self._check)
        return self

    def __exit__(self, *exception: object) -> None:
        """A beat under way is left to end, since it shares its wait for a slow client with other writers."""
        self._stopped = True
        self._timer.cancel()

    def _check(self) -> None:
        if self._loop.time() < self.last + self._period:
            self._timer = self._loop.call_at(self.last + self._period, self._check)
        else:
            self._beating = self._loop.create_task(self._send())

    async def _send(self) -> None:
        with suppress(ConnectionError):  # The request's own task finds that out too.
            if not self._stopped:
                await self._beat()
            if not self._stopped:
                self.last = self._loop.time()
                self._check()
