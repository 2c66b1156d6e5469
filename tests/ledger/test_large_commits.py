"""A large commit has its names coded and is written in parts, often into the file of a spent log."""

import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import eloledger
from eloledger_ledger.cut import Cut
from eloledger_ledger.encoding import encode
from eloledger_ledger.log import LARGE_ROWS
from eloledger_ledger.segments import row_groups
from eloledger_ledger.store import FolderStore, store_at
from tests.engine.limited import open_with
from tests.traffic import attempt, attempts


def large(seed, count=LARGE_ROWS, **shape):
    rows = attempts(count, seed=seed, **shape)
    rows = rows.append_column("input_method", pa.repeat("keypad", count))
    return rows.drop(["skill_ids"]).append_column("skill_ids", pa.array([["add", "sub"], ["sub"]] * count)[:count])


def logs_of(ledger):
    return sorted((ledger / "logs").iterdir())


def sealed(engine, ledger, segments):
    """Waits for a seal that has begun by itself."""
    while len(Cut.take(store_at(ledger)).manifest.segments) < segments:
        time.sleep(0.01)
    engine.session.run(lambda it: it.journal.write(lambda: None))


@pytest.mark.parametrize("submit", ["submit", "submit_independent"])
def test_callers_and_readers_get_plain_rows(engine, ledger, submit):
    given = [large(0), attempts(5, seed=1), large(2, learners=300)]
    first = [getattr(engine, submit)(rows) for rows in given]
    assert all(results.select(rows.column_names).equals(rows) for results, rows in zip(first, given, strict=True))
    assert engine.submit(given[2]).drop(["status"]).equals(first[2].drop(["status"]))
    query = "SELECT learner_id, skill_ids, learner_rating_after FROM attempts ORDER BY recorded_at"
    expected = pa.concat_tables(first).select(["learner_id", "skill_ids", "learner_rating_after"]).to_pydict()
    assert eloledger.sql(ledger, query).to_pydict() == expected
    assert eloledger.replay(ledger).digest == engine.digest()
    engine.head()
    assert eloledger.sql(ledger, query).to_pydict() == expected


def test_coded_rows_reach_an_item_shard_in_another_process(ledger, ray_running):
    with eloledger.open(ledger, learner_shards=1, item_shards=1) as engine:
        assert engine.submit_independent(rows := large(0)).select(rows.column_names).equals(rows)
        assert eloledger.replay(ledger).digest == engine.digest()


@pytest.mark.parametrize("sizes", [[65_536, 40_000], [40_000, 50_000, 33_000], [40_000, 7, 40_000], [9000] * 9])
def test_a_segments_bytes_depend_on_its_rows_alone(engine, ledger, sizes):
    for seed, size in enumerate(sizes):
        engine.submit(large(seed, size, learners=10**6))
    engine.head()
    [segment] = (ledger / "segments").iterdir()
    groups = list(row_groups(memoryview(segment.read_bytes())))
    assert pa.Table.from_batches(groups).to_pydict() == pq.read_table(segment).to_pydict()
    assert b"".join(encode(groups)) == segment.read_bytes()


def test_a_refused_row_leaves_no_name_in_any_file(engine, ledger):
    engine.submit([attempt(learner_id="learner-7")])
    engine.erase("learner-7")
    results = engine.submit(large(0, 2 * LARGE_ROWS, learners=10))
    assert "rejected" in results["status"].to_pylist()
    [log] = logs_of(ledger)
    assert b"learner-6" in log.read_bytes() and b"learner-7" not in log.read_bytes()
    engine.head()
    for segment in (ledger / "segments").iterdir():
        learners = pq.read_table(segment, read_dictionary=["learner_id"])["learner_id"]
        assert "learner-7" not in learners.chunk(0).dictionary.to_pylist()


