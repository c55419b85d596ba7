"""Starts a target's command, waits for its port, and always ends its whole process group."""

import asyncio
import os
import random
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from hopspec.errors import UsageError

_GRACE = 3
# It outlives even a `kill -9` of hopspec: its input closes, and it ends the group.
_WATCHDOG = 'read -r _; kill -s KILL -- "-$0" 2>/dev/null'


def free_port() -> int:
    """Below the ephemeral range, so that no outgoing connection takes it before the target does."""
    while True:
        port = random.SystemRandom().randrange(15_000, 32_000)
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("", port))
            return port


def environment(extra: Mapping[str, str]) -> dict[str, str]:
    """hopspec's own scripts come last on PATH, so that an environment need not be activated."""
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), str(Path(sys.executable).parent)])
    return {**os.environ, "PATH": path, **extra}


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
            with socket.socket() as probe:
                probe.settimeout(1)
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    return
            if self.status is not None and not (self.status == 0 and self._signal(0)):
                raise UsageError(f"it exited with status {self.status} before port {port} answered")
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


async def output_of(command: Sequence[str], folder: Path, env: Mapping[str, str], seconds: float) -> bytes:
    """Run one of a target's short commands."""
    try:
        done = await asyncio.to_thread(
            subprocess.run, command, cwd=folder, env=env, input=b"", capture_output=True, timeout=seconds
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UsageError(f"`{command[0]}` did not run: {error}") from None
    if done.returncode:
        tail = done.stderr[-300:].decode(errors="replace").strip()
        raise UsageError(f"`{command[0]}` exited with status {done.returncode}: {tail}")
    return done.stdout
