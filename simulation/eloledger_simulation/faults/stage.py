"""A simulated ledger and its successive owners, whom callers keep trying until one of them answers."""

import asyncio
import itertools
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, NamedTuple

from eloledger_actors.coordinator import Coordinator, Setup
from eloledger_actors.hosts import ShardLostError
from eloledger_actors.topology import Limits, Topology
from eloledger_ledger.store import FolderStore
from eloledger_model.errors import DamagedLedgerError, EloledgerError, InputError
from eloledger_simulation.faults.disk import SimulatedDisk
from eloledger_simulation.faults.network import SimulatedRuntime
from eloledger_simulation.faults.promises import BrokenPromiseError
from eloledger_simulation.faults.world import Process, World

type Work = Callable[[Coordinator], Coroutine[Any, Any, Any]]

ROOT = Path("/ledger")
_PATIENCE_SECONDS = 6


class Owner(NamedTuple):
    process: Process
    opening: asyncio.Task[Coordinator]


class Stage:
    def __init__(self, world: World) -> None:
        self.world, self.random = world, world.random
        self.disk, self.runtime = SimulatedDisk(world), SimulatedRuntime(world)
        self.store = FolderStore(ROOT, self.disk)
        self.owners: list[Owner] = []
        self.alarms_unheard: set[str] = set()
        self.broken: asyncio.Future[None] = world.create_future()
        world.set_exception_handler(lambda _, problem: self.fail(problem.get("exception") or problem["message"]))

    def fail(self, error: BaseException | str) -> None:
        if not self.broken.done():
            self.broken.set_exception(error if isinstance(error, Exception) else BrokenPromiseError(error))

    def reopen(self) -> None:
        """Starts a new owner, with other shard counts and limits, whether or not the last is dead."""
        choice, process = self.random.choice, self.world.spawn("coordinator")
        topology = self.owners and self.random.random() < 0.6 and self._topology
        self._topology: Topology = topology or Topology(choice([1, 2, 3]), choice([1, 2]))
        limits = Limits(
            memory_budget_bytes=choice([None, 2500]),
            held_states=choice([0, 3, 100]),
            together_rows=choice([0, 3, 100]),
            parted_rows=choice([1, 3, 100]),
            part_rows=choice([2, 100]),
            segment_rows=choice([3, 10, 1000]),
            snapshot_rows=choice([6, 1000]),
            index_rows=choice([3, 50]),
            quiet_seconds=choice([1, 100]),
            compact_at_segments=choice([2, 4]),
        )
        cache = FolderStore(ROOT / "cache", self.disk, durable=False)
        self.runtime.clock_error_ns = choice([0, -(10**11), 10**10])
        self.world.tell(f"{process.name} opens the ledger with {self._topology}")

        async def open_ledger() -> Coordinator:
            engine = await Coordinator.open(Setup(self.store, cache, self._topology, limits, {}), self.runtime)
            engine.alarms.handle(None, self._hear)
            return engine

        self.owners.append(Owner(process, self.world.create_task(open_ledger(), context=self.world.inside(process))))
        self.owners[-1].opening.add_done_callback(lambda task: task.cancelled() or task.exception())

    def lose_power(self) -> None:
        self.world.tell("the power goes")
        for process in self.world.processes:
            process.dead = True
        self.disk.lose_power()

    async def call(self, what: str, work: Work) -> Any:
        """Tries until the call is answered. A try that is given up on may still be answered later."""
        for tries in itertools.count(1):
            if self.owners[-1].process.dead:
                if self.random.random() < 0.5:
                    self.lose_power()
                self.reopen()
            stale = self.world.strikes(0.15 * (len(self.owners) > 1), f"a caller takes {what} to an old owner")
            owner = self.owners[-2 if stale else -1]
            attempt = self.world.create_task(self._try(owner, what, work), context=self.world.inside(owner.process))
            await asyncio.wait([attempt], timeout=1 if stale else _PATIENCE_SECONDS)
            if attempt.done() and attempt.result() is not None:
                return attempt.result()[0]
            if tries % 3 == 0 and owner is self.owners[-1]:
                self.reopen()
            await asyncio.sleep(self.random.uniform(0, 0.5))
        raise AssertionError

    async def _try(self, owner: Owner, what: str, work: Work) -> tuple[Any] | None:
        try:
            result = await work(await asyncio.shield(owner.opening))
        except Exception as error:
            self.world.tell(f"refuses {what}: {error!r}")
            self.judge(error)
            return None
        self.world.tell(f"answers {what}")
        return (result,)

    def judge(self, error: BaseException) -> None:
        """Faults may make a call fail, but only with an error that says so, and they never damage a ledger."""
        if isinstance(error, DamagedLedgerError | InputError) or not isinstance(error, EloledgerError | ShardLostError):
            self.fail(error)

    async def _hear(self, alarm: str) -> None:
        await asyncio.sleep(0.1)
        if self.world.strikes(0.3, "an alarm's handler fails"):
            raise RuntimeError("this is to be tried again")
        self.alarms_unheard.discard(alarm)
