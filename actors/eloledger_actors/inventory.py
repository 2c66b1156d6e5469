"""The coordinator's read-only picture of the items, which follows every commit, so that choosing one needs no shard."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eloledger_actors.catalog import Catalog
from eloledger_ledger.rows import concat, conform, with_columns
from eloledger_ledger.schema import CATALOG, ROW
from eloledger_model.arrays import grown, joined
from eloledger_model.bank import Bank
from eloledger_model.keys import keys_of
from eloledger_model.priors import PROVISIONAL_ITEM_ERROR
from eloledger_model.staircase import Staircase
from eloledger_model.state import Array
from eloledger_model.table import MISSING, distinct, first_rows

NEWCOMER = pa.schema([ROW.field(name) for name in ("item_id", "skill_ids", "option_count")])
"""What selection knows of an item that was never registered: what its first attempt said."""

_MANY_ROWS = 256


def first_answers(rows: pa.RecordBatch) -> pa.RecordBatch:
    return conform(rows, NEWCOMER).take(first_rows(distinct(keys_of(rows["item_id"]))[1]))


class Inventory:
    def __init__(self) -> None:
        self.catalog = Catalog()
        self._bank = Bank()
        self.limits_ms = np.zeros(0)
        """By slot in the bank: the time limit that applies, or 0."""
        self._ids = [pa.array([], pa.string())]
        self._staircase: Staircase | None = None
        self._unmet: list[tuple[pa.RecordBatch, Array, Array]] = []
        self._newcomers: list[pa.RecordBatch] = []

    @property
    def bank(self) -> Bank:
        self._meet_all()
        return self._bank

    @property
    def ids(self) -> pa.StringArray:
        """By slot in the bank."""
        if len(self._ids) > 1:
            self._ids = [pa.concat_arrays(self._ids)]
        return self._ids[0]

    @property
    def staircase(self) -> Staircase:
        bank = self.bank
        self._staircase = self._staircase or Staircase(bank, self.catalog.lookup(bank.items.keys))
        return self._staircase

    def register(self, items: pa.RecordBatch) -> None:
        self.catalog.update(items)
        self._describe(items)

    def follow(self, attempts: pa.RecordBatch, keys: Array, states: Array) -> None:
        """Takes a commit, and the states that it left its items in."""
        if self._bank.update(keys, states) < len(keys):
            self._unmet.append((attempts, keys, states))
            if len(attempts) >= _MANY_ROWS:
                self._meet_all()

    def meet(self, attempts: pa.RecordBatch) -> pa.RecordBatch:
        """Adds the items that came by an attempt and not by the catalog, and returns their first answers."""
        newcomers = first_answers(attempts.filter(self._bank.items.find(keys_of(attempts["item_id"])) == MISSING))
        if len(newcomers):
            self._describe(conform(newcomers, CATALOG))
        return newcomers

    def take_newcomers(self) -> list[pa.RecordBatch]:
        """The first answers that commits have brought since the last call."""
        self._meet_all()
        newcomers, self._newcomers = self._newcomers, []
        return newcomers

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

    def _meet_all(self) -> None:
        """Adding one item costs as much as adding a thousand, so new ones wait until somebody looks."""
        if self._unmet:
            (attempts, keys, states), self._unmet = zip(*self._unmet, strict=True), []
            known, all_keys = len(self._bank.items), joined(keys)
            self._newcomers.append(self.meet(concat([conform(rows, NEWCOMER) for rows in attempts])))
            new = np.flatnonzero(self._bank.items.find(all_keys) >= known)
            self._bank.update(all_keys.take(new), joined(states).take(new))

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
