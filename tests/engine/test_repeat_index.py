import numpy as np
import pytest

from eloledger_actors.repeats import RepeatIndex
from eloledger_actors.runs import Cache
from eloledger_ledger.store import FolderStore


@pytest.mark.parametrize(
    ("lowest_hash", "highest_hash"),
    [(0, 2**64 - 1), (0, 300), (2**64 - 300, 2**64 - 1)],
    ids=["even", "crowded at the start", "crowded at the end"],
)
def test_every_attempt_is_found_again_after_merging_and_reloading(tmp_path, lowest_hash, highest_hash):
    random, cache = np.random.default_rng(0), Cache(FolderStore(tmp_path, durable=False), "shard", "life")
    attempts = random.integers(lowest_hash, highest_hash, 5000, np.uint64, endpoint=True)
    attempts[:2] = lowest_hash, highest_hash
    stamps, index = np.arange(1, 5001), RepeatIndex(cache, 64, [])
    for batch in np.array_split(np.arange(len(attempts)), 110):
        index.add(attempts.take(batch), stamps[batch])
    assert all(stamps[row] in index.suspects(attempts[row : row + 1]) for row in range(0, 5000, 7))
    index.save()
    assert len(index.runs.saved) < 20
    assert set(RepeatIndex(cache, 64, index.runs.saved).suspects(attempts)) == set(stamps)
