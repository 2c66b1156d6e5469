"""Segments: immutable Parquet files that hold the ledger's rows in order, each named in the chain by its hash."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import blake3
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from eloledger_ledger.ahead import ahead
from eloledger_ledger.disk import Bytes
from eloledger_ledger.encoding import encode
from eloledger_ledger.rows import BATCH_ROWS, conform, one_batch, selected, stamps_of, whole_rows
from eloledger_ledger.schema import ROW
from eloledger_ledger.store import Store
from eloledger_model.columns import Columns, batch_of, columns_of
from eloledger_model.errors import DamagedLedgerError
from eloledger_model.state import Array

SEGMENTS = "segments"

ADOPTED = "adopted"
"""Ends the name of a segment that holds what an earlier writer left in its logs."""

SMALL_ROWS = 32_768
"""A segment with fewer rows may be merged with its neighbours."""

_TINY_BYTES = 256


class Segment(NamedTuple):
    file: str
    blake3: str
    rows: int
    first: int
    last: int
    fingerprint: str | None
    """For a small segment: a hash of its rows alone, which can still be checked after it has been merged."""

    @property
    def small(self) -> bool:
        return self.rows < SMALL_ROWS


def write_segment(store: Store, batches: Sequence[pa.RecordBatch], label: str) -> Segment:
    count, first, last = sum(map(len, batches)), int(stamps_of(batches[0])[0]), int(stamps_of(batches[-1])[-1])
    file = segment_name(first, last, label)
    hashed = write_file(store, file, ahead(encode(batches)) if count > BATCH_ROWS else encode(batches))
    return Segment(file, hashed, count, first, last, fingerprint(whole_rows(batches)) if count < SMALL_ROWS else None)


def segment_name(first: int, last: int, label: str) -> str:
    """`label` makes it unique."""
    return f"{SEGMENTS}/{first:019}-{last:019}-{label}.parquet"


def last_stamp_in(file: str) -> int | None:
    """What a segment's name says. None for a file that someone else left among the segments."""
    parts = file.split("-")
    return int(parts[1]) if len(parts) == 3 and parts[1].isdecimal() and file.endswith(".parquet") else None


def file_hash(data: pa.Buffer | Bytes) -> str:
    """BLAKE3, which takes a quarter of the time that SHA-256 does."""
    return blake3.blake3(memoryview(data).cast("B")).hexdigest()


def write_file(store: Store, file: str, pieces: Iterable[Bytes]) -> str:
    """Returns the hash for the chain."""
    digest = blake3.blake3()

    def hashed(piece: Bytes) -> Bytes:
        digest.update(memoryview(piece).cast("B"))
        return piece

    store.create(file, map(hashed, pieces))
    return digest.hexdigest()


def read_file(store: Store, file: str) -> memoryview:
    try:
        return store.read(file)
    except FileNotFoundError:
        raise DamagedLedgerError(f"{file} is missing.", file) from None


def check_file(file: str, data: memoryview, expected: str) -> memoryview:
    if file_hash(data) != expected:
        raise DamagedLedgerError(f"{file} is damaged: it does not match the hash in the chain.", file)
    return data


def parquet_in(data: memoryview, **options: Any) -> pq.ParquetFile:
    """Read it with `use_threads=False` if the program may end soon after.

    An Arrow thread that lets go of Python's memory needs the GIL, and aborts the process if Python is shutting down.
    """
    return pq.ParquetFile(pa.py_buffer(data), pre_buffer=False, **options)


def row_groups(
    data: memoryview, columns: Sequence[str] | None = None, dictionaries: Sequence[str] = ()
) -> Iterator[pa.RecordBatch]:
    """A segment's rows in order. The columns in `dictionaries` come dictionary-encoded, which is faster."""
    file = parquet_in(data, read_dictionary=dictionaries)
    before: dict[str, tuple[int, bytes]] = {}
    rows: Columns = {}
    for group in range(file.num_row_groups):
        # Many columns are all null or all one value. The same few bytes are not decoded again.
        tiny = _tiny_columns(data, file.metadata.row_group(group)) if file.num_row_groups > 1 else {}
        changed = [name for name in rows if name not in tiny or tiny[name] != before.get(name)] if group else columns
        rows |= columns_of(one_batch(file.read_row_group(group, changed, use_threads=False)))
        yield batch_of(rows)
        before = tiny


def _tiny_columns(data: memoryview, group: pq.RowGroupMetaData) -> dict[str, tuple[int, bytes]]:
    """How many rows each has, and its bytes."""
    chunks = (group.column(number) for number in range(group.num_columns))
    return {
        chunk.path_in_schema.partition(".")[0]: (group.num_rows, bytes(data[start : start + size]))
        for chunk in chunks
        if (size := chunk.total_compressed_size) <= _TINY_BYTES
        for start in [chunk.dictionary_page_offset or chunk.data_page_offset]
    }


def rows_at(name: str, data: memoryview, stamps: Array) -> Iterator[pa.RecordBatch]:
    """The rows with these stamps, which ascend. Only their row groups are read, and checked."""
    try:
        file = parquet_in(data, page_checksum_verification=True)
        column = file.schema.names.index("recorded_at")
        for group in range(file.num_row_groups):
            span = file.metadata.row_group(group).column(column).statistics
            if len(wanted := stamps[np.searchsorted(stamps, span.min) : np.searchsorted(stamps, span.max, "right")]):
                rows = one_batch(file.read_row_group(group, use_threads=False))
                yield conform(selected(rows, np.searchsorted(stamps_of(rows), wanted)))
    except (OSError, pa.ArrowException) as error:
        raise DamagedLedgerError(f"{name} is damaged: {error}", name) from error


def fingerprint(table: pa.Table) -> str:
    """A SHA-256 of the rows' values, however they are encoded."""
    digest = hashlib.sha256()
    for name in ROW.names:
        for part in _canonical(table[name].combine_chunks()):
            digest.update(part)
    return digest.hexdigest()


def _canonical(values: pa.Array) -> Iterator[bytes]:
    yield values.is_valid().to_numpy(zero_copy_only=False).tobytes()
    values = values.drop_null()
    if pa.types.is_list(values.type):
        yield pc.list_value_length(values).to_numpy().tobytes()
        yield from _canonical(values.flatten())
    elif pa.types.is_string(values.type):
        yield pc.binary_length(values).to_numpy().tobytes()
        yield pc.binary_join(pa.ListArray.from_arrays([0, len(values)], values), "")[0].as_buffer().to_pybytes()
    else:
        yield values.to_numpy(zero_copy_only=False).tobytes()
