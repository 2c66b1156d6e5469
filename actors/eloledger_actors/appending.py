"""Writes one commit to its place in a log: in one frame, or in parts while its rows are still being worked on.

A frame is synced before the next is written, and none follows one that failed.
"""

from concurrent.futures import Executor, Future
from typing import NamedTuple

import pyarrow as pa

from eloledger_actors.messages import Place
from eloledger_ledger.chain import entry_name
from eloledger_ledger.log import frame
from eloledger_ledger.store import Store
from eloledger_model.columns import Columns, batch_of
from eloledger_model.errors import DamagedLedgerError


class Parts(NamedTuple):
    threads: Executor
    rows: int
    """How many rows' results go in each."""


class Appender:
    def __init__(self, store: Store, place: Place, parts: Parts | None = None) -> None:
        self.store, self.place, self.parts = store, place, parts
        self.size = 0
        """The bytes written so far."""
        self._queued: list[Future[pa.RecordBatch]] = []

    def queue(self, columns: Columns) -> Future[pa.RecordBatch]:
        """Has another thread write a part that is not the last. The future gives its rows."""
        assert self.parts
        self._queued.append(self.parts.threads.submit(self._write, columns, self._queued[-1:], continued=True))
        return self._queued[-1]

    def finish(self, columns: Columns) -> pa.RecordBatch:
        """Writes the last part, or the only one, and returns its rows."""
        return self._write(columns, self._queued[-1:], continued=False)

    def wait(self) -> None:
        """Returns when nothing is being written any more, whatever came of it."""
        for part in self._queued:
            part.exception()

    def _write(self, columns: Columns, after: list[Future[pa.RecordBatch]], *, continued: bool) -> pa.RecordBatch:
        log, start, fence, spent_log = self.place
        data, rows = frame(log, batch_of(columns), continued=continued)
        for earlier in after:
            earlier.result()
        if not (offset := start + self.size) and not self.store.exists(entry_name(fence.epoch)):
            raise DamagedLedgerError(f"{self.store} was moved or deleted while it was open.")
        self.store.append(log, offset, data, None if offset else spent_log)
        self.size += len(data)
        return rows
