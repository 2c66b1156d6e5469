"""Moves structured arrays as plain bytes. Left to itself, numpy moves them a field at a time, ten times slower."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from eloledger_model.state import Array

BYTE, OFFSET = np.dtype(np.uint8), np.dtype(np.int32)


def put(target: Array, slots: Array, values: Array) -> None:
    """`target[slots] = values`."""
    plain = opaque(target.itemsize)
    target.view(plain).put(slots, values.view(plain))


def copied(array: Array) -> Array:
    """`array.copy()`, for a contiguous array."""
    return array.view(BYTE).copy().view(array.dtype)


@functools.cache
def opaque(width: int) -> np.dtype[Any]:
    """So many plain bytes."""
    return np.dtype((np.void, width))


def joined(arrays: Sequence[Array]) -> Array:
    """`np.concatenate`, except that one array is returned as it is."""
    if len(arrays) == 1:
        return arrays[0]
    return np.concatenate([array.view(opaque(array.itemsize)) for array in arrays]).view(arrays[0].dtype)


def grown(array: Array, capacity: int) -> Array:
    """A longer copy. The system lends no memory for the zeros at its end until they are written."""
    longer = np.zeros(capacity, array.dtype)
    longer[: len(array)].view(np.uint8)[:] = array.view(np.uint8)
    return longer


def stable_order(key: Array) -> Array:
    """A stable `argsort` of integers. Where a key and its row fit one, NumPy sorts those several times as fast."""
    if not len(key):
        return np.zeros(0, np.int64)
    row_bits = len(key).bit_length()
    packed: Array = np.subtract(key, key.min(), dtype=np.int64)
    for unit in (1_000_000, 1000):  # Times are often whole seconds or milliseconds.
        if not (packed[:1024] % unit).any() and not (packed % unit).any():
            packed //= unit
            break
    if int(packed.max()).bit_length() + row_bits > 63:
        return np.argsort(key, kind="stable")
    packed <<= row_bits
    packed |= np.arange(len(key))
    packed.sort()
    packed &= (1 << row_bits) - 1
    return packed


def fixed(buffer: Any, kind: np.dtype[Any]) -> Array:
    """A buffer's contents, read-only. numba would compile a kernel once more for the buffers that are writable."""
    array = np.frombuffer(buffer, kind, len(buffer) // kind.itemsize)
    array.setflags(write=False)
    return array
