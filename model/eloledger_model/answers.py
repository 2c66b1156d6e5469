"""Turns Arrow rows into what the kernels read: an answer for each row, and the keys of the states that it touches.

Rows need `learner_id`, `item_id` and `correct`. Any other column may be absent, which means all null.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from eloledger_model.arrays import BYTE, OFFSET, fixed
from eloledger_model.blocks import empty
from eloledger_model.coding import distinct_ids
from eloledger_model.columns import Columns, column
from eloledger_model.compiled import formula, kernel
from eloledger_model.keys import NO_KEYS, keys_of, within
from eloledger_model.state import ANSWER, ITEM, LEARNER, SELECTIONS, SKILL, Array
from eloledger_model.table import Distinct, Table, distinct


class Sides[T](NamedTuple):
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

_NOBODY = Distinct(NO_KEYS, np.zeros(0, OFFSET))
_NO_NAMES = Sides(_NOBODY, _NOBODY, _NOBODY)
_BLANKS = {name: fixed(np.array([value], ANSWER[name]).tobytes(), ANSWER[name]) for name, value in _DEFAULTS.items()}
_TAG_MASK = np.uint64(2**32 - 1)


def first_skills(skill_ids: pa.ListArray) -> pa.Array:
    """An item with several skills is rated under its first. One with none gives null."""
    offsets, first, count = fixed(skill_ids.buffers()[1] or b"", OFFSET), skill_ids.offset, len(skill_ids)
    if count and _one_each(offsets, first, count):
        skills = skill_ids.values
        return skills if len(skills) == count else skills.slice(offsets[first], count)
    starts = offsets[first : first + count + 1]
    return skill_ids.values.take(pa.array(starts[:-1], mask=starts[1:] == starts[:-1]))


def names_in(rows: Columns, learners: Distinct | None = None, items: Distinct | None = None) -> Sides[Distinct]:
    """The keys of the rows' learners, first skills and items. Giving `learners` and `items` saves hashing them."""
    skill_ids = column(rows, "skill_ids")
    return Sides(
        learners or distinct_ids(rows["learner_id"]),
        _NOBODY if skill_ids is None else distinct_ids(first_skills(skill_ids)),
        items or distinct_ids(rows["item_id"]),
    )


def state_keys(rows: Columns, names: Sides[Distinct], rating_per: str) -> Sides[Distinct]:
    """The keys of the rows' three states."""
    on_scale = learners = names.learner
    in_skill = _within(learners, names.skill) if len(names.skill.keys) else learners
    if rating_per == "skill":
        on_scale = in_skill
    elif rating_per == "domain" and (scales := column(rows, "scale")) is not None:
        on_scale = _within(learners, distinct_ids(scales))
    return Sides(on_scale, in_skill, names.item)


def _within(learners: Distinct, parts: Distinct) -> Distinct:
    if len(parts.keys) == 1:
        return Distinct(within(learners.keys, parts.keys), learners.slots)
    return distinct(within(learners.by_row(), parts.by_row()))


def answers_of(rows: Columns, slots: Sides[Array], names: Sides[Distinct] = _NO_NAMES) -> Array:
    """The rows as `ANSWER` records. `slots` says where each row's states are."""
    answers = empty(len(slots.item), ANSWER)
    _fill(answers, *slots, *names.skill, *names.item, *(_values(rows, name) for name in _DEFAULTS))
    if (untimed := column(rows, "untimed")) is not None:
        answers["time_limit_ms"][untimed.fill_null(False).to_numpy(False)] = math.nan
    if (selection := column(rows, "selection")) is not None:
        answers["selection"] = _selections().get(keys_of(selection))
    return answers


def _values(rows: Columns, name: str) -> Array:
    """A value for each row, or one for them all. Read-only, or numba would compile `_fill` for each mixture."""
    if (given := column(rows, name)) is None:
        return _BLANKS[name]
    given = given.fill_null(_DEFAULTS[name]) if given.null_count else given
    values = _unpacked(given) if type(given) is pa.BooleanArray else given.to_numpy()
    values = values.astype(_BLANKS[name].dtype, copy=False)
    values.setflags(write=False)
    return values


def _unpacked(truths: pa.BooleanArray) -> Array:
    """`to_numpy` would take the bits one by one."""
    first, bits = truths.offset, np.frombuffer(truths.buffers()[1], BYTE)
    return np.unpackbits(bits[first // 8 :], count=first % 8 + len(truths), bitorder="little")[first % 8 :].view(bool)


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


@formula
def _at(values: Array, row: int) -> Any:
    return values[np.uint64(min(row, len(values) - 1))]


@formula
def _tag(keys: Array, codes: Array, row: int) -> Any:
    return keys[np.uint64(codes[row])].owner & _TAG_MASK if len(keys) else np.uint64(0)


@kernel
def _fill(
    answers: Array,
    learners: Array,
    skills: Array,
    items: Array,
    skill_keys: Array,
    skill_codes: Array,
    item_keys: Array,
    item_codes: Array,
    response_time_ms: Array,
    time_limit_ms: Array,
    discrimination: Array,
    rule_version: Array,
    option_count: Array,
    correct: Array,
    hint_used: Array,
    gave_up: Array,
) -> None:
    for row in range(len(answers)):
        answer = answers[row]
        answer.learner_slot, answer.skill_slot, answer.item_slot = learners[row], skills[row], items[row]
        answer.skill_tag, answer.item_tag = _tag(skill_keys, skill_codes, row), _tag(item_keys, item_codes, row)
        answer.response_time_ms, answer.time_limit_ms = _at(response_time_ms, row), _at(time_limit_ms, row)
        answer.discrimination, answer.rule_version = _at(discrimination, row), _at(rule_version, row)
        answer.option_count, answer.selection, answer.padding = _at(option_count, row), 0, 0
        answer.correct, answer.hint_used, answer.gave_up = _at(correct, row), _at(hint_used, row), _at(gave_up, row)
