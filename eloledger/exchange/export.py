"""`export`: a ledger's attempts as one table, in order, that any tool can read and `audit` can check by itself."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from eloledger.exchange import rules
from eloledger.exchange.arithmetic import ITEM, LEARNER, SIDES, Side, numbers
from eloledger.exchange.writers import WRITERS
from eloledger.records import Location, Progress, quiet
from eloledger.writing import outside, replacing
from eloledger_ledger.ahead import ahead
from eloledger_ledger.cut import Cut
from eloledger_ledger.rows import conform
from eloledger_ledger.schema import ROW
from eloledger_ledger.store import store_at
from eloledger_model.answers import first_skills, names_in, state_keys
from eloledger_model.columns import columns_of
from eloledger_model.compiled import kernel
from eloledger_model.errors import InputError
from eloledger_model.state import Array, record
from eloledger_model.table import Table
from eloledger_replay.advance import ATTEMPT, ERASED, ITEM_ADJUSTMENT, LEARNER_ADJUSTMENT, kinds_of
from eloledger_replay.reading import on_cut

MINIMAL = (
    *("attempt_id", "learner_id", "item_id", "skill_ids", "timestamp", "response_time_ms", "time_limit_ms", "correct"),
    *("raw_score", LEARNER.before, LEARNER.after, ITEM.before, ITEM.after, LEARNER.k),
    *("input_method", "hint_used", "sequence_index_in_session"),
)
"""The least that makes a history auditable."""

_MORE = (
    "session_id",
    "gave_up",
    "option_count",
    "selection",
    ITEM.k,
    "p_correct",
    "scale",
    "discrimination",
    "untimed",
)
_ADDED = {
    "recorded_at": pa.timestamp("ns", "UTC"),
    "rule": pa.string(),
    "rating_scope": pa.string(),
    "learner_adjusted_from": pa.float64(),
    "item_adjusted_from": pa.float64(),
}
SCHEMA = pa.schema([*map(ROW.field, (*MINIMAL, *_MORE)), *_ADDED.items()])

_SUFFIXES = {
    "parquet": "parquet",
    "pq": "parquet",
    "csv": "csv",
    "sql": "sql",
    "db": "sqlite",
    "sqlite": "sqlite",
    "sqlite3": "sqlite",
}
_TRACK = record(value="f8", answered="?", adjusted="?")


@dataclass(frozen=True)
class Exported:
    file: str
    format: str
    attempts: int
    bytes: int
    head: str


def export(path: Location, file: Location, *, format: str | None = None, progress: Progress = quiet) -> Exported:
    """Writes every attempt. `format` is parquet, csv, sqlite or sql (for D1), or else follows the file's name."""
    target = outside(file, path)
    form = format or _SUFFIXES.get(target.suffix.lower()[1:])
    if form is None:
        raise InputError(f"{target} says no format. End it in .parquet, .csv, .sqlite or .sql, or use --format.")
    if form not in WRITERS:
        raise InputError(f"format is {form!r}, but must be one of {', '.join(WRITERS)}.")
    return on_cut(store_at(path), lambda cut: _write(cut, target, form, progress))


def _write(cut: Cut, target: Path, form: str, progress: Progress) -> Exported:
    written = 0

    def counted() -> Iterator[pa.RecordBatch]:
        nonlocal written
        for rows in _attempts(cut, progress):
            written += len(rows)
            yield rows

    with replacing(target) as draft:
        WRITERS[form](SCHEMA, counted(), draft)
    return Exported(str(target), form, written, target.stat().st_size, cut.manifest.head)


def _attempts(cut: Cut, progress: Progress) -> Iterator[pa.RecordBatch]:
    versions, total = cut.manifest.versions, len(cut)
    rating_per, spellings = versions[0].rating_per, pa.array(map(rules.spelled, versions))
    tracks = {side: Table(_TRACK) for side in SIDES}
    for rows in ahead(cut.batches()):
        kinds, columns = kinds_of(rows), columns_of(rows)
        keys = state_keys(columns, names_in(columns), rating_per)
        columns["recorded_at"] = rows["recorded_at"].cast(_ADDED["recorded_at"])
        columns["rule"] = spellings.take(rows["rule_version"])
        if rating_per != "learner":
            columns["rating_scope"] = rows["scale"] if rating_per == "domain" else first_skills(rows["skill_ids"])
        for side, owners in ((LEARNER, keys.learner), (ITEM, keys.item)):
            columns[f"{side.name}_adjusted_from"] = _adjusted_from(
                rows, kinds, side, tracks[side].place_rows(owners), tracks[side]
            )
        attempts = conform(pa.record_batch(columns), SCHEMA)
        if len(attempts := attempts.filter(kinds == ATTEMPT) if kinds.any() else attempts):
            yield attempts
        progress(len(rows), total)


def _adjusted_from(rows: pa.RecordBatch, kinds: Array, side: Side, slots: Array, track: Table) -> pa.Array:
    """Where an erased attempt or an adjustment came between two attempts, the value that the first of them left."""
    moves = kinds == (LEARNER_ADJUSTMENT if side == LEARNER else ERASED)
    # Before an item's first attempt, an adjustment only gives it its start.
    sets = (kinds == ITEM_ADJUSTMENT) & (side == ITEM)
    before, after = np.array(numbers(rows, side.before)), np.array(numbers(rows, side.after))
    return pa.array(_follow(track.states, slots, kinds == ATTEMPT, moves, sets, before, after), from_pandas=True)


@kernel
def _follow(
    states: Array, slots: Array, attempts: Array, moves: Array, sets: Array, before: Array, after: Array
) -> Array:
    left = np.full(len(slots), np.nan)
    for row in range(len(slots)):
        state = states[slots[row]]
        if attempts[row]:
            if state.adjusted:
                left[row] = state.value if state.answered else before[row]
            state.value, state.answered, state.adjusted = after[row], True, False
        elif moves[row] or (sets[row] and state.answered):
            state.adjusted = True
    return left
