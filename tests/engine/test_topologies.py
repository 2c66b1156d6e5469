"""Topology is not data: the same rows give the same digest however they are split, batched or hosted."""

import itertools
import os
import subprocess
import sys

import numpy as np
import pytest

import eloledger
from eloledger_model.settings import RULES
from tests.traffic import attempts


def digest_of(path, batches, **options):
    with eloledger.open(path, **options) as engine:
        for batch in batches:
            engine.submit(batch)
        digest = engine.digest()
    replayed = eloledger.replay(path)
    assert replayed.ok
    assert replayed.digest == digest
    return digest


@pytest.mark.parametrize("rating_per", ["learner", "domain", "skill"])
@pytest.mark.parametrize("rule", RULES)
def test_batch_sizes_and_shard_counts_do_not_matter(tmp_path, rule, rating_per):
    rows, options = attempts(600), {"runtime": "local", "rule": rule, "rating_per": rating_per}
    cuts = [0, *sorted(np.random.default_rng(0).integers(0, 600, 30)), 600]
    pieces = [rows.slice(start, stop - start) for start, stop in itertools.pairwise(cuts)]
    whole = digest_of(tmp_path / "whole", [rows], **options)
    assert digest_of(tmp_path / "pieces", pieces, learner_shards=3, item_shards=2, **options) == whole
    assert digest_of(tmp_path / "reversed", pieces[::-1], **options) != whole


def test_one_seed_gives_one_digest_on_every_topology(tmp_path, ray_running):
    topologies = [
        {"runtime": "local"},
        {"learner_shards": 1, "item_shards": 1},
        {"learner_shards": 3, "item_shards": 2},
        {"actor_per_learner": True, "item_shards": 1},
    ]
    runs = [
        eloledger.simulate(tmp_path / str(number), learners=4, items=40, attempts=200, seed=7, **topology)
        for number, topology in enumerate(topologies)
    ]
    assert {run.digest for run in runs} == {eloledger.replay(tmp_path / "3").digest}
    other = eloledger.simulate(tmp_path / "other", learners=4, items=40, attempts=200, seed=8, runtime="local")
    assert other.digest != runs[0].digest


def test_a_ledger_reopens_under_other_shard_counts_and_carries_on(tmp_path, ledger, ray_running):
    batches = [attempts(500, learners=3, seed=seed) for seed in range(4)]
    topologies = [
        {"learner_shards": 3, "item_shards": 2},
        {"learner_shards": 1, "item_shards": 4},
        {"runtime": "local"},
        {"actor_per_learner": True, "item_shards": 1},
    ]
    for count, topology in enumerate(topologies, 1):
        with eloledger.open(ledger, **topology) as engine:
            statuses = [set(engine.submit(batch)["status"].to_pylist()) for batch in batches[:count]]
            assert statuses == [{"duplicate"}] * (count - 1) + [{"applied"}]
            digest, shards = engine.digest(), engine.shards()
    assert digest == digest_of(tmp_path / "undisturbed", batches, runtime="local")
    assert len({shard.pid for shard in shards if shard.kind == "learner"} - {os.getpid()}) == 3


def test_a_cohort_that_memory_cannot_hold_is_refused_an_actor_each(cli, ledger):
    ran = cli("simulate", ledger, "--actor-per-learner", "--learners", 100_000)
    assert ran.status == 2
    assert "memory" in ran.err
    assert not ledger.exists()


@pytest.mark.parametrize("variable", ["NUMBA_DISABLE_JIT=1", "NUMBA_CPU_NAME=generic"])
def test_replay_gives_the_same_bits_however_the_kernels_are_compiled(ledger, variable):
    for seed, rule in enumerate(RULES):
        eloledger.simulate(ledger, learners=10, items=40, attempts=300, seed=seed, runtime="local")
        with eloledger.open(ledger, runtime="local") as engine:
            engine.change_rule(rule)
            engine.submit(attempts(300, seed=seed))
            digest = engine.digest()
    environment = os.environ | dict([variable.split("=")])
    command = [sys.executable, "-m", "eloledger", "replay", ledger]
    assert digest in subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout


def test_a_cohort_larger_than_a_batch_plays_in_overlapping_halves(tmp_path):
    options = {"learners": 70_001, "attempts": 150_000, "runtime": "local"}
    one, three = (eloledger.simulate(tmp_path / str(count), learner_shards=count, **options) for count in (1, 3))
    assert (one.attempts, one.learners, one.digest) == (150_000, 70_001, three.digest)
