"""Messages as bytes. What arrives is the receiver's own: writable, and holding no transport's memory."""

import functools
import pickle
from typing import Any

import numpy as np
import pyarrow as pa

from eloledger_ledger.log import deserialize, serialize
from eloledger_model.state import Array

unpack = pickle.loads


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        return reduced(value)


class _Pieces(list[memoryview]):
    def write(self, piece: Any) -> None:
        self.append(memoryview(piece))


def pieces_of(message: object) -> list[memoryview]:
    """The message's bytes. Large arrays are not copied, so they must not change until they have been sent."""
    _Pickler(pieces := _Pieces(), pickle.HIGHEST_PROTOCOL).dump(message)
    return pieces


def pack(message: object) -> bytes:
    return b"".join(pieces_of(message))


def reduced(value: Any) -> Any:
    """Left to pickle, an array's type would cost more than its states, and an Arrow slice take its parent along."""
    if type(value) is np.ndarray and not value.dtype.hasobject:
        contents = np.require(value, requirements=("C", "W")).reshape(-1).view(np.uint8).data
        return _array, (_pickled_type(value.dtype), value.shape, pickle.PickleBuffer(contents))
    if isinstance(value, pa.RecordBatch):
        return deserialize, (serialize(value),)
    if isinstance(value, pa.Table):
        return pa.Table.from_batches, (value.to_batches(), value.schema)
    if isinstance(value, pa.Array):
        return pa.concat_arrays([value]).__reduce__()
    return NotImplemented


def _array(kind: bytes, shape: tuple[int, ...], contents: bytearray) -> Array:
    return np.ndarray(shape, _unpickled_type(kind), contents)


_pickled_type, _unpickled_type = functools.cache(pickle.dumps), functools.cache(pickle.loads)
