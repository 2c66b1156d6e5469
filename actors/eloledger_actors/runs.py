"""Records on disk in sorted, immutable runs. Hibernation, snapshots and the repeat index are all made of these.

Runs live in the cache. They are checked when a shard starts, and whatever is wrong is rebuilt from the ledger.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import xxhash

from eloledger_ledger.disk import release
from eloledger_ledger.store import Store
from eloledger_model.arrays import fixed
from eloledger_model.compiled import formula, kernel
from eloledger_model.digest import hash_ranges, latest
from eloledger_model.errors import StorageError
from eloledger_model.keys import order_of
from eloledger_model.machine import ROWS_AHEAD, prefetch
from eloledger_model.state import Array

SNAPSHOTS = "snapshots"

CHUNK_RECORDS = 1 << 15
"""Runs are written this many records at a time, so that writing one takes little memory."""

_CHECKED_BYTES = 1 << 24
_GUESSES = 4


class DamagedCacheError(Exception):
    pass


class Saved(NamedTuple):
    file: str
    checksum: str


class Cache:
    """One shard's files. `life` keeps them apart from those of an old self that may still be running."""

    def __init__(self, store: Store, shard: str, life: str) -> None:
        self.store = store
        self.prefix = f"{SNAPSHOTS}/{shard}."
        self._names = (f"{self.prefix}{life}.{serial}" for serial in itertools.count())

    def files(self) -> list[str]:
        return [file for file in self.store.names(SNAPSHOTS) if file.startswith(self.prefix)]

    def save(self, chunks: Iterable[memoryview]) -> tuple[Saved, memoryview]:
        file, checksum = next(self._names), xxhash.xxh3_128()

        def counted(chunk: memoryview) -> memoryview:
            checksum.update(chunk)
            return chunk

        self.store.create(file, map(counted, chunks))
        try:
            return Saved(file, checksum.hexdigest()), self.store.read(file)
        except FileNotFoundError:
            raise StorageError(f"{file} was deleted as soon as it was written.") from None

    def load(self, saved: Saved) -> memoryview:
        data, checksum = self.store.read(saved.file), xxhash.xxh3_128()
        for start in range(0, len(data), _CHECKED_BYTES):
            checksum.update(data[start : start + _CHECKED_BYTES])
            release(data)
        if checksum.hexdigest() != saved.checksum:
            raise DamagedCacheError(saved.file)
        return data


class Run(NamedTuple):
    saved: Saved
    data: memoryview
    records: Array


class Runs:
    """Records start with a `hash` and an `owner`. Where both come again, the newer run has the truth."""

    def __init__(self, cache: Cache, kind: np.dtype[Any], saved: Iterable[Saved], merged_at_once: int) -> None:
        """Merging more at once saves writing, and leaves more runs to search."""
        self._cache, self._kind, self._merged_at_once = cache, kind, merged_at_once
        self._runs = [self._run(file, cache.load(file)) for file in saved]

    def __len__(self) -> int:
        return sum(len(run.records) for run in self._runs)

    @property
    def saved(self) -> list[Saved]:
        return [run.saved for run in self._runs]

    def add(self, chunks: Iterable[Array]) -> None:
        """Writes a run from records sorted by hash. Runs of like size are merged, so there are only ever a few."""
        self._runs.append(self._write(chunks))
        while len(newest := self._runs[-self._merged_at_once :]) == self._merged_at_once:
            sizes = [len(run.records) for run in newest]
            if sizes[0] > 3 * sum(sizes[1:]) / (len(sizes) - 1):
                break
            merged = (latest(self.between(low, high, newest)) for low, high in hash_ranges(sum(sizes), CHUNK_RECORDS))
            self._runs[-self._merged_at_once :] = [self._write(merged)]

    def matching(self, hashes: Array) -> Iterator[tuple[Array, Array]]:
        """For each run, oldest first: the records that have one of these hashes, and which hash each has."""
        order = order_of(hashes)  # So that each run is read from its start to its end.
        ascending = hashes.take(order)
        for run in self._runs:
            asked, found = _matches(run.records["hash"], ascending)
            yield order.take(asked), run.records.take(found)

    def between(self, low: int, high: int, runs: list[Run] | None = None) -> list[Array]:
        """From each run, oldest first, the records with hashes from `low` to `high`."""
        self.release()
        ends = np.array([low, high], np.uint64)
        return [run.records[slice(*_span(run.records["hash"], ends))] for run in runs or self._runs]

    def release(self) -> None:
        """Gives back the memory that reading the runs has taken."""
        for run in self._runs:
            release(run.data)

    def _write(self, chunks: Iterable[Array]) -> Run:
        return self._run(*self._cache.save(chunk.view(np.uint8).data for chunk in chunks))

    def _run(self, saved: Saved, data: memoryview) -> Run:
        return Run(saved, data, fixed(data, self._kind))


@formula
def _guesses(hashes: Array, wanted: Array) -> Array:
    """Hashes are spread evenly, so each round takes the root of a guess's error. No guess waits for another."""
    guesses, per_hash = np.zeros(len(wanted), np.int64), len(hashes) / 2.0**64
    for _ in range(_GUESSES if len(hashes) else 0):
        for row in range(len(wanted)):
            prefetch(hashes, guesses[min(row + 2 * ROWS_AHEAD, len(wanted) - 1)])
            distance = int((float(wanted[row]) - float(hashes[guesses[row]])) * per_hash)
            guesses[row] = min(max(guesses[row] + distance, 0), len(hashes) - 1)
    return guesses


@formula
def _first_at_least(hashes: Array, wanted: np.uint64, guess: int) -> int:
    """Strides outwards from the guess, and then halves."""
    low, high, stride = guess, guess, 1
    while low > 0 and hashes[low - 1] >= wanted:
        low, high, stride = max(low - stride, 0), low - 1, 2 * stride
    while high < len(hashes) and hashes[high] < wanted:
        low, high, stride = high + 1, min(high + stride, len(hashes)), 2 * stride
    while low < high:
        middle = (low + high) // 2
        if hashes[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _span(hashes: Array, ends: Array) -> tuple[int, int]:
    guesses = _guesses(hashes, ends)
    stop = _first_at_least(hashes, ends[1], guesses[1])
    while stop < len(hashes) and hashes[stop] == ends[1]:
        stop += 1
    return _first_at_least(hashes, ends[0], guesses[0]), stop


@kernel
def _matches(hashes: Array, wanted: Array) -> tuple[Array, Array]:
    asked, found, guesses = [0][:0], [0][:0], _guesses(hashes, wanted)
    for row in range(len(wanted)):
        prefetch(hashes, guesses[min(row + 2 * ROWS_AHEAD, len(wanted) - 1)])
        at = _first_at_least(hashes, wanted[row], guesses[row])
        while at < len(hashes) and hashes[at] == wanted[row]:
            asked.append(row)
            found.append(at)
            at += 1
    return np.array(asked, np.int64), np.array(found, np.int64)
