"""Reads one table of a SQLite database, or of SQL text such as a D1 dump, as data only.

A database is opened read-only, and only a stored table is read: never a view or a virtual table. Of SQL text, only the
names and types of columns and the literal rows reach a database, which is in memory. Nothing else in it is run.
"""

import re
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from eloledger.files.tables.base import MAX_LINE_CHARACTERS, WRONG_ENCODING, Piece, blocks
from eloledger.intake.rules import shown
from eloledger.intake.shapes import squeezed
from eloledger_model.errors import InputError

MAGIC = b"SQLite format 3\0"
MAX_TABLES = 1000
MAX_VALUE_BYTES = 2_000_000
"""As in D1."""

_PIECE_ROWS = 1 << 14
_STEPS_PER_CHECK = 10_000
_FILLER = r"(?:\s++|--[^\n]*+|/\*.*?\*/)*+"
_LEAD = re.compile(_FILLER, re.S)
_BEGINS = re.compile(
    _FILLER + r"(?:PRAGMA\s+\w+\s*[=(;]|BEGIN(?:\s+\w+)*\s*;|(?:CREATE|DROP)\s+TABLE\s|INSERT\s+(?:OR|INTO)\s)",
    re.S | re.I,
)
_BODY = r"""(?:[^;'"`\[/-]++|'[^']*+'|"[^"]*+"|`[^`]*+`|\[[^\]]*+\]|--[^\n]*+|/\*.*?\*/|/(?!\*)|-)*+"""
_TRIGGER = r"CREATE\s+(?:TEMP\w*\s+)?TRIGGER\b"
_TRIGGER_BODY = rf"(?:{_BODY};(?!{_FILLER}END\b))*+{_BODY};{_BODY}"
"""It holds statements of its own, and ends at the first END that follows one."""
_STATEMENT = re.compile(rf"{_FILLER}({_TRIGGER}{_TRIGGER_BODY}|(?!{_TRIGGER}){_BODY});", re.S | re.I)
_ROWS = re.compile(r"""(?:INSERT(?:\s+OR\s+\w+)?|REPLACE)\s+INTO\b\s*+(?!["'`]?sqlite_)""", re.I)
_TABLE = re.compile(r"""CREATE\s+TABLE\b\s*+(?:IF\s+NOT\s+EXISTS\s*+)?+(?!["'`]?sqlite_)""", re.I)
_PASSED_OVER = re.compile(
    r"$|(?:PRAGMA|BEGIN|COMMIT|END|ANALYZE|CREATE|DROP\s+\w+\s+IF\s+EXISTS)\b"
    r"|(?:DELETE\s+FROM|INSERT\s+INTO)\s+\W?sqlite_",
    re.I,
)
_FUNCTIONS = ("replace", "char", "unistr")
"""What dumps use to spell control characters."""


def is_sql(head: str) -> bool:
    return bool(_BEGINS.match(head))


class Sqlite:
    """The table is the one that is named, or else the one with the most `expected` columns."""

    def __init__(self, path: Path, encoding: str | None, expected: Collection[str], table: str | None) -> None:
        """`encoding` is that of SQL text, and None for a database."""
        self._path, self.kind = path, "SQL text" if encoding else "SQLite"
        with self._errors():
            where = ":memory:" if encoding else f"{path.resolve().as_uri()}?mode=ro"
            self._database = _connect(where)
            if encoding:
                _Loader(path, self._database).load(encoding)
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
        tables = {
            name: list(_columns_of(self._database, name)) for (name,) in self._database.execute(stored).fetchall()
        }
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


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _connect(where: str) -> sqlite3.Connection:
    database = sqlite3.connect(where, uri=True, isolation_level=None, check_same_thread=False, cached_statements=0)
    database.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
    database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
    database.executescript("PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON; PRAGMA temp_store = MEMORY")
    return database


def _columns_of(database: sqlite3.Connection, table: str) -> dict[str, str]:
    """The declared type of each column. Generated columns are code, and this list leaves them out."""
    return {name: kind for _, name, kind, *_ in database.execute(f"PRAGMA table_info({quoted(table)})")}


