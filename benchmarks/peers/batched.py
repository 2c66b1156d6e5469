"""The SQL peers on batches. Each rates by the cheap `classic` rule with ratings in memory, stores 17 columns, and has
synced a batch before it takes the next.

They have advantages that we lack: the repeat check is just the primary key, no result is returned, and each has its
inputs in the form that suits it before the clock starts.
"""

import math
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any, Protocol

import pyarrow as pa
import pyarrow.compute as pc
from harness import seconds

from peers import plain, postgres, sqlite, workerd

BATCH_ROWS = 8192


class Ledger(Protocol):
    def prepare(self, rows: list[tuple]) -> Any:
        """Untimed."""

    def submit(self, prepared: Any) -> None: ...

    def totals(self) -> tuple[int, float]:
        """How many rows are stored, and the sum of their learners' new ratings."""


PEERS: dict[str, Callable[[], AbstractContextManager[Ledger]]] = {
    "SQLite": sqlite.ledger,
    "PostgreSQL": postgres.ledger,
    "workerd": workerd.ledger,
}
"""Each raises `FileNotFoundError` or `ModuleNotFoundError` if what it needs is not installed."""


def tuples(batch: pa.Table) -> list[tuple]:
    """Booleans become integers, which SQLite binds much faster."""
    columns = dict(zip(batch.column_names, batch.columns, strict=True))
    columns["skill_ids"] = pc.binary_join(columns["skill_ids"], ",")
    columns |= {name: columns[name].cast(pa.int64()) for name in ("timestamp", "correct", "hint_used")}
    return list(zip(*(values.to_pylist() for values in columns.values()), strict=True))


def rate_of(peer: str, batches: Iterable[pa.Table]) -> float:
    """Attempts a second, after a first batch that warms the peer up. What it stored is checked afterwards."""
    with PEERS[peer]() as ledger:
        given = list(map(tuples, batches))
        first, *rest = map(ledger.prepare, given)
        ledger.submit(first)
        taken = seconds(lambda: list(map(ledger.submit, rest)))
        count, total = ledger.totals()
    ratings = plain.Ratings()
    expected = [result[2] for rows in given for result in ratings.rate(rows)]
    assert count == len(expected) and math.isclose(total, sum(expected)), f"{peer} stored other ratings"
    return (count - len(given[0])) / taken
