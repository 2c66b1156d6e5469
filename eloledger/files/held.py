"""Holds a whole file's rows in little memory, so that they can be checked and sorted before any is written."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eloledger.files.identity import Rows

_REPEATING = ("learner_id", "item_id", "session_id", "input_method", "selection")


def packed(rows: pa.RecordBatch) -> pa.RecordBatch:
    """The rows, with text that repeats stored once."""
    return pa.record_batch({name: _packed(name, rows[name]) for name in rows.schema.names})


def _packed(name: str, values: pa.Array) -> pa.Array:
    if name == "skill_ids":
        offsets = np.append(0, pc.list_value_length(values).fill_null(0).to_numpy().cumsum()).astype(np.int32)
        return pa.ListArray.from_arrays(offsets, values.flatten().dictionary_encode(), mask=values.is_null())
    return values.dictionary_encode() if name in _REPEATING else values


def joined(batches: list[pa.RecordBatch], release: bool = False) -> pa.RecordBatch:
    """One batch of them all. Empties the list, and frees each column's parts as soon as they are copied.

    `release` hands that memory back to the system, for when no more pieces will need it.
    """
    parts = {name: [batch[name] for batch in batches] for name in batches[0].schema.names}
    batches.clear()
    if sum(ids.nbytes for ids in parts.get("attempt_id", ())) >= 2**31:
        parts["attempt_id"] = [ids.cast(pa.large_string()) for ids in parts["attempt_id"]]
    columns = {}
    for name in list(parts):
        columns[name] = pa.concat_arrays(parts.pop(name))
        if release:
            pa.default_memory_pool().release_unused()
    return pa.record_batch(columns)


def with_skills_gathered(rows: pa.RecordBatch, later: Rows, firsts: Rows) -> pa.RecordBatch:
    """Gives each row in `firsts` the skills of the matching rows in `later` too: in the file's order, and once each."""
    skills = rows["skill_ids"]
    owners = np.arange(len(rows))
    owners[later] = firsts
    owners, flat = owners[pc.list_parent_indices(skills)], skills.flatten()
    _, kept = np.unique(owners * len(flat.dictionary) + flat.indices.to_numpy(), return_index=True)
    kept = kept[np.lexsort((kept, owners[kept]))]
    counts = np.bincount(owners[kept], minlength=len(rows))
    offsets = np.append(0, counts.cumsum()).astype(np.int32)
    gathered = pa.ListArray.from_arrays(offsets, flat.take(kept), mask=pa.array(counts == 0))
    return rows.set_column(rows.schema.get_field_index("skill_ids"), "skill_ids", gathered)
