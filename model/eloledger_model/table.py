"""A hash table from keys to fixed-width states, worked on a whole batch at a time."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from eloledger_model.arrays import grown, put
from eloledger_model.blocks import empty
from eloledger_model.compiled import formula, kernel
from eloledger_model.keys import KEY, Word
from eloledger_model.machine import ROWS_AHEAD, prefetch
from eloledger_model.state import Array, Record

MISSING = -1

_SLOT = np.dtype(np.int32)


class Table:
    """Each key keeps its slot. Slots count up from 0 in order of arrival, and a new state is all zeros."""

    def __init__(self, state: np.dtype[Any]) -> None:
        self._size = 0
        self._keys = np.zeros(0, KEY)
        self._states = np.zeros(1, state)
        self._buckets = empty_buckets(0)

    def __len__(self) -> int:
        return self._size

    @property
    def keys(self) -> Array:
        return self._keys[: self._size]

    @property
    def states(self) -> Array:
        """A view, good until it is asked for again. Another thread may place keys meanwhile."""
        size = self._size
        return self._held(size)[:size]

    def place(self, keys: Array) -> Array:
        """The slot of each key, which is added if it is new."""
        slots = self._room_for(keys)
        self._size = _place(self._buckets, self._keys, self._size, keys, slots)
        return slots

    def place_rows(self, rows: Distinct) -> Array:
        """The slot of each row's key, which is added if it is new."""
        return rows.by_row(self.place(rows.keys))

    def find(self, keys: Array) -> Array:
        """The slot of each key, or `MISSING`."""
        slots = np.empty(len(keys), _SLOT)
        _find(self._buckets, self._keys, keys, slots)
        return slots

    def get(self, keys: Array) -> Array:
        """A copy of each key's state, or zeros."""
        return self.at(self.find(keys))

    def at(self, slots: Array) -> Array:
        """A copy of the state in each slot, or zeros for `MISSING`."""
        return self._held(self._size).take(slots)  # The last slot is never given out.

    def set(self, keys: Array, states: Array) -> Array:
        """Returns the slots."""
        self.set_at(slots := self.place(keys), states)
        return slots

    def set_at(self, slots: Array, states: Array) -> None:
        put(self._held(self._size), slots, states)

    def clear(self) -> None:
        """Forgets every key, and keeps the room."""
        self._states[: self._size].view(np.uint8)[:] = 0
        self._buckets.fill(MISSING)
        self._size = 0

    def _held(self, size: int) -> Array:
        self._states = _with_room(self._states, size)
        return self._states

    def _room_for(self, keys: Array) -> Array:
        if self._size + len(keys) > len(self._keys):
            capacity = max(self._size + len(keys), 2 * len(self._keys))
            self._keys, self._buckets = grown(self.keys, capacity), empty_buckets(capacity)
            _place(self._buckets, self._keys, 0, self.keys, np.empty(self._size, _SLOT))
        return np.empty(len(keys), _SLOT)


class Shadow:
    """Other states for a table's keys, in the same slots."""

    def __init__(self, table: Table, state: np.dtype[Any]) -> None:
        self._table, self._states = table, np.zeros(1, state)

    @property
    def states(self) -> Array:
        """A view, good until it is asked for again."""
        self._states = _with_room(self._states, size := len(self._table))
        return self._states[:size]


def _with_room(states: Array, size: int) -> Array:
    return states if size < len(states) else grown(states, max(size + 1, 2 * len(states)))


class Distinct(NamedTuple):
    """The keys of some rows, each given once."""

    keys: Array
    """In order of arrival."""
    slots: Array
    """Where each row's key is among them."""

    def by_row(self, values: Array | None = None) -> Array:
        """Each row's key, or the value that goes with it."""
        values = self.keys if values is None else values
        return values if len(values) == len(self.slots) else values.take(self.slots)


def distinct(keys: Array) -> Distinct:
    slots = np.zeros(len(keys), _SLOT)
    if len(keys) == 1:
        return Distinct(keys, slots)
    found = empty(len(keys), KEY)
    return Distinct(found[: _place(empty_buckets(len(keys), empty), found, 0, keys, slots)], slots)


def first_rows(slots: Array) -> Array:
    """Where each slot first comes, among slots that count up in order of arrival."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(slots), prepend=-1))


def empty_buckets(capacity: int, make: Callable[..., Array] = np.empty) -> Array:
    buckets = make(2 << capacity.bit_length(), _SLOT)
    buckets.fill(MISSING)
    return buckets


@formula
def _bucket_of(buckets: Array, stored: Array, key: Record) -> Word:
    """The bucket that holds the key, or else the empty one where it belongs."""
    mask = Word(len(buckets) - 1)
    bucket: Word = key.hash & mask
    while buckets[bucket] != MISSING:
        other = stored[buckets[bucket]]
        if other.hash == key.hash and other.owner == key.owner:
            break
        bucket = (bucket + Word(1)) & mask
    return bucket


@formula
def _look_ahead(buckets: Array, stored: Array, keys: Array, row: int) -> None:
    """Asks for a later key's bucket, and for what the bucket of a nearer one points to."""
    if row + 4 * ROWS_AHEAD < len(keys):
        mask = Word(len(buckets) - 1)
        prefetch(buckets, keys[row + 4 * ROWS_AHEAD].hash & mask)
        prefetch(stored, max(buckets[keys[row + 2 * ROWS_AHEAD].hash & mask], 0))


@kernel
def _place(buckets: Array, stored: Array, size: int, keys: Array, slots: Array) -> int:
    for row in range(len(keys)):
        _look_ahead(buckets, stored, keys, row)
        bucket = _bucket_of(buckets, stored, keys[row])
        if buckets[bucket] == MISSING:
            buckets[bucket] = size
            stored[size].hash, stored[size].owner = keys[row].hash, keys[row].owner
            size += 1
        slots[row] = buckets[bucket]
    return size


@kernel
def _find(buckets: Array, stored: Array, keys: Array, slots: Array) -> None:
    for row in range(len(keys)):
        _look_ahead(buckets, stored, keys, row)
        slots[row] = buckets[_bucket_of(buckets, stored, keys[row])]
