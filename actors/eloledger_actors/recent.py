"""The repeat index's newest entries, in a hash table that is always in order, so that saving them needs no sort.

An entry's home is given by the top bits of its hash. It stands there or after, and moves larger ones along.
"""

from collections.abc import Iterator

import numpy as np

from eloledger_actors.runs import CHUNK_RECORDS
from eloledger_model.compiled import formula, kernel
from eloledger_model.keys import KEY, Word
from eloledger_model.machine import ROWS_AHEAD, prefetch
from eloledger_model.state import Array


class Recent:
    """An entry is a hash with a stamp as its `owner`. A stamp of 0 marks an empty place."""

    def __init__(self, least_capacity: int) -> None:
        self._homes = 1 << (least_capacity * 3 // 2 + 2).bit_length()
        self.capacity = self._homes * 2 // 3
        self._entries = np.zeros(self._homes + self.capacity + 1, KEY)  # Even if all crowd at the last home.
        self._size = 0
        self._end = self._homes

    def __len__(self) -> int:
        return self._size

    def add(self, hashes: Array, stamps: Array) -> None:
        added, end = _add(self._entries, self._homes, hashes, stamps)
        self._size, self._end = self._size + added, max(self._end, end)

    def stamps_of(self, hashes: Array) -> Array:
        return _stamps_of(self._entries, self._homes, hashes)

    def in_order(self) -> Iterator[Array]:
        """Every entry, by ascending hash, in chunks."""
        for start in range(0, self._end, CHUNK_RECORDS):
            chunk = np.empty(CHUNK_RECORDS, KEY)
            yield chunk[: _gather(self._entries[start : min(start + CHUNK_RECORDS, self._end)], chunk)]

    def grown(self, least_capacity: int) -> Recent:
        larger = Recent(least_capacity)
        for entries in self.in_order():
            larger.add(entries["hash"].copy(), entries["owner"].astype(np.int64))
        return larger

    def clear(self) -> None:
        self._entries[: self._end].view(np.uint8)[:] = 0
        self._size, self._end = 0, self._homes


@formula
def _home_of(homes: int, key_hash: Word) -> Word:
    return (key_hash >> Word(32)) * Word(homes) >> Word(32)


@kernel
def _add(entries: Array, homes: int, hashes: Array, stamps: Array) -> tuple[int, int]:
    """Returns how many were added, and the end of the places that were written."""
    added, end = 0, Word(0)
    for row in range(len(hashes)):
        prefetch(entries, _home_of(homes, hashes[min(row + 3 * ROWS_AHEAD, len(hashes) - 1)]))
        key_hash, stamp, place = hashes[row], Word(stamps[row]), _home_of(homes, hashes[row])
        added += stamp != 0
        while stamp:
            entry = entries[place]
            if not entry.owner or entry.hash > key_hash:
                entry.hash, entry.owner, key_hash, stamp = key_hash, stamp, entry.hash, entry.owner
            place += Word(1)
        end = max(end, place)
    return added, int(end)


@kernel
def _stamps_of(entries: Array, homes: int, hashes: Array) -> Array:
    stamps = [np.int64(0)][:0]
    for key_hash in hashes:
        place = _home_of(homes, key_hash)
        while entries[place].owner and entries[place].hash <= key_hash:
            if entries[place].hash == key_hash:
                stamps.append(np.int64(entries[place].owner))
            place += Word(1)
    return np.array(stamps, np.int64)


@kernel
def _gather(entries: Array, chunk: Array) -> int:
    count = 0
    for place in range(len(entries)):
        chunk[count].hash, chunk[count].owner = entries[place].hash, entries[place].owner
        count += entries[place].owner != 0
    return count
