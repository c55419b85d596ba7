"""The `[bridge]` table of the configuration. Each limit has its own error code."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from hopspec_gateway.config import Config, Period, Table
from hopspec_wire import tomlfile

OUT_OF_MEMORY = 3  # The exit status of a worker that has passed `check_memory_bytes`.
Count = Annotated[int, Meta(ge=1, le=1 << 48)]


class Limits(Table):
    tools: Count = 1024
    declaration_bytes: Count = 512 << 10
    history_calls: Count = 20_000
    prompt_chars: Count = 16 << 20
    reply_chars: Count = 2 << 20
    reply_calls: Count = 32
    turn_seconds: Period = 30 * 60

    check_cpu_seconds: Period = 5
    check_seconds: Period = 30
    check_memory_bytes: Count = 512 << 20
    workers: Count = 8
    workers_per_key: Count = 4
    waiting_checks_per_key: Count = 1024

    stored_calls_per_key: Count = 100_000
    open_results_per_key: Count = 10_000
    stored_seconds: Period = 30 * 24 * 3600


class _Section(Table):
    bridge: Limits


def configured(config: Config) -> Limits:
    """Raises ValueError, naming the key that is wrong."""
    return tomlfile.convert({"bridge": config.bridge}, _Section).bridge


def store_path(config: Config) -> Path:
    return config.state / "tool-calls.sqlite3"
