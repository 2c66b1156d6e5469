"""Finds the rows of one learner, item or attempt by reading the id columns, and then only the row groups it needs.

Hashing every file would take as long as a replay. So what is read here is checked by its pages' checksums, which find
damage, and tampering is left for replay to find.
"""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from eloledger_ledger.cut import Cut
from eloledger_ledger.rows import concat, conform, one_batch
from eloledger_ledger.schema import ROW
from eloledger_ledger.segments import Segment, parquet_in
from eloledger_model.errors import DamagedLedgerError
from eloledger_model.state import Array
from eloledger_replay.diagnosis import UNREADABLE

_THREADS = 4


def latest_rows(cut: Cut, ids: Mapping[str, str], columns: list[str], most: int | None) -> tuple[pa.RecordBatch, int]:
    """The last `most` of the rows that have these values in these columns, and how many there are in all."""
    schema = pa.schema(map(ROW.field, columns))
    recent = [rows.select(columns).take(_matches(rows, ids)) for rows in cut.unsealed]
    found = sum(map(len, recent))
    with ThreadPoolExecutor(_THREADS) as pool:
        needed = []
        for places in pool.map(partial(_scan, cut, ids), reversed(cut.manifest.segments)):
            for place in reversed(places):
                if most is None or found < most:
                    needed.append(place)
                found += len(place[2])
        older = list(pool.map(lambda place: _fetch(cut, columns, *place), reversed(needed)))
    rows = concat([conform(rows, schema) for rows in (one_batch(schema.empty_table()), *older, *recent)])
    return rows[-most:] if most else rows, found


def _matches(rows: pa.RecordBatch | pa.Table, ids: Mapping[str, str]) -> Array:
    """A skill's adjustment changes no rating, and is passed over."""
    (name, wanted), *others = ids.items()
    found = pc.indices_nonzero(pc.equal(rows[name], wanted))
    for name, wanted in others:
        found = found.filter(pc.equal(rows[name].take(found), wanted))
    return np.array(found.filter(pc.not_equal(rows["kind"].take(found), "skill_adjustment")), np.int64)


def _scan(cut: Cut, ids: Mapping[str, str], segment: Segment) -> list[tuple[Segment, int, Array]]:
    with _opened(cut, segment) as file:
        groups = (file.read_row_group(n, [*ids, "kind"], use_threads=False) for n in range(file.num_row_groups))
        matches = (_matches(rows, ids) for rows in groups)
        return [(segment, group, rows) for group, rows in enumerate(matches) if len(rows)]


def _fetch(cut: Cut, columns: list[str], segment: Segment, group: int, rows: Array) -> pa.RecordBatch:
    with _opened(cut, segment) as file:
        found = one_batch(file.read_row_group(group, columns, use_threads=False).take(rows))
    return found.cast(pa.schema(map(ROW.field, found.schema.names)))


@contextmanager
def _opened(cut: Cut, segment: Segment) -> Iterator[pq.ParquetFile]:
    data, name = cut.unchecked(segment), segment.file
    try:
        file = parquet_in(data, read_dictionary=["kind"], page_checksum_verification=True)
        if file.metadata.num_rows != segment.rows:
            raise DamagedLedgerError(f"{name} does not have the number of rows that the chain says.", name)
        yield file
    except UNREADABLE as error:
        raise DamagedLedgerError(f"{name} is damaged: {error}", name) from error
