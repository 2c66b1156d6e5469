"""The only commit point: rate a turn's rows in order, append them to a log, and sync.

A commit reads nothing but its message, so it gives the same rows wherever it is made, and however often.
"""

import functools
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from eloledger_actors.appending import Appender
from eloledger_actors.messages import Commit, Committed
from eloledger_ledger.log import as_logged
from eloledger_ledger.rows import repeated, step_columns, with_columns, wrapped
from eloledger_model.answers import Sides
from eloledger_model.arrays import copied
from eloledger_model.columns import Columns, batch_of, without_blanks
from eloledger_model.rating import rate, rate_by_parts
from eloledger_model.state import Array
from eloledger_replay.advance import advance, kinds_of

_STAMP = pa.int64()


class Begun(NamedTuple):
    """A commit's `stamped` rows, on their way to its log."""

    columns: Columns
    written: Future[pa.RecordBatch]


def make_commit(commit: Commit, log: Appender, begun: Begun | None = None) -> Committed:
    known = begun.columns if begun else stamped(commit.rows, commit.rule_version, commit.stamp)
    states = Sides(*map(copied, commit.states))
    try:
        if log.parts:
            inputs = begun.written if begun else log.queue(known)
            steps, computed = _rated_in_parts(commit, states, log, log.parts.rows)
            rows = with_columns(inputs.result(), computed)
        else:
            computed = _computed(commit, steps := _rated(commit, states))
            rows = log.finish(known | computed)
    finally:
        log.wait()
        # After the sync: a later writer that finds no frame here has fenced us by now.
        log.place.fence.check(log.store)
    return Committed(steps, states, log.size, (known | computed, rows))


def completed(commit: Commit, steps: Array) -> tuple[Columns, pa.RecordBatch]:
    """A commit's rows as the ledger holds them."""
    columns = stamped(commit.rows, commit.rule_version, commit.stamp) | _computed(commit, steps)
    return columns, batch_of(columns)


def stamped(rows: Columns, rule_version: int, stamp: int) -> Columns:
    """All the columns that are known before the rows are rated."""
    count = len(rows["item_id"])
    stamps = wrapped(np.arange(stamp, stamp + count), _STAMP)
    kinds, versions = _constants(rule_version, count)
    return {"kind": kinds, **rows, "recorded_at": stamps, "rule_version": versions}


def _rated(commit: Commit, states: Sides[Array]) -> Array:
    if "kind" not in commit.rows:
        return rate(commit.rulebook, commit.answers, *states)
    rows = batch_of(commit.rows)
    return advance(commit.rulebook, rows, kinds_of(rows), commit.answers, states)


def _rated_in_parts(commit: Commit, states: Sides[Array], log: Appender, part_rows: int) -> tuple[Array, Columns]:
    """The results of each part go to the disk while the next is being rated."""
    written = 0
    for steps in rate_by_parts(commit.rulebook, commit.answers, *states, part_rows):
        if steps.shape[1] < len(commit.answers):
            log.queue(_computed(commit, steps[:, written:]))
            written = steps.shape[1]
    computed = _computed(commit, steps)
    log.finish({name: values[written:] for name, values in computed.items()} if written else computed)
    return steps, computed


def _computed(commit: Commit, steps: Array) -> Columns:
    if "kind" not in commit.rows:
        return step_columns(steps, all_nullable=False)
    return without_blanks(step_columns(steps, all_nullable=True))


@functools.lru_cache(maxsize=256)
def _constants(rule_version: int, count: int) -> tuple[pa.Array, pa.Array]:
    kinds = as_logged({"kind": repeated("attempt", pa.string(), count)})["kind"]
    return kinds, repeated(rule_version, pa.int32(), count)
