"""Rebuilds every state from the rows' inputs alone, in memory that depends on the learners and items, not the rows."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import pyarrow as pa

from eloledger_ledger.rows import repeated
from eloledger_model.answers import RULE_INPUTS, Sides, first_skills
from eloledger_model.digest import Totals, totals_of
from eloledger_model.errors import DamagedLedgerError
from eloledger_model.ratings import Ratings
from eloledger_model.settings import Settings
from eloledger_model.state import Array, Step
from eloledger_model.table import first_rows
from eloledger_replay.advance import ERASED, advance, kinds_of

T = TypeVar("T")
U = TypeVar("U")

COLUMNS = (*RULE_INPUTS, *Step._fields, "recorded_at", "kind", "state")
DICTIONARIES = ("learner_id", "item_id", "kind", "scale", "selection")


class Rebuild:
    def __init__(self, versions: Sequence[Settings], *, keep_names: bool = False) -> None:
        """`keep_names` makes `table` possible, at the cost of holding every id."""
        self.ratings = Ratings(versions)
        self.trusted = 0
        """How many rows set a state, and were taken as given."""
        self.erased = 0
        self._names: dict[str, list[pa.RecordBatch]] | None = {"learner": [], "item": []} if keep_names else None

    def advance(self, rows: pa.RecordBatch) -> Array:
        """Returns a row for each field of `Step`."""
        tables = self.ratings.tables
        known = Sides(*map(len, tables))
        answers, kinds = self.ratings.answers(rows), kinds_of(rows)
        versions = answers["rule_version"]
        if versions.min() < 0 or versions.max() >= len(self.ratings.rulebook):
            raise DamagedLedgerError("A row names a rule version that the chain does not have.")
        if self._names is not None:
            for side, names in self._names.items():
                slots = answers[f"{side}_slot"] - getattr(known, side)
                new = np.flatnonzero(slots >= 0)
                names.append(self._names_in(side, rows.take(new[first_rows(slots[new])])))
        if trusted := int(np.count_nonzero(kinds)):
            self.trusted += trusted
            self.erased += int(np.count_nonzero(kinds == ERASED))
        return self._move(rows, kinds, answers, Sides(*(table.states for table in tables)))

    def _move(self, rows: pa.RecordBatch, kinds: Array, answers: Array, states: Sides[Array]) -> Array:
        return advance(self.ratings.rulebook, rows, kinds, answers, states)

    def totals(self) -> Totals:
        return totals_of(self.ratings.tables, self.ratings.rating_per)

    def table(self) -> pa.Table:
        """Every learner's rating and every item's difficulty."""
        assert self._names is not None
        parts = []
        for side, value in (("learner", "rating"), ("item", "difficulty")):
            names, states = pa.Table.from_batches(self._names[side], _NAMES), getattr(self.ratings.tables, side).states
            columns = {"kind": repeated(side, pa.string(), len(names)), "id": names["id"], "scope": names["scope"]}
            columns |= {"rating": states[value], "standard_error": states["error"], "attempts": states["attempts"]}
            parts.append(pa.table(columns).filter(states["error"] != 0))
        return pa.concat_tables(parts)

    def _names_in(self, side: str, rows: pa.RecordBatch) -> pa.RecordBatch:
        scopes = pa.nulls(len(rows), pa.string())
        if side == "learner" and self.ratings.rating_per != "learner":
            scopes = rows["scale"] if self.ratings.rating_per == "domain" else first_skills(rows["skill_ids"])
        return pa.record_batch([rows[f"{side}_id"].cast(pa.string()), scopes.cast(pa.string())], schema=_NAMES)


_NAMES = pa.schema({"id": pa.string(), "scope": pa.string()})


def read_ahead(read: Callable[[T], U], sources: Iterable[T], depth: int = 2) -> Iterator[U]:
    """`map`, with a few results being made on other threads while the caller works on one."""
    with ThreadPoolExecutor(depth) as pool:
        coming: deque[Future[U]] = deque()
        for source in sources:
            coming.append(pool.submit(read, source))
            if len(coming) > depth:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()
