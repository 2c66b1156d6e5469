"""Opens SQLite for someone else's data: with limits, and without trusting its schema."""

import sqlite3

MAX_VALUE_BYTES = 2_000_000
"""As in D1."""


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def connect(where: str) -> sqlite3.Connection:
    database = sqlite3.connect(where, uri=True, isolation_level=None, check_same_thread=False, cached_statements=0)
    database.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
    database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
    database.executescript("PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON; PRAGMA temp_store = MEMORY")
    return database


def columns_of(database: sqlite3.Connection, table: str) -> dict[str, str]:
    """The declared type of each column. Generated columns are code, and this list leaves them out."""
    return {name: kind for _, name, kind, *_ in database.execute(f"PRAGMA table_info({quoted(table)})")}
