import json

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

import eloledger
from eloledger.mastering.sources import once_each
from eloledger_model import predictors
from eloledger_model.predictors import RulePredictor
from eloledger_model.settings import RULES, Settings
from eloledger_simulation.population import Population
from tests.traffic import attempts


def log(learners, seed=0):
    """Forty answers each, to random items of one bank."""
    population, random = Population(200, 30, 0, growth_logits=3, skills=3), np.random.default_rng(seed)
    who = np.tile(learners, 40)
    items = random.integers(0, 30, len(who))
    ids = {"learner_id": population.learner_ids.take(who), "item_id": population.item_ids.take(items)}
    return pa.table({**ids, "skill_ids": (items % 3).astype(str), "correct": population.answer(who, items)["correct"]})


@pytest.fixture
def save(tmp_path):
    def write(table, name="log.csv"):
        pyarrow.csv.write_csv(table, tmp_path / name)
        return tmp_path / name

    return write


@pytest.mark.parametrize("rule", RULES)
def test_a_forecast_sees_only_the_same_learners_earlier_answers(rule):
    training, testing = (log(learners).drop_columns("skill_ids") for learners in (range(50), range(50, 55)))
    predictor = RulePredictor(Settings(rule))
    predictor.fit(training.to_batches()[0])
    before = predictor.predict(testing.to_batches()[0])
    correct = testing["correct"].to_numpy() ^ (np.arange(len(testing)) == 100)
    after = predictor.predict(testing.set_column(2, "correct", [correct]).to_batches()[0])
    assert np.flatnonzero(before != after).tolist() == list(range(105, 200, 5))


def test_forecasts_do_not_depend_on_the_parts_that_a_log_is_taken_in(monkeypatch):
    def forecasts():
        predictor = RulePredictor(Settings())
        predictor.fit(attempts(500).to_batches()[0])
        return predictor.predict(attempts(300, items=25, seed=1).to_batches()[0]).tolist()

    whole = forecasts()
    monkeypatch.setattr(predictors, "_PART_ROWS", 37)
    assert forecasts() == whole


def test_folds_are_seeded_and_cover_every_attempt(save, cli):
    file = save(log(range(60)))
    first, again, other = (cli("evaluate", file, "--seed", seed, "--json").json for seed in (0, 0, 1))
    assert [score["model"] for score in first["models"]] == ["steady", "classic", "math-garden"]
    assert first["models"][0]["auc"] == again["models"][0]["auc"] != other["models"][0]["auc"]
    for score in first["models"]:
        assert score["auc"] > 0.85
        assert sum(each["attempts"] for each in score["calibration"]) == first["attempts"] == 2400
    assert f"{first['models'][0]['auc']:.4f}" in cli("evaluate", file).out


def test_shuffled_labels_score_a_half(save):
    rows = log(range(200))
    shuffled = rows.set_column(3, "correct", [np.random.default_rng(0).permutation(rows["correct"].to_numpy())])
    assert [score.auc for score in eloledger.evaluate(save(shuffled)).models] == pytest.approx([0.5] * 3, abs=0.02)


@pytest.mark.parametrize("rule", ["steady", "classic"])
def test_tuning_ignores_the_test_file_and_a_ledger_adopts_the_result(rule, save, cli, tmp_path, ledger):
    training, out = save(log(range(100))), tmp_path / "settings.json"
    tests = save(log(range(100, 200)), "test.csv"), save(log(range(100, 110), 1), "other.csv")
    plain = cli("evaluate", training, "--test", tests[0], "--model", rule, "--json").json["models"][0]
    tuned, other = (
        cli("evaluate", training, "--test", test, "--model", rule, "--tune", "--out", out, "--json").json["models"][0]
        for test in tests
    )
    assert tuned["log_loss"] < plain["log_loss"]
    assert tuned["settings"] == other["settings"] == json.loads(out.read_text())
    assert (
        cli("evaluate", training, "--test", tests[0], "--settings", out, "--json").json["models"][0]["auc"]
        == tuned["auc"]
    )
    assert cli("import", ledger, training, "--settings", out).status == 0
    assert cli("replay", ledger).status == 0


def test_a_repeated_attempt_counts_once(save):
    rows = log(range(5))
    rows = rows.append_column("attempt_id", [np.arange(len(rows))])
    assert eloledger.evaluate(save(pa.concat_tables([rows, rows]))).attempts == len(rows)


def test_a_repeat_is_found_in_a_later_batch():
    first, second, names = attempts(100), attempts(100, seed=1), ["learner_id", "skill_ids", "correct"]
    rows = once_each([first, pa.concat_tables([second, first[20:50]])], names)
    assert rows.to_pylist() == pa.concat_tables([first, second]).select(rows.schema.names).to_pylist()
    assert sorted(rows.schema.names) == sorted(names)


def test_learners_in_both_files_are_pointed_out(save, cli):
    ran = cli("evaluate", save(log(range(5))), "--test", save(log(range(3, 8)), "test.csv"))
    assert (ran.status, "2 learner ids are in both files" in ran.err) == (0, True)


@pytest.mark.parametrize(
    ("learners", "options", "named"),
    [
        (1, [], "one learner"),
        (0, [], "no attempts"),
        (3, ["--model", "elo"], "no model 'elo'"),
        (3, ["--folds", 1], "folds"),
    ],
)
def test_bad_requests_are_named(learners, options, named, save, cli):
    ran = cli("evaluate", save(log(range(3))[:0] if not learners else log(range(learners))), *options)
    assert (ran.status, named in ran.err) == (2, True)


def test_the_log_is_never_overwritten(save, cli):
    file = save(log(range(3)))
    before = file.read_bytes()
    assert (cli("evaluate", file, "--out", file).status, file.read_bytes()) == (2, before)


def test_the_default_rule_on_a_real_log(shared_data):
    training, test = (shared_data / f"assistments09-clean/preprocessed_data_{part}.csv" for part in ("train", "test"))
    assert eloledger.evaluate(training, test=test, models=["steady"]).models[0].auc >= 0.772
