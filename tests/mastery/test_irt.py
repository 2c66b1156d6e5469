import numpy as np
import pyarrow as pa
import pytest

from eloledger_model.errors import InputError
from eloledger_model.mastery.adaptive import AdaptiveTest
from eloledger_model.mastery.item_curves import Curves
from eloledger_model.mastery.practice import Practice
from tests.mastery.learners import attempts, fitted, irt_answers


def sat(answers):
    return attempts(np.arange(len(answers))[:, None], np.arange(np.shape(answers)[1]), answers)


@pytest.mark.parametrize("width", [1, 2, 3])
def test_known_parameters_are_recovered_within_their_standard_errors(width):
    random = np.random.default_rng(6)
    abilities, b = random.normal(size=2500), random.uniform(-1.5, 2, 40)
    a = 1.4 * np.exp(random.normal(0, 0.3, 40) * (width > 1))
    c = random.uniform(0.05, 0.3, 40) * (width > 2)
    table = sat(irt_answers(random, abilities, a, b, c))
    model = fitted(f"irt-{width}pl", table)
    items, learners = model.tables["items"], model.abilities(Practice.of(table))
    for name, true, most in [("b", b, 0.16), ("a", a, 0.22), ("c", c, 0.06)][:width]:
        misses = items[name].to_numpy() - true
        assert np.sqrt(np.mean(misses**2)) < most
        assert 0.6 < np.sqrt(np.mean((misses / items[f"{name}_error"].to_numpy()) ** 2)) < 1.4
    assert items["a"].to_numpy().mean() == pytest.approx(a.mean(), abs=0.1)
    misses = (learners["ability"].to_numpy() - abilities) / learners["standard_error"].to_numpy()
    assert np.mean(np.abs(misses) < 1.96) == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize("name", ["irt-1pl", "irt-2pl", "irt-3pl"])
def test_all_right_and_all_wrong_are_finite(name):
    random = np.random.default_rng(7)
    answers = irt_answers(random, random.normal(size=100), 1.0, np.linspace(-1, 1, 20), 0.0)
    answers[:, 0], answers[0], answers[1] = True, True, False
    model = fitted(name, sat(answers))
    ability = model.abilities(Practice.of(sat(answers)))["ability"].to_numpy()
    assert -4 < ability[1] < np.quantile(ability, 0.05) and ability[0] == ability.max() < 4
    assert np.isfinite(model.tables["items"].drop_columns("item_id").to_pandas()).all(axis=None)


def bank(random, count=300):
    curves = Curves(np.exp(random.normal(0.3, 0.3, count)), random.normal(0, 1.5, count), np.full(count, 0.1))
    return curves, pa.table({"item_id": np.arange(count).astype(str), **curves._asdict()})


def test_information_is_the_squared_slope_over_the_variance():
    curves, _ = bank(np.random.default_rng(8))
    below, at, above = curves.chances(np.array([0.4999, 0.5, 0.5001])).T
    assert curves.information(0.5) == pytest.approx(((above - below) / 0.0002) ** 2 / (at * (1 - at)), rel=1e-4)


def test_an_adaptive_test_stops_at_its_error_far_sooner_than_random_items_would():
    random = np.random.default_rng(9)
    (curves, items), misses, lengths, random_errors = bank(random), [], [], []
    for ability in random.normal(size=60):
        test, unplanned = AdaptiveTest(items, 0.3, 50), AdaptiveTest(items, 0.3, 50)
        [answers] = irt_answers(random, np.array([ability]), *curves)
        while (item := test.next_item()) is not None:
            test.answer(item, answers[int(item)])
        for item in random.permutation(300)[: test.answered]:
            unplanned.answer(str(item), answers[item])
        assert test.standard_error <= 0.3
        misses.append(test.ability - ability)
        lengths.append(test.answered)
        random_errors.append(unplanned.standard_error)
    assert np.std(misses) < 0.38 and np.mean(lengths) < 16 and np.mean(random_errors) > 0.5


@pytest.mark.parametrize(("count", "most"), [(3, 10), (10, 3)])
def test_an_adaptive_test_also_stops_at_its_length_or_the_banks_end(count, most):
    test = AdaptiveTest(bank(np.random.default_rng(10), count)[1], 0.01, most)
    for _ in range(3):
        test.answer(asked := test.next_item(), True)
    assert test.next_item() is None
    with pytest.raises(InputError, match="already"):
        test.answer(asked, True)
    with pytest.raises(InputError, match="no item"):
        test.answer("other", True)
