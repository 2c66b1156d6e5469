"""An item shard owns its items' states, and commits the turns of independent attempts on them."""

from typing import ClassVar

import numpy as np
import pyarrow as pa

from eloledger_actors.appending import Appender
from eloledger_actors.committing import make_commit
from eloledger_actors.inventory import NEWCOMER, first_answers
from eloledger_actors.messages import Commit, Committed, Place
from eloledger_actors.runs import Saved
from eloledger_actors.shard import Shard
from eloledger_actors.states import States
from eloledger_ledger.log import deserialize, serialize
from eloledger_ledger.rows import concat
from eloledger_model.keys import keys_of
from eloledger_model.settings import Settings
from eloledger_model.state import ITEM, Array
from eloledger_model.table import distinct
from eloledger_replay.advance import ITEM_ADJUSTMENT, kinds_of


class ItemShard(Shard):
    COLUMNS: ClassVar = [*NEWCOMER.names, "recorded_at", "kind", "item_difficulty_after", "item_error_after"]

    def commit(self, commit: Commit, place: Place) -> Committed:
        """It reads nothing of this shard's own, so it may come before `recover`."""
        return make_commit(commit, Appender(self.charter.store, place))._replace(written=None)

    def meet(self, newcomers: pa.RecordBatch) -> None:
        self._answered.append(newcomers)

    def describe(self) -> tuple[pa.RecordBatch, Array]:
        """The first answers to the items that it has met, and the record of every item."""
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
            self.meet(first_answers(rows.filter(answers & (states["attempts"][slots] == 0))))
        last_rows = np.zeros(len(keys), np.int64)
        np.maximum.at(last_rows, slots, np.arange(len(rows)))
        for name in ("difficulty", "error"):
            states[name] = rows[f"item_{name}_after"].to_numpy(zero_copy_only=False)[last_rows]
        states["attempts"] += np.bincount(slots[answers], minlength=len(keys))
        self.take_back("item", keys, states)
