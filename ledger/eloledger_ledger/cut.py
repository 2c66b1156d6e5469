"""A consistent view of a ledger, taken without a lock while a writer may be at work.

A cut holds every attempt that was acknowledged before it was taken, and with each row every row that it depends on.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa

from eloledger_ledger.log import LOGS, epoch_of, read_commits
from eloledger_ledger.manifest import Manifest
from eloledger_ledger.rows import BATCH_ROWS, between, concat, conform, stamps_of
from eloledger_ledger.schema import ROW
from eloledger_ledger.segments import ADOPTED, SEGMENTS, Segment, check_file, last_stamp_in, read_file, row_groups
from eloledger_ledger.store import Store
from eloledger_model.errors import DamagedLedgerError, InputError, UnavailableError

END_OF_TIME = 2**63 - 1


@dataclass(frozen=True)
class Cut:
    store: Store
    manifest: Manifest
    unsealed: list[pa.RecordBatch]
    """The rows after the last segment, in order, with every column."""
    pinned: dict[str, memoryview]
    """The segments that compaction may delete while this cut is in use."""

    @classmethod
    def take(cls, store: Store) -> Cut:
        while True:
            segment_files = store.names(SEGMENTS)
            # A row is stamped after the rows that it depends on are synced. So a second look finds everything that
            # the rows up to the first look's newest stamp depend on, whichever logs they are in.
            newest = max((stamp for _, stamp, _ in _frames(store)), default=0)
            frames = [frame for frame in _frames(store) if frame[1] <= newest] if newest else []
            # A log is deleted only after the chain has its rows, so the chain is read last.
            manifest = Manifest.read(store)
            if not manifest.entries:
                raise InputError(f"There is no ledger at {store}.")
            try:
                pinned = {segment.file: read_file(store, segment.file) for segment in manifest.compactable()}
            except DamagedLedgerError:
                if Manifest.read(store).head == manifest.head:
                    raise
            else:
                cut = cls(store, manifest, _unsealed(frames, manifest), pinned)
                cut._check_end(segment_files)
                return cut

    @property
    def last(self) -> int:
        """The newest stamp."""
        return int(stamps_of(self.unsealed[-1])[-1]) if self.unsealed else self.manifest.sealed_through

    def __len__(self) -> int:
        return sum(segment.rows for segment in self.manifest.segments) + sum(map(len, self.unsealed))

    def unchecked(self, segment: Segment) -> memoryview:
        """A segment's bytes."""
        try:
            return self.pinned[segment.file] if segment.file in self.pinned else read_file(self.store, segment.file)
        except DamagedLedgerError:
            if segment in Manifest.read(self.store).segments:
                raise
            raise UnavailableError(f"An erasure rewrote {self.store} while it was being read. Try again.") from None

    def read(self, segment: Segment) -> memoryview:
        """A segment's bytes, checked against the chain."""
        return check_file(segment.file, self.unchecked(segment), segment.blake3)

    def batches(
        self,
        columns: Sequence[str] = ROW.names,
        *,
        after: int = 0,
        through: int = END_OF_TIME,
        dictionaries: Sequence[str] = (),
    ) -> Iterator[pa.RecordBatch]:
        """The rows in order. `columns` must include `recorded_at`; `dictionaries` may come dictionary-encoded."""
        for segment in self.manifest.segments:
            if segment.last > after and segment.first <= through:
                groups = row_groups(self.read(segment), columns, dictionaries)
                yield from filter(len, (between(rows, after, through) for rows in groups))
        yield from filter(len, (between(rows.select(columns), after, through) for rows in self.unsealed))

    def _check_end(self, segment_files: list[str]) -> None:
        for file in segment_files:
            # An adoption that did not finish may have sealed a frame that was never acknowledged, and is now gone.
            if (last_stamp_in(file) or 0) > self.last and not file.endswith(f".{ADOPTED}.parquet"):
                raise DamagedLedgerError(
                    f"{file} holds rows that the chain does not know: the chain has lost its end.", file
                )


def _frames(store: Store) -> Iterator[tuple[int, int, pa.RecordBatch]]:
    """Every frame in the logs, with its epoch and first stamp."""
    for log in store.names(LOGS):
        if (epoch := epoch_of(log)) is not None:
            with suppress(FileNotFoundError):
                for rows in _frames_in(store, log):
                    yield epoch, int(stamps_of(rows)[0]), rows


def _frames_in(store: Store, log: str) -> list[pa.RecordBatch]:
    """A read that the writer overtakes sees a gap before a good frame. Only a gap that stays is damage."""
    seen = None
    while True:
        try:
            return list(read_commits(log, store.read_log(log)))
        except DamagedLedgerError as error:
            if seen == str(error):
                raise
            seen = str(error)


def _unsealed(frames: list[tuple[int, int, pa.RecordBatch]], manifest: Manifest) -> list[pa.RecordBatch]:
    # A commit that was in doubt is made again in another log, with the same stamps and the same bits.
    live = {
        stamp: rows
        for epoch, stamp, rows in frames
        if epoch >= manifest.adopted_epoch and stamp > manifest.sealed_through
    }
    return [conform(rows) for rows in gathered([live[stamp] for stamp in sorted(live)])]


def gathered(frames: Sequence[pa.RecordBatch], most_rows: int = BATCH_ROWS) -> list[pa.RecordBatch]:
    """The same rows, with neighbouring frames joined into batches of up to this size."""
    groups: list[list[pa.RecordBatch]] = []
    room = 0
    for rows in frames:
        if len(rows) > room:
            groups.append([])
            room = most_rows
        groups[-1].append(rows)
        room -= len(rows)
    return [concat(group) for group in groups]
