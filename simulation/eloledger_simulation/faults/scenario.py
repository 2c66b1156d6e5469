"""One seed's story: callers work, and retry, while things break. Then all is calm, and the promises are checked."""

import asyncio
import itertools
import logging
import traceback
from collections.abc import Callable, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from eloledger_actors.coordinator import Coordinator, Setup
from eloledger_actors.hosts import ShardLostError
from eloledger_actors.topology import Limits, Topology
from eloledger_ledger.cut import Cut
from eloledger_ledger.store import FolderStore
from eloledger_model.errors import DamagedLedgerError, EloledgerError, InputError, UnavailableError
from eloledger_model.settings import RULES
from eloledger_simulation.faults.disk import SimulatedDisk
from eloledger_simulation.faults.network import SimulatedRuntime
from eloledger_simulation.faults.promises import BrokenPromiseError, Reading, Witness
from eloledger_simulation.faults.world import Process, World

Work = Callable[[Coordinator], Coroutine[Any, Any, Any]]

_ROOT = Path("/ledger")
_LEARNERS = [f"learner-{number}" for number in range(7)]
_ITEMS = [f"item-{number}" for number in range(5)]
_PATIENCE_SECONDS = 6
_STORM_SECONDS = 40
_DEADLINE_SECONDS = 600


class Outcome(NamedTuple):
    broken: str | None
    """The promise that did not hold."""
    story: list[str]
    head: str


class Owner(NamedTuple):
    process: Process
    opening: asyncio.Task[Coordinator]


def run_seed(seed: int) -> Outcome:
    world = World(seed)
    scenario, log = Scenario(world), logging.getLogger("eloledger")
    log.disabled = True
    try:
        return Outcome(None, world.story, world.run(scenario.play()))
    except Exception as error:
        world.story += traceback.format_exception(error)
        return Outcome(f"{type(error).__name__}: {error}", world.story, "")
    finally:
        log.disabled = False


