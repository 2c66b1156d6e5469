"""Reads what a model is fitted to: a ledger, a file that `import` reads, or attempts in memory.

Mastery is about what a learner can do alone, so an answer that followed a hint, or was given up, counts as wrong.
"""

import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from eloledger.files import read_attempts
from eloledger.files.held import packed
from eloledger.intake import history_from
from eloledger_ledger.ahead import map_ahead
from eloledger_ledger.cut import Cut
from eloledger_ledger.rows import concat, in_batches, one_batch
from eloledger_ledger.schema import ATTEMPT
from eloledger_ledger.segments import Segment, row_groups
from eloledger_ledger.store import store_at
from eloledger_model.arrays import joined
from eloledger_model.errors import InputError
from eloledger_model.keys import attempt_keys, keys_of
from eloledger_model.mastery.practice import COLUMNS, TIME, Practice
from eloledger_model.table import distinct, first_rows
from eloledger_replay.reading import on_cut

_AIDS = ("hint_used", "gave_up")
_READ = (*COLUMNS, *_AIDS, "kind", "recorded_at")
_DICTIONARIES = ("learner_id", "item_id", "kind")


def practice_in(source: Any, **reading: Any) -> Practice:
    """`reading` is as for `import_file`."""
    named = isinstance(source, str | os.PathLike)
    if named and not (Path(source).expanduser().is_dir() or "://" in os.fspath(source)):
        tables = read_attempts(source, **reading).drain()
    elif reading:
        raise InputError(f"{next(iter(reading))} is an option for reading a file, and this is not one.")
    elif named:
        return on_cut(store_at(source), practice_of)
    else:
        tables = iter([history_from(source)])
    return Practice.of(_unaided(pa.table(once_each(tables, (*COLUMNS, *_AIDS)))))


def practice_of(cut: Cut) -> Practice:
    """Voided items are left out. The catalog gives skills, and the ledger a time, to the attempts that have none."""
    voided = pa.array([entry.body["item"] for entry in cut.manifest.events("void")], pa.string())
    catalog = cut.manifest.catalog(cut.store)
    tagged = catalog.filter(catalog["skill_ids"].is_valid())

    def attempts(batch: pa.RecordBatch) -> pa.Table:
        wanted = pc.and_not(pc.is_in(batch["kind"], pa.array(["attempt"])), pc.is_in(batch["item_id"], voided))
        rows = _unaided(pa.table(batch if wanted.true_count == len(batch) else batch.filter(wanted)))
        skills = rows["skill_ids"].cast(ATTEMPT.field("skill_ids").type)
        if len(tagged) and skills.null_count:
            skills = pc.coalesce(skills, tagged["skill_ids"].take(pc.index_in(rows["item_id"], tagged["item_id"])))
        times = pc.coalesce(rows["timestamp"], pc.divide(rows["recorded_at"], 1000).cast(TIME))
        ids = rows["learner_id"].dictionary_encode(), rows["item_id"].dictionary_encode()
        return pa.table([*ids, rows["correct"], skills, times], COLUMNS)

    def read(segment: Segment) -> list[pa.Table]:
        return list(map(attempts, row_groups(cut.read(segment), _READ, _DICTIONARIES)))

    tables = [table for part in map_ahead(read, cut.manifest.segments, threads=2) for table in part]
    tables += [attempts(rows.select(_READ)) for rows in cut.unsealed]
    return Practice.of(pa.concat_tables(tables) if tables else ATTEMPT.empty_table())


def _unaided(rows: pa.Table) -> pa.Table:
    correct = rows["correct"]
    for aid in set(_AIDS) & set(rows.column_names):
        correct = pc.and_not(correct, rows[aid].fill_null(False))
    return rows.drop_columns("correct").append_column("correct", correct)


def once_each(tables: Iterable[pa.Table], names: Collection[str]) -> pa.RecordBatch:
    """These columns, with names coded. A repeated attempt counts once, as it would in a ledger."""
    pieces, attempts = [], []
    for rows in (batch for table in tables for batch in in_batches(table)):
        pieces.append(packed(rows.select([name for name in rows.schema.names if name in names])))
        if "attempt_id" in rows.schema.names:
            attempts.append(attempt_keys(keys_of(pieces[-1]["learner_id"]), rows["attempt_id"]))
    rows = concat(pieces or [one_batch(ATTEMPT.empty_table())])
    pieces.clear()
    pa.default_memory_pool().release_unused()
    firsts = first_rows(distinct(joined(attempts)).slots) if attempts else range(len(rows))
    return rows if len(firsts) == len(rows) else rows.take(firsts)
