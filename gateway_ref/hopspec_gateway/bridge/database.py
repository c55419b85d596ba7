"""The two files of the call store: the SQLite database, and beside it the key of its digests."""

import contextlib
import fcntl
import hmac
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

VERSION = 1
_APPLICATION = int.from_bytes(b"hopB")
_SCHEMA = (
    """CREATE TABLE calls (
        call_id TEXT PRIMARY KEY,
        key TEXT NOT NULL,          -- The client key's name.
        serial INTEGER NOT NULL,    -- Counts that key's calls.
        channel TEXT NOT NULL,
        conversation BLOB NOT NULL,
        response_id TEXT NOT NULL,
        call BLOB NOT NULL,
        result BLOB,
        state TEXT NOT NULL,
        lease TEXT,                 -- The request that reserved the result.
        changed REAL NOT NULL
    ) WITHOUT ROWID""",
    "CREATE INDEX by_key ON calls (key, serial)",
    "CREATE INDEX by_response ON calls (response_id) WHERE state = 'issued'",
    "CREATE INDEX by_lease ON calls (key, lease) WHERE lease IS NOT NULL",
    "CREATE INDEX by_age ON calls (changed) WHERE lease IS NULL",
    "CREATE TABLE key_check (digest BLOB NOT NULL)",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {VERSION}",
)


class Database:
    """Raises ValueError. The key is kept apart, so that a copy of the database allows no guessing."""

    def __init__(self, path: Path) -> None:
        self._key_path = path.with_name(f"{path.name}.key")
        with contextlib.ExitStack() as stack:
            try:
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                # Closing any handle on a file drops the process's SQLite locks on it, so none is opened.
                if not path.exists():
                    path.touch(mode=0o600)
                self.sql = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
                stack.callback(self.sql.close)
                self.sql.row_factory = sqlite3.Row
                with self.transaction():
                    self._prepare(stack)
                path.chmod(0o600)
                self.sql.execute("PRAGMA journal_mode = WAL")  # Its files take the database's mode.
                self.sql.execute("PRAGMA synchronous = FULL")
                self._recover()
            except (OSError, sqlite3.Error, ValueError) as error:
                raise ValueError(f"cannot use {path} as the tool-call store: {error}") from None
            self.close = stack.pop_all().close

    def digest(self, content: bytes) -> bytes:
        return hmac.digest(self._secret, content, "sha256")

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        self.sql.execute("BEGIN IMMEDIATE")
        with self.sql:
            yield

    def _recover(self) -> None:
        """If no gateway serves from this store, whoever reserved a result is gone. None can begin meanwhile."""
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(self._key_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self.sql.execute("UPDATE calls SET state = 'unknown' WHERE lease IS NOT NULL")
            fcntl.flock(self._key_file, fcntl.LOCK_UN)

    def attend(self) -> None:
        """Count as a serving gateway until this is closed, or the process dies."""
        fcntl.flock(self._key_file, fcntl.LOCK_SH)

    def _prepare(self, stack: contextlib.ExitStack) -> None:
        new = not self.sql.execute("SELECT 1 FROM sqlite_master").fetchone()
        if not new and self._pragma("application_id") != _APPLICATION:
            raise ValueError("it is some other database")
        if not new and (version := self._pragma("user_version")) != VERSION:
            raise ValueError(f"its format is version {version}, and this hopspec reads version {VERSION}")
        self._key_file = os.open(self._key_path, os.O_RDWR | (os.O_CREAT if new else 0), 0o600)
        stack.callback(os.close, self._key_file)
        if new:
            os.fchmod(self._key_file, 0o600)
            os.pwrite(self._key_file, os.urandom(32), 0)
            os.fsync(self._key_file)
        self._secret = os.pread(self._key_file, 32, 0)
        if new:
            for statement in _SCHEMA:
                self.sql.execute(statement)
            self.sql.execute("INSERT INTO key_check VALUES (?)", (self.digest(b""),))
        if not self.sql.execute("SELECT 1 FROM key_check WHERE digest = ?", (self.digest(b""),)).fetchone():
            raise ValueError(f"{self._key_path.name} is not the key that it was written with")

    def _pragma(self, name: str) -> int:
        return int(self.sql.execute(f"PRAGMA {name}").fetchone()[0])
