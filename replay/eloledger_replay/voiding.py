"""The adjustments that put every rating where it would be had nobody ever answered the voided items.

They are worked out from the ledger's start, and owe nothing to earlier voids. So it does not matter how many of an
interrupted void's rows were committed: the next one finds what is still out of place.
"""

from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa

from eloledger_ledger.ahead import map_ahead
from eloledger_ledger.cut import Cut
from eloledger_ledger.rows import BATCH_ROWS, conform, repeated, with_columns
from eloledger_model.arrays import opaque
from eloledger_model.compiled import kernel
from eloledger_model.rating import start_learner
from eloledger_model.state import Array
from eloledger_replay.advance import encode_states
from eloledger_replay.counterfactual import VOID, Counterfactual
from eloledger_replay.reading import rated_rows
from eloledger_replay.rebuild import Rebuild


def adjustments_without(cut: Cut, item_ids: Collection[str]) -> Iterator[pa.RecordBatch]:
    """Replays at once. The adjustments are then made a batch at a time, as there may be one for every state."""
    actual = Rebuild(cut.manifest.versions, keep_names=True)
    wanted = Counterfactual(cut.manifest.versions, without_items=item_ids)
    for rows, _ in map_ahead(lambda rows: (rows, actual.advance(rows)), rated_rows(cut)):
        if len(remaining := wanted.remaining(rows)):
            wanted.advance(remaining)
    return filter(len, map(conform, _adjustments(actual, wanted)))


def _adjustments(actual: Rebuild, wanted: Rebuild) -> Iterator[pa.RecordBatch]:
    for side, table in actual.ratings.tables._asdict().items():
        names = actual.names(side)
        for start in range(0, len(table), BATCH_ROWS):
            part = slice(start, start + BATCH_ROWS)
            states = getattr(wanted.ratings.tables, side).get(table.keys[part])
            if side == "learner":  # Some have answered nothing else.
                _start_learners(actual.ratings.rulebook, states)
            yield _moves(side, names[part], table.states[part], states)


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
    return with_columns(names.take(slots), columns)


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
