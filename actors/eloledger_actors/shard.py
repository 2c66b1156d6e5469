"""What learner shards and item shards share: each is the one owner of its states, and lends them to the coordinator.

It takes back only states whose rows are synced, so no read can see more than the ledger holds. A shard keeps nothing
that the ledger could not give it again.
"""

from abc import ABC, abstractmethod
from contextlib import suppress
from typing import ClassVar

import pyarrow as pa

from eloledger_actors.messages import Charter, Loan, ShardStatus
from eloledger_actors.runs import Cache, DamagedCacheError, Saved
from eloledger_actors.snapshots import Moment, read_snapshot, write_snapshot
from eloledger_actors.states import States
from eloledger_ledger.cut import Cut
from eloledger_model.errors import StorageError
from eloledger_model.settings import Settings
from eloledger_model.state import Array


class Shard(ABC):
    COLUMNS: ClassVar[list[str]]
    """The ledger's columns that catching up needs."""

    def __init__(self, charter: Charter) -> None:
        self.charter = charter
        self._cache = Cache(charter.cache, f"{charter.cache_prefix}{charter.name}", charter.life)
        self._states: dict[str, States] = {}
        self._changes = 0

    def recover(self) -> None:
        """Loads the last snapshot, if it is sound, and catches up on the ledger's rows since."""
        cut = Cut.take(self.charter.store)
        try:
            stamp, parts = read_snapshot(self._cache, cut)
            self._load(parts)
        except DamagedCacheError, OSError:
            self._cache.store.delete(self._cache.files())
            stamp = 0
            self._load({})
        for rows in cut.batches(self.COLUMNS, after=stamp, dictionaries=("learner_id", "item_id", "kind")):
            self._catch_up(rows, cut.manifest.versions)

    def lend(self, keys: dict[str, Array]) -> Loan:
        return Loan({side: self._states[side].get(wanted) for side, wanted in keys.items()})

    def take_back(self, side: str, keys: Array, states: Array) -> None:
        self._states[side].set(keys, states)
        self._changes += len(keys)

    def between(self, side: str, low: int, high: int) -> Array:
        return self._states[side].between(low, high)

    def status(self) -> ShardStatus:
        tables = self._states.values()
        return ShardStatus(
            max(states.resident for states in tables), max(states.resident + len(states.runs) for states in tables)
        )

    def snapshot(self, moment: Moment, only_if_worthwhile: bool) -> None:
        """Saving costs about as much as catching up on as many changes as there are states."""
        if self._changes > (self.status().resident if only_if_worthwhile else 0):
            with suppress(StorageError):  # The next start will merely have more to catch up on.
                write_snapshot(self._cache, moment, self._save())
                self._changes = 0

    def _save(self) -> dict[str, list[Saved]]:
        for states in self._states.values():
            states.save()
        return {side: states.runs.saved for side, states in self._states.items()}

    @abstractmethod
    def _load(self, parts: dict[str, list[Saved]]) -> None: ...

    @abstractmethod
    def _catch_up(self, rows: pa.RecordBatch, versions: list[Settings]) -> None: ...
