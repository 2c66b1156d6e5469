import numpy as np
import pytest

from eloledger_model.mastery.practice import Practice
from tests.mastery.learners import attempts, fitted

TRUE = {"ceiling_after_wrong": 0.8, "ceiling_after_right": 0.95, "bias": 1.0, "right": 1.5, "wrong": -0.8}


def reviews(learners=6000, steps=10):
    random = np.random.default_rng(11)
    lags = np.exp(random.uniform(np.log(0.02), np.log(40), (steps, learners)))
    answers = [random.random(learners) < 0.4]
    for step, lag in enumerate(lags[1:], 1):
        right = np.sum(answers, axis=0)
        days = 2 ** (TRUE["bias"] + TRUE["right"] * np.sqrt(1 + right) + TRUE["wrong"] * np.sqrt(1 + step - right))
        ceiling = np.where(answers[-1], TRUE["ceiling_after_right"], TRUE["ceiling_after_wrong"])
        answers.append(random.random(learners) < ceiling * 2 ** (-lag / days))
    return attempts(np.arange(learners), "card", answers, days=20_000 + lags.cumsum(axis=0))


def test_known_weights_are_recovered_and_review_is_due_at_nine_tenths():
    table = reviews()
    model = fitted("hlr", table)
    [found] = model.tables["weights"].to_pylist()
    assert found == pytest.approx({**TRUE, "first_try": 0.4}, abs=0.12, rel=0.05)
    row = model.mastery(Practice.of(table)).slice(0, 1).to_pylist()[0]
    assert row["skill_id"] == "card"
    lag_days = (row["due_at"] - row["last_attempt_at"]).total_seconds() / 86_400
    assert 2 ** (-lag_days / row["half_life_days"]) == pytest.approx(0.9)


def test_a_clock_that_runs_backwards_is_no_lag():
    model = fitted("hlr", reviews(learners=100))
    backwards, still = (Practice.of(attempts("a", "card", [1, 1], days=days)) for days in ([9, 2], [9, 9]))
    assert model.predict(backwards).tolist() == model.predict(still).tolist()
