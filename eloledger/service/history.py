"""A learner's attempts, newest first, read backwards from the ledger's end until there are enough.

The ledger is in time order, not by learner. So each row group that has been read leaves a bitmap of its learners in
memory, and later questions open only the groups that may hold theirs.
"""

import asyncio
import threading
from collections import OrderedDict
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eloledger_actors.coordinator import Coordinator
from eloledger_ledger.rows import between, concat, conform, one_batch
from eloledger_ledger.schema import ROW
from eloledger_ledger.segments import Segment, check_file, parquet_in, read_file, row_groups
from eloledger_ledger.store import Store
from eloledger_model.errors import DamagedLedgerError
from eloledger_model.keys import keys_of
from eloledger_model.state import Array

_BITS = 1 << 18
_MOST_SEGMENTS = 1024
"""Bitmaps are kept for this many: half a byte a row, for about the last 270 million rows."""
_FRAMES_AT_ONCE = 1024

_bitmaps: OrderedDict[str, Array] = OrderedDict()
_bitmaps_lock = threading.Lock()


async def history(learner_id: str, before: int, limit: int, engine: Coordinator) -> pa.RecordBatch:
    """Up to `limit` attempts that were recorded before that stamp."""
    writer = engine.journal.writer
    while True:
        writer.check()
        frames, segments = engine.journal.unsealed.copy(), writer.manifest.segments.copy()
        try:
            return await asyncio.to_thread(_newest, _Search(writer.store, learner_id, before), frames, segments, limit)
        except DamagedLedgerError:
            if segments == writer.manifest.segments:  # Otherwise a merge or an erasure has replaced a file.
                raise


class _Search:
    def __init__(self, store: Store, learner_id: str, before: int) -> None:
        self._store, self._learner, self._before = store, pa.scalar(learner_id, pa.string()), before
        self._bit = int(_bits(pa.array([learner_id]))[0])

    def in_frames(self, frames: Sequence[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for end in range(len(frames), 0, -_FRAMES_AT_ONCE):
            some = [rows for rows in frames[max(end - _FRAMES_AT_ONCE, 0) : end] if "learner_id" in rows.schema.names]
            learners = pa.chunked_array(
                [rows["learner_id"].cast(pa.string()) for rows in some], pa.string()
            ).combine_chunks()
            found = pc.indices_nonzero(pc.equal(learners, self._learner)).to_numpy()
            for frame in np.unique(np.searchsorted(np.cumsum(list(map(len, some))), found, "right"))[::-1]:
                yield self._own(conform(some[frame]))

    def in_segment(self, segment: Segment) -> Iterator[pa.RecordBatch]:
        groups = np.flatnonzero(_bitmaps_of(self._store, segment)[:, self._bit >> 3] >> (self._bit & 7) & 1)
        if not len(groups):
            return
        data = read_file(self._store, segment.file)
        try:
            file = parquet_in(data, page_checksum_verification=True)
            for group in groups[::-1].tolist():
                learners = file.read_row_group(group, ["learner_id"], use_threads=False)[0]
                if pc.any(pc.equal(learners, self._learner)).as_py():
                    yield self._own(conform(one_batch(file.read_row_group(group, use_threads=False))))
        except (OSError, pa.ArrowException) as error:
            raise DamagedLedgerError(f"{segment.file} is damaged: {error}") from error

    def _own(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        rows = between(rows, 0, self._before - 1)
        return rows.filter(pc.and_(pc.equal(rows["learner_id"], self._learner), pc.equal(rows["kind"], "attempt")))

    def everywhere(self, frames: list[tuple[int, pa.RecordBatch]], segments: list[Segment]) -> Iterator[pa.RecordBatch]:
        """Batches from the newest to the oldest."""
        sealed_through = segments[-1].last if segments else 0
        yield from self.in_frames([rows for stamp, rows in frames if sealed_through < stamp < self._before])
        for segment in reversed(segments):
            if segment.first < self._before:
                yield from self.in_segment(segment)


def _newest(
    search: _Search, frames: list[tuple[int, pa.RecordBatch]], segments: list[Segment], limit: int
) -> pa.RecordBatch:
    found = [pa.RecordBatch.from_pylist([], ROW)]
    for rows in search.everywhere(frames, segments):
        found.append(rows.take(np.arange(len(rows))[::-1][:limit]))
        if not (limit := limit - len(found[-1])):
            break
    return concat(found)


def _bits(learner_ids: pa.Array) -> Array:
    bits: Array = keys_of(learner_ids)["hash"] % np.uint64(_BITS)
    return bits


def _bitmaps_of(store: Store, segment: Segment) -> Array:
    """A row for each row group. They are kept under the file's hash, so a rewritten file never meets old ones."""
    with _bitmaps_lock:
        if segment.blake3 not in _bitmaps:
            data, bitmaps = check_file(segment.file, read_file(store, segment.file), segment.blake3), []
            for rows in row_groups(data, ["learner_id"], ["learner_id"]):
                present = np.zeros(_BITS, np.bool_)
                present[_bits(rows[0].dictionary)] = True
                bitmaps.append(np.packbits(present, bitorder="little"))
            _bitmaps[segment.blake3] = np.stack(bitmaps)
            if len(_bitmaps) > _MOST_SEGMENTS:
                _bitmaps.popitem(last=False)
        _bitmaps.move_to_end(segment.blake3)
        return _bitmaps[segment.blake3]
