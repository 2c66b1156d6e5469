"""Durable alarms. A name has at most one, which rings at least once, and never while its handler is still running.

An alarm is forgotten only after its handler has returned. One that raises is tried again after 2 s, then 4 s, and so
on up to about two minutes. An alarm that is due but has no handler yet waits for one.
"""

import asyncio
import itertools
import json
import logging
from collections.abc import Awaitable, Callable

from eloledger_actors.hosts import Runtime
from eloledger_actors.pulse import Pulse
from eloledger_ledger.writer import Writer
from eloledger_model.errors import DamagedLedgerError, InputError

type Handler = Callable[[str], Awaitable[None]]

ALARMS = "alarms"
MOST_ALARMS = 10_000

_FIRST_RETRY_SECONDS = 2
_MOST_DOUBLINGS = 6

_log = logging.getLogger("eloledger")


def read_alarms(writer: Writer) -> dict[str, int]:
    for file in writer.store.names(ALARMS)[-1:]:
        try:
            return dict(json.loads(bytes(writer.store.read(file))))
        except ValueError:
            raise DamagedLedgerError(f"{file} is damaged. Deleting it drops the alarms, and nothing else.") from None
    return {}


class Alarms:
    def __init__(self, writer: Writer, runtime: Runtime, pulse: Pulse, recorded: dict[str, int]) -> None:
        self._writer, self._runtime, self._pulse = writer, runtime, pulse
        self._recorded = recorded
        self._due = dict(recorded)
        self._handlers: dict[str | None, Handler] = {}
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._failures: dict[str, int] = {}
        self._ringing: set[str] = set()
        self._recording = asyncio.Lock()
        self._serials = itertools.count()

    def handle(self, name: str | None, handler: Handler) -> None:
        """The handler for the name None takes every alarm that has none of its own."""
        self._handlers[name] = handler
        for waiting in self._due:
            self._wind(waiting)

    async def get(self, name: str) -> int | None:
        self._writer.check()
        return self._recorded.get(name)

    async def set(self, name: str, at_ns: int | None) -> None:
        """Replaces the name's alarm, or with None deletes it. When this returns, the change is durable."""
        async with self._recording:
            if at_ns is not None and name not in self._recorded and len(self._recorded) >= MOST_ALARMS:
                raise InputError(f"A ledger holds at most {MOST_ALARMS:,} alarms.")
            await self._record(name, at_ns)
            self._failures.pop(name, None)
            self._due.pop(name, None)
            if at_ns is not None:
                self._due[name] = at_ns
            self._wind(name)

    def ring_within(self, name: str, seconds: float) -> None:
        """An alarm for housekeeping, which needs no record because opening a ledger sets it again."""
        at_ns = self._runtime.now_ns() + int(seconds * 1e9)
        if name not in self._failures and at_ns < self._due.get(name, at_ns + 1):
            self._due[name] = at_ns
            self._wind(name)

    async def stop(self) -> None:
        """Rings no more, and lets the handlers that are running finish."""
        self._handlers.clear()
        for name in list(self._timers):
            self._wind(name)
        await self._pulse.until(lambda: not self._ringing, patient=True)

    def _wind(self, name: str) -> None:
        if timer := self._timers.pop(name, None):
            timer.cancel()
        handler = self._handlers.get(name) or self._handlers.get(None)
        if handler and name in self._due and name not in self._ringing:
            seconds = (self._due[name] - self._runtime.now_ns()) / 1e9
            self._timers[name] = asyncio.get_running_loop().call_later(seconds, self._fire, name, handler)

    def _fire(self, name: str, handler: Handler) -> None:
        del self._timers[name], self._due[name]
        self._ringing.add(name)
        self._pulse.start(self._ring(name, handler, self._recorded.get(name)))

    async def _ring(self, name: str, handler: Handler, recorded_for: int | None) -> None:
        try:
            await handler(name)
            async with self._recording:
                if name in self._recorded and name not in self._due:  # Nobody has set it again.
                    await self._record(name, None)
            self._failures.pop(name, None)
        except Exception as error:
            if self._recorded.get(name) == recorded_for:
                doublings = self._failures[name] = min(self._failures.get(name, -1) + 1, _MOST_DOUBLINGS)
                self._due[name] = self._runtime.now_ns() + (_FIRST_RETRY_SECONDS << doublings) * 10**9
            _log.warning("The handler of the alarm %r failed: %r", name, error)
        finally:
            self._ringing.remove(name)
            self._wind(name)
            self._pulse.beat()

    async def _record(self, name: str, at_ns: int | None) -> None:
        """Writes even if nothing changes: the file that we opened with may not have been synced."""
        recorded = {other: time for other, time in self._recorded.items() if other != name}
        recorded |= {} if at_ns is None else {name: at_ns}
        await self._runtime.offload(self._write, json.dumps(recorded).encode())
        self._recorded = recorded

    def _write(self, data: bytes) -> None:
        store, file = self._writer.store, f"{ALARMS}/{self._writer.epoch:010}-{next(self._serials):010}.json"
        self._writer.check()
        store.create(file, [data])
        self._writer.check()
        store.delete(older for older in store.names(ALARMS) if older < file)
