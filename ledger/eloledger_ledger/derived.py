"""The latest mastery results. They are no part of the ledger: they can be deleted, and worked out again.

They hold learners' ids. So erasure deletes them, and a file's name says how many erasures it knew of, which hides one
that an interrupted erasure has left behind.
"""

import functools
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from eloledger_ledger.store import DERIVED, FolderStore, Store, store_at

_TIME = pa.timestamp("us", "UTC")
MASTERY = pa.schema(
    {
        "learner_id": pa.string(),
        "skill_id": pa.string(),
        "mastery": pa.float64(),
        "mastered": pa.bool_(),
        "p_correct": pa.float64(),
        "attempts": pa.int64(),
        "correct": pa.int64(),
        "recent_correct": pa.int64(),
        "last_attempt_at": _TIME,
        "half_life_days": pa.float64(),
        "due_at": _TIME,
        "model": pa.string(),
        "head": pa.string(),
        "computed_at": _TIME,
    }
)
"""Rows are sorted by learner, so that one learner's are found from the row groups' statistics."""

_PREFIX = f"{DERIVED}/mastery-"


def encode_mastery(groups: Iterable[pa.Table], stamp: Mapping[str, str]) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pq.ParquetWriter(
        sink,
        MASTERY.with_metadata(stamp),
        use_dictionary=[field.name for field in MASTERY if field.type in (pa.string(), pa.int64())] + ["computed_at"],
        write_statistics=["learner_id"],
        write_page_checksum=True,
    ) as writer:
        for group in groups:
            writer.write_table(group)
    return sink.getvalue()


def replace_mastery(store: Store, erasures: int, data: pa.Buffer) -> str:
    """Returns the new file's name."""
    older = [name for name in store.names(DERIVED) if name.startswith(_PREFIX)]
    file = f"{_PREFIX}{erasures}-{time.time_ns():019}.parquet"
    store.create(file, [memoryview(data)])
    store.delete(older)
    return file


def mastery_file(store: Store, erasures: int) -> str | None:
    return max((name for name in store.names(DERIVED) if name.startswith(f"{_PREFIX}{erasures}-")), default=None)


def written_ns(file: str) -> int:
    return int(file.removesuffix(".parquet").rpartition("-")[2])


def read_mastery(store: Store, erasures: int) -> ds.Dataset | None:
    """Nothing is decoded until the dataset is scanned, and it outlives its file."""
    form = ds.ParquetFileFormat(page_checksum_verification=True)
    tried = None
    while (file := mastery_file(store, erasures)) not in (None, tried):
        with suppress(FileNotFoundError):  # A newer run has just replaced it.
            return ds.FileSystemDataset([form.make_fragment(_buffer_of(store, str(file)))], MASTERY, form)
        tried = file
    _downloaded.cache_clear()
    return None


def _buffer_of(store: Store, file: str) -> pa.Buffer:
    """In Arrow's own memory, because a scan has threads. See `segments.parquet_in`."""
    if not isinstance(store, FolderStore):
        return _downloaded(str(store), file)
    with pa.memory_map(str(store.root / file)) as mapped:
        return mapped.read_buffer()


@functools.lru_cache(maxsize=1)
def _downloaded(address: str, file: str) -> pa.Buffer:
    """A bucket gives whole files, which is too much to fetch for each learner that a server is asked about."""
    sink = pa.BufferOutputStream()
    sink.write(store_at(address).read(file))
    return sink.getvalue()
