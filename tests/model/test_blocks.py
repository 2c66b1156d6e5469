import numpy as np
import pyarrow as pa
import pytest

from eloledger_model import blocks
from eloledger_model.blocks import empty

FLOAT = np.dtype(np.float64)


@pytest.mark.parametrize(
    "hold",
    [
        lambda array: array[5:].reshape(-1, 5)[0],
        lambda array: array.view(np.uint8).data[8:].cast("d"),
        lambda array: pa.array(array)[1:],
        lambda array: pa.Array.from_buffers(pa.float64(), 9, [None, pa.py_buffer(array[1:])]),
    ],
    ids=["a view of a view", "a memoryview", "an Arrow array", "an Arrow buffer"],
)
def test_a_block_is_used_again_only_when_nothing_refers_to_it(hold):
    array = empty(100_000, FLOAT)
    array[:] = 7
    address, held = array.ctypes.data, hold(array)
    del array
    other = empty(100_000, FLOAT)
    other[:] = 0
    assert set(np.asarray(held)) == {7}
    del held
    assert empty(99_000, FLOAT).ctypes.data == address


def test_blocks_of_a_size_that_is_no_longer_wanted_are_let_go():
    burst = [empty(1_000_000, FLOAT) for _ in range(5)]
    del burst
    assert len(blocks._spares[8 << 20]) >= 5
    for _ in range(3000):
        empty(100_000, FLOAT)
    assert not blocks._spares[8 << 20]
