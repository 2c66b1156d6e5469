"""`steady`'s promises: for one answer, and in small versions of the studies in `benchmarks/rules.py`."""

from dataclasses import replace

import numpy as np
import pytest

from eloledger_model.settings import Settings
from eloledger_simulation import studies
from eloledger_simulation.studies import Cheat, World
from tests.rules.rows import rated

SMALL = World(seats=600, items=200, stay=500)


def first_answer(**given):
    row = {"learner_id": "a", "item_id": "x", "correct": True, "response_time_ms": 5e3, "time_limit_ms": 2e4}
    return rated([row | given], Settings())[0]


def gain(**given):
    return first_answer(**given).learner_rating_after - 1500


def test_speed_raises_the_stakes():
    fast, slow = ([gain(correct=correct, response_time_ms=ms) for correct in (True, False)] for ms in (2e3, 18e3))
    assert fast[1] < slow[1] < 0 < slow[0] < fast[0]


@pytest.mark.parametrize("options", [2, 4])
def test_a_guess_is_worth_the_same_at_any_speed(options):
    def worth(ms):
        right, wrong = (gain(correct=correct, response_time_ms=ms, option_count=options) for correct in (True, False))
        return right + (options - 1) * wrong

    assert worth(500.0) == pytest.approx(worth(19_000.0))
    assert worth(500.0) < 0


@pytest.mark.parametrize("dodge", [{"hint_used": True}, {"gave_up": True}, {"response_time_ms": 2e4}])
def test_not_answering_costs_more_than_being_wrong(dodge):
    assert gain(**dodge) < gain(correct=False, response_time_ms=1.0)


@pytest.mark.parametrize("selection", [None, "band", "nearest", "probe"])
def test_a_new_item_moves_from_its_first_clean_answer(selection):
    assert first_answer(selection=selection).item_difficulty_after < 1480
    assert first_answer(selection=selection, response_time_ms=100.0).item_difficulty_after == 1500


def test_a_learner_who_gave_up_for_a_long_time_climbs_back():
    rows = [{"learner_id": "a", "item_id": f"i{n}", "correct": n >= 5000, "gave_up": n < 5000} for n in range(5200)]
    timing = {"response_time_ms": 5e3, "time_limit_ms": 2e4, "option_count": 2}
    last = rated([row | timing for row in rows], Settings())[-1]
    assert last.p_correct > 0.75
    assert last.learner_rating_after > 1000


@pytest.mark.parametrize(
    "world",
    [
        SMALL,
        replace(SMALL, seed=1, growth_logits=2, tagged=False),
        replace(SMALL, seed=2, option_count=2, items=500, skills=12),
    ],
)
def test_every_kind_of_learner_succeeds_three_times_in_four(world):
    for overall, early in studies.success(replace(world, seats=240)).values():
        assert 0.73 <= overall <= 0.77
        assert 0.70 <= early <= 0.80


def test_the_published_rule_gives_slow_learners_too_little_to_do():
    assert studies.success(replace(SMALL, settings=Settings("classic"), seats=240), 300)["slow"].overall > 0.85


@pytest.mark.parametrize("world", [SMALL, replace(SMALL, seed=1, growth_logits=2, tagged=False)])
def test_the_scale_holds_still_and_errors_are_honest(world):
    slope, drift, coverage = studies.scale(replace(world, items=500), 2_000_000)
    assert 0.9 <= slope <= 1.1
    assert drift < 0.15
    assert 0.90 <= coverage <= 0.99


@pytest.mark.parametrize("option_count", [0, 4, 2])
def test_cheating_does_not_pay(option_count):
    mashing = [Cheat("mash", when, 1, time) for when in ("any", "stuck") for time in (0.05, 0.97)]
    cheats = [*mashing, Cheat("timeout", "stuck"), Cheat("hint", "stuck"), Cheat("stall", "stuck")]
    assert max(studies.cheating_gains(replace(SMALL, option_count=option_count), cheats, twins=300).values()) <= 0.1


def test_cheats_leave_the_easiest_items_alone():
    moved = studies.easiest_moved(SMALL, [Cheat("mash", "any", 0.3, 0.1), Cheat("hint")], 400_000, 300_000)
    assert np.abs(list(moved.values())).max() < 0.3


@pytest.mark.parametrize(
    ("option_count", "cheat"),
    [
        (0, Cheat("mash", "any", 0.3, 0.5)),
        (4, Cheat("mash", "any", 0.3, 0.5)),
        (2, Cheat("mash", "any", 0.3, 0.5)),
        (2, Cheat("hint", "stuck")),
    ],
)
@pytest.mark.parametrize("tagged", [True, False])
def test_part_time_cheats_leave_a_new_bank_alone(option_count, cheat, tagged):
    world = World(option_count=option_count, growth_logits=2, tagged=tagged)
    assert abs(studies.easiest_moved(world, [cheat], 600_000)[cheat]) < 0.3


def test_new_and_mistagged_items_find_their_place():
    assert studies.new_items(replace(SMALL, stay=1000, items=400), 600_000, 200) >= 0.8
    assert studies.mistagged(SMALL, 400_000) >= 0.9
