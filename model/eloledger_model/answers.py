"""Turns Arrow rows into what the kernels read: an answer for each row, and the keys of the states that it touches.

Rows need `learner_id`, `item_id` and `correct`. Any other column may be absent, which means all null.
"""

import math
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eloledger_model.keys import keys_of, tags_of, within
from eloledger_model.state import ANSWER, ITEM, LEARNER, SELECTIONS, SKILL, Array

T = TypeVar("T")


class Sides(NamedTuple, Generic[T]):
    """One of something for each of the three kinds of state."""

    learner: T
    skill: T
    item: T


STATES = Sides(LEARNER, SKILL, ITEM)

_DEFAULTS = {
    "response_time_ms": math.nan,
    "time_limit_ms": math.nan,
    "discrimination": 1.0,
    "rule_version": 0,
    "option_count": 0,
    "correct": False,
    "hint_used": False,
    "gave_up": False,
}

RULE_INPUTS = ("learner_id", "item_id", "skill_ids", "scale", "untimed", "selection", *_DEFAULTS)
"""Every column that can bear on a rating."""


def column(rows: pa.RecordBatch, name: str) -> pa.Array | None:
    """The column, unless it is absent or all null."""
    index = rows.schema.get_field_index(name)
    if index < 0:
        return None
    values = rows.column(index)
    return values if values.null_count < len(values) else None


def first_skills(skill_ids: pa.ListArray) -> pa.Array:
    """An item with several skills is rated under its first. One with none gives null."""
    starts = skill_ids.offsets.to_numpy()
    lengths = starts[1:] - starts[:-1]
    if (lengths == 1).all():
        return skill_ids.values.slice(starts[0], len(lengths))
    return skill_ids.values.take(pa.array(starts[:-1], mask=lengths == 0))


def state_keys(
    rows: pa.RecordBatch, rating_per: str, learners: Array | None = None, items: Array | None = None
) -> Sides[Array]:
    """The keys of each row's three states. Giving `learners` and `items` saves hashing their ids again."""
    learners = keys_of(rows["learner_id"]) if learners is None else learners
    items = keys_of(rows["item_id"]) if items is None else items
    skill_ids, scales = column(rows, "skill_ids"), column(rows, "scale")
    in_skill = learners if skill_ids is None else within(learners, keys_of(first_skills(skill_ids)))
    on_scale = learners
    if rating_per == "skill":
        on_scale = in_skill
    elif rating_per == "domain" and scales is not None:
        on_scale = within(learners, keys_of(scales))
    return Sides(on_scale, in_skill, items)


def answers_of(rows: pa.RecordBatch, slots: Sides[Array], item_keys: Array) -> Array:
    """The rows as `ANSWER` records. `slots` says where each row's states are, and `item_keys` is by item slot."""
    answers = np.zeros(len(rows), ANSWER)
    answers["learner_slot"], answers["skill_slot"], answers["item_slot"] = slots
    answers["item_tag"] = tags_of(item_keys.take(slots.item))
    for name, default in _DEFAULTS.items():
        if (values := column(rows, name)) is not None:
            answers[name] = (values.fill_null(default) if values.null_count else values).to_numpy(zero_copy_only=False)
        elif default:
            answers[name] = default
    if (untimed := column(rows, "untimed")) is not None:
        answers["time_limit_ms"][untimed.fill_null(False).to_numpy(zero_copy_only=False)] = math.nan
    if (skill_ids := column(rows, "skill_ids")) is not None:
        answers["skill_tag"] = tags_of(keys_of(first_skills(skill_ids)))
    if (selection := column(rows, "selection")) is not None:
        answers["selection"] = pc.index_in(selection, pa.array(SELECTIONS)).fill_null(-1).to_numpy() + 1
    return answers
