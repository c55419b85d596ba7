"""A gateway under test, as the runner sees it: lanes to lend, and whether it still answers."""

import asyncio
import shlex
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from importlib import import_module
from pathlib import Path
from runpy import run_path
from uuid import uuid4

from hopspec.client import Call
from hopspec.errors import UsageError
from hopspec.hop import Hop
from hopspec.plan import Lane
from hopspec.scenarios import Scenario
from hopspec.target import Target
from hopspec.trial import Blocked, Skipped
from hopspec_mock import MockServer
from hopspec_wire.jsontext import Json, loads

_SILENT_PROBES = 3  # In a row, and the gateway counts as gone.
_RECOVERY = 5  # Seconds for a reused lane's breaker to close.


class Gateway:
    def __init__(
        self,
        target: Target,
        mock: MockServer,
        lanes: list[Lane],
        client_keys: list[str],
        arguments: Sequence[str],
    ) -> None:
        self.target, self.mock, self.lanes, self.client_keys = target, mock, lanes, client_keys
        self.features = frozenset(target.features)
        self.folder = Path()  # The target file's.
        self.secrets: list[str] = []  # Beyond the plan's keys.
        self.facts: dict[str, str] = {"profile": target.profile}
        self.hooks: dict[str, Callable[[], Awaitable[bytes]]] = {}  # "reset" and "usage"
        self.exit_status: Callable[[], int | None] = lambda: None
        self.arguments = arguments  # That name this gateway on a command line.
        self._unused = list(lanes)
        self._used: list[Lane] = []
        self._returned = asyncio.Condition()
        # A reset may restart the gateway, so nothing else runs beside it.
        self._slots = asyncio.Semaphore(1 if target.reset and target.lanes else target.concurrency)
        self._silent = 0
        self._benched: set[str] = set()  # Lanes that did not recover in time; not waited for twice.
        self._usage: tuple[float, list[Json]] = (0, [])
        self._usage_lock = asyncio.Lock()

    def rerun(self, scenario: Scenario) -> str:
        return shlex.join(["hopspec", "check", *self.arguments, *scenario.options, "-k", scenario.id])

    @asynccontextmanager
    async def trial(self, scenario: Scenario) -> AsyncIterator[Hop]:
        if missing := sorted(scenario.needs - self.features):
            raise Skipped(f"the target does not declare {', '.join(f'`{name}`' for name in missing)}")
        if all(lane.shape != scenario.shape for lane in self.lanes):
            raise Skipped("it needs a route of its own, and the target has too few lanes")
        async with self._lane(scenario) as lane, self._slots:
            if reason := self.gone():
                raise Blocked(reason)
            if lane.disrupted:
                async with self.hop(scenario, lane) as hop:
                    await self._recover(hop)
            lane.disrupted = scenario.disrupts
            async with self.hop(scenario, lane) as hop:
                yield hop

    @asynccontextmanager
    async def hop(self, scenario: Scenario, lane: Lane) -> AsyncIterator[Hop]:
        """The lane with fresh upstreams, whose ids and ciphertext no gateway has seen before."""
        upstreams = {
            e.label: self.mock.upstream(e.name, validate=False, seed=str(uuid4())) for e in lane.endpoints
        }
        hop = Hop(scenario, self, lane, upstreams)
        try:
            yield hop
        finally:
            await hop.close()
            for upstream in upstreams.values():
                self.mock.remove(upstream)

    async def ping(self, lane: Lane) -> None:
        """Raise `Blocked` unless the gateway still answers, with anything at all."""
        headers = list(lane.headers.items())
        call = Call("GET", f"{lane.base_url}/hopspec-ping", headers, b"", patience=self.target.patience)
        await call.finish()
        if self.exit_status() or (not call.status and call.end != "cut"):
            self.note_answer(call)
            raise Blocked(self.gone() or f"the gateway has stopped answering: {call.summary()}")

    def note_answer(self, call: Call) -> None:
        self._silent = 0 if call.status and call.end != "timeout" else self._silent + 1

    async def usage_records(self) -> list[Json]:
        """All records, read after this call began. Callers that wait together share one reading."""
        asked = time.monotonic()
        async with self._usage_lock:
            if self._usage[0] < asked:
                started, lines = time.monotonic(), (await self._hook("usage")).splitlines()
                try:
                    self._usage = (started, [dict(loads(line)) for line in lines if line.strip()])
                except (ValueError, TypeError):
                    raise Blocked("the target's `usage` command must print one JSON object a line") from None
            return self._usage[1]

    def bridge_adapter(self) -> Callable[..., str]:
        """The function that the target names as `module:function` or `file.py:function`."""
        if not self.target.bridge_adapter:
            raise UsageError(f"{self.target.name}: the feature `tool-bridge` needs `bridge_adapter`")
        source, _, name = self.target.bridge_adapter.rpartition(":")
        try:
            names = (
                run_path(str(self.folder / source)) if source.endswith(".py") else vars(import_module(source))
            )
            adapter: Callable[..., str] = names[name]
        except Exception as error:
            raise UsageError(f"{self.target.name}: `bridge_adapter` did not load: {error!r}") from None
        return adapter

    async def _hook(self, name: str) -> bytes:
        if name not in self.hooks:
            raise Skipped(f"the target has no `{name}` command")
        try:
            return await self.hooks[name]()
        except UsageError as error:
            raise Blocked(f"the target's `{name}` command failed: {error}") from None

    def gone(self) -> str:
        if status := self.exit_status():
            return f"the gateway exited with status {status}"
        return "the gateway has stopped answering" if self._silent >= _SILENT_PROBES else ""

    @asynccontextmanager
    async def _lane(self, scenario: Scenario) -> AsyncIterator[Lane]:
        def free() -> Lane | None:
            return next((lane for lane in self._unused + self._used if lane.shape == scenario.shape), None)

        async with self._returned:
            while (lane := free()) is None:
                await self._returned.wait()
            (self._unused if lane in self._unused else self._used).remove(lane)
        try:
            yield lane
        finally:
            async with self._returned:
                self._used.append(lane)
                self._returned.notify_all()

    async def _recover(self, hop: Hop) -> None:
        """An earlier scenario made an upstream of this lane fail: wait until the first one serves again."""
        if "reset" in self.hooks:
            await self._hook("reset")
        first = hop.lane.endpoints[1 if hop.lane.shape.refused else 0].label
        deadline = time.monotonic() + (0 if hop.lane.model in self._benched else _RECOVERY)
        while not (await hop.probe()).route.startswith(first):
            if time.monotonic() > deadline:
                self._benched.add(hop.lane.model)
                advice = "`reset` did not end that" if "reset" in self.hooks else "give it a `reset` command"
                raise Blocked(f"the gateway still avoids an upstream that failed earlier; {advice}")
            await asyncio.sleep(0.25)
        self._benched.discard(hop.lane.model)
