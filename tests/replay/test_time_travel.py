import time
from datetime import UTC, datetime, timedelta, timezone

import pytest

import eloledger
from eloledger.moments import stamp_of
from tests.replay.forgery import manifest_of
from tests.traffic import attempt, attempts


@pytest.fixture
def moments(engine):
    """After each event in a ledger's life: the time, and what the live engine said."""
    seen = []
    for event in (
        lambda: None,
        lambda: engine.submit(attempts(200, seed=1)),
        lambda: engine.register_items([{"item_id": "new", "difficulty": 1700, "time_limit_ms": 9000}]),
        lambda: engine.change_rule("classic", {"k_min": 20}),
        lambda: engine.submit(attempts(200, seed=2)),
        lambda: engine.set_untimed(["ada"]),
        engine.head,
        lambda: engine.retire_items(["new"]),
        lambda: engine.void("item-1"),
        lambda: engine.submit(attempts(200, seed=3)),
    ):
        event()
        seen.append((datetime.now(UTC), engine.digest(), said_by(engine)))
        time.sleep(0.001)
    return seen


def said_by(engine):
    return engine.settings(), engine.items().sort_by("item_id"), engine.next_items("ada", 21)


def test_until_gives_the_digest_of_the_moment(moments, ledger, cli):
    for moment, digest, _ in moments:
        assert cli("replay", ledger, "--until", moment.isoformat(), "--json").json["digest"] == digest


def test_until_can_stop_inside_a_batch(engine, ledger, tmp_path):
    rows = attempts(100)
    stamp = engine.submit(rows)["recorded_at"][36].as_py()
    with eloledger.open(tmp_path / "shorter", runtime="local") as shorter:
        shorter.submit(rows[:37])
        assert eloledger.replay(ledger, until=stamp).digest == shorter.digest()
    [[shown]] = eloledger.sql(ledger, "SELECT recorded_at::TEXT FROM attempts WHERE attempt_id = '0-36'").columns
    assert eloledger.replay(ledger, until=shown.as_py()).attempts == 37


def test_restore_can_stop_inside_any_segment_or_the_log(engine, ledger, tmp_path):
    stamps = []
    for seed in range(3):
        engine.head()
        stamps += engine.submit(attempts(10, seed=seed))["recorded_at"].to_pylist()
    for count in (4, 10, 15, 20, 26):
        restored = eloledger.restore(ledger, tmp_path / str(count), until=stamps[count - 1])
        replayed = eloledger.replay(tmp_path / str(count), expect=restored.head)
        assert (replayed.ok, replayed.attempts, replayed.digest) == (True, count, restored.digest)


def test_restore_brings_back_each_moment(moments, ledger, tmp_path):
    for number, (moment, digest, said) in enumerate(moments):
        restored = eloledger.restore(ledger, tmp_path / str(number), until=moment)
        assert restored.digest == digest and eloledger.replay(tmp_path / str(number), expect=restored.head).ok
        with eloledger.open(tmp_path / str(number), runtime="local") as engine:
            assert (engine.digest(), said_by(engine)) == (digest, said)
            retry, late = engine.submit([*attempts(200, seed=2)[:1].to_pylist(), attempt(item_id="item-1")])["status"]
            assert (retry.as_py() == "duplicate", late.as_py() == "rejected") == (number >= 4, number >= 8)
    again = eloledger.restore(tmp_path / "9", tmp_path / "again", until=moments[3][0])
    assert again.digest == moments[3][1] and manifest_of(tmp_path / "again").versions[-1].rule == "classic"


def test_restore_never_brings_an_erased_learner_back(moments, engine, ledger, tmp_path, cli):
    engine.erase("learner-1")
    assert cli("restore", ledger, tmp_path / "new", "--until", moments[1][0].isoformat()).status == 0
    with eloledger.open(tmp_path / "new", runtime="local") as restored:
        assert restored.learner("learner-1") is None
        assert restored.submit([attempt(learner_id="learner-1")])["status"].to_pylist() == ["rejected"]
        restored.erase("learner-2")
    assert eloledger.replay(tmp_path / "new").ok


def test_restore_stops_at_damage_unless_it_lies_later(engine, ledger, tmp_path, cli):
    stamp = engine.submit(attempts(50))["recorded_at"][-1].as_py()
    engine.head()
    engine.submit(attempts(50, seed=1))
    engine.close()
    (ledger / manifest_of(ledger).segments[1].file).write_bytes(b"lost")
    assert cli("restore", ledger, tmp_path / "new").status == 1
    assert [path.name for path in tmp_path.iterdir()] == ["ledger"]
    assert eloledger.restore(ledger, tmp_path / "new", until=stamp).attempts == 50
    assert cli("restore", ledger, tmp_path / "new", "--until", stamp).status == 2
    assert cli("restore", ledger, ledger / "inside", "--until", stamp).status == 2


def test_spellings_of_a_moment():
    stamp = 1_772_359_200 * 10**9
    east = datetime(2026, 3, 1, 12, tzinfo=timezone(timedelta(hours=2)))
    for same in ("2026-03-01T10:00Z", "2026-03-01 10:00", " 2026-03-01t12:00+02:00", "20260301T10", east, str(stamp)):
        assert stamp_of(same) == stamp
    assert stamp_of("9999-01-01") > stamp > stamp_of("0001-01-01")
    for unclear in ("yesterday", "01/03/2026", stamp // 10**9, stamp // 10**6, "", 1.5, -stamp):
        with pytest.raises(eloledger.InputError, match="not a time"):
            stamp_of(unclear)
