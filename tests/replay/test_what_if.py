import pyarrow.compute as pc
import pyarrow.csv
import pytest

import eloledger
from eloledger_model.metrics import auc, log_loss
from tests.traffic import attempt, attempts


@pytest.fixture
def eventful(engine, ledger):
    engine.register_items([{"item_id": "item-1", "difficulty": 1300}])
    engine.submit(attempts(400, learners=8, items=6))
    engine.void("item-2")
    engine.change_rule("classic", {"k_min": 30})
    engine.submit(attempts(400, learners=8, items=6, seed=1))
    engine.erase("learner-1")
    engine.submit(attempts(100, learners=8, items=6, seed=2))
    return ledger


def test_unchanged_settings_give_the_ledgers_own_digest(eventful, engine, cli):
    found = eloledger.what_if(eventful)
    [outcome] = found.outcomes
    assert outcome.digest == found.actual.digest == engine.digest()
    assert outcome.predictions == outcome.actual_predictions and outcome.learner_shift.movers == ()
    assert "the ledger's own" in (shown := cli("what-if", eventful).out) and "stay as they were" in shown


@pytest.mark.parametrize(
    "settings", [{"rule": "classic"}, {"constants": {"k_min": 60}}, {"rule": "math-garden", "rating_per": "skill"}]
)
def test_a_scenario_is_the_ledger_that_would_have_been(engine, ledger, tmp_path, settings):
    rows = attempts(1000, learners=8, items=6)
    kept = (
        (pc.field("item_id") != "item-1") & (pc.field("item_id") != "item-2") & (pc.field("learner_id") != "learner-3")
    )
    stored = engine.submit(rows).filter(kept)
    engine.void("item-2")
    [outcome] = eloledger.what_if(ledger, without_items="item-1", without_learners=["learner-3"], **settings).outcomes
    with eloledger.open(tmp_path / "other", runtime="local", **settings) as other:
        results = other.submit(rows.filter(kept))
        assert (outcome.digest, outcome.attempts) == (other.digest(), len(results))
        for mover in outcome.learner_shift.movers if "rating_per" not in settings else ():
            assert (mover.actual, mover.what_if) == (engine.learner(mover.id).rating, other.learner(mover.id).rating)
    for scored, table in ((outcome.predictions, results), (outcome.actual_predictions, stored)):
        answers = table["correct"].to_numpy(), table["p_correct"].to_numpy()
        assert (scored.auc, scored.log_loss) == (auc(*answers), log_loss(*answers))
    assert outcome.item_shift.compared == 4


def test_an_erased_answer_moves_its_item_but_does_not_pin_it(ledger):
    with eloledger.open(ledger, runtime="local", rule="classic") as engine:
        [step] = engine.submit([attempt("1", "ada"), attempt("2", "gone", correct=False)])[1:].to_pylist()
        engine.erase("gone")
    [mover] = eloledger.what_if(ledger, without_learners=["ada"]).outcomes[0].item_shift.movers
    assert mover.what_if == pytest.approx(1500 + step["item_difficulty_after"] - step["item_difficulty_before"])


def test_a_sweep_gives_the_same_on_ray(eventful, ray_running):
    sweep = {"k_min": [10, 40], "speed_weight": [0.5]}
    local = eloledger.what_if(eventful, sweep=sweep)
    assert len({outcome.digest for outcome in local.outcomes}) == 2
    assert eloledger.what_if(eventful, sweep=sweep, runtime="ray") == local


def test_the_command_writes_every_rating_both_ways(engine, ledger, tmp_path, cli):
    engine.submit([attempt(learner_id="=1+1"), attempt(learner_id="bo")])
    ran = cli(
        "what-if", ledger, "--sweep", "k_max=20,40", "--without-learner", "bo", "--out", tmp_path / "r.csv", "--json"
    )
    assert [outcome["scenario"]["constants"] for outcome in ran.json["outcomes"]] == [{"k_max": 20}, {"k_max": 40}]
    rows = pyarrow.csv.read_csv(tmp_path / "r.csv").filter(pc.field("k_max") == 20).to_pylist()
    assert [(row["id"], row["what_if"] is None) for row in rows] == [("7x8", False), ("'=1+1", False), ("bo", True)]


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("--without-item", "itme-1", "no item 'itme-1'"),
        ("--set", "k_mim=3", "no constant 'k_mim'"),
        ("--rule", "glicko", "no rule 'glicko'"),
        ("--sweep", "k_min=" + "1," * 1000 + "1", "1,001 combinations"),
    ],
    ids=["item", "constant", "rule", "sweep"],
)
def test_mistakes_are_named(engine, ledger, cli, option, value, cause):
    ran = cli("what-if", ledger, option, value)
    assert ran.status == 2 and cause in ran.err


def test_an_empty_ledger_has_nothing_to_compare(engine, ledger, cli):
    assert "none to compare" in cli("what-if", ledger, "--rule", "classic").out
