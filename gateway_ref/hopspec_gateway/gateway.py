"""The parts that all requests share, built from the configuration."""

import asyncio
import itertools
import random

from hopspec_gateway.admission import Admission
from hopspec_gateway.affinity import Affinity
from hopspec_gateway.budget import Budgets
from hopspec_gateway.carriers.choice import carriers
from hopspec_gateway.config import Config
from hopspec_gateway.ledger import Ledger
from hopspec_gateway.routing import Pool, Route
from hopspec_gateway.store import Store


class Gateway:
    def __init__(self, config: Config) -> None:
        """Raises ValueError for a configuration that cannot be served."""
        config.read_keys()
        self.config = config
        self.draining = asyncio.Event()
        self.out_of_time = False  # Set when draining is over, and requests are about to be cancelled.
        self.store = Store(config.state)
        chosen = carriers(config)
        self.routes = {channel.name: Route(channel, chosen[channel.name]) for channel in config.channels}
        self.pools = {group.model: Pool(group, self.routes) for group in config.groups}
        self.ledger = Ledger(self.store, config.log_requests)
        self.admission = Admission(config.keys, self.pools)
        self.budgets = Budgets(self.ledger)
        self.affinity = Affinity(self.store, self.routes, config.keys)

    async def start(self) -> None:
        for route in self.routes.values():
            await route.carrier.start()
        self._pruning = asyncio.create_task(self._prune())

    async def stop(self) -> None:
        self._pruning.cancel()
        for route in self.routes.values():
            await route.carrier.stop()
            await route.upstream.close()
        await self.store.close()

    async def _prune(self) -> None:
        for turn in itertools.count(random.randrange(256)):
            await asyncio.sleep(60)
            if not self.store.failing_since:
                self.affinity.prune(turn % 256)
