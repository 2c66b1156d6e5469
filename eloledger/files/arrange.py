"""Settles which of a file's valid rows stay, in what order, and under which ids."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eloledger.files import held, identity
from eloledger.files.formats import ORDER, Format
from eloledger.files.held import Held
from eloledger.files.identity import Rows, Words
from eloledger.files.tables import BadRow
from eloledger_ledger.ahead import ahead
from eloledger_ledger.schema import ATTEMPT
from eloledger_model.arrays import stable_order
from eloledger_model.errors import InputError

MAX_SKIPPED = 1_000_000

type Batches = Iterator[tuple[pa.RecordBatch, list[BadRow]]]


class Skipped:
    """Collects bad rows if that is allowed, and otherwise stops at the first."""

    def __init__(self, allowed: bool) -> None:
        self._allowed = allowed
        self.rows: list[BadRow] = []

    def add(self, rows: list[BadRow]) -> None:
        if rows and not self._allowed:
            raise InputError(f"{rows[0]}. Correct it, or leave out bad rows with --skip-invalid")
        self.rows += rows
        if len(self.rows) > MAX_SKIPPED:
            raise InputError(f"more than {MAX_SKIPPED:,} rows are bad, which is too many to skip; {self.rows[0]}")


def arranged(batches: Batches, form: Format, skipped: Skipped) -> tuple[Held, Words | None, Rows | None, int]:
    """The rows; ids for them if they have none; which to rate, in order, or None for all; and how many were merged."""
    rows, hashes = _gathered(batches, skipped)
    has_ids = "attempt_id" in rows.schema.names
    numbers, times = _moments(rows, ORDER), _moments(rows, "timestamp")
    merged = conflicts = np.zeros(0, np.int64)
    if form.local_learners:
        rows.replace(_with_local_learners(rows.joined(), identity.fingerprint(hashes)))
    if form.repeats_for_skills and numbers is not None:
        gathered, merged = _merged(rows.joined())
        rows.replace(gathered)
    if has_ids:
        conflicts = _conflicts(rows, hashes, skipped)
    elif (moments := times if numbers is None else numbers) is None:
        identity.tie_to_file(hashes)
    else:
        identity.tie_to_moments(hashes, moments)
    keys = [key for key in (numbers, times) if key is not None and not form.in_order]
    order = _order(len(rows), keys, np.append(merged, conflicts))
    rows.keep(ATTEMPT.names)
    return rows, None if has_ids else hashes, order, len(merged)


def _gathered(batches: Batches, skipped: Skipped) -> tuple[Held, Words]:
    """Every good row, and a hash for each: of its identity if it has an id, or else of its content."""
    gathered, hashes = None, bytearray()  # It grows in place, where joining arrays would hold them twice.
    for rows, bad in ahead(batches):
        skipped.add(bad)
        has_ids = "attempt_id" in rows.schema.names
        piece = held.packed(rows if has_ids else rows.drop_columns("line"))
        hashes += identity.hashes_of(piece, ("learner_id", "attempt_id") if has_ids else identity.CONTENT).data
        gathered = Held(piece.schema) if gathered is None else gathered
        gathered.add(piece)
    assert gathered is not None, "even an empty file gives one batch"
    return gathered, np.frombuffer(hashes, np.uint64)


def _merged(rows: pa.RecordBatch) -> tuple[pa.RecordBatch, Rows]:
    """Gives each answer's first row all its skills, and says which rows that leaves over."""
    later, firsts, _ = identity.repeats(identity.hashes_of(rows, ("learner_id", "item_id", "correct", ORDER)))
    numbered = rows[ORDER].is_valid().to_numpy(zero_copy_only=False)[later]
    if "skill_ids" in rows.schema.names and numbered.any():
        rows = held.with_skills_gathered(rows, later[numbered], firsts[numbered])
    return rows, later[numbered]


def _moments(rows: Held, name: str) -> Rows | None:
    """The column as integers to sort by. A row without one stays with the row above it."""
    if name not in rows.schema.names or (values := rows.column(name).cast(pa.int64())).null_count == len(rows):
        return None
    moments: Rows = (pc.fill_null_backward(pc.fill_null_forward(values)) if values.null_count else values).to_numpy()
    return moments if moments.any() else None


def _order(count: int, keys: list[Rows], left_out: Rows) -> Rows | None:
    """A stable sort, by the last key first."""
    if not keys or (len(keys) == 1 and (keys[0][1:] >= keys[0][:-1]).all()):
        return np.delete(np.arange(count), left_out) if len(left_out) else None
    order: Rows = stable_order(keys[0]) if len(keys) == 1 else np.lexsort(keys)
    if len(left_out):
        order = order[~np.isin(order, left_out)]
    return order


def _with_local_learners(rows: pa.RecordBatch, fingerprint: int) -> pa.RecordBatch:
    numbers = rows["learner_id"]
    names = pc.binary_join_element_wise(f"{fingerprint:016x}", numbers.dictionary, "-")
    learners = pa.DictionaryArray.from_arrays(numbers.indices, names)
    return rows.set_column(rows.schema.get_field_index("learner_id"), "learner_id", learners)


def _conflicts(all_rows: Held, identities: Words, skipped: Skipped) -> Rows:
    """Rows that use a learner's attempt id again for another answer. Exact repeats stay, and count once."""
    later, firsts, _ = identity.repeats(identities)
    if not len(later):
        return later
    rows = all_rows.joined()
    fields = [name for name in ATTEMPT.names if name not in ("attempt_id", "skill_ids")]
    differs = identity.hashes_of(rows.take(later), fields) != identity.hashes_of(rows.take(firsts), fields)
    by_line = np.argsort(later[differs])[: MAX_SKIPPED + 1]
    clashes: Rows = later[differs][by_line]
    lines = rows["line"].to_numpy()
    found = zip(lines[clashes].tolist(), rows["attempt_id"].take(clashes), lines[firsts[differs][by_line]], strict=True)
    cause = "is this learner's id for a different answer on line {}"
    skipped.add([BadRow(line, "attempt_id", value.as_py(), cause.format(first)) for line, value, first in found])
    return clashes
