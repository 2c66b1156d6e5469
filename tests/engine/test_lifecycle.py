"""Hibernation, caches that may vanish, compaction, alarms and a full disk, on real files."""

import queue
import random
import resource
import shutil
import signal
import subprocess
import threading
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

import pytest

import eloledger
from eloledger_actors import alarms, coordinator
from tests.engine.limited import open_with
from tests.traffic import attempt, attempts

TINY = {"segment_rows": 200, "snapshot_rows": 400, "index_rows": 100, "compact_at_segments": 3}


def test_hibernation_changes_no_rating_and_keeps_to_the_budget(tmp_path):
    batches = [attempts(200, learners=2000, seed=seed) for seed in range(25)]

    def run(name, **limits):
        with open_with(tmp_path / name, **limits) as engine:
            results = list(map(engine.submit, batches))
            assert engine.submit(batches[0]).drop_columns("status") == results[0].drop_columns("status")
            digest = engine.digest()  # For which the shards are handed back their states.
            shards = engine.session.run(lambda it: it.supervisor.ask(dict.fromkeys(it.supervisor.posts, ("status",))))
            return digest, engine.learner("learner-7"), max(shard.resident for shard in shards)

    *awake, most_awake = run("awake")
    *dozing, most_dozing = run("dozing", memory_budget_bytes=100_000, **TINY)
    assert dozing == awake
    assert most_dozing < 150 < 900 < most_awake


