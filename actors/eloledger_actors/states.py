"""The states that a shard owns. Those in use are resident, and the rest hibernate on disk until they are asked for."""

from contextlib import suppress
from typing import Any

import numpy as np

from eloledger_actors.runs import CHUNK_RECORDS, Cache, Runs, Saved
from eloledger_model.arrays import grown, put
from eloledger_model.compiled import kernel
from eloledger_model.digest import keyed, latest, records_of, within_range
from eloledger_model.errors import StorageError
from eloledger_model.keys import KEY, order_of
from eloledger_model.state import Array
from eloledger_model.table import MISSING, Table


def resident_bytes(state: np.dtype[Any]) -> int:
    """What a resident state costs at most: its key, its buckets and when it was last used come with it."""
    return state.itemsize + KEY.itemsize + 16 + 5


class States:
    def __init__(self, cache: Cache, state: np.dtype[Any], most_resident: int | None, saved: list[Saved]) -> None:
        self.state = state
        self.runs = Runs(cache, keyed(state), saved, merged_at_once=4)
        self._most_resident = most_resident
        self._any_asleep = bool(saved)
        self._table = Table(state)
        self._unsaved = np.zeros(0, np.bool_)
        self._last_used = np.zeros(0, np.uint32)
        self._calls = 0

    @property
    def resident(self) -> int:
        return len(self._table)

    def get(self, keys: Array) -> Array:
        """A copy of each state, or zeros for one that nobody has met."""
        slots = self._table.find(keys)
        states = self._table.at(slots)
        if self._any_asleep and np.count_nonzero(absent := slots == MISSING):
            self._wake(keys, np.flatnonzero(absent), states)
        return states

    def set(self, keys: Array, states: Array) -> None:
        self._admit(keys, states, unsaved=True)

    def save(self) -> None:
        """Writes out the states that have changed."""
        slots = np.flatnonzero(self._unsaved[: self.resident])
        if len(slots):
            slots = slots.take(order_of(self._table.keys["hash"][slots]))
            self.runs.add(map(self._records, np.array_split(slots, 1 + len(slots) // CHUNK_RECORDS)))
            self._unsaved[: self.resident] = False

    def between(self, low: int, high: int) -> Array:
        """Every record, resident or not, with a hash from `low` to `high`."""
        slots = within_range(self._table.keys, low, high)
        return latest([*self.runs.between(low, high), self._records(slots[self._unsaved[slots]])])

    def _records(self, slots: Array) -> Array:
        return records_of(self._table.keys.take(slots), self._table.states.take(slots))

    def _wake(self, keys: Array, absent: Array, states: Array) -> None:
        woken = np.zeros(len(keys), np.bool_)
        for asked, records in self.runs.matching(keys["hash"][absent]):
            same = np.flatnonzero(records["owner"] == keys["owner"][absent[asked]])
            put(states, absent[asked[same]], records["state"][same])
            woken[absent[asked[same]]] = True
        rows = np.flatnonzero(woken)
        self._admit(keys.take(rows), states.take(rows), unsaved=False)

    def _admit(self, keys: Array, states: Array, *, unsaved: bool) -> None:
        slots = self._table.set(keys, states)
        if self.resident > len(self._unsaved):
            self._unsaved = grown(self._unsaved, 2 * self.resident)
            self._last_used = grown(self._last_used, 2 * self.resident)
        self._calls = (self._calls + 1) % 2**32
        _mark(slots, self._unsaved, unsaved, self._last_used, self._calls)
        if self._most_resident is not None and self.resident > self._most_resident:
            with suppress(StorageError):  # With no room on the disk, everyone stays awake for now.
                self._hibernate(keep=self._most_resident // 3)

    def _hibernate(self, keep: int) -> None:
        """Sends all but the most recently used to sleep."""
        self.save()
        self.runs.release()
        idle_for = np.uint32(self._calls) - self._last_used[: self.resident]
        kept = np.argpartition(idle_for, keep)[:keep]
        keys, states = self._table.keys.take(kept), self._table.states.take(kept)
        self._table, self._any_asleep = Table(self.state), True
        self._table.set(keys, states)
        self._unsaved, self._last_used = np.zeros(keep, np.bool_), self._last_used[kept]


@kernel
def _mark(slots: Array, flags: Array, unsaved: bool, last_used: Array, call: int) -> None:
    for slot in slots:
        flags[slot], last_used[slot] = unsaved, call
