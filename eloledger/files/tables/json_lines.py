"""Reads one JSON object to a line. A key counts even if only the last line has it, so the file is parsed on opening."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from eloledger.files.tables.base import BadRow, Piece, as_bytes, blocks, piece_of
from eloledger.intake.shapes import MAX_COLUMNS, squeezed
from eloledger_model.errors import InputError

_DEEP = r"(?:[\[{][^\[{\n]*){64}"
"""Arrow's parser recurses, so a line with this many brackets is left to Python's, which knows when to stop."""


class JsonLines:
    kind = "JSON Lines"

    def __init__(self, path: Path, encoding: str, expected: Collection[str]) -> None:
        self.names: list[str] = []
        self._path, self._expected = path, expected
        self._positions: dict[str, int] = {}
        self._pieces = [
            self._by_arrow(line, block) or self._by_row(line, block) for line, block in blocks(path, encoding)
        ]

    def pieces(self, wanted: Sequence[int]) -> Iterator[Piece]:
        for piece in self._pieces:
            absent = pa.nulls(len(piece.lines), pa.string())
            yield piece._replace(columns={at: piece.columns.get(at, absent) for at in wanted})

    def _position(self, key: str) -> int:
        """Keys that differ only in case or punctuation are one column."""
        if key not in self._positions:
            if len(self._positions) == MAX_COLUMNS:
                raise InputError(f"{self._path} has more than {MAX_COLUMNS:,} different keys")
            alike = (at for at, name in enumerate(self.names) if squeezed(name) == squeezed(key))
            self._positions[key] = next(alike, len(self.names))
            if self._positions[key] == len(self.names):
                self.names.append(key)
        return self._positions[key]

    def _by_arrow(self, line: int, block: str) -> Piece | None:
        data = as_bytes(block)
        if pc.match_substring_regex(pa.scalar(data), _DEEP).as_py():
            return None
        try:
            table = _parsed(data, {})
            if dated := {field.name: pa.string() for field in table.schema if pa.types.is_timestamp(field.type)}:
                table = _parsed(data, dated)
            table.validate(full=True)
            columns = {self._position(key): table[key].combine_chunks() for key in table.column_names}
        except pa.ArrowException, UnicodeError:
            return None
        if len(table) != block.count("\n") or len(columns) < table.num_columns:
            return None
        return Piece(columns, np.arange(line, line + len(table))) if all(map(self._exact, columns.items())) else None

    def _exact(self, column: tuple[int, pa.Array]) -> bool:
        """Whether Arrow kept the values as they were written, or they do not matter."""
        at, values = column
        if squeezed(self.names[at]) not in self._expected:
            return True
        if pa.types.is_floating(values.type):
            return bool(pc.max(pc.abs(values)).as_py() < 2**53)
        return not pa.types.is_nested(values.type) or values.type in (pa.list_(pa.string()), pa.list_(pa.int64()))

    def _by_row(self, first: int, block: str) -> Piece:
        objects, malformed, nested = [], [], defaultdict(list)
        for line, text in enumerate(block.split("\n"), first):
            if not text.strip():
                continue
            try:
                row = {self._position(key): value for key, value in _object(text).items()}
                objects.append((line, {at: _text(value) for at, value in row.items()}))
            except (json.JSONDecodeError, RecursionError) as error:
                cause = getattr(error, "msg", "it is nested too deeply")
                malformed.append(BadRow(line, None, text, f"is not one JSON object: {cause}"))
                continue
            for at in (at for at, value in row.items() if isinstance(value, list | dict)):
                nested[at].append(line)
        names = dict(enumerate(self.names))
        rows = [(line, [cells.get(at, "") for at in names]) for line, cells in objects]
        return piece_of(rows, names, malformed)._replace(nested=nested)


def _parsed(data: bytes, types: dict[str, pa.DataType]) -> pa.Table:
    reading = pa.json.ReadOptions(use_threads=False, block_size=len(data) + 1)
    return pa.json.read_json(pa.py_buffer(data), reading, pa.json.ParseOptions(explicit_schema=pa.schema(types)))


def _object(text: str) -> dict[str, Any]:
    row = json.loads(text, parse_int=str)
    if not isinstance(row, dict):
        raise json.JSONDecodeError("Expecting {", text, 0)
    return row


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
