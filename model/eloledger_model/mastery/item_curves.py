"""Item response curves, P = c + (1 − c) · σ(a · (θ − b)), and a learner's ability as weights on a grid of θ.

Abilities are standard normal in the population. That prior keeps a learner who is always right or always wrong finite.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import expit, log_expit, softmax

from eloledger_model.state import Array

GRID = np.linspace(-6, 6, 121)
LOG_PRIOR = -(GRID**2) / 2


class Curves(NamedTuple):
    """A value of each for every item."""

    a: Array
    b: Array
    c: Array

    @classmethod
    def of(cls, items: pa.Table) -> Curves:
        return cls(*(items[name].to_numpy() for name in cls._fields))

    def leads(self, abilities: Array) -> Array:
        """Like the other methods, by item and then by ability."""
        leads: Array = self.a[:, None] * (abilities - self.b[:, None])
        return leads

    def chances(self, abilities: Array) -> Array:
        chances: Array = self.c[:, None] + (1 - self.c[:, None]) * expit(self.leads(abilities))
        return chances

    def log_likelihoods(self, abilities: Array) -> Array:
        """Two rows to an item: of a wrong answer, and of a right one."""
        wrong = np.log1p(-self.c[:, None]) + log_expit(-self.leads(abilities))
        right = np.log(np.maximum(self.chances(abilities), 1e-300))
        return np.stack([wrong, right], axis=1).reshape(-1, len(abilities))

    def information(self, ability: float) -> Array:
        """Fisher's, of each item."""
        at = np.array([ability])
        solved, chances = expit(self.leads(at)[:, 0]), np.maximum(self.chances(at)[:, 0], 1e-300)
        information: Array = self.a**2 * (1 - self.c) * solved**2 * (1 - solved) / chances
        return information


def posterior(log_likelihoods: Array) -> Array:
    weights: Array = softmax(log_likelihoods + LOG_PRIOR, axis=-1)
    return weights


def estimates(weights: Array) -> tuple[Array, Array]:
    """The posterior's mean and standard deviation, which never claims more than the grid can resolve."""
    mean = (weights * GRID).sum(axis=-1)
    variance = (weights * GRID**2).sum(axis=-1) - mean**2
    return mean, np.sqrt(np.maximum(variance, (GRID[1] - GRID[0]) ** 2 / 12))
