"""What selection promises, under every rule."""

import numpy as np
import pyarrow as pa
import pytest

from eloledger_model.bank import Bank, choose_in_memory
from eloledger_model.keys import keys_of
from eloledger_model.ratings import Ratings
from eloledger_model.settings import RATING_PER, RULES, Settings
from eloledger_model.state import ITEM, SELECTIONS

every_rule = pytest.mark.parametrize("rule", RULES)


def keys(names):
    return keys_of(pa.array([str(name) for name in names], pa.string()))


class Game:
    """Items are numbered. Item n has the skills s(n mod `skills`) and t(n mod 5), and the scale c(n mod 2)."""

    def __init__(self, settings, difficulties, order=None, skills=3):
        self.settings, self.ratings, self.bank, self.skills = settings, Ratings([settings]), Bank(), skills
        self.numbers = np.arange(len(difficulties)) if order is None else order
        self.describe(self.numbers)
        self.set(np.arange(len(difficulties)), difficulties)

    def columns(self, numbers):
        skill_ids = pa.array([[f"s{n % self.skills}", f"t{n % 5}"] for n in numbers], pa.list_(pa.string()))
        return {"skill_ids": skill_ids, "scale": pa.array([f"c{n % 2}" for n in numbers], pa.string())}

    def describe(self, numbers, retired=False):
        size = len(numbers)
        self.bank.describe(keys(numbers), *self.columns(numbers).values(), np.zeros(size), np.full(size, retired))

    def set(self, numbers, difficulties):
        states = np.zeros(len(numbers), ITEM)
        states["difficulty"], states["error"] = difficulties, 20
        self.bank.update(keys(numbers), states)
        self.ratings.tables.item.set(keys(numbers), states)

    def choose(self, learners, **options):
        picks = choose_in_memory(self.bank.choose(self.settings, keys(learners), **options), self.ratings)
        return picks._replace(slot=self.numbers[picks.slot])

    def answer(self, learners, numbers, correct):
        ids = {"learner_id": [str(name) for name in learners], "item_id": [str(n) for n in numbers]}
        steps = self.ratings.rate(
            self.ratings.answers(pa.record_batch({**ids, **self.columns(numbers), "correct": correct}))
        )
        self.bank.update(self.ratings.tables.item.keys, self.ratings.tables.item.states)
        return steps


def spread(size, seed=0):
    return np.random.default_rng(seed).uniform(700, 2300, size)


@pytest.mark.parametrize("rule", ["classic", "math-garden"])
@pytest.mark.parametrize("size", [3, 20, 60, 500])
def test_the_design_draws_among_the_five_nearest_in_the_band_or_takes_the_nearest(rule, size):
    difficulties = spread(size, size)
    miss = abs(1 / (1 + 10 ** ((difficulties - 1500) / 400)) - 0.75)
    in_band = {item for item in np.argsort(miss)[:5] if miss[item] <= 0.05}
    picks = Game(Settings(rule), difficulties).choose(range(200))
    assert set(picks.slot) == (in_band or {miss.argmin()})
    assert {SELECTIONS[code - 1] for code in picks.selection} == {"band" if in_band else "nearest"}
    assert set(picks.in_band) == {bool(in_band)}


@every_rule
@pytest.mark.parametrize("rating_per", RATING_PER)
@pytest.mark.parametrize("skills", [1, 3, 40])
def test_picks_depend_on_neither_slots_nor_batches_nor_history(rule, rating_per, skills):
    random, settings = np.random.default_rng(1), Settings(rule, rating_per=rating_per)
    played = Game(settings, spread(200).round(-2), skills=skills)
    for _ in range(12):
        picks = played.choose(range(5))
        steps = played.answer(range(5), picks.slot, random.random(5) < 0.7)
        assert steps[7, 0] == picks.p_correct[0]
        played.choose(range(5))
        played.set(random.permutation(200)[:20], random.uniform(700, 2300, 20).round(-2))
    fresh = Game(settings, np.zeros(200), order=random.permutation(200), skills=skills)
    fresh.ratings = played.ratings
    fresh.bank.update(played.bank.items.keys, played.bank.items.states)
    together = played.choose(range(8), count=3, seed=5)
    alone = [fresh.choose([learner], count=3, seed=5) for learner in range(8)]
    for field in ("slot", "p_correct", "selection", "in_band"):
        assert getattr(together, field).tolist() == [value for picks in alone for value in getattr(picks, field)]
    assert played.choose(range(8), count=3, seed=6).slot.tolist() != together.slot.tolist()


@every_rule
@pytest.mark.parametrize("rating_per", RATING_PER)
@pytest.mark.parametrize("skills", [3, 60])
def test_filters_and_retirement_leave_exactly_the_matching_items(rule, rating_per, skills):
    game = Game(Settings(rule, rating_per=rating_per), spread(60), skills=skills)
    game.choose(["a"])
    game.describe(range(0, 60, 4), retired=True)
    live = [n for n in range(60) if n % 4]
    assert sorted(game.choose(["a"], count=100).slot) == live
    assert len(set(game.choose(["a"], count=30).slot)) == 30
    assert sorted(game.choose(["a"], count=100, skill="t2").slot) == [n for n in live if n % 5 == 2]
    assert sorted(game.choose(["a"], count=100, skill="t2", scale="c1").slot) == [n for n in live if n % 10 == 7]
    assert len(game.choose(["a"], skill="unknown").slot) == 0


@every_rule
@pytest.mark.parametrize(("size", "gap"), [(2, 1), (6, 3), (40, 10)])
def test_recent_items_are_avoided(rule, size, gap):
    game, seen = Game(Settings(rule), spread(size)), []
    for turn in range(60):
        (item,) = game.choose(["a"]).slot
        assert item not in seen[-gap:]
        seen.append(item)
        game.answer(["a"], [item], [turn % 4 > 0])


@every_rule
def test_items_of_one_difficulty_all_get_their_turn(rule):
    assert len(set(Game(Settings(rule), np.full(50, 1500.0)).choose(range(1000)).slot)) == 50


@every_rule
def test_a_bank_that_is_too_hard_says_so(rule):
    picks = Game(Settings(rule), np.arange(2000.0, 2300, 10)).choose(["a"])
    assert (picks.slot.tolist(), picks.in_band.tolist()) == ([0], [False])


@every_rule
def test_nothing_to_choose_from_or_for(rule):
    assert len(Game(Settings(rule), []).choose(["a"]).slot) == 0
    assert len(Game(Settings(rule), spread(5)).choose([]).slot) == 0
