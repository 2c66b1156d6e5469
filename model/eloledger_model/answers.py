"""Turns Arrow rows into what the kernels read: an answer for each row, and the keys of the states that it touches.

Rows need `learner_id`, `item_id` and `correct`. Any other column may be absent, which means all null.
"""

import functools
import math
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from eloledger_model.arrays import OFFSET, fixed
from eloledger_model.blocks import empty
from eloledger_model.columns import Columns, column
from eloledger_model.compiled import kernel
from eloledger_model.keys import NO_KEYS, keys_of, within
from eloledger_model.state import ANSWER, ITEM, LEARNER, SELECTIONS, SKILL, Array
from eloledger_model.table import Table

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

NO_NAMES = Sides(NO_KEYS, NO_KEYS, NO_KEYS)

_BLANK = np.array([tuple(_DEFAULTS.get(name, 0) for name in ANSWER.names or ())], ANSWER)
_TAG_MASK = np.uint64(2**32 - 1)


def first_skills(skill_ids: pa.ListArray) -> pa.Array:
    """An item with several skills is rated under its first. One with none gives null."""
    offsets, first, count = fixed(skill_ids.buffers()[1] or b"", OFFSET), skill_ids.offset, len(skill_ids)
    if count and _one_each(offsets, first, count):
        skills = skill_ids.values
        return skills if len(skills) == count else skills.slice(offsets[first], count)
    starts = offsets[first : first + count + 1]
    return skill_ids.values.take(pa.array(starts[:-1], mask=starts[1:] == starts[:-1]))


def names_in(rows: Columns, learners: Array | None = None, items: Array | None = None) -> Sides[Array]:
    """The keys of each row's learner, first skill and item. Giving `learners` and `items` saves hashing them again."""
    skill_ids = column(rows, "skill_ids")
    return Sides(
        keys_of(rows["learner_id"]) if learners is None else learners,
        NO_KEYS if skill_ids is None else keys_of(first_skills(skill_ids)),
        keys_of(rows["item_id"]) if items is None else items,
    )


def state_keys(rows: Columns, names: Sides[Array], rating_per: str) -> Sides[Array]:
    """The keys of each row's three states."""
    on_scale = learners = names.learner
    in_skill = within(learners, names.skill) if len(names.skill) else learners
    if rating_per == "skill":
        on_scale = in_skill
    elif rating_per == "domain" and (scales := column(rows, "scale")) is not None:
        on_scale = within(learners, keys_of(scales))
    return Sides(on_scale, in_skill, names.item)


def answers_of(rows: Columns, slots: Sides[Array], names: Sides[Array] = NO_NAMES) -> Array:
    """The rows as `ANSWER` records. `slots` says where each row's states are."""
    answers = empty(len(slots.item), ANSWER)
    _point(answers, _BLANK, *slots, names.skill, names.item)
    for name in _DEFAULTS.keys() & rows.keys():
        if not (values := rows[name]).null_count:
            answers[name] = values.to_numpy(False)
        elif values.null_count < len(values):
            answers[name] = values.fill_null(_DEFAULTS[name]).to_numpy(False)
    if (untimed := column(rows, "untimed")) is not None:
        answers["time_limit_ms"][untimed.fill_null(False).to_numpy(False)] = math.nan
    if (selection := column(rows, "selection")) is not None:
        answers["selection"] = _selections().get(keys_of(selection))
    return answers


@functools.cache
def _selections() -> Table:
    codes = Table(ANSWER["selection"])
    codes.set(keys_of(pa.array(SELECTIONS)), np.arange(1, len(SELECTIONS) + 1, dtype=np.int8))
    return codes


@kernel
def _one_each(offsets: Array, first: int, count: int) -> bool:
    others = 0
    for row in range(first, first + count):
        others |= offsets[row + 1] - offsets[row] - 1
    return others == 0


@kernel
def _point(
    answers: Array, blank: Array, learners: Array, skills: Array, items: Array, skill_keys: Array, item_keys: Array
) -> None:
    for row in range(len(answers)):
        answers[row] = blank[0]
        answer = answers[row]
        answer.learner_slot, answer.skill_slot, answer.item_slot = learners[row], skills[row], items[row]
        answer.skill_tag = skill_keys[row].owner & _TAG_MASK if len(skill_keys) else np.uint64(0)
        answer.item_tag = item_keys[row].owner & _TAG_MASK if len(item_keys) else np.uint64(0)
