"""Rows as a dict of Arrow columns, which costs far less to look into or add to than a record batch does."""

import pyarrow as pa

type Columns = dict[str, pa.Array]
"""A column that is absent is all null."""


def columns_of(rows: pa.RecordBatch) -> Columns:
    return dict(zip(rows.schema.names, rows.columns, strict=True))


def batch_of(columns: Columns) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))


def without_blanks(rows: Columns) -> Columns:
    """Leaves out the columns that are all null."""
    return {name: values for name, values in rows.items() if column(rows, name) is not None}


def column(rows: Columns, name: str) -> pa.Array | None:
    """The column, unless it is absent or all null."""
    values = rows.get(name)
    return values if values is not None and values.null_count < len(values) else None
