"""What an audit reports."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from eloledger.intake.rules import shown
from eloledger_ledger.rows import picked
from eloledger_model.state import Array

LOST_UPDATE, DOUBLED, MISSING, WRONG = "lost_update", "doubled_attempt", "missing_attempt", "wrong_arithmetic"


@dataclass(frozen=True)
class Finding:
    kind: str
    """`lost_update`, `doubled_attempt`, `missing_attempt` or `wrong_arithmetic`."""
    line: int
    """In a database or in Parquet, the row, counted from 1. For a missing attempt, the row that follows it."""
    attempt_id: str | None
    learner_id: str
    item_id: str
    side: str | None
    """`learner` or `item`, if the fault is in the history of one of them."""
    column: str | None
    stored: float | None
    expected: float | None
    first_line: int | None
    """Where a doubled attempt was first seen."""

    def __str__(self) -> str:
        attempt = "" if self.attempt_id is None else f"attempt {shown(self.attempt_id)}, "
        place = f"line {self.line} ({attempt}learner {shown(self.learner_id)}, item {shown(self.item_id)})"
        if self.kind == DOUBLED:
            return f"{place}: doubled attempt. It is also on line {self.first_line}."
        value = f"{self.column} {self.stored:.10g}"
        if self.kind == LOST_UPDATE:
            return f"{place}: lost update. {value} was overwritten from an older value."
        if self.kind == MISSING:
            return f"{place}: missing attempt. No row leads to {value}."
        return f"{place}: wrong arithmetic. {value} should be {self.expected:.10g}."


@dataclass(frozen=True)
class Audited:
    ok: bool
    format: str
    attempts: int
    learners: int
    items: int
    rules: list[str]
    """The rules under which rows were recomputed, each with the constants that are not its defaults."""
    recomputed: int
    """The other rows were only checked to chain up."""
    rating_per: str
    tolerance: float
    """In Elo points."""
    lost_updates: int
    """A row counts twice if both its learner's and its item's update were lost."""
    doubled_attempts: int
    missing_attempts: int
    """At least this many. One missing attempt can leave two findings: a gap on each side."""
    wrong_arithmetic: int
    """Rows. Each has a finding for every column that is wrong."""
    trusted: int
    """Adjustments between attempts, which the table declares and which were taken as given."""
    notes: list[str]
    """What was assumed, and what could not be checked."""
    findings: list[Finding]
    """By line, and at most `MOST_FINDINGS`."""


MOST_FINDINGS = 100_000

_PLACE = ("line", "attempt_id", "learner_id", "item_id")
_SCHEMA = pa.schema(
    {
        "row": pa.int64(),
        "kind": pa.string(),
        "side": pa.string(),
        "column": pa.string(),
        "stored": pa.float64(),
        "expected": pa.float64(),
        "first_line": pa.int64(),
    }
)


class Findings:
    """Gathers findings a column at a time."""

    def __init__(self) -> None:
        self._parts = [_SCHEMA.empty_table()]

    def add(self, kind: str, rows: Array, **details: Array | str | None) -> None:
        given = {"row": rows, "kind": kind, **details}
        cells = [(given.get(field.name), field.type) for field in _SCHEMA]
        columns = [
            pa.array(cell, to) if isinstance(cell, np.ndarray) else pa.repeat(pa.scalar(cell, to), len(rows))
            for cell, to in cells
        ]
        self._parts.append(pa.table(columns, schema=_SCHEMA))

    def table(self, rows: pa.Table, most: int | None = None) -> pa.Table:
        """The findings by line, with the fields of `Finding`. `rows` are those that they point into."""
        found = pa.concat_tables(self._parts).sort_by("row").slice(0, most)
        places = picked(rows.select([name for name in _PLACE if name in rows.schema.names]), found["row"].to_numpy())
        for name in _PLACE:
            known = name in places.schema.names
            found = found.append_column(name, places[name] if known else pa.nulls(len(found), "string"))
        return found.select(list(Finding.__annotations__))
