"""The two ways in which load reaches the engine: calls in this process, or a request for each attempt over HTTP."""

import asyncio
import functools
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import NamedTuple

import aiohttp
import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import uvloop

from eloledger_actors.on_ray.tasks import map_on_ray
from eloledger_model.errors import EloledgerError
from eloledger_model.state import Array
from eloledger_simulation.load.pacing import ANSWERED, FAILED, OVERLOADED, Sent, joined, pace

MOST_CONNECTIONS = 512
"""For all the generators together. A request that waits for one is waiting for the server, and its latency says so."""

_OUTCOME_OF_STATUS = {200: ANSWERED, 429: OVERLOADED}


@dataclass(frozen=True)
class InProcess:
    """Attempts that are due together share a call, as they would behind `serve`."""

    submit: Callable[[pa.Table], Future[pa.Table]]

    def offer(self, due: Array, attempts: pa.Table) -> Sent:
        async def outcomes(call: Future[pa.Table]) -> int | Array:
            try:
                results = await asyncio.wrap_future(call)
            except EloledgerError as error:
                return OVERLOADED if error.overloaded else FAILED
            return np.where(pc.equal(results["status"], "rejected").to_numpy(), FAILED, ANSWERED)

        return uvloop.run(pace(due, lambda rows: [(rows, outcomes(self.submit(attempts[rows])))], time.time()))


class _Share(NamedTuple):
    due: Array
    attempts: pa.Table


@dataclass(frozen=True)
class OverHttp:
    url: str
    token: str = field(repr=False)
    ray_tasks: int = 0
    """With 0 the generator runs on this thread."""

    def offer(self, due: Array, attempts: pa.Table) -> Sent:
        if not self.ray_tasks:
            return self._generate(None, _Share(due, attempts))
        turns = [np.arange(first, len(due), self.ray_tasks) for first in range(self.ray_tasks)]
        shares = [_Share(due[rows], attempts.take(rows)) for rows in turns]
        list(map_on_ray(_wake, turns))
        start_at = time.time() + 0.5 + len(due) * 2e-6  # Time for each to get its share and make its bodies.
        return joined(list(map_on_ray(functools.partial(self._generate, start_at), shares)))

    def _generate(self, start_at: float | None, share: _Share) -> Sent:
        batches = share.attempts.to_batches(8192)
        bodies = [msgspec.json.encode(attempt) for batch in batches for attempt in batch.to_pylist()]
        return uvloop.run(self._post_all(share.due, bodies, start_at or time.time()))

    async def _post_all(self, due: Array, bodies: list[bytes], start_at: float) -> Sent:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        pool = aiohttp.TCPConnector(limit=max(MOST_CONNECTIONS // max(self.ray_tasks, 1), 1))
        async with aiohttp.ClientSession(connector=pool, headers=headers, timeout=aiohttp.ClientTimeout()) as client:

            async def post(body: bytes) -> int:
                try:
                    async with client.post(f"{self.url}/v1/attempts", data=body, allow_redirects=False) as answer:
                        await answer.read()
                        return _OUTCOME_OF_STATUS.get(answer.status, FAILED)
                except aiohttp.ClientError, OSError:
                    return FAILED

            def send(rows: slice) -> Iterator[tuple[slice, Awaitable[int]]]:
                return ((slice(row, row + 1), post(bodies[row])) for row in range(rows.start, rows.stop))

            return await pace(due, send, start_at)


def _wake(_: object) -> None:
    """Keeps a worker long enough for Ray to start the others, so that all have imported this module in good time."""
    time.sleep(0.2)
