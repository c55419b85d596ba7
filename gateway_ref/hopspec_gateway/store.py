"""The SQLite file that holds the ledger and the affinity records."""

import asyncio
import sqlite3
from collections.abc import Sequence
from pathlib import Path

FILE = "gateway.sqlite3"
VERSION = 1
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS requests (
    id INTEGER PRIMARY KEY, time REAL NOT NULL, key TEXT NOT NULL, endpoint TEXT NOT NULL,
    model TEXT NOT NULL, channel TEXT, upstream_model TEXT, outcome TEXT NOT NULL, status INTEGER, error TEXT,
    attempts TEXT NOT NULL, first_byte_ms REAL, duration_ms REAL NOT NULL,
    input_tokens INTEGER, cached_tokens INTEGER, cache_write_tokens INTEGER, output_tokens INTEGER,
    reasoning_tokens INTEGER, cost TEXT
);
CREATE TABLE IF NOT EXISTS spend (key TEXT PRIMARY KEY, total TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS issued (
    digest BLOB, channel TEXT, key TEXT, time REAL NOT NULL, PRIMARY KEY (digest, channel, key)
) WITHOUT ROWID;
PRAGMA user_version = {VERSION};
COMMIT;
"""


def connect(state: Path) -> sqlite3.Connection:
    """Raises ValueError for a file that this version cannot use."""
    path = state / FILE
    try:
        state.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        database = sqlite3.connect(path)
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            database.close()
            raise ValueError(
                f"{path} has format {version}, and this version reads {VERSION}: upgrade hopspec"
            )
        # A commit is then one append that outlives the process, with no wait for the disk.
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
        if version < VERSION:
            database.executescript(_SCHEMA)
    except (OSError, sqlite3.Error) as error:
        raise ValueError(f"`state_dir`: cannot use {path}: {error}") from None
    return database


class Store:
    """Writes are visible at once. Those made in one turn of the event loop share a commit."""

    def __init__(self, state: Path) -> None:
        self.database = connect(state)
        self._waiters: list[asyncio.Future[None]] | None = None

    def write(self, statement: str, values: Sequence[object]) -> None:
        if self._waiters is None:
            self._waiters = []
            asyncio.get_running_loop().call_soon(self._commit)
        self.database.execute(statement, values)

    async def committed(self) -> None:
        if self._waiters is not None:
            waiter = asyncio.get_running_loop().create_future()
            self._waiters.append(waiter)
            await waiter

    def _commit(self) -> None:
        waiters, self._waiters = [waiter for waiter in self._waiters or () if not waiter.done()], None
        try:
            self.database.commit()
        except sqlite3.Error as error:
            for waiter in waiters:
                waiter.set_exception(error)
            raise
        for waiter in waiters:
            waiter.set_result(None)

    async def close(self) -> None:
        await self.committed()
        self.database.close()