@pytest.mark.parametrize("seed", range(8))
def test_a_spoilt_cache_is_rebuilt(ledger, seed):
    batches = [attempts(300, seed=seed) for seed in range(4)]
    with open_with(ledger, **TINY) as engine:
        for batch in batches:
            engine.submit(batch)
        digest, choice = engine.digest(), engine.next_items("learner-1", 3)
    harm = random.Random(seed)
    for file in harm.sample(sorted((ledger / "cache" / "snapshots").iterdir()), 4):
        data = bytearray(file.read_bytes())
        data[harm.randrange(len(data))] ^= 1 << harm.randrange(8)
        file.unlink()
        if seed % 3:
            file.write_bytes(data if seed % 3 == 1 else data[: len(data) // 2])
    with open_with(ledger, **TINY) as engine:
        assert {status for batch in batches for status in engine.submit(batch)["status"].to_pylist()} == {"duplicate"}
        assert (engine.digest(), engine.next_items("learner-1", 3)) == (digest, choice)


def test_the_cache_can_be_deleted_while_it_is_in_use(ledger):
    with open_with(ledger, memory_budget_bytes=20_000, **TINY) as engine:
        for seed in range(8):
            engine.submit(attempts(300, learners=500, seed=seed))
            shutil.rmtree(ledger / "cache", ignore_errors=True)
        digest = engine.digest()
    with open_with(ledger) as engine:
        assert engine.digest() == digest == eloledger.replay(ledger).digest


def test_another_ledgers_cache_is_not_believed(tmp_path):
    for seed, name in enumerate(["earlier", "later"]):
        with open_with(tmp_path / name) as engine:
            engine.submit(attempts(50, seed=seed))
            digest = engine.digest()
    shutil.rmtree(tmp_path / "later" / "cache")
    shutil.copytree(tmp_path / "earlier" / "cache", tmp_path / "later" / "cache")
    with open_with(tmp_path / "later") as engine:
        assert engine.digest() == digest


def test_readers_see_a_consistent_cut_while_segments_are_sealed_and_compacted(ledger):
    acknowledged, stop = [0], threading.Event()
    with open_with(ledger, **TINY) as engine:

        def write():
            while not stop.is_set() or acknowledged[0] < 2000:
                acknowledged[0] += len(engine.submit_independent(attempts(50, seed=acknowledged[0])))

        writer = threading.Thread(target=write)
        writer.start()
        try:
            for _ in range(6):
                before, replayed = acknowledged[0], eloledger.replay(ledger)
                [[counted]] = eloledger.sql(ledger, "SELECT count(*) FROM attempts").to_pydict().values()
                assert replayed.ok
                assert before <= replayed.attempts <= counted
        finally:
            stop.set()
            writer.join()
    assert eloledger.replay(ledger).attempts == acknowledged[0]
    assert any('"compact"' in entry.read_text() for entry in (ledger / "chain").iterdir())
    assert not list((ledger / "logs").iterdir())


def test_an_alarm_outlives_its_process_and_is_retried_until_it_is_handled(ledger, monkeypatch):
    monkeypatch.setattr(alarms, "_FIRST_RETRY_SECONDS", 0)
    soon, later = datetime.now(UTC), datetime.now(UTC) + timedelta(days=1)
    with open_with(ledger) as engine:
        engine.set_alarm("ada", later)
        engine.set_alarm("ada", soon)
        engine.set_alarm("bob", soon)
        engine.set_alarm("bob", None)
        engine.set_alarm("nightly", soon)
    rings, failures = queue.Queue(), [RuntimeError("not now")] * 2

    def handle(name):
        if name == "nightly":
            engine.set_alarm(name, later)
        elif failures:
            raise failures.pop()
        rings.put(name)

    with open_with(ledger) as engine:
        assert engine.get_alarm("ada") == soon
        engine.on_alarm(handle)
        assert {rings.get(timeout=30), rings.get(timeout=30)} == {"ada", "nightly"}
    with open_with(ledger) as engine:
        assert [engine.get_alarm(name) for name in ("ada", "bob", "nightly")] == [None, None, later]
    assert rings.empty()


@contextmanager
def files_limited_to(size_bytes):
    handler, limits = signal.signal(signal.SIGXFSZ, signal.SIG_IGN), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@contextmanager
def no_room(folder):
    """Fills a small file system of its own if we may mount one, and otherwise limits the size of files."""
    if folder.is_mount():
        with suppress(OSError):
            (folder / "ballast").write_bytes(bytes(8 << 20))
        yield
        (folder / "ballast").unlink()
    else:
        with files_limited_to(1000):
            yield


@pytest.fixture
def small_disk(tmp_path):
    mounted = not subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=4m", "small", tmp_path], capture_output=True
    ).returncode
    yield tmp_path
    if mounted:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_full_disk_loses_nothing_and_work_resumes(small_disk):
    ledger, batches = small_disk / "ledger", [attempts(1000, seed=seed) for seed in range(3)]
    with open_with(ledger) as engine:
        engine.submit(batches[0])
        before = engine.learner("learner-1")
        with no_room(small_disk):
            for call in (lambda: engine.submit(batches[1]), lambda: engine.submit([attempt()]), engine.head):
                with pytest.raises(eloledger.StorageError, match="has room") as refusal:
                    call()
                assert refusal.value.retryable
                assert not refusal.value.overloaded
            assert engine.learner("learner-1") == before
            assert engine.next_items("learner-1")
        for batch in batches:
            assert "rejected" not in engine.submit(batch)["status"].to_pylist()
        digest = engine.digest()
    with open_with(small_disk / "roomy") as engine:
        for batch in batches:
            engine.submit(batch)
        assert engine.digest() == digest == eloledger.replay(ledger).digest


def test_many_small_commits_are_sealed_before_they_fill_memory(ledger, monkeypatch):
    monkeypatch.setattr(coordinator, "_MOST_FRAMES", 8)
    with open_with(ledger) as engine:
        for number in range(20):
            engine.submit([attempt(str(number))])
    assert len(list((ledger / "segments").iterdir())) > 1


def test_setting_an_alarm_again_does_not_trust_a_file_that_may_be_unsynced(ledger):
    files = set()
    for _ in range(2):
        with open_with(ledger) as engine:
            engine.set_alarm("ada", datetime(2100, 1, 1, tzinfo=UTC))
        files.update((ledger / "alarms").iterdir())
    assert len(files) == 2
