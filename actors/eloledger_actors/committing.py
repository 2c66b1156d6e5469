"""The only commit point: rate a turn's rows in order, append them to a log, and sync.

A commit reads nothing but its message, so it gives the same frame wherever it is made, and however often.
"""

import numpy as np
import pyarrow as pa

from eloledger_actors.messages import Commit, Committed, Place
from eloledger_ledger.chain import entry_name
from eloledger_ledger.log import frame
from eloledger_ledger.rows import repeated, step_columns, with_columns, wrapped
from eloledger_ledger.store import Store
from eloledger_model.answers import Sides, answers_of
from eloledger_model.arrays import copied
from eloledger_model.errors import DamagedLedgerError
from eloledger_model.state import Array
from eloledger_replay.advance import advance, kinds_of


def make_commit(store: Store, commit: Commit, place: Place) -> Committed:
    rows = commit.given.rows
    states = Sides(*map(copied, commit.states))
    answers = answers_of(rows, commit.slots, commit.item_keys)
    kinds = kinds_of(rows) if "kind" in rows.schema.names else np.zeros(len(rows), np.int8)
    steps = advance(copied(commit.rulebook), rows, kinds, answers, states)
    written = completed(commit, steps)
    if place.slot == 0 and not store.exists(entry_name(place.fence.epoch)):
        raise DamagedLedgerError(f"{store} was moved or deleted while it was open.")
    try:
        store.append(place.log, place.slot, frame(written))
    finally:
        place.fence.check(store)  # After the sync: a later writer that finds no frame here has fenced us by now.
    return Committed(steps, states, written)


def completed(commit: Commit, steps: Array) -> pa.RecordBatch:
    """A commit's rows as the ledger holds them."""
    rows = commit.given.rows
    count, adjustments = len(rows), "kind" in rows.schema.names
    return with_columns(
        rows,
        {
            **step_columns(steps, all_nullable=adjustments),
            "recorded_at": wrapped(np.arange(commit.stamp, commit.stamp + count), pa.int64()),
            "kind": rows["kind"] if adjustments else repeated("attempt", pa.string(), count),
            "rule_version": repeated(commit.rule_version, pa.int32(), count),
        },
    )
