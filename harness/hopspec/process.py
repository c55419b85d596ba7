"""Starts a target's command, waits for its port, and always ends its whole process group."""

import asyncio
import os
import random
import resource
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from hopspec import proxies
from hopspec.errors import UsageError

_GRACE = 3
_FEWEST_FILES, _AMPLE_FILES = 1024, 8192
# It outlives even a `kill -9` of hopspec: its input closes, and it ends the group.
_WATCHDOG = 'read -r _; kill -s KILL -- "-$0" 2>/dev/null'


def free_port() -> int:
    """Below the ephemeral range, so that no outgoing connection takes it before the target does."""
    while True:
        port = random.SystemRandom().randrange(15_000, 32_000)
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("", port))
            return port


def answers(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex(("127.0.0.1", port)) == 0


def raise_file_limit() -> None:
    """The target inherits the limit, and would be blamed for each connection that it could not open."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _AMPLE_FILES if hard == resource.RLIM_INFINITY else min(hard, _AMPLE_FILES)
    if wanted < _FEWEST_FILES:
        raise UsageError(f"a run needs {_FEWEST_FILES} open files, and `ulimit -Hn` allows {hard}")
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def environment(extra: Mapping[str, str]) -> dict[str, str]:
    """hopspec's own scripts come last on PATH, so that an environment need not be activated."""
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    return {**os.environ, "PATH": path, **proxies.bypass(os.environ), **extra}


class Process:
    def __init__(self, command: Sequence[str], folder: Path, env: Mapping[str, str], log: Path) -> None:
        with log.open("ab") as output:
            self._child = subprocess.Popen(
                command,
                cwd=folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, str(self._child.pid)], stdin=subprocess.PIPE, start_new_session=True
        )

    @property
    def status(self) -> int | None:
        return self._child.poll()

    async def wait_for_port(self, port: int, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        while loop.time() < deadline:
            if answers(port):
                return
            if self.status is not None and not (self.status == 0 and self._signal(0)):
                hint = "" if self.status else " (a daemon must be told to stay in the foreground)"
                raise UsageError(f"it exited with status {self.status} before port {port} answered{hint}")
            await asyncio.sleep(0.01)
        raise UsageError(f"port {port} did not answer within {seconds:g} s (`start_seconds`)")

    async def stop(self) -> None:
        try:
            self._signal(signal.SIGTERM)
            with suppress(TimeoutError):
                async with asyncio.timeout(_GRACE):
                    while self.status is None:
                        await asyncio.sleep(0.005)
        finally:
            self._watchdog.communicate()
            self._child.wait()

    def _signal(self, number: int) -> bool:
        try:
            os.killpg(self._child.pid, number)
        except OSError:
            return False
        return True


async def stays_open(port: int) -> bool:
    """Whether the port outlives the process group. Killed processes take a moment to let go of it."""
    for _ in range(100):
        if not answers(port):
            return False
        await asyncio.sleep(0.01)
    return True


async def output_of(command: Sequence[str], folder: Path, env: Mapping[str, str], seconds: float) -> bytes:
    """Run one of a target's short commands."""
    with tempfile.TemporaryDirectory(prefix="hopspec-") as scratch:
        out, err = Path(scratch, "out"), Path(scratch, "err")
        # Not pipes: a server that a `reset` starts would hold them open.
        with out.open("wb") as stdout, err.open("wb") as stderr:
            try:
                child = await asyncio.create_subprocess_exec(
                    *command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr
                )
            except OSError as error:
                raise UsageError(f"`{command[0]}` did not run: {error}") from None
        try:
            status = await asyncio.wait_for(child.wait(), seconds)
        except TimeoutError:
            raise UsageError(f"`{command[0]}` did not end within {seconds:g} s (`start_seconds`)") from None
        finally:
            if child.returncode is None:
                child.kill()
                await child.wait()
        if status:
            tail = err.read_bytes()[-300:].decode(errors="replace").strip()
            raise UsageError(f"`{command[0]}` exited with status {status}: {tail}")
        return out.read_bytes()
