"""Every learner's and item's state in one place, for work that needs no shards: replay, evaluation, experiments."""

from collections.abc import Sequence

import pyarrow as pa

from eloledger_model.answers import STATES, Sides, answers_of, names_in, state_keys
from eloledger_model.columns import columns_of
from eloledger_model.rating import rate
from eloledger_model.settings import Settings, rulebook
from eloledger_model.state import Array
from eloledger_model.table import Table


class Ratings:
    def __init__(self, versions: Sequence[Settings]) -> None:
        self.rating_per = versions[0].rating_per
        self.rulebook = rulebook(versions)
        self.tables = Sides(*map(Table, STATES))

    @property
    def states(self) -> Sides[Array]:
        return Sides(*(table.states for table in self.tables))

    def answers(self, rows: pa.RecordBatch) -> Array:
        """The rows as answers that point into these tables, which gain the learners and items that are new."""
        names = names_in(columns := columns_of(rows))
        slots = Sides(*map(Table.place_rows, self.tables, state_keys(columns, names, self.rating_per), strict=True))
        return answers_of(columns, slots, names)

    def rate(self, answers: Array) -> Array:
        """Rates the answers in order. Returns a row for each field of `Step`."""
        return rate(self.rulebook, answers, *self.states)
