"""Exactly once: decides which of a turn's attempts are new, and answers the others with their first result."""

import functools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eloledger_ledger.rows import concat, conform, repeated, selected
from eloledger_ledger.schema import ATTEMPT, FILLABLE, ROW, STEP
from eloledger_model.arrays import joined
from eloledger_model.columns import Columns, batch_of, columns_of
from eloledger_model.keys import attempt_keys, keys_of
from eloledger_model.state import Array
from eloledger_model.table import distinct, first_rows

RESULT = pa.schema([*ATTEMPT, *STEP, ("recorded_at", pa.int64()), ("status", pa.string()), ("reason", pa.string())])

_ORIGINAL = pa.schema([*ATTEMPT, *STEP, ROW.field("recorded_at"), ROW.field("filled")])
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
            columns = [committed.get(name, blank) for name, blank in _applied(len(given)).items()]
            return pa.RecordBatch.from_arrays(columns, schema=RESULT)
        originals, statuses = self._originals(committed), np.full(len(given), _DUPLICATE)
        statuses[self.new] = _APPLIED
        conflicts = _conflicts(columns_of(given), columns_of(originals)) * (statuses == _DUPLICATE)
        reasons = np.select([self._erased, self._refused], [_ERASED, _VOIDED], conflicts)
        if (rejected := reasons != 0).any():
            statuses[rejected] = _REJECTED
            both = concat([originals, conform(given, _ORIGINAL)])
            originals = both.take(np.arange(len(given)) + len(given) * rejected)
        return conform(originals, RESULT, status=_STATUSES.take(statuses), reason=_REASONS.take(reasons))

    def _originals(self, committed: Columns) -> pa.RecordBatch:
        """The ledger's row for each attempt, or nulls for one that is refused."""
        parts = [conform(rows, _ORIGINAL) for rows in (self._stored, batch_of(committed)) if rows]
        rows = concat(parts or [pa.RecordBatch.from_pylist([], _ORIGINAL)])
        row_of = np.arange(self._earlier + len(self._identity))
        row_of[self._identity[self.new]] = self._earlier + np.arange(len(self.new))
        wanted = row_of[self._identity]
        return rows.take(pa.array(wanted, mask=self._refused)) if self._refused.any() else selected(rows, wanted)


@functools.lru_cache(maxsize=256)
def _applied(count: int) -> Columns:
    """The results of so many new attempts, with null for all that differs between them."""
    return {it.name: repeated("applied" if it.name == "status" else None, it.type, count) for it in RESULT}


def _conflicts(retries: Columns, originals: Columns) -> Array:
    """For each retry, the reason that names the first field in which it differs from its original, or 0."""
    filled = originals["filled"].fill_null(0).to_numpy()
    reasons = np.zeros(len(filled), np.int64)
    for reason, name in reversed(list(enumerate(_CONTENT, _FIRST_CONFLICT))):
        original = originals[name]
        retry = retries[name] if name in retries else repeated(None, original.type, len(original))
        if not retry.equals(original):
            same = same_values(retry, original)
            if name in FILLABLE:  # What the catalog filled in may be left out again.
                same |= retry.is_null().to_numpy(zero_copy_only=False) & (filled >> FILLABLE.index(name) & 1 == 1)
            reasons[~same] = reason
    return reasons


def same_values(left: pa.Array, right: pa.Array) -> Array:
    """Row by row. Null equals null."""
    if pa.types.is_list(left.type):
        same_lengths = same_values(pc.list_value_length(left), pc.list_value_length(right))
        both: Array = same_lengths & same_values(pc.binary_join(left, "\0"), pc.binary_join(right, "\0"))
        return both
    return np.array(pc.coalesce(pc.equal(left, right), pc.and_(left.is_null(), right.is_null())))
