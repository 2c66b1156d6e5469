"""Reads a catalog file. One bad row refuses it whole."""

import os
from collections.abc import Mapping

import pyarrow as pa

from eloledger.files.fields import Reader, Stated
from eloledger.files.sources import Header, Source, chosen, require
from eloledger.files.tables import BadRow, open_table
from eloledger.intake import ITEMS, repeated
from eloledger.intake.shapes import known
from eloledger_model.errors import InputError


def read_items(
    path: str | os.PathLike[str],
    *,
    columns: Mapping[str, str] | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
) -> pa.Table:
    """The file's items, with the catalog's types and only the columns that it has."""
    columns = columns or {}
    table = open_table(path, [*ITEMS.names, *columns.values()], encoding)
    header = Header(table.names)
    skills = Source(header.first("skill_ids", "skill_id", "skills", "skill"))
    sources = chosen(header, ITEMS.names, columns, {"skill_ids": skills})
    require(header, sources, ITEMS.required)
    reader = Reader(table, sources, Stated(decimal=decimal))
    unread = [name for at, name in enumerate(table.names) if at not in reader.wanted and name not in ITEMS.names]
    known((*{*sources, *columns}, *unread), ITEMS)  # Refuses a misspelt header.
    batches = []
    for rows, bad in reader.batches():
        if bad:
            raise InputError(str(bad[0]))
        batches.append(rows)
    items = pa.Table.from_batches(batches)
    if twice := repeated(items["item_id"]):
        first, again = items.take(list(twice)).to_pylist()
        column = table.names[sources["item_id"].columns[0]]
        raise InputError(str(BadRow(again["line"], column, again["item_id"], f"is already on line {first['line']}")))
    return items.select([name for name in ITEMS.names if name in sources])
