"""Reads one table of a SQLite database, or of SQL text that is loaded into one in memory.

A database is opened read-only, and only a stored table is read: never a view or a virtual table.
"""

import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from eloledger.files.tables.base import Piece
from eloledger.files.tables.databases import columns_of, connect, quoted
from eloledger.files.tables.dumps import Loader
from eloledger.intake.rules import shown
from eloledger.intake.shapes import squeezed
from eloledger_model.errors import InputError

MAGIC = b"SQLite format 3\0"

_PIECE_ROWS = 1 << 14


class Sqlite:
    """The table is the one that is named, or else the one with the most `expected` columns."""

    def __init__(self, path: Path, encoding: str | None, expected: Collection[str], table: str | None) -> None:
        """`encoding` is that of SQL text, and None for a database."""
        self._path, self.kind = path, "SQL text" if encoding else "SQLite"
        with self._errors():
            where = ":memory:" if encoding else f"{path.resolve().as_uri()}?mode=ro"
            self._database = connect(where)
            if encoding:
                Loader(path, self._database).load(encoding)
            self._table, self.names = self._choose(expected, table)

    def __del__(self) -> None:
        if hasattr(self, "_database"):
            self._database.close()

    def pieces(self, wanted: Sequence[int]) -> Iterator[Piece]:
        with self._errors():
            columns = ", ".join(quoted(self.names[at]) for at in wanted)
            cursor, row = self._database.execute(f"SELECT {columns} FROM {quoted(self._table)} NOT INDEXED"), 1
            while rows := cursor.fetchmany(_PIECE_ROWS):
                yield Piece(
                    dict(zip(wanted, map(_column, zip(*rows, strict=True)), strict=True)),
                    np.arange(row, row + len(rows)),
                )
                row += len(rows)

    def _choose(self, expected: Collection[str], told: str | None) -> tuple[str, list[str]]:
        stored = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0 AND name NOT GLOB 'sqlite_*'"
        tables = {name: list(columns_of(self._database, name)) for (name,) in self._database.execute(stored).fetchall()}
        fits = {name: len({*map(squeezed, columns)}.intersection(expected)) for name, columns in tables.items()}
        most = max(fits.values(), default=0)
        best = [name for name, fit in fits.items() if (name.lower() == told.lower() if told else fit == most)]
        if not best:
            has = f"Its tables are {', '.join(map(shown, list(tables)[:40]))}" if tables else "Views are not read"
            raise InputError(f"{self._path} has no table{f' {shown(told)}' if told else 's'}. {has}")
        if len(best) > 1:
            raise InputError(
                f"{self._path} has several tables that fit: {', '.join(map(shown, best[:40]))}. Name one with --table"
            )
        return best[0], tables[best[0]]

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise InputError(f"cannot read {self._path}: {error}") from None


def _column(cells: Sequence[Any]) -> pa.Array:
    """SQLite lets a column mix numbers and text. Such a column is read as text."""
    try:
        values = pa.array(cells)
    except pa.ArrowInvalid, pa.ArrowTypeError:
        values = pa.array([None if cell is None else str(cell) for cell in cells], pa.string())
    return values.cast(pa.string()) if values.type == pa.null() else values
