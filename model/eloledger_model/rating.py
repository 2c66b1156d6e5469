"""Rates answers one by one, in order. The live path, a shard that is catching up and replay all run this code."""

from collections.abc import Iterator

import numpy as np

from eloledger_model import classic, steady
from eloledger_model.blocks import empty
from eloledger_model.compiled import formula, kernel
from eloledger_model.machine import ROWS_AHEAD, prefetch
from eloledger_model.score import raw_score
from eloledger_model.settings import STEADY
from eloledger_model.state import POINTS_PER_LOGIT, RECENT, Array, Record, Step, single_precision

_STEP_FIELDS, _FLOAT = len(Step._fields), np.dtype(np.float64)


@formula
def start_learner(constants: Record, learner: Record) -> None:
    if learner.error == 0:
        learner.rating = constants.start_rating
        learner.error = single_precision(POINTS_PER_LOGIT)


@formula
def start_item(constants: Record, item: Record) -> None:
    if item.error == 0:
        item.difficulty = constants.start_difficulty
        item.error = single_precision(constants.item_error if constants.rule == STEADY else POINTS_PER_LOGIT)


@formula
def step(constants: Record, answer: Record, learner: Record, skill: Record, item: Record) -> Step:
    start_learner(constants, learner)
    start_item(constants, item)
    rating, difficulty, item_error = learner.rating, item.difficulty, item.error
    if constants.rule == STEADY:
        k_learner, k_item, p_correct = steady.update(constants, answer, learner, skill, item)
    else:
        k_learner, k_item, p_correct = classic.update(constants, answer, learner, item)
    for age in range(RECENT - 1, 0, -1):
        learner.recent[age] = learner.recent[age - 1]
    learner.recent[0] = answer.item_tag
    learner.attempts += 1
    skill.attempts += 1
    item.attempts += 1
    return Step(
        raw_score=raw_score(answer),
        learner_rating_before=rating,
        learner_rating_after=learner.rating,
        item_difficulty_before=difficulty,
        item_difficulty_after=item.difficulty,
        k_factor_used=k_learner,
        k_factor_item=k_item,
        p_correct=p_correct,
        learner_error_after=learner.error,
        item_error_before=item_error,
        item_error_after=item.error,
    )


def rate(rulebook: Array, answers: Array, learners: Array, skills: Array, items: Array) -> Array:
    """Moves the states in place. Returns a row for each field of `Step`, with a column for each answer."""
    steps = _room_for_steps(len(answers))
    _rate(rulebook, answers, learners, skills, items, steps, 0)
    return steps[:, : len(answers)]


def rate_by_parts(
    rulebook: Array, answers: Array, learners: Array, skills: Array, items: Array, part_rows: int
) -> Iterator[Array]:
    """`rate`, giving the steps so far after every so many answers, and at the end."""
    steps = _room_for_steps(len(answers))
    for start in range(0, len(answers), part_rows):
        so_far = answers[: start + part_rows]
        _rate(rulebook, so_far, learners, skills, items, steps, start)
        yield steps[:, : len(so_far)]


def _room_for_steps(count: int) -> Array:
    """The padding keeps the rows out of each other's cache sets when the batch size is a power of two."""
    return empty(_STEP_FIELDS * (count + 8), _FLOAT).reshape(_STEP_FIELDS, -1)


@kernel
def _rate(
    rulebook: Array, answers: Array, learners: Array, skills: Array, items: Array, steps: Array, start: int
) -> None:
    for row in range(max(start, 0), len(answers)):
        answer, coming = answers[row], answers[min(row + ROWS_AHEAD, len(answers) - 1)]
        prefetch(learners, coming.learner_slot)
        prefetch(skills, coming.skill_slot)
        prefetch(items, coming.item_slot)
        learner, skill, item = learners[answer.learner_slot], skills[answer.skill_slot], items[answer.item_slot]
        result = step(rulebook[answer.rule_version], answer, learner, skill, item)
        for field in range(_STEP_FIELDS):
            steps[field, row] = result[field]


@kernel
def start_items(rulebook: Array, rule_version: int, items: Array) -> None:
    """Gives the items that nobody has met the state that their first attempt would find."""
    for slot in range(len(items)):
        start_item(rulebook[rule_version], items[slot])
