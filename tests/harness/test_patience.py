import asyncio

import pytest

from hopspec.patience import patiently


async def test_a_wait_that_has_failed_ends():
    with pytest.raises(TimeoutError):
        async with patiently(0.06):
            await asyncio.Event().wait()


async def test_time_in_which_the_loop_stood_still_does_not_count(monkeypatch):
    loop, turns = asyncio.get_running_loop(), 0
    clock = loop.time
    async with patiently(1):
        monkeypatch.setattr(loop, "time", lambda: clock() + 60)
        while turns < 5:
            turns += 1
            await asyncio.sleep(0)
    assert turns == 5
