"""The bridge as a carrier, which stands on the channel's own."""

from hopspec_gateway.bridge.request import needs_bridge
from hopspec_gateway.bridge.shared import Shared
from hopspec_gateway.bridge.turn import Turn
from hopspec_gateway.carriers.base import Attempt, Carrier
from hopspec_gateway.config import Config
from hopspec_gateway.reply import Reply


class Bridge(Carrier):
    def __init__(self, shared: Shared, inner: Carrier) -> None:
        self._shared, self._inner = shared, inner

    async def start(self) -> None:
        self._shared.validator.warm()
        await self._inner.start()

    async def stop(self) -> None:
        await self._inner.stop()
        await self._shared.close()

    async def send(self, attempt: Attempt) -> Reply:
        request = attempt.body.json()
        if not needs_bridge(request):
            return await self._inner.send(attempt)
        return await Turn(self._shared, self._inner, attempt, request).run()


def carriers(config: Config, inner: dict[str, Carrier]) -> dict[str, Carrier]:
    """Raises ValueError for a wrong `[bridge]` table, or a store that cannot be used."""
    shared = Shared(config)
    return {name: Bridge(shared, carrier) for name, carrier in inner.items()}
