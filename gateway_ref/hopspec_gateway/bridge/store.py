"""Which calls were issued, and what became of their results. A result goes to the model once.

    issued --reserve--> reserved --the model was asked--> consumed
       ^                  |   |
       +--it was not------+   +--nobody knows--> unknown --an operator--> issued or consumed

A row has a lease while it is reserved or unknown, and such a row is never pruned.
"""

import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

from hopspec_gateway.bridge.database import Database
from hopspec_gateway.bridge.errors import NotHere, conflict
from hopspec_gateway.bridge.history import History, Pair
from hopspec_gateway.bridge.identity import Scope
from hopspec_gateway.bridge.limits import Limits
from hopspec_gateway.errors import Refusal
from hopspec_wire.jsontext import dumps

Outcome = Literal["issued", "consumed", "unknown"]
_GRACE = 60  # Seconds past a turn's limit, for its gateway to record the outcome.


class Unknown(NamedTuple):
    call_id: str
    key: str
    channel: str
    response_id: str
    since: float


class Store:
    """Every method is one transaction, and blocks. Use a store from one thread at a time."""

    def __init__(
        self, path: Path, limits: Limits, *, serving: bool = True, clock: Callable[[], float] = time.time
    ) -> None:
        self._db, self._limits, self._clock = Database(path), limits, clock
        self._sql, self.close = self._db.sql, self._db.close
        self._unwritten: list[tuple[Outcome, str, str]] = []  # Each with its key and lease.
        if serving:
            self._db.attend()

    def reserve(self, scope: Scope, history: History, lease: str) -> int:
        """Claim the history's new results, all of them or none, and count them. Raises Refusal."""
        if self._unwritten:
            self._write_outcomes()
        with self._db.transaction():
            self._expire_leases()
            fresh = self._fresh(scope, history)
            if history.pairs and not fresh and not history.ends_in_message:
                raise conflict(
                    "tool_result_replayed", "input", "the model has had these results; add a message to go on"
                )
            self._check_room(scope.key, len(fresh))
            now = self._clock()
            self._sql.executemany(
                "UPDATE calls SET state = 'reserved', result = ?, lease = ?, changed = ? WHERE call_id = ?",
                [(self._result(pair), lease, now, pair.call_id) for pair, _ in fresh],
            )
            for response_id in {response_id for _, response_id in fresh}:
                query = "SELECT call_id FROM calls WHERE response_id = ? AND state = 'issued'"
                if left := self._sql.execute(query, (response_id,)).fetchone():
                    raise Refusal(
                        422, "missing_tool_result", f"call {left[0]} and its result are missing", "input"
                    )
            return len(fresh)

    def settle(self, scope: Scope, lease: str, outcome: Outcome) -> None:
        """If the disk is full or the database locked, the outcome is written before the next reservation."""
        self._unwritten.append((outcome, scope.key, lease))
        self._write_outcomes()

    def commit(self, scope: Scope, lease: str, response_id: str, calls: dict[str, bytes]) -> None:
        """Consume the lease's results, and issue the calls that the model answered with."""
        with self._db.transaction():
            self._move("consumed", "key = ? AND lease = ?", scope.key, lease)
            now, conversation = self._clock(), self._conversation(scope)
            last = (
                self._sql.execute("SELECT max(serial) FROM calls WHERE key = ?", (scope.key,)).fetchone()[0]
                or 0
            )
            self._sql.executemany(
                "INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?, ?, NULL, 'issued', NULL, ?)",
                [
                    (
                        call_id,
                        scope.key,
                        serial,
                        scope.channel,
                        conversation,
                        response_id,
                        self._db.digest(call),
                        now,
                    )
                    for serial, (call_id, call) in enumerate(calls.items(), last + 1)
                ],
            )
            self._prune(scope.key, last + len(calls))

    def unknown(self) -> list[Unknown]:
        with self._db.transaction():
            self._expire_leases()
            query = "SELECT call_id, key, channel, response_id, changed FROM calls WHERE lease IS NOT NULL"
            return [
                Unknown(*row) for row in self._sql.execute(f"{query} AND state = 'unknown' ORDER BY changed")
            ]

    def resolve(self, call_id: str, outcome: Outcome) -> int:
        """Settle an unknown result and those sent with it. Returns how many there were."""
        with self._db.transaction():
            self._expire_leases()
            together = "(key, lease) = (SELECT key, lease FROM calls WHERE call_id = ? AND state = 'unknown')"
            return self._move(outcome, together, call_id)

    def _write_outcomes(self) -> None:
        with self._db.transaction():
            for outcome, key, lease in self._unwritten:
                self._move(outcome, "key = ? AND lease = ?", key, lease)
        self._unwritten.clear()

    def _fresh(self, scope: Scope, history: History) -> list[tuple[Pair, str]]:
        """The pairs whose results are new, each with the response that issued its call."""
        query = "SELECT * FROM calls WHERE call_id IN (SELECT value FROM json_each(?))"
        rows = {
            row["call_id"]: row for row in self._sql.execute(query, (dumps(list(history.pairs)).decode(),))
        }
        fresh, answered, conversation = [], False, self._conversation(scope)
        for pair in reversed(history.pairs.values()):
            row = rows.get(pair.call_id)
            past = answered or pair.before_message
            if row is None:
                # Pruned, or another provider's. That is history, but never something to answer.
                if not past:
                    raise _not_issued(pair)
                continue
            # A fork of a conversation brings along what its parent has finished with.
            forked = past and row["state"] == "consumed"
            if row["key"] != scope.key or (row["conversation"] != conversation and not forked):
                raise _not_issued(pair)
            self._check_pair(pair, row)
            if row["state"] == "consumed":
                answered = True
            elif row["channel"] != scope.channel:
                raise NotHere(
                    409, "unknown_tool_call", pair.param, f"call {pair.call_id} is another channel's"
                )
            else:
                fresh.append((pair, row["response_id"]))
        return fresh

    def _check_pair(self, pair: Pair, row: sqlite3.Row) -> None:
        if row["call"] != self._db.digest(pair.call):
            raise _not_issued(pair)
        if row["result"] not in (None, self._result(pair)):
            code, problem = "tool_result_conflict", "already has a different result"
        elif row["state"] == "reserved":
            code, problem = "pending_tool_result", "has its result with the model now"
        elif row["state"] == "unknown":
            code = "unknown_tool_outcome"
            problem = "may have reached the model with its result; ask the gateway's operator to resolve it"
        else:
            return
        raise conflict(code, pair.param, f"call {pair.call_id} {problem}")

    def _check_room(self, key: str, wanted: int) -> None:
        held = self._sql.execute("SELECT count(*) FROM calls WHERE key = ? AND lease IS NOT NULL", (key,))
        if wanted and held.fetchone()[0] + wanted > self._limits.open_results_per_key:
            raise Refusal(503, "tool_state_full", "too many of this key's results have an unknown outcome")

    def _move(self, outcome: Outcome, where: str, *values: object) -> int:
        cleared = {"issued": ", lease = NULL, result = NULL", "consumed": ", lease = NULL", "unknown": ""}
        change = f"UPDATE calls SET state = ?, changed = ?{cleared[outcome]} WHERE {where}"
        return self._sql.execute(change, (outcome, self._clock(), *values)).rowcount

    def _expire_leases(self) -> None:
        """For a gateway that died while another one kept the store open."""
        oldest = self._clock() - self._limits.turn_seconds - _GRACE
        self._move("unknown", "lease IS NOT NULL AND state = 'reserved' AND changed < ?", oldest)

    def _prune(self, key: str, newest: int) -> None:
        """A key pushes out only its own rows."""
        delete = "DELETE FROM calls WHERE lease IS NULL AND"
        self._sql.execute(
            f"{delete} key = ? AND serial <= ?", (key, newest - self._limits.stored_calls_per_key)
        )
        self._sql.execute(f"{delete} changed < ?", (self._clock() - self._limits.stored_seconds,))

    def _conversation(self, scope: Scope) -> bytes:
        return self._db.digest(dumps(scope.conversation))

    def _result(self, pair: Pair) -> bytes:
        return self._db.digest(pair.result or b"")


def _not_issued(pair: Pair) -> Refusal:
    """One answer for every cause, so that it tells nothing of other keys' calls."""
    message = f"call {pair.call_id} was not issued, as it is given here, to this key and conversation"
    return conflict("unknown_tool_call", pair.param, message)
