"""A session whose coordinator is on a cluster, shared with other clients."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import ExitStack, suppress
from functools import partial

from eloledger_actors.coordinator import Setup
from eloledger_actors.on_ray import bells
from eloledger_actors.on_ray.joined import joined_ray
from eloledger_actors.session import Session, Work
from eloledger_actors.topology import ONE_EACH
from eloledger_model.errors import EloledgerError, InputError


class ClusterSession(Session):
    def __init__(self, setup: Setup, address: str, shard_counts: dict[str, int | None]) -> None:
        """`shard_counts` are those that the caller named. An engine that is already running must have them."""
        self._ahead: asyncio.Future[BaseException | None] | None = None
        self._handlers: dict[str | None, Callable[[str], object]] = {}
        self._listeners: list[Future[None]] = []
        self._listening = True
        with ExitStack() as held:
            held.enter_context(joined_ray(address))
            # These import Ray, whose environment had to be set first.
            from eloledger_actors.on_ray.control import ensure_running
            from eloledger_actors.on_ray.line import Line

            _check_counts(ensure_running(setup)["topology"], shard_counts)
            self._line = Line(str(setup.store))
            self._begin(setup, held)
            self._held = held.pop_all()

    def on_alarm(self, handler: Callable[[str], object], name: str | None) -> None:
        known, self._handlers[name] = name in self._handlers, handler
        if not known:
            self._listeners.append(asyncio.run_coroutine_threadsafe(self._listen(name), self._loop))

    def _stop_alarms(self) -> None:
        self._listening = False
        wait(self._listeners)

    def _end(self) -> None:
        """The engine is the other clients' too."""

    async def _perform[T](self, work: Work[T], keep_order: bool) -> T:
        """Neither Ray nor a retry keeps calls in order, so the calls behind one that must keep it wait for its end."""
        ahead = self._ahead if self._ahead and not self._ahead.done() else None
        ended: asyncio.Future[BaseException | None] = asyncio.Future()
        if keep_order:
            self._ahead = ended
        try:
            if ahead and (failure := await ahead) and keep_order:
                raise failure
            result = await self._line.call(work)
        except BaseException as error:
            ended.set_result(error)
            raise
        ended.set_result(None)
        return result

    async def _listen(self, bell: str | None) -> None:
        async with asyncio.TaskGroup() as answering:
            while self._listening:
                try:
                    for ticket, alarm in await self._line.call(partial(bells.listen, bell), patient=False):
                        answering.create_task(self._answer(self._handlers[bell], ticket, alarm))
                except EloledgerError:
                    await asyncio.sleep(bells.WAIT_SECONDS)

    async def _answer(self, handler: Callable[[str], object], ticket: str, alarm: str) -> None:
        handling, done = asyncio.create_task(asyncio.to_thread(handler, alarm)), False
        while not done:
            await asyncio.wait([handling], timeout=bells.WAIT_SECONDS)
            trouble = repr(handling.exception()) if (done := handling.done()) and handling.exception() else None
            with suppress(EloledgerError):  # The alarm will ring again.
                await self._line.call(partial(bells.report, ticket, done, trouble), patient=False)


def _check_counts(running: dict[str, int], named: dict[str, int | None]) -> None:
    for name, count in named.items():
        if count not in (None, running[name]):
            has = "an actor for each learner" if running[name] == ONE_EACH else f"{name} {running[name]}"
            raise InputError(f"The engine is running with {has}. `eloledger cluster reshard` changes that.")
