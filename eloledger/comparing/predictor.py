"""A mastery model as `evaluate` sees it."""

from dataclasses import replace
from typing import Any

import pyarrow as pa

from eloledger.mastering.models import effort_of
from eloledger_model import mastery as models
from eloledger_model.mastery.base import RESTARTS
from eloledger_model.mastery.bkt import FEWEST_ATTEMPTS
from eloledger_model.mastery.practice import Practice
from eloledger_model.state import Array


class MasteryPredictor:
    def __init__(self, name: str, seed: int) -> None:
        self._name, self._effort = name, effort_of(seed, RESTARTS)
        # A first fit loads the model's libraries and kernels, which is no part of the time that is reported.
        self.fit(pa.RecordBatch.from_pylist([{"learner_id": "1", "item_id": "1", "correct": True}] * FEWEST_ATTEMPTS))

    def fit(self, rows: pa.RecordBatch) -> None:
        self._model = models.fit(self._name, Practice.of(pa.table(rows)), self._effort)

    def predict(self, rows: pa.RecordBatch) -> Array:
        """Learners start afresh, as they do under a rule, even if the fit has met their ids."""
        tables = {part: table[:0] if part == "learners" else table for part, table in self._model.tables.items()}
        return replace(self._model, tables=tables).predict(Practice.of(pa.table(rows)))

    def settings(self) -> dict[str, Any]:
        return {}
