import numpy as np
import pytest

import eloledger
from eloledger_simulation.experiments import estimate

SMALL = {"experiment.seeds": 3, "experiment.learners": 120, "experiment.attempts_per_learner": 80, "bank.items": 150}


def test_intervals_cover_the_truth_nineteen_times_in_twenty():
    intervals = list(map(estimate, np.random.default_rng(0).normal(3, 2, (2000, 5))))
    assert np.mean([low < 3 < high for _, low, high in intervals]) == pytest.approx(0.95, abs=0.015)


def test_the_naive_design_loses_updates_and_the_actors_none(cli, tmp_path):
    page = tmp_path / "lost.html"
    result = cli("experiment", "lost-updates", "--runtime=local", "--seeds=2", "--json", "--out", page).json
    assert result["attempts"] == {"naive": 2000, "actors": 2000}
    assert result["lost_updates"]["naive"] > 10 and result["lost_updates"]["actors"] == 0
    assert result["difficulty_error"]["naive"]["mean"] > 1 and result["difficulty_error"]["actors"]["mean"] == 0
    assert page.read_text().count("<svg") == 2


def test_with_one_worker_the_naive_design_loses_nothing():
    alone = {
        "experiment.workers": 1,
        "experiment.seeds": 2,
        "experiment.learners": 10,
        "traffic.attempts_per_session": 9,
    }
    result = eloledger.experiment("lost-updates", changes=alone, runtime="local")
    assert result.lost_updates["naive"] == 0 and result.rating_error["naive"].mean == 0


def test_adaptive_selection_suits_items_better_than_a_fair_staircase(tmp_path):
    result = eloledger.experiment("staircase", changes=SMALL, out=tmp_path / "page.html")
    assert result.measures["success_rate"]["staircase"].mean == pytest.approx(0.77, abs=0.06)
    assert result.measures["well_suited_share"]["difference"].low > 0
    assert "cannot show learning gains" in (tmp_path / "page.html").read_text()


def test_mashing_never_pays(tmp_path):
    result = eloledger.experiment("guessing", changes=SMALL, out=tmp_path / "page.html")
    assert all(gains["mash every item"].high < -200 for gains in result.gains.values())
    assert "mash every item" not in result.pays


def test_new_items_need_more_than_ten_responses(tmp_path):
    result = eloledger.experiment("cold-start", changes=SMALL | {"bank.items": 80}, out=tmp_path / "page.html")
    for start in result.starts.values():
        assert start.within_share[0].mean < min(0.8, start.within_share[-1].mean - 0.15)
        assert start.responses_needed is None or start.responses_needed > 10


def test_an_option_that_would_do_nothing_is_refused(cli):
    ran = cli("experiment", "staircase", "--rule=classic")
    assert ran.status == 2 and "takes no rule" in ran.err


def test_a_bank_that_leaves_no_choice_is_refused(cli):
    ran = cli("experiment", "cold-start", "--set=bank.items=1")
    assert ran.status == 2 and "at least 20" in ran.err