class Scenario:
    def __init__(self, world: World) -> None:
        self.world, self.random = world, world.random
        self.disk, self.runtime, self.witness = SimulatedDisk(world), SimulatedRuntime(world), Witness()
        self.store = FolderStore(_ROOT, self.disk)
        self.owners: list[Owner] = []
        self.alarms_unheard: set[str] = set()
        self.broken: asyncio.Future[None] = world.create_future()
        self._attempt_ids = itertools.count()
        self._sent: list[dict[str, Any]] = []
        world.set_exception_handler(lambda _, problem: self.fail(problem.get("exception") or problem["message"]))

    async def play(self) -> str:
        story = self.world.create_task(asyncio.wait_for(self._story(), _DEADLINE_SECONDS))
        await asyncio.wait([story, self.broken], return_when=asyncio.FIRST_COMPLETED)
        if self.broken.done():
            self.broken.result()
        return str(story.result())

    def fail(self, error: BaseException | str) -> None:
        if not self.broken.done():
            self.broken.set_exception(error if isinstance(error, Exception) else BrokenPromiseError(error))

    async def _story(self) -> str:
        self.reopen()
        nemesis = self.world.create_task(self._nemesis())
        await asyncio.gather(
            self._caller(ordered=True),
            self._caller(ordered=False),
            self._caller(ordered=False),
            self._steward(),
            self._auditor(),
        )
        nemesis.cancel()
        self.world.calm, self.disk.full = True, False
        await asyncio.sleep(15)  # Whoever is paused wakes, and does their worst.
        if self.random.random() < 0.5:
            self.lose_power()
        await self._submit(self._sent, ordered=True)  # However late, every retry gets its first result.
        while self.alarms_unheard:
            await self.call("look", lambda engine: engine.reads.settings())
            await asyncio.sleep(5)
        live = await self.call("finish", self._finish)
        self.lose_power()
        cut = Cut.take(self.store)
        self.witness.check_end(cut, live)
        for error in self.runtime.faults:
            self._judge(error)
        return cut.manifest.head

    async def _finish(self, engine: Coordinator) -> Any:
        totals = await engine.reads.totals()
        await engine.close()
        return totals

    def reopen(self) -> None:
        """Starts a new owner, with other shard counts and limits, whether or not the last is dead."""
        choice, process = self.random.choice, self.world.spawn("coordinator")
        topology = self.owners and self.random.random() < 0.6 and self._topology
        self._topology: Topology = topology or Topology(choice([1, 2, 3]), choice([1, 2]))
        limits = Limits(
            memory_budget_bytes=choice([None, 2500]),
            held_states=choice([0, 3, 100]),
            together_rows=choice([0, 3, 100]),
            segment_rows=choice([3, 10, 1000]),
            snapshot_rows=choice([6, 1000]),
            index_rows=choice([3, 50]),
            quiet_seconds=choice([1, 100]),
            compact_at_segments=choice([2, 4]),
        )
        cache = FolderStore(_ROOT / "cache", self.disk, durable=False)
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
            self._judge(error)
            return None
        self.world.tell(f"answers {what}")
        return (result,)

    def _judge(self, error: BaseException) -> None:
        """Faults may make a call fail, but only with an error that says so, and they never damage a ledger."""
        if isinstance(error, DamagedLedgerError | InputError) or not isinstance(error, EloledgerError | ShardLostError):
            self.fail(error)

    async def _caller(self, *, ordered: bool) -> None:
        for _ in range(self.random.randint(2, 5)):
            rows = [self._attempt() for _ in range(self.random.randint(1, 5))]
            if ordered:
                self.witness.order += [(row["learner_id"], row["attempt_id"]) for row in rows]
            repeats = self.random.choices(self._sent + rows, k=self.random.choice([0, 0, 2]))
            await self._submit(rows + repeats, ordered=ordered)
            self._sent += rows
            await self._read(rows[0]["learner_id"])
            await asyncio.sleep(self.random.choice([0, 0, 0.01, 2]))

    def _attempt(self) -> dict[str, Any]:
        return {
            "attempt_id": str(next(self._attempt_ids)),
            "learner_id": self.random.choice(_LEARNERS),
            "item_id": self.random.choice(_ITEMS),
            "correct": self.random.random() < 0.7,
            "response_time_ms": self.random.uniform(0, 20_000),
        }

    async def _submit(self, rows: list[dict[str, Any]], *, ordered: bool) -> None:
        async def submit(engine: Coordinator) -> None:
            erased = set(self.witness.erased)
            [results] = await engine.lanes.submit(pa.Table.from_pylist(rows), ordered=ordered)
            self.witness.saw_results(results, erased)

        await self.call(f"attempts {','.join(row['attempt_id'] for row in rows)}", submit)

    async def _read(self, learner_id: str) -> None:
        async def read(engine: Coordinator) -> None:
            before = self.witness.acknowledged_of(learner_id)
            [state] = await engine.reads.learners(pa.array([learner_id]), pa.nulls(1, pa.string()))
            self.witness.saw_learner(Reading(learner_id, int(state["attempts"]), float(state["rating"])), before)

        await self.call(f"a read of {learner_id}", read)

    async def _steward(self) -> None:
        for _ in range(self.random.randint(0, 3)):
            await asyncio.sleep(self.random.choice([0, 0.05, 2]))
            await self._tend(self.random.choice(["register", "rule", "untimed", "erase", "alarm"]))

    async def _tend(self, what: str) -> None:
        item, learner, rule = map(self.random.choice, (_ITEMS, _LEARNERS, RULES))
        if what == "register":
            items = pa.record_batch(
                {"item_id": [item], "level": [str(self.random.randrange(3))], "time_limit_ms": [2e4]}
            )
            await self.call(f"registering {item}", lambda engine: engine.controls.register(items))
            self.witness.registered.add(item)
        elif what == "rule":
            await self.call(f"a change to {rule}", lambda engine: engine.controls.change_rule(rule, {}, None))
        elif what == "untimed":
            await self.call(f"untimed {learner}", lambda engine: engine.controls.set_untimed(pa.array([learner]), True))
        elif what == "erase":
            self.witness.erasing.add(learner)
            await self.call(f"erasing {learner}", lambda engine: engine.controls.erase(learner))
            self.witness.erased.add(learner)
        else:
            at_ns = self.runtime.now_ns() + self.random.randrange(5 * 10**9)
            self.alarms_unheard.add(item)
            await self.call(f"an alarm for {item}", lambda engine: engine.alarms.set(item, at_ns))

    async def _hear(self, alarm: str) -> None:
        await asyncio.sleep(0.1)
        if self.world.strikes(0.3, "an alarm's handler fails"):
            raise RuntimeError("this is to be tried again")
        self.alarms_unheard.discard(alarm)

    async def _auditor(self) -> None:
        """Reads the ledger from outside, beside whatever the writers are doing."""
        await asyncio.sleep(self.random.choice([0.1, 0.2, 2, 5]))
        acknowledged, process = dict(self.witness.acknowledged), self.world.spawn("auditor")

        async def audit() -> None:
            with suppress(UnavailableError):  # An erasure may take a file from under a reader.
                await self.world.run_blocking(lambda: self.witness.check_cut(Cut.take(self.store), acknowledged))

        if acknowledged:
            auditing = self.world.create_task(audit(), context=self.world.inside(process))
            if (await asyncio.wait([auditing], timeout=20))[0]:
                auditing.result()

    async def _nemesis(self) -> None:
        pace = self.random.choice([0.05, 0.3, 2])
        for _ in range(self.random.randint(0, 4)):
            await asyncio.sleep(self.random.expovariate(1 / pace))
            living = [process for process in self.world.processes if not process.dead] or self.world.processes
            victim, seconds = self.random.choice(living), self.random.uniform(0, 12)
            fault = self.random.choice(["kill", "pause", "takeover", "power", "fill", "caches"])
            self.world.tell(f"nemesis: {fault} {victim.name if fault in ('kill', 'pause') else ''}")
            if fault == "kill":
                victim.dead = True
            elif fault == "pause":
                self.world.pause(victim, seconds)
            elif fault == "takeover":
                self.world.pause(self.owners[-1].process, self.random.choice([0, seconds]))
                self.reopen()
            elif fault == "power":
                self.lose_power()
            elif fault == "fill":
                self.disk.full = True
                await asyncio.sleep(seconds / 10)
                self.disk.full = False
            else:
                self._spoil_caches()
        await asyncio.sleep(_STORM_SECONDS)
        self.world.calm = True

    def _spoil_caches(self) -> None:
        files = self.disk.folders.get(_ROOT / "cache" / "snapshots")
        for name, content in list(files.names.items()) if files else ():
            harm = self.random.random()
            if files and harm < 0.2:
                del files.names[name]
            elif harm < 0.4:
                content.data = content.data[:-1] + b"?"
