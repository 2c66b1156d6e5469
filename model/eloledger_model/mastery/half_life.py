"""Half-life regression (Settles & Meeder 2016): recall fades with the time since a skill was last practised.

    P = ceiling · 2^(−lag / h)
    log₂ h = bias + right · √(1 + earlier right) + wrong · √(1 + earlier wrong) + skill

The paper fits proportions by squared error. A ledger has single answers, so this fits by likelihood, and needs the
ceiling: without it, a miss just after practice would be impossible. There is one after a right answer, and one after
a wrong one. An attempt with no skill is a review of its item.
"""

from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import scipy.optimize
from scipy.special import expit

from eloledger_model.mastery.base import Effort, Model
from eloledger_model.mastery.practice import Practice, as_times
from eloledger_model.state import Array

DAY_US = 86_400e6
DUE_AT_RETENTION = 0.9
"""A skill is due for review when 2^(−lag / h) has fallen to this."""
SHORTEST_DAYS, LONGEST_DAYS = 15 / 1440, 274.0
"""The paper's bounds on a half-life: 15 minutes and 9 months."""
FLOOR = 1e-4
"""The chance of recalling what is wholly forgotten."""
MOST_REVIEWS = 500_000
"""A larger history is sampled: the model has few weights, and more reviews would hardly move them."""

_LAST_TIME_US = float(np.datetime64("9999-12-30", "us").astype(np.int64))


class Weights(NamedTuple):
    ceiling_after_wrong: float
    ceiling_after_right: float
    """These two are logits while they are being fitted."""
    bias: float
    right: float
    wrong: float

    def log_half_lives(self, right: Array, wrong: Array, of_skill: Array) -> Array:
        """In days, to base 2."""
        free = self.bias + self.right * np.sqrt(1 + right) + self.wrong * np.sqrt(1 + wrong) + of_skill
        clipped: Array = np.clip(free, np.log2(SHORTEST_DAYS), np.log2(LONGEST_DAYS))
        return clipped

    def recall(self, was_right: Array, lag_half_lives: Array) -> Array:
        ceilings = np.where(was_right, self.ceiling_after_right, self.ceiling_after_wrong)
        chances: Array = FLOOR + (1 - 2 * FLOOR) * ceilings * np.exp2(-lag_half_lives)
        return chances


_CENTRE = Weights(1.0, 2.0, bias=3.0, right=1.0, wrong=-0.5)
_SPREADS = Weights(2.0, 2.0, bias=3.0, right=1.0, wrong=1.0)
_SKILL_SPREAD = 0.5


class Reviews(NamedTuple):
    """Steps of traces. The lag is NaN at a trace's first, and 0 where a time is unknown or runs backwards."""

    lag_days: Array
    right: Array
    wrong: Array
    skill: Array
    was_right: Array
    """At the step before."""
    correct: Array

    @classmethod
    def of(cls, practice: Practice) -> Reviews:
        traces = practice.traces
        lags = np.fmax(np.diff(practice.time_us[traces.rows], prepend=np.nan), 0) / DAY_US
        lags[traces.starts[:-1]] = np.nan
        skill = traces.each_step(traces.skill)
        return cls(lags, *traces.counts_before(), skill, np.roll(traces.correct, 1), traces.correct)


