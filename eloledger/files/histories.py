"""Reads a table of rated attempts, for an audit: what was answered, and the values before and after."""

import os
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from eloledger.files.fields import NUMBER, Reader, Stated
from eloledger.files.formats import EXPORT, as_exported
from eloledger.files.sources import Header, Source, chosen, require
from eloledger.files.tables import BadRow, open_table
from eloledger_model.errors import InputError

VALUES = ("learner_rating_before", "learner_rating_after", "item_difficulty_before", "item_difficulty_after")
_NEEDED = ("learner_id", "item_id", "correct", *VALUES)
CLOCKS = ("recorded_at", "timestamp")
_KINDS = {
    **{name: name for name in ("attempt_id", "learner_id", "item_id", "correct", "skill_ids", "scale", "untimed")},
    **dict.fromkeys(("response_time_ms", "time_limit_ms", "raw_score", "discrimination", *VALUES), NUMBER),
    **dict.fromkeys(("k_factor_used", "k_factor_item", "learner_adjusted_from", "item_adjusted_from"), NUMBER),
    **dict.fromkeys(("rule", "rating_scope"), "scale"),
    **dict.fromkeys(CLOCKS, "timestamp"),
}
"""Each field, and the one whose type and rules it has."""


class History(NamedTuple):
    format: str
    rows: pa.Table
    """The fields that the file has, and `line`."""


def is_exported(rows: pa.Table) -> bool:
    """Whether the rows come from a ledger, and so say all that there is to know about themselves."""
    return set(EXPORT.marks) <= set(rows.schema.names)


def read_history(
    path: str | os.PathLike[str], columns: Mapping[str, str], encoding: str, decimal: str | None, table_name: str | None
) -> History:
    """A bad row raises `InputError`. A time that cannot be read is null, as times only settle ties."""
    table = open_table(path, [*_KINDS, *columns.values()], encoding, table_name)
    header = Header(table.names)
    skills = Source(header.first("skill_ids", "skill_id", "skills", "skill"))
    sources = chosen(header, _KINDS, columns, {"skill_ids": skills})
    require(header, sources, _NEEDED)
    sources = {name: source._replace(kind=_KINDS[name], lenient=name in CLOCKS) for name, source in sources.items()}
    if header.has(*EXPORT.marks):
        sources = as_exported(table, sources)
    batches = []
    for rows, bad in Reader(table, sources, Stated(decimal=decimal)).batches():
        for name in VALUES:
            for row in np.flatnonzero(rows[name].is_null())[:1]:
                bad.append(BadRow(rows["line"][row].as_py(), table.names[sources[name].columns[0]], None, "is missing"))
        if bad:
            raise InputError(str(min(bad, key=lambda row: row.line)))
        batches.append(rows)
    return History(table.kind, pa.Table.from_batches(batches))
