"""Turns a file's cells into typed fields, and names the line, column and value of each that breaks intake's rules."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eloledger.files import guards, spellings, times
from eloledger.files.edges import may_start_with
from eloledger.files.formats import NOT_AN_ANSWER, ORDER
from eloledger.files.sources import Source, Sources
from eloledger.files.spellings import AmbiguousError, Convention
from eloledger.files.tables import BadRow, Piece, Table, rows_of
from eloledger.intake import rules
from eloledger.intake.casts import UTC
from eloledger.intake.columns import Causes, UnusableTypeError, blame, is_number, typed, value_at
from eloledger_model.errors import InputError

CHOICES = {
    "date_order": ("dmy", "mdy"),
    "timestamp_unit": tuple(times.MICROSECONDS),
    "response_time_unit": ("ms", "s"),
    "decimal": (".", ","),
}
"""The values of each option that settles how a file is written."""

NUMBER = "number"
"""The kind of a field that holds any finite number."""

_NOT_A_TIME = "is not a time that is clear by itself: write ISO 8601, or give a number's unit with --timestamp-unit"


@dataclass(frozen=True)
class Stated:
    """What the user said of how the file is written."""

    date_order: str | None = None
    timestamp_unit: str | None = None
    response_time_unit: str | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        for option, value in vars(self).items():
            if value is not None and value not in CHOICES[option]:
                choices = " or ".join(map(repr, CHOICES[option]))
                raise InputError(f"--{option.replace('_', '-')} must be {choices}, not {value!r}")


class Field:
    """Reads one field, piece by piece."""

    def __init__(self, name: str, source: Source, table: Table, stated: Stated) -> None:
        self.name, self._source, self._table, self._stated = name, source, table, stated
        self._header = table.names[source.columns[0]]
        self._ruled_as = "sequence_index_in_session" if name == ORDER else source.kind or name
        self._type = pa.float64() if source.kind == NUMBER else rules.TYPES[self._ruled_as]
        self._decimal = Convention(stated.decimal, spellings.DECIMAL_PROOFS, self._whole_column)
        self._date_order = Convention(stated.date_order, times.ORDER_PROOFS, self._whole_column)
        unit = stated.response_time_unit if name == "response_time_ms" else None
        self._in_seconds = name.endswith("_ms") and (unit == "s" if unit else source.seconds)

    def cells(self, piece: Piece) -> pa.Array:
        columns = [piece.columns[at] for at in self._source.columns]
        if self._source.prepare is None:
            return columns[0]
        try:
            return self._source.prepare(*(spellings.ids(values).cast(pa.string()) for values in columns))
        except pa.ArrowException as error:
            raise InputError(f"cannot read the column {rules.shown(self._header)} as text: {error}") from error

    def read(self, piece: Piece, bad: dict[int, BadRow]) -> pa.Array:
        """The typed values. Adds to `bad`, by position, each row that is not there yet."""
        if not self._source.lenient:
            return self._read(piece, bad)
        try:
            return self._read(piece, {})
        except InputError:
            self._source = self._source._replace(prepare=lambda cells: pa.nulls(len(cells), pa.string()))
            return pa.nulls(len(piece.lines), self._type)

    def _read(self, piece: Piece, bad: dict[int, BadRow]) -> pa.Array:
        cells = self.cells(piece)
        causes: Causes = {}
        if self.name != "skill_ids" and (nested := piece.nested.get(self._source.columns[0])):
            blame(causes, np.isin(piece.lines, nested), "is not a single value")
        try:
            parsed = self._parsed(cells, causes)
            values, broken = _finite(parsed) if self._ruled_as == NUMBER else typed(self._ruled_as, parsed)
        except AmbiguousError as error:
            raise InputError(str(self._bad_row(piece, *error.args))) from None
        except UnusableTypeError as error:
            header = rules.shown(self._header)
            raise InputError(f"the column {header} holds {cells.type}, but {self.name} must be {error}") from None
        for row, cause in (broken | causes).items():
            bad.setdefault(row, self._bad_row(piece, row, cause))
        return values

    def _bad_row(self, piece: Piece, row: int, cause: str) -> BadRow:
        value = value_at(piece.columns[self._source.columns[0]], row)
        return BadRow(int(piece.lines[row]), self._header, value, cause)

    def _whole_column(self) -> Iterator[pa.Array]:
        return map(self.cells, rows_of(self._table, self._source.columns))

    def _parsed(self, cells: pa.Array, causes: Causes) -> pa.Array:
        if self._type in (pa.string(), pa.list_(pa.string())):
            cells = spellings.ids(cells)
        if self._type == UTC and self._stated.timestamp_unit is None:
            cells = _without_zeros(cells)
        if cells.type == pa.string() and self.name not in rules.NEEDED and not self._source.exact:
            cells = spellings.present(cells)
        if self._source.guarded and self._type == pa.string():
            cells = guards.original(cells)
        values, cause = self._spelled(cells)
        if cause and values.null_count > cells.null_count:
            blame(causes, pc.and_(values.is_null(), cells.is_valid()), cause)
        if self._in_seconds and is_number(values.type):
            return pc.round(pc.multiply(values.cast(pa.float64(), safe=False), 1000), 6)
        return values

    def _spelled(self, cells: pa.Array) -> tuple[pa.Array, str | None]:
        """The values, and the cause to give for any that could not be read."""
        if self._type == UTC and is_number(cells.type):
            return times.epochs(cells, self._stated.timestamp_unit), _NOT_A_TIME
        if self.name == "level" and cells.type == pa.string():  # Level 3 is one tag, even if it is saved as 3.0.
            return pc.replace_substring_regex(cells, r"^(-?\d+)[.,]0$", r"\1"), None
        if cells.type != pa.string() or self._type == pa.string():
            return cells, None
        if self._type == UTC:
            return times.times(cells, self._date_order, self._stated.timestamp_unit), _NOT_A_TIME
        if self._type == pa.bool_():
            return spellings.truths(cells), rules.ZERO_OR_ONE.cause
        if self.name == "skill_ids":
            return spellings.skills(cells), None
        semicolons = getattr(self._table, "separator", None) == ";"
        return spellings.numbers(cells, self._decimal, semicolons), "is not a number"


def _finite(values: pa.Array) -> tuple[pa.Array, Causes]:
    if values.null_count < len(values) and not is_number(values.type):
        raise UnusableTypeError("a number")
    values = values.cast(pa.float64(), safe=False)
    causes: Causes = {}
    if not pc.is_finite(values).false_count:
        return values, causes
    blame(causes, pc.is_inf(values), "is not finite")
    return pc.if_else(pc.is_nan(values), None, values), causes


def _without_zeros(cells: pa.Array) -> pa.Array:
    """Logs without times write 0 for them."""
    if cells.type == pa.string():
        return spellings.without(cells, ("0", "0.0"))
    return pc.if_else(pc.equal(cells, 0), None, cells) if is_number(cells.type) else cells


class Reader:
    """Reads all of a file's fields."""

    def __init__(self, table: Table, sources: Sources, stated: Stated) -> None:
        self._table = table
        self._fields = {name: Field(name, source, table, stated) for name, source in sources.items()}
        self.wanted = sorted({at for source in sources.values() for at in source.columns})
        self._trim = not any(source.exact for source in sources.values())
        self.not_answers = 0

    def batches(self) -> Iterator[tuple[pa.RecordBatch, list[BadRow]]]:
        """The good rows of each piece, with a column `line`, and its bad rows. Even an empty file gives one batch."""
        nothing = Piece(dict.fromkeys(self.wanted, pa.nulls(0, pa.string())), np.zeros(0, np.int64))
        for piece in map(self._answers, itertools.chain([nothing], rows_of(self._table, self.wanted, self._trim))):
            bad: dict[int, BadRow] = {}
            rows = pa.record_batch({name: field.read(piece, bad) for name, field in self._fields.items()})
            rows = rows.append_column("line", pa.array(piece.lines))
            if bad:
                rows = rows.take(np.delete(np.arange(len(rows)), list(bad)))
            yield rows, sorted([*piece.malformed, *bad.values()], key=lambda row: row.line)

    def _answers(self, piece: Piece) -> Piece:
        if "correct" not in self._fields or (outcomes := self._fields["correct"].cells(piece)).type != pa.string():
            return piece
        if not may_start_with(outcomes, (NOT_AN_ANSWER, NOT_AN_ANSWER.upper())):
            return piece
        answers = pc.invert(spellings.among(pc.ascii_lower(outcomes), (NOT_AN_ANSWER,)))
        self.not_answers += answers.false_count
        return piece.only(answers.to_numpy(zero_copy_only=False))
