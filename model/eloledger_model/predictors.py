"""Models as `evaluate` sees them: they learn from some learners' rows, and then forecast others' answers."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from eloledger_model.rating import rate
from eloledger_model.ratings import Ratings
from eloledger_model.settings import Settings
from eloledger_model.state import Array
from eloledger_model.tuning import P_CORRECT, chunks, tuned

_PART_ROWS = 1 << 19


class Predictor(Protocol):
    def fit(self, rows: pa.RecordBatch) -> None:
        """Learns from these rows alone, forgetting any earlier fit."""

    def predict(self, rows: pa.RecordBatch) -> Array:
        """Each row's chance of being correct, given the fit and the earlier rows of the same learner."""

    def settings(self) -> dict[str, Any]:
        """What the last fit used or found, as JSON."""


class RulePredictor:
    """A rule rates the training rows as a ledger would. Then the items stand still, and only learners move."""

    def __init__(self, settings: Settings, tune: bool = False) -> None:
        self._given = self._settings = settings
        self._tune, self._trained = tune, Ratings([settings])

    def fit(self, rows: pa.RecordBatch) -> None:
        self._settings = tuned(self._given, rows) if self._tune else self._given
        self._trained = Ratings([self._settings])
        for answers in _answers_in(rows, self._trained):
            self._trained.rate(answers)

    def predict(self, rows: pa.RecordBatch) -> Array:
        fresh, forecasts = Ratings([self._settings]), []
        learners, skills, met = fresh.tables
        for answers in _answers_in(rows, fresh):
            copies = self._trained.tables.item.get(met.keys.take(answers["item_slot"]))
            answers["item_slot"] = np.arange(len(answers))
            forecasts.append(rate(fresh.rulebook, answers, learners.states, skills.states, copies)[P_CORRECT].copy())
        return np.concatenate(forecasts)

    def settings(self) -> dict[str, Any]:
        return asdict(self._settings)


def _answers_in(rows: pa.RecordBatch, ratings: Ratings) -> Iterator[Array]:
    for start in range(0, len(rows), _PART_ROWS):
        yield from chunks(ratings.answers(rows.slice(start, _PART_ROWS)))
