"""An upstream's event stream as whole frames, which always ends in a terminal event."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from hopspec_gateway.errors import Refusal
from hopspec_gateway.headers import Secrets
from hopspec_gateway.protocols.base import Meter
from hopspec_gateway.reply import MAX_PREAMBLE_BYTES, Reply, check_held, cut_short, not_a_reply
from hopspec_wire import sse

LINGER_SECONDS = 1  # For what follows the terminal event, since some upstreams never close.

Offer = Callable[[bytes], bool]


class Stream:
    def __init__(self, reply: Reply, first: bytes, meter: Meter, secrets: Secrets) -> None:
        self.meter = meter
        self.ended = False
        self.cause: Refusal | None = None  # Why the gateway had to write the terminal event itself.
        self.held = b""  # Frames that were read while failover was still possible.
        self._reply = reply
        self._first = first
        self._secrets = secrets
        self._framer = sse.Framer()
        self._early_done = b""
        self._reading: asyncio.Task[bytes] | None = None

    async def open(self, hold: float, keepalive: float) -> None:
        """Read on until the stream has shown what it is worth, holding its frames back.

        An overloaded upstream says `created`, `in_progress` and then `failed`. Announcements therefore wait
        `hold` seconds for the event after them. Comments wait until the client needs a sign of life.
        """
        meter, started = self.meter, time.monotonic()
        self.held, self._first = self._accept(self._first), b""
        while not (meter.begun or self.ended):
            if self.held and time.monotonic() - started > keepalive:
                return
            self.held += await self.read()
            if len(self.held) > MAX_PREAMBLE_BYTES and not meter.begun:
                raise not_a_reply()
        deadline = time.monotonic() + hold
        while not (meter.has_output or meter.outcome) and (left := deadline - time.monotonic()) > 0:
            self._reading = asyncio.create_task(self._read())  # Cancelling a read would end the stream.
            await asyncio.wait([self._reading], timeout=left)
            if not self._reading.done():
                return
            self.held += await self.read()

    @property
    def over(self) -> bool:
        """Whether the terminal event has been handed out."""
        return self.meter.outcome is not None and self._reading is None

    def read(self, offer: Offer | None = None) -> Awaitable[bytes]:
        """The frames that the upstream's next bytes complete, which may be none.

        Until then, frames that the gateway has no need to look at go straight to `offer`.
        """
        reading, self._reading = self._reading, None
        return reading or self._read(offer)

    async def rest(self) -> bytes:
        """What comes after the terminal event, such as `[DONE]`."""
        frames = b""
        with suppress(TimeoutError):
            async with asyncio.timeout(LINGER_SECONDS):
                while not self.ended and len(frames) < 1 << 20:
                    frames += await self.read()
        return frames

    async def close(self) -> None:
        if self._reading:
            self._reading.cancel()
            await asyncio.wait([self._reading])

    async def _read(self, offer: Offer | None = None) -> bytes:
        meter = self.meter

        def passed_on(chunk: bytes) -> bool:
            if not (offer and meter.skims(chunk) and offer(chunk)):
                return False
            meter.skimmed(chunk)
            return True

        try:
            if offer and meter.has_output and not (self._framer.held or self._early_done or meter.saw_error):
                chunk = await self._reply.read_past(passed_on)
            else:
                chunk = await self._reply.read()
            return self._accept(chunk) if chunk else self._end(cut_short())
        except Refusal as cause:
            return self._end(cause)

    def _accept(self, chunk: bytes) -> bytes:
        meter = self.meter
        block = self._framer.feed(chunk)
        if not block:
            check_held(len(self._framer.held))
            return b""
        block = meter.feed(block)
        if meter.saw_error:
            block = b"".join(
                self._secrets.redact(raw) if b"error" in raw else raw for raw in sse.split(block)
            )
        if self._early_done:
            block, self._early_done = self._early_done + block, b""
        if meter.outcome:
            self.ended = self.ended or (self._reply.exhausted and not self._framer.held)
        elif block[-12:].rstrip().endswith(sse.DONE):
            # The SDK stops reading at `[DONE]`, so it would never see a failure that was written after it.
            self._early_done = sse.split(block)[-1]
            return block.removesuffix(self._early_done)
        return block

    def _end(self, cause: Refusal) -> bytes:
        self.ended = True
        unclosed, frames = bytes(self._framer.held), b""
        if self.meter.outcome:
            return self._secrets.redact(unclosed)
        last = sse.parse(unclosed)
        # A frame may be whole but for its blank line, which clients need. Any other remainder is dropped.
        if last.json() is not None or last.data == sse.DONE:
            frames = self._accept(b"\n" if unclosed.endswith(b"\n") or sse.is_closed(unclosed) else b"\n\n")
        if not self.meter.outcome:
            self.cause = cause.with_traceback(None)
            self._framer.held.clear()
            frames += self._secrets.redact(self.meter.closing(cause))
        return frames + self._early_done
