"""The adjustments that put every rating where it would be had nobody ever answered the voided items.

They are worked out from the ledger's start, and owe nothing to earlier voids. So it does not matter how many of an
interrupted void's rows were committed: the next one finds what is still out of place.
"""

from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa

from eloledger_ledger.cut import Cut, gathered
from eloledger_ledger.rows import repeated, selected, with_columns
from eloledger_model.answers import STATES, Sides
from eloledger_model.arrays import opaque
from eloledger_model.compiled import kernel
from eloledger_model.rating import start_learner
from eloledger_model.state import Array
from eloledger_model.table import Shadow
from eloledger_replay.advance import encode_states
from eloledger_replay.counterfactual import VOID, Omission, advance_otherwise
from eloledger_replay.reading import rated_rows
from eloledger_replay.rebuild import Prepared, Rebuild


def adjustments_without(cut: Cut, item_ids: Collection[str]) -> Iterator[pa.RecordBatch]:
    """Replays at once. The adjustments are then made a batch at a time, as there may be one for every state."""
    actual, omission = Rebuild(cut.manifest.versions, keep_names=True), Omission(item_ids)
    wanted = Sides(*map(Shadow, actual.ratings.tables, STATES, strict=True))
    for prepared, _ in actual.advance_each(rated_rows(cut)):
        states = Sides(*(shadow.states for shadow in wanted))
        advance_otherwise(actual.ratings.rulebook, _without(prepared, omission.covers(prepared.rows)), states)
    return filter(len, _adjustments(actual, wanted))


def _without(prepared: Prepared, left_out: Array) -> Prepared:
    rows, kinds, answers = prepared
    kept = np.flatnonzero(~left_out)
    kinds = kinds.take(kept)
    return Prepared(rows.take(kept) if kinds.any() else rows[:0], kinds, answers.take(kept))  # Attempts need no rows.


def _adjustments(actual: Rebuild, wanted: Sides[Shadow]) -> Iterator[pa.RecordBatch]:
    _start_learners(actual.ratings.rulebook, wanted.learner.states)  # Some have answered nothing else.
    for side, now, shadow in zip(Sides._fields, actual.ratings.states, wanted, strict=True):
        part = slice(0, 0)
        for names in gathered(actual.names(side)):
            part = slice(part.stop, part.stop + len(names))
            yield _moves(side, names, now[part], shadow.states[part])


def _moves(side: str, names: pa.RecordBatch, now: Array, states: Array) -> pa.RecordBatch:
    if side != "skill":  # The answers were given, and stay in the totals. They are no practice in a skill, though.
        states["attempts"] = now["attempts"]
    moved = now.view(opaque(now.itemsize)) != states.view(opaque(now.itemsize))
    if side != "skill":  # Neither a voided item nor the state that rows without an id point to is touched.
        moved &= (now["error"] != 0) & (states["error"] != 0)
    slots = np.flatnonzero(moved)
    columns = item_columns(states[slots]) if side == "item" else {"state": encode_states(states.take(slots))}
    for name, text in (("kind", f"{side}_adjustment"), ("selection", VOID)):
        columns[name] = repeated(text, pa.string(), len(slots))
    return with_columns(selected(names, slots), columns)


def item_columns(states: Array) -> dict[str, pa.Array]:
    """How an adjustment gives these items' states."""
    return {
        "item_difficulty_after": pa.array(states["difficulty"]),
        "item_error_after": pa.array(states["error"], pa.float32()),
    }


@kernel
def _start_learners(rulebook: Array, learners: Array) -> None:
    for slot in range(len(learners)):
        start_learner(rulebook[len(rulebook) - 1], learners[slot])
