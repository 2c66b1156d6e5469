"""Alarms on a cluster. A handler is a client's own code, so it runs in that client, and the engine only rings.

Clients wait at a bell. One of them gets each alarm, and says every so often that it is still at work. If it fails or
falls silent, the alarm has failed like any other, and rings again.
"""

import asyncio
import time
import uuid
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from eloledger_actors.coordinator import Coordinator
from eloledger_model.errors import UnavailableError

WAIT_SECONDS = 1.0
_SILENCE_SECONDS = 10.0


@dataclass
class _Ring:
    alarm: str
    heard_at: float = field(default_factory=time.monotonic)
    trouble: asyncio.Future[str | None] = field(default_factory=asyncio.Future)


class Bells:
    """There is a bell for each name that a client handles, and the bell None for all the others."""

    def __init__(self) -> None:
        self._waiting: defaultdict[str | None, asyncio.Queue[str]] = defaultdict(asyncio.Queue)
        self._attended_at: dict[str | None, float] = {}
        self._rings: dict[str, _Ring] = {}

    async def ring(self, alarm: str) -> None:
        ticket, ring = uuid.uuid4().hex, _Ring(alarm)
        bell = alarm if self.is_attended(alarm) else None
        if not self.is_attended(bell):
            raise UnavailableError("no client has a handler for it")
        self._rings[ticket] = ring
        self._waiting[bell].put_nowait(ticket)
        try:
            while not ring.trouble.done() and time.monotonic() < ring.heard_at + _SILENCE_SECONDS:
                await asyncio.wait([ring.trouble], timeout=WAIT_SECONDS)
        finally:
            del self._rings[ticket]
        if trouble := ring.trouble.result() if ring.trouble.done() else "its client has gone":
            raise UnavailableError(trouble)

    async def listen(self, bell: str | None) -> list[tuple[str, str]]:
        self._attended_at[bell] = time.monotonic()
        queue, tickets = self._waiting[bell], []
        with suppress(TimeoutError):
            tickets.append(await asyncio.wait_for(queue.get(), WAIT_SECONDS))
        tickets += [queue.get_nowait() for _ in range(queue.qsize())]
        return [(ticket, self._rings[ticket].alarm) for ticket in tickets if ticket in self._rings]

    def hear(self, ticket: str, done: bool, trouble: str | None) -> None:
        if ring := self._rings.get(ticket):
            ring.heard_at = time.monotonic()
            if done and not ring.trouble.done():
                ring.trouble.set_result(trouble)

    def is_attended(self, bell: str | None) -> bool:
        return bell in self._attended_at and time.monotonic() < self._attended_at[bell] + _SILENCE_SECONDS


_bells: WeakKeyDictionary[Coordinator, Bells] = WeakKeyDictionary()


async def listen(bell: str | None, coordinator: Coordinator) -> list[tuple[str, str]]:
    """Waits a moment for alarms, and gives each with its ticket."""
    bells = _bells.setdefault(coordinator, Bells())
    if not bells.is_attended(bell):
        coordinator.alarms.handle(bell, bells.ring)
    return await bells.listen(bell)


async def report(ticket: str, done: bool, trouble: str | None, coordinator: Coordinator) -> None:
    _bells.setdefault(coordinator, Bells()).hear(ticket, done, trouble)
