"""Rates a ledger's answers again as if something had been otherwise. The items that were served stay as they were."""

from collections.abc import Collection
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eloledger_model.answers import Sides
from eloledger_model.compiled import kernel
from eloledger_model.rating import start_item
from eloledger_model.state import Array, Step, single_precision
from eloledger_replay.advance import ERASED, advance
from eloledger_replay.rebuild import Prepared, Rebuild

VOID = "void"
"""The `selection` of the adjustments that a void made."""

_ITEM_STEP = ("item_difficulty_before", "item_difficulty_after", "item_error_before", "item_error_after")


class Omission(NamedTuple):
    """Which rows to leave out. A void's adjustments hold only for the real history: leave out its item instead."""

    item_ids: Collection[str] = ()
    learner_ids: Collection[str] = ()
    keep_voids: bool = False

    def covers(self, rows: pa.RecordBatch) -> Array:
        covered = np.zeros(len(rows), np.bool_)
        for name, ids in (("item_id", self.item_ids), ("learner_id", self.learner_ids)):
            if ids:
                covered |= among(rows[name], pa.array(list(ids), pa.string()))
        if not self.keep_voids:  # A caller may send any `selection` with an attempt.
            covered |= among(rows["selection"], pa.array([VOID])) & ~among(rows["kind"], pa.array(["attempt"]))
        return covered


class Counterfactual(Rebuild):
    def _move(self, prepared: Prepared) -> Array:
        return advance_otherwise(self.ratings.rulebook, prepared, self.ratings.states)


def advance_otherwise(rulebook: Array, prepared: Prepared, states: Sides[Array]) -> Array:
    """`advance`, in another history. A stored state that was itself a result would bring the real one back in.

    So an erased answer, which cannot be rated again, moves its item by as much as it did.
    """
    rows, kinds, answers = prepared
    if not (erased := kinds == ERASED).any():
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
