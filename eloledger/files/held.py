"""Holds a whole file's rows in little memory, so that they can be checked and sorted before any is written."""

import bisect
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eloledger.files.identity import Rows
from eloledger_ledger.schema import NAMES
from eloledger_model.coding import dictionary_of


class Held:
    """Rows in the pieces that they came in, each column of each in the narrowest type that holds it exactly."""

    def __init__(self, schema: pa.Schema) -> None:
        self.schema = schema
        self._pieces: list[pa.RecordBatch] = []
        self._ends = [0]

    def __len__(self) -> int:
        return self._ends[-1]

    def add(self, rows: pa.RecordBatch) -> None:
        self._pieces.append(pa.record_batch(list(map(_narrowed, rows.columns)), rows.schema.names))
        self._ends.append(len(self) + len(rows))

    def keep(self, names: Iterable[str]) -> None:
        kept = [name for name in names if name in self.schema.names]
        self.schema = pa.schema(map(self.schema.field, kept))
        self._pieces = [piece.select(kept) for piece in self._pieces]

    def column(self, name: str) -> pa.ChunkedArray:
        to = self.schema.field(name).type
        return pa.chunked_array([piece[name].cast(to) for piece in self._pieces], to)

    def between(self, start: int, stop: int) -> Iterator[pa.RecordBatch]:
        for at in range(bisect.bisect_right(self._ends, start) - 1, len(self._pieces)):
            if (first := self._ends[at]) >= stop:
                return
            yield self._pieces[at][max(start - first, 0) : stop - first]

    def forget_before(self, row: int) -> None:
        """Frees the pieces that end by this row. The others keep their rows' numbers."""
        done = bisect.bisect_right(self._ends, row) - 1
        del self._pieces[:done], self._ends[:done]

    def joined(self) -> pa.RecordBatch:
        """One batch of them all, held in their place. Each column's parts are freed as soon as they are copied."""
        if len(self._pieces) > 1 or self._pieces[0].schema != self.schema:
            parts = {name: [piece[name] for piece in self._pieces] for name in self.schema.names}
            self._pieces, columns = [], {}
            for field in self.schema:
                too_long = field.name == "attempt_id" and sum(ids.nbytes for ids in parts[field.name]) >= 2**31
                to = pa.large_string() if too_long else field.type
                columns[field.name] = pa.concat_arrays([part.cast(to) for part in parts.pop(field.name)])
                pa.default_memory_pool().release_unused()
            self.replace(pa.record_batch(columns))
        return self._pieces[0]

    def replace(self, rows: pa.RecordBatch) -> None:
        self.schema, self._pieces, self._ends = rows.schema, [rows], [0, len(rows)]


def _narrowed(values: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(values.type):
        return pa.DictionaryArray.from_arrays(_narrowed(values.indices), values.dictionary, safe=False)
    if values.type in (pa.int32(), pa.int64(), pa.float64()):
        for to in (pa.int8(), pa.int16(), pa.int32()):
            with suppress(pa.ArrowInvalid):
                values[-64:].cast(to)  # Arrow is slow to fail on a long column.
                return values.cast(to)
    return values


def packed(rows: pa.RecordBatch) -> pa.RecordBatch:
    """The rows, with text that repeats stored once."""
    return pa.record_batch({name: _packed(name, rows[name]) for name in rows.schema.names})


def _packed(name: str, values: pa.Array) -> pa.Array:
    if name == "skill_ids":
        offsets = np.append(0, pc.list_value_length(values).fill_null(0).to_numpy().cumsum()).astype(np.int32)
        return pa.ListArray.from_arrays(offsets, dictionary_of(values.flatten()), mask=values.is_null())
    return dictionary_of(values) if name in NAMES else values


def unpacked(name: str, parts: list[pa.Array], to: pa.DataType) -> pa.Array:
    if name == "skill_ids":  # A slice of lists keeps every row's values, and the cast would unpack them all.
        parts = [pa.concat_arrays([part]) for part in parts]
    return pa.chunked_array([part.cast(to) for part in parts], to).combine_chunks()


def with_skills_gathered(rows: pa.RecordBatch, later: Rows, firsts: Rows) -> pa.RecordBatch:
    """Gives each row in `firsts` the skills of the matching rows in `later` too: in the file's order, and once each."""
    skills = rows["skill_ids"]
    owners = np.arange(len(rows))
    owners[later] = firsts
    owners, flat = owners[pc.list_parent_indices(skills)], skills.flatten()
    _, kept = np.unique(owners * len(flat.dictionary) + flat.indices.to_numpy(), return_index=True)
    kept = kept[np.lexsort((kept, owners[kept]))]
    counts = np.bincount(owners[kept], minlength=len(rows))
    offsets = np.append(0, counts.cumsum()).astype(np.int32)
    gathered = pa.ListArray.from_arrays(offsets, flat.take(kept), mask=pa.array(counts == 0))
    return rows.set_column(rows.schema.get_field_index("skill_ids"), "skill_ids", gathered)
