"""A sign of life for a client whose upstream is silent."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress


class Keepalive:
    """Calls `beat` whenever `period` has passed since `last`, which its owner moves on with each event."""

    def __init__(self, period: float, beat: Callable[[], Awaitable[None]]) -> None:
        self._loop = asyncio.get_running_loop()
        self._period = period
        self._beat = beat
        self.last = self._loop.time()
        self._waiting: asyncio.TimerHandle | asyncio.Task[None] = self._loop.call_later(period, self._check)

    def stop(self) -> None:
        self._waiting.cancel()

    def _check(self) -> None:
        if self._loop.time() < self.last + self._period:
            self._waiting = self._loop.call_at(self.last + self._period, self._check)
        else:
            self._waiting = self._loop.create_task(self._send())

    async def _send(self) -> None:
        with suppress(ConnectionError):  # The request's own task finds that out too.
            await self._beat()
            self.last = self._loop.time()
            self._check()
