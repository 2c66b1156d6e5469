"""The coordinator's read-only picture of the items, which follows every commit, so that choosing one needs no shard."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eloledger_actors.catalog import Catalog
from eloledger_ledger.rows import conform, with_columns
from eloledger_ledger.schema import CATALOG
from eloledger_model.arrays import grown
from eloledger_model.bank import Bank
from eloledger_model.keys import keys_of
from eloledger_model.priors import PROVISIONAL_ITEM_ERROR
from eloledger_model.staircase import Staircase
from eloledger_model.state import Array
from eloledger_model.table import MISSING, first_rows


class Inventory:
    def __init__(self) -> None:
        self.catalog = Catalog()
        self.bank = Bank()
        self.limits_ms = np.zeros(0)
        """By slot in the bank: the time limit that applies, or 0."""
        self._ids = [pa.array([], pa.string())]
        self._staircase: Staircase | None = None

    @property
    def ids(self) -> pa.StringArray:
        """By slot in the bank."""
        if len(self._ids) > 1:
            self._ids = [pa.concat_arrays(self._ids)]
        return self._ids[0]

    @property
    def staircase(self) -> Staircase:
        self._staircase = self._staircase or Staircase(self.bank, self.catalog.lookup(self.bank.items.keys))
        return self._staircase

    def register(self, items: pa.RecordBatch) -> None:
        self.catalog.update(items)
        self._describe(items)

    def meet(self, first_answers: pa.RecordBatch) -> None:
        """Adds the items that came by an attempt and not by the catalog."""
        unknown = self.bank.items.find(keys_of(first_answers["item_id"])) == MISSING
        if unknown.any():
            self._describe(conform(first_answers.filter(unknown), CATALOG))

    def table(self, slots: Array) -> pa.RecordBatch:
        """The items' descriptions and live states. The difficulty that an author gave is `start_difficulty`."""
        described, states = self.catalog.lookup(self.bank.items.keys.take(slots)), self.bank.items.states.take(slots)
        live = {
            "item_id": self.ids.take(slots),
            "difficulty": states["difficulty"],
            "start_difficulty": described["difficulty"],
            "standard_error": states["error"],
            "provisional": states["error"] > PROVISIONAL_ITEM_ERROR,
            "attempts": states["attempts"],
            "retired": described["retired"].fill_null(False),
        }
        return with_columns(described, {name: pa.array(values) for name, values in live.items()})

    def _describe(self, items: pa.RecordBatch) -> None:
        known, self._staircase = len(self.bank.items), None
        slots = self.bank.describe(
            keys_of(items["item_id"]),
            items["skill_ids"],
            items["scale"],
            items["option_count"].fill_null(0).to_numpy(),
            items["retired"].fill_null(False).to_numpy(zero_copy_only=False),
        )
        if len(self.bank.items) > len(self.limits_ms):
            self.limits_ms = grown(self.limits_ms, 2 * len(self.bank.items))
        self.limits_ms[slots] = pc.if_else(items["untimed"].fill_null(False), 0.0, items["time_limit_ms"].fill_null(0))
        new = np.flatnonzero(slots >= known)
        self._ids.append(items["item_id"].take(new[first_rows(slots[new] - known)]))
