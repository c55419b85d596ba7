"""Timeouts that hold no delay of hopspec's own against the subject."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

_TICK = 0.05


@asynccontextmanager
async def patiently(seconds: float) -> AsyncIterator[None]:
    """As `asyncio.timeout`, but time in which this loop was busy or starved of CPU does not count.

    The client and the mock run on this loop, so a reply cannot move while it stands still.
    """
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def tick(left: float) -> None:
        nonlocal timer
        if left > 0:
            timer = loop.call_later(min(left, _TICK), tick, left - _TICK)
        else:
            limit.reschedule(loop.time())

    async with asyncio.timeout(None) as limit:
        timer = loop.call_later(min(seconds, _TICK), tick, seconds - _TICK)
        try:
            yield
        finally:
            timer.cancel()
