"""Keeps requests away from a channel that is failing, and finds out with one probe when it is well."""

import time

from hopspec_gateway.config import BreakerSettings


class Breaker:
    """A request `enter`s, may report `answering`, `succeeded` or `failed`, and always `leave`s."""

    def __init__(self, settings: BreakerSettings) -> None:
        self._settings = settings
        self.clock = time.monotonic
        self._failures = 0
        self._cooldown = 0.0  # Not zero from when the breaker opens until a probe is answered.
        self._retry_at = 0.0
        self._probe: object = None

    @property
    def wait(self) -> float:
        return max(self._retry_at - self.clock(), 0)

    @property
    def state(self) -> str:
        return "open" if self.wait else "probing" if self._cooldown else "closed"

    def enter(self, request: object) -> bool:
        if self._probe is not None or self.wait:
            return False
        if self._cooldown:
            self._probe = request
        return True

    def answering(self, request: object) -> None:
        """A probe's stream may run for minutes, so others are let in as soon as it starts."""
        if self._probe is request:
            self._probe, self._cooldown = None, 0

    def succeeded(self, request: object) -> None:
        self.answering(request)
        if not self._cooldown:
            self._failures = 0

    def failed(self, request: object, asked_wait: float = 0) -> None:
        """`asked_wait` is the upstream's own hint. It is capped: one reply must not bench it for hours."""
        settings = self._settings
        self._failures += 1
        wait = min(asked_wait, settings.max_cooldown)
        if self._probe is request or (not self._cooldown and self._failures >= settings.failures):
            self._cooldown = max(min(self._cooldown * 2, settings.max_cooldown), settings.cooldown)
            wait = max(wait, self._cooldown)
        self._retry_at = max(self._retry_at, self.clock() + wait)
        self.leave(request)

    def leave(self, request: object) -> None:
        """A probe that was cancelled or skipped proved nothing, and hands its turn on."""
        if self._probe is request:
            self._probe = None
