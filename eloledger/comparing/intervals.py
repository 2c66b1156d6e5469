"""95% intervals for AUC and log loss, which treat a learner, and not an answer, as the thing that was sampled.

Each answer has an influence on the measure (for AUC, as in DeLong et al. 1988). Summed by learner, their spread gives
its standard error (Obuchowski 1997). The fit is taken as given.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from eloledger_model.state import Array

_LEAST_CHANCE = 1e-12
"""As in `metrics.log_loss`."""


class Interval(NamedTuple):
    low: float
    high: float


def auc_interval(correct: Array, p_correct: Array, learner: Array) -> Interval | None:
    """`learner` numbers the learners from 0. None if there is one, or if the answers are all of one kind."""
    if correct.all() or not correct.any():
        return None
    level = np.unique(p_correct, return_inverse=True)[1]
    right, wrong = (np.bincount(level, kind) / kind.sum() for kind in (correct, ~correct))
    pairs_won = np.where(correct, (wrong.cumsum() - wrong / 2)[level], (1 - right.cumsum() + right / 2)[level])
    auc = pairs_won[correct].mean()
    return _around(auc, (pairs_won - auc) / np.where(correct, correct.sum(), (~correct).sum()), learner, 1.0)


def log_loss_interval(correct: Array, p_correct: Array, learner: Array) -> Interval | None:
    losses = -np.log(np.maximum(np.where(correct, p_correct, 1 - p_correct), _LEAST_CHANCE))
    return _around(losses.mean(), (losses - losses.mean()) / len(losses), learner, np.inf)


def _around(value: float, influences: Array, learner: Array, highest: float) -> Interval | None:
    by_learner = np.bincount(learner, influences)
    if (count := len(by_learner)) < 2:
        return None
    margin = stdtrit(count - 1, 0.975) * np.sqrt((by_learner**2).sum() * count / (count - 1))
    return Interval(float(max(value - margin, 0.0)), float(min(value + margin, highest)))
