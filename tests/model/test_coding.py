import numpy as np
import pyarrow as pa
import pytest

from eloledger_model.coding import coded, coded_together, distinct_ids
from eloledger_model.keys import keys_of
from eloledger_model.table import distinct


def names(seed, count=3000):
    """Of every length around a word's, and often differing in one byte only."""
    random = np.random.default_rng(seed)
    pool = ["x" * size for size in range(35)] + ["é", "\0", "\0\0"]
    pool += ["x" * at + "y" + "x" * (size - at - 1) for size in range(35) for at in range(size)]
    return pa.array(random.choice(np.array(pool, object), count), pa.string())


@pytest.mark.parametrize("seed", range(5))
def test_codes_are_those_that_arrow_gives(seed):
    for values in (names(seed), names(seed).slice(7, 900), names(seed)[:0], pa.array(["", ""])):
        assert coded(values, wide=True).equals(values.dictionary_encode())
        assert coded(values).cast(pa.string()).equals(values)


def test_coding_again_drops_the_names_that_no_row_uses():
    values = names(0)
    assert coded(coded(values).slice(2000, 50), wide=True).equals(values.slice(2000, 50).dictionary_encode())


@pytest.mark.parametrize("count", [255, 256, 257, 65_535, 65_536, 65_537])
def test_narrow_codes_hold_every_name(count):
    values = pa.array(np.arange(count)).cast(pa.string())
    assert coded(values).cast(pa.string()).equals(values)


def test_lists_keep_their_shape():
    lists = pa.array([["a"], ["b", "a"], [], ["c"], ["b"]]).slice(1, 3)
    assert coded(lists).to_pylist() == lists.to_pylist()
    assert coded(lists).values.dictionary.to_pylist() == ["b", "a", "c"]


def test_the_keys_are_the_same_however_the_ids_come():
    plain = names(1, 5000)
    with_nulls = pa.array([None, *plain.to_pylist()])
    for ids in (plain, plain.slice(2500), coded(plain).slice(2500), with_nulls, with_nulls.dictionary_encode()):
        assert all(map(np.array_equal, distinct_ids(ids), distinct(keys_of(ids)), strict=True))


def test_a_code_beyond_its_dictionary_is_refused():
    with pytest.raises(pa.ArrowIndexError):
        coded(pa.DictionaryArray.from_arrays(pa.array([0, -1], pa.int32()), pa.array(["a"]), safe=False))


@pytest.mark.parametrize("names", [["ab"] * 9, ["", ""], ["ab", "aa", "ab"], ["aa", "a", "aaa", "aa"], ["", "a", ""]])
def test_a_column_is_taken_for_one_name_only_if_it_is(names):
    values = pa.array(["other", *names]).slice(1)
    assert coded(values, wide=True).equals(values.dictionary_encode())


def test_pieces_are_coded_together_as_their_rows_would_be():
    text = pa.array([f"name-{number * number % 701}" for number in range(3000)])
    for values in (text, pa.ListArray.from_arrays([0, *range(0, 3001, 2)], text)):
        pieces = [coded(values[:900]).slice(40), coded(values[900:1000]), coded(values[1000:]).slice(0, 300)]
        assert coded_together(pieces).equals(coded(values[40:1300], wide=True))
