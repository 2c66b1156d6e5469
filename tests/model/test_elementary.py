import math
from decimal import Decimal

import numba
import numpy as np
import pytest

from eloledger_model import elementary, score

exp, log, logistic, quick_exp, expected_score = map(
    numba.njit, (elementary.exp, elementary.log, elementary.logistic, elementary.quick_exp, score.expected_score)
)
RANDOM = np.random.default_rng(0)


def test_exp_is_within_two_units_in_the_last_place():
    for x in [0.0, *RANDOM.uniform(-700, 700, 2000), *RANDOM.normal(0, 2, 2000)]:
        assert abs(exp(x) - float(Decimal(x).exp())) <= 2 * math.ulp(math.exp(x))


def test_log_is_within_two_units_in_the_last_place():
    for x in [1.0, *np.exp(RANDOM.uniform(-700, 700, 2000)), *RANDOM.uniform(0.5, 2, 2000)]:
        assert abs(log(x) - float(Decimal(x).ln())) <= 2 * math.ulp(math.log(x))


def test_extreme_leads_stay_finite():
    assert 0 < logistic(-1e9) < 1e-300
    assert logistic(1e9) == 1
    assert (expected_score(-1e9), expected_score(0.0), expected_score(1e9)) == pytest.approx((-1, 0, 1))


@pytest.mark.parametrize("lead", [1e-4, -0.0499, 0.0501, -1.0, 8.0])
def test_the_expected_score_is_accurate_on_both_sides_of_its_series(lead):
    exact = 1 + 2 / ((2 * Decimal(lead)).exp() - 1) - 1 / Decimal(lead)
    assert expected_score(lead) == pytest.approx(float(exact), rel=1e-10)


def test_the_quick_exponential_has_eleven_digits():
    points = np.random.default_rng(0).uniform(-40, 40, 5000)
    assert max(abs(quick_exp(x) / math.exp(x) - 1) for x in points) < 1e-11
    assert (quick_exp(-1e9), quick_exp(1e9)) == (quick_exp(-40.0), quick_exp(40.0))