class HalfLife(Model):
    @classmethod
    def fit(cls, name: str, practice: Practice, effort: Effort) -> Self:
        return cls.fit_by_skill(name, practice.with_items_for_missing_skills(), effort)

    @classmethod
    def fit_by_skill(cls, name: str, practice: Practice, effort: Effort) -> Self:
        steps = Reviews.of(practice)
        chosen = np.flatnonzero(~np.isnan(steps.lag_days))
        if len(chosen) > MOST_REVIEWS:
            chosen = np.sort(np.random.default_rng(effort.seed).choice(chosen, MOST_REVIEWS, replace=False))
        weights, skills = _most_likely(Reviews(*(values[chosen] for values in steps)), len(practice.skill.ids))
        firsts = steps.correct[practice.traces.starts[:-1]]
        shared = {**weights._asdict(), "first_try": (firsts.sum() + 1) / (len(firsts) + 2)}
        by_skill = pa.table({"skill_id": practice.skill.ids, "weight": skills})
        return cls(name, {"weights": pa.Table.from_pylist([shared]), "skills": by_skill})

    def predict(self, practice: Practice) -> Array:
        practice = practice.with_items_for_missing_skills()
        steps, first_try = Reviews.of(practice), self.tables["weights"]["first_try"][0].as_py()
        half_lives = self._half_lives(practice, steps.right, steps.wrong, steps.skill)
        recall = self._weights().recall(steps.was_right, steps.lag_days / half_lives)
        return practice.mean_by_attempt(np.where(np.isnan(steps.lag_days), first_try, recall))

    def mastery(self, practice: Practice) -> pa.Table:
        """What is retained at the time of the newest attempt by anyone."""
        practice = practice.with_items_for_missing_skills()
        schedule, last_us = self.schedule(practice), practice.last_times_us()
        lags = np.fmax(np.fmax.reduce(last_us) - last_us, 0) / DAY_US / schedule["half_life_days"]
        chances = self._weights().recall(practice.traces.correct[practice.traces.starts[1:] - 1], lags)
        return practice.summary(mastery=np.exp2(-lags), p_correct=chances, **schedule)

    def schedule(self, practice: Practice) -> dict[str, Array | pa.Array]:
        """Each trace's `half_life_days`, and its `due_at`, which is null if none of its attempts has a time."""
        days = self._half_lives(practice, *practice.traces.totals(), practice.traces.skill)
        due_us = practice.last_times_us() - np.log2(DUE_AT_RETENTION) * days * DAY_US
        return {"half_life_days": days, "due_at": as_times(np.minimum(due_us, _LAST_TIME_US))}

    def _weights(self) -> Weights:
        return Weights(**self.tables["weights"].select(Weights._fields).to_pylist()[0])

    def _half_lives(self, practice: Practice, right: Array, wrong: Array, skill: Array) -> Array:
        of_skills = practice.skill.lookup(self.tables["skills"]["skill_id"], self.tables["skills"]["weight"], 0.0)
        days: Array = np.exp2(self._weights().log_half_lives(right, wrong, of_skills[skill]))
        return days


def _most_likely(reviews: Reviews, skill_count: int) -> tuple[Weights, Array]:
    centre = np.append(_CENTRE, np.zeros(skill_count))
    precision = np.append(_SPREADS, np.full(skill_count, _SKILL_SPREAD)) ** -2.0
    features = np.sqrt(1 + np.array([np.zeros_like(reviews.right), reviews.right, reviews.wrong]))
    after = np.bincount(reviews.was_right, minlength=2)
    sizes = [*after, *(features**2).sum(axis=1), *np.bincount(reviews.skill, minlength=skill_count)]
    unit = (np.array(sizes) / 50 + precision) ** -0.5

    def loss(moves: Array) -> tuple[float, Array]:
        weights, skills = _split(centre + unit * moves)
        log_half_lives = weights.log_half_lives(reviews.right, reviews.wrong, skills[reviews.skill])
        lags = reviews.lag_days * np.exp2(-log_half_lives)
        chances = weights.recall(reviews.was_right, lags)
        of_outcomes = np.where(reviews.correct, chances, 1 - chances)
        # The derivative of each review's log-likelihood by the logarithm of what is retained.
        surprise = np.where(reviews.correct, 1, -1) * (chances - FLOOR) / of_outcomes
        free = (np.log2(SHORTEST_DAYS) < log_half_lives) & (log_half_lives < np.log2(LONGEST_DAYS))
        by_half_life = surprise * lags * np.log(2) ** 2 * free
        by_ceilings = np.bincount(reviews.was_right, surprise, 2) * (1 - np.array(weights[:2]))
        shared = [*by_ceilings, *(features * by_half_life).sum(axis=1)]
        gradient = np.append(shared, np.bincount(reviews.skill, by_half_life, skill_count))
        pull = precision * unit * moves
        return (pull * unit * moves).sum() / 2 - np.log(of_outcomes).sum(), unit * (pull - gradient)

    options = {"maxiter": 200, "ftol": 1e-8}
    found = scipy.optimize.minimize(loss, np.zeros(len(centre)), jac=True, method="L-BFGS-B", options=options)
    return _split(centre + unit * found.x)


def _split(point: Array) -> tuple[Weights, Array]:
    return Weights(*expit(point[:2]), *point[2 : len(_CENTRE)]), point[len(_CENTRE) :]
