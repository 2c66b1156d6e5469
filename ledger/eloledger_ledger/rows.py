"""Batches of ledger rows. In flight they leave out the columns that would be all null."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from eloledger_ledger.schema import NAMES, ROW, STEP
from eloledger_model.coding import coded, plain_type
from eloledger_model.columns import Columns, batch_of, columns_of
from eloledger_model.state import Array

BATCH_ROWS = 65_536
"""The most rows in a commit, in a Parquet row group, and in a batch that a reader is given."""

_STEP_TYPES = [(field.name, field.type) for field in STEP]
_WIDE_STEPS = STEP.types.index(pa.float32())


@functools.lru_cache(maxsize=1024)
def repeated(value: Any, kind: pa.DataType, count: int) -> pa.Array:
    """A column of one value, or of nulls, at no cost for each row."""
    room = 1 << max(count - 1, 0).bit_length()
    if room > count:
        return repeated(value, kind, room).slice(0, count)
    return pa.nulls(count, kind) if value is None else pa.repeat(pa.scalar(value, kind), count)


def with_columns(rows: pa.RecordBatch, columns: Mapping[str, pa.Array]) -> pa.RecordBatch:
    """The rows with these columns added or replaced."""
    return batch_of({**columns_of(rows), **columns})


def conform(rows: pa.RecordBatch, schema: pa.Schema = ROW, **added: pa.Array) -> pa.RecordBatch:
    """The rows, and any added columns, with exactly the schema's columns and types."""
    given, count = columns_of(rows) | added, len(rows)
    columns = [
        given[name] if name in given else repeated(None, schema.field(name).type, count) for name in schema.names
    ]
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def coded_if_names(name: str, values: pa.Array) -> pa.Array:
    """The column, coded if it is one of `NAMES` and has no nulls."""
    return coded(values) if name in NAMES and not values.null_count else values


def whole_rows(batches: Iterable[pa.RecordBatch], schema: pa.Schema = ROW) -> pa.Table:
    return pa.Table.from_batches([conform(rows, schema) for rows in batches], schema)


def concat(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    """One batch with every column that any of these has."""
    if len(batches) == 1:
        return batches[0]
    try:
        return pa.concat_batches(batches)
    except pa.ArrowInvalid:
        schema = pa.schema({field.name: plain_type(field.type) for batch in batches for field in batch.schema})
        return pa.concat_batches([conform(batch, schema) for batch in batches])


def one_batch(table: pa.Table) -> pa.RecordBatch:
    return concat(table.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)])


def in_batches(table: pa.Table) -> list[pa.RecordBatch]:
    """Batches of `BATCH_ROWS`, and one for the rest."""
    if 0 < len(table) <= BATCH_ROWS:
        return [one_batch(table)]
    return [one_batch(table.slice(start, BATCH_ROWS)) for start in range(0, len(table), BATCH_ROWS)]


def step_columns(steps: Array, *, all_nullable: bool) -> Columns:
    """What `rate` returned as columns of the ledger, with null for NaN. For attempts only a raw score can be NaN."""
    fields = zip(_STEP_TYPES, (*steps[:_WIDE_STEPS], *steps[_WIDE_STEPS:].astype(np.float32)), strict=True)
    return {
        name: wrapped(values, kind, _validity(values) if all_nullable or name == "raw_score" else None)
        for (name, kind), values in fields
    }


def _validity(values: Array) -> pa.Buffer | None:
    nulls = np.isnan(values)
    return pa.py_buffer(np.packbits(~nulls, bitorder="little")) if np.count_nonzero(nulls) else None


def wrapped(values: Array, kind: pa.DataType, validity: pa.Buffer | None = None) -> pa.Array:
    """`pa.array` for contiguous numbers of that very type, at a third of its cost."""
    return pa.Array.from_buffers(kind, len(values), [validity, pa.py_buffer(values)], -1 if validity else 0)


def selected(rows: Any, positions: Array | pa.Array) -> Any:
    """`take`, for an array or a batch. Most often one position is wanted, or a run of them, and a slice does."""
    is_run = isinstance(positions, np.ndarray) and (len(positions) == 1 or (len(positions) and _follow_on(positions)))
    return rows.slice(positions.item(0), len(positions)) if is_run else rows.take(positions)


def _follow_on(positions: Array) -> bool:
    return bool(positions[-1] - positions[0] == len(positions) - 1 and (positions[1:] > positions[:-1]).all())


def picked(table: pa.Table, positions: Array) -> pa.Table:
    """`take`, which by itself would first copy every chunk of each column into one."""
    wanted = np.zeros(len(table), np.bool_)
    wanted[positions] = True
    return table.filter(wanted).take(np.searchsorted(np.flatnonzero(wanted), positions))


def stamps_of(rows: pa.RecordBatch) -> Array:
    stamps: Array = rows["recorded_at"].to_numpy()
    return stamps


def between(rows: pa.RecordBatch, after: int, through: int) -> pa.RecordBatch:
    start, stop = np.searchsorted(stamps_of(rows), [after, through], side="right")
    return rows.slice(start, max(stop - start, 0))
