"""Sends each request when it is due, whatever has become of the earlier ones.

Latency counts from when a request was due and not from when it left, so a stall shows in every request that it held
up. How late each one left is kept too, since that is the generator's fault and not the target's.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import NamedTuple

import numpy as np

from eloledger_model.state import Array

OUTCOMES = ("unsent", "answered", "overloaded", "failed", "timed_out")
UNSENT, ANSWERED, OVERLOADED, FAILED, TIMED_OUT = range(len(OUTCOMES))

MOST_IN_FLIGHT = 50_000
PATIENCE_SECONDS = 30.0
"""After the last request was due, nothing more is sent or waited for past this."""

_MOST_AT_ONCE = 1024

type Send = Callable[[slice], Iterable[tuple[slice, Awaitable[int | Array]]]]
"""Starts these requests, in one part or several. Each part ends with one of `OUTCOMES`, or with one for each row."""


class Sent(NamedTuple):
    due: Array
    left: Array
    ended: Array
    outcome: Array
    busy_share: float
    """How much of the time the generator's thread was working."""


async def pace(due: Array, send: Send, start_at: float, patience_seconds: float = PATIENCE_SECONDS) -> Sent:
    """`due` ascends, in seconds from `start_at`, which is by the wall clock so that processes can share it."""
    origin = time.perf_counter() + start_at - time.time()
    left, ended = np.full((2, len(due)), np.nan)
    outcome, waiting = np.full(len(due), UNSENT, np.int8), set[asyncio.Task[None]]()
    deadline, done, in_flight = due.max(initial=0) + patience_seconds, 0, 0

    def now() -> float:
        return time.perf_counter() - origin

    async def follow(rows: slice, answer: Awaitable[int | Array]) -> None:
        nonlocal in_flight
        left[rows], outcome[rows] = now(), TIMED_OUT
        try:
            outcome[rows] = await answer
        finally:
            ended[rows], in_flight = now(), in_flight - (rows.stop - rows.start)

    await asyncio.sleep(-now())
    started, worked = now(), time.thread_time()
    while done < len(due) and now() < deadline:
        await asyncio.sleep(due[done] - now())
        ripe = min(int(due.searchsorted(now(), "right")), done + _MOST_AT_ONCE)
        if ripe > done and in_flight < MOST_IN_FLIGHT:
            in_flight += ripe - done
            for part in send(slice(done, ripe)):
                waiting.add(task := asyncio.create_task(follow(*part)))
                task.add_done_callback(waiting.discard)
        done = ripe
    busy_share = (time.thread_time() - worked) / max(now() - started, 0.1)
    if waiting:
        for task in (await asyncio.wait(waiting, timeout=max(deadline - now(), 0)))[1]:
            task.cancel()
        await asyncio.gather(*waiting, return_exceptions=True)
    return Sent(due, left, ended, outcome, busy_share)


def joined(parts: list[Sent]) -> Sent:
    """Undoes dealing the requests out in turn."""
    order = np.argsort(np.concatenate([np.arange(len(part.due)) for part in parts]), kind="stable")
    due, left, ended, outcome = (np.concatenate([part[column] for part in parts])[order] for column in range(4))
    return Sent(due, left, ended, outcome, max(part.busy_share for part in parts))
