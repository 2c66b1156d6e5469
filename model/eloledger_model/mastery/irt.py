"""Item response theory with one, two or three parameters. A learner has one ability, which does not change."""

from collections.abc import Iterator
from typing import Self

import numpy as np
import pyarrow as pa
import scipy.sparse

from eloledger_model.compiled import kernel
from eloledger_model.mastery.base import Effort, Model
from eloledger_model.mastery.irt_fit import Calibration, answer_counts
from eloledger_model.mastery.item_curves import GRID, Curves, estimates, posterior
from eloledger_model.mastery.practice import Practice, grouped
from eloledger_model.state import Array

PARAMETERS = {"irt-1pl": 1, "irt-2pl": 2, "irt-3pl": 3}


class Irt(Model):
    @classmethod
    def fit(cls, name: str, practice: Practice, effort: Effort) -> Self:
        calibration = Calibration(practice, PARAMETERS[name])
        point = calibration.best()
        errors = {f"{name}_error": values for name, values in calibration.standard_errors(point)._asdict().items()}
        items = {"item_id": practice.item.ids, **calibration.curves(point)._asdict(), **errors}
        return cls(
            name,
            {
                "items": pa.table({**items, "attempts": np.bincount(practice.item.codes)}),
                "typical": pa.table(calibration.typical(point)._asdict()),
            },
        )

    def predict(self, practice: Practice) -> Array:
        order, starts = grouped(practice.learner.codes, len(practice.learner.ids))
        chances = self._curves(practice).chances(GRID)
        return _follow(order, starts, practice.item.codes, practice.correct, chances, posterior(0 * GRID))

    def abilities(self, practice: Practice) -> pa.Table:
        ability, error = np.concatenate(list(map(estimates, self._posteriors(practice))), axis=1)
        columns = {"ability": ability, "standard_error": error, "attempts": np.bincount(practice.learner.codes)}
        return pa.table({"learner_id": practice.learner.ids, **columns})

    def mastery(self, practice: Practice) -> pa.Table:
        """The chance, at the learner's ability, of answering one of the skill's items."""
        tags = np.ones(len(practice.tag_rows), np.bool_), (practice.skill.codes, practice.item.codes[practice.tag_rows])
        members = scipy.sparse.csr_array(tags).astype(np.float64)
        curves = members @ self._curves(practice).chances(GRID) / members.sum(axis=1)[:, None]
        traces = practice.traces
        place = np.interp(self.abilities(practice)["ability"], GRID, np.arange(len(GRID)))[traces.learner]
        below = np.minimum(place.astype(np.int64), len(GRID) - 2)
        chances = curves[traces.skill, below] * (below + 1 - place) + curves[traces.skill, below + 1] * (place - below)
        return practice.summary(mastery=chances, p_correct=chances)

    def _posteriors(self, practice: Practice) -> Iterator[Array]:
        log_likelihoods = self._curves(practice).log_likelihoods(GRID)
        return (posterior(counts @ log_likelihoods) for counts in answer_counts(practice))

    def _curves(self, practice: Practice) -> Curves:
        """An item that the fit never met is taken for a typical one."""
        items, typical = self.tables["items"], self.tables["typical"].to_pylist()[0]
        return Curves(*(practice.item.lookup(items["item_id"], items[name], typical[name]) for name in Curves._fields))


@kernel
def _follow(order: Array, starts: Array, items: Array, correct: Array, curves: Array, prior: Array) -> Array:
    chances = np.empty(len(order))
    for learner in range(len(starts) - 1):
        weights = prior.copy()
        for row in order[starts[learner] : starts[learner + 1]]:
            curve, total, right = curves[items[row]], 0.0, 0.0
            for node in range(len(weights)):
                total += weights[node]
                right += weights[node] * curve[node]
            chances[row], scale = right / total, 1 / total
            for node in range(len(weights)):
                # The floor lets a learner come back from any run of answers.
                weights[node] = max(weights[node] * scale * (curve[node] if correct[row] else 1 - curve[node]), 1e-200)
    return chances
