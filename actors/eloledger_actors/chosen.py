"""The items that were chosen for some learners, in either of the shapes that callers want."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from eloledger_model.bank import Picks
from eloledger_model.state import SELECTIONS, Array

_SELECTIONS = (None, *SELECTIONS)


class Chosen(NamedTuple):
    picks: Picks
    item_ids: pa.Array
    limits_ms: Array
    """0 for none."""

    def batch(self, learner_ids: pa.Array) -> pa.RecordBatch:
        picks = self.picks
        return pa.record_batch(
            {
                "learner_id": learner_ids.take(picks.learner),
                "item_id": self.item_ids,
                "p_correct": picks.p_correct,
                "selection": pa.array(_SELECTIONS).take(picks.selection),
                "in_band": picks.in_band,
                "time_limit_ms": pa.array(self.limits_ms, mask=self.limits_ms == 0),
            }
        )

    def rows(self, learner_ids: Sequence[str]) -> list[tuple[Any, ...]]:
        """The same values as in `batch`, at a tenth of the cost for a few."""
        picks = self.picks
        columns = picks.learner, picks.p_correct, picks.selection, picks.in_band, self.limits_ms
        return [
            (learner_ids[learner], item_id, p_correct, _SELECTIONS[selection], in_band, limit_ms or None)
            for item_id, learner, p_correct, selection, in_band, limit_ms in zip(
                self.item_ids.to_pylist(), *(values.tolist() for values in columns), strict=True
            )
        ]
