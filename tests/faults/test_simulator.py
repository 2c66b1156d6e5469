"""The promises hold under simulated faults, and the simulator notices when a safeguard is taken away."""

import re

import numpy as np
import pytest

from eloledger_actors.repeats import RepeatIndex
from eloledger_ledger.chain import Fence
from eloledger_ledger.store import FolderStore
from eloledger_simulation.faults.scenario import run_seed


@pytest.mark.parametrize("first", range(0, 200, 50))
def test_the_promises_hold(first):
    assert {seed: broken for seed in range(first, first + 50) if (broken := run_seed(seed).broken)} == {}


def test_a_seed_always_tells_the_same_story():
    for seed in range(4):
        assert run_seed(seed) == run_seed(seed)
    assert run_seed(0).story != run_seed(1).story


def append_without_a_sync(store, log, offset, frame, spent_log=None, append=FolderStore.append):
    append(FolderStore(store.root, store._disk, durable=False), log, offset, frame, spent_log)


@pytest.mark.parametrize(
    ("owner", "name", "replacement", "symptom"),
    [
        (FolderStore, "append", append_without_a_sync, "two different results|applied twice|lost"),
        (Fence, "check", lambda *_: None, "two different results|applied twice|lost|misses"),
        (RepeatIndex, "suspects", lambda *_: np.zeros(0, np.int64), "applied twice"),
    ],
    ids=["sync", "fence", "repeat check"],
)
def test_it_fails_without_a_safeguard(monkeypatch, owner, name, replacement, symptom):
    monkeypatch.setattr(owner, name, replacement)
    assert any(re.search(symptom, run_seed(seed).broken or "") for seed in range(100))
