"""Exactly once: decides which of a turn's attempts are new, and answers the others with their first result."""

import functools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eloledger_ledger.rows import concat, conform, repeated
from eloledger_ledger.schema import ATTEMPT, FILLABLE, STEP
from eloledger_model.arrays import joined
from eloledger_model.columns import Columns, batch_of
from eloledger_model.keys import attempt_keys, keys_of
from eloledger_model.state import Array
from eloledger_model.table import distinct, first_rows

RESULT = pa.schema([*ATTEMPT, *STEP, ("recorded_at", pa.int64()), ("status", pa.string()), ("reason", pa.string())])

_CONTENT = ATTEMPT.names[2:]
_STATUSES = pa.array(["applied", "duplicate", "rejected"])
_APPLIED, _DUPLICATE, _REJECTED = range(3)
_REASONS = pa.array(
    [
        None,
        "this learner's data has been erased",
        "this item has been voided",
        *(f"conflict: this learner's attempt_id is already recorded with another {name}" for name in _CONTENT),
    ]
)
_ERASED, _VOIDED, _FIRST_CONFLICT = 1, 2, 3


class Verdicts:
    def __init__(self, attempts: Array, stored: pa.RecordBatch | None, erased: Array, voided: Array) -> None:
        """`stored` holds every earlier row that any of the attempts repeats.

        Those marked `erased` are refused, and so are those marked `voided` unless they repeat a stored row.
        """
        self._stored, self._erased = stored, erased
        self._earlier = earlier = len(stored) if stored else 0
        if stored:
            known = attempt_keys(keys_of(stored["learner_id"]), stored["attempt_id"])
            attempts = joined([known, attempts])
        identities, slots = distinct(attempts)
        self._refused = refused = erased
        if np.count_nonzero(voided):
            self._refused = refused = erased | (voided & (slots[earlier:] >= earlier))
            attempts = attempts.copy()
            attempts[earlier:][refused] = 0  # What is refused takes no identity from a later row of the same batch.
            identities, slots = distinct(attempts)
        self._identity = slots[earlier:]
        self.all_new = len(identities) == len(attempts) and not np.count_nonzero(refused)
        firsts = np.arange(len(erased)) if self.all_new else first_rows(slots)[earlier:] - earlier
        self.new: Array = firsts if self.all_new else firsts[~refused[firsts]]
        """The positions of the attempts to commit."""

    def stamps(self, first: int) -> Array:
        """For each attempt its stamp, or 0 if it is not new."""
        if self.all_new:
            return self.new + first
        stamps = np.zeros(len(self._identity), np.int64)
        stamps[self.new] = np.arange(first, first + len(self.new))
        return stamps

    def results(self, given: pa.RecordBatch, committed: Columns) -> pa.RecordBatch:
        """A row for each attempt given."""
        if self.all_new:
            blanks = _applied(len(given))
            return pa.RecordBatch.from_arrays(list(map(committed.get, blanks, blanks.values())), schema=RESULT)
        sources = concat([conform(rows) for rows in (self._stored, batch_of(committed), given) if rows])
        own_rows = np.arange(len(sources) - len(given), len(sources))
        source_of = np.arange(self._earlier + len(given))
        source_of[self._identity[self.new]] = self._earlier + np.arange(len(self.new))
        source = np.where(self._refused, own_rows, source_of[self._identity])
        statuses = np.full(len(given), _DUPLICATE)
        statuses[self.new] = _APPLIED
        reasons = np.select([self._erased, self._refused], [_ERASED, _VOIDED])
        repeats = np.flatnonzero((statuses == _DUPLICATE) & ~self._refused)
        reasons[repeats] = _conflicts(sources.take(own_rows[repeats]), sources.take(source[repeats]))
        statuses[reasons != 0] = _REJECTED
        results = sources.take(np.where(reasons != 0, own_rows, source))
        return conform(results, RESULT, status=_STATUSES.take(statuses), reason=_REASONS.take(reasons))


@functools.lru_cache(maxsize=256)
def _applied(count: int) -> Columns:
    """The results of so many new attempts, with null for all that differs between them."""
    return {it.name: repeated("applied" if it.name == "status" else None, it.type, count) for it in RESULT}


def _conflicts(retries: pa.RecordBatch, originals: pa.RecordBatch) -> Array:
    """For each retry, the reason that names the first field in which it differs from its original, or 0."""
    reasons = np.zeros(len(retries), np.int64)
    filled = originals["filled"].fill_null(0).to_numpy()
    for reason, name in reversed(list(enumerate(_CONTENT, _FIRST_CONFLICT))):
        same = same_values(retries[name], originals[name])
        if name in FILLABLE:  # What the catalog filled in may be left out again.
            left_out = retries[name].is_null().to_numpy(zero_copy_only=False)
            same |= left_out & (filled >> FILLABLE.index(name) & 1 == 1)
        reasons[~same] = reason
    return reasons


def same_values(left: pa.Array, right: pa.Array) -> Array:
    """Row by row. Null equals null."""
    if pa.types.is_list(left.type):
        same_lengths = same_values(pc.list_value_length(left), pc.list_value_length(right))
        both: Array = same_lengths & same_values(pc.binary_join(left, "\0"), pc.binary_join(right, "\0"))
        return both
    return np.array(pc.coalesce(pc.equal(left, right), pc.and_(left.is_null(), right.is_null())))
