"""Adaptive selection against a fixed staircase, as a live trial would run them: one bank, and arms by hash.

Learners gain from practice as such, whatever they are served. So this can show how well each arm suits items to them,
and never which teaches more.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from eloledger_model.settings import Settings
from eloledger_model.state import POINTS_PER_LOGIT, Array
from eloledger_model.trial import Trial
from eloledger_simulation.casting import Cast
from eloledger_simulation.classroom import Classroom
from eloledger_simulation.experiments import Estimate, estimate, forget_between_sessions, seeds_of
from eloledger_simulation.population import Population

ARMS = ("adaptive", "staircase")
EARLY_ATTEMPTS = 20
CANNOT_SHOW = (
    "A simulation cannot show learning gains or engagement: these learners improve with practice alone, whatever they "
    "are served. That takes a trial with real learners, which the trial command starts."
)


@dataclass(frozen=True)
class StaircaseResult:
    scenario: str
    seeds: int
    measures: dict[str, dict[str, Estimate]]
    """Each measure for `adaptive`, for `staircase`, and the `difference` of the first from the second."""
    miss_by_attempt: dict[str, list[Estimate]]
    """How far the true chance of success is from 75%, on average, at each of a learner's attempts."""
    cannot_show: str = CANNOT_SHOW


def compare(cast: Cast, progress: Callable[[int, int], None]) -> StaircaseResult:
    runs = []
    for seed in (seeds := seeds_of(cast.scenario)):
        runs.append(_run(cast, seed))
        progress(1, len(seeds))
    measures = {}
    for name in runs[0][0][0]:
        first, second = np.array([[measured[name] for measured, _ in run] for run in runs]).T
        measures[name] = dict(zip((*ARMS, "difference"), map(estimate, (first, second, first - second)), strict=True))
    misses = np.array([[miss for _, miss in run] for run in runs])
    curves = {arm: list(map(estimate, misses[:, number].T)) for number, arm in enumerate(ARMS)}
    return StaircaseResult(cast.scenario.name, len(runs), measures, curves)


def _run(cast: Cast, seed: int) -> list[tuple[dict[str, float], Array]]:
    """One cohort settles the bank, and two more enter the trial."""
    cohort, rounds = cast.scenario.experiment.learners, cast.scenario.experiment.attempts_per_learner
    population = cast.population(3 * cohort, seed)
    room, learners = Classroom(population, Settings("steady"), seed=seed), np.arange(cohort, 3 * cohort)
    for _ in range(rounds):
        room.play(np.arange(cohort))
    climbs = room.begin(Trial(0.5, str(seed)))[learners]
    chances, correct = np.zeros((rounds, len(learners)), np.float32), np.zeros((rounds, len(learners)), np.bool_)
    for turn in range(rounds):
        forget_between_sessions(cast.scenario, population, turn)
        abilities = population.abilities[learners]
        items, correct[turn] = room.play(learners)
        chances[turn] = _true_chances(population, abilities, items)
    errors = room.ratings(learners) - population.abilities[learners]
    honest = population.cheats[learners] == 0 if not population.cheats[learners].all() else True
    return [_measures(chances[:, arm], correct[:, arm], errors[arm]) for arm in (~climbs & honest, climbs & honest)]


def _true_chances(population: Population, abilities: Array, items: Array) -> Array:
    options = population.option_counts[items]
    guess = (options > 0) / np.maximum(options, 1)
    return np.asarray(
        guess + (1 - guess) / (1 + np.exp((population.difficulties[items] - abilities) / POINTS_PER_LOGIT))
    )


def _measures(chances: Array, correct: Array, errors: Array) -> tuple[dict[str, float], Array]:
    measures = {
        "success_rate": correct.mean(),
        "early_success_rate": correct[:EARLY_ATTEMPTS].mean(),
        "well_suited_share": ((chances >= 0.65) & (chances <= 0.85)).mean(),
        "too_hard_share": (chances < 0.5).mean(),
        "too_easy_share": (chances > 0.9).mean(),
        "rating_error_points": errors.std(),
    }
    return {name: float(value) for name, value in measures.items()}, abs(chances - 0.75).mean(axis=1)
