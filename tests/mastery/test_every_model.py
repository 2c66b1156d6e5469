"""What all the models promise alike."""

import functools
import importlib.util

import numpy as np
import pyarrow as pa
import pytest

from eloledger_model.mastery import MODELS
from eloledger_model.mastery.practice import Practice
from tests.mastery.learners import attempts, classroom, fitted

AWKWARD = {
    "one row": attempts("a", "i", [True], [["a (10^n)"]]),
    "only correct": attempts(np.arange(20)[:, None], np.arange(5), True, ["[x"] * 100, np.arange(100)),
    "only wrong": attempts(np.arange(20)[:, None], np.arange(5), False, [[]] * 100, np.zeros(100)),
    "no skills or times": attempts("a", "i", np.arange(450) % 3 > 0),
}


@pytest.fixture(params=MODELS)
def name(request):
    if request.param == "dkt" and not importlib.util.find_spec("torch"):
        pytest.skip("PyTorch is not installed")
    return request.param


@functools.cache
def on_classroom(name):
    return fitted(name, classroom())


def assert_sound(model, table):
    practice = Practice.of(table)
    chances, mastery = model.predict(practice), model.mastery(practice)
    assert len(chances) == len(table) and ((chances > 0) & (chances < 1)).all()
    assert ((mastery["mastery"].to_numpy() >= 0) & (mastery["mastery"].to_numpy() <= 1)).all()
    for each in (mastery, *model.tables.values()):
        assert all(
            np.isfinite(column.drop_null()).all() for column in each.columns if pa.types.is_floating(column.type)
        )


@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_data_gives_numbers(name, case):
    model = fitted(name, AWKWARD[case])
    assert_sound(model, AWKWARD[case])
    assert_sound(model, classroom())
    assert_sound(on_classroom(name), AWKWARD[case])


def test_no_prediction_sees_its_own_answer_or_a_later_one(name):
    table, model = classroom(seed=1), on_classroom(name)
    correct = table["correct"].to_numpy()
    chances = model.predict(Practice.of(table))
    for row in (0, 77, 400):
        changed = table.set_column(3, "correct", pa.array(correct ^ (np.arange(len(table)) >= row)))
        others = model.predict(Practice.of(changed))
        assert others[: row + 1].tolist() == chances[: row + 1].tolist()
        assert name == "afm" or others.tolist() != chances.tolist()


def test_a_learners_predictions_owe_nothing_to_other_learners(name):
    table, model = classroom(seed=1), on_classroom(name)
    theirs = table["learner_id"].to_numpy() == "3"
    alone = model.predict(Practice.of(table.filter(theirs)))
    assert alone == pytest.approx(model.predict(Practice.of(table))[theirs], abs=1e-5)


@pytest.mark.parametrize("length", [1, 7, 199, 200, 201])
def test_mastery_foretells_the_next_prediction(name, length):
    table = attempts("a", "1", np.arange(length + 1) % 3 > 0, ["add"] * (length + 1), np.zeros(length + 1))
    model = on_classroom(name)
    [foretold] = model.mastery(Practice.of(table[:length]))["p_correct"].to_pylist()
    # IRT's is at the learner's mean ability, where a prediction averages over what the ability may be.
    assert foretold == pytest.approx(model.predict(Practice.of(table))[-1], abs=0.05 if "irt" in name else 1e-5)
