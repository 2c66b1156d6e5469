"""Follows every learner's and every item's values through a table, working out what a learner has a rating for."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from eloledger.exchange.arithmetic import ITEM, LEARNER, Side, filled, numbers
from eloledger.exchange.chains import FIRST, GAP, LOOSE_END, LOST, UNBOUNDED, Chains, Updates, trace
from eloledger.files.histories import CLOCKS, is_exported
from eloledger_model.answers import first_skills
from eloledger_model.arrays import BYTE
from eloledger_model.coding import distinct_ids
from eloledger_model.errors import InputError
from eloledger_model.settings import Settings
from eloledger_model.state import ORIGIN, Array
from eloledger_model.table import Table

_SCOPE_COLUMNS = {"learner": "learner_id", "skill": "skill_ids", "domain": "scale"}


class Tracing:
    def __init__(
        self, rows: pa.Table, versions: Sequence[Settings], rating_per: str | None, grid: float, slack: float
    ) -> None:
        """Rows name their rule in `rule_version`. `grid` and `slack` are as for `trace`."""
        self._rows, self._versions, self._grid, self._slack = rows, versions, grid, slack
        clocks = {
            name: time.cast(pa.int64()).fill_null(0).to_numpy() for name in CLOCKS if (time := filled(rows, name))
        }
        clocks["row"] = np.arange(len(rows))
        self._clocks = [clocks[name] for name in ("recorded_at", "row", "timestamp") if name in clocks]
        self.updates, self.chains = dict[Side, Updates](), dict[Side, Chains]()
        learners, items = _codes(rows["learner_id"]), _codes(rows["item_id"])
        self.learners, self.items = (int(codes.max(initial=-1)) + 1 for codes in (learners, items))
        self.updates[ITEM], self.chains[ITEM] = self._trace(ITEM, items)
        fewest = math.inf
        for name, scopes in self._scopes(rating_per).items():
            owners = learners if scopes is None else _pairs(learners, _codes(scopes))
            updates, chains = self._trace(LEARNER, owners)
            # Scopes that are too fine hide every break, but then the histories do not share one start.
            _, sharing = np.unique(updates.before[chains.rows(FIRST)], return_counts=True)
            if (faults := len(chains.rows(GAP | LOST)) + int(sharing.sum() - sharing.max(initial=0))) < fewest:
                fewest, self.rating_per, self.updates[LEARNER], self.chains[LEARNER] = faults, name, updates, chains
            if not fewest:
                break

    def check_starts(self, tolerance: float) -> bool:
        """A learner who starts away from the rule's start has had attempts before, while an item may start anywhere.

        Returns whether that is true of most learners, in which case the table is an excerpt and it is no fault.
        """
        learners, chains, firsts = self.updates[LEARNER], self.chains[LEARNER], self.chains[LEARNER].rows(FIRST)
        starts = np.array([*(settings.constants["start_rating"] for settings in self._versions), np.nan])
        start = starts[np.nan_to_num(numbers(self._rows, "rule_version")[firsts], nan=-1).astype(np.int64)]
        late = firsts[(abs(learners.before[firsts] - start) > tolerance) & ~self.adjusted(LEARNER)[firsts]]
        excerpt = len(late) > len(firsts) / 2 and not is_exported(self._rows)
        if not excerpt:
            chains.marks[late] |= GAP
        chains.most[np.isin(learners.owner, learners.owner[late])] = UNBOUNDED
        if excerpt or len(chains.rows(GAP)):  # What is missing may have been an item's first attempt.
            items, firsts = self.updates[ITEM], self.chains[ITEM].rows(FIRST)
            moved = firsts[items.before[firsts] != self._start(ITEM)]
            self.chains[ITEM].most[np.isin(items.owner, items.owner[moved])] = UNBOUNDED
        return excerpt

    def adjusted(self, side: Side) -> Array:
        return np.asarray(~np.isnan(numbers(self._rows, f"{side.name}_adjusted_from")))

    def gaps(self, side: Side, wrong: Mapping[Side, Array]) -> Array:
        """The rows after a gap. A value that was changed later breaks its chain too, but is one fault, and `wrong`."""
        chains, owners = self.chains[side], self.updates[side].owner
        gaps, ends = chains.rows(GAP), chains.rows(LOOSE_END)
        wrong_start = wrong[LEARNER] | wrong[ITEM]  # A value before bears on both values after.
        ends, gaps = ends[wrong[side][ends]], gaps[~wrong_start[gaps]]
        if not chains.ordered:  # Any piece may have been taken for the first.
            ends = np.append(ends, np.flatnonzero(wrong_start & (chains.marks & FIRST > 0)))
        gaps = gaps[np.argsort(owners[gaps], kind="stable")]
        explained = np.bincount(owners[ends], minlength=owners.max(initial=0) + 1)
        earlier_gaps = np.arange(len(gaps)) - np.searchsorted(owners[gaps], owners[gaps])
        return np.asarray(gaps[earlier_gaps >= explained[owners[gaps]]])

    def _scopes(self, rating_per: str | None) -> dict[str, pa.ChunkedArray | None]:
        """What a learner may have a rating for, coarsest first."""
        rows, skills = self._rows, filled(self._rows, "skill_ids")
        firsts = skills and pa.chunked_array(map(first_skills, skills.chunks), pa.string())
        choices = {"learner": None, "domain": filled(rows, "scale"), "skill": firsts}
        if rating_per:
            if _SCOPE_COLUMNS[rating_per] not in rows.schema.names:
                raise InputError(f"A rating per {rating_per} needs the column {_SCOPE_COLUMNS[rating_per]}.")
            return {rating_per: choices[rating_per]}
        if is_exported(rows):
            scopes = filled(rows, "rating_scope")
            return {next((name for name, values in choices.items() if values == scopes), "rating_scope"): scopes}
        return {name: scopes for name, scopes in choices.items() if scopes or name == "learner"}

    def _start(self, side: Side) -> float:
        name = "start_rating" if side == LEARNER else "start_difficulty"
        return self._versions[0].constants[name] if self._versions else ORIGIN

    def _trace(self, side: Side, owners: Array) -> tuple[Updates, Chains]:
        adjusted, before = self.adjusted(side), numbers(self._rows, side.before)
        if adjusted.any():
            before = np.where(adjusted, numbers(self._rows, f"{side.name}_adjusted_from"), before)
        updates = Updates(owners, before, numbers(self._rows, side.after))
        chains = trace(updates, self._clocks, self._start(side), self._grid, self._slack)
        uncounted = np.isin(owners, owners[adjusted])  # An adjustment may stand for any number of attempts.
        chains.fewest[uncounted], chains.most[uncounted] = 0, UNBOUNDED
        return updates, chains


def _codes(text: pa.ChunkedArray) -> Array:
    """A small number for each distinct value, null included."""
    numbered = Table(BYTE)
    return np.concatenate([np.zeros(0, np.int64), *(numbered.place_rows(distinct_ids(it)) for it in text.chunks)])


def _pairs(first: Array, second: Array) -> Array:
    """A small number for each distinct pair of codes."""
    return np.asarray(pa.array(first << 32 | second).dictionary_encode().indices, np.int64)
