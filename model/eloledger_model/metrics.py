"""How good forecasts of right and wrong answers were."""

from typing import NamedTuple

import numpy as np

from eloledger_model.state import Array

_SUREST = 1 - 1e-12


class Bin(NamedTuple):
    """The answers whose forecasts fell in one tenth of the range."""

    attempts: int
    predicted: float
    observed: float


def auc(correct: Array, p_correct: Array) -> float | None:
    """How often a right answer had a higher forecast than a wrong one, ties counting half. None without both kinds."""
    right, wrong = np.sort(p_correct[correct]), np.sort(p_correct[~correct])
    if not (len(right) and len(wrong)):
        return None
    twice_beaten = wrong.searchsorted(right, "left") + wrong.searchsorted(right, "right")
    return float(twice_beaten.mean() / (2 * len(wrong)))


def log_loss(correct: Array, p_correct: Array) -> float:
    """In nats an answer."""
    return float(-np.log(np.maximum(np.where(correct, p_correct, 1 - p_correct), 1 - _SUREST)).mean())


def calibration(correct: Array, p_correct: Array) -> list[Bin]:
    """Empty bins are left out."""
    bins = np.minimum((p_correct * 10).astype(np.int64), 9)
    totals = zip(np.bincount(bins), np.bincount(bins, p_correct), np.bincount(bins, correct), strict=True)
    return [
        Bin(int(count), float(predicted / count), float(right / count)) for count, predicted, right in totals if count
    ]


def calibration_error(bins: list[Bin]) -> float:
    """The mean gap between forecast and outcome, weighting each bin by its attempts."""
    return sum(each.attempts * abs(each.predicted - each.observed) for each in bins) / sum(
        each.attempts for each in bins
    )
