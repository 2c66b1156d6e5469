"""Checks each file against the chain, recomputes each stored number, and names the first difference."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from eloledger_ledger.cut import Cut
from eloledger_ledger.rows import stamps_of
from eloledger_ledger.schema import STEP
from eloledger_ledger.segments import Segment, row_groups
from eloledger_model.state import Array
from eloledger_replay.rebuild import COLUMNS, DICTIONARIES, Rebuild, read_ahead

UNSEALED = "the unsealed rows"


@dataclass(frozen=True)
class Difference:
    file: str
    row: int
    """Counted from 0 within the file."""
    column: str
    stored: float | None
    expected: float | None

    def __str__(self) -> str:
        return f"{self.file}, row {self.row}: {self.column} is {self.stored!r}, but should be {self.expected!r}."


def verify(cut: Cut, rebuild: Rebuild, progress: Callable[[int], None]) -> Difference | None:
    """Raises `DamagedLedgerError` for a file that is not what was written."""
    cut.manifest.catalog(cut.store)
    last_stamp = 0
    for file, batches in _files(cut):
        first_row = 0
        for rows in batches:
            stamps = stamps_of(rows)
            if len(late := np.flatnonzero(np.diff(stamps, prepend=last_stamp) <= 0)):
                return Difference(file, first_row + int(late[0]), "recorded_at", int(stamps[late[0]]), None)
            if found := _first_difference(rows, rebuild.advance(rows)):
                return Difference(file, first_row + found[0], *found[1:])
            first_row, last_stamp = first_row + len(rows), stamps[-1]
            progress(len(rows))
    return None


def _files(cut: Cut) -> Iterator[tuple[str, list[pa.RecordBatch]]]:
    def read(segment: Segment) -> tuple[str, list[pa.RecordBatch]]:
        return segment.file, list(row_groups(cut.read(segment), COLUMNS, DICTIONARIES))

    yield from read_ahead(read, cut.manifest.segments)
    yield UNSEALED, cut.unsealed


def _first_difference(rows: pa.RecordBatch, steps: Array) -> tuple[int, str, float | None, float | None] | None:
    """Compares bits, so that not even the sign of a zero can differ."""
    found = []
    for order, (name, expected) in enumerate(zip(STEP.names, steps, strict=True)):
        stored = rows[name].to_numpy(zero_copy_only=False).astype(np.float64, copy=False)
        differs = np.flatnonzero(stored.view(np.uint64) != expected.view(np.uint64))
        differs = differs[~(np.isnan(stored[differs]) & np.isnan(expected[differs]))]
        if len(differs):
            row = int(differs[0])
            found.append((row, order, name, _number(stored[row]), _number(expected[row])))
    if not found:
        return None
    row, _, name, stored_value, expected_value = min(found)
    return row, name, stored_value, expected_value


def _number(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
