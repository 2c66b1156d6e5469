from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import eloledger
from eloledger_actors.topology import Limits
from eloledger_model.errors import StorageError
from tests.replay.crashes import crash_copies
from tests.traffic import attempt, attempts

CHILD = "SECRET-child"
LATER = datetime(2100, 1, 1, tzinfo=UTC)


def answers(seed):
    more = {"session_id": "SECRET-session", "input_method": "SECRET-device", "timestamp": LATER, "skill_ids": ["sums"]}
    return [attempt(f"SECRET-{seed}-{n}", CHILD, f"item-{n}", n % 2 == 0, **more) for n in range(3)]


def play(engine, seeds):
    for seed in seeds:
        engine.head()
        engine.submit(attempts(30, learners=4, items=4, seed=seed))
        engine.submit(answers(seed))


def files_that_know(ledger):
    """By their bytes, which covers footers and statistics, and by their decoded rows."""

    def text(file):
        rows = pq.read_table(file).to_pylist() if file.read_bytes()[:4] == file.read_bytes()[-4:] == b"PAR1" else ""
        return f"{file.name} {file.read_bytes()} {rows}"

    return [file for file in ledger.rglob("*") if file.is_file() and "SECRET" in text(file)]


def everyone_else(engine):
    return [engine.learner(f"learner-{number}") for number in range(4)], engine.items().sort_by("item_id")


@pytest.mark.parametrize("rating_per", ["learner", "skill"])
def test_no_file_knows_the_learner_and_nobody_else_moves(ledger, rating_per):
    with eloledger.open(ledger, runtime="local", rating_per=rating_per) as engine:
        play(engine, range(Limits.compact_at_segments))
        engine.void("item-2")
    query = f"FROM attempts WHERE learner_id <> '{CHILD}'", f"FROM learners WHERE learner_id <> '{CHILD}'", "FROM items"
    with eloledger.open(ledger, runtime="local", learner_shards=3, item_shards=2) as engine:
        engine.set_untimed([CHILD])
        engine.set_alarm(CHILD, LATER)
        play(engine, [20, 21])
        before = everyone_else(engine), [eloledger.sql(ledger, f"{part} ORDER BY ALL") for part in query]
        assert {file.parent.name for file in files_that_know(ledger)} == {"segments", "logs", "alarms"}
        engine.erase(CHILD)
        assert not files_that_know(ledger)
        assert (everyone_else(engine), [eloledger.sql(ledger, f"{part} ORDER BY ALL") for part in query]) == before
        assert engine.learner(CHILD) is None
        engine.submit(attempts(30, learners=4, items=4, seed=30))
        digest = engine.digest()
    assert not files_that_know(ledger)
    assert (found := eloledger.replay(ledger)).ok and found.digest == digest
    kept = eloledger.sql(ledger, "FROM ledger WHERE kind = 'erased'")
    assert {name for name in kept.column_names if kept[name].null_count < len(kept)} == {
        *("recorded_at", "kind", "rule_version", "item_id", "skill_ids"),
        *("item_difficulty_before", "item_difficulty_after", "item_error_before", "item_error_after"),
    }


def test_the_cache_forgets_the_learners_key(ledger):
    with eloledger.open(ledger, runtime="local") as engine:
        play(engine, [0])
    cached = [file.read_bytes() for file in ledger.glob("cache/*/*")]
    with eloledger.open(ledger, runtime="local") as engine:
        key = bytes.fromhex(engine.erase(CHILD).learner_key)
        assert not any(key in file.read_bytes() for file in ledger.glob("cache/*/*"))
    assert any(key in data for data in cached)
    assert not any(key in file.read_bytes() for file in ledger.glob("cache/*/*"))


