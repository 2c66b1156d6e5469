"""What authors have said of their items. It fills in what an attempt leaves out, and gives a new item its start."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eloledger_actors.verdicts import same_values
from eloledger_ledger.rows import concat, conform, selected, wrapped
from eloledger_ledger.schema import CATALOG, FILLABLE
from eloledger_model.arrays import BYTE
from eloledger_model.columns import Columns, column, columns_of
from eloledger_model.keys import keys_of
from eloledger_model.priors import level_difficulty, prior_error
from eloledger_model.settings import Settings
from eloledger_model.state import ITEM, Array
from eloledger_model.table import MISSING, Distinct, Table

_CONTEXT = {"scale": "scale", "a": "discrimination", "untimed": "untimed"}


class Catalog:
    def __init__(self) -> None:
        self._index = Table(BYTE)
        self._items = pa.RecordBatch.from_pylist([], CATALOG)
        self._known: Columns = {}  # Those of its columns that say anything of an attempt.

    def lookup(self, keys: Array) -> pa.RecordBatch:
        """Each item's description, which is all null for one that is not registered."""
        return self._items.take(_or_null(self._index.find(keys)))

    def changes(self, items: pa.RecordBatch) -> pa.RecordBatch:
        """The whole new descriptions of the items that these would change. A null leaves a field as it is."""
        old, given = self.lookup(keys_of(items["item_id"])), conform(items, CATALOG)
        new = pa.record_batch(list(map(pc.coalesce, given.columns, old.columns, strict=True)), schema=CATALOG)
        return new.filter(~np.logical_and.reduce(list(map(same_values, new.columns, old.columns, strict=True))))

    def update(self, items: pa.RecordBatch) -> None:
        slots = self._index.place(keys_of(items["item_id"]))
        sources = np.arange(len(self._index))
        sources[slots] = len(self._items) + np.arange(len(items))
        self._items = concat([self._items, items]).take(sources)
        columns = columns_of(self._items)
        self._known = {name: columns[name] for name in (*FILLABLE, *_CONTEXT) if column(columns, name) is not None}

    def starts(self, items: pa.RecordBatch, settings: Settings, states: Table) -> Array:
        """The state that each of these items would start in: at its difficulty, or else its level's, if it has one."""
        levels = pc.unique(concat([self._items, items])["level"].drop_null()).to_pylist()
        means = self._level_means(states)
        of_levels = pa.array([level_difficulty(settings, level, means, levels) for level in levels], pa.float64())
        tagged = of_levels.take(pc.index_in(items["level"], pa.array(levels, pa.string())))
        starts = np.zeros(len(items), ITEM)
        for difficulties, given in ((tagged, False), (items["difficulty"], True)):
            known = np.flatnonzero(difficulties.is_valid())
            starts["difficulty"][known] = difficulties.drop_null()
            starts["error"][known] = prior_error(settings, given)
        return starts

    def additions(self, rows: Columns, items: Distinct) -> Columns:
        """The columns that the catalog adds to these attempts, or fills in."""
        if not self._known:
            return {}
        slots = _or_null(items.by_row(self._index.find(items.keys)))
        added, filled = {}, np.zeros(len(items.slots), np.int8)
        for bit, name in enumerate(FILLABLE):
            if name in self._known and ((given := column(rows, name)) is None or given.null_count):
                known = selected(self._known[name], slots)
                added[name] = known if given is None else pc.coalesce(given, known)
                filled |= (_is_valid(known) & (given is None or ~_is_valid(given))) << np.int8(bit)
        if added:
            added["filled"] = wrapped(filled, pa.int8())
        return added | {_CONTEXT[name]: selected(self._known[name], slots) for name in _CONTEXT if name in self._known}

    def _level_means(self, states: Table) -> dict[str, float]:
        """Summed in the order of registration, so that the same history always gives the same bits."""
        now = states.get(self._index.keys)
        rated = (now["attempts"] > 0) & self._items["level"].is_valid().to_numpy(zero_copy_only=False)
        levels = self._items["level"].filter(rated).dictionary_encode()
        codes = levels.indices.to_numpy()
        means = np.bincount(codes, now["difficulty"][rated]) / np.bincount(codes)
        return dict(zip(levels.dictionary.to_pylist(), means.tolist(), strict=True))


def _or_null(slots: Array) -> Array | pa.Array:
    """With null for an item that is not registered."""
    return pa.array(slots, mask=missing) if np.count_nonzero(missing := slots == MISSING) else slots


def _is_valid(values: pa.Array) -> Any:
    return values.is_valid().to_numpy(False) if values.null_count else np.True_
