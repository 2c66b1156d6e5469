import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from eloledger_model.answers import Sides, answers_of


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.none() | st.booleans(), max_size=40), st.integers(0, 20))
def test_truth_values_are_read_from_any_slice(values, skipped):
    hints, slots = pa.array(values, pa.bool_())[skipped:], np.zeros(len(values[skipped:]), np.int32)
    answers = answers_of({"hint_used": hints}, Sides(slots, slots, slots))
    assert answers["hint_used"].tolist() == list(map(bool, values[skipped:]))