def _column(cells: Sequence[Any]) -> pa.Array:
    """SQLite lets a column mix numbers and text. Such a column is read as text."""
    try:
        values = pa.array(cells)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        values = pa.array([None if cell is None else str(cell) for cell in cells], pa.string())
    return values.cast(pa.string()) if values.type == pa.null() else values


class _Loader:
    """Copies the tables of SQL text into a database, with work and room in proportion to the text."""

    def __init__(self, path: Path, database: sqlite3.Connection) -> None:
        self._path, self._database, self._tables, self._checks_left = path, database, 0, 0
        database.create_function("unistr", 1, _unistr, deterministic=True)
        database.executescript("PRAGMA journal_mode = OFF; BEGIN")

    def load(self, encoding: str) -> None:
        text, line, characters = "", 1, 0
        for _, block in blocks(self._path, encoding):
            text, at, characters = text + block, 0, characters + len(block)
            self._trusted(f"PRAGMA max_page_count = {4 * MAX_TABLES + characters // 512}")
            while match := _STATEMENT.match(text, at):
                try:
                    self._run(match[1])
                except (sqlite3.Error, ValueError) as error:
                    line += text.count("\n", 0, match.start(1))
                    cause = WRONG_ENCODING if isinstance(error, UnicodeError) else f"cannot be loaded: {error}"
                    raise InputError(f"{self._path}, line {line}: {shown(match[1])} {cause}") from None
                at = match.end()
            text, line = text[at:], line + text.count("\n", 0, at)
            if len(text) > MAX_LINE_CHARACTERS:
                raise InputError(
                    f"{self._path}, line {line}: a statement may have at most {MAX_LINE_CHARACTERS:,} characters"
                )
        if rest := _LEAD.sub("", text, 1):
            line += text.count("\n") - rest.count("\n")
            raise InputError(
                f"{self._path}, line {line}: {shown(rest)} does not end with a semicolon. Is the file cut short?"
            )
        self._database.set_authorizer(None)
        self._database.set_progress_handler(None, 0)

    def _run(self, statement: str) -> None:
        self._checks_left = 2 + 4 * len(statement) // _STEPS_PER_CHECK
        if _ROWS.match(statement):
            self._database.execute(statement)
        elif _TABLE.match(statement):
            self._create(statement)
        elif not _PASSED_OVER.match(statement):
            raise ValueError("a dump may only create tables and insert rows")

    def _create(self, statement: str) -> None:
        """The copy has no constraints, so it runs no checks or defaults, and keeps a row that is there twice."""
        self._tables += 1
        if self._tables > MAX_TABLES:
            raise ValueError(f"the limit is {MAX_TABLES:,} tables")
        scratch = _connect(":memory:")
        try:
            scratch.set_authorizer(lambda action, *_: sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_SELECT else 0)
            scratch.execute(statement)
            scratch.set_authorizer(None)
            [name] = scratch.execute("SELECT name FROM sqlite_master").fetchone()
            columns = [
                f"{quoted(column)} {quoted(kind) if kind else ''}"
                for column, kind in _columns_of(scratch, name).items()
            ]
        finally:
            scratch.close()
        self._trusted(f"CREATE TABLE IF NOT EXISTS {quoted(name)} ({', '.join(columns)})")

    def _trusted(self, statement: str) -> None:
        self._database.set_authorizer(None)
        self._database.set_progress_handler(None, 0)
        self._database.execute(statement)
        self._database.set_authorizer(_only_rows)
        self._database.set_progress_handler(self._spent, _STEPS_PER_CHECK)

    def _spent(self) -> bool:
        self._checks_left -= 1
        return self._checks_left < 0


def _only_rows(action: int, _table: str | None, name: str | None, *_: str | None) -> int:
    """A list of several rows counts as a SELECT. It can read no table, and cannot recurse."""
    spelling = action == sqlite3.SQLITE_FUNCTION and name in _FUNCTIONS
    return (
        sqlite3.SQLITE_OK
        if spelling or action in (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_SELECT)
        else sqlite3.SQLITE_DENY
    )


def _unistr(text: str) -> str:
    """Dumps by SQLite 3.50 and later need this function, which earlier versions lack."""
    return re.sub(r"\\(?:u([0-9a-fA-F]{4})|\\)", lambda escape: chr(int(escape[1], 16)) if escape[1] else "\\", text)
