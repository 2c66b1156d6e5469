"""A commit that the coordinator makes itself, because a turn that overlaps no other gains nothing by being sent away.

A large one may have a head start: its inputs go to the log while they are still being screened. They count only once
results follow them, so until it is stamped the turn can still be given up, or go on with fewer rows.
"""

from eloledger_actors.appending import Appender, Parts
from eloledger_actors.committing import Begun, make_commit, stamped
from eloledger_actors.hosts import Runtime
from eloledger_actors.journal import Journal
from eloledger_actors.messages import Commit, Committed
from eloledger_model.columns import Columns


class OwnCommit:
    def __init__(self, journal: Journal, runtime: Runtime, stamp: int, part_rows: int | None) -> None:
        """Without `part_rows`, the commit is one frame."""
        self.stamp, self._journal, self._runtime = stamp, journal, runtime
        self.log, place = journal.take_log(None, stamp)
        self._store = journal.writer.store
        self._appender = Appender(self._store, place, Parts(runtime.beside, part_rows) if part_rows else None)
        self._rows: Columns | None = None
        self._begun: Begun | None = None

    async def begin(self, rows: Columns, rule_version: int) -> None:
        known, self._rows = stamped(rows, rule_version, self.stamp), rows
        self._begun = Begun(known, await self._runtime.write_log(self._store, self._appender.queue, known))

    async def make(self, commit: Commit) -> Committed:
        """If its rows are not those that were begun, they are written after them."""
        begun = self._begun if commit.rows is self._rows else None
        return await self._runtime.write_log(self._store, make_commit, commit, self._appender, begun)

    def give_up(self) -> None:
        self._appender.wait()
        self._journal.forgo_stamp()
