"""One seed's story: callers work, and retry, while things break. Then all is calm, and the promises are checked."""

import asyncio
import itertools
import logging
import traceback
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa

from eloledger_actors.coordinator import Coordinator
from eloledger_ledger.cut import Cut
from eloledger_model.errors import UnavailableError
from eloledger_model.settings import RULES
from eloledger_simulation.faults.nemesis import wreak_havoc
from eloledger_simulation.faults.promises import Reading, Witness
from eloledger_simulation.faults.stage import Stage
from eloledger_simulation.faults.world import World

_LEARNERS = [f"learner-{number}" for number in range(7)]
_ITEMS = [f"item-{number}" for number in range(5)]
_DEADLINE_SECONDS = 600


class Outcome(NamedTuple):
    broken: str | None
    """The promise that did not hold."""
    story: list[str]
    head: str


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
        self.stage, self.witness = Stage(world), Witness()
        self._attempt_ids = itertools.count()
        self._sent: list[dict[str, Any]] = []

    async def play(self) -> str:
        story = self.world.create_task(asyncio.wait_for(self._story(), _DEADLINE_SECONDS))
        await asyncio.wait([story, self.stage.broken], return_when=asyncio.FIRST_COMPLETED)
        if self.stage.broken.done():
            self.stage.broken.result()
        return str(story.result())

    async def _story(self) -> str:
        self.stage.reopen()
        nemesis = self.world.create_task(wreak_havoc(self.stage))
        await asyncio.gather(
            self._caller(ordered=True),
            self._caller(ordered=False),
            self._caller(ordered=False),
            self._steward(),
            self._auditor(),
        )
        nemesis.cancel()
        self.world.calm, self.stage.disk.full = True, False
        await asyncio.sleep(15)  # Whoever is paused wakes, and does their worst.
        if self.random.random() < 0.5:
            self.stage.lose_power()
        await self._submit(self._sent, ordered=True)  # However late, every retry gets its first result.
        while self.stage.alarms_unheard:
            await self.stage.call("look", lambda engine: engine.reads.settings())
            await asyncio.sleep(5)
        live = await self.stage.call("finish", self._finish)
        self.stage.lose_power()
        cut = Cut.take(self.stage.store)
        self.witness.check_end(cut, live)
        for error in self.stage.runtime.faults:
            self.stage.judge(error)
        return cut.manifest.head

    async def _finish(self, engine: Coordinator) -> Any:
        totals = await engine.reads.totals()
        await engine.close()
        return totals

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

        await self.stage.call(f"attempts {','.join(row['attempt_id'] for row in rows)}", submit)

    async def _read(self, learner_id: str) -> None:
        async def read(engine: Coordinator) -> None:
            before = self.witness.acknowledged_of(learner_id)
            [state] = await engine.reads.learners(pa.array([learner_id]), pa.nulls(1, pa.string()))
            self.witness.saw_learner(Reading(learner_id, int(state["attempts"]), float(state["rating"])), before)

        await self.stage.call(f"a read of {learner_id}", read)

    async def _steward(self) -> None:
        for _ in range(self.random.randint(0, 3)):
            await asyncio.sleep(self.random.choice([0, 0.05, 2]))
            await self._tend(self.random.choice(["register", "rule", "untimed", "erase", "void", "alarm"]))

    async def _tend(self, what: str) -> None:
        item, learner, rule = map(self.random.choice, (_ITEMS, _LEARNERS, RULES))
        if what in ("register", "void"):
            items = pa.record_batch(
                {"item_id": [item], "level": [str(self.random.randrange(3))], "time_limit_ms": [2e4]}
            )
            await self.stage.call(f"registering {item}", lambda engine: engine.controls.register(items))
            self.witness.registered.add(item)
            if what == "void":
                self.witness.voiding.add(item)
                await self.stage.call(f"voiding {item}", lambda engine: engine.controls.void(item))
        elif what == "rule":
            await self.stage.call(f"a change to {rule}", lambda engine: engine.controls.change_rule(rule, {}, None))
        elif what == "untimed":
            await self.stage.call(
                f"untimed {learner}", lambda engine: engine.controls.set_untimed(pa.array([learner]), True)
            )
        elif what == "erase":
            self.witness.erasing.add(learner)
            await self.stage.call(f"erasing {learner}", lambda engine: engine.controls.erase(learner))
            self.witness.erased.add(learner)
        else:
            at_ns = self.stage.runtime.now_ns() + self.random.randrange(5 * 10**9)
            self.stage.alarms_unheard.add(item)
            await self.stage.call(f"an alarm for {item}", lambda engine: engine.alarms.set(item, at_ns))

    async def _auditor(self) -> None:
        """Reads the ledger from outside, beside whatever the writers are doing."""
        await asyncio.sleep(self.random.choice([0.1, 0.2, 2, 5]))
        acknowledged, process = dict(self.witness.acknowledged), self.world.spawn("auditor")

        async def audit() -> None:
            with suppress(UnavailableError):  # An erasure may take a file from under a reader.
                await self.world.run_blocking(lambda: self.witness.check_cut(Cut.take(self.stage.store), acknowledged))

        if acknowledged:
            auditing = self.world.create_task(audit(), context=self.world.inside(process))
            if (await asyncio.wait([auditing], timeout=20))[0]:
                auditing.result()
