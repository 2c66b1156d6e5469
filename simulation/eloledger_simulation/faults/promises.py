"""Remembers all that callers were ever told, and holds the ledger to it."""

from collections import Counter
from typing import Any, NamedTuple

import pyarrow as pa

from eloledger_actors.verdicts import RESULT
from eloledger_ledger.cut import Cut
from eloledger_ledger.rows import step_columns
from eloledger_model.digest import Totals
from eloledger_replay.rebuild import Rebuild

type Row = dict[str, Any]
type Identity = tuple[str, str]

_COLUMNS = RESULT.names[:-2]


class BrokenPromiseError(Exception):
    pass


class Reading(NamedTuple):
    learner_id: str
    attempts: int
    rating: float


def require(condition: object, promise: str) -> None:
    if not condition:
        raise BrokenPromiseError(promise)


class Witness:
    def __init__(self) -> None:
        self.acknowledged: dict[Identity, Row] = {}
        self.order: list[Identity] = []
        """The attempts of the one caller whose order matters."""
        self.readings: list[Reading] = []
        self.erasing: set[str] = set()
        self.erased: set[str] = set()
        self.voiding: set[str] = set()
        self.registered: set[str] = set()
        self._applied: set[Identity] = set()

    def acknowledged_of(self, learner_id: str) -> int:
        return sum(learner == learner_id for learner, _ in self.acknowledged)

    def saw_results(self, results: pa.RecordBatch, erased_before: set[str]) -> None:
        for row in results.to_pylist():
            status, reason, identity = row.pop("status"), row.pop("reason"), (row["learner_id"], row["attempt_id"])
            if status == "rejected":
                erased = "erased" in reason and identity[0] in self.erasing
                voided = "voided" in reason and row["item_id"] in self.voiding and identity not in self.acknowledged
                require(erased or voided, f"{identity} was rejected: {reason}")
                continue
            require(identity[0] not in erased_before, f"{identity} was taken after its learner was erased")
            require(status != "applied" or identity not in self._applied, f"{identity} was applied twice")
            require(self.acknowledged.setdefault(identity, row) == row, f"{identity} got two different results")
            if status == "applied":
                self._applied.add(identity)

    def saw_learner(self, reading: Reading, acknowledged_before: int) -> None:
        if reading.learner_id not in self.erasing:
            require(reading.attempts >= acknowledged_before, f"{reading} misses acknowledged attempts")
            self.readings.append(reading)

    def check_cut(self, cut: Cut, acknowledged: dict[Identity, Row]) -> tuple[list[Row], Totals]:
        """The cut replays, holds no attempt twice, and holds these as they were acknowledged."""
        rebuild = Rebuild(cut.manifest.versions)
        stored: list[Row] = []
        for rows in cut.batches():
            steps = pa.record_batch(step_columns(rebuild.advance(rows), all_nullable=True))
            require(steps.columns == rows.select(steps.schema.names).columns, "replay gives other numbers")
            stored += [row for row in rows.select(_COLUMNS).to_pylist() if row["learner_id"] is not None]
        attempts = [row for row in stored if row["attempt_id"] is not None]
        by_identity = {(row["learner_id"], row["attempt_id"]): row for row in attempts}
        require(len(by_identity) == len(attempts), "an attempt is in the ledger twice")
        for identity, row in acknowledged.items():
            require(identity[0] in self.erasing or by_identity.get(identity) == row, f"{identity} was lost or changed")
        return stored, rebuild.totals()

    def check_end(self, cut: Cut, live: Totals) -> None:
        stored, replayed = self.check_cut(cut, self.acknowledged)
        require(live == replayed, f"the shards hold {live}, and the ledger {replayed}")
        require(not cut.unsealed, "closing left rows unsealed")
        wanted = [it for it in dict.fromkeys(self.order) if it in self.acknowledged and it[0] not in self.erasing]
        identities = [(row["learner_id"], row["attempt_id"]) for row in stored]
        require([it for it in identities if it in wanted] == wanted, "one caller's attempts are out of order")
        counts: Counter[str] = Counter()
        history = set()
        for row in stored:
            counts[row["learner_id"]] += row["attempt_id"] is not None
            history.add(Reading(row["learner_id"], counts[row["learner_id"]], row["learner_rating_after"]))
        for reading in self.readings:
            durable = reading in history or not reading.attempts or reading.learner_id in self.erasing
            require(durable, f"{reading} was shown, but is not in the ledger")
        require(not self.erased & set(counts), "an erased learner is still in the ledger")
        catalog = cut.manifest.catalog(cut.store)["item_id"].to_pylist()
        require(self.registered <= set(catalog), "a registered item was lost")
