import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eloledger_model.digest import latest, records_of
from eloledger_model.keys import KEY, key_of, keys_of, order_of
from eloledger_model.table import MISSING, Table

quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)
small_keys = st.lists(st.tuples(st.integers(0, 5), st.integers(0, 3)))


def test_keys_are_siphash_1_3():
    """The expected values come from `openssl mac SIPHASH` with a zero key, 1 and 3 rounds."""
    expected = {
        "": "0db4d9615d9334210333fb31d05e1cb9",
        "7x8": "0e043c8f7c4d9db4d4774276ceeea846",
        "8 bytes!": "cf607a945bd43e5b4a5fc0ded1ad66e8",
        "01ARZ3NDEKTSV4RRFFQ69G5FAV": "5ac86a05f325bbddf40f444372fb245d",
    }
    assert [key.tobytes().hex() for key in keys_of(pa.array(list(expected)))] == list(expected.values())


@quick
@given(st.lists(st.none() | st.text()), st.integers(0, 3))
def test_a_key_depends_on_the_text_alone(ids, skipped):
    array = pa.array(ids, pa.string())[skipped:]
    alone = b"".join(keys_of(pa.array([text], pa.string())).tobytes() for text in ids[skipped:])
    assert keys_of(array).tobytes() == keys_of(array.dictionary_encode()).tobytes() == alone
    assert all(key_of(text) == keys_of(pa.array([text])) for text in ids if text is not None)


@quick
@given(st.lists(small_keys))
def test_a_table_is_a_dict(batches):
    table, slots = Table(np.dtype(np.int64)), {}
    for batch in batches:
        keys = np.array(batch, KEY)
        assert table.find(keys).tolist() == [slots.get(key, MISSING) for key in batch]
        assert table.place(keys).tolist() == [slots.setdefault(key, len(slots)) for key in batch]


@quick
@given(st.lists(small_keys.map(lambda keys: list(dict.fromkeys(keys))), min_size=1))
def test_the_latest_record_of_each_key_wins(parts):
    records = latest([records_of(np.array(keys, KEY), np.full(len(keys), age)) for age, keys in enumerate(parts)])
    found = zip(records[["hash", "owner"]].tolist(), records["state"].view(np.int64).tolist(), strict=True)
    assert list(found) == sorted({key: age for age, keys in enumerate(parts) for key in keys}.items())


def test_kernels_run_where_nothing_can_be_cached(tmp_path):
    (tmp_path / "file").touch()
    check = (
        "from eloledger_model import table as t; print(t.distinct(t.np.zeros(2, t.KEY))[1], t._place.stats.cache_path)"
    )
    environment = os.environ | {"ELOLEDGER_CACHE_DIR": str(tmp_path / "file" / "cache")}
    assert subprocess.check_output([sys.executable, "-c", check], env=environment, text=True) == "[0 0] None\n"


@pytest.mark.parametrize("count", [0, 1, 2, 255, 256, 5000])
def test_hashes_are_put_in_a_stable_order_even_if_only_their_last_bits_differ(count):
    random = np.random.default_rng(count)
    hashes = random.choice(random.integers(0, 2**64, 50, np.uint64), count) ^ random.integers(0, 9, count, np.uint64)
    assert order_of(hashes).tolist() == np.argsort(hashes, kind="stable").tolist()
