"""Writes tables for people and spreadsheets. Files are private, appear whole, and never turn text into a formula."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from eloledger.files.guards import as_text
from eloledger.records import Location
from eloledger_model.errors import InputError


def write_table(table: pa.Table, path: Path) -> None:
    """As CSV if the name ends in `.csv`, and otherwise as Parquet."""
    with replacing(path) as draft:
        if path.suffix.lower() == ".csv":
            with draft.open("wb") as file:
                write_csv(table.to_reader(), file)
        else:
            pq.write_table(table, draft, compression="zstd")


def write_csv(batches: pa.RecordBatchReader, file: IO[bytes]) -> None:
    guarded = [pa.types.is_string(field.type) for field in batches.schema]
    schema = pa.schema(zip(as_text(pa.array(batches.schema.names)).to_pylist(), batches.schema.types, strict=True))
    with pyarrow.csv.CSVWriter(file, schema) as writer:
        for batch in batches:
            columns = [as_text(values) if text else values for values, text in zip(batch.columns, guarded, strict=True)]
            writer.write_batch(pa.RecordBatch.from_arrays(columns, schema=schema))


def outside(file: Location, *sources: Location | None) -> Path:
    """The file's path, unless writing there could harm a ledger or a log that is being read."""
    path = Path(file).expanduser()
    for source in (Path(source).expanduser() for source in sources if source is not None):
        if source.is_file() and path.exists() and path.samefile(source):
            raise InputError(f"Writing {file} would replace the file that is being read. Name another.")
        if path.resolve().is_relative_to(source.resolve()):
            raise InputError(f"{file} is inside the ledger. Name a file outside it.")
    return path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A private draft that takes the path's place if all goes well."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file.")
    try:
        descriptor, name = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    os.close(descriptor)
    draft = Path(name)
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
