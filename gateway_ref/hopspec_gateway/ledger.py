"""A row for each request of a known key: what happened and what it cost. No prompts, no secrets."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from decimal import Decimal

from msgspec import Struct, field
from msgspec.structs import asdict, astuple

from hopspec_gateway import log
from hopspec_gateway.config import Price
from hopspec_gateway.protocols.base import Usage
from hopspec_gateway.store import Store
from hopspec_wire.jsontext import Json, dumps, loads

COUNTS = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens")


class Row(Struct):
    key: str
    endpoint: str
    model: str
    time: float = field(default_factory=time.time)
    channel: str | None = None
    upstream_model: str | None = None
    outcome: str | None = None
    status: int | None = None
    error: str | None = None  # A code. A message could quote the prompt.
    first_byte_ms: float | None = None
    duration_ms: float | None = None
    input_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost: str | None = None
    estimated_cost: str | None = None  # What a spend limit was charged for usage that was never reported.
    attempts: list[Json] = []

    def count(self, usage: Usage) -> None:
        for name, tokens in zip(COUNTS, usage, strict=True):
            setattr(self, name, tokens)

    def elapsed_ms(self) -> float:
        return round((time.time() - self.time) * 1000, 1)


_COLUMNS = Row.__struct_fields__
_INSERT = f"INSERT INTO requests ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})"
# Added in the file, since a gateway that is draining may share it with its successor.
_CHARGE = (
    "INSERT INTO spend VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET total = exact_add(total, excluded.total)"
)


class Ledger:
    def __init__(self, store: Store, logged: bool) -> None:
        self._store = store
        self._logged = logged

    def spent(self, key: str) -> Decimal:
        found = self._store.database.execute("SELECT total FROM spend WHERE key = ?", (key,)).fetchone()
        return Decimal(found[0] if found else 0)

    def book(self, row: Row, costs: Sequence[Decimal] = (), estimates: Sequence[Decimal] = ()) -> None:
        row.duration_ms = row.elapsed_ms()
        row.cost, row.estimated_cost = _exact_sum(costs), _exact_sum(estimates)
        if charge := sum([*costs, *estimates]):
            self._store.write(_CHARGE, (row.key, str(charge)))
        self._store.write(_INSERT, (*astuple(row)[:-1], dumps(row.attempts).decode()))
        if self._logged:
            log.write("request", **asdict(row))


def cost(usage: Usage, price: Price) -> Decimal | None:
    """Exact. Cached tokens are part of the input and reasoning tokens part of the output, not extras."""
    if usage.input is None or usage.output is None:
        return None
    cached = min(usage.cached or 0, usage.input)
    written = min(usage.cache_write or 0, usage.input - cached)
    return (
        (usage.input - cached - written) * price.input
        + cached * (price.input if price.cached is None else price.cached)
        + written * (price.input if price.cache_write is None else price.cache_write)
        + usage.output * price.output
    ).scaleb(-6)


def label(text: object) -> str:
    """Someone else's text, made fit to store and to print."""
    return repr(str(text)[:200])[1:-1]


def rows(database: sqlite3.Connection) -> Iterator[Json]:
    cursor = database.execute("SELECT * FROM requests ORDER BY id")
    names = [column[0] for column in cursor.description]
    for values in cursor:
        row = dict(zip(names, values, strict=True))
        moment = datetime.fromtimestamp(row["time"], UTC).isoformat(timespec="milliseconds")
        yield row | {"time": moment, "attempts": loads(row["attempts"])}


def totals(database: sqlite3.Connection, by: list[str]) -> list[Json]:
    """Sums by any of `key`, `model` and `day` (UTC). A sum to which no row gave a figure is None."""
    columns = {"day": "date(time, 'unixepoch')", "key": "key", "model": "model"}
    groups = ", ".join(columns[name] for name in by)
    sums = ", ".join(f"sum({name})" for name in COUNTS)
    database.create_function(
        "exact_sum", 1, lambda text: text and _exact_sum([*map(Decimal, text.split(","))])
    )
    found = database.execute(
        f"SELECT {groups}, count(*), sum(input_tokens IS NULL AND outcome != 'refused'), {sums}, "
        "exact_sum(group_concat(cost)), exact_sum(group_concat(estimated_cost)) "
        f"FROM requests GROUP BY {groups} ORDER BY {groups}"
    )
    names = [*by, "requests", "unknown_usage", *COUNTS, "cost", "estimated_cost"]
    return [dict(zip(names, row, strict=True)) for row in found]


def _exact_sum(amounts: Sequence[Decimal]) -> str | None:
    return f"{sum(amounts, Decimal()).normalize():f}" if amounts else None
