"""Queues attempts and forms turns from them. Callers who wait together share a batch and a sync.

Ordered attempts have one lane, whose turns overlap no others. Independent attempts have a lane for each item shard.
Those lanes work side by side, and pass over what needs a shard that is away. While every shard is answering, a few
independent attempts are not worth that split, and go together in a lane of their own.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from eloledger_actors.gates import Gates
from eloledger_actors.hosts import ShardLostError
from eloledger_actors.journal import Journal
from eloledger_actors.pulse import Pulse
from eloledger_actors.supervisor import Supervisor
from eloledger_actors.topology import ALL, Limits, ShardName, Topology, share_of
from eloledger_actors.turns import Turns
from eloledger_ledger.rows import BATCH_ROWS, concat, in_batches
from eloledger_model.arrays import joined
from eloledger_model.errors import OverloadedError
from eloledger_model.keys import NO_KEYS, keys_of
from eloledger_model.state import Array

_ROUNDS_BETWEEN_TURNS = 4
"""Of the event loop. A turn on local shards never waits, so a long call would otherwise hold up reads and sealing."""


@dataclass(eq=False)
class _Part:
    """A call's rows, or those of them that go to one lane."""

    rows: pa.RecordBatch
    needs: list[ShardName] | None = None
    """Worked out only if it matters."""
    learners: Array = field(default_factory=lambda: NO_KEYS)
    """For the gates of an item shard's lane."""
    results: asyncio.Future[pa.RecordBatch] = field(default_factory=asyncio.Future)


@dataclass(eq=False)
class _Lane:
    committer: ShardName | None = None
    """None for a lane whose turns overlap no others."""
    queue: list[_Part] = field(default_factory=list)
    running: bool = False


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
        self._ordered, self._together = _Lane(), _Lane()

    @property
    def idle(self) -> bool:
        return not any(lane.running for lane in (self._ordered, self._together, *self._independent.values()))

    async def submit(self, rows: pa.Table, *, ordered: bool) -> list[pa.RecordBatch]:
        """Returns the results, in batches. A call of any size is let in if nothing else is waiting.

        The rows must never change: they are sealed from memory, long after this has returned.
        """
        limits = self._limits
        if self.queued_calls >= limits.queued_calls or (self.queued_calls and self.queued_rows >= limits.queued_rows):
            raise OverloadedError(f"{self.queued_rows:,} attempts in {self.queued_calls:,} calls are already waiting.")
        self.queued_rows, self.queued_calls = self.queued_rows + len(rows), self.queued_calls + 1
        try:
            await self._turns.resume()
            batches = in_batches(rows)
            if ordered:
                return await _all([self._enqueue(self._ordered, part) for part in list(map(self._part, batches))])
            return [await self._submit_independent(self._part(batch)) for batch in batches]
        finally:
            self.queued_rows, self.queued_calls = self.queued_rows - len(rows), self.queued_calls - 1

    def _part(self, rows: pa.RecordBatch) -> _Part:
        part = _Part(rows)
        if self._topology.actor_per_learner:
            self._supervisor.start(self._needs(part))
        return part

    def _needs(self, part: _Part) -> list[ShardName]:
        if part.needs is None:
            routes = (self._topology.route(kind, keys_of(part.rows[f"{kind}_id"])) for kind in ("learner", "item"))
            part.needs = [name for route in routes for name in route]
        return part.needs

    async def _submit_independent(self, whole: _Part) -> pa.RecordBatch:
        rows = whole.rows
        if len(rows) <= self._limits.together_rows and self._supervisor.all_prompt:
            with suppress(ShardLostError):
                return await self._enqueue(self._together, whole)
        learners, everyone = keys_of(rows["learner_id"]), np.arange(len(rows))
        positions, waiting = [], []
        for item_shard, of_lane in self._topology.route("item", keys_of(rows["item_id"])).items():
            for learner_shard, of_both in self._topology.route("learner", share_of(learners, of_lane)).items():
                positions.append(taken := share_of(share_of(everyone, of_lane), of_both))
                share = rows if of_lane is of_both is ALL else rows.take(taken)
                part = _Part(share, [learner_shard, item_shard], learners.take(taken))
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
                while not (parts := self._next_parts(lane)):
                    await self._pulse.until(lambda: self._next_parts(lane))
                await self._take_turn(lane, parts)
            except Exception as error:
                if isinstance(error, ShardLostError) and lane is not self._together:
                    continue
                # In the ordered lane, nothing may go ahead of a part that failed.
                for part in lane.queue if lane is self._ordered or not parts else parts:
                    if not part.results.done():
                        part.results.set_exception(error)
            lane.queue = [part for part in lane.queue if not part.results.done()]
            for _ in range(_ROUNDS_BETWEEN_TURNS if lane.queue else 0):
                await asyncio.sleep(0)
        lane.running = False
        self._pulse.beat()

    def _next_parts(self, lane: _Lane) -> list[_Part]:
        parts, room, all_prompt = [], BATCH_ROWS, self._supervisor.all_prompt
        if lane is self._together and not all_prompt:
            raise ShardLostError("a shard is away")
        for part in lane.queue:
            if len(part.rows) <= room and (all_prompt or self._supervisor.settled(self._needs(part))):
                parts.append(part)
                room -= len(part.rows)
            elif lane is self._ordered or len(part.rows) > room:
                break
        return parts

    async def _take_turn(self, lane: _Lane, parts: list[_Part]) -> None:
        async with self._gates.closed(lane.committer and joined([part.learners for part in parts])):
            rows = concat([part.rows for part in parts])
            results = await self._turns.rate(rows, lane.committer, hurried=lane is self._together)
        start = 0
        for part in parts:
            if not part.results.done():  # Its caller may have gone.
                part.results.set_result(results if len(parts) == 1 else results.slice(start, len(part.rows)))
            start += len(part.rows)


async def _all(results: list[asyncio.Future[pa.RecordBatch]]) -> list[pa.RecordBatch]:
    return [await results[0]] if len(results) == 1 else await asyncio.gather(*results)
