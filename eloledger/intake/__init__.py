"""Takes attempts and items as callers have them, and gives typed Arrow rows and a reason for each bad one."""

import contextlib
import functools
import re
from datetime import datetime
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from eloledger.intake import rules
from eloledger.intake.columns import UnusableTypeError, typed, value_at
from eloledger.intake.objects import plain_test, typed_objects
from eloledger.intake.shapes import Layout, given, known
from eloledger_ledger.rows import BATCH_ROWS
from eloledger_ledger.schema import ATTEMPT, CATALOG, REQUIRED
from eloledger_model.errors import InputError

__all__ = ["Intake", "attempts_from", "history_from", "items_from"]

ATTEMPTS = Layout(tuple(ATTEMPT.names), REQUIRED)
HISTORY = Layout(tuple(ATTEMPT.names), tuple(name for name in REQUIRED if name != "attempt_id"))
ITEMS = Layout(tuple(CATALOG.names), ("item_id",))

_FEW_ROWS = 64
"""Up to here, checking dicts in Python is quicker than setting up array work."""
_SMALL_CHUNK_ROWS = 4096
_PLAIN = {name: plain_test(name) for name in ATTEMPT.names}
_PLAIN_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]([01]\d|2[0-3]):\d\d:\d\d(\.\d{1,6})?(Z|[+-]\d\d:[0-5]\d)?", re.ASCII)


class Intake(NamedTuple):
    rows: pa.Table
    """One for each row given, in order: the required columns and the optional ones given. Bad values are null."""
    reasons: pa.StringArray | None
    """Why each row is rejected, with null for a good row. None if every row is good."""


def attempts_from(data: Any) -> Intake:
    """Reads an Arrow table or stream, a DataFrame, dicts, one dict, or a dict of columns.

    A bad value rejects its own row. `InputError` is for what spoils every row, such as a missing column.
    """
    few = [data] if type(data) is dict else data
    if type(few) is list and 0 < len(few) <= _FEW_ROWS and (plain := _plain_attempts(few)) is not None:
        return Intake(plain, None)
    rows, reasons = _checked(data, ATTEMPTS)
    rows = pa.table(list(map(_own, rows.columns)), schema=rows.schema)
    return Intake(rows, pa.array(map(reasons.get, range(len(rows))), pa.string()) if reasons else None)


def history_from(data: Any) -> pa.Table:
    """Reads attempts to fit a model to, which need no `attempt_id`. One bad row refuses them all."""
    return _all_valid(data, HISTORY)


def items_from(data: Any) -> pa.Table:
    """Reads catalog items from the same kinds of data. One bad row, or an item listed twice, refuses them all."""
    items = _all_valid(data, ITEMS)
    if twice := repeated(items["item_id"]):
        item_id = rules.shown(items["item_id"][twice[0]].as_py())
        raise InputError(f"row {twice[1]} (counting from 0): item_id {item_id} is already in row {twice[0]}")
    return items


def repeated(ids: pa.ChunkedArray) -> tuple[int, int] | None:
    """The first two positions of the first id to come twice."""
    if len(pc.unique(ids)) < len(ids):
        seen: dict[str, int] = {}
        for row, value in enumerate(ids.to_pylist()):
            if seen.setdefault(value, row) != row:
                return seen[value], row
    return None


def _own(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """A copy, because the caller may reuse its NumPy arrays while we need the rows. Arrow's text never changes.

    A little text is copied too, or it might keep alive the large array that it was cut from.
    """
    if values.type == pa.string() and len(values) >= _SMALL_CHUNK_ROWS:
        return values
    pieces = (values.slice(start, BATCH_ROWS).chunks for start in range(0, len(values), BATCH_ROWS))
    return pa.chunked_array(list(map(pa.concat_arrays, pieces)), values.type)


def _all_valid(data: Any, layout: Layout) -> pa.Table:
    rows, reasons = _checked(data, layout)
    if reasons:
        raise InputError(f"row {min(reasons)} (counting from 0): {reasons[min(reasons)]}")
    return rows


def _checked(data: Any, layout: Layout) -> tuple[pa.Table, dict[int, str]]:
    columns, reasons = given(data, layout)
    return pa.table({name: _column(name, values, reasons) for name, values in columns.items()}), reasons


def _column(name: str, values: Any, reasons: dict[int, str]) -> pa.Array | pa.ChunkedArray:
    """The typed column. Adds a reason for each bad row that has none yet."""
    if isinstance(values, list):
        array, causes = typed_objects(name, values)
        for row, cause in causes.items():
            reasons.setdefault(row, rules.reason(name, values[row], cause))
        return array
    chunks = values.chunks if isinstance(values, pa.ChunkedArray) else [values]
    if len(chunks) > 1 + len(values) // _SMALL_CHUNK_ROWS:
        chunks = [values.combine_chunks()]
    arrays, start = [], 0
    for chunk in chunks:
        try:
            array, causes = typed(name, chunk)
        except UnusableTypeError as error:
            raise InputError(f"the column {name} holds {values.type}, but each value must be {error}") from None
        for row, cause in causes.items():
            reasons.setdefault(start + row, rules.reason(name, value_at(chunk, row), cause))
        arrays.append(array)
        start += len(chunk)
    return pa.chunked_array(arrays, rules.TYPES[name])


def _plain_attempts(rows: list[Any]) -> pa.Table | None:
    """The table of a few dicts, if every value is valid as it stands."""
    plain, fields = [], set(REQUIRED)
    for row in rows:
        if type(row) is not dict:
            return None
        if type(time := row.get("timestamp")) is str and _PLAIN_TIME.fullmatch(time):
            with contextlib.suppress(ValueError):
                row = row | {"timestamp": datetime.fromisoformat(time)}
        fields.update(known(tuple(row), ATTEMPTS))
        for name in fields:
            value = row.get(name)
            if name in REQUIRED if value is None else not _PLAIN[name](value):
                return None
        plain.append(row)
    return pa.Table.from_batches([pa.RecordBatch.from_struct_array(pa.array(plain, _struct(frozenset(fields))))])


@functools.cache
def _struct(fields: frozenset[str]) -> pa.StructType:
    return pa.struct([field for field in ATTEMPT if field.name in fields])
