"""Rates a ledger's answers again as if something had been otherwise. The items that were served stay as they were."""

from collections.abc import Collection, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eloledger_model.compiled import kernel
from eloledger_model.rating import start_item
from eloledger_model.settings import Settings
from eloledger_model.state import Array, Step, single_precision
from eloledger_replay.advance import ERASED, advance
from eloledger_replay.rebuild import Rebuild

VOID = "void"
"""The `selection` of the adjustments that a void made."""

_ITEM_STEP = ("item_difficulty_before", "item_difficulty_after", "item_error_before", "item_error_after")


class Counterfactual(Rebuild):
    """A stored state that was itself a result would bring the real history back in.

    So an erased answer, which cannot be rated again, moves its item by as much as it did. And a void's adjustments
    are left out unless `keep_voids`: leave out the voided items instead.
    """

    def __init__(
        self,
        versions: Sequence[Settings],
        *,
        without_items: Collection[str] = (),
        without_learners: Collection[str] = (),
        keep_voids: bool = False,
        keep_names: bool = False,
    ) -> None:
        super().__init__(versions, keep_names=keep_names)
        left_out = {"item_id": without_items, "learner_id": without_learners}
        self._left_out = {name: pa.array(list(ids), pa.string()) for name, ids in left_out.items() if ids}
        self._keep_voids = keep_voids

    def remaining(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        """The rows to advance through."""
        dropped = np.zeros(len(rows), np.bool_)
        for name, ids in self._left_out.items():
            dropped |= among(rows[name], ids)
        if not self._keep_voids:  # A caller may send any `selection` with an attempt.
            dropped |= among(rows["selection"], pa.array([VOID])) & ~among(rows["kind"], pa.array(["attempt"]))
        return rows.filter(~dropped) if dropped.any() else rows

    def _move(self, rows: pa.RecordBatch, kinds: Array, answers: Array) -> Array:
        rulebook, states, erased = self.ratings.rulebook, self.ratings.states, kinds == ERASED
        if not erased.any():
            return advance(rulebook, rows, kinds, answers, states)
        steps = np.full((len(Step._fields), len(rows)), np.nan)
        stored = np.column_stack([rows[name].to_numpy(zero_copy_only=False) for name in _ITEM_STEP])
        for start, stop in pairwise([0, *np.flatnonzero(np.diff(erased)) + 1, len(rows)]):
            run = slice(start, stop)
            if erased[start]:
                _move_as_stored(rulebook, answers[run], stored[run], states.item)
            else:
                steps[:, run] = advance(rulebook, rows[run], kinds[run], answers[run], states)
        return steps


def among(values: pa.Array, wanted: pa.Array) -> Array:
    """For text, plain or dictionary-encoded. A null is not among them."""
    if pa.types.is_dictionary(values.type):
        known = np.append(among(values.dictionary, wanted), False)
        if not known.any():
            return np.zeros(len(values), np.bool_)
        found: Array = known.take((values.indices.fill_null(-1) if values.null_count else values.indices).to_numpy())
        return found
    matches = pc.equal(values, wanted[0]).fill_null(False) if len(wanted) == 1 else pc.is_in(values, wanted)
    return np.asarray(matches.to_numpy(zero_copy_only=False))


@kernel
def _move_as_stored(rulebook: Array, answers: Array, stored: Array, items: Array) -> None:
    """An item that stands where it really stood ends where it really ended, bit for bit."""
    for row in range(len(answers)):
        difficulty_before, difficulty_after, error_before, error_after = stored[row]
        if not np.isnan(difficulty_after):  # An erased adjustment of a learner moved no item.
            item = items[answers[row].item_slot]
            start_item(rulebook[answers[row].rule_version], item)
            item.difficulty = difficulty_after + (item.difficulty - difficulty_before)
            item.error = single_precision(min(error_after * (item.error / error_before), max(item.error, error_after)))
            item.attempts += 1
