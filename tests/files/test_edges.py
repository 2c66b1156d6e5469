import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from eloledger.files.edges import may_be_padded, may_start_with, without_empty


@settings(derandomize=True, max_examples=300)
@given(st.lists(st.none() | st.text("ab N\t\u00a0\u2003é", max_size=3), max_size=6), st.integers(0, 2))
def test_a_glance_never_misses(values, skipped):
    text, values = pa.array(values, pa.string())[skipped:], list(filter(None, values[skipped:]))
    assert may_be_padded(text) or all(value == value.strip() for value in values)
    assert may_start_with(text, ("N", "é")) or not any(value.startswith(("N", "é")) for value in values)


@settings(derandomize=True, max_examples=300)
@given(st.lists(st.none() | st.text("aé", max_size=2), max_size=20), st.integers(0, 10))
def test_only_empty_text_becomes_null(values, skipped):
    text = without_empty(pa.array(values, pa.string())[skipped:])
    text.validate(full=True)
    assert text.to_pylist() == [value or None for value in values[skipped:]]


def test_a_glance_spares_a_clean_column():
    text = pa.array(["two words", "aN"])
    assert not may_be_padded(text) and not may_start_with(text, ("N",))
