"""`mastery` on a ledger, and the places where its results show."""

import time
from datetime import datetime, timedelta

import pyarrow.parquet as pq
import pytest

import eloledger
from eloledger.mastering import batch, nightly, results
from eloledger_model.mastery import MODELS, bkt
from tests.mastery.learners import attempts, classroom

EVERYTHING = "SELECT * EXCLUDE (computed_at) FROM mastery"


def stored(ledger):
    return sorted((ledger / "derived").glob("*"))


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_results_are_stamped_and_replace_the_last(cli, engine, ledger, tmp_path, monkeypatch):
    monkeypatch.setattr(results, "_GROUP_ROWS", 7)
    assert len(eloledger.sql(ledger, EVERYTHING)) == cli("mastery", ledger, "--json").json["rows"] == 0
    engine.submit(table := classroom())
    assert eloledger.mastery(ledger).unsealed == 600
    head = engine.head()
    done = cli("mastery", ledger, "--out", tmp_path / "copy.csv", "--json").json
    assert [done[name] for name in ("attempts", "learners", "skills", "head", "unsealed")] == [600, 30, 4, head, 0]
    assert [str(file) for file in stored(ledger)] == [done["file"]]
    assert pq.read_metadata(done["file"]).metadata[b"head"].decode() == head
    expected, found = eloledger.fit("bkt", table).mastery(table), eloledger.sql(ledger, EVERYTHING)
    assert found.select(expected.column_names).to_pylist() == expected.to_pylist()
    assert set(found["head"].to_pylist()) == {head} and not found["due_at"].null_count
    assert len((tmp_path / "copy.csv").read_text().splitlines()) == 1 + len(found)
    theirs = [row["skill_id"] for row in expected.to_pylist() if row["learner_id"] == "17"]
    assert [row["skill_id"] for row in cli("progress", ledger, "17", "--json").json["skills"]] == theirs
    assert eloledger.replay(ledger).ok


@pytest.mark.parametrize("model", sorted(set(MODELS) - {"dkt"}))
def test_every_model_fills_every_column(engine, ledger, model):
    engine.submit(classroom().drop_columns("timestamp"))
    eloledger.mastery(ledger, model)
    found = eloledger.sql(ledger, EVERYTHING).drop_columns("skill_id")
    assert len(found) > 100 and not found.to_pandas().isna().any(axis=None)


def test_late_tags_count_and_voided_items_do_not(engine, ledger):
    engine.submit(attempts("ana", ["late", "broken", "late"], True))
    engine.register_items([{"item_id": "late", "skill_ids": ["sums"]}])
    engine.void("broken")
    eloledger.mastery(ledger)
    assert eloledger.sql(ledger, "SELECT skill_id, attempts FROM mastery").to_pylist() == [
        {"skill_id": "sums", "attempts": 2}
    ]


def test_results_from_before_an_erasure_are_never_shown(engine, ledger):
    engine.submit(classroom())
    eloledger.mastery(ledger)
    [file] = stored(ledger)
    data = file.read_bytes()
    engine.erase("17")
    assert stored(ledger) == []
    file.write_bytes(data)  # As if the erasure had been interrupted.
    assert len(eloledger.sql(ledger, EVERYTHING)) == 0
    with pytest.raises(eloledger.InputError, match="no mastery results"):
        eloledger.progress(ledger, "17")
    assert eloledger.mastery(ledger).learners == 29 and not file.exists()


@pytest.mark.parametrize("moment", ["practice_of", "encode_mastery", "replace_mastery"])
def test_an_erasure_during_a_run_leaves_no_trace_in_its_results(engine, ledger, monkeypatch, moment):
    engine.submit(classroom())
    step = getattr(batch, moment)

    def overtaken(*arguments):
        monkeypatch.undo()
        engine.erase("17")
        return step(*arguments)

    monkeypatch.setattr(batch, moment, overtaken)
    assert eloledger.mastery(ledger).learners == 29
    [file] = stored(ledger)
    assert "17" not in pq.read_table(file)["learner_id"].to_pylist()


def test_damaged_results_spoil_nothing_else(cli, engine, ledger):
    engine.submit(classroom())
    eloledger.mastery(ledger)
    stored(ledger)[0].write_bytes(b"PAR1 and no more")
    assert len(eloledger.sql(ledger, "FROM attempts")) == 600
    ran = cli("progress", ledger, "17")
    assert ran.status == 1 and "eloledger mastery" in ran.err
    assert cli("sql", ledger, "FROM mastery").status


def test_the_page_sorts_skills_in_plain_words_and_keeps_names_as_text(cli, engine, ledger, tmp_path):
    skills = ["<script>sums"] * 6 + ["taking away"] * 6 + ["halves"]
    engine.submit(attempts("<b>ana", "i", [1] * 6 + [0] * 6 + [1], skills, range(13)))
    eloledger.mastery(ledger)
    assert cli("progress", ledger, "<b>ana", "--out", tmp_path / "ana.html").status == 0
    page = (tmp_path / "ana.html").read_text()
    order = ["<h2>Mastered", "&lt;script&gt;sums", ">Now<", "<h2>Needs practice", "taking away", "<h2>Just", "halves"]
    assert sorted(order, key=page.index) == order and "<script" not in page and "<b>" not in page
    assert "Needs practice" in cli("progress", ledger, "<b>ana").out
    assert cli("progress", ledger, "nobody").status == 2


def test_the_alarm_runs_when_results_are_missing_or_from_before_the_hour(engine, ledger, monkeypatch):
    monkeypatch.setattr(nightly, "LOOK_EVERY", timedelta(milliseconds=50))
    engine.submit(classroom())
    nightly.run_nightly(engine, (datetime.now() - timedelta(hours=1)).time(), "pfa", on_ray=False)
    until(lambda: stored(ledger))
    first = stored(ledger)
    for _ in range(2):
        rung = engine.get_alarm(nightly.ALARM)
        until(lambda rung=rung: engine.get_alarm(nightly.ALARM) != rung)
    assert stored(ledger) == first
    old = first[0].rename(first[0].with_name(f"mastery-0-{time.time_ns() - 2 * 3600 * 10**9}.parquet"))
    until(lambda: not old.exists())
    engine.erase("17")
    until(lambda: stored(ledger))
    found = eloledger.sql(
        ledger, "SELECT count(DISTINCT learner_id) AS learners, model, head FROM mastery GROUP BY ALL"
    )
    assert found.to_pylist() == [{"learners": 29, "model": "pfa", "head": engine.head()}]


def test_ray_tasks_give_the_same_results(ray_running, engine, ledger, monkeypatch):
    monkeypatch.setattr(bkt, "_STEPS_A_JOB", 100)
    engine.submit(classroom())
    eloledger.mastery(ledger)
    local = eloledger.sql(ledger, EVERYTHING)
    eloledger.mastery(ledger, runtime="ray")
    assert eloledger.sql(ledger, EVERYTHING) == local
