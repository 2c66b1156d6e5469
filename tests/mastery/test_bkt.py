import itertools

import numpy as np
import pyarrow as pa
import pytest
import scipy.optimize
from scipy.special import expit, logit

from eloledger_model.mastery import bkt
from eloledger_model.mastery.bkt_steps import EXAMPLE
from eloledger_model.mastery.practice import Practice
from tests.mastery.learners import attempts, bkt_answers, classroom, fitted, in_one_skill


def test_a_thin_skill_steps_through_the_designs_equations():
    table = in_one_skill([[True, False, True]])
    model, practice = fitted("bkt", table), Practice.of(table)
    assert model.tables["skills"].to_pylist() == [
        {"skill_id": "s", **EXAMPLE._asdict(), "attempts": 3, "fitted": False}
    ]
    # Right: 0.342 / 0.534 = 0.640449, and after learning 0.676404.
    # Wrong: 0.033820 / 0.260337 = 0.129909, then 0.216918.
    # Right: 0.206072 / 0.440997 = 0.467288, then 0.520559.
    assert model.predict(practice) == pytest.approx([0.534, 0.739663, 0.440997], abs=1e-6)
    [row] = model.mastery(practice).to_pylist()
    assert (row["mastery"], row["p_correct"]) == pytest.approx((0.520559, 0.3 + 0.65 * 0.520559), abs=1e-6)


@pytest.mark.parametrize(("name", "forget"), [("bkt", 0.0), ("bkt-forget", 0.08)])
def test_known_parameters_are_recovered(name, forget):
    true = {"prior": 0.2, "learn": 0.22, "guess": 0.15, "slip": 0.12, "forget": forget}
    [found] = (
        fitted(name, in_one_skill(bkt_answers(np.random.default_rng(1), 4000, 15, **true))).tables["skills"].to_pylist()
    )
    assert {name: found[name] for name in true} == pytest.approx(true, abs=0.02)


def test_em_on_the_prefix_tree_finds_the_likelihoods_peak_for_uneven_traces():
    random = np.random.default_rng(2)
    table = in_one_skill(bkt_answers(random, 3000, 12, 0.4, 0.15, 0.25, 0.1, 0.05))
    table = table.filter((np.arange(12) < random.integers(1, 13, (3000, 1))).ravel())
    model, practice = fitted("bkt-forget", table), Practice.of(table)

    def loss(point):
        skills = pa.table({"skill_id": ["s"], **dict(zip(EXAMPLE._fields, expit(point)[:, None], strict=True))})
        chances = bkt.Bkt("bkt-forget", {"skills": skills}).predict(practice)
        return -np.log(np.where(practice.correct, chances, 1 - chances)).sum()

    point = logit([model.tables["skills"][name][0].as_py() for name in EXAMPLE._fields])
    assert loss(point) - scipy.optimize.minimize(loss, point).fun < 0.3


@pytest.mark.parametrize("name", ["bkt", "bkt-forget"])
def test_a_correct_answer_never_lowers_mastery_even_where_learners_get_worse(name):
    random = np.random.default_rng(3)
    for rates in (np.linspace(0.9, 0.1, 10), np.ones(10), np.zeros(10), np.tile([0, 1], 5), *random.random((10, 10))):
        model = fitted(name, in_one_skill(random.random((50, 10)) < rates))
        [skill] = model.tables["skills"].to_pylist()
        assert skill["fitted"] and 0 < skill["guess"] < skill["guess"] + skill["slip"] < 1
        wrong, right = model.mastery(Practice.of(in_one_skill([[False], [True]])))["mastery"].to_pylist()
        assert wrong < right


def test_mastery_can_fall_again_after_thousands_of_correct_answers():
    table = in_one_skill([[True] * 5000 + [False] * 200])
    assert fitted("bkt", table[:3]).mastery(Practice.of(table))["mastery"][0].as_py() < 0.2


def test_the_way_that_skills_are_spread_changes_nothing(monkeypatch):
    whole, sizes = fitted("bkt", classroom()), []
    monkeypatch.setattr(bkt, "_STEPS_A_JOB", 100)

    def backwards(function, jobs):
        sizes.append(len(jobs))
        return list(map(function, jobs[::-1]))[::-1]

    assert fitted("bkt", classroom(), spread=backwards) == whole
    assert sizes[0] > 2


def test_an_attempt_with_two_skills_counts_in_both_and_once_in_each():
    table = attempts("ana", "i", [True, True], [["a", "b", "a"], ["b"]])
    found = fitted("bkt", table).mastery(Practice.of(table)).to_pydict()
    assert list(itertools.chain(found["skill_id"], found["attempts"])) == ["a", "b", 1, 2]
