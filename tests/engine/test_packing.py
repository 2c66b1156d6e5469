import numpy as np
import pyarrow as pa
import pytest

from eloledger_actors.packing import pack, unpack
from eloledger_model.state import LEARNER
from tests.traffic import attempts

STATES = np.frombuffer(bytes(range(1, 101)) * LEARNER.itemsize, LEARNER)


@pytest.mark.parametrize(
    "array",
    [STATES, STATES[::3], STATES[:0], STATES["attempts"], np.arange(12.0).reshape(3, 4)[:, :3], np.ones((2, 3)).T],
    ids=["read-only", "strided", "empty", "a field", "padded rows", "transposed"],
)
def test_an_array_arrives_whole_and_writable(array):
    received = unpack(pack(array))
    assert (received.dtype, received.shape, received.tobytes()) == (array.dtype, array.shape, array.tobytes())
    assert received.flags.writeable


def test_a_slice_leaves_its_parent_behind():
    table = attempts(10_000)[7:9]
    for rows in (
        table,
        table.to_batches()[0],
        *map(pa.ChunkedArray.chunk, table.columns, [0] * table.num_columns, strict=True),
    ):
        assert len(pack(rows)) < 5000
        assert unpack(pack(rows)).equals(rows)
