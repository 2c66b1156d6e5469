"""Reads CSV and its kin strictly, as text, and knows the line of every row.

Arrow parses each block that has one well-formed row to a line. Any other block goes through the `csv` module, which
can say where a row went wrong and carry on after it.
"""

import csv
import itertools
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from eloledger.files.edges import without_empty
from eloledger.files.tables.base import BadRow, Piece, as_bytes, blocks, piece_of
from eloledger.intake.shapes import squeezed
from eloledger_ledger.ahead import ahead

MAX_TITLE_LINES = 100
MAX_LINES_IN_ROW = 1000
_PART_CHARACTERS = 1 << 18
_KINDS = {",": "CSV", "\t": "TSV", ";": "CSV with semicolons", "|": "CSV with bars"}


class Delimited:
    """The header is the line, among the first, that has the most `expected` names."""

    def __init__(self, path: Path, encoding: str, head: list[str], expected: Collection[str]) -> None:
        self._path, self._encoding = path, encoding
        readings = [
            (line, separator, _header(text, separator))
            for line, text in enumerate(head[: MAX_TITLE_LINES + 1], 1)
            for separator in _KINDS
        ]

        def fit(reading: tuple[int, str, list[str]]) -> tuple[int, bool, int, int]:
            line, _, names = reading
            matches = len({squeezed(name) for name in names}.intersection(expected))
            return matches, matches > 0 or sum(map(bool, names)) > 1, -line, len(names)

        self._header_line, self.separator, self.names = max(readings, key=fit)
        self._fewest_cells = max((at + 1 for at, name in enumerate(self.names) if name), default=0)
        self.kind = _KINDS[self.separator]

    def pieces(self, wanted: Sequence[int]) -> Iterator[Piece]:
        unread, unread_line = "", 0
        for line, block, piece in self._parsed(wanted):
            if piece is None or unread:
                line, block = line - unread.count("\n"), unread + block
                piece, unread = self._by_row(line, block, wanted, more=True)
                unread_line = line + block.count("\n") - unread.count("\n")
            yield piece
        if unread:
            yield self._by_row(unread_line, unread, wanted, more=False)[0]

    def _parsed(self, wanted: Sequence[int]) -> Iterator[tuple[int, str, Piece | None]]:
        """The blocks below the header, with what Arrow makes of each. One that it refuses is tried again in parts."""
        for line, block in ahead(blocks(self._path, self._encoding)):
            if line <= self._header_line:
                *above, block = block.split("\n", self._header_line - line + 1)
                line += len(above)
            if (piece := self._by_arrow(line, block, wanted)) is not None:
                yield line, block, piece
                continue
            for part in _parts(block):
                yield line, part, self._by_arrow(line, part, wanted)
                line += part.count("\n")

    def _by_arrow(self, line: int, block: str, wanted: Sequence[int]) -> Piece | None:
        separator = self.separator
        one_too_many = block.count(separator, 0, block.find("\n")) == len(self.names)
        if one_too_many and block.count(separator + "\n") == block.count("\n"):
            block = block.replace(separator + "\n", "\n")  # Some tools end every row with the separator.
        data = as_bytes(block)
        if quoted := '"' in block:
            cell = f'"(?:[^"\n]|"")*"| *(?:[^" {separator}\n][^{separator}\n]*)?'
            if not pc.match_substring_regex(pa.scalar(data), f"^(?:(?:{cell})[{separator}\n])*$").as_py():
                return None
        names = [str(at) for at in range(len(self.names))]
        types = {names[at]: pa.string() for at in wanted}
        try:
            table = pa.csv.read_csv(
                pa.py_buffer(data),
                pa.csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
                pa.csv.ParseOptions(delimiter=separator, quote_char=quoted and '"', ignore_empty_lines=False),
                pa.csv.ConvertOptions(check_utf8=not block.isascii(), column_types=types, include_columns=list(types)),
            )
        except pa.ArrowInvalid:
            return None
        columns = {at: without_empty(table[names[at]].chunk(0)) for at in wanted}
        return Piece(columns, np.arange(line, line + len(table)))

    def _by_row(self, first: int, block: str, wanted: Sequence[int], more: bool) -> tuple[Piece, str]:
        """Also returns the block's last lines, if they open a quote that the next block may close."""
        lines = [text + "\n" for text in block.split("\n")[:-1]]
        rows, malformed, at = [], [], 0
        while at < len(lines):
            cells, used = self._row(lines, at)
            if cells is None and more and at + used == len(lines):
                break
            if cells is None:
                # Exports with tabs seldom quote at all, so there a stray quote is just a character.
                cells, used = lines[at].split("\t") if self.separator == "\t" else None, 1
            if reason := self._fault(cells):
                malformed.append(BadRow(first + at, None, lines[at].rstrip("\n"), reason))
            elif cells:
                rows.append((first + at, [cells[n] if n < len(cells) else "" for n in wanted]))
            at += used
        return piece_of(rows, {n: self.names[n] for n in wanted}, malformed), "".join(lines[at:])

    def _row(self, lines: list[str], at: int) -> tuple[list[str] | None, int]:
        """The cells of the row that starts here, or None if its quotes do not pair up; and the lines that it took."""
        if '"' not in lines[at]:
            return lines[at].split(self.separator), 1
        following = map(lines.__getitem__, range(at, min(len(lines), at + MAX_LINES_IN_ROW)))
        reader = csv.reader(following, delimiter=self.separator, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
        except csv.Error:
            return None, reader.line_num
        taken = lines[at : at + reader.line_num]
        whole_rows = len(taken) > 1 and all(text.count(self.separator) == len(self.names) - 1 for text in taken)
        if whole_rows and "".join(taken).count('"') == 2:
            return None, 1  # Two stray quotes would swallow the whole rows between them.
        return cells, len(taken)

    def _fault(self, cells: list[str] | None) -> str | None:
        if cells is None:
            return "has a quote that is not closed at the end of its cell"
        width = len(self.names)
        if self._fewest_cells <= len(cells) <= width:
            return None
        if any(map(str.strip, itertools.islice(cells, width if len(cells) > width else 0, None))):
            return f"has {len(cells)} cells where the header has {width}"
        return None


def _parts(block: str) -> Iterator[str]:
    start = 0
    while start < len(block):
        end = block.find("\n", start + _PART_CHARACTERS) + 1 or len(block)
        yield block[start:end]
        start = end


def _header(text: str, separator: str) -> list[str]:
    try:
        return [name.strip() for name in next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])]
    except csv.Error:
        return []
