"""The batched SQL ledger: SQLite from Python, with ratings in memory, and a sync before each batch is done.

It has WAL, `WITHOUT ROWID`, a 256 MB cache and `executemany`. Its repeat check is just the primary key, it rates by
the cheap `classic` rule, and its rows are already Python tuples when the clock starts.
"""

import sqlite3
from collections import defaultdict
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from peers.plain import classic

_SCHEMA = """
PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -262144;
CREATE TABLE attempts (
    attempt_id TEXT, learner_id TEXT, item_id TEXT, correct INTEGER, skill_ids TEXT, timestamp INTEGER,
    response_time_ms REAL, time_limit_ms REAL, input_method TEXT, hint_used INTEGER, sequence_index_in_session INTEGER,
    raw_score REAL, learner_rating_before REAL, learner_rating_after REAL, item_difficulty_before REAL,
    item_difficulty_after REAL, k_factor_used REAL, PRIMARY KEY (attempt_id, learner_id)
) WITHOUT ROWID;
"""
_INSERT = f"INSERT INTO attempts VALUES ({', '.join('?' * 17)})"


def tuples(batch: pa.Table) -> list[tuple]:
    """Booleans become integers, which sqlite3 binds much faster."""
    columns = dict(zip(batch.column_names, batch.columns, strict=True))
    columns["skill_ids"] = pc.binary_join(columns["skill_ids"], ",")
    columns |= {name: columns[name].cast(pa.int64()) for name in ("timestamp", "correct", "hint_used")}
    return list(zip(*(values.to_pylist() for values in columns.values()), strict=True))


class Ledger:
    def __init__(self, file: Path) -> None:
        self.connection = sqlite3.connect(file)
        self.connection.executescript(_SCHEMA)
        self._learners, self._items = (defaultdict(lambda: [1500.0, 0]) for _ in range(2))

    def submit(self, rows: list[tuple]) -> None:
        learners, items = self._learners, self._items
        with self.connection:
            rated = (row + classic(learners[row[1]], items[row[2]], row[3], row[6], row[7]) for row in rows)
            self.connection.executemany(_INSERT, rated)
