"""Moves structured arrays as plain bytes. Left to itself, numpy moves them a field at a time, ten times slower."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from eloledger_model.state import Array


def put(target: Array, slots: Array, values: Array) -> None:
    """`target[slots] = values`."""
    plain = opaque(target.itemsize)
    target.view(plain)[slots] = values.view(plain)


def copied(array: Array) -> Array:
    """`array.copy()`."""
    return array.view(opaque(array.itemsize)).copy().view(array.dtype)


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
