"""The coordinator's side of the ledger: it stamps turns, names their logs, and seals what they commit."""

import asyncio
import bisect
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from eloledger_actors.hosts import Runtime
from eloledger_actors.messages import Place
from eloledger_actors.snapshots import Moment
from eloledger_actors.topology import Limits, ShardName
from eloledger_ledger.log import LOGS, log_name
from eloledger_ledger.rows import concat, conform, selected, stamps_of
from eloledger_ledger.store import FolderStore
from eloledger_ledger.writer import Writer
from eloledger_model.state import Array

_UNKNOWN_ROW = "the repeat index names a row that the ledger does not have"


@dataclass(eq=False)
class Log:
    name: str
    size: int = 0
    last_stamp: int = 0
    closed: bool = False
    reusable: bool = False
    """Only the coordinator has written to it, and has finished. A shard that was given up on may still be writing."""


class Journal:
    def __init__(self, writer: Writer, runtime: Runtime, limits: Limits) -> None:
        self.writer = writer
        self.last_stamp = writer.manifest.sealed_through
        self.unsealed_rows = 0
        self._runtime, self._limits = runtime, limits
        self._writing = asyncio.Lock()
        self._in_flight: set[int] = set()
        self.unsealed: list[tuple[int, pa.RecordBatch]] = []
        """The committed frames that are not in Parquet yet, oldest first, each with its first stamp."""
        self._logs: list[Log] = []
        self._idle_logs: dict[ShardName | None, Log] = {}
        self._spare_log: Log | None = None
        self._serials = itertools.count()

    @property
    def moment(self) -> Moment:
        assert not self._in_flight
        entry = self.writer.manifest.entries[-1]
        return Moment(self.last_stamp, entry.number, entry.hash)

    def next_stamp(self) -> int:
        return max(self._runtime.now_ns(), self.last_stamp + 1)

    def stamp(self, first: int, rows: int) -> None:
        """Takes that many stamps, each above all before it. From here on the turn must commit."""
        assert first > self.last_stamp
        self.last_stamp = first + rows - 1
        self._in_flight.add(first)

    def take_log(self, shard: ShardName | None, stamp: int) -> tuple[Log, Place]:
        """A log for one commit. It is used again only if `committed` hands it back."""
        log, spare = self._idle_logs.pop(shard, None), None
        if log is None or log.closed:
            if shard is None and self._spare_log:
                spare, self._spare_log = self._spare_log, None
                spare.last_stamp, spare.reusable = stamp, False  # Its name is not deleted from under the commit.
            log = Log(log_name(self.writer.epoch, next(self._serials), reused=spare is not None))
            self._logs.append(log)
        log.last_stamp, log.reusable = max(log.last_stamp, stamp), False
        return log, Place(log.name, log.size, self.writer.fence, spare.name if spare else None)

    def part_rows(self, attempts: int) -> int | None:
        """The size of the parts in which the coordinator commits so many, if any. On S3 each would be a request."""
        large = attempts >= self._limits.parted_rows and isinstance(self.writer.store, FolderStore)
        return self._limits.part_rows if large else None

    def forgo_stamp(self) -> None:
        """A log was taken for a `next_stamp` that will not be used. The next seal may delete it."""
        for log in self._logs:
            log.last_stamp = min(log.last_stamp, self.last_stamp)

    def committed(self, shard: ShardName | None, log: Log, stamp: int, rows: pa.RecordBatch, frame_bytes: int) -> None:
        log.size, log.reusable = log.size + frame_bytes, shard is None
        self._idle_logs[shard] = log
        self._in_flight.remove(stamp)
        bisect.insort(self.unsealed, (stamp, rows), key=_stamp)
        self.unsealed_rows += len(rows)

    async def rows_at(self, stamps: Array) -> pa.RecordBatch:
        """The committed rows with these stamps, which ascend."""
        self.writer.check()  # The shards of a replaced writer may have caught up on its successor's rows.
        sealed = stamps[stamps < self.unsealed[0][0]] if self.unsealed else stamps
        recent, found = stamps[len(sealed) :], []
        while len(recent):
            first, rows = self.unsealed[bisect.bisect_right(self.unsealed, recent[0], key=_stamp) - 1]
            wanted, recent = np.split(recent, [np.searchsorted(recent, first + len(rows))])
            assert len(wanted), _UNKNOWN_ROW
            found.append(conform(selected(rows, wanted - first)))
        rows = concat([*(await self._runtime.offload(self.writer.rows_at, sealed) if len(sealed) else ()), *found])
        assert np.array_equal(stamps_of(rows), stamps), _UNKNOWN_ROW
        return rows

    async def write[T](self, work: Callable[..., T], *arguments: Any) -> T:
        """Runs one of the writer's calls, when no other is running."""
        async with self._writing:
            return await self._runtime.offload(work, *arguments)

    async def seal(self, *, more_coming: bool = False) -> None:
        """Seals every row that has no turn in flight before it, and deletes the logs that are then of no use.

        With `more_coming`, a folder keeps one of them for the next log to take over. Readers have to wade through it.
        """
        async with self._writing:
            horizon = min(self._in_flight, default=self.last_stamp)
            count = bisect.bisect_right(self.unsealed, horizon, key=_stamp)
            for log in self._logs:
                log.closed = True
            if frames := [rows for _, rows in self.unsealed[:count]]:
                await self._runtime.offload(self.writer.seal, frames)
                del self.unsealed[:count]
                self.unsealed_rows -= sum(map(len, frames))
            spent = [log for log in self._logs if log.closed and log.last_stamp <= self.writer.manifest.sealed_through]
            keeps_one = more_coming and isinstance(self.writer.store, FolderStore)
            reusable = [log for log in spent if log.reusable and keeps_one]
            self._spare_log = max(reusable, key=lambda log: log.size, default=None)
            spent = [log for log in spent if log is not self._spare_log]
            await self._runtime.offload(self._tidy, tuple(log.name for log in spent))
            self._logs = [log for log in self._logs if log not in spent]

    async def keep_up(self) -> None:
        """Holds a commit back while sealing is too far behind."""
        most_rows = 4 * self._limits.segment_rows
        if self.unsealed_rows >= most_rows:
            async with self._writing:  # The seal that is under way may be enough.
                still_behind = self.unsealed_rows >= most_rows
            if still_behind:
                await self.seal(more_coming=True)

    def _tidy(self, spent_logs: tuple[str, ...]) -> None:
        store = self.writer.store
        store.delete(name for name in store.names(LOGS) if name.startswith(spent_logs))
        self.writer.compact(self._limits.compact_at_segments)


def _stamp(frame: tuple[int, pa.RecordBatch]) -> int:
    return frame[0]
