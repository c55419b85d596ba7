"""What all bridged channels of a gateway share: the limits, the store and the validation workers."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

from hopspec_gateway import log
from hopspec_gateway.bridge.limits import configured, store_path
from hopspec_gateway.bridge.store import Store
from hopspec_gateway.bridge.validator import Validator
from hopspec_gateway.config import Config
from hopspec_gateway.errors import Refusal

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


class Shared:
    def __init__(self, config: Config) -> None:
        self.limits = configured(config)
        self.store = Store(store_path(config), self.limits)
        self.validator = Validator(self.limits)
        # One thread, so that a turn's transactions run in order even if its task is cancelled between them.
        self._thread = ThreadPoolExecutor(1, "tool-calls")

    async def stored(self, method: Callable[[*Ts], T], *arguments: *Ts) -> T:
        """Run a method of the store. It waits for the disk, which other requests must not."""
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, method, *arguments)
        except sqlite3.Error as error:
            log.write("tool_state_unavailable", cause=str(error))
            raise Refusal(503, "tool_state_unavailable", "The tool-call store cannot be written.") from None

    async def close(self) -> None:
        await self.validator.close()
        self._thread.shutdown()
        self.store.close()
