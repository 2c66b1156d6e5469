"""Any supported file as a table with line numbers. Nothing here knows what the columns mean."""

import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eloledger.files.edges import may_be_padded, may_start_with, without_empty
from eloledger.files.tables import dumps, sqlite
from eloledger.files.tables.base import BadRow, Piece, Table, blocks, opened
from eloledger.files.tables.delimited import Delimited
from eloledger.files.tables.json_lines import JsonLines
from eloledger.files.tables.parquet import Parquet
from eloledger.files.tables.three_lines import ThreeLines
from eloledger.intake.shapes import MAX_COLUMNS, squeezed
from eloledger_ledger.ahead import ahead
from eloledger_model.errors import InputError

__all__ = ["BadRow", "Piece", "Table", "open_table", "rows_of"]

_HEAD_CHARACTERS = 1 << 16


def open_table(
    path: str | os.PathLike[str], expected: Iterable[str], encoding: str = "utf-8", name: str | None = None
) -> Table:
    """Opens a file by what it holds, whatever its name. `expected` are headers to tell the header row by.

    `name` picks one of a database's tables.
    """
    path, names = Path(path).expanduser(), set(map(squeezed, expected))
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except LookupError:
        raise InputError(f"unknown encoding {encoding!r}: try utf-8, cp1252 or utf-16") from None
    with opened(path) as file:
        magic = file.read(len(sqlite.MAGIC))
        if magic == sqlite.MAGIC and not isinstance(file, io.BufferedReader):
            raise InputError(f"{path} is a gzipped database: unpack it first")
    if magic == sqlite.MAGIC:
        return sqlite.Sqlite(path, None, names, name)
    if magic.startswith(b"PAR1"):
        return Parquet(path)
    if magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a spreadsheet or a zip archive: save or unpack it as CSV")
    _, head = next(blocks(path, encoding, _HEAD_CHARACTERS), (1, ""))
    if not head.strip():
        raise InputError(f"{path} is empty")
    if "\0" in head[:1024]:
        raise InputError(f"{path} is not {encoding} text: name its encoding, such as --encoding utf-16")
    if dumps.is_sql(head):
        return sqlite.Sqlite(path, encoding, names, name)
    if re.match(r"\s*\[\s*[{\]]", head):
        raise InputError(f"{path} is one JSON array: write JSON Lines, one object to a line, as `jq -c '.[]'` does")
    if re.match(r'\s*(?:[#/`].*\s+)?\{\s*"', head):
        return JsonLines(path, encoding, names)
    if ThreeLines.begins(lines := head.split("\n")):
        return ThreeLines(path, encoding)
    table = Delimited(path, encoding, lines, names)
    if len(table.names) > MAX_COLUMNS:
        raise InputError(f"{path} has {len(table.names):,} columns, and the limit is {MAX_COLUMNS:,}")
    return table


def rows_of(table: Table, wanted: Sequence[int], trim: bool = True) -> Iterator[Piece]:
    """These columns, without the spaces around text, and without empty rows and repeats of the header."""
    for piece in ahead(table.pieces(wanted)):
        columns = {at: _trimmed(values) if trim else values for at, values in piece.columns.items()}
        keep = ~_repeats_header(table.names, columns)
        if isinstance(table, Delimited) and all(values.null_count for values in columns.values()):
            keep &= np.any([values.is_valid().to_numpy(zero_copy_only=False) for values in columns.values()], axis=0)
        yield piece._replace(columns=columns).only(keep)


def _trimmed(values: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if values.type not in (pa.string(), pa.large_string(), pa.string_view()):
        return values
    values = values.cast(pa.string())
    values = pc.utf8_trim_whitespace(values) if may_be_padded(values) else values
    return without_empty(values)


def _repeats_header(names: list[str], columns: dict[int, pa.Array]) -> np.typing.NDArray[np.bool_]:
    """Files that were joined end to end have such rows. One column alone is too little to tell them by."""
    same = np.full(len(next(iter(columns.values()))), len(columns) > 1)
    for at, values in columns.items():
        if values.type != pa.string() or not same.any():
            return np.zeros_like(same)
        header = names[at].encode(errors="replace").decode()
        if header and not may_start_with(values, (header, "\ufeff")):
            return np.zeros_like(same)
        same &= pc.equal(pc.utf8_ltrim(values, "\ufeff"), header).fill_null(False).to_numpy(zero_copy_only=False)
    return same
