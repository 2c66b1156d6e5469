"""The only commit point: rate a turn's rows in order, append them to a log, and sync.

A commit reads nothing but its message, so it gives the same rows wherever it is made, and however often.
"""

import functools
from concurrent.futures import Executor

import numpy as np
import pyarrow as pa

from eloledger_actors.messages import Commit, Committed, Place
from eloledger_ledger.chain import entry_name
from eloledger_ledger.log import Frame, as_logged, frame
from eloledger_ledger.rows import repeated, step_columns, with_columns, wrapped
from eloledger_ledger.store import Store
from eloledger_model.answers import Sides
from eloledger_model.arrays import copied
from eloledger_model.columns import Columns, batch_of, columns_of
from eloledger_model.errors import DamagedLedgerError
from eloledger_model.rating import rate
from eloledger_model.state import Array
from eloledger_replay.advance import advance, kinds_of

_STAMP = pa.int64()


def make_commit(store: Store, commit: Commit, place: Place, beside: Executor | None = None) -> Committed:
    """With a thread `beside` it, the columns that are known already go to the disk while the rows are being rated."""
    if not place.offset and not store.exists(entry_name(place.fence.epoch)):
        raise DamagedLedgerError(f"{store} was moved or deleted while it was open.")
    known, states = _stamped(commit), Sides(*map(copied, commit.states))
    try:
        early = beside and beside.submit(_append, store, place, known, continued=True)
        steps = _rated(commit, states)
        computed = _computed(commit, steps)
        if early:
            last, first = frame(place.log, batch_of(computed)), early.result()
            store.append(place.log, place.offset + len(first.data), last.data)
            size, rows = len(first.data) + len(last.data), with_columns(first.rows, columns_of(last.rows))
        else:
            data, rows = _append(store, place, known | computed)
            size = len(data)
    finally:
        place.fence.check(store)  # After the sync: a later writer that finds no frame here has fenced us by now.
    return Committed(steps, states, size, (known | computed, rows))


def completed(commit: Commit, steps: Array) -> tuple[Columns, pa.RecordBatch]:
    """A commit's rows as the ledger holds them."""
    columns = _stamped(commit) | _computed(commit, steps)
    return columns, batch_of(columns)


def _append(store: Store, place: Place, columns: Columns, *, continued: bool = False) -> Frame:
    made = frame(place.log, batch_of(columns), continued=continued)
    store.append(place.log, place.offset, made.data, place.spent_log)
    return made


def _rated(commit: Commit, states: Sides[Array]) -> Array:
    if "kind" not in commit.rows:
        return rate(commit.rulebook, commit.answers, *states)
    rows = batch_of(commit.rows)
    return advance(commit.rulebook, rows, kinds_of(rows), commit.answers, states)


def _stamped(commit: Commit) -> Columns:
    count = len(commit.answers)
    stamps = wrapped(np.arange(commit.stamp, commit.stamp + count), _STAMP)
    kinds, versions = _constants(commit.rule_version, count)
    return {"kind": kinds, **commit.rows, "recorded_at": stamps, "rule_version": versions}


def _computed(commit: Commit, steps: Array) -> Columns:
    return step_columns(steps, all_nullable="kind" in commit.rows)


@functools.lru_cache(maxsize=256)
def _constants(rule_version: int, count: int) -> tuple[pa.Array, pa.Array]:
    kinds = as_logged({"kind": repeated("attempt", pa.string(), count)})["kind"]
    return kinds, repeated(rule_version, pa.int32(), count)
