"""Large blocks of memory, kept from one batch for the next.

Allocators hand such blocks back to the system within a second, and faulting them in again costs as much as rating
the rows that they hold. A block is spare only once nothing refers to it.
"""

import itertools
import mmap
import weakref
from collections import defaultdict, deque
from contextlib import suppress
from typing import Any

import numpy as np

from eloledger_model.state import Array

_LEAST_BYTES = 1 << 17
_STALE_RETURNS = 2048
"""A spare block is let go once so many others have come back since, or each size would stay at its highest count.
The frames that one seal frees must last until the next, while every turn between them returns a dozen blocks."""

_spares: defaultdict[int, deque[tuple[int, mmap.mmap]]] = defaultdict(deque)
_returns = itertools.count()

# Once glibc has freed a block this large, it also stops handing back the smaller ones that every batch needs.
np.empty(30 << 20, np.uint8)


def empty(count: int, kind: np.dtype[Any]) -> Array:
    """`np.empty`, for what lives about as long as a batch. A large one starts on a page's boundary."""
    if count * kind.itemsize < _LEAST_BYTES:
        return np.empty(count, kind)
    size = 1 << (count * kind.itemsize - 1).bit_length()
    try:
        _, block = _spares[size].pop()
    except IndexError:
        block = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
        with suppress(AttributeError, OSError):  # Not every system has huge pages.
            block.madvise(mmap.MADV_HUGEPAGE)
    array = np.frombuffer(block, kind, count)
    weakref.finalize(array, _keep, block)
    return array


def release_spares() -> None:
    _spares.clear()


def _keep(block: mmap.mmap) -> None:
    _spares[len(block)].append((now := next(_returns), block))
    for spares in list(_spares.values()):
        with suppress(IndexError):
            while spares[0][0] < now - _STALE_RETURNS:
                spares.popleft()
