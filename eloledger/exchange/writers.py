"""Streams batches into each format of export. Every text value reads back exactly, and none is ever run."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from eloledger.files.guards import rewritten, sheltered
from eloledger.files.tables.databases import quoted
from eloledger.writing import write_csv
from eloledger_ledger.schema import REQUIRED
from eloledger_model.errors import InputError, StorageError

D1_STATEMENT_BYTES = 100_000
D1_FILE_BYTES = 5_000_000_000

type Batches = Iterable[pa.RecordBatch]

_INSERT = b"INSERT INTO attempts VALUES\n"
_UNQUOTABLE = r"[\x00-\x1f]|(?i:begin\s+transaction|commit\s*;)"
"""Tools that split SQL text stumble over control characters, and look for transactions even between quotes."""


def _parquet(schema: pa.Schema, batches: Batches, path: Path) -> None:
    repetitive = [field.name for field in schema if field.type == pa.string() and field.name != "attempt_id"]
    with pq.ParquetWriter(
        path, schema, compression="zstd", use_dictionary=repetitive, write_page_checksum=True
    ) as writer:
        for rows in batches:
            writer.write_batch(rows)


def _csv(schema: pa.Schema, batches: Batches, path: Path) -> None:
    def cells(rows: pa.RecordBatch) -> pa.RecordBatch:
        columns = [
            sheltered(values, optional=field.name not in REQUIRED) if field.type == pa.string() else _flat(values)
            for field, values in zip(schema, rows.columns, strict=True)
        ]
        return pa.record_batch(columns, schema.names)

    flat = cells(pa.RecordBatch.from_pylist([], schema)).schema
    with path.open("wb") as file:
        write_csv(pa.RecordBatchReader.from_batches(flat, map(cells, batches)), file)


def _sqlite(schema: pa.Schema, batches: Batches, path: Path) -> None:
    insert = f"INSERT INTO attempts VALUES ({', '.join('?' * len(schema))})"
    try:
        with closing(sqlite3.connect(path)) as database:
            database.executescript(f"PRAGMA journal_mode = OFF; {_create_table(schema, keyed=False)}")
            for rows in batches:
                database.executemany(insert, zip(*(_flat(values).to_pylist() for values in rows.columns), strict=True))
            database.commit()
    except sqlite3.OperationalError as error:
        raise StorageError(f"Cannot write the database: {error}.") from None


def _sql(schema: pa.Schema, batches: Batches, path: Path) -> None:
    with path.open("wb") as file:
        file.write(_create_table(schema, keyed=True).encode())
        for rows in batches:
            file.writelines(_inserts(rows))
            if file.tell() > D1_FILE_BYTES:
                raise InputError(
                    f"D1 imports at most {D1_FILE_BYTES:,} bytes, too few for this ledger. Export SQLite or Parquet."
                )


WRITERS: dict[str, Callable[[pa.Schema, Batches, Path], None]] = {
    "parquet": _parquet,
    "csv": _csv,
    "sqlite": _sqlite,
    "sql": _sql,
}


def _create_table(schema: pa.Schema, *, keyed: bool) -> str:
    """In D1 a key stops a second import from doubling every attempt."""
    kinds = [_flat(pa.array([], field.type)).type for field in schema]
    lines = [
        f"{quoted(name)} {'TEXT' if kind == pa.string() else 'REAL' if kind == pa.float64() else 'INTEGER'}"
        + " NOT NULL" * (name in REQUIRED)
        for name, kind in zip(schema.names, kinds, strict=True)
    ]
    body = ",\n  ".join(lines + ["PRIMARY KEY (learner_id, attempt_id)"] * keyed)
    return f"CREATE TABLE IF NOT EXISTS attempts (\n  {body}\n);\n"


def _flat(values: pa.Array) -> pa.Array:
    """Lists as JSON, times as ISO 8601, and truth as 1 or 0."""
    if pa.types.is_list(values.type):
        skills = values.values.dictionary_encode()
        spelled = pa.array(
            [json.dumps(skill, ensure_ascii=False) for skill in skills.dictionary.to_pylist()], pa.string()
        )
        lists = pa.ListArray.from_arrays(values.offsets, spelled.take(skills.indices))
        return pc.if_else(values.is_null(), None, pc.binary_join_element_wise("[", pc.binary_join(lists, ","), "]", ""))
    if pa.types.is_timestamp(values.type):
        local = values.cast(pa.timestamp(values.type.unit)).cast(pa.string())
        return pc.binary_join_element_wise(pc.replace_substring(local, " ", "T"), "Z", "")
    return values.cast(pa.int8()) if values.type == pa.bool_() else values


def _literals(values: pa.Array) -> pa.Array:
    if values.type != pa.string():
        return values.cast(pa.string()).fill_null("NULL")
    awkward = pc.match_substring_regex(values, _UNQUOTABLE)
    plain = pc.binary_join_element_wise("'", pc.replace_substring(values, "'", "''"), "'", "")
    spelled = rewritten(values, awkward, lambda text: f"CAST(x'{text.encode().hex()}' AS TEXT)")
    return pc.if_else(awkward, spelled, plain).fill_null("NULL")


def _inserts(rows: pa.RecordBatch) -> Iterator[bytes | memoryview]:
    """Statements of as many rows as D1 takes in one."""
    cells = pc.binary_join_element_wise(*(_literals(_flat(values)) for values in rows.columns), ",")
    lines = pc.binary_join_element_wise("(", cells, "),\n", "")
    ends, text = np.frombuffer(lines.buffers()[1], np.int32, len(lines) + 1), memoryview(lines.buffers()[2])
    start = 0
    while start < len(lines):
        stop = int(np.searchsorted(ends, ends[start] + D1_STATEMENT_BYTES - len(_INSERT), "right")) - 1
        if stop == start:
            attempt = rows["attempt_id"][start].as_py()
            raise InputError(
                f"Attempt {attempt!r} is longer than the {D1_STATEMENT_BYTES:,} bytes that D1 takes in a statement."
            )
        yield from (_INSERT, text[ends[start] : ends[stop] - 2], b";\n")
        start = stop
