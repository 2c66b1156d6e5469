"""What a rule reads and writes: one answer, one learner's state, their state in one skill, and one item's state.

A state of all zeros is one that nobody has met yet. Ratings, difficulties, errors and K are in Elo points.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from eloledger_model.compiled import formula
from eloledger_model.elementary import LN10

type Array = NDArray[Any]
type Record = Any
"""One element of a structured array, with its fields as attributes."""

POINTS_PER_LOGIT = 400 / LN10
LOGITS_PER_POINT = 1 / POINTS_PER_LOGIT
ORIGIN = 1500.0
"""The rating at 0 logits."""


def record(**fields: Any) -> np.dtype[Any]:
    """A structured type whose fields read as attributes, compiled or not."""
    return np.dtype((np.record, list(fields.items())))


LOWEST, TARGET, HIGHEST = 0.70, 0.75, 0.80
"""The band: the chances of success that selection aims for."""

RECENT = 10

LEARNER = record(
    rating="f8",
    error="f8",
    attempts="i8",
    recent=("u4", RECENT),  # the tags of the latest items, newest first
    # The rest is `steady`'s alone. Its forecast, in logits:
    ability="f8",
    variance="f8",  # 0 unless the previous answer was rated by `steady`
    form="f8",
    correction="f8",
    # The signs of not trying:
    doubt="f8",
    haste="f8",
    pace="f8",  # the share of the limit that a correct answer usually takes
    # The previous answer, and how things stood before it:
    previous_level="f8",
    previous_doubt="f8",
    previous_difficulty="f8",
    previous_skill_tag="u4",
    previous_option_count="i2",
    previous_selection="i1",
    previous_outcome="i1",
)
"""One learner on one scale."""

SKILL = record(attempts="i8", offset="f8", variance="f8")
"""One learner in one skill."""

ITEM = record(difficulty="f8", error="f8", attempts="i8")
"""One item. A ledger row holds its difficulty and error, before and after, so that either side can catch up alone."""

SELECTIONS = ("band", "nearest", "probe", "staircase")
"""Why the engine chose an item. An answer holds the position in this list plus one, or 0 if someone else chose."""
BAND, NEAREST, PROBE, STAIRCASE = 1, 2, 3, 4

ANSWER = record(
    response_time_ms="f8",  # NaN if unknown
    time_limit_ms="f8",  # NaN if untimed
    discrimination="f8",  # the design's `a`
    learner_slot="i4",  # where the three states are, in the arrays that come with the answer
    skill_slot="i4",
    item_slot="i4",
    item_tag="u4",  # short hashes of the item's id and of its first skill, the same in every ledger
    skill_tag="u4",
    rule_version="i4",
    option_count="i2",  # 0 if typed
    selection="i1",
    correct="?",
    hint_used="?",
    gave_up="?",
    padding="i2",
)


class Step(NamedTuple):
    """What rating one answer gave, under the names of the ledger's columns."""

    raw_score: float  # NaN if untimed
    learner_rating_before: float
    learner_rating_after: float
    item_difficulty_before: float
    item_difficulty_after: float
    k_factor_used: float
    k_factor_item: float
    p_correct: float
    learner_error_after: float
    item_error_before: float
    item_error_after: float


@formula
def single_precision(error: float) -> float:
    """Standard errors are rounded at every step, because the ledger stores them in four bytes."""
    return float(np.float32(error))
