"""One turn: borrow the states, drop the repeats, commit, and settle. There is no two-phase commit.

Until it is stamped, a turn can be abandoned without a trace. From then on it is never cancelled, only made again,
and a commit is a pure function of its message. So it does not matter whether a commit that went unanswered reached
its log: at worst two logs hold the same frame, and readers take one.
"""

import asyncio
import itertools
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from eloledger_actors.committing import completed, make_commit
from eloledger_actors.hosts import Runtime, ShardLostError
from eloledger_actors.inventory import Inventory
from eloledger_actors.item_shard import newcomers
from eloledger_actors.journal import Journal, Log
from eloledger_actors.loans import Loans
from eloledger_actors.messages import Commit, Committed, Packed, owned
from eloledger_actors.pulse import Pulse
from eloledger_actors.roster import Roster
from eloledger_actors.supervisor import Supervisor
from eloledger_actors.topology import ShardName, Topology
from eloledger_actors.verdicts import Verdicts
from eloledger_model.answers import Sides, state_keys
from eloledger_model.keys import attempt_keys
from eloledger_model.settings import rulebook
from eloledger_model.state import Array
from eloledger_model.table import distinct


@dataclass
class _Stamped:
    commit: Commit
    committer: ShardName | None
    loans: Loans
    attempt_stamps: Array | None
    """For each attempt that the learner shards were shown: its stamp, or 0. None for a turn of adjustments."""


class Turns:
    """The caller of `rate` and `adjust` holds the gates. Both raise `ShardLostError` if they are to be tried again."""

    def __init__(
        self,
        runtime: Runtime,
        topology: Topology,
        supervisor: Supervisor,
        journal: Journal,
        inventory: Inventory,
        pulse: Pulse,
        on_commit: Callable[[int], None],
    ) -> None:
        self.roster = Roster(journal.writer.manifest)
        self._topology, self._supervisor, self._journal = topology, supervisor, journal
        self._inventory, self._pulse, self._on_commit = inventory, pulse, on_commit
        self._versions = journal.writer.manifest.versions
        self._rulebook = 0, rulebook(self._versions[:1])
        self._runtime = runtime
        self._numbers = itertools.count()
        self._in_doubt: list[_Stamped] = []
        self._resuming = asyncio.Lock()

    async def rate(
        self, given: pa.RecordBatch, learners: Array, items: Array, committer: ShardName | None
    ) -> pa.RecordBatch:
        """Returns a result for each attempt. Only an independent turn names a `committer`."""
        rows = self.roster.fill(self._inventory.catalog.fill(given, items), learners)
        attempts = attempt_keys(learners, rows["attempt_id"])
        loans, keys, slots = self._prepare(state_keys(rows, self._versions[0].rating_per, learners, items))
        try:
            borrowed = await loans.borrow(learners, attempts)
            stored = await self._journal.rows_at(borrowed.suspects) if len(borrowed.suspects) else None
            verdicts = Verdicts(attempts, stored, self.roster.erased.of(learners), self.roster.voided.of(items))
        except BaseException:
            loans.give_back()
            raise
        new = verdicts.new
        if not len(new):
            loans.give_back()
            self._journal.writer.check()
            return verdicts.results(given, None)
        if not verdicts.all_new:
            rows, slots = rows.take(new), Sides(*(side[new] for side in slots))
        commit = self._stamp(rows, slots, borrowed.states, keys.item)
        stamps = np.zeros(len(given), np.int64)
        stamps[new] = np.arange(commit.stamp, commit.stamp + len(new))
        return verdicts.results(given, await self._commit(_Stamped(commit, committer, loans, stamps)))

    async def adjust(self, rows: pa.RecordBatch, keys: Sides[Array]) -> None:
        """Commits rows that set states."""
        loans, keys, slots = self._prepare(keys)
        try:
            borrowed = await loans.borrow(keys.learner, None)
        except BaseException:
            loans.give_back()
            raise
        commit = self._stamp(rows, slots, borrowed.states, keys.item)
        await self._commit(_Stamped(commit, None, loans, None))

    async def resume(self) -> None:
        """Finishes the turns that a failing disk left in doubt. No other turn starts until they are done."""
        if self._in_doubt:
            async with self._resuming:
                while self._in_doubt:
                    self._journal.writer.check()
                    await self._finish(self._in_doubt[0])
                    del self._in_doubt[0]
                self._pulse.set_trouble(None)

    def _prepare(self, row_keys: Sides[Array]) -> tuple[Loans, Sides[Array], Sides[Array]]:
        if ended := self._journal.writer.ended:  # Its last entry may stand, and have changed how rows are rated.
            raise ended
        learner, item = distinct(row_keys.learner), distinct(row_keys.item)
        skill = learner if row_keys.skill is row_keys.learner else distinct(row_keys.skill)
        keys, slots = (Sides(*sides) for sides in zip(learner, skill, item, strict=True))
        return Loans(self._supervisor, self._topology, next(self._numbers), keys), keys, slots

    def _stamp(self, rows: pa.RecordBatch, slots: Sides[Array], states: Sides[Array], item_keys: Array) -> Commit:
        version = len(self._versions) - 1
        if self._rulebook[0] != version:
            self._rulebook = version, rulebook(self._versions[-1:])
        stamp = self._journal.stamp(len(rows))
        return Commit(Packed(rows), slots, states, item_keys, self._rulebook[1], version, stamp)

    async def _commit(self, turn: _Stamped) -> pa.RecordBatch:
        try:
            return await self._finish(turn)
        except Exception as error:
            self._in_doubt.append(turn)
            self._pulse.set_trouble(error)
            raise

    async def _finish(self, turn: _Stamped) -> pa.RecordBatch:
        commit = turn.commit
        shard, log, done = await self._make(commit, turn.committer)
        # Nothing below waits, so every reader sees the whole turn or none of it.
        rows, states, arrivals = done.rows or completed(commit, owned(done.steps)), done.states, None
        self._journal.committed(shard, log, commit.stamp, rows)
        if turn.attempt_stamps is not None and not commit.states.item["attempts"].all():
            arrivals = newcomers(rows, commit.slots.item, commit.states.item)
            self._inventory.meet(arrivals[0])
        turn.loans.settle(states, turn.attempt_stamps, arrivals)
        self._inventory.update(commit.item_keys, states.item)
        self._on_commit(len(rows))
        self._pulse.beat()
        return rows

    async def _make(self, commit: Commit, committer: ShardName | None) -> tuple[ShardName | None, Log, Committed]:
        """A turn that overlaps no other gains nothing from being sent away, so it is committed here."""
        if committer is None and self._runtime.shards_are_remote:
            log, place = self._journal.take_log(None, commit.stamp)
            return None, log, await self._runtime.offload(make_commit, self._journal.writer.store, commit, place)
        while True:
            shard, host = await self._supervisor.committer(committer)
            log, place = self._journal.take_log(shard, commit.stamp)
            with suppress(ShardLostError):
                return shard, log, await host.ask("commit", commit, place)
