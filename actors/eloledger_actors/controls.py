"""Changes to a ledger that are not attempts. Each drains the traffic first, so it has one place in the order."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from eloledger_actors.alarms import ALARMS, Alarms
from eloledger_actors.gates import Gates
from eloledger_actors.holdings import Holdings
from eloledger_actors.hosts import Runtime, ShardLostError
from eloledger_actors.inventory import Inventory
from eloledger_actors.journal import Journal
from eloledger_actors.pulse import Pulse
from eloledger_actors.roster import to_hex
from eloledger_actors.supervisor import Supervisor
from eloledger_actors.turns import Turns
from eloledger_ledger.cut import Cut
from eloledger_ledger.erasure import Receipt
from eloledger_ledger.manifest import Manifest
from eloledger_ledger.rows import BATCH_ROWS, conform, repeated, with_columns
from eloledger_ledger.schema import CATALOG
from eloledger_model.arrays import BYTE
from eloledger_model.coding import distinct_ids
from eloledger_model.errors import InputError
from eloledger_model.keys import keys_of
from eloledger_model.rating import start_items
from eloledger_model.settings import Settings, rulebook
from eloledger_model.state import Array
from eloledger_model.table import MISSING, Table
from eloledger_model.trial import Trial
from eloledger_replay.voiding import adjustments_without, item_columns


@dataclass(frozen=True)
class Voided:
    item_id: str
    answers: int
    """How many had been given to it."""
    learners_adjusted: int
    items_adjusted: int


def item_adjustments(item_ids: pa.Array, states: Array) -> pa.RecordBatch:
    kinds = repeated("item_adjustment", pa.string(), len(states))
    return pa.record_batch({"kind": kinds, "item_id": item_ids, **item_columns(states)})


@dataclass
class Controls:
    _runtime: Runtime
    _supervisor: Supervisor
    _journal: Journal
    _inventory: Inventory
    _holdings: Holdings
    _turns: Turns
    _gates: Gates
    _pulse: Pulse
    _alarms: Alarms
    _drop_caches: Callable[[], None]

    @asynccontextmanager
    async def drained(self) -> AsyncIterator[None]:
        await self._turns.resume()
        async with self._gates.closed():
            self._journal.writer.check()
            yield

    async def register(self, items: pa.RecordBatch) -> int:
        """Returns how many items were new or changed."""
        async with self.drained():
            return await self._register(items)

    async def change_rule(self, rule: str | None, constants: dict[str, float], rating_per: str | None) -> Settings:
        """Under the same rule, the constants that are not named stay as they are."""
        async with self.drained():
            current = self._journal.writer.manifest.versions[-1]
            if rating_per not in (None, current.rating_per):
                raise InputError(f"This ledger has a rating per {current.rating_per}, and that cannot change.")
            if self._journal.writer.manifest.trial and rule not in (None, current.rule):
                raise InputError("The staircase trial needs the steady rule. End the trial first.")
            kept = current.constants if rule in (None, current.rule) else {}
            settings = replace(current, rule=rule or current.rule, constants={**kept, **constants})
            if settings != current:
                await self._append("settings", settings=asdict(settings))
            return settings

    async def set_trial(self, trial: Trial) -> None:
        """A share of 0 ends the trial."""
        async with self.drained():
            manifest = self._journal.writer.manifest
            if trial.share and (manifest.versions[-1].rule, manifest.versions[-1].rating_per) != ("steady", "learner"):
                raise InputError("A staircase trial needs the steady rule, with one rating per learner.")
            if trial.share and not len(self._inventory.staircase.slots):
                raise InputError("A staircase needs items that were registered with a level or a difficulty.")
            if manifest.trial != (trial if trial.share else None):
                await self._append("trial", **asdict(trial))

    async def set_untimed(self, learner_ids: pa.Array, untimed: bool) -> None:
        roster, learners = self._turns.roster, keys_of(learner_ids.unique())
        async with self.drained():
            changed = learners[(roster.untimed.of(learners) != untimed) & ~roster.erased.of(learners)]
            if len(changed):
                await self._append("untimed", learners=to_hex(changed), untimed=untimed)
                roster.untimed.set(changed, untimed)

    async def seal(self) -> str:
        """Returns the head, which then covers every acknowledged attempt."""
        async with self.drained():
            await self._journal.seal()
            return self._journal.writer.manifest.head

    async def erase(self, learner_id: str) -> Receipt:
        """Repeating it finishes what a failure left undone, and gives the same receipt."""
        writer, learner = self._journal.writer, keys_of(pa.array([learner_id]))
        [key] = to_hex(learner)
        await self._alarms.set(learner_id, None)
        async with self.drained():
            await self._journal.seal()
            if key not in writer.manifest.erased:
                await self._journal.write(writer.erase, learner_id, key)
                self._turns.roster.erased.set(learner, True)
                self._turns.roster.untimed.set(learner, False)
                self._supervisor.end_all("a learner was erased")  # Their successors start from the ledger alone.
                self._holdings.hand_back()  # With every owner away, this forgets them.
            await self._journal.write(writer.sweep)
            await self._journal.write(self._drop_caches)
            # Only the newest file of alarms counts, and a failure may have left an older one that names the learner.
            await self._journal.write(lambda: writer.store.delete(writer.store.names(ALARMS)[:-1]))
        return Receipt.of(writer.manifest.events("erase")[writer.manifest.erased.index(key)], writer.manifest)

    async def void(self, item_id: str) -> Voided:
        """Repeating it finishes what a failure left undone, and after that changes nothing."""
        writer, roster, ids = self._journal.writer, self._turns.roster, pa.array([item_id])
        async with self.drained():
            items, key = self._inventory.bank.items, keys_of(ids)
            if items.find(key)[0] == MISSING:
                raise InputError(f"There is no item {item_id!r}.")
            await self._register(pa.record_batch({"item_id": ids, "retired": [True]}))
            if not roster.voided.of(key)[0]:
                await self._append("void", item=item_id)
                roster.voided.set(key, True)
            if item_id not in _outcomes(writer.manifest):
                counts = await self._undo([entry.body["item"] for entry in writer.manifest.events("void")])
                await self._append(
                    "voided", outcome=asdict(Voided(item_id, int(items.get(key)["attempts"][0]), *counts))
                )
            return _outcomes(writer.manifest)[item_id]

    async def adjust(self, rows: pa.RecordBatch) -> None:
        """Commits adjustments, inside `drained`. Each `BATCH_ROWS` of them count whole or not at all."""
        for start in range(0, len(rows), BATCH_ROWS):
            batch = rows.slice(start, BATCH_ROWS)
            while True:
                await self._pulse.until(lambda: self._supervisor.settled(self._supervisor.posts))
                try:
                    await self._turns.adjust(batch)
                except ShardLostError:
                    continue
                break

    async def _undo(self, item_ids: list[str]) -> tuple[int, int]:
        """Returns how many learners and items were adjusted."""
        journal, learners, items = self._journal, Table(BYTE), 0
        adjustments = await journal.write(lambda: adjustments_without(Cut.take(journal.writer.store), item_ids))
        while rows := await self._runtime.offload(next, adjustments, None):
            await journal.keep_up()
            await self.adjust(rows)
            if "item_id" in rows.schema.names:
                items += len(rows)
            else:
                learners.place(distinct_ids(rows["learner_id"]).keys)
        await journal.seal()
        return len(learners), items

    async def _register(self, items: pa.RecordBatch) -> int:
        inventory, items = self._inventory, conform(items, CATALOG)
        retired = pc.if_else(self._turns.roster.voided.of(keys_of(items["item_id"])), True, items["retired"])
        changed = inventory.catalog.changes(with_columns(items, {"retired": retired}))
        if len(changed):
            # The starts go first: if the rest fails, repeating the call finds the items still unregistered.
            keys, states = await self._start(changed)
            await self._journal.write(self._journal.writer.register, changed, self._journal.last_stamp)
            inventory.register(changed)
            inventory.bank.update(keys, states)
        return len(changed)

    async def _start(self, items: pa.RecordBatch) -> tuple[Array, Array]:
        """Puts the items that nobody has answered at their starts. Returns every item's key and state."""
        settings, bank = self._journal.writer.manifest.versions[-1], self._inventory.bank
        keys = keys_of(items["item_id"])
        states, starts = bank.items.get(keys), self._inventory.catalog.starts(items, settings, bank.items)
        start_items(rulebook([settings]), 0, starts)
        moved = np.flatnonzero((states["attempts"] == 0) & (starts != states))
        await self.adjust(item_adjustments(items["item_id"].take(moved), starts[moved]))
        states[moved] = starts[moved]
        return keys, states

    async def _append(self, kind: str, **details: Any) -> None:
        after = self._journal.last_stamp
        await self._journal.write(lambda: self._journal.writer.append(kind, after=after, **details))


def _outcomes(manifest: Manifest) -> dict[str, Voided]:
    """The voids that were finished."""
    return {entry.body["outcome"]["item_id"]: Voided(**entry.body["outcome"]) for entry in manifest.events("voided")}
