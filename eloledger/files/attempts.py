"""Reads a file of attempts: checked to the last row, in the order to rate them, and each with an id."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import pyarrow as pa

from eloledger.files import held, identity
from eloledger.files.arrange import Skipped, arranged
from eloledger.files.fields import Reader, Stated
from eloledger.files.formats import EXPORT, FORMATS, Format, as_exported, recognise
from eloledger.files.identity import Rows, Words
from eloledger.files.sources import Header, Source, Sources, chosen, require
from eloledger.files.tables import BadRow, open_table
from eloledger.intake import rules
from eloledger.intake.objects import typed_objects
from eloledger_ledger.schema import ATTEMPT
from eloledger_model.errors import InputError

_HEADERS = (*ATTEMPT.names, *(mark for each in FORMATS for mark in each.marks))


@dataclass
class AttemptFile:
    """A file's valid attempts, held in memory."""

    format: str
    """What the file was taken for, in words."""
    not_answers: int
    """Rows left out because they record something else, such as studying."""
    skipped: list[BadRow] = field(repr=False)
    """The bad rows that `skip_invalid` left out, by line."""
    ignored: list[str]
    """The headers of the columns that were not read."""
    merged: int
    """Rows that only repeated an answer for another of its skills."""
    _rows: held.Held = field(repr=False)
    _ids: Words | None = field(repr=False)
    """For rows that came without."""
    _order: Rows | None = field(repr=False)
    """The rows to give, unless that is all of them as they stand."""
    _defaults: dict[str, pa.Scalar] = field(repr=False)

    def __len__(self) -> int:
        return len(self._rows if self._order is None else self._order)

    def batches(self, rows: int = 65536) -> Iterator[pa.Table]:
        """The attempts in the order to rate them, with the required columns and the optional ones that were read."""
        return (self._batch(start, rows) for start in range(0, len(self), rows))

    def drain(self, rows: int = 65536) -> Iterator[pa.Table]:
        """`batches`, for the last time: rows that needed no sorting are freed on the way."""
        for number, batch in enumerate(self.batches(rows), 1):
            if self._order is None:
                self._rows.forget_before(number * rows)
            yield batch

    def table(self) -> pa.Table:
        return pa.concat_tables(self.batches(1 << 18)) if len(self) else self._batch(0, 0)

    def _batch(self, start: int, count: int) -> pa.Table:
        part: slice | Rows
        if self._order is None:
            part, pieces = slice(start, start + count), list(self._rows.between(start, start + count))
        else:
            part = self._order[start : start + count]
            pieces = [self._rows.joined().take(part)]
        columns = {
            name: held.unpacked(name, [piece[name] for piece in pieces], ATTEMPT.field(name).type)
            for name in self._rows.schema.names
        }
        if self._ids is not None:
            columns["attempt_id"] = identity.as_text(self._ids[part])
        for name, value in self._defaults.items():
            columns[name] = (
                columns[name].fill_null(value) if name in columns else pa.repeat(value, len(columns["correct"]))
            )
        return pa.table({name: columns[name] for name in ATTEMPT.names if name in columns})


def read_attempts(
    path: str | os.PathLike[str],
    *,
    columns: Mapping[str, str] | None = None,
    encoding: str = "utf-8",
    time_limit_ms: float | None = None,
    skip_invalid: bool = False,
    learner_id: str | None = None,
    date_order: str | None = None,
    timestamp_unit: str | None = None,
    response_time_unit: str | None = None,
    decimal: str | None = None,
    table: str | None = None,
) -> AttemptFile:
    """Reads and checks the whole file. A bad row raises `InputError`, unless `skip_invalid` is set.

    `columns` maps fields to headers. `time_limit_ms` is for rows without a limit, and `learner_id` for a file without
    a column of learners. `table` picks one of a database's. The other options settle what a file leaves open:
    `CHOICES` has their values.
    """
    stated = Stated(date_order, timestamp_unit, response_time_unit, decimal)
    defaults = _defaults(time_limit_ms=time_limit_ms, learner_id=learner_id)
    opened = open_table(path, [*_HEADERS, *(columns or {}).values()], encoding, table)
    header = Header(opened.names)
    form = recognise(header)
    sources = _sources(header, form, columns or {}, learner_id)
    if form == EXPORT:
        sources = as_exported(opened, sources)
    reader, skipped = Reader(opened, sources, stated), Skipped(skip_invalid)
    rows, ids, order, merged = arranged(reader.batches(), form, skipped)
    file = AttemptFile(
        format=f"{form.name} ({opened.kind})" if form.name else opened.kind,
        not_answers=reader.not_answers,
        merged=merged,
        skipped=sorted(skipped.rows, key=lambda row: row.line),
        ignored=[name for at, name in enumerate(opened.names) if name and at not in reader.wanted],
        _rows=rows,
        _ids=ids,
        _order=order,
        _defaults=defaults,
    )
    if file.skipped and not len(file):
        raise InputError(f"no row is valid; {file.skipped[0]}")
    return file


def _sources(header: Header, form: Format, columns: Mapping[str, str], learner_id: str | None) -> Sources:
    recognised = form.sources(header)
    if form.skills and columns.get("skill_ids"):
        recognised["skill_ids"] = Source(header.every(columns["skill_ids"]), form.skills)
    sources = chosen(header, ATTEMPT.names, columns, recognised)
    if learner_id is None:
        require(header, sources, ["learner_id"], ", or name the file's only learner with --learner-id")
    elif "learner_id" in sources:
        raise InputError("--learner-id is for a file without a column of learners, and this one has one")
    require(header, sources, ["item_id", "correct"])
    return sources


def _defaults(**options: object) -> dict[str, pa.Scalar]:
    defaults = {}
    for name, value in options.items():
        if value is not None:
            values, causes = typed_objects(name, [value])
            if causes:
                raise InputError(rules.reason("--" + name.replace("_", "-"), value, causes[0]))
            defaults[name] = values[0]
    return defaults
