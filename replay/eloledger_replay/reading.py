"""Long reads of a ledger that may be live. An erasure deletes files from under a reader, and that is not damage."""

from collections.abc import Callable, Iterator

import pyarrow as pa

from eloledger_ledger.ahead import map_ahead
from eloledger_ledger.chain import CHAIN, entry_name
from eloledger_ledger.cut import Cut
from eloledger_ledger.manifest import Manifest
from eloledger_ledger.segments import SEGMENTS, Segment, last_stamp_in, row_groups
from eloledger_ledger.store import Store
from eloledger_model.errors import DamagedLedgerError, InputError, UnavailableError
from eloledger_replay.rebuild import COLUMNS, DICTIONARIES


def on_cut[T](store: Store, work: Callable[[Cut], T]) -> T:
    """Does the work again, on a new cut, if an erasure spoils it."""
    while True:
        cut = _take(store)
        try:
            return work(cut)
        except UnavailableError:
            if len(Manifest.read(store).erased) == len(cut.manifest.erased):
                raise


def rated_rows(cut: Cut) -> Iterator[pa.RecordBatch]:
    """What a `Rebuild` takes, read ahead and checked against the chain."""

    def read(segment: Segment) -> list[pa.RecordBatch]:
        return list(row_groups(cut.read(segment), COLUMNS, DICTIONARIES))

    for batches in map_ahead(read, cut.manifest.segments, threads=2):
        yield from batches
    yield from (rows.select(COLUMNS) for rows in cut.unsealed)


def _take(store: Store) -> Cut:
    try:
        return Cut.take(store)
    except InputError:
        if any(map(last_stamp_in, store.names(SEGMENTS))) and not store.names(CHAIN):
            raise DamagedLedgerError(f"{entry_name(0)} is missing.", entry_name(0)) from None
        raise
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        message = f"The chain has an entry that no writer would have made ({error!r})."
        raise DamagedLedgerError(message, CHAIN, well_formed=True) from error
