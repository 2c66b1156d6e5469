"""Exactly once, named rejections, and many callers at once."""

import asyncio
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import eloledger
from eloledger_ledger.rows import BATCH_ROWS
from tests.engine.limited import open_with
from tests.traffic import attempt, attempts


def statuses(results):
    return results["status"].to_pylist()


def test_the_worked_example(ledger):
    given = [("a", "x", True, 5000), ("b", "x", False, 2000), ("a", "y", True, 25_000), ("b", "y", True, None)]
    rows = [attempt(str(n), *row[:3], response_time_ms=row[3], time_limit_ms=20_000) for n, row in enumerate(given)]
    with eloledger.open(ledger, runtime="local", rule="classic") as engine:
        results = engine.submit(rows).to_pydict()
    assert results["learner_rating_after"] == pytest.approx(
        [1548.858129, 1432.269259, 1539.757143, 1511.589054], abs=1e-6
    )
    assert results["item_difficulty_after"] == pytest.approx(
        [1451.141871, 1518.872612, 1509.100986, 1429.781191], abs=1e-6
    )
    assert results["raw_score"] == [15, -18, 0, None]


def test_a_retry_gets_the_first_result_from_the_log_a_segment_or_a_rebuilt_index(ledger):
    rows = attempts(300)
    with eloledger.open(ledger, runtime="local") as engine:
        first, digest = engine.submit(rows).drop_columns("status"), engine.digest()
        retries = [engine.submit(rows)]
        engine.head()
        retries.append(engine.submit(rows))
    with eloledger.open(ledger, runtime="local") as engine:
        retries.append(engine.submit(rows))
    with eloledger.open(ledger, runtime="local", learner_shards=3) as engine:
        retries.append(engine.submit(rows))
        assert engine.digest() == digest
    for retry in retries:
        assert set(statuses(retry)) == {"duplicate"}
        assert retry.drop_columns("status") == first


def test_repeats_conflicts_and_bad_rows_in_one_batch(engine):
    engine.submit([attempt("old")])
    results = engine.submit(
        [
            attempt("new"),
            attempt("bad", response_time_ms=-1),
            attempt("new"),
            attempt("new", correct=False),
            attempt("old", item_id="never rated"),
            attempt("old", learner_id="bob"),
            attempt("old"),
            attempt("", response_time_ms=math.inf),
            attempt("zero", time_limit_ms=0),
        ]
    )
    assert statuses(results) == [
        *("applied", "rejected", "duplicate", "rejected", "rejected", "applied", "duplicate", "rejected", "rejected")
    ]
    reasons, ratings = results["reason"].to_pylist(), results["learner_rating_after"].to_pylist()
    assert "response_time_ms" in reasons[1]
    assert "conflict" in reasons[3]
    assert reasons[3].endswith("correct")
    assert reasons[4].endswith("item_id")
    assert ratings[0] == ratings[2]
    assert [rating is None for rating in ratings] == [reason is not None for reason in reasons]
    summary = engine.summary()
    assert (summary.attempts, summary.learners, summary.items) == (3, 2, 1)


@pytest.mark.parametrize(
    "change", [{"skill_ids": ["a"]}, {"skill_ids": ["a\0b"]}, {"response_time_ms": None}, {"session_id": "s"}]
)
def test_any_other_content_is_a_conflict(engine, change):
    original = attempt(skill_ids=["a", "b"], response_time_ms=900)
    assert statuses(engine.submit([original, original | change])) == ["applied", "rejected"]


def test_tables_frames_and_dicts_are_rated_alike(tmp_path):
    rows, digests = attempts(100), set()
    for number, given in enumerate([rows, rows.to_pylist(), rows.to_pandas(), pd.DataFrame(rows.to_pylist())]):
        with eloledger.open(tmp_path / str(number), runtime="local") as engine:
            assert set(statuses(engine.submit(given))) == {"applied"}
            digests.add(engine.digest())
    assert len(digests) == 1


def test_nothing_in_gives_nothing_out(engine):
    assert engine.submit([]).schema == engine.submit([attempt()]).schema
    assert len(engine.submit(attempts(5).slice(0, 0))) == 0


def test_calls_are_rated_in_order_however_long_they_are(engine, ledger):
    long, short = attempts(BATCH_ROWS + 10), attempts(10, seed=1)
    calls = [engine.submit_later(long), engine.submit_later(short)]
    stamps = pa.concat_tables(call.result() for call in calls)["recorded_at"].to_pylist()
    assert stamps == sorted(set(stamps))
    assert len(stamps) == eloledger.replay(ledger).attempts == BATCH_ROWS + 20


@pytest.mark.parametrize("runtime", ["local", "ray"])
def test_many_callers_at_once_lose_and_double_nothing(request, ledger, runtime):
    if runtime == "ray":
        request.getfixturevalue("ray_running")
    batches = [attempts(7, learners=5, items=6, seed=seed) for seed in range(60)]
    with (
        eloledger.open(ledger, runtime=runtime, learner_shards=2, item_shards=2) as engine,
        ThreadPoolExecutor(12) as pool,
    ):

        def call(number):
            return (engine.submit_independent if number % 5 else engine.submit)(batches[number // 2])

        results, digest = list(pool.map(call, range(120))), engine.digest()
    for batch, first, second in zip(batches, results[::2], results[1::2], strict=True):
        assert first["attempt_id"] == batch["attempt_id"]
        assert first.drop_columns("status") == second.drop_columns("status")
    assert statuses(pa.concat_tables(results)).count("applied") == 420
    replayed = eloledger.replay(ledger)
    assert (replayed.ok, replayed.attempts, replayed.digest) == (True, 420, digest)


def test_a_full_queue_refuses_a_call_whole_and_says_so(ledger):
    with open_with(ledger, queued_calls=2) as engine:

        async def three_at_once(coordinator):
            calls = [coordinator.lanes.submit(attempts(1, seed=seed), ordered=False) for seed in range(3)]
            return await asyncio.gather(*calls, return_exceptions=True)

        *_, refusal = engine.session.run(three_at_once)
        assert isinstance(refusal, eloledger.OverloadedError)
        assert refusal.retryable
        assert refusal.overloaded
        assert engine.summary().attempts == 2
        assert statuses(engine.submit(attempts(1, seed=2))) == ["applied"]


def test_a_caller_may_reuse_its_arrays(engine, ledger):
    times_ms, text = np.full(3, 1000.0), np.frombuffer(bytearray(b"abc"), np.uint8)
    ids = pa.StringArray.from_buffers(3, pa.py_buffer(np.arange(4, dtype=np.int32)), pa.py_buffer(text))
    engine.submit(attempts(3).set_column(0, "attempt_id", ids).set_column(5, "response_time_ms", pa.array(times_ms)))
    times_ms[:], text[:] = 9000, ord("z")
    engine.close()
    stored = eloledger.sql(ledger, "SELECT attempt_id, response_time_ms FROM attempts ORDER BY recorded_at")
    assert stored.to_pydict() == {"attempt_id": ["a", "b", "c"], "response_time_ms": [1000] * 3}


def test_a_long_call_lets_other_work_in_between_its_turns(engine):
    rows = attempts(2 * BATCH_ROWS + 1)

    async def watch(coordinator):
        call, seen = asyncio.create_task(coordinator.lanes.submit(rows, ordered=True)), set()
        while not call.done():
            seen.add(coordinator.journal.unsealed_rows)
            await asyncio.sleep(0)
        return seen

    assert {BATCH_ROWS, 2 * BATCH_ROWS} <= engine.session.run(watch)
