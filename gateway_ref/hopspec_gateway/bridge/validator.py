"""Warm worker processes that validate declarations and calls."""

import asyncio
import contextlib
import hashlib
import os
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from typing import NamedTuple

from hopspec_gateway.bridge.errors import unusable
from hopspec_gateway.bridge.limits import OUT_OF_MEMORY, Limits
from hopspec_gateway.errors import Refusal
from hopspec_wire.catalog import Tool
from hopspec_wire.jsontext import dumps, loads

_WARM = 2  # One to work, and one for whoever comes while that one is held by a runaway.
_PATIENCE = 0.05  # A check takes a millisecond or so. One that waits this long gets a new worker.
_REMEMBERED = 20_000

Check = tuple[Tool, str | None]  # No value: check the declaration.


class Fault(NamedTuple):
    tool: Tool
    message: str
    limit: str = ""  # The error code, if a limit ended the check and nothing is known about the value.


def by_digest(tools: Iterable[Tool]) -> dict[bytes, Tool]:
    return {hashlib.sha256(dumps(tool.spec)).digest(): tool for tool in tools}


class Validator:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._workers: set[Process] = set()
        self._idle: asyncio.LifoQueue[Process] = asyncio.LifoQueue()
        self._spawning = asyncio.Lock()
        self._spare: asyncio.Task[None] | None = None
        self._shares: dict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(limits.workers_per_key)
        )
        self._waiting: Counter[str] = Counter()
        self._sound: set[bytes] = set()

    def warm(self) -> None:
        """Begin to start the workers that are kept ready."""
        if len(self._workers) < _WARM and (self._spare is None or self._spare.done()):
            self._spare = asyncio.create_task(self._start_spares())

    async def close(self) -> None:
        if self._spare:
            self._spare.cancel()
            await asyncio.wait([self._spare])
        for worker in list(self._workers):
            await self._end(worker)

    async def check_declarations(self, key: str, tools: Mapping[bytes, Tool]) -> None:
        """Raises Refusal. Clients send the same catalog on every turn, so sound tools are remembered."""
        new = {digest: tool for digest, tool in tools.items() if digest not in self._sound}
        # Refusing is free only now. Once the model has answered, a check waits for its turn.
        if self._waiting[key] >= self._limits.waiting_checks_per_key:
            raise Refusal(
                429, "tool_validation_busy", "this key has too many requests waiting for validation"
            )
        if fault := await self.first_fault(key, [(tool, None) for tool in new.values()]):
            raise unusable(fault.limit or "invalid_tool_payload", fault.tool.param, fault.message)
        if len(self._sound) > _REMEMBERED:
            self._sound.clear()
        self._sound.update(new)

    async def first_fault(self, key: str, checks: Sequence[Check]) -> Fault | None:
        if not checks:
            return None
        self._waiting[key] += 1
        try:
            async with self._shares[key], self._worker() as worker:
                return await self._run(worker, checks)
        finally:
            self._waiting[key] -= 1

    async def _run(self, worker: Process, checks: Sequence[Check]) -> Fault | None:
        assert worker.stdin and worker.stdout
        worker.stdin.write(dumps(checks) + b"\n")
        tool = checks[0][0]
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._limits.check_seconds):
                for tool, _ in checks:
                    if not (line := await worker.stdout.readline()):
                        return _stopped(tool, await worker.wait())
                    if message := loads(line):
                        return Fault(tool, message)
                return None
        await self._end(worker)
        return _stopped(tool, -signal.SIGPROF)

    @contextlib.asynccontextmanager
    async def _worker(self) -> AsyncIterator[Process]:
        worker, finished = await self._take(), False
        try:
            yield worker
            finished = True
        finally:
            # A worker that was left in the middle of a batch would give its answers to the next caller.
            if finished and worker.returncode is None and self._idle.qsize() < _WARM:
                self._idle.put_nowait(worker)
            else:
                await self._end(worker)
            self.warm()

    async def _take(self) -> Process:
        while True:
            try:
                async with asyncio.timeout(_PATIENCE):
                    worker = await self._idle.get()
            except TimeoutError:
                if not self._spawning.locked() and len(self._workers) < self._limits.workers:
                    await self._spawn()
                continue
            if worker.returncode is None:
                return worker
            self._workers.discard(worker)

    async def _start_spares(self) -> None:
        with contextlib.suppress(Refusal):  # The next request tries again, and reports it.
            while len(self._workers) < _WARM:
                await self._spawn()

    async def _spawn(self) -> None:
        limits = (str(self._limits.check_cpu_seconds), str(self._limits.check_memory_bytes))
        async with self._spawning:
            try:
                worker = await asyncio.create_subprocess_exec(
                    *(sys.executable, "-P", "-m", "hopspec_gateway.bridge.worker", *limits),
                    stdin=PIPE,
                    stdout=PIPE,
                    stderr=DEVNULL,
                    # The gateway's environment holds the upstreams' keys.
                    env={name: os.environ[name] for name in ("PYTHONPATH",) if name in os.environ},
                    start_new_session=True,
                )
            except OSError as error:
                raise _unavailable(f"could not be started: {error.strerror}") from None
            self._workers.add(worker)
            await self._await_ready(worker)

    async def _await_ready(self, worker: Process) -> None:
        assert worker.stdout
        try:
            if not await worker.stdout.readline():
                raise _unavailable(f"ended at its start, with status {await worker.wait()}")
        except BaseException:
            await self._end(worker)
            raise
        self._idle.put_nowait(worker)

    async def _end(self, worker: Process) -> None:
        self._workers.discard(worker)
        with contextlib.suppress(ProcessLookupError):
            worker.kill()
        await worker.communicate()


def _stopped(tool: Tool, status: int) -> Fault:
    if status == -signal.SIGPROF:
        return Fault(tool, f"tool `{tool.key}`: validation took too long", "tool_validation_timeout")
    if status == OUT_OF_MEMORY:
        return Fault(tool, f"tool `{tool.key}`: validation needed too much memory", "tool_validation_memory")
    raise _unavailable(f"ended with status {status} while checking `{tool.key}`")


def _unavailable(what: str) -> Refusal:
    return Refusal(503, "tool_validation_unavailable", f"the validation worker {what}")
