"""From a model name to the channels that may serve it, in the order in which they are tried."""

import random
from dataclasses import dataclass

from hopspec_gateway.breaker import Breaker
from hopspec_gateway.carriers.base import Carrier
from hopspec_gateway.config import Channel, Group, Member
from hopspec_gateway.headers import Secrets
from hopspec_gateway.upstream import Upstream
from hopspec_wire.jsontext import Json


class Route:
    """A channel at work."""

    def __init__(self, channel: Channel, carrier: Carrier) -> None:
        self.channel = channel
        self.carrier = carrier
        self.upstream = Upstream(channel)
        self.breaker = Breaker(channel.breaker)
        self.secrets = Secrets(channel)
        # Channels to one account can read each other's state.
        self.account = (channel.base_url.rstrip("/"), channel.key, *channel.headers.items())
        self.limit: tuple[int, Json] | None = (
            None  # The status and body of the rate limit that it is resting for.
        )


@dataclass(slots=True)
class Target:
    route: Route
    member: Member
    model: str  # As the upstream names it.


class Pool:
    """A group at work."""

    def __init__(self, group: Group, routes: dict[str, Route]) -> None:
        self.group = group
        self.targets = [Target(routes[one.channel], one, one.model or group.model) for one in group.members]
        self.keepalive = min(target.route.channel.timeouts.keepalive for target in self.targets)
        self._turn = -1

    def ordered(self) -> list[Target]:
        targets = self.targets
        match self.group.order:
            case "round-robin":
                self._turn = (self._turn + 1) % len(targets)
                return targets[self._turn :] + targets[: self._turn]
            case "random":
                return random.sample(targets, len(targets))
            case "weighted":
                # A race of exponential clocks: each is first in exact proportion to its weight.
                return sorted(targets, key=lambda target: random.expovariate(target.member.weight))
        return targets