@pytest.mark.parametrize("bytes_of_the_next", [0, 5000])
@pytest.mark.parametrize("frames", [4, 5])
def test_a_commit_counts_only_with_its_last_part(ledger, tmp_path, frames, bytes_of_the_next):
    with open_with(ledger, part_rows=LARGE_ROWS // 2) as engine:
        engine.submit(large(0))
        engine.submit(large(1))
        [log] = logs_of(copy := shutil.copytree(ledger, tmp_path / "copy"))
    starts = [found.start() for found in re.finditer(b"ELOFRAME", log.read_bytes())]
    assert (len(starts), eloledger.replay(copy).attempts) == (6, 2 * LARGE_ROWS)
    log.write_bytes(log.read_bytes()[: starts[frames] + bytes_of_the_next])
    with eloledger.open(copy, runtime="local") as reopened:
        assert reopened.summary().attempts == LARGE_ROWS


def test_inputs_that_turn_out_to_hold_repeats_count_for_nothing(engine, ledger):
    engine.submit(first := large(0))
    results = engine.submit(pa.concat_tables([first, second := large(1, 10)]))
    assert results["status"].to_pylist() == ["duplicate"] * len(first) + ["applied"] * len(second)
    engine.submit(large(2))
    found = eloledger.replay(ledger)
    assert (found.ok, found.attempts, found.digest) == (True, 2 * LARGE_ROWS + 10, engine.digest())


def test_retries_do_not_pile_up_in_the_logs(ledger):
    with open_with(ledger) as engine:
        engine.submit(rows := large(0))
        engine.head()
        for _ in range(3):
            assert set(engine.submit(rows)["status"].to_pylist()) == {"duplicate"}
        assert [log.read_bytes().count(b"ELOFRAME") for log in logs_of(ledger)] == [1]
        assert eloledger.replay(ledger).attempts == LARGE_ROWS
    assert logs_of(ledger) == []


@pytest.mark.parametrize("failing", range(4))
def test_no_part_follows_one_that_failed(ledger, monkeypatch, failing):
    appended, append = [], FolderStore.append

    def fail_once(store, log, *arguments):
        appended.append(log)
        if len(appended) == failing + 1:
            raise eloledger.StorageError("The disk is full.")
        append(store, log, *arguments)

    monkeypatch.setattr(FolderStore, "append", fail_once)
    with open_with(ledger, part_rows=1500) as engine:
        with pytest.raises(eloledger.StorageError):
            engine.submit(rows := large(0))
        assert (len(appended), eloledger.replay(ledger).attempts) == (failing + 1, 0)
        engine.submit(rows)
        found = eloledger.replay(ledger)
        assert (found.ok, found.attempts, found.digest) == (True, LARGE_ROWS, engine.digest())


def test_many_coded_commits_with_other_names_read_as_one(engine, ledger):
    given = [large(seed) for seed in range(4)]
    for seed, rows in enumerate(given):
        given[seed] = rows.append_column("session_id", pa.array([f"{seed}-{n % 200}" for n in range(len(rows))]))
        engine.submit(given[seed])
    query, expected = "SELECT session_id FROM attempts ORDER BY recorded_at", pa.concat_tables(given)["session_id"]
    assert eloledger.sql(ledger, query)[0].to_pylist() == expected.to_pylist()
    engine.head()
    assert eloledger.sql(ledger, query)[0].to_pylist() == expected.to_pylist()


def test_a_reused_log_shows_only_its_own_frames_and_hides_no_damage(ledger, tmp_path):
    with open_with(ledger, segment_rows=LARGE_ROWS) as engine:
        engine.submit(large(0))
        sealed(engine, ledger, 1)
        [spent] = logs_of(ledger)
        inode = spent.stat().st_ino
        for seed in (1, 2):
            engine.submit(attempts(10, seed=seed))
        [log] = logs_of(ledger)
        assert (log.stat().st_ino, log.name.endswith(".reused.log")) == (inode, True)
        copy = shutil.copytree(ledger, tmp_path / "copy")
    assert logs_of(ledger) == []
    [log] = logs_of(copy)
    assert log.read_bytes().count(b"ELOFRAME") == 3
    assert eloledger.replay(copy).attempts == LARGE_ROWS + 20
    log.write_bytes(bytes(100) + log.read_bytes()[100:])
    with pytest.raises(eloledger.DamagedLedgerError, match=log.name):
        eloledger.open(copy, runtime="local")


def test_a_log_that_a_shard_wrote_is_never_reused(ledger):
    """A shard that was given up on could still write to it."""
    with open_with(ledger, segment_rows=10, together_rows=0) as engine:
        engine.submit_independent(attempts(10, learners=1, items=1))
        sealed(engine, ledger, 1)
        assert logs_of(ledger) == []


def test_an_erasure_takes_the_spare_log_too(ledger):
    with open_with(ledger, segment_rows=LARGE_ROWS) as engine:
        engine.submit(large(0))
        sealed(engine, ledger, 1)
        engine.erase("learner-1")
        assert logs_of(ledger) == []
        assert engine.submit([attempt()])["status"].to_pylist() == ["applied"]


def test_readers_miss_nothing_while_logs_are_written_over(ledger):
    batches, acknowledged = [attempts(4000, seed=seed) for seed in range(60)], [0]

    def write(engine):
        for rows in batches:
            acknowledged[0] += len(engine.submit(rows))

    with open_with(ledger, segment_rows=12_000) as engine, ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write, engine)
        while not writing.done():
            before = acknowledged[0]
            assert before <= len(Cut.take(store_at(ledger)))
        writing.result()
    assert eloledger.replay(ledger).attempts == 240_000
