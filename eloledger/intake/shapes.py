"""Finds the columns in whatever a caller hands over: a table, a DataFrame, dicts, or a dict of columns."""

import difflib
import functools
import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from eloledger.intake.rules import shown
from eloledger_model.errors import InputError

MAX_COLUMNS = 4096
_REMEMBERED_CHARACTERS = 4096
_MISSPELT_FROM = 0.85
"""A similarity that `hint_usde` reaches for `hint_used`, and `lesson_id` does not for `session_id`."""


class Layout(NamedTuple):
    """The fields of an attempt or of an item, in their order."""

    names: tuple[str, ...]
    required: tuple[str, ...]


class Given(NamedTuple):
    columns: dict[str, Any]
    """For each field given, in order: an Arrow array, or a list of Python values."""
    strays: dict[int, str]
    """The reason for each entry of a list that is not a dict at all."""


def squeezed(name: object) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", str(name)).casefold()


def given(data: Any, layout: Layout) -> Given:
    if _is_pandas(data, "DataFrame"):
        return _from_columns(list(data.columns), data, layout)
    if hasattr(data, "__arrow_c_stream__") or isinstance(data, pa.StructArray):
        try:
            table = data if isinstance(data, pa.Table | pa.RecordBatch) else pa.table(data)
        except (pa.ArrowException, TypeError, ValueError) as error:
            raise InputError(f"cannot read this {type(data).__name__} as a table: {error}") from error
        return _from_columns(table.column_names, table, layout)
    if isinstance(data, Mapping):
        needed = [data[name] for name in layout.required if name in data]
        if needed and all(map(_is_column, needed)):
            return _from_columns(list(data), data, layout)
        return _from_dicts([data], layout)
    if isinstance(data, Iterable) and not isinstance(data, str | bytes):
        return _from_dicts(list(data), layout)
    raise InputError(f"expected an Arrow table, a DataFrame or dicts, not {type(data).__name__}")


def known(names: tuple[Any, ...], layout: Layout) -> tuple[str, ...]:
    """The layout's fields among `names`. Other names are ignored, unless one was plainly meant as an absent field."""
    return (_known if len(str(names)) < _REMEMBERED_CHARACTERS else _known.__wrapped__)(names, layout)


@functools.lru_cache(maxsize=256)
def _known(names: tuple[Any, ...], layout: Layout) -> tuple[str, ...]:
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{len(names):,} columns are more than the limit of {MAX_COLUMNS:,}")
    absent = {squeezed(field): field for field in layout.names if field not in names}
    for name in names:
        if name in layout.names:
            if names.count(name) > 1:
                raise InputError(f"the column {name} appears twice")
        elif close := difflib.get_close_matches(squeezed(name)[:64], absent, 1, _MISSPELT_FROM):
            raise InputError(f"unknown field {shown(name)}: rename it to {absent[close[0]]}, or leave it out")
    return tuple(field for field in layout.names if field in names)


def _is_pandas(data: object, kind: str) -> bool:
    return isinstance(data, getattr(sys.modules.get("pandas"), kind, ()))


def _is_column(values: object) -> bool:
    return hasattr(values, "__len__") and not isinstance(values, str | bytes | Mapping | set)


def _from_dicts(rows: list[Any], layout: Layout) -> Given:
    strays = {}
    if set(map(type, rows)) != {dict}:
        strays = {n: f"{shown(row)} is not a dict" for n, row in enumerate(rows) if not isinstance(row, Mapping)}
        rows = [{} if n in strays else row for n, row in enumerate(rows)]
    fields = set(layout.required).union(*(known(names, layout) for names in set(map(tuple, rows))))
    return Given({name: [row.get(name) for row in rows] for name in layout.names if name in fields}, strays)


def _from_columns(names: list[Any], source: Any, layout: Layout) -> Given:
    fields = known(tuple(names), layout)
    if missing := [name for name in layout.required if name not in fields]:
        raise InputError(f"there is no column {' or '.join(missing)}; the columns are {shown(names)}")
    columns = {name: _column(name, source[name]) for name in fields}
    if len(set(map(len, columns.values()))) > 1:
        lengths = ", ".join(f"{name} has {len(values):,}" for name, values in columns.items())
        raise InputError(f"the columns differ in length: {lengths}")
    return Given(columns, {})


def _column(name: str, values: Any) -> Any:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if not _is_column(values):
        raise InputError(f"{name} is {shown(values)}, but the other fields are columns")
    try:
        if _is_pandas(values, "Series"):
            if values.dtype == object:
                return values.where(values.notna(), None).tolist()
            return pa.array(values, from_pandas=True)
        if isinstance(values, np.ndarray) and values.dtype != object:
            return pa.array(values)
        return pa.chunked_array(values) if hasattr(values, "__arrow_c_stream__") else list(values)
    except pa.ArrowException as error:
        raise InputError(f"cannot read the column {name}: {error}") from error
