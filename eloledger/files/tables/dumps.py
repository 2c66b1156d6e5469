"""Loads SQL text, such as a D1 dump, as data only.

Only the names and types of columns and the literal rows reach the database. Nothing else in the text is run.
"""

import re
import sqlite3
from pathlib import Path

from eloledger.files.tables.base import MAX_LINE_CHARACTERS, WRONG_ENCODING, blocks
from eloledger.files.tables.databases import columns_of, connect, quoted
from eloledger.intake.rules import shown
from eloledger_model.errors import InputError

MAX_TABLES = 1000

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


class Loader:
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
        scratch = connect(":memory:")
        try:
            scratch.set_authorizer(lambda action, *_: sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_SELECT else 0)
            scratch.execute(statement)
            scratch.set_authorizer(None)
            [name] = scratch.execute("SELECT name FROM sqlite_master").fetchone()
            columns = [
                f"{quoted(column)} {quoted(kind) if kind else ''}" for column, kind in columns_of(scratch, name).items()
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
