"""What the routes share: the engine, the queues that lead to it, and the room that requests take."""

import asyncio
import secrets
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import starmap
from typing import Any

from eloledger.engine import Engine
from eloledger.intake import attempts_from
from eloledger.service import bodies, limits, work
from eloledger.service.gathering import Gatherer
from eloledger.service.metrics import Metrics
from eloledger.service.routing import Request
from eloledger.service.shapes import Choice, NextItem, Result, Status, records
from eloledger.submitting import submit_all
from eloledger_actors.session import Work

_GIVE_WAY_SECONDS = 0.004


class Service:
    def __init__(self, engine: Engine, most_requests: int = limits.MOST_REQUESTS) -> None:
        self.engine = engine
        self.instance, self.started = secrets.token_hex(8), time.monotonic()
        self.draining = False
        self.metrics = Metrics()
        self.requests = limits.Budget(most_requests, "requests")
        self.body_bytes = limits.Budget(limits.HELD_BYTES, "bytes of bodies")
        self.rows = limits.Budget(limits.HELD_ROWS, "listed attempts")
        self.histories = limits.Budget(limits.MOST_HISTORIES, "histories")
        self.scanning = asyncio.Semaphore(2)
        self.attempts = Gatherer(self._rate)
        self.choices = Gatherer(self._choose)
        self.statuses = Gatherer(self._look)
        self._rating = False
        # More threads would only share one interpreter, and each would keep a heap of its own.
        self._bulk = ThreadPoolExecutor(1, "eloledger-bulk")

    def close(self) -> None:
        self._bulk.shutdown(cancel_futures=True)

    def give_way(self) -> None:
        """Lets the engine finish its batch. A flood of refusals would otherwise keep it from the interpreter."""
        if self._rating:
            time.sleep(_GIVE_WAY_SECONDS)
            self._rating = False

    async def run[T](self, job: Work[T]) -> T:
        """Has the coordinator do a job. It may be in another process, so the job and its result must pickle."""
        return await self.engine.session.call(job)

    async def compute[T](self, heavy: bool, function: Callable[..., T], *arguments: Any) -> T:
        """Runs a function here, or beside the event loop if it is heavy."""
        return await asyncio.wrap_future(self._bulk.submit(function, *arguments)) if heavy else function(*arguments)

    async def read(self, request: Request) -> Any:
        """The request's body: one object, a list or a table."""
        return await self.compute(True, bodies.read, request) if request.held_bytes else bodies.read(request)

    async def _rate(self, attempts: list[dict[str, Any]]) -> list[Result]:
        self._rating = True
        results = await self.run(partial(submit_all, intake=attempts_from(attempts), ordered=False))
        self.metrics.count(results)
        return records(Result, results)

    async def _choose(self, wishes: list[tuple[str, Choice]]) -> list[list[NextItem]]:
        learners: dict[Choice, dict[str, list[NextItem]]] = {}
        for learner_id, choice in wishes:
            learners.setdefault(choice, {})[learner_id] = []
        found = await self.run(partial(work.choose, {choice: list(ids) for choice, ids in learners.items()}))
        for chosen, items in zip(learners.values(), found, strict=True):
            for item in starmap(NextItem, items.rows(list(chosen))):
                chosen[item.learner_id].append(item)
        return [learners[choice][learner_id] for learner_id, choice in wishes]

    async def _look(self, askers: list[None]) -> list[Status]:
        engine = await self.run(work.condition)
        uptime_seconds = round(time.monotonic() - self.started, 3)
        ready = not (self.draining or engine.trouble)
        return [Status(ready, self.draining, uptime_seconds, self.requests.used, engine)] * len(askers)