def test_others_go_on_as_if_nothing_had_happened(engine, tmp_path):
    with eloledger.open(tmp_path / "twin", runtime="local") as twin:
        for each in (engine, twin):
            play(each, [0, 1])
        engine.erase(CHILD)
        results = [each.submit(attempts(60, learners=4, items=4, seed=1)) for each in (engine, twin)]
    assert results[0].drop("recorded_at") == results[1].drop("recorded_at")


def test_late_retries_are_refused_and_leave_no_trace(engine, ledger):
    play(engine, [0])
    engine.erase(CHILD)
    for reopen in (False, True):
        with eloledger.open(ledger, runtime="local") if reopen else engine as opened:
            results = opened.submit([*answers(0), *answers(1), attempt(str(reopen))])
            assert results["status"].to_pylist() == ["rejected"] * 6 + ["applied"]
            assert "erased" in results["reason"][0].as_py() and not files_that_know(ledger)


def test_a_crash_at_any_step_leaves_all_or_nothing(engine, ledger):
    play(engine, [0, 1])
    engine.set_alarm(CHILD, LATER)
    before, outcomes = everyone_else(engine), set()
    with crash_copies(ledger) as copies:
        engine.erase(CHILD)
    for copy in copies:
        assert eloledger.replay(copy).ok, copy
        with eloledger.open(copy, runtime="local") as reopened:
            outcomes.add(happened := reopened.learner(CHILD) is None)
            assert happened != bool(files_that_know(copy)), copy
            assert reopened.erase(CHILD).rows == 6
            assert not files_that_know(copy), copy
            assert (everyone_else(reopened), reopened.digest()) == (before, engine.digest())
    assert outcomes == {False, True}


@pytest.mark.parametrize("failing", range(3))
def test_a_failing_disk_is_mended_by_repeating(engine, ledger, monkeypatch, failing):
    play(engine, [0])
    engine.set_alarm(CHILD, LATER)
    store, calls = engine.session.setup.store, iter(range(1000))

    def delete(names, really=store.delete):
        names = list(names)
        if names and next(calls) == failing:
            raise StorageError("The disk is failing.")
        really(names)

    monkeypatch.setattr(store, "delete", delete)
    with pytest.raises(StorageError):
        engine.erase(CHILD)
    assert engine.erase(CHILD).rows == 3 and not files_that_know(ledger)


def test_traffic_that_races_an_erasure_is_erased_or_refused(engine, ledger):
    early = [engine.submit_later(answers(seed), ordered=seed % 2 == 0) for seed in range(20)]
    erasing = engine.session.start(lambda coordinator: coordinator.controls.erase(CHILD))
    late = [engine.submit_later(answers(seed), ordered=seed % 2 == 0) for seed in range(20, 40)]
    statuses = pa.concat_tables(call.result() for call in early + late)["status"].to_pylist()
    assert erasing.result().rows == statuses.count("applied") == 120 - statuses.count("rejected")
    assert not files_that_know(ledger) and eloledger.replay(ledger).ok


def test_ray_shards_forget_too(ledger, ray_running):
    with eloledger.open(ledger, learner_shards=1, item_shards=1) as engine:
        play(engine, [0])
        engine.void("item-1")
        engine.erase(CHILD)
        assert engine.learner(CHILD) is None and engine.digest() == eloledger.replay(ledger).digest
    assert not files_that_know(ledger)


def test_the_command_gives_the_same_receipt_twice(engine, ledger, cli):
    play(engine, [0])
    head = engine.head()
    engine.close()
    receipt = cli("erase", ledger, CHILD, "--json").json
    assert (receipt["rows"], receipt["old_head"], receipt["new_head"]) == (3, head, eloledger.replay(ledger).head)
    assert cli("erase", ledger, CHILD, "--json").json == receipt
    assert "NO ROW HAD THIS ID" in cli("erase", ledger, "SECRET-stranger").out
    assert not files_that_know(ledger) and eloledger.replay(ledger, expect=head).ok
    assert cli("erase", ledger.with_name("missing"), CHILD).status == 2
