"""The design that owners replace: workers read, modify and write shared SQLite rows, with nothing to keep them apart.

The races are real. Each worker has its own connection, and a seeded scheduler picks whose next step runs. Beside each
value the database keeps which attempt wrote it, so the lost updates are known without looking at any number.
"""

import math
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from eloledger_model.answers import STATES, Sides, answers_of, names_in
from eloledger_model.columns import columns_of
from eloledger_model.rating import rate
from eloledger_model.settings import Settings, rulebook
from eloledger_model.state import POINTS_PER_LOGIT, Array, Step

_VALUES = {"learner": "rating", "item": "difficulty"}
_GIVEN = ("attempt_id", "learner_id", "item_id", "response_time_ms", "time_limit_ms", "correct")
_COMPUTED = Step._fields[: Step._fields.index("k_factor_used") + 1]
_TABLES = f"""
CREATE TABLE learners (id TEXT PRIMARY KEY, rating REAL, attempts INTEGER, written_by INTEGER);
CREATE TABLE items (id TEXT PRIMARY KEY, difficulty REAL, attempts INTEGER, written_by INTEGER);
CREATE TABLE attempts (
    attempt_id TEXT, learner_id TEXT, item_id TEXT, skill_ids TEXT, timestamp INTEGER, response_time_ms REAL,
    time_limit_ms REAL, correct INTEGER, {", ".join(f"{name} REAL" for name in _COMPUTED)},
    input_method TEXT, hint_used INTEGER, sequence_index_in_session INTEGER
);
"""
_INSERT = (
    f"INSERT INTO attempts (timestamp, {', '.join(_GIVEN + _COMPUTED)}) VALUES (?{', ?' * len(_GIVEN + _COMPUTED)})"
)
_FIRST_MS = 1_767_225_600_000


@dataclass(frozen=True)
class Raced:
    lost: set[tuple[str, str, str]]
    """The side ("learner" or "item"), learner id and attempt id of each change that the final values lack."""
    stale_writes: int
    """Writes that replaced a value other than the one that they had read."""
    ratings: dict[str, float]
    difficulties: dict[str, float]


def race(file: Path, attempts: pa.Table, workers: int = 8, seed: int = 0, settings: Settings | None = None) -> Raced:
    """Rates the attempts into a new database, under `classic` or `math-garden`. One worker loses nothing."""
    random = np.random.default_rng(seed)
    with ExitStack() as stack:
        connections = [stack.enter_context(closing(sqlite3.connect(file))) for _ in range(workers)]
        connections[0].executescript(f"PRAGMA journal_mode = WAL; {_TABLES}")
        game = _Game(attempts, settings or Settings("classic"))
        busy = [game.work(connection) for connection in connections]
        while busy:
            if next(busy[turn := random.integers(len(busy))], None) is None:
                del busy[turn]
        return game.outcome(connections[0])


class _Game:
    def __init__(self, attempts: pa.Table, settings: Settings) -> None:
        [rows] = attempts.combine_chunks().to_batches()
        slots = np.zeros(len(rows), np.int32)
        self._answers = answers_of(columns := columns_of(rows), Sides(slots, slots, slots), names_in(columns))
        self._rows: list[dict[str, Any]] = rows.to_pylist()
        self._waiting, self._settings, self._rulebook = iter(range(len(rows))), settings, rulebook([settings])
        self._read_from: dict[tuple[str, int], int | None] = {}
        self._changes: set[tuple[str, int]] = set()
        self._stale_writes = self._written = 0

    def work(self, connection: sqlite3.Connection) -> Iterator[bool]:
        """Yields wherever a request handler would await the database."""
        connection.execute("PRAGMA synchronous = OFF")
        for number in self._waiting:
            states = Sides(*(np.zeros(1, kind) for kind in STATES))
            for side in _VALUES:
                self._read_from[side, number] = self._read(connection, side, number, getattr(states, side))
                yield True
            steps = rate(self._rulebook, self._answers[number : number + 1], *states)
            with connection:
                self._write(connection, number, states, dict(zip(Step._fields, steps[:, 0].tolist(), strict=True)))
            yield True

    def outcome(self, connection: sqlite3.Connection) -> Raced:
        lost, values = set(self._changes), []
        for side, value in _VALUES.items():
            final = connection.execute(f"SELECT id, {value}, written_by FROM {side}s").fetchall()
            values.append({owner: number for owner, number, _ in final})
            for _, _, writer in final:
                while writer is not None:
                    lost.discard((side, writer))
                    writer = self._read_from[side, writer]
        named = {(side, self._rows[number]["learner_id"], self._rows[number]["attempt_id"]) for side, number in lost}
        return Raced(named, self._stale_writes, *values)

    def _read(self, connection: sqlite3.Connection, side: str, number: int, state: Array) -> int | None:
        """Fills in the state, and returns the attempt that wrote it."""
        value = _VALUES[side]
        query = f"SELECT {value}, attempts, written_by FROM {side}s WHERE id = ?"
        found = connection.execute(query, [self._rows[number][f"{side}_id"]]).fetchall()
        state[value], state["attempts"], writer = (
            found[0] if found else (self._settings.constants[f"start_{value}"], 0, None)
        )
        state["error"] = POINTS_PER_LOGIT
        return None if writer is None else int(writer)

    def _write(self, connection: sqlite3.Connection, number: int, states: Sides[Array], step: dict[str, float]) -> None:
        row, self._written = self._rows[number], self._written + 1
        for side, value in _VALUES.items():
            state = getattr(states, side)
            self._stale_writes += self._read(connection, side, number, state.copy()) != self._read_from[side, number]
            after, attempts = step[f"{side}_{value}_after"], int(state["attempts"][0])
            connection.execute(
                f"REPLACE INTO {side}s VALUES (?, ?, ?, ?)", [row[f"{side}_id"], after, attempts, number]
            )
            if after != step[f"{side}_{value}_before"]:
                self._changes.add((side, number))
        computed = [None if math.isnan(step[name]) else step[name] for name in _COMPUTED]
        connection.execute(_INSERT, [_FIRST_MS + self._written, *map(row.get, _GIVEN), *computed])
