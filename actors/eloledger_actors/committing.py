"""The only commit point: rate a turn's rows in order, append them to a log, and sync.

A commit reads nothing but its message, so it gives the same frame wherever it is made, and however often.
"""

import numpy as np
import pyarrow as pa

from eloledger_actors.messages import Commit, Committed, Place
from eloledger_ledger.chain import entry_name
from eloledger_ledger.log import frame, held_in
from eloledger_ledger.rows import repeated, step_columns, wrapped
from eloledger_ledger.store import Store
from eloledger_model.answers import Sides
from eloledger_model.arrays import copied
from eloledger_model.columns import Columns, batch_of
from eloledger_model.errors import DamagedLedgerError
from eloledger_model.rating import rate
from eloledger_model.state import Array
from eloledger_replay.advance import advance, kinds_of

_TEXT, _STAMP, _VERSION = pa.string(), pa.int64(), pa.int32()


def make_commit(store: Store, commit: Commit, place: Place) -> Committed:
    states = Sides(*map(copied, commit.states))
    if "kind" in commit.rows:
        rows = batch_of(commit.rows)
        steps = advance(commit.rulebook, rows, kinds_of(rows), commit.answers, states)
    else:
        steps = rate(commit.rulebook, commit.answers, *states)
    columns, rows = completed(commit, steps)
    data = frame(rows)
    if not place.offset and not store.exists(entry_name(place.fence.epoch)):
        raise DamagedLedgerError(f"{store} was moved or deleted while it was open.")
    try:
        store.append(place.log, place.offset, data)
    finally:
        place.fence.check(store)  # After the sync: a later writer that finds no frame here has fenced us by now.
    return Committed(steps, states, len(data), (columns, held_in(data, rows)))


def completed(commit: Commit, steps: Array) -> tuple[Columns, pa.RecordBatch]:
    """A commit's rows as the ledger holds them."""
    count, adjustments = len(commit.answers), "kind" in commit.rows
    columns = commit.rows | step_columns(steps, all_nullable=adjustments)
    columns["recorded_at"] = wrapped(np.arange(commit.stamp, commit.stamp + count), _STAMP)
    columns["rule_version"] = repeated(commit.rule_version, _VERSION, count)
    if not adjustments:
        columns["kind"] = repeated("attempt", _TEXT, count)
    return columns, batch_of(columns)
