"""Rebuilds every state from the rows' inputs alone, in memory that depends on the learners and items, not the rows."""

from collections.abc import Generator, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eloledger_ledger.ahead import map_ahead
from eloledger_ledger.rows import conform, one_batch, repeated, whole_rows
from eloledger_ledger.schema import ROW
from eloledger_model.answers import RULE_INPUTS, Sides, first_skills
from eloledger_model.coding import coded, uncoded
from eloledger_model.columns import batch_of, columns_of
from eloledger_model.digest import Totals, totals_of
from eloledger_model.errors import DamagedLedgerError
from eloledger_model.ratings import Ratings
from eloledger_model.settings import Settings
from eloledger_model.state import Array, Step
from eloledger_model.table import first_rows
from eloledger_replay.advance import ERASED, advance, kinds_of

COLUMNS = (*RULE_INPUTS, *Step._fields, "recorded_at", "kind", "state")
DICTIONARIES = ("learner_id", "item_id", "kind", "scale", "selection", "skill_ids.list.element")

_SCOPES = {"learner": [], "domain": ["scale"], "skill": ["skill_ids"]}


class Prepared(NamedTuple):
    """Some rows, as `advance` takes them."""

    rows: pa.RecordBatch
    kinds: Array
    answers: Array


class Rebuild:
    def __init__(self, versions: Sequence[Settings], *, keep_names: bool = False) -> None:
        """`keep_names` makes `names` and `table` possible, at the cost of holding every id."""
        self.ratings = Ratings(versions)
        self.trusted = 0
        """How many rows set a state, and were taken as given."""
        self.erased = 0
        self._names: dict[str, list[pa.RecordBatch]] | None = None
        if keep_names:
            self._names = {side: [] for side in Sides._fields}

    def advance(self, rows: pa.RecordBatch) -> Array:
        """Returns a row for each field of `Step`."""
        return self._move(self._prepare(rows))

    def advance_each(self, batches: Iterable[pa.RecordBatch]) -> Generator[tuple[Prepared, Array]]:
        """Each batch, with what `advance` returns. The rule has a thread to itself."""
        return map_ahead(lambda prepared: (prepared, self._move(prepared)), map(self._prepare, batches))

    def _prepare(self, rows: pa.RecordBatch) -> Prepared:
        known = Sides(*map(len, self.ratings.tables))
        answers, kinds = self.ratings.answers(rows), kinds_of(rows)
        versions = rows["rule_version"].drop_null().to_numpy().astype(np.int32, copy=False)
        if versions.view(np.uint32).max(initial=0) >= len(self.ratings.rulebook):
            raise DamagedLedgerError("A row names a rule version that the chain does not have.")
        if self._names is not None:
            for side, names in self._names.items():
                slots = answers[f"{side}_slot"] - getattr(known, side)
                new = np.flatnonzero(slots >= 0)
                if len(new):
                    names.append(_compact(rows.select(self._naming(side).names).take(new[first_rows(slots[new])])))
        if trusted := int(np.count_nonzero(kinds)):
            self.trusted += trusted
            self.erased += int(np.count_nonzero(kinds == ERASED))
        return Prepared(rows, kinds, answers)

    def _move(self, prepared: Prepared) -> Array:
        return advance(self.ratings.rulebook, *prepared, self.ratings.states)

    def totals(self) -> Totals:
        return totals_of(self.ratings.tables, self.ratings.rating_per)

    def names(self, side: str) -> list[pa.RecordBatch]:
        """By slot: the columns by which a row names each state. They may be coded."""
        assert self._names is not None
        return self._names[side]

    def table(self) -> pa.Table:
        """Every learner's rating and every item's difficulty."""
        parts = []
        for side, value in (("learner", "rating"), ("item", "difficulty")):
            names = conform(one_batch(whole_rows(self.names(side), self._naming(side))))
            states = getattr(self.ratings.tables, side).states
            columns = {"kind": repeated(side, pa.string(), len(names)), "id": names[f"{side}_id"]}
            columns["scope"] = pc.coalesce(names["scale"], first_skills(names["skill_ids"]))
            columns |= {"rating": states[value], "standard_error": states["error"], "attempts": states["attempts"]}
            parts.append(pa.table(columns).filter(states["error"] != 0))
        return pa.concat_tables(parts)

    def _naming(self, side: str) -> pa.Schema:
        scope = _SCOPES["skill" if side == "skill" else self.ratings.rating_per]
        return pa.schema(map(ROW.field, ["item_id"] if side == "item" else ["learner_id", *scope]))


def _compact(names: pa.RecordBatch) -> pa.RecordBatch:
    """Each name once, and none that belongs to the other rows of their batch."""
    columns = columns_of(names)
    return batch_of({name: uncoded(it) if it.null_count else coded(it, wide=True) for name, it in columns.items()})
