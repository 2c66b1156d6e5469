"""An item shard owns its items' states, and commits the turns of independent attempts on them."""

from typing import ClassVar

import numpy as np
import pyarrow as pa

from eloledger_actors.committing import make_commit
from eloledger_actors.messages import Commit, Committed, Place, Settlement
from eloledger_actors.runs import Saved
from eloledger_actors.shard import Shard
from eloledger_actors.states import States
from eloledger_ledger.log import deserialize, serialize
from eloledger_ledger.rows import concat, conform
from eloledger_ledger.schema import ROW
from eloledger_model.keys import keys_of
from eloledger_model.settings import Settings
from eloledger_model.state import ITEM, Array
from eloledger_model.table import distinct
from eloledger_replay.advance import ITEM_ADJUSTMENT, kinds_of

NEWCOMER = pa.schema([ROW.field(name) for name in ("item_id", "skill_ids", "option_count")])
"""What selection knows of an item that was never registered: what its first attempt said."""


def newcomers(rows: pa.RecordBatch, slots: Array, states_before: Array) -> tuple[pa.RecordBatch, Array]:
    """The first answer to each item that had none, and the item's slot."""
    unrated = np.flatnonzero(states_before["attempts"][slots] == 0)
    new_slots, firsts = np.unique(slots[unrated], return_index=True)
    known = rows.select([name for name in NEWCOMER.names if name in rows.schema.names]).take(unrated[firsts])
    return conform(known, NEWCOMER, item_id=known["item_id"].cast(pa.string())), new_slots


class ItemShard(Shard):
    COLUMNS: ClassVar = [*NEWCOMER.names, "recorded_at", "kind", "item_difficulty_after", "item_error_after"]

    def commit(self, commit: Commit, place: Place) -> Committed:
        """It reads nothing of this shard's own, so it may come before `recover`."""
        return make_commit(self.charter.store, commit, place)._replace(written=None)

    def settle(self, turn: int, settlement: Settlement | None) -> None:
        super().settle(turn, settlement)
        if settlement and settlement.newcomers:
            self._answered.append(settlement.newcomers)

    def describe(self) -> tuple[pa.RecordBatch, Array]:
        """The items that have been answered, and the record of every item."""
        return concat(self._answered), self.between("item", 0, 2**64 - 1)

    def _load(self, parts: dict[str, list[Saved]]) -> None:
        self._states["item"] = States(self._cache, ITEM, None, parts.get("item", []))
        saved = [deserialize(self._cache.load(file)) for file in parts.get("answered", [])]
        self._answered = saved or [pa.RecordBatch.from_pylist([], NEWCOMER)]

    def _save(self) -> dict[str, list[Saved]]:
        self._answered = [concat(self._answered)]
        saved, _ = self._cache.save([memoryview(serialize(self._answered[0]))])
        return super()._save() | {"answered": [saved]}

    def _catch_up(self, rows: pa.RecordBatch, versions: list[Settings]) -> None:
        """Each row says how it left its item."""
        items = keys_of(rows["item_id"])
        mine = self.charter.name.owns(items) & rows["item_id"].is_valid().to_numpy(zero_copy_only=False)
        rows = rows.filter(mine)
        keys, slots = distinct(items.take(np.flatnonzero(mine)))
        states = self._states["item"].get(keys)
        answers = kinds_of(rows) != ITEM_ADJUSTMENT
        if not states["attempts"].all():
            self._answered.append(newcomers(rows.filter(answers), slots[answers], states)[0])
        last_rows = np.zeros(len(keys), np.int64)
        np.maximum.at(last_rows, slots, np.arange(len(rows)))
        for name in ("difficulty", "error"):
            states[name] = rows[f"item_{name}_after"].to_numpy(zero_copy_only=False)[last_rows]
        states["attempts"] += np.bincount(slots[answers], minlength=len(keys))
        self._set("item", keys, states)
