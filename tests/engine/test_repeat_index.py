import numpy as np
import pytest

from eloledger_actors.repeats import RepeatIndex
from eloledger_actors.runs import Cache
from eloledger_ledger.store import FolderStore
from eloledger_model.keys import KEY


@pytest.mark.parametrize("highest_hash", [2**64 - 1, 300], ids=["even", "clustered and colliding"])
def test_every_attempt_is_found_again_after_merging_and_reloading(tmp_path, highest_hash):
    random, cache = np.random.default_rng(0), Cache(FolderStore(tmp_path, durable=False), "shard", "life")
    attempts = np.zeros(5000, KEY)
    attempts["hash"] = random.integers(0, highest_hash, len(attempts), np.uint64, endpoint=True)
    attempts["hash"][:2], attempts["owner"] = (0, highest_hash), np.arange(len(attempts))
    stamps, index = np.arange(1, 5001), RepeatIndex(cache, 64, [])
    for batch in np.array_split(np.arange(len(attempts)), 110):
        index.add(attempts.take(batch), stamps[batch])
    assert all(stamps[row] in index.suspects(attempts[row : row + 1]) for row in range(0, 5000, 7))
    index.save()
    assert len(index.runs.saved) < 12
    assert set(RepeatIndex(cache, 64, index.runs.saved).suspects(attempts)) == set(stamps)
