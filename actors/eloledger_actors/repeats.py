"""The repeat index: where in the ledger each attempt is, for the ledger's whole life, at under 4 bytes of memory each.

A Bloom filter rules out nearly every new attempt. The few that it cannot are looked up in runs on disk, by 64 bits of
their key. A match is only a suspect: the coordinator then reads the row itself.
"""

from contextlib import suppress

import numpy as np

from eloledger_actors.runs import Cache, Runs, Saved
from eloledger_model.arrays import copied
from eloledger_model.compiled import formula, kernel
from eloledger_model.digest import hash_ranges
from eloledger_model.errors import StorageError
from eloledger_model.keys import KEY, Word, read_only
from eloledger_model.prefetch import ROWS_AHEAD, prefetch
from eloledger_model.state import Array, record
from eloledger_model.table import MISSING, Table

_STAMP = np.dtype(np.int64)

# The filter is rebuilt whenever it is down to the fewest bits for each attempt.
_MOST_BITS, _FEWEST_BITS = 27, 18
_BLOCK_WORDS = 8
_BLOCK = record(words=("u8", _BLOCK_WORDS))


class RepeatIndex:
    """On disk an entry has the shape of a key, with the attempt's stamp in place of the owner."""

    def __init__(self, cache: Cache, most_recent: int, saved: list[Saved]) -> None:
        self.runs = Runs(cache, KEY, saved)
        self._most_recent = most_recent
        self._recent = Table(_STAMP)
        self._rebuild_filter()

    def __len__(self) -> int:
        return len(self.runs) + len(self._recent)

    def suspects(self, attempts: Array) -> Array:
        """The stamps of the rows that these attempts may repeat."""
        doubtful = _may_hold(self._filter, read_only(attempts["hash"]))
        if not len(doubtful):
            return doubtful
        slots = self._recent.find(attempts.take(doubtful))
        recent = self._recent.states[slots[slots != MISSING]]
        matches = self.runs.matching(attempts["hash"][doubtful[slots == MISSING]])
        older = [entries["owner"].astype(_STAMP) for _, entries in matches]
        return np.concatenate([recent, *older])

    def add(self, attempts: Array, stamps: Array) -> None:
        self._recent.set(attempts, stamps)
        _insert(self._filter, read_only(attempts["hash"]))
        if len(self._recent) >= self._most_recent:
            with suppress(StorageError):  # With no room on the disk, they stay in memory for now.
                self.save()
        if len(self) * _FEWEST_BITS > 8 * self._filter.nbytes:
            self._rebuild_filter()

    def save(self) -> None:
        if len(self._recent):
            entries = copied(self._recent.keys)
            entries["owner"] = self._recent.states
            self.runs.add([entries.take(np.argsort(entries["hash"]))])
            self.runs.release()
            self._recent.clear()

    def _rebuild_filter(self) -> None:
        blocks = 1 + max(len(self), self._most_recent) * _MOST_BITS // (8 * _BLOCK.itemsize)
        self._filter = np.zeros(blocks, _BLOCK)
        _insert(self._filter, read_only(self._recent.keys["hash"]))
        for low, high in hash_ranges(len(self.runs)):
            for entries in self.runs.between(low, high):
                _insert(self._filter, read_only(entries["hash"]))
        self.runs.release()


@formula
def _block_of(blocks: Array, key_hash: Word) -> Word:
    return (key_hash >> Word(32)) * Word(len(blocks)) >> Word(32)


@formula
def _bit_of(key_hash: Word, word: int) -> Word:
    """A hash sets one bit in each word of one block."""
    return Word(1) << (key_hash * Word(0x9E3779B97F4A7C15) >> Word(16 + 6 * word) & Word(63))


@formula
def _look_ahead(blocks: Array, hashes: Array, row: int) -> None:
    prefetch(blocks, _block_of(blocks, hashes[min(row + 3 * ROWS_AHEAD, len(hashes) - 1)]))


@kernel
def _insert(blocks: Array, hashes: Array) -> None:
    for row in range(len(hashes)):
        key_hash, block = hashes[row], _block_of(blocks, hashes[row])
        _look_ahead(blocks, hashes, row)
        for word in range(_BLOCK_WORDS):
            blocks[block].words[word] |= _bit_of(key_hash, word)


@kernel
def _may_hold(blocks: Array, hashes: Array) -> Array:
    doubtful = np.empty(len(hashes), np.bool_)
    for row in range(len(hashes)):
        block, unset = _block_of(blocks, hashes[row]), Word(0)
        _look_ahead(blocks, hashes, row)
        for word in range(_BLOCK_WORDS):
            unset |= _bit_of(hashes[row], word) & ~blocks[block].words[word]
        doubtful[row] = unset == 0
    return np.flatnonzero(doubtful)
