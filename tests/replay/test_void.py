import pyarrow as pa
import pyarrow.compute as pc
import pytest

import eloledger
from eloledger_actors import controls
from eloledger_model.settings import RULES
from tests.replay.crashes import crash_copies
from tests.traffic import attempt, attempts

CATALOG = [{"item_id": f"item-{n}", "scale": f"scale-{n % 2}", "difficulty": 1400 + 50 * n} for n in range(5)]
RATINGS = "SELECT learner_id, scope, rating, standard_error FROM learners ORDER BY ALL"


def traffic(seed, without=()):
    rows = attempts(300, learners=6, items=6, seed=seed)
    return rows.filter(pc.invert(pc.is_in(rows["item_id"], pa.array(without, pa.string()))))


def difficulties(engine):
    return engine.items(["item-0", "item-4", "item-5"])


@pytest.mark.parametrize(
    ("rule", "rating_per"), [*zip(RULES, ["learner", "skill", "domain"], strict=True), (None, None)]
)
def test_ratings_become_what_they_would_have_been(ledger, tmp_path, rule, rating_per):
    settings, broken = {"runtime": "local", "rule": rule, "rating_per": rating_per}, ["item-1", "item-2"]
    with eloledger.open(ledger, learner_shards=2, item_shards=3, **settings) as engine:
        engine.register_items(CATALOG)
        engine.submit(traffic(0))
        engine.void("item-1")
        engine.submit(traffic(1))
        stored, summary = eloledger.sql(ledger, "FROM attempts ORDER BY recorded_at"), engine.summary()
        assert engine.void("item-2").answers == stored["item_id"].to_pylist().count("item-2")
        after, items = engine.summary(), difficulties(engine)
    with eloledger.open(tmp_path / "never", **settings) as never:
        never.register_items(CATALOG)
        never.submit(pa.concat_tables([traffic(0, broken), traffic(1, broken)]))
        assert difficulties(never) == items
    wanted, found = (eloledger.sql(path, RATINGS).to_pylist() for path in (tmp_path / "never", ledger))
    assert all(rating in found for rating in wanted)
    assert all(rating["rating"] == 1500 for rating in found if rating not in wanted)
    assert eloledger.sql(ledger, "FROM attempts ORDER BY recorded_at") == stored
    assert (after.attempts, after.learners, after.items) == (len(stored), summary.learners, summary.items)
    assert (replayed := eloledger.replay(ledger, expect=summary.head)).ok and replayed.digest == after.digest
    (ledger / "cache").rename(tmp_path / "dropped")
    with eloledger.open(ledger, runtime="local") as reopened:
        assert reopened.digest() == after.digest


def test_a_learner_who_answered_nothing_else_is_back_at_the_start(engine):
    engine.submit([attempt()])
    engine.void("7x8")
    assert (engine.learner("ada").rating, engine.learner("ada").attempts, engine.summary().learners) == (1500, 1, 1)


def test_it_is_never_served_or_rated_again(engine, ledger):
    first = engine.submit([attempt(), attempt("0", item_id="6x9")])
    engine.void("7x8")
    engine.close()
    with eloledger.open(ledger, runtime="local") as reopened:
        reopened.register_items([{"item_id": "7x8", "retired": False}])
        assert [item.item_id for item in reopened.next_items("bo", 5)] == ["6x9"]
        results = reopened.submit([attempt(), attempt("2"), attempt("3"), attempt("3", item_id="6x9")])
        assert results["status"].to_pylist() == ["duplicate", "rejected", "rejected", "applied"]
        assert results["learner_rating_after"][0] == first["learner_rating_after"][0]
        assert results["reason"][1].as_py() == "this item has been voided"


def test_repeating_it_changes_nothing(engine, ledger, cli):
    engine.submit(traffic(0))
    voided = engine.void("item-1")
    engine.submit(traffic(1))
    summary = engine.summary()
    engine.close()
    assert cli("void", ledger, "item-1", "--json").json == vars(voided)
    assert eloledger.replay(ledger).head == summary.head
    assert "no item 'item-9'" in cli("void", ledger, "item-9").err


def test_a_crash_at_any_step_is_mended_by_repeating(engine, ledger, monkeypatch):
    monkeypatch.setattr(controls, "BATCH_ROWS", 16)
    engine.submit(traffic(0))
    with crash_copies(ledger) as copies:
        engine.void("item-1")
    assert len({eloledger.replay(copy).digest for copy in copies}) > 2
    for copy in copies:
        with eloledger.open(copy, runtime="local") as reopened:
            reopened.void("item-1")
            assert reopened.digest() == engine.digest(), copy


def test_erased_answers_keep_their_pull_on_other_items(engine, ledger):
    engine.submit([attempt("1", "gone", "sound"), attempt("2", "gone", "broken"), attempt("3", "ada", "broken")])
    engine.erase("gone")
    sound = engine.items(["sound"])
    assert engine.void("broken") == controls.Voided("broken", 2, 1, 0)
    assert engine.items(["sound"]) == sound and eloledger.replay(ledger).digest == engine.digest()


def test_thousands_of_adjustments_at_once_replay_from_the_log_and_from_parquet(engine, ledger):
    engine.register_items([{"item_id": f"item-{n}", "difficulty": 1000 + n / 5} for n in range(5000)])
    unsealed = eloledger.replay(ledger)
    assert (unsealed.ok, unsealed.unsealed, unsealed.digest) == (True, 5000, engine.digest())
    engine.submit(attempts(30_000, learners=6000))
    assert engine.void("item-1").learners_adjusted > 4096
    sealed = eloledger.replay(ledger)
    assert (sealed.ok, sealed.unsealed, sealed.digest) == (True, 0, engine.digest())


@pytest.mark.parametrize("all_have_skills", [True, False])
def test_many_sleeping_states_go_on_as_if_the_item_had_never_been(ledger, tmp_path, all_have_skills):
    def played(seed):
        rows = attempts(20_000, learners=3000, items=30, seed=seed)
        rows = rows.filter(rows["skill_ids"].is_valid()) if all_have_skills else rows
        return rows, rows.filter(pc.not_equal(rows["item_id"], "item-1"))

    (before, spared), (_, after) = played(0), played(1)
    after = after.filter(pc.is_in(after["learner_id"], spared["learner_id"]))  # The others keep only their counts.
    for piece in before.to_batches(9000):  # So that the names come from several files.
        with eloledger.open(ledger, runtime="local") as engine:
            engine.submit(piece)
    with eloledger.open(ledger, runtime="local", learner_shards=2) as engine:
        assert engine.void("item-1").learners_adjusted > 2000
        forecasts, digest = engine.submit(after)["p_correct"], engine.digest()
    with eloledger.open(tmp_path / "never", runtime="local") as never:
        never.submit(spared)
        assert never.submit(after)["p_correct"] == forecasts
    assert eloledger.replay(ledger).digest == digest
