"""Fits item curves by marginal likelihood (Bock & Aitkin 1981), under priors that keep every estimate finite.

The solver sees each item as an intercept d = −a·b, the logarithm of its a over the bank's common one, and the logit of
its c. The 1PL has only the first of these, and the 2PL the first two.
"""

from collections.abc import Iterator

import numpy as np
import scipy.optimize
import scipy.sparse
from scipy.special import expit, logit, logsumexp

from eloledger_model.compiled import kernel
from eloledger_model.mastery.item_curves import GRID, LOG_PRIOR, Curves, posterior
from eloledger_model.mastery.practice import Practice
from eloledger_model.state import Array

SPREADS = np.array([1.5, 0.4, 0.6])
"""The standard deviations of the priors on an item's three parameters. The common slope's logarithm has 1."""
TYPICAL_GUESSING = 0.15

_LEARNERS_AT_ONCE = 8192


def answer_counts(practice: Practice) -> Iterator[scipy.sparse.csr_array]:
    """Blocks of learners, with two columns to an item: their wrong answers to it, and their right ones."""
    places = practice.learner.codes, 2 * practice.item.codes + practice.correct
    shape = len(practice.learner.ids), 2 * len(practice.item.ids)
    counts = scipy.sparse.csr_array((np.ones(len(practice)), places), shape)
    return (counts[start : start + _LEARNERS_AT_ONCE] for start in range(0, shape[0], _LEARNERS_AT_ONCE))


class Calibration:
    """A point is the common slope's logarithm, followed by each item's `width` parameters."""

    def __init__(self, practice: Practice, width: int) -> None:
        self._blocks, self._width = list(answer_counts(practice)), width
        self._responses = np.bincount(practice.item.codes)
        typical = [logit((practice.correct.sum() + 1) / (len(practice) + 2)), 0.0, logit(TYPICAL_GUESSING)]
        self._centre = np.append(0.0, np.tile(typical[:width], len(self._responses)))
        self._precision = np.append(1.0, np.tile(SPREADS[:width] ** -2, len(self._responses)))

    def best(self) -> Array:
        # In units of roughly one standard error, L-BFGS needs tens of steps where it would need hundreds.
        information = np.append(self._responses.sum(), np.outer(self._responses, [1, 1, 0.2][: self._width])) / 8
        unit = (information + self._precision) ** -0.5

        def loss(moves: Array) -> tuple[float, Array]:
            value, gradient = self._loss(self._centre + unit * moves)
            return value, unit * gradient

        limits = scipy.optimize.Bounds(-12 / unit, 12 / unit)
        options = {"maxiter": 300, "ftol": 1e-9, "gtol": 5e-3}
        found = scipy.optimize.minimize(loss, 0 * unit, jac=True, method="L-BFGS-B", bounds=limits, options=options)
        point: Array = self._centre + unit * found.x
        return point

    def curves(self, point: Array) -> Curves:
        items = np.tile([0.0, 0.0, -np.inf], ((len(point) - 1) // self._width, 1))
        items[:, : self._width] = point[1:].reshape(-1, self._width)
        a = np.exp(point[0] + items[:, 1])
        return Curves(a, -items[:, 0] / a, expit(items[:, 2]))

    def typical(self, point: Array) -> Curves:
        return self.curves(np.append(point[0], point[1:].reshape(-1, self._width).mean(axis=0)))

    def standard_errors(self, point: Array) -> Curves:
        """From the outer products of learners' scores, an item at a time, carried over by the delta method."""
        a, b, c = curves = self.curves(point)
        scores, log_likelihoods = self._scores(curves), curves.log_likelihoods(GRID)
        products, common = np.zeros((len(a), 3, 3)), 1.0
        for counts in self._blocks:
            places = counts.indptr.astype(np.int64), counts.indices.astype(np.int64)
            common += _add_products(products, *places, counts.data, posterior(counts @ log_likelihoods), scores)
        free = slice(self._width)
        covariance = np.zeros_like(products)
        covariance[:, free, free] = np.linalg.inv(products[:, free, free] + np.diag(SPREADS[free] ** -2))
        if self._width == 1:
            covariance[:, 1, 1] = 1 / common
        of_b = covariance[:, 0, 0] / a**2 + 2 * covariance[:, 0, 1] * b / a + covariance[:, 1, 1] * b**2
        return Curves(a * np.sqrt(covariance[:, 1, 1]), np.sqrt(of_b), c * (1 - c) * np.sqrt(covariance[:, 2, 2]))

    def _loss(self, point: Array) -> tuple[float, Array]:
        curves = self.curves(point)
        log_likelihoods = curves.log_likelihoods(GRID)
        expected, total = np.zeros_like(log_likelihoods), 0.0
        for counts in self._blocks:
            joint = counts @ log_likelihoods + LOG_PRIOR
            marginal = logsumexp(joint, axis=1, keepdims=True)
            expected += counts.T @ np.exp(np.maximum(joint - marginal, -200))  # Subnormal numbers are slow.
            total += marginal.sum()
        by_item = np.einsum("pag,ag->ap", self._scores(curves), expected).reshape(-1, 2, 3).sum(axis=1)
        pull = self._precision * (point - self._centre)
        gradient = np.append(by_item[:, 1].sum(), by_item[:, : self._width])
        return (pull * (point - self._centre)).sum() / 2 - total, pull - gradient

    @staticmethod
    def _scores(curves: Curves) -> Array:
        """Derivatives of `log_likelihoods`, by parameter, then by answer, then by ability."""
        solved, c = expit(curves.leads(GRID)), curves.c[:, None]
        missed_to_right = (1 - c) * (1 - solved) / np.maximum(curves.chances(GRID), 1e-300)
        scores = np.empty((3, len(c), 2, len(GRID)))
        scores[0, :, 0], scores[0, :, 1] = -solved, solved * missed_to_right
        scores[1] = scores[0] * (curves.a[:, None, None] * GRID)
        scores[2, :, 0], scores[2, :, 1] = -c, c * missed_to_right
        return scores.reshape(3, -1, len(GRID))


@kernel
def _add_products(
    products: Array, starts: Array, answers: Array, counts: Array, weights: Array, scores: Array
) -> float:
    """Returns the same sum for the common slope."""
    common, score = 0.0, np.zeros(3)
    for learner in range(len(weights)):
        of_slopes = 0.0
        for at in range(starts[learner], starts[learner + 1]):
            for parameter in range(3):
                for node in range(weights.shape[1]):
                    score[parameter] += counts[at] * weights[learner, node] * scores[parameter, answers[at], node]
            item = answers[at] // 2
            if at + 1 == starts[learner + 1] or answers[at + 1] // 2 != item:
                for row in range(3):
                    for column in range(3):
                        products[item, row, column] += score[row] * score[column]
                of_slopes += score[1]
                score[:] = 0
        common += of_slopes**2
    return common
