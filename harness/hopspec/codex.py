"""Runs the real Codex against a base URL.

Codex executes whatever the server sends it. So it gets a scratch folder, a scratch configuration, its
own sandbox, a bare environment, and a dead proxy for every host but the one under test.
"""

import asyncio
import contextlib
import json
import os
import shutil
import signal
import socket
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from hopspec.errors import UsageError
from hopspec_wire.jsontext import Json, loads

CLASSIC_MODEL = "gpt-5.5"
LITE_MODEL = "gpt-6.1-sol"
_KEY_VARIABLE = "HOPSPEC_CODEX_KEY"
_PROVIDER = "model_providers.subject"
_QUIET: Json = {
    "model_provider": "subject",
    "approval_policy": "never",
    "sandbox_mode": "workspace-write",
    "sandbox_workspace_write.exclude_slash_tmp": True,
    "sandbox_workspace_write.exclude_tmpdir_env_var": True,
    "shell_environment_policy.inherit": "core",
    "check_for_update_on_startup": False,
    "analytics.enabled": False,
    "feedback.enabled": False,
    "otel.exporter": "none",
    "otel.metrics_exporter": "none",
    "features.plugins": False,
    "features.remote_plugin": False,
    "features.apps": False,
    "features.shell_snapshot": False,
    "features.unbounded_connection_retries": False,  # Otherwise a refused connection never ends the run.
}


def find_codex() -> Path:
    """The pinned binary if it is installed, else the one on PATH."""
    try:
        import codex_cli_bin  # type: ignore[import-untyped, unused-ignore]
    except ImportError:
        if found := shutil.which("codex"):
            return Path(found)
        raise UsageError("Codex is not installed; install it with: pip install 'hopspec[codex]'") from None
    return Path(codex_cli_bin.bundled_codex_path())


@dataclass(frozen=True)
class CodexRun:
    """What `codex exec --json` printed. Exit status 0 proves little: look at the messages."""

    exit_code: int
    events: list[Json]
    stderr: str
    timed_out: bool

    def items(self, type: str) -> list[Json]:
        """Completed items: `agent_message`, `reasoning`, `command_execution`, `file_change`, `error`."""
        done = (event["item"] for event in self.events if event["type"] == "item.completed")
        return [item for item in done if item["type"] == type]

    @property
    def messages(self) -> list[str]:
        return [item["text"] for item in self.items("agent_message")]

    @property
    def errors(self) -> list[str]:
        """Retries and fatal errors. Warnings are `items("error")`."""
        return [event["message"] for event in self.events if event["type"] == "error"]

    @property
    def usage(self) -> Json | None:
        """The turn's summed usage, or None if it did not complete."""
        return next((event["usage"] for event in self.events if event["type"] == "turn.completed"), None)


class Codex:
    """A context manager that owns the scratch folders. Runs inside it share them, so a thread can resume.

    `config` and `provider` add to the top level of `config.toml` and to the provider's table.
    """

    def __init__(
        self,
        base_url: str,
        *,
        model: str = CLASSIC_MODEL,
        key: str = "dummy",
        compact_at: int | None = None,
        search: bool = False,
        websocket: bool = False,
        retries: int = 0,
        timeout: float = 60,
        config: Mapping[str, Any] | None = None,
        provider: Mapping[str, Any] | None = None,
    ) -> None:
        self._binary, self._key, self._timeout = find_codex(), key, timeout
        self._host = urlsplit(base_url).hostname or ""
        table: Json = {
            "name": "subject",
            "base_url": base_url,
            "env_key": _KEY_VARIABLE,
            "wire_api": "responses",
        }
        table |= {
            "request_max_retries": retries,
            "stream_max_retries": retries,
            "supports_websockets": websocket,
        }
        top = _QUIET | {"model": model}
        if compact_at is not None:
            top["model_auto_compact_token_limit"] = compact_at
            table["capabilities.remote_compaction"] = "v2"
        if search:
            top |= {"web_search": "live", "features.standalone_web_search": True}
            table["supports_standalone_web_search"] = True
        self._settings = top | dict(
            [*_flat(table, _PROVIDER), *_flat(provider or {}, _PROVIDER), *_flat(config or {})]
        )

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hopspec-codex-")))
            self.workspace, self.home = root / "workspace", root / "home"
            self.workspace.mkdir()
            self.home.mkdir()
            lines = (
                f"{name} = {json.dumps(value, ensure_ascii=False)}\n"
                for name, value in self._settings.items()
            )
            (self.home / "config.toml").write_text("".join(lines), encoding="utf-8")
            self._dead_proxy = stack.enter_context(socket.socket())
            self._dead_proxy.bind(("127.0.0.1", 0))  # Bound but not listening: it refuses.
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def run(self, prompt: str, *, resume: bool = False, args: Sequence[str] = ()) -> CodexRun:
        """One turn, for code with no running loop. `args` are further options of `codex exec`."""
        return asyncio.run(self.arun(prompt, resume=resume, args=args))

    async def arun(self, prompt: str, *, resume: bool = False, args: Sequence[str] = ()) -> CodexRun:
        command = [
            "exec",
            "--json",
            "--skip-git-repo-check",
            *args,
            *(["resume", "--last"] if resume else []),
        ]
        # Files, not pipes: a command that Codex left running would hold a pipe open.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            process = await asyncio.create_subprocess_exec(
                self._binary,
                *[*command, "--", prompt],
                cwd=self.workspace,
                env=self._environment(),
                stdin=asyncio.subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
            timed_out = await _finish(process, self._timeout)
            out.seek(0)
            err.seek(0)
            events = [loads(line) for line in out if line.startswith(b"{") and line.endswith(b"\n")]
            return CodexRun(await process.wait(), events, err.read().decode(errors="replace"), timed_out)

    def _environment(self) -> dict[str, str]:
        proxy = f"http://127.0.0.1:{self._dead_proxy.getsockname()[1]}"
        proxies = {"http_proxy": proxy, "https_proxy": proxy, "all_proxy": proxy, "no_proxy": self._host}
        return {
            **proxies,
            **{name.upper(): value for name, value in proxies.items()},
            "PATH": os.environ.get("PATH", os.defpath),
            "HOME": str(self.home),
            "CODEX_HOME": str(self.home),
            _KEY_VARIABLE: self._key,
        }


async def _finish(process: asyncio.subprocess.Process, timeout: float) -> bool:
    """Wait for the process, end its whole group, and say whether it ran out of time."""
    try:
        await asyncio.wait_for(process.wait(), timeout)
    except TimeoutError:
        return True
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
    return False


def _flat(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested tables as dotted keys."""
    for name, value in table.items():
        key = f"{prefix}.{name}" if prefix else name
        if isinstance(value, Mapping):
            yield from _flat(value, key)
        else:
            yield key, value
