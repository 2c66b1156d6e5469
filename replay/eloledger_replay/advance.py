"""Moves states through ledger rows of any kind. A commit, a shard that is catching up and replay all come here."""

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib import recfunctions

from eloledger_ledger.schema import KINDS
from eloledger_model.answers import Sides
from eloledger_model.arrays import put
from eloledger_model.compiled import kernel
from eloledger_model.errors import DamagedLedgerError
from eloledger_model.rating import rate, start_items
from eloledger_model.state import Array, Step

ATTEMPT, ERASED, ITEM_ADJUSTMENT, LEARNER_ADJUSTMENT, SKILL_ADJUSTMENT = range(len(KINDS))

_KINDS = pa.array(KINDS)
_FIELD = {name: index for index, name in enumerate(Step._fields)}


def kinds_of(rows: pa.RecordBatch) -> Array:
    """Each row's position in `KINDS`."""
    kinds = rows["kind"]
    encoded = pa.types.is_dictionary(kinds.type)
    codes = pc.index_in(kinds.dictionary if encoded else kinds, _KINDS)
    if codes.null_count or kinds.null_count:
        raise DamagedLedgerError("A row is of no known kind.")
    found: Array = codes.to_numpy().astype(np.int8)
    if not encoded:
        return found
    return np.full(len(kinds), found[0]) if len(found) == 1 else found.take(kinds.indices.to_numpy())


def advance(rulebook: Array, rows: pa.RecordBatch, kinds: Array, answers: Array, states: Sides[Array]) -> Array:
    """Rates the attempts and takes the other rows as given. Returns each `Step`, with NaN for what does not apply."""
    if not kinds.any():
        return rate(rulebook, answers, *states)
    steps = np.full((len(Step._fields), len(rows)), np.nan)
    changes = np.flatnonzero(np.diff(kinds) | np.diff(answers["rule_version"])) + 1
    for start, stop in pairwise([0, *changes, len(rows)]):
        kind, run, out = kinds[start], answers[start:stop], steps[:, start:stop]
        if kind == ATTEMPT:
            out[:] = rate(rulebook, run, *states)
        elif kind == LEARNER_ADJUSTMENT:
            _set_learners(rows[start:stop], run["learner_slot"], states.learner, out)
        elif kind == SKILL_ADJUSTMENT:
            put(states.skill, run["skill_slot"], decode_states(rows[start:stop], states.skill))
        else:
            _set_items(rulebook, rows[start:stop], run, states.item, out, counted=kind == ERASED)
    return steps


def encode_states(states: Array) -> pa.ListArray:
    """The `state` column of adjustments: every field in order, as numbers."""
    numbers = recfunctions.structured_to_unstructured(states, np.float64)
    return pa.FixedSizeListArray.from_arrays(numbers.ravel(), numbers.shape[1]).cast(pa.list_(pa.float64()))


def decode_states(rows: pa.RecordBatch, like: Array) -> Array:
    numbers = rows["state"].flatten().to_numpy(zero_copy_only=False)
    try:
        return np.array(recfunctions.unstructured_to_structured(numbers.reshape(len(rows), -1), like.dtype))
    except ValueError:
        raise DamagedLedgerError("An adjustment does not hold a whole state.") from None


def _set_learners(rows: pa.RecordBatch, slots: Array, learners: Array, steps: Array) -> None:
    given = decode_states(rows, learners)
    steps[_FIELD["learner_rating_before"]] = _exchange(learners["rating"], slots, given["rating"])
    steps[_FIELD["learner_rating_after"]], steps[_FIELD["learner_error_after"]] = given["rating"], given["error"]
    put(learners, slots, given)


def _set_items(
    rulebook: Array, rows: pa.RecordBatch, answers: Array, items: Array, steps: Array, *, counted: bool
) -> None:
    named = np.flatnonzero(rows["item_id"].is_valid())  # An erased adjustment of a learner names no item.
    slots = answers["item_slot"][named]
    started = items.take(slots)
    start_items(rulebook, answers["rule_version"][0], started)
    put(items, slots, started)
    for name in ("difficulty", "error"):
        given = rows[f"item_{name}_after"].to_numpy(zero_copy_only=False)[named].astype(np.float64)
        steps[_FIELD[f"item_{name}_before"], named] = _exchange(items[name], slots, given)
        steps[_FIELD[f"item_{name}_after"], named] = given
    np.add.at(items["attempts"], slots, counted)


@kernel
def _exchange(values: Array, slots: Array, given: Array) -> Array:
    """Sets the values one by one, and returns what each replaced."""
    replaced = np.empty(len(slots))
    for row in range(len(slots)):
        replaced[row], values[slots[row]] = values[slots[row]], given[row]
    return replaced
