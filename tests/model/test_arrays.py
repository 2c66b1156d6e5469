import numpy as np
import pytest

from eloledger_model.arrays import stable_order


@pytest.mark.parametrize("count", [0, 1, 3000])
@pytest.mark.parametrize(("unit", "span"), [(1, 5), (1000, 10**9), (1_000_000, 50), (1, 2**61)])
def test_the_order_is_that_of_a_stable_sort(count, unit, span):
    key = np.random.default_rng(count).integers(-span, span, count) * unit
    assert stable_order(key).tolist() == np.argsort(key, kind="stable").tolist()
