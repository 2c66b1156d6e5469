"""Derives attempt ids from what rows say, so that the same answer gets the same id however its file was saved.

Ledgers hold these ids. Changing any constant or step here would make every file imported so far count again.
"""

import hashlib
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from eloledger_model.keys import keys_of

type Words = NDArray[np.uint64]
type Rows = NDArray[np.int64]

CONTENT = (
    "learner_id",
    "item_id",
    "correct",
    "timestamp",
    "response_time_ms",
    "session_id",
    "sequence_index_in_session",
)
"""What happened. Skills and limits are labels, which a later export of the same answer may change."""

_STRIDE = 0x9E3779B97F4A7C15
_SLICE_ROWS = 1 << 16


def mixed(words: Words) -> Words:
    """The finaliser of SplitMix64 (Steele, Lea & Flood): one to one, and each bit moves every other."""
    words = (words ^ words >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return words ^ words >> np.uint64(31)


def hashes_of(rows: pa.RecordBatch, fields: Iterable[str]) -> Words:
    """A hash of these fields for each row. A null counts the same as an absent column."""
    hashes = np.zeros(len(rows), np.uint64)
    for place, name in enumerate(fields, 1):
        if name in rows.schema.names:
            values = rows[name]
            folded = mixed(mixed(hashes + np.uint64(place * _STRIDE % 2**64)) ^ _words(values))
            hashes = np.where(values.is_valid(), folded, hashes) if values.null_count else folded
    return hashes


def _words(values: pa.Array) -> Words:
    if values.type == pa.string() or pa.types.is_dictionary(values.type):
        return keys_of(values)["hash"]
    numbers = values if pa.types.is_floating(values.type) else values.cast(pa.int64())
    words: Words = numbers.fill_null(0).to_numpy().view(np.uint64)
    return words


def fingerprint(hashes: Words) -> int:
    """Stands for a whole file's rows, in their order."""
    return int.from_bytes(hashlib.sha256(hashes.astype("<u8", copy=False).data).digest()[:8])


def repeats(hashes: Words) -> tuple[Rows, Rows, Rows]:
    """Each row whose hash came before, the first row with that hash, and how many came before it."""
    ordered = np.sort(hashes)
    shared = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
    rows = np.flatnonzero(pc.is_in(hashes, pa.array(shared))) if len(shared) else np.zeros(0, np.int64)
    rows = rows[np.argsort(hashes[rows], kind="stable")]
    firsts = np.searchsorted(hashes[rows], hashes[rows])
    before = np.arange(len(rows)) - firsts
    later = before > 0
    return rows[later], rows[firsts[later]], before[later]


def tie_to_moments(hashes: Words, moments: Rows) -> None:
    """Makes each hash an id by its row's time or order number. Identical rows are told apart by counting them."""
    for start in range(0, len(hashes), _SLICE_ROWS):
        part = slice(start, start + _SLICE_ROWS)
        hashes[part] = mixed(hashes[part] ^ mixed(moments[part].view(np.uint64)))
    rows, _, before = repeats(hashes)
    hashes[rows] = mixed(hashes[rows] + before.astype(np.uint64))


def tie_to_file(hashes: Words) -> None:
    """Makes each hash an id by its row's place in this very file, as nothing else says which answer it was."""
    file = np.uint64(fingerprint(hashes))
    for start in range(0, len(hashes), _SLICE_ROWS):
        places = np.arange(start, min(len(hashes), start + _SLICE_ROWS), dtype=np.uint64)
        hashes[start : start + _SLICE_ROWS] = mixed(mixed(places) ^ file)


def as_text(ids: Words) -> pa.Array:
    """Sixteen hexadecimal digits each. An id needs to be unique only among one learner's attempts."""
    offsets = np.arange(0, 16 * len(ids) + 1, 16, dtype=np.int32)
    digits = ids.astype(">u8").tobytes().hex().encode()
    return pa.StringArray.from_buffers(len(ids), pa.py_buffer(offsets), pa.py_buffer(digits))
