"""A learner shard owns its learners' states, and knows every attempt that they have ever made."""

from typing import ClassVar

import numpy as np
import pyarrow as pa

from eloledger_actors.messages import Charter, Loan
from eloledger_actors.repeats import RepeatIndex
from eloledger_actors.runs import Saved
from eloledger_actors.shard import Shard
from eloledger_actors.states import States, resident_bytes
from eloledger_ledger.rows import stamps_of
from eloledger_model.answers import RULE_INPUTS, Sides, answers_of, names_in, state_keys
from eloledger_model.columns import columns_of
from eloledger_model.errors import DamagedLedgerError
from eloledger_model.keys import attempt_keys, keys_of
from eloledger_model.settings import Settings, rulebook
from eloledger_model.state import ITEM, LEARNER, SKILL, Array, Step
from eloledger_model.table import distinct
from eloledger_replay.advance import ATTEMPT, advance, kinds_of

_SIDES = {"learner": LEARNER, "skill": SKILL}
_RATING_AFTER = Step._fields.index("learner_rating_after")


class LearnerShard(Shard):
    COLUMNS: ClassVar = [
        *RULE_INPUTS,
        *("recorded_at", "kind", "state", "attempt_id"),
        *("item_difficulty_before", "item_error_before", "learner_rating_after"),
    ]

    def __init__(self, charter: Charter) -> None:
        super().__init__(charter)
        self._shown: dict[int, Array] = {}

    def screen(self, turn: int, attempts: Array, keys: dict[str, Array]) -> Loan:
        """Lends, and names the rows that may be repeated. `attempts` are the first halves of the attempts' keys."""
        self._shown[turn] = attempts
        return Loan(self.lend(keys).states, self._index.suspects(attempts))

    def settle(self, turn: int, stamps: Array | None) -> None:
        """Takes the stamp of each attempt that it screened, or 0 for one that was not written."""
        attempts = self._shown.pop(turn)
        if stamps is not None:
            self._index.add(attempts, stamps)

    def _load(self, parts: dict[str, list[Saved]]) -> None:
        limits, most_resident = self.charter.limits, None
        if limits.memory_budget_bytes is not None:
            # A third of the budget is room to copy into, when a table grows or is thinned out.
            share_bytes = limits.memory_budget_bytes * 2 // 3 // self.charter.name.among
            most_resident = share_bytes // sum(map(resident_bytes, _SIDES.values()))
        for side, state in _SIDES.items():
            self._states[side] = States(self._cache, state, most_resident, parts.get(side, []))
        self._index = RepeatIndex(self._cache, limits.index_rows, parts.get("index", []), self.charter.name.among)

    def _save(self) -> dict[str, list[Saved]]:
        self._index.save()
        return super()._save() | {"index": self._index.runs.saved}

    def _catch_up(self, rows: pa.RecordBatch, versions: list[Settings]) -> None:
        """Rates the shard's own rows again, each against its item as the row says that it was."""
        learners = keys_of(rows["learner_id"])
        mine = self.charter.name.owns(learners) & rows["learner_id"].is_valid().to_numpy(zero_copy_only=False)
        if not mine.any():
            return
        if not mine.all():
            rows, learners = rows.filter(mine), learners.take(np.flatnonzero(mine))
        names = names_in(columns := columns_of(rows), distinct(learners))
        (learner_keys, learner_slots), (skill_keys, skill_slots), _ = state_keys(columns, names, versions[0].rating_per)
        items = np.zeros(len(rows), ITEM)
        for name in ("difficulty", "error"):
            items[name] = rows[f"item_{name}_before"].to_numpy(zero_copy_only=False)
        states = Sides(self._states["learner"].get(learner_keys), self._states["skill"].get(skill_keys), items)
        answers = answers_of(columns, Sides(learner_slots, skill_slots, np.arange(len(rows), dtype=np.int32)), names)
        kinds = kinds_of(rows)
        ratings = advance(rulebook(versions), rows, kinds, answers, states)[_RATING_AFTER]
        if not np.array_equal(ratings, rows["learner_rating_after"].to_numpy(zero_copy_only=False), equal_nan=True):
            raise DamagedLedgerError("A stored rating does not follow from its row. `eloledger replay` names it.")
        self.take_back("learner", learner_keys, states.learner)
        self.take_back("skill", skill_keys, states.skill)
        attempts = np.flatnonzero(kinds == ATTEMPT)
        self._index.add(attempt_keys(learners, rows["attempt_id"])["hash"][attempts], stamps_of(rows)[attempts])
