import numpy as np
import pytest
from scipy.special import expit

from eloledger_model.mastery.practice import Practice
from tests.mastery.learners import attempts, classroom, fitted

EASINESS, SUCCESS, FAILURE = np.array([[-1.0, 0.0, 0.5], [0.8, 0.4, 0.1], [0.2, -0.3, -0.6]])


def practised(chance, learners=1500, steps=24):
    """Each attempt has one of three skills, or two."""
    random = np.random.default_rng(4)
    right, wrong = np.zeros((2, learners, 3))
    needs = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [0, 1, 1]])
    items, answers = random.integers(5, size=(steps, learners)), []
    for item in items:
        answers.append(random.random(learners) < chance(needs[item], right, wrong))
        right += needs[item] * answers[-1][:, None]
        wrong += needs[item] * ~answers[-1][:, None]
    skills = [[str(skill) for skill in np.flatnonzero(need)] for need in needs]
    return attempts(np.arange(learners), items, answers, [skills[item] for item in items.ravel()])


def test_pfa_recovers_known_weights_from_items_with_several_skills():
    table = practised(
        lambda needs, right, wrong: expit(
            (needs * (EASINESS + SUCCESS * np.log1p(right) + FAILURE * np.log1p(wrong))).sum(axis=1)
        )
    )
    skills = fitted("pfa", table).tables["skills"].sort_by("skill_id")
    for name, true in (("easiness", EASINESS), ("success", SUCCESS), ("failure", FAILURE)):
        assert skills[name].to_numpy() == pytest.approx(true, abs=0.12)


def test_afm_recovers_known_weights_and_abilities():
    abilities = np.random.default_rng(5).normal(size=1500)
    table = practised(
        lambda needs, right, wrong: expit(
            abilities + (needs * (EASINESS + SUCCESS * np.log1p(right + wrong))).sum(axis=1)
        )
    )
    model = fitted("afm", table)
    skills = model.tables["skills"].sort_by("skill_id")
    assert skills["easiness"].to_numpy() == pytest.approx(EASINESS, abs=0.15)
    assert skills["practice"].to_numpy() == pytest.approx(SUCCESS, abs=0.1)
    assert np.corrcoef(model.tables["learners"]["ability"], abilities)[0, 1] > 0.85


@pytest.mark.parametrize("name", ["afm", "pfa"])
def test_updates_come_close_to_one_fit_on_everything(name):
    table = classroom(learners=60, count=6000)
    practice, whole, model = Practice.of(table), fitted(name, table), fitted(name, table[:4])
    assert len(model.tables["skills"]) < len(whole.tables["skills"])
    stale = np.abs(fitted(name, table[:2000]).predict(practice) - whole.predict(practice)).mean()
    for part in (table[4:2000], table[2000:4000], table[4000:]):
        model = model.updated(Practice.of(part))
    assert np.abs(model.predict(practice) - whole.predict(practice)).mean() < min(0.01, stale / 5)
    assert model.tables["counts"] == whole.tables["counts"]
