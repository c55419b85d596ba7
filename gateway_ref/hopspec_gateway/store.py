"""The SQLite file that holds the ledger and the affinity records."""

import asyncio
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

from hopspec_gateway import log
from hopspec_gateway.errors import Refusal, ledger_unavailable

FILE = "gateway.sqlite3"
VERSION = 1
PATIENCE_SECONDS = 5.0  # How long requests wait for a file that cannot be written.
_RETRY_SECONDS = 0.1
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS requests (
    id INTEGER PRIMARY KEY, time REAL NOT NULL, key TEXT NOT NULL, endpoint TEXT NOT NULL,
    model TEXT NOT NULL, channel TEXT, upstream_model TEXT, outcome TEXT NOT NULL, status INTEGER, error TEXT,
    attempts TEXT NOT NULL, first_byte_ms REAL, duration_ms REAL NOT NULL,
    input_tokens INTEGER, cached_tokens INTEGER, cache_write_tokens INTEGER, output_tokens INTEGER,
    reasoning_tokens INTEGER, cost TEXT, estimated_cost TEXT
);
CREATE TABLE IF NOT EXISTS spend (key TEXT PRIMARY KEY, total TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS issued (
    digest BLOB, channel TEXT, key TEXT, time REAL NOT NULL, PRIMARY KEY (digest, channel, key)
) WITHOUT ROWID;
PRAGMA user_version = {VERSION};
COMMIT;
"""


def connect(state: Path) -> sqlite3.Connection:
    """Raises ValueError for a file that this version cannot use, and leaves such a file as it is."""
    path = state / FILE
    try:
        state.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(mode=0o600)
        database = sqlite3.connect(path)
        try:
            _prepare(database)
        except sqlite3.Error:
            database.close()
            raise
    except (OSError, sqlite3.Error) as error:
        raise ValueError(f"`state_dir`: cannot use {path}: {error}") from None
    return database


def _prepare(database: sqlite3.Connection) -> None:
    version, tables = database.execute(
        "SELECT user_version, (SELECT count(*) FROM sqlite_master) FROM pragma_user_version"
    ).fetchone()
    if version > VERSION:
        raise sqlite3.Error(f"it has format {version}, and this version reads {VERSION}: upgrade hopspec")
    if tables and not version:
        raise sqlite3.Error("it is another program's database")
    if not tables:
        database.executescript(_SCHEMA)
    database.execute("SELECT estimated_cost, total, digest FROM requests, spend, issued LIMIT 0")


class Store:
    """The writes of one turn of the event loop share a commit.

    While the file is locked or the disk is full, they are kept and tried again. SQLite's own wait for a lock
    is not used, since it would stop every stream.
    """

    def __init__(self, state: Path) -> None:
        self.database = database = connect(state)
        try:
            # A commit is then one append that outlives the process, with no wait for the disk.
            database.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA busy_timeout = 5"
            )
        except sqlite3.Error as error:
            raise ValueError(f"`state_dir`: cannot use {state / FILE}: {error}") from None
        database.create_function("exact_add", 2, lambda one, other: str(Decimal(one) + Decimal(other)))
        self.failing_since: float | None = None
        self._pending: list[tuple[str, Sequence[object]]] = []
        self._waiters: list[asyncio.Future[bool]] = []
        self._next_commit: asyncio.Handle | None = None

    def write(self, statement: str, values: Sequence[object]) -> None:
        if not self._pending:
            self._next_commit = asyncio.get_running_loop().call_soon(self._commit)
        self._pending.append((statement, values))

    async def committed(self) -> None:
        """Wait for all writes so far. Raises Refusal once the file has been failing for too long."""
        if self._pending:
            self._waiters.append(waiter := asyncio.get_running_loop().create_future())
            if not await waiter:
                raise ledger_unavailable()

    async def close(self) -> None:
        with suppress(Refusal):
            await self.committed()
        if self._pending and self._next_commit:
            self._next_commit.cancel()
            log.write("ledger_lost", writes=len(self._pending))
        self.database.close()

    def _commit(self) -> None:
        try:
            with self.database:
                for statement, values in self._pending:
                    self.database.execute(statement, values)
        except sqlite3.Error as error:
            self._retry_after(error)
            return
        if self.failing_since:
            self.failing_since = None
            log.write("ledger_recovered")
        self._pending.clear()
        self._wake(True)

    def _retry_after(self, error: sqlite3.Error) -> None:
        self._next_commit = asyncio.get_running_loop().call_later(_RETRY_SECONDS, self._commit)
        if not self.failing_since:
            self.failing_since = time.monotonic()
            log.write("ledger_failing", cause=str(error))
        if time.monotonic() - self.failing_since >= PATIENCE_SECONDS:
            self._wake(False)

    def _wake(self, written: bool) -> None:
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(written)
        self._waiters.clear()
