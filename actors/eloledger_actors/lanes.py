"""Queues attempts and forms turns from them. Callers who wait together share a batch and a sync.

Ordered attempts have one lane, whose turns overlap no others. Independent attempts have a lane for each item shard.
Those lanes work side by side, and pass over what needs a shard that is away.
"""

import asyncio
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from eloledger_actors.gates import Gates
from eloledger_actors.hosts import ShardLostError
from eloledger_actors.journal import Journal
from eloledger_actors.pulse import Pulse
from eloledger_actors.supervisor import Supervisor
from eloledger_actors.topology import Limits, ShardName, Topology
from eloledger_actors.turns import Turns
from eloledger_ledger.rows import BATCH_ROWS, concat
from eloledger_model.arrays import joined
from eloledger_model.errors import OverloadedError
from eloledger_model.keys import keys_of
from eloledger_model.state import Array


@dataclass(eq=False)
class _Part:
    """A call's rows, or those of them that go to one lane."""

    rows: pa.RecordBatch
    learners: Array
    items: Array
    needs: list[ShardName]
    results: asyncio.Future[pa.RecordBatch] = field(default_factory=asyncio.Future)


@dataclass
class _Lane:
    committer: ShardName | None
    """None for the ordered lane."""
    queue: list[_Part] = field(default_factory=list)
    running: bool = False

    @property
    def ordered(self) -> bool:
        return self.committer is None


class Lanes:
    def __init__(
        self,
        topology: Topology,
        limits: Limits,
        supervisor: Supervisor,
        journal: Journal,
        turns: Turns,
        gates: Gates,
        pulse: Pulse,
    ) -> None:
        self.queued_rows = self.queued_calls = 0
        self._topology, self._limits, self._supervisor = topology, limits, supervisor
        self._journal, self._turns, self._gates, self._pulse = journal, turns, gates, pulse
        self._independent = {name: _Lane(name) for name in topology.shards("item")}
        self._ordered = _Lane(None)

    @property
    def idle(self) -> bool:
        return not any(lane.running for lane in (self._ordered, *self._independent.values()))

    async def submit(self, rows: pa.Table, *, ordered: bool) -> list[pa.RecordBatch]:
        """Returns the results, in batches. A call of any size is let in if nothing else is waiting."""
        limits = self._limits
        if self.queued_calls >= limits.queued_calls or (self.queued_calls and self.queued_rows >= limits.queued_rows):
            raise OverloadedError(f"{self.queued_rows:,} attempts in {self.queued_calls:,} calls are already waiting.")
        self.queued_rows, self.queued_calls = self.queued_rows + len(rows), self.queued_calls + 1
        try:
            await self._turns.resume()
            # Copies, because the rows are sealed from memory, long after the caller may have reused its arrays.
            starts = range(0, len(rows), BATCH_ROWS)
            batches = [pa.concat_batches(rows.slice(start, BATCH_ROWS).to_batches()) for start in starts]
            if ordered:
                return await _all([self._enqueue(self._ordered, part) for part in list(map(self._part, batches))])
            return [await self._submit_independent(self._part(batch)) for batch in batches]
        finally:
            self.queued_rows, self.queued_calls = self.queued_rows - len(rows), self.queued_calls - 1

    def _part(self, rows: pa.RecordBatch) -> _Part:
        learners, items = keys_of(rows["learner_id"]), keys_of(rows["item_id"])
        needs = self._topology.owners("learner", learners)
        self._supervisor.start(needs)
        return _Part(rows, learners, items, needs + self._topology.owners("item", items))

    async def _submit_independent(self, whole: _Part) -> pa.RecordBatch:
        rows, learners, items = whole.rows, whole.learners, whole.items
        positions, waiting = [], []
        for item_shard, of_lane in self._topology.route("item", items).items():
            for learner_shard, of_both in self._topology.route("learner", learners.take(of_lane)).items():
                positions.append(taken := of_lane[of_both])
                share = rows if len(taken) == len(rows) else rows.take(taken)
                part = _Part(share, learners.take(taken), items.take(taken), [learner_shard, item_shard])
                waiting.append(self._enqueue(self._independent[item_shard], part))
        results = await _all(waiting)
        return results[0] if len(results) == 1 else concat(results).take(np.argsort(np.concatenate(positions)))

    def _enqueue(self, lane: _Lane, part: _Part) -> asyncio.Future[pa.RecordBatch]:
        lane.queue.append(part)
        if lane.running:
            self._pulse.beat()
        else:
            lane.running = True
            self._pulse.start(self._run(lane))
        return part.results

    async def _run(self, lane: _Lane) -> None:
        while lane.queue:
            parts: list[_Part] = []
            try:
                await self._journal.keep_up()
                await self._pulse.until(lambda: self._next_parts(lane))
                parts = self._next_parts(lane)
                await self._take_turn(lane, parts)
            except ShardLostError:
                continue
            except Exception as error:
                # In the ordered lane, nothing may go ahead of a part that failed.
                for part in lane.queue if lane.ordered or not parts else parts:
                    if not part.results.done():
                        part.results.set_exception(error)
            lane.queue = [part for part in lane.queue if not part.results.done()]
        lane.running = False
        self._pulse.beat()

    def _next_parts(self, lane: _Lane) -> list[_Part]:
        parts, room = [], BATCH_ROWS
        for part in lane.queue:
            if len(part.rows) <= room and self._supervisor.settled(part.needs):
                parts.append(part)
                room -= len(part.rows)
            elif lane.ordered or len(part.rows) > room:
                break
        return parts

    async def _take_turn(self, lane: _Lane, parts: list[_Part]) -> None:
        learners = joined([part.learners for part in parts])
        async with self._gates.closed(None if lane.ordered else learners):
            rows, items = concat([part.rows for part in parts]), joined([part.items for part in parts])
            results = await self._turns.rate(rows, learners, items, lane.committer)
        start = 0
        for part in parts:
            if not part.results.done():  # Its caller may have gone.
                part.results.set_result(results.slice(start, len(part.rows)))
            start += len(part.rows)


async def _all(results: list[asyncio.Future[pa.RecordBatch]]) -> list[pa.RecordBatch]:
    return [await results[0]] if len(results) == 1 else await asyncio.gather(*results)
