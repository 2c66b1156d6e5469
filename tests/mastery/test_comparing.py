"""The mastery models in `evaluate`, with its intervals, plots and warning of leaks."""

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.special import expit

import eloledger
from eloledger.comparing.intervals import auc_interval, log_loss_interval
from eloledger.comparing.leaks import leaking_rows
from eloledger_ledger.rows import one_batch
from eloledger_model import metrics
from tests.mastery.learners import attempts, bkt_answers, classroom, in_one_skill


@pytest.fixture
def save(tmp_path):
    def write(table, name="log.parquet"):
        pq.write_table(table, tmp_path / name)
        return tmp_path / name

    return write


def test_models_and_rules_are_scored_on_the_same_rows(cli, save, tmp_path):
    file = save(in_one_skill(bkt_answers(np.random.default_rng(0), 300, 12, 0.2, 0.2, 0.15, 0.1)))
    names = ["bkt", "classic", "afm", "irt-2pl", "hlr"]
    ran = cli("evaluate", file, *(f"--model={name}" for name in names), "--plot", tmp_path / "plot.html", "--json")
    scores = ran.json["models"]
    assert [score["model"] for score in scores] == names and ran.json["warnings"] == []
    assert min(scores, key=lambda score: score["log_loss"])["model"] == "bkt"
    for score in scores:
        assert sum(each["attempts"] for each in score["calibration"]) == 3600 and score["fit_seconds"] > 0
        for measure in ("auc", "log_loss"):
            assert score[f"{measure}_interval"]["low"] < score[measure] < score[f"{measure}_interval"]["high"]
    assert (tmp_path / "plot.html").read_text().count('aria-label="Calibration of') == len(names)


def test_a_test_file_scores_as_fit_and_predict_do_and_afm_forgets_whom_it_met(save):
    train, test = classroom(0), classroom(1)
    strangers = test.set_column(1, "learner_id", [np.char.add("new", test["learner_id"].to_numpy().astype(str))])
    done = eloledger.evaluate(save(train), test=save(test, "test.parquet"), models=["afm", "pfa"])
    for score in done.models:
        chances = eloledger.fit(score.model, train).predict(strangers)["p_correct"].to_numpy()
        assert score.log_loss == pytest.approx(metrics.log_loss(test["correct"].to_numpy(), chances))


def test_a_rules_options_are_not_for_a_model(cli, save, tmp_path):
    for options in (["--rule", "bkt"], ["--set", "k_min=1"], ["--out", tmp_path / "settings.json"]):
        ran = cli("evaluate", save(classroom()), "--model", "bkt", *options)
        assert ran.status == 2 and "rule" in ran.err


def test_intervals_cover_the_truth_though_a_learners_answers_are_alike():
    random = np.random.default_rng(1)

    def sample(learners):
        learner = np.repeat(np.arange(learners), 30)
        known = random.normal(size=learners)[learner] + random.normal(0, 0.5, len(learner))
        return random.random(len(learner)) < expit(known + random.normal(size=learners)[learner]), expit(known), learner

    everyone = sample(30_000)[:2]
    for measure, interval in ((metrics.auc, auc_interval), (metrics.log_loss, log_loss_interval)):
        truth, found = measure(*everyone), [interval(*sample(100)) for _ in range(400)]
        assert np.mean([low < truth < high for low, high in found]) == pytest.approx(0.95, abs=0.03)
    assert auc_interval(*sample(1)) is log_loss_interval(*sample(1)) is None


def test_an_answer_written_once_for_each_skill_is_a_leak_and_a_run_of_right_answers_is_not(cli, save):
    answers = np.random.default_rng(2).random((100, 5)) < 0.6
    doubled = attempts(np.arange(100)[:, None], np.tile(["a", "b"], 5), np.repeat(answers, 2, axis=1), ["a", "b"] * 500)
    assert leaking_rows(one_batch(doubled)) == 500
    assert "500 of the 1,000" in cli("evaluate", save(doubled), "--model", "bkt").err
    assert leaking_rows(one_batch(attempts("ana", "i", [1, 1, 1], days=[1, 1, 2]))) == 1
    for honest in (classroom(), in_one_skill(np.ones((100, 20))), in_one_skill(answers)):
        assert leaking_rows(one_batch(honest)) == 0


@pytest.mark.parametrize(
    ("files", "leaks", "lowest"),
    [
        ("assistments09-piech/builder_{}.csv", True, {"bkt": 0.755, "bkt-forget": 0.82}),
        ("assistments09-clean/preprocessed_data_{}.csv", False, {"pfa": 0.709}),
    ],
)
def test_published_figures_are_reached(shared_data, files, leaks, lowest):
    train, test = (shared_data / files.format(part) for part in ("train", "test"))
    done = eloledger.evaluate(train, test=test, models=list(lowest))
    assert bool(done.leaking_rows) == leaks
    assert all(score.auc >= lowest[score.model] for score in done.models)
