"""What is left of a learner's rows once they are erased: how each moved its item, and nothing about who answered."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eloledger_ledger.chain import Entry
from eloledger_ledger.manifest import Manifest
from eloledger_ledger.rows import conform
from eloledger_ledger.segments import row_groups
from eloledger_model.columns import columns_of

_KEPT = (
    *("recorded_at", "rule_version", "item_id", "skill_ids", "option_count"),
    *("item_difficulty_before", "item_difficulty_after", "item_error_before", "item_error_after"),
)


@dataclass(frozen=True)
class Receipt:
    """Links a ledger's head before an erasure to its head after."""

    learner_key: str
    rows: int
    old_head: str
    new_head: str
    erased_at: int

    @classmethod
    def of(cls, erasure: Entry, manifest: Manifest) -> Receipt:
        body = erasure.body
        return cls(body["learner"], body["rows"], body["old_head"], manifest.heads[erasure.number], body["time"])


def anonymized(learner_id: str, segment: memoryview) -> tuple[int, list[pa.RecordBatch]]:
    """How many of a segment's rows are the learner's and, if any are, all its rows as they are to be."""
    names = row_groups(segment, ["learner_id"])
    count = sum(pc.equal(rows[0], learner_id).true_count for rows in names)
    return count, [_without(learner_id, rows) for rows in row_groups(segment)] if count else []


def _without(learner_id: str, rows: pa.RecordBatch) -> pa.RecordBatch:
    theirs = pc.equal(rows["learner_id"], learner_id).fill_null(False)
    if not theirs.true_count:
        return rows
    others = pa.array(np.arange(len(rows)), mask=theirs.to_numpy(zero_copy_only=False))
    columns = {name: values if name in _KEPT else values.take(others) for name, values in columns_of(rows).items()}
    columns["kind"] = pc.if_else(theirs, "erased", rows["kind"])
    return conform(pa.record_batch(columns))
