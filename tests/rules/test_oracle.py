"""The kernels compute what the formulas say, and the same bits however they are run."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from eloledger_model.rating import rate
from eloledger_model.ratings import Ratings
from eloledger_model.settings import RATING_PER, RULES, Settings
from eloledger_model.state import ITEM, LEARNER, SKILL, Step
from tests.oracle import Oracle
from tests.rules.rows import rated, varied_rows

CHANGES = [
    Settings("classic"),
    Settings(),
    Settings("math-garden"),
    Settings(constants={"offset:add": 90, "novelty:sub": -60}),
]


def test_the_worked_example():
    example = [
        ("a", "x", True, 5_000.0, 20_000.0, 1548.858129, 1451.141871),
        ("b", "x", False, 2_000.0, 20_000.0, 1432.269259, 1518.872612),
        ("a", "y", True, 25_000.0, 20_000.0, 1539.757143, 1509.100986),
        ("b", "y", True, None, None, 1511.589054, 1429.781191),
    ]
    names = "learner_id", "item_id", "correct", "response_time_ms", "time_limit_ms"
    steps = rated([dict(zip(names, row[:5], strict=True)) for row in example], Settings("classic"))
    for step, row in zip(steps, example, strict=True):
        assert (step.learner_rating_after, step.item_difficulty_after) == pytest.approx(row[5:], abs=1e-6)
    assert [step.raw_score for step in steps] == [15, -18, 0, None]


@pytest.mark.parametrize("rating_per", RATING_PER)
@pytest.mark.parametrize("rule", RULES)
def test_each_rule_matches_the_oracle(rule, rating_per):
    rows, oracle = varied_rows(4000), Oracle(rule, rating_per=rating_per)
    for row, step in zip(rows, rated(rows, Settings(rule, rating_per=rating_per)), strict=True):
        assert step._asdict() == pytest.approx(oracle.rate(row), abs=1e-6)


def test_ratings_carry_over_changes_of_rule():
    rows, oracle = varied_rows(4000, versions=len(CHANGES)), Oracle()
    for row, step in zip(rows, rated(rows, *CHANGES), strict=True):
        oracle.change_rule(CHANGES[row["rule_version"]].rule, CHANGES[row["rule_version"]].constants)
        assert step._asdict() == pytest.approx(oracle.rate(row), abs=1e-6)


def test_learners_can_be_rated_again_from_their_rows_alone():
    ratings = Ratings(CHANGES)
    answers = ratings.answers(pa.RecordBatch.from_pylist(varied_rows(4000, versions=len(CHANGES))))
    steps = Step(*ratings.rate(answers))
    learners, skills = np.zeros(len(ratings.tables.learner), LEARNER), np.zeros(len(ratings.tables.skill), SKILL)
    items = np.zeros(len(answers), ITEM)
    items["difficulty"], items["error"] = steps.item_difficulty_before, steps.item_error_before.astype(np.float32)
    answers["item_slot"] = np.arange(len(answers))
    rate(ratings.rulebook, answers, learners, skills, items)
    assert learners.tobytes() == ratings.tables.learner.states.tobytes()
    assert skills.tobytes() == ratings.tables.skill.states.tobytes()


def test_states_are_small_and_have_no_gaps():
    assert LEARNER.itemsize + SKILL.itemsize <= 190
    assert all(state.itemsize % 8 == 0 for state in (LEARNER, SKILL, ITEM))


FINGERPRINT = """
import hashlib, numpy as np
from eloledger_model.settings import RULES, Settings
from eloledger_simulation.studies import World
from tests.rules.rows import rated, varied_rows
from tests.rules.test_oracle import CHANGES
seen = [rated(varied_rows(3000, versions=3), Settings(), *CHANGES[2:])]
for rule, skills in (("classic", 1), ("steady", 1), ("steady", 12)):
    world = World(Settings(rule), seats=4, items=80, option_count=4, skills=skills)
    room = world.classroom(world.population(0))
    seen += [room.play(np.arange(4)).items.tolist() for _ in range(40)]
fingerprint = hashlib.sha256(repr(seen).encode()).hexdigest()
"""


def test_rules_and_selection_give_the_same_bits_uncompiled():
    exec(FINGERPRINT, compiled := {})
    command, environment = [sys.executable, "-c", FINGERPRINT + "print(fingerprint)"], {"NUMBA_DISABLE_JIT": "1"}
    uncompiled = subprocess.check_output(
        command, env=os.environ | environment, cwd=Path(__file__).parents[2], text=True
    )
    assert uncompiled.strip() == compiled["fingerprint"]
