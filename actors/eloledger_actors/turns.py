"""One turn: borrow the states, drop the repeats, commit, and settle. There is no two-phase commit.

Until it is stamped, a turn can be abandoned without a trace. From then on it is never cancelled, only made again,
and a commit is a pure function of its message. So it does not matter whether a commit that went unanswered reached
its log: at worst two logs hold the same frame, and readers take one.
"""

import asyncio
import itertools
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import pyarrow as pa

from eloledger_actors.committing import completed
from eloledger_actors.holdings import Holdings
from eloledger_actors.hosts import Runtime, ShardLostError
from eloledger_actors.inventory import Inventory
from eloledger_actors.journal import Journal, Log
from eloledger_actors.loans import Loans
from eloledger_actors.messages import Commit, Committed
from eloledger_actors.own_commit import OwnCommit
from eloledger_actors.pulse import Pulse
from eloledger_actors.roster import Roster
from eloledger_actors.supervisor import Supervisor
from eloledger_actors.topology import ShardName, Topology
from eloledger_actors.verdicts import Verdicts
from eloledger_ledger.log import LARGE_ROWS, as_logged
from eloledger_ledger.rows import repeated
from eloledger_ledger.schema import REQUIRED, ROW
from eloledger_model.answers import Sides, answers_of, names_in, state_keys
from eloledger_model.coding import distinct_ids, uncoded
from eloledger_model.columns import Columns, batch_of, columns_of, without_blanks
from eloledger_model.keys import attempt_keys
from eloledger_model.settings import rulebook
from eloledger_model.state import Array
from eloledger_model.table import Distinct


@dataclass
class _Stamped:
    commit: Commit
    committer: ShardName | None
    loans: Loans
    attempt_stamps: Array | None
    """For each attempt that the learner shards were shown: its stamp, or 0. None for a turn of adjustments."""
    begun: OwnCommit | None = None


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
        self._check_writer()
        rows = as_logged(plain := columns_of(given))
        learners, items = distinct_ids(rows["learner_id"]), distinct_ids(rows["item_id"])
        added = self._inventory.catalog.additions(plain, items)
        added |= self.roster.additions(plain | added, learners)
        plain, rows = plain | added, rows | as_logged(added)
        erased, voided = self.roster.refusals(learners, items)
        with ExitStack() as unless_committed:
            if begun := None if committer else self._head_start(erased):
                unless_committed.callback(begun.give_up)
                await begun.begin(rows, len(self._versions) - 1)
            names, attempts = names_in(rows, learners, items), attempt_keys(learners.by_row(), rows["attempt_id"])
            loans, slots = self._prepare(rows, names)
            unless_committed.callback(loans.settle)
            loans.ask(learners, attempts)
            # While the shards are at work. Most often they suspect no repeat.
            answers, verdicts = answers_of(rows, slots, names), Verdicts(attempts, None, erased, voided)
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
        commit = self._stamp(rows, answers, states, begun.stamp if begun else self._journal.next_stamp())
        turn = _Stamped(commit, committer, loans, verdicts.stamps(commit.stamp), begun)
        return verdicts.results(given, await self._commit(turn) | plain)

    async def adjust(self, adjustments: pa.RecordBatch) -> None:
        """Commits rows that set states. They are all of one kind, and their names may be coded."""
        self._check_writer()
        blanks = {name: repeated(None, ROW.field(name).type, len(adjustments)) for name in REQUIRED}
        given = without_blanks(columns_of(adjustments))
        if len(adjustments) < LARGE_ROWS:
            given = {name: uncoded(values) for name, values in given.items()}
        names = names_in(rows := as_logged(blanks | given))
        loans, slots = self._prepare(rows, names)
        if adjustments["kind"][0].as_py() == "skill_adjustment":  # It replaces the whole state, which may be asleep.
            loans.wanted.forgo("skill")
        try:
            loans.ask(names.learner, None)
            states, _ = await loans.arrival(hurried=False)
        except BaseException:
            loans.settle()
            raise
        commit = self._stamp(rows, answers_of(rows, slots, names), states, self._journal.next_stamp())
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

    def _check_writer(self) -> None:
        if ended := self._journal.writer.ended:  # Its last entry may stand, and have changed how rows are rated.
            raise ended

    def _prepare(self, rows: Columns, names: Sides[Distinct]) -> tuple[Loans, Sides[Array]]:
        learner, skill, item = state_keys(rows, names, self._versions[0].rating_per)
        wanted = self._holdings.look_up({"learner": learner.keys, "skill": skill.keys, "item": item.keys})
        slots = Sides(learner.slots, skill.slots, item.slots)
        return Loans(self._supervisor, self._topology, next(self._numbers), wanted), slots

    def _head_start(self, erased: Array) -> OwnCommit | None:
        """Only after a turn that went well, so that retries write nothing, and never with an erased learner's rows."""
        hopeful, self._all_were_new = self._all_were_new, False
        if not (hopeful and (part_rows := self._journal.part_rows(len(erased)))) or erased.any():
            return None
        return OwnCommit(self._journal, self._runtime, self._journal.next_stamp(), part_rows)

    def _stamp(self, rows: Columns, answers: Array, states: Sides[Array], stamp: int) -> Commit:
        version = len(self._versions) - 1
        if self._rulebook[0] != version:
            self._rulebook = version, rulebook(self._versions[-1:])
        self._journal.stamp(stamp, len(answers))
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
        (columns, rows), wanted = done.written or completed(commit, done.steps), turn.loans.wanted
        self._journal.committed(shard, log, commit.stamp, rows, done.frame_bytes)
        if turn.attempt_stamps is None:
            self._inventory.bank.update(wanted.keys["item"], done.states.item)
        else:
            self._inventory.follow(rows, wanted.keys["item"], done.states.item)
        turn.loans.settle(turn.attempt_stamps)
        self._holdings.keep(wanted, done.states)
        self._on_commit(len(rows))
        self._pulse.beat()
        return columns

    async def _make(self, turn: _Stamped) -> tuple[ShardName | None, Log, Committed]:
        commit, committer = turn.commit, turn.committer
        if committer is None:
            part_rows = None if turn.attempt_stamps is None else self._journal.part_rows(len(commit.answers))
            own, turn.begun = turn.begun or OwnCommit(self._journal, self._runtime, commit.stamp, part_rows), None
            return None, own.log, await own.make(commit)
        while True:
            shard, host = await self._supervisor.committer(committer)
            log, place = self._journal.take_log(shard, commit.stamp)
            with suppress(ShardLostError):
                return shard, log, await host.ask("commit", commit, place)
