"""The one writer of a ledger's chain and segments.

Opening fences the writer before, then adopts what it left in the logs by sealing it. A file always joins the chain
after it is durable, and is deleted only after the chain has let it go, so a crash at any step leaves at worst a
spare file. Calls that write must not overlap.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from eloledger_ledger.ahead import map_ahead
from eloledger_ledger.chain import Fence, entry_name, write_entry
from eloledger_ledger.cut import Cut, gathered
from eloledger_ledger.erasure import anonymized
from eloledger_ledger.log import LOGS, epoch_of
from eloledger_ledger.manifest import CATALOGS, FORMAT, Manifest
from eloledger_ledger.segments import (
    ADOPTED,
    SEGMENTS,
    Segment,
    check_file,
    last_stamp_in,
    read_file,
    row_groups,
    rows_at,
    segment_name,
    write_file,
    write_segment,
)
from eloledger_ledger.store import DERIVED, UNFINISHED, Store
from eloledger_model.errors import DamagedLedgerError, EloledgerError, LedgerInUseError, StorageError
from eloledger_model.settings import Settings
from eloledger_model.state import Array

_WORTH_JOINING_ROWS = 4096


class Writer:
    def __init__(self, store: Store, now_ns: Callable[[], int], new_settings: Settings) -> None:
        """`new_settings` are for a ledger that does not exist yet."""
        self.store = store
        self.ended: EloledgerError | None = None
        """Why this writer may do no more."""
        self._now_ns = now_ns
        self._serials = itertools.count()
        self.manifest = Manifest.read(store)
        # Listed before the fence goes up, so that these can never be the files of a later writer.
        folders = (SEGMENTS, CATALOGS, UNFINISHED)
        found = [name for folder in folders for name in store.names(folder)]
        if self.manifest.entries:
            Cut.take(store)  # A damaged ledger is refused before anything in it changes.
        elif (store.names(SEGMENTS) or store.names(LOGS)) and not store.exists(entry_name(0)):
            raise DamagedLedgerError(f"{entry_name(0)} is missing.")
        self.epoch = len(self.manifest.entries)
        if not self.manifest.entries:
            self.append("create", format=FORMAT, settings=asdict(new_settings))
        self.append("open")
        self._adopt(found)

    @property
    def fence(self) -> Fence:
        return Fence(self.epoch, len(self.manifest.entries))

    def check(self) -> None:
        """Raises unless this is still the ledger's writer."""
        if self.ended:
            raise self.ended
        self.fence.check(self.store)

    def append(self, kind: str, **details: Any) -> None:
        if self.ended:
            raise self.ended
        entries = self.manifest.entries
        body = {"type": kind, "epoch": self.epoch, "time": self._now_ns(), **details}
        try:
            self.manifest.apply(write_entry(self.store, len(entries), entries[-1].hash if entries else None, body))
        except FileExistsError:
            self.ended = LedgerInUseError(f"Another writer has taken over {self.store}.")
            raise self.ended from None
        except StorageError as error:
            if self.store.exists(entry_name(len(entries))):  # Nobody can tell whether it will outlive a power cut.
                self.ended = StorageError(f"A sync of the chain failed. Open {self.store} again. ({error})")
                raise self.ended from error
            raise

    def seal(self, frames: Sequence[pa.RecordBatch]) -> None:
        """Moves the oldest unsealed rows into a segment."""
        self.append("seal", segment=self._write_segment(gathered(frames, _WORTH_JOINING_ROWS))._asdict())

    def seal_copy(self, segment: Segment, data: memoryview) -> None:
        """Appends another ledger's segment as it is."""
        copy = segment._replace(file=segment_name(segment.first, segment.last, self._label()))
        self.store.create(copy.file, [data])
        self.append("seal", segment=copy._asdict())

    def compact(self, at_segments: int) -> None:
        """Merges the small segments at the ledger's end, once there are this many."""
        small = self.manifest.compactable()
        if len(small) >= at_segments:
            merged = self._write_segment([rows for segment in small for rows in row_groups(self._read(segment))])
            replaced = [segment.file for segment in small]
            self.append("compact", segment=merged._asdict(), replaces=replaced)
            self.store.delete(replaced)

    def register(self, items: pa.RecordBatch, after: int) -> None:
        """Records items' whole descriptions. `after` is the newest stamp at that moment."""
        sink = pa.BufferOutputStream()
        pq.write_table(pa.table(items), sink, compression="zstd")
        file, data = f"{CATALOGS}/{self._label()}.parquet", memoryview(sink.getvalue())
        self.append("catalog", file=file, blake3=write_file(self.store, file, [data]), after=after)

    def erase(self, learner_id: str, key: str) -> None:
        """Rewrites the segments that know the learner. Every row must be sealed. `sweep` finishes the job."""
        rewrites, erased_rows, segments = {}, 0, self.manifest.segments
        without = map_ahead(partial(anonymized, learner_id), map(self._read, segments), threads=2)
        for segment, (count, batches) in zip(segments, without, strict=True):
            if count:
                rewrites[segment.file] = self._write_segment(batches)._asdict()
                erased_rows += count
        self.append("erase", learner=key, rows=erased_rows, rewrites=rewrites, old_head=self.manifest.head)

    def sweep(self) -> None:
        """Deletes the logs, what was derived from the rows, and what the chain has let go. All must be sealed."""
        found = [name for folder in (SEGMENTS, LOGS, UNFINISHED, DERIVED) for name in self.store.names(folder)]
        self.check()  # So none of these is a later writer's.
        self._delete_spare(found)

    def rows_at(self, stamps: Array) -> list[pa.RecordBatch]:
        """The sealed rows with these stamps, which ascend. This may overlap a call that writes."""
        while True:
            segments = list(self.manifest.segments)
            owners = np.searchsorted([segment.last for segment in segments], stamps)
            try:
                return [
                    rows
                    for owner in np.unique(owners)
                    for file in [segments[owner].file]
                    for rows in rows_at(file, read_file(self.store, file), stamps[owners == owner])
                ]
            except DamagedLedgerError:
                self.check()
                if segments == self.manifest.segments:
                    raise

    def _adopt(self, found: list[str]) -> None:
        if unsealed := Cut.take(self.store).unsealed:
            self.append("seal", segment=write_segment(self.store, unsealed, f"{self.epoch}.{ADOPTED}")._asdict())
        self.append("adopt")
        logs = [log for log in self.store.names(LOGS) if (epoch_of(log) or 0) < self.epoch]
        self._delete_spare(found + logs)

    def _delete_spare(self, names: list[str]) -> None:
        needed = {segment.file for segment in self.manifest.segments}
        needed.update(entry.body["file"] for entry in self.manifest.events("catalog"))
        foreign = {name for name in names if name.startswith(SEGMENTS) and last_stamp_in(name) is None}
        self.store.delete(name for name in names if name not in needed and name not in foreign)

    def _read(self, segment: Segment) -> memoryview:
        try:
            data = read_file(self.store, segment.file)
        except DamagedLedgerError:
            self.check()  # A later writer may have replaced the segment.
            raise
        return check_file(segment.file, data, segment.blake3)

    def _write_segment(self, batches: Sequence[pa.RecordBatch]) -> Segment:
        return write_segment(self.store, batches, self._label())

    def _label(self) -> str:
        return f"{self.epoch}.{next(self._serials)}"
