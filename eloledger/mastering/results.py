"""Mastery as it is shown: by learner and then by skill, with plain ids and a verdict."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eloledger_ledger.derived import MASTERY
from eloledger_model.mastery.practice import UNTAGGED
from eloledger_model.state import Array

MASTERED_FROM = 0.95
FEWEST_RECENT_CORRECT = 3
"""Where answers say little about a skill, a model's belief rises with practice alone. That is not enough."""

_GROUP_ROWS = 32_768


def shown(traces: pa.Table) -> Iterator[pa.Table]:
    """What a model's `mastery` gave, some rows at a time. There is always at least one table."""
    order = np.argsort(_ranks(traces["learner_id"]) << 32 | _ranks(traces["skill_id"]))
    for start in range(0, max(len(order), 1), _GROUP_ROWS):
        rows = traces.take(order[start : start + _GROUP_ROWS])
        columns = {name: rows[name].cast(MASTERY.field(name).type) for name in rows.column_names}
        columns["skill_id"] = pc.if_else(pc.equal(columns["skill_id"], UNTAGGED), None, columns["skill_id"])
        columns["mastered"] = pc.and_(
            pc.greater_equal(rows["mastery"], MASTERED_FROM),
            pc.greater_equal(rows["recent_correct"], FEWEST_RECENT_CORRECT),
        )
        yield pa.table({name: columns[name] for name in MASTERY.names if name in columns})


def _ranks(ids: pa.ChunkedArray) -> Array:
    coded = ids.combine_chunks()
    ranks: Array = pc.rank(coded.dictionary).to_numpy().astype(np.int64)[coded.indices.to_numpy()]
    return ranks
