"""One turn: borrow the states, drop the repeats, commit, and settle. There is no two-phase commit.

Until it is stamped, a turn can be abandoned without a trace. From then on it is never cancelled, only made again,
and a commit is a pure function of its message. So it does not matter whether a commit that went unanswered reached
its log: at worst two logs hold the same frame, and readers take one.
"""

import asyncio
import itertools
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from eloledger_actors.appending import Appender
from eloledger_actors.committing import completed, make_commit, stamped
from eloledger_actors.holdings import Holdings
from eloledger_actors.hosts import Runtime, ShardLostError
from eloledger_actors.inventory import Inventory
from eloledger_actors.journal import Journal, Log
from eloledger_actors.loans import Loans
from eloledger_actors.messages import Commit, Committed
from eloledger_actors.pulse import Pulse
from eloledger_actors.roster import Roster
from eloledger_actors.supervisor import Supervisor
from eloledger_actors.topology import ShardName, Topology
from eloledger_actors.verdicts import Verdicts
from eloledger_ledger.log import as_logged
from eloledger_model.answers import Sides, answers_of, names_in, state_keys
from eloledger_model.coding import distinct_ids
from eloledger_model.columns import Columns, batch_of, columns_of
from eloledger_model.keys import attempt_keys
from eloledger_model.settings import rulebook
from eloledger_model.state import Array
from eloledger_model.table import Distinct


class _HeadStart(NamedTuple):
    """A large turn's inputs go to its log while they are being screened. They count only once results follow them."""

    stamp: int
    log: Log
    appender: Appender
    inputs: Future[pa.RecordBatch] | None
    """None if some were refused or repeated, so that the rest must be written again."""


@dataclass
class _Stamped:
    commit: Commit
    committer: ShardName | None
    loans: Loans
    attempt_stamps: Array | None
    """For each attempt that the learner shards were shown: its stamp, or 0. None for a turn of adjustments."""
    head_start: _HeadStart | None = None


