"""SQLite from Python, with WAL, `synchronous = FULL`, `WITHOUT ROWID`, a 256 MB cache and `executemany`."""

import operator
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from harness import scratch

from peers import plain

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


class Ledger:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection, self._ratings = connection, plain.Ratings()
        connection.executescript(_SCHEMA)

    def prepare(self, rows: list[tuple]) -> list[tuple]:
        return rows

    def submit(self, rows: list[tuple]) -> None:
        with self._connection:
            self._connection.executemany(_INSERT, map(operator.add, rows, self._ratings.rate(rows), strict=True))

    def totals(self) -> tuple[int, float]:
        return self._connection.execute(plain.TOTALS).fetchone()


@contextmanager
def ledger() -> Iterator[Ledger]:
    with scratch() as file, closing(sqlite3.connect(file)) as connection:
        yield Ledger(connection)
