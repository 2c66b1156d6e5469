import numba
import numpy as np
import pytest

from eloledger_model import ladder as ladders
from eloledger_model.ladder import ladder_of

move, rung_at = numba.njit(ladders.move), numba.njit(ladders.rung_at)


@pytest.mark.parametrize("size", [1, 2, 7, 64, 1000])
def test_moves_leave_the_order_that_sorting_gives(size):
    random = np.random.default_rng(size)
    shelves = np.sort(random.integers(0, 3, size))
    bounds = shelves.searchsorted(np.arange(4))
    difficulties, tags = random.integers(0, 20, size).astype(float), random.integers(0, 2**32, size, np.uint32)
    ladder = ladder_of(shelves, difficulties, tags)
    for _ in range(5):
        members = random.permutation(size)[: size // 2 + 1]
        after = random.integers(0, 40, len(members)) / 2
        for member, difficulty in zip(members, after, strict=True):
            move(ladder, member, *bounds[shelves[member] :][:2], difficulties[member], difficulty)
            difficulties[member] = difficulty
    assert [rung_at(ladder, rank).item() for rank in range(size)] == ladder_of(
        shelves, difficulties, tags
    ).rungs.tolist()
