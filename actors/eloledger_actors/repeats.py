"""The repeat index: where in the ledger each attempt is, for the ledger's whole life, at under 4 bytes of memory each.

A Bloom filter rules out nearly every new attempt. The few that it cannot are looked up in runs on disk, by 64 bits of
their key. A match is only a suspect: the coordinator then reads the row itself.
"""

import itertools
from contextlib import suppress

import numpy as np

from eloledger_actors.messages import NO_SUSPECTS
from eloledger_actors.recent import Recent
from eloledger_actors.runs import Cache, Runs, Saved
from eloledger_model.compiled import formula, kernel
from eloledger_model.digest import hash_ranges
from eloledger_model.errors import StorageError
from eloledger_model.keys import KEY, Word
from eloledger_model.machine import ROWS_AHEAD, prefetch
from eloledger_model.state import Array, record

# The filter is rebuilt whenever it is down to the fewest bits for each attempt.
_MOST_BITS, _FEWEST_BITS = 27, 18
_SMALL_FILTER_BITS = 1 << 28
"""Up to this size, in all the shards together, the filters' memory is no concern, and they grow by leaps."""
_LEAP = 256
_BLOCK_WORDS = 8
_BLOCK = record(words=("u8", _BLOCK_WORDS))


class RepeatIndex:
    """An entry has the shape of a key: 64 bits of the attempt's, with its stamp in place of the owner."""

    def __init__(self, cache: Cache, most_recent: int, saved: list[Saved], shards: int = 1) -> None:
        self.runs = Runs(cache, KEY, saved, merged_at_once=8)
        self._most_recent, self._small_bits = most_recent, _SMALL_FILTER_BITS // max(shards, 2)
        self._recent = Recent(0)
        self._rebuild_filter()

    def suspects(self, hashes: Array) -> Array:
        """The stamps of the rows that these attempts may repeat."""
        doubtful = np.empty(len(hashes), np.uint64)
        if not (count := _doubt(self._filter, hashes, doubtful)):
            return NO_SUSPECTS
        doubtful = doubtful[:count]
        older = [entries["owner"].astype(np.int64) for _, entries in self.runs.matching(doubtful)]
        return np.concatenate([self._recent.stamps_of(doubtful), *older])

    def add(self, hashes: Array, stamps: Array) -> None:
        """Passes over those whose stamp is 0."""
        if (needed := len(self._recent) + len(hashes)) > self._recent.capacity:
            self._recent = self._recent.grown(max(needed, min(32 * needed, self._most_recent)))
        self._recent.add(hashes, stamps)
        self._filtered += _admit(self._filter, hashes, stamps)
        if len(self._recent) >= self._most_recent:
            with suppress(StorageError):  # With no room on the disk, they stay in memory for now.
                self.save()
        if self._filtered * _FEWEST_BITS > 8 * self._filter.nbytes:
            self._rebuild_filter()

    def save(self) -> None:
        if len(self._recent):
            self.runs.add(self._recent.in_order())
            self.runs.release()
            self._recent.clear()

    def _rebuild_filter(self) -> None:
        self._filtered = len(self.runs) + len(self._recent)
        least = max(self._filtered, self._most_recent // 32)
        bits = max(least * _MOST_BITS, min(_LEAP * self._filtered * _MOST_BITS, self._small_bits))
        self._filter = np.zeros(1 + bits // (8 * _BLOCK.itemsize), _BLOCK)
        saved = (entries for low, high in hash_ranges(len(self.runs)) for entries in self.runs.between(low, high))
        for entries in itertools.chain(self._recent.in_order(), saved):
            _admit(self._filter, entries["hash"].copy(), entries["owner"].astype(np.int64))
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
def _admit(blocks: Array, hashes: Array, stamps: Array) -> int:
    count = 0
    for row in range(len(hashes)):
        _look_ahead(blocks, hashes, row)
        if stamps[row]:
            count += 1
            key_hash, block = hashes[row], _block_of(blocks, hashes[row])
            for word in range(_BLOCK_WORDS):
                blocks[block].words[word] |= _bit_of(key_hash, word)
    return count


@kernel
def _doubt(blocks: Array, hashes: Array, doubtful: Array) -> int:
    """Lists the hashes that the filter cannot rule out, and returns how many there are."""
    count = 0
    for row in range(len(hashes)):
        block, unset = _block_of(blocks, hashes[row]), Word(0)
        _look_ahead(blocks, hashes, row)
        for word in range(_BLOCK_WORDS):
            unset |= _bit_of(hashes[row], word) & ~blocks[block].words[word]
        if not unset:
            doubtful[count] = hashes[row]
            count += 1
    return count
