"""Questions put to learners whose truth is known. Each is run on several seeds, and answered with intervals."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from eloledger_model.state import Array
from eloledger_simulation.population import Population
from eloledger_simulation.scenarios import Scenario


class Estimate(NamedTuple):
    """A mean and its 95% interval."""

    mean: float
    low: float
    high: float

    def as_text(self, form: str) -> str:
        return f"{self.mean:{form}} ({self.low:{form}} to {self.high:{form}})"


def estimate(values: Iterable[float] | Array) -> Estimate:
    """By Student's t."""
    from scipy.special import stdtrit

    sample = np.fromiter(values, np.float64)
    mean, margin = sample.mean(), stdtrit(len(sample) - 1, 0.975) * sample.std(ddof=1) / np.sqrt(len(sample))
    return Estimate(float(mean), float(mean - margin), float(mean + margin))


def seeds_of(scenario: Scenario) -> range:
    return range(scenario.seed, scenario.seed + scenario.experiment.seeds)


def forget_between_sessions(scenario: Scenario, population: Population, turn: int) -> None:
    """To be called before each round of play."""
    if turn % round(scenario.traffic.attempts_per_session) == 0:
        population.practice[:] = np.rint(population.practice * (1 - scenario.learners.forgetting))