class Turns:
    """The caller of `rate` and `adjust` holds the gates. Both raise `ShardLostError` if they are to be tried again."""

    def __init__(
        self,
        runtime: Runtime,
        topology: Topology,
        supervisor: Supervisor,
        journal: Journal,
        inventory: Inventory,
        holdings: Holdings,
        pulse: Pulse,
        on_commit: Callable[[int], None],
    ) -> None:
        self.roster = Roster(journal.writer.manifest)
        self._topology, self._supervisor, self._journal = topology, supervisor, journal
        self._inventory, self._pulse, self._on_commit = inventory, pulse, on_commit
        self._versions = journal.writer.manifest.versions
        self._rulebook = 0, rulebook(self._versions[:1])
        self._runtime, self._holdings = runtime, holdings
        self._numbers = itertools.count()
        self._all_were_new = True
        self._in_doubt: list[_Stamped] = []
        self._resuming = asyncio.Lock()

    async def rate(self, given: pa.RecordBatch, committer: ShardName | None, *, hurried: bool) -> pa.RecordBatch:
        """Returns a result for each attempt. A `hurried` turn gives up on a shard that is slow to lend."""
        rows = as_logged(plain := columns_of(given))
        learners, items = distinct_ids(rows["learner_id"]), distinct_ids(rows["item_id"])
        added = self._inventory.catalog.additions(plain, items)
        added |= self.roster.additions(plain | added, learners)
        plain, rows = plain | added, rows | as_logged(added)
        (erased, voided), head_start = self.roster.refusals(learners, items), None
        with ExitStack() as unless_committed:
            if committer is None and self._all_were_new and self._journal.in_parts(len(given)) and not erased.any():
                head_start = await self._head_start(rows, unless_committed)
            names, attempts = names_in(rows, learners, items), attempt_keys(learners.by_row(), rows["attempt_id"])
            loans, slots = self._prepare(rows, names)
            unless_committed.callback(loans.settle)
            loans.ask(self._holdings.look_up(loans.keys._asdict()), learners, attempts)
            answers, verdicts = answers_of(rows, slots, names), Verdicts(attempts, None, erased, voided)  # Meanwhile.
            states, suspects = await loans.arrival(hurried=hurried)
            if len(suspects):
                verdicts = Verdicts(attempts, await self._journal.rows_at(suspects), erased, voided)
            self._all_were_new = verdicts.all_new
            if not len(new := verdicts.new):
                self._journal.writer.check()
                return verdicts.results(given, {})
            unless_committed.pop_all()
        if not verdicts.all_new:
            plain, answers = columns_of(batch_of(plain).take(new)), answers.take(new)
            rows = as_logged(plain)  # Coded afresh, or the name of an erased learner would be written.
            head_start = head_start and head_start._replace(inputs=None)
        commit = self._stamp(rows, answers, states, head_start and head_start.stamp)
        stamps = verdicts.stamps(commit.stamp)
        return verdicts.results(
            given, await self._commit(_Stamped(commit, committer, loans, stamps, head_start)) | plain
        )

    async def adjust(self, adjustments: pa.RecordBatch) -> None:
        """Commits rows that set states."""
        names = names_in(rows := columns_of(adjustments))
        loans, slots = self._prepare(rows, names)
        try:
            loans.ask(self._holdings.look_up(loans.keys._asdict()), names.learner, None)
            states, _ = await loans.arrival(hurried=False)
        except BaseException:
            loans.settle()
            raise
        await self._commit(_Stamped(self._stamp(rows, answers_of(rows, slots, names), states), None, loans, None))

    async def resume(self) -> None:
        """Finishes the turns that a failing disk left in doubt. No other turn starts until they are done."""
        if self._in_doubt:
            async with self._resuming:
                while self._in_doubt:
                    self._journal.writer.check()
                    await self._finish(self._in_doubt[0])
                    del self._in_doubt[0]
                self._pulse.set_trouble(None)

    def _prepare(self, rows: Columns, names: Sides[Distinct]) -> tuple[Loans, Sides[Array]]:
        if ended := self._journal.writer.ended:  # Its last entry may stand, and have changed how rows are rated.
            raise ended
        learner, skill, item = state_keys(rows, names, self._versions[0].rating_per)
        keys, slots = Sides(learner.keys, skill.keys, item.keys), Sides(learner.slots, skill.slots, item.slots)
        return Loans(self._supervisor, self._topology, next(self._numbers), keys), slots

    async def _head_start(self, rows: Columns, unless_committed: ExitStack) -> _HeadStart:
        """For a turn that overlaps no other, so that nothing else can take its stamps."""
        log, appender = self._journal.take_own_log(stamp := self._journal.next_stamp(), in_parts=True)
        unless_committed.callback(self._journal.abandon, appender)
        known = stamped(rows, len(self._versions) - 1, stamp)
        return _HeadStart(stamp, log, appender, await self._runtime.write_log(appender.store, appender.queue, known))

    def _stamp(self, rows: Columns, answers: Array, states: Sides[Array], stamp: int | None = None) -> Commit:
        version = len(self._versions) - 1
        if self._rulebook[0] != version:
            self._rulebook = version, rulebook(self._versions[-1:])
        self._journal.stamp(stamp := stamp or self._journal.next_stamp(), len(answers))
        return Commit(rows, answers, states, self._rulebook[1], version, stamp)

    async def _commit(self, turn: _Stamped) -> Columns:
        try:
            return await self._finish(turn)
        except Exception as error:
            self._in_doubt.append(turn)
            self._pulse.set_trouble(error)
            raise

    async def _finish(self, turn: _Stamped) -> Columns:
        commit = turn.commit
        shard, log, done = await self._make(turn)
        # Nothing below waits, so every reader sees the whole turn or none of it.
        (columns, rows), keys = done.written or completed(commit, done.steps), turn.loans.keys
        self._journal.committed(shard, log, commit.stamp, rows, done.frame_bytes)
        if turn.attempt_stamps is None:
            self._inventory.bank.update(keys.item, done.states.item)
        else:
            self._inventory.follow(rows, keys.item, done.states.item)
        turn.loans.settle(turn.attempt_stamps)
        self._holdings.keep(keys, done.states)
        self._on_commit(len(rows))
        self._pulse.beat()
        return columns

    async def _make(self, turn: _Stamped) -> tuple[ShardName | None, Log, Committed]:
        """A turn that overlaps no other gains nothing from being sent away, so it is committed here."""
        commit, committer = turn.commit, turn.committer
        if turn.head_start:
            (_, log, appender, inputs), turn.head_start = turn.head_start, None
            return None, log, await self._runtime.write_log(appender.store, make_commit, commit, appender, inputs)
        if committer is None:
            in_parts = turn.attempt_stamps is not None and self._journal.in_parts(len(commit.answers))
            log, appender = self._journal.take_own_log(commit.stamp, in_parts=in_parts)
            return None, log, await self._runtime.write_log(appender.store, make_commit, commit, appender)
        while True:
            shard, host = await self._supervisor.committer(committer)
            log, place = self._journal.take_log(shard, commit.stamp)
            with suppress(ShardLostError):
                return shard, log, await host.ask("commit", commit, place)
